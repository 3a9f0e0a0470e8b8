//! One thread's connections: taking them in, handing them on, draining and stopping. Knows nothing of Lua.

pub mod dial;
mod drain;
mod event_loop;
mod handshake;
pub mod hints;

pub use event_loop::EventLoop;
pub use handshake::{hand_over, serve_handshakes};
