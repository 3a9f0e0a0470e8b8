//! Finds and reaches Redis or Valkey, for the broker and for `app.redis`: one server, a primary behind Sentinel, or the
//! shards of a cluster.
//!
//! Knows nothing of topics, pools or Lua. No message of its own shows a password.

mod connection;
mod dial;
mod endpoint;
mod finder;
mod layout;
mod resp;
mod target;

pub use connection::{Connection, Hello};
pub use dial::{AnyStream, Stream};
pub use endpoint::Endpoint;
pub use finder::Finder;
pub use layout::{Layout, Redirection, SLOTS, Slot, slot_of, slot_of_tag};
pub use resp::{Command, Frame, pack, take_frame};
pub use target::Target;
