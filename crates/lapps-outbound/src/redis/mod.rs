//! The Redis client.

mod client;
mod commands;
mod connection;
mod database;
mod pipeline;
mod reach;
mod server;

pub use client::Client;
pub use commands::Command;
pub use database::Redis;
