//! Runs a service in a LuaJIT state, and gives it the globals that it expects.
//!
//! Knows nothing of reactors or configuration files: everything outside Lua is behind [`Host`].

mod allocator;
pub mod app;
mod bcast;
mod call;
mod client;
mod codes;
mod cws;
mod definitions;
mod detour;
mod failure;
mod heap;
mod host;
mod instance;
mod internals;
mod mqr;
mod murmur;
mod native;
mod nljson;
mod pam;
mod prelude;
mod rpc;
mod shell;
mod warning;

pub use client::{Client, ClientEvent, NotOpen};
pub use definitions::DEFINITIONS;
pub use detour::{Detour, Move};
pub use failure::{Failure, Fault};
pub use heap::heap_bytes;
pub use host::{Event, Host, Refused};
pub use instance::{Instance, Program, Style, compile};
pub use warning::{Doubt, Warning};

/// LuaJIT's longest string.
pub const STRING_BYTES_MAX: usize = 0x7fff_fe00;
