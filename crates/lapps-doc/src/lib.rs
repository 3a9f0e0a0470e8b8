//! Documents: trees of what JSON can express, which threads share without copying, with codecs for JSON and CBOR.
//!
//! Knows nothing of Lua or of connections.

mod budget;
pub mod cbor;
mod edit;
mod emit;
pub mod json;
mod limits;
mod members;
mod sink;
mod text;
mod value;

pub use budget::{Budget, limit_weight};
pub use edit::{EditError, Key, Patch};
pub use emit::Emitter;
pub use limits::{DEPTH_MAX, Limit, WEIGHT_MAX};
pub use sink::{Container, Scalar, Sink};
pub use text::{Text, is_utf8};
pub use value::{Array, Object, Value};
