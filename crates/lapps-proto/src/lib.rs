//! The WebSocket protocol (RFC 6455), the HTTP that opens it and the RPC that it carries: bytes in, events out.
//!
//! Knows nothing of sockets, clocks, threads or Lua.

mod broadcast;
pub mod close;
mod decoder;
pub mod deflate;
pub mod event_stream;
pub mod frame;
pub mod handshake;
pub mod http;
mod mask;
pub mod proxy_header;
pub mod rpc;
mod target;
mod violation;

pub use broadcast::Broadcast;
pub use decoder::{Decoded, Decoder};
pub use frame::{Kind, Role};
pub use target::Target;
pub use violation::Violation;
