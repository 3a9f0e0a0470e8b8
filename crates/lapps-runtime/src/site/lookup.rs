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
use lapps_lua::app::FileWish;
use lapps_proto::http::{Fields, Request, Validators, compression};
use lapps_rooms::store::is_data_file;
use tracing::error;

use super::variants::{self, CODINGS};

/// A larger file is streamed.
const WHOLE_BYTES_MAX: u64 = 256 << 10;

const INDEX: &str = "index.html";

/// Browsers ask each time, and get a 304 while nothing has changed.
const DEFAULT_CACHE_CONTROL: &str = "no-cache";

pub struct Root {
    pub path: PathBuf,
    pub detour: Detour,
    /// For every file in it.
    pub fields: Fields,
    pub compresses: bool,
    /// Content types by extension. `*` stands for any.
    pub types: Vec<(String, String)>,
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
    /// Its compressed forms, the best first, each with its coding.
    variants: Vec<(&'static str, Arc<File>)>,
}

pub enum Contents {
    Bytes(Arc<[u8]>),
    Open(fs::File),
}

/// For `app.file`. Without a root, the script itself has chosen the path, so any will do.
pub fn find_file(wish: FileWish, detour: Detour) -> Found {
    let path = PathBuf::from(OsStr::from_bytes(&wish.path));
    let mut root =
        Root::new(wish.root.clone().unwrap_or_default(), detour, None).expect("the default is valid");
    root.types.extend(wish.content_type.map(|it| ("*".into(), it)));
    root.fields.extend(wish.disposition.map(|it| ("Content-Disposition", it)));
    let (root, name) = (Arc::new(root), wish.path.strip_prefix(b"/").unwrap_or(&wish.path));
    match wish.root {
        Some(_) => {
            Lookup::new(&root, name).filter(|_| !name.is_empty()).map_or(Found::Nothing, |it| it.run())
        }
        None if wish.path.contains(&0) => Found::Nothing,
        None => {
            root.detour.follow(&path, |path| Lookup { root: root.clone(), name: Vec::new() }.find(None, path))
        }
    }
}

impl Root {
    pub fn new(path: PathBuf, detour: Detour, cache_control: Option<&str>) -> Result<Self, String> {
        let mut fields = Fields::of([("Accept-Ranges", "bytes"), ("X-Content-Type-Options", "nosniff")]);
        let cache_control = cache_control.unwrap_or(DEFAULT_CACHE_CONTROL);
        fields
            .push(b"Cache-Control", cache_control.as_bytes())
            .map_err(|it| format!("`cache_control`: {it}"))?;
        Ok(Self { path, detour, fields, compresses: false, types: Vec::new() })
    }
}

impl File {
    /// A range is one of the file as it is.
    pub fn best_for(&self, request: &Request) -> Option<Arc<Self>> {
        let is_wanted = |coding| {
            compression::accepts(&request.headers, coding) && request.headers.all("range").next().is_none()
        };
        self.variants.iter().find(|it| is_wanted(it.0)).map(|it| it.1.clone())
    }

    /// `None` if it has an open file.
    pub fn memory_bytes(&self) -> Option<usize> {
        let Contents::Bytes(bytes) = &self.contents else { return None };
        self.variants.iter().try_fold(bytes.len(), |sum, it| Some(sum + it.1.memory_bytes()?))
    }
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
        self.find(Some(root), &path)
    }

    fn find(&self, root: Option<&Path>, path: &Path) -> Found {
        self.open(root, path).unwrap_or_else(|error| {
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

    fn open(&self, root: Option<&Path>, path: &Path) -> io::Result<Found> {
        let Some((file, metadata)) = open_within(root, path)? else { return Ok(Found::Nothing) };
        if !metadata.is_file() {
            let has_index = !self.name.ends_with(b"/") && path.join(INDEX).is_file();
            return Ok(if has_index { Found::Folder } else { Found::Nothing });
        }
        let (contents, content_type) = (read(&file, &metadata)?, content_type(path, &self.root.types));
        let tag = etag(&contents, &metadata);
        let mut forms = Vec::new();
        for (extension, coding) in CODINGS.into_iter().filter(|_| self.root.compresses) {
            let sibling =
                open_within(root, Path::new(&[path.as_os_str(), extension.as_ref()].join(OsStr::new(""))));
            // An older one has been forgotten at the last build.
            let is_current = |it: &(_, fs::Metadata)| it.1.is_file() && it.1.mtime() >= metadata.mtime();
            if let Some((file, metadata)) = sibling.ok().flatten().filter(is_current) {
                let contents = read(&file, &metadata)?;
                forms.push((coding, etag(&contents, &metadata), length(&contents, &metadata), contents));
            } else if coding == "gzip" && compression::is_worthwhile(content_type.as_bytes()) {
                let bytes = if let Contents::Bytes(bytes) = &contents { Some(&**bytes) } else { None };
                let packed = variants::gzipped(&file, bytes, &metadata, &tag)?;
                let tag = format!("{}-gzip\"", tag.trim_end_matches('"'));
                forms.extend(packed.map(|it| (coding, tag, it.len() as u64, Contents::Bytes(it))));
            }
        }
        // A date must not lie in the future (RFC 9110, section 8.8.2.1).
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let modified = UNIX_EPOCH + Duration::from_secs((metadata.mtime().max(0) as u64).min(now));
        let varies = !forms.is_empty();
        let make = |coding: Option<&str>, etag: String, length, contents, variants| {
            let mut fields = self.root.fields.clone();
            fields.extend([("ETag", &etag), ("Last-Modified", &httpdate::fmt_http_date(modified))]);
            fields.extend(varies.then_some(("Vary", "Accept-Encoding")));
            fields.extend(coding.map(|it| ("Content-Encoding", it)));
            let (validators, content_type) = (Validators { etag, modified, length }, content_type.clone());
            Arc::new(File { validators, content_type, fields, contents, variants })
        };
        let variants = forms.into_iter().map(|it| (it.0, make(Some(it.0), it.1, it.2, it.3, Vec::new())));
        Ok(Found::File(make(None, tag, length(&contents, &metadata), contents, variants.collect())))
    }
}

/// `None` if the path leads out of the root, or to the rooms' database.
fn open_within(root: Option<&Path>, path: &Path) -> io::Result<Option<(fs::File, fs::Metadata)>> {
    // The root may itself be a link that is switched to a new release.
    let (real, root) = (path.canonicalize()?, root.map(Path::canonicalize).transpose()?);
    if root.is_some_and(|root| !real.strip_prefix(root).is_ok_and(may_be_linked_to)) || is_data_file(&real) {
        return Ok(None);
    }
    // Opening a pipe would otherwise wait for its writer.
    let file = fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&real)?;
    file.metadata().map(|metadata| Some((file, metadata)))
}

fn read(file: &fs::File, metadata: &fs::Metadata) -> io::Result<Contents> {
    if metadata.len() > WHOLE_BYTES_MAX {
        return file.try_clone().map(Contents::Open);
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    file.take(metadata.len()).read_to_end(&mut bytes).map(|_| Contents::Bytes(bytes.into()))
}

fn length(contents: &Contents, metadata: &fs::Metadata) -> u64 {
    if let Contents::Bytes(bytes) = contents { bytes.len() as u64 } else { metadata.len() }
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

fn content_type(path: &Path, types: &[(String, String)]) -> String {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    if let Some((_, own)) = types.iter().find(|it| it.0 == extension || it.0 == "*") {
        return own.clone();
    }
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
