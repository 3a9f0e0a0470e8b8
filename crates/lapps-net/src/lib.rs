//! WebSocket and HTTP connections over real sockets: reactors, TLS, buffers, timers and mailboxes.
//!
//! Knows nothing of Lua, services or topics. [`Connections`] is the way in.

mod byte_queue;
mod connections;
mod mailbox;
mod reactor;
mod send_queue;
mod slots;
mod timers;
pub mod tls;

pub use connections::{Budget, Cause, Connections, Event, Gone, Parcel, Recipients, Rules, Traffic, Upload};
pub use mailbox::{Mailbox, Waker};
pub use reactor::{Backend, Moved, Reactor, Ready};
pub use slots::Id;
