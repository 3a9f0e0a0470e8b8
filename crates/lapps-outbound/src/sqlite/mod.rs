//! SQLite, made to behave like the PostgreSQL client where it can.
//!
//! A file has one thread that writes and a few that read, each with a connection of its own.

mod database;
mod error;
mod session;
mod transaction;
mod types;

pub use self::database::Database;
pub use self::transaction::Transaction;
