//! Where rooms are kept: in SQLite, or at the broker. Both check a room's epoch in the same atomic step as the write.
//!
//! docs/reference/room-formats.md has what each stores. Users' data depends on it, so a change needs a version and a migration.

mod broker;
mod operation;
mod sqlite;
mod threads;
pub mod transfer;

pub(crate) use broker::{BrokerStore, scripts};
pub use operation::*;
#[cfg(test)]
pub(crate) use sqlite::Database;
pub(crate) use threads::LocalStore;
pub use threads::{DATABASE_FILE, FolderError, is_data_file};
