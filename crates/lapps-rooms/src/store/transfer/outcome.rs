//! How an export or an import can end.

use std::io;

use crate::key::RoomKey;
use crate::store::sqlite::OpenError;
use crate::store::threads::FolderError;

/// What an import does with a room that the store has already.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Existing {
    Refuse,
    Skip,
    Replace,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Tally {
    pub rooms: u64,
    pub entries: u64,
    /// Rooms that the store had already.
    pub skipped: u64,
    /// Rooms that went to a broker which has not answered.
    pub doubted: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Folder(#[from] FolderError),
    #[error(transparent)]
    Database(#[from] OpenError),
    #[error("there is no such file")]
    NoDatabase,
    #[error("{0}")]
    Broker(String),
    #[error("{0} has the format {1}, which a later release of lapps has written")]
    Version(RoomKey, String),
    #[error("{0} exists already")]
    Exists(RoomKey),
    #[error("{0} is awake on a running node")]
    Held(RoomKey),
}

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("this is not a file that `lapps data export` has written")]
    Foreign,
    #[error("it has the format {0}, which a later release of lapps has written")]
    Version(u32),
    #[error("it is cut off or damaged: it ends in the middle of its rooms")]
    CutOff,
    #[error("it is damaged: {0}")]
    Damaged(&'static str),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Database(error.into())
    }
}
