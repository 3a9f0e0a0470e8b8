//! What PostgreSQL and SQLite have in common: statements, errors, one way to call either, and migrations.

mod database;
pub(crate) mod error;
pub(crate) mod limits;
mod migrate;
mod migration;
mod statement;
pub(crate) mod text;

pub use self::database::{Database, Transaction};
pub use self::error::Error;
pub use self::migrate::migrate;
pub use self::statement::Statement;
