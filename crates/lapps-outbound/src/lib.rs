//! The clients of other servers. Documents go in and come out. Calls to databases run on the thread that makes them,
//! and the rest on the side thread. What blocks or computes, as SQLite and passwords do, has threads of its own.
//!
//! Knows nothing of Lua, workers or the server's connections.

mod crew;
pub mod fetch;
mod gate;
pub mod handle;
pub mod jwt;
pub mod local;
pub mod password;
mod poller;
mod pool;
pub mod postgres;
pub mod redis;
mod registry;
pub mod side;
pub mod sql;
pub mod sqlite;
mod stream;
pub mod tcp;
mod tls;
mod values;
