//! The compressed forms of a static file: those that lie beside it, or else one that is made here and kept.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use lapps_proto::http::compression::{self, SHORT_BYTES_MAX};
use parking_lot::Mutex;

/// A larger file needs a `.gz` beside it.
const FILE_BYTES_MAX: u64 = 8 << 20;

const KEPT_BYTES_MAX: usize = 64 << 20;

/// The best first: each with its extension, and its name in HTTP.
pub const CODINGS: [(&str, &str); 2] = [(".br", "br"), (".gz", "gzip")];

/// By the device, the inode and the tag of the file. `None` where compressing gains nothing.
type Kept = BTreeMap<(u64, u64, String), Option<Arc<[u8]>>>;

static KEPT: Mutex<(Kept, usize)> = Mutex::new((BTreeMap::new(), 0));

/// It blocks. `bytes` are those of the file, if they have been read.
pub fn gzipped(
    file: &fs::File,
    bytes: Option<&[u8]>,
    metadata: &fs::Metadata,
    etag: &str,
) -> io::Result<Option<Arc<[u8]>>> {
    if !(SHORT_BYTES_MAX as u64 + 1..=FILE_BYTES_MAX).contains(&metadata.len()) {
        return Ok(None);
    }
    let key = (metadata.dev(), metadata.ino(), etag.to_owned());
    if let Some(kept) = KEPT.lock().0.get(&key) {
        return Ok(kept.clone());
    }
    let mut read = vec![0; if bytes.is_some() { 0 } else { metadata.len() as usize }];
    file.read_exact_at(&mut read, 0)?;
    let bytes = bytes.unwrap_or(&read);
    let packed =
        Some(compression::gzip(bytes)).filter(|it| it.len() < bytes.len() / 10 * 9).map(Arc::<[u8]>::from);
    let (size, (kept, kept_bytes)) = (packed.as_ref().map_or(0, |it| it.len()) + 256, &mut *KEPT.lock());
    if *kept_bytes + size > KEPT_BYTES_MAX {
        (*kept, *kept_bytes) = Default::default();
    }
    *kept_bytes += size;
    kept.insert(key, packed.clone());
    Ok(packed)
}
