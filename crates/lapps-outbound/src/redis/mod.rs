//! The Redis client.

mod commands;
mod connection;
mod pipeline;
mod server;

pub use commands::Command;
pub use pipeline::Pipeline;
pub use server::Redis;
