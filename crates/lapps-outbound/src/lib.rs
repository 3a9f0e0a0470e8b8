//! The clients of other servers. Documents go in and come out. Calls to databases run on the thread that makes them,
//! and the rest on the side thread.
//!
//! Knows nothing of Lua, workers or the server's connections.

pub mod fetch;
mod gate;
pub mod jwt;
pub mod local;
mod poller;
mod pool;
pub mod postgres;
pub mod redis;
mod registry;
pub mod side;
mod stream;
mod tls;
mod values;
