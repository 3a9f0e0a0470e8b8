//! Copies durable rooms from a store to an export file, and back into either store.
//!
//! It runs in a process of its own, beside any server, and knows nothing of what a room's bytes mean. Its memory grows
//! with neither the number of rooms nor their size.

mod broker_export;
mod broker_import;
mod file;
mod outcome;
mod servers;
mod sqlite;

use std::fs::File;
use std::path::PathBuf;

use lapps_redis::Target;

pub use self::file::is_export;
use self::file::{Reader, Writer};
pub use self::outcome::{Error, Existing, FileError, Tally};

/// Where the rooms of one application are kept.
pub enum Location {
    Folder(PathBuf),
    /// With the application's name.
    Broker(Box<Target>, String),
}

/// `file` must be empty. After an error it is of no use.
pub fn export(from: &Location, file: &File) -> Result<Tally, Error> {
    let mut writer = Writer::new(file)?;
    match from {
        Location::Folder(folder) => sqlite::export(folder, &mut writer)?,
        Location::Broker(target, application) => broker_export::export(target, application, &mut writer)?,
    }
    Ok(writer.finish()?)
}

/// Checks the whole file first. After an error too, `tally` says what has been imported.
pub fn import(file: &File, to: &Location, existing: Existing, tally: &mut Tally) -> Result<(), Error> {
    let mut reader = Reader::new(file)?;
    while reader.next_room()?.is_some() {}
    match to {
        Location::Folder(folder) => *tally = sqlite::import(file, folder, existing)?,
        Location::Broker(target, application) => {
            broker_import::import(file, target, application, existing, tally)?;
        }
    }
    Ok(())
}
