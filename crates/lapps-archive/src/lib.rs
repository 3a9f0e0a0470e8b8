//! The .lar format, version 1, which docs/installations/archives.md lays out.
//!
//! Knows nothing of services. Files pass through in pieces, and no size that an archive declares reserves memory.

mod block;
mod layout;
mod paths;
mod read;
mod write;

use std::io;
use std::path::PathBuf;

pub use self::read::Archive;
pub use self::write::{Member, write};

/// Files and folders together.
const ENTRIES_MAX: usize = 100_000;
const PATH_BYTES_MAX: usize = 1024;
/// All files together. One file can have no more, as its length is stored in 32 bits.
const UNPACKED_BYTES_MAX: u64 = u32::MAX as u64;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("this is not a .lar archive")]
    Foreign,
    #[error("the archive has format version {0}, and this lapps reads version 1")]
    Version(u8),
    #[error("the archive is incomplete: it ends after {0} bytes")]
    Incomplete(u64),
    #[error("the archive is damaged: {0}")]
    Damaged(String),
    #[error("the path {0:?} {1}")]
    Path(String, &'static str),
    #[error("an archive takes at most {ENTRIES_MAX} files and folders, and less than 4 GiB of content")]
    TooLarge,
    #[error("cannot read it: {0}")]
    Unreadable(#[from] io::Error),
    #[error("cannot {0} {1}: {2}")]
    File(&'static str, PathBuf, io::Error),
    #[error("interrupted")]
    Interrupted,
}
