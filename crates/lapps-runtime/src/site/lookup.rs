//! Finds a static file on the disk. It blocks, so it runs on no worker.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use aws_lc_rs::digest::{SHA256, digest};
use lapps_lua::Detour;
use lapps_proto::http::{Fields, Validators};
use lapps_rooms::store::is_data_file;
use tracing::error;

/// A larger file is streamed.
const WHOLE_BYTES_MAX: u64 = 256 << 10;

const INDEX: &str = "index.html";

pub struct Root {
    pub path: PathBuf,
    pub detour: Detour,
    /// For every file in it.
    pub fields: Fields,
}

pub struct Lookup {
    root: Arc<Root>,
    pub name: Vec<u8>,
}

/// What a lookup has found for a route.
pub struct Looked {
    pub route: u32,
    pub name: Vec<u8>,
    pub found: Found,
}

#[derive(Clone)]
pub enum Found {
    Nothing,
    /// It has an index, but was named without its last slash.
    Folder,
    File(Arc<File>),
    /// The failure has been logged.
    Failure,
}

pub struct File {
    pub validators: Validators,
    pub content_type: String,
    pub fields: Fields,
    pub contents: Contents,
}

pub enum Contents {
    Bytes(Vec<u8>),
    Open(fs::File),
}

impl Lookup {
    /// Refuses a name that leads upwards or to a dotfile. `/` names the index of the root, and "" the root itself.
    pub fn new(root: &Arc<Root>, name: &[u8]) -> Option<Self> {
        let mut segments = name.strip_suffix(b"/").unwrap_or(name).split(|&byte| byte == b'/');
        let is_plain = |segment: &[u8]| !matches!(segment, [] | [b'.', ..]) && !segment.contains(&0);
        (matches!(name, b"" | b"/") || segments.all(is_plain))
            .then(|| Self { root: root.clone(), name: name.into() })
    }

    pub fn run(&self) -> Found {
        self.root.detour.follow(&self.root.path, |root| self.run_in(root))
    }

    fn run_in(&self, root: &Path) -> Found {
        let relative = Path::new(OsStr::from_bytes(self.name.strip_prefix(b"/").unwrap_or(&self.name)));
        let path = root.join(relative);
        let path = if self.name.ends_with(b"/") { path.join(INDEX) } else { path };
        self.open(root, &path).unwrap_or_else(|error| {
            let is_absent = matches!(
                error.kind(),
                ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename
            );
            if is_absent || matches!(error.raw_os_error(), Some(libc::ELOOP | libc::ENXIO)) {
                return Found::Nothing;
            }
            error!("cannot serve {}: {error}", path.display());
            Found::Failure
        })
    }

    fn open(&self, root: &Path, path: &Path) -> io::Result<Found> {
        // The root may itself be a link that is switched to a new release.
        let real = path.canonicalize()?;
        if !real.strip_prefix(root.canonicalize()?).is_ok_and(may_be_linked_to) || is_data_file(&real) {
            return Ok(Found::Nothing);
        }
        // Opening a pipe would otherwise wait for its writer.
        let file = fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&real)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            let has_index = !self.name.ends_with(b"/") && real.join(INDEX).is_file();
            return Ok(if has_index { Found::Folder } else { Found::Nothing });
        }
        let (contents, length) = match metadata.len() {
            ..=WHOLE_BYTES_MAX => {
                let mut bytes = Vec::with_capacity(metadata.len() as usize);
                let length = file.take(metadata.len()).read_to_end(&mut bytes)?;
                (Contents::Bytes(bytes), length as u64)
            }
            length => (Contents::Open(file), length),
        };
        // A date must not lie in the future (RFC 9110, section 8.8.2.1).
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let modified = UNIX_EPOCH + Duration::from_secs((metadata.mtime().max(0) as u64).min(now));
        let etag = etag(&contents, &metadata);
        let mut fields = self.root.fields.clone();
        fields.extend([("ETag", &etag), ("Last-Modified", &httpdate::fmt_http_date(modified))]);
        let validators = Validators { etag, modified, length };
        Ok(Found::File(Arc::new(File { validators, content_type: content_type(path), fields, contents })))
    }
}

/// No link leads to a dotfile. Kubernetes, though, mounts each file as a link into a folder that starts with two dots.
fn may_be_linked_to(path: &Path) -> bool {
    path.iter().all(|name| !name.as_bytes().starts_with(b".") || name.as_bytes().starts_with(b".."))
}

/// Not by the time of modification, which archives and reproducible builds keep when the content changes.
fn etag(contents: &Contents, metadata: &fs::Metadata) -> String {
    match contents {
        Contents::Bytes(bytes) => {
            let hash = digest(&SHA256, bytes);
            format!("\"{:x}\"", hash.as_ref().first_chunk().copied().map_or(0, u128::from_be_bytes))
        }
        Contents::Open(_) => {
            format!("\"{:x}-{:x}-{:x}\"", metadata.ctime(), metadata.ctime_nsec(), metadata.len())
        }
    }
}

fn content_type(path: &Path) -> String {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    // The library lacks these, or has an obsolete name for them (RFC 8081, RFC 9239).
    let kind = match &*extension {
        "js" | "mjs" | "cjs" => "text/javascript",
        "map" => "application/json",
        "jsonl" | "ndjson" => "application/x-ndjson",
        "m4s" => "video/iso.segment",
        "otf" => "font/otf",
        "woff" => "font/woff",
        other => mime_guess::from_ext(other).first_raw().unwrap_or("application/octet-stream"),
    };
    if kind.starts_with("text/") { format!("{kind}; charset=utf-8") } else { kind.into() }
}
