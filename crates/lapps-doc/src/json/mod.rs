//! Strict JSON (RFC 8259).

mod feed;
mod read;
mod write;

pub use feed::feed;
pub use read::{SyntaxError, decode, decode_within};
pub use write::{EncodeError, encode};
