//! Strict JSON (RFC 8259).

mod emit;
mod fault;
mod feed;
mod read;
mod words;
mod write;

pub use emit::Json;
pub use feed::feed;
pub use read::{SyntaxError, decode, decode_within};
pub use write::{EncodeError, encode};
