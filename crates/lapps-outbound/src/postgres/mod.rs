//! The PostgreSQL client.
//!
//! It drives the protocol itself, over the codecs of `postgres-protocol`, for three things that `tokio-postgres` does
//! not offer: results as text, which every type has; the session's transaction status; and a limit on a message
//! before it is read.

mod connection;
mod database;
mod decode;
mod effects;
mod encode;
mod error;
mod hosts;
mod known;
mod listener;
mod login;
mod messages;
mod parameters;
mod passfile;
mod pipeline;
mod rows;
mod security;
mod settings;
mod sql;
mod target;
mod transaction;
mod types;
mod wire;

pub use self::database::Database;
pub use self::listener::Listener;
pub use self::pipeline::Pipeline;
pub use self::transaction::Transaction;
