//! Documents: trees of what JSON can express, which threads share without copying, with codecs for JSON and CBOR.
//!
//! Knows nothing of Lua or of connections.

mod budget;
pub mod cbor;
mod edit;
pub mod json;
mod limits;
mod members;
mod text;
mod value;

pub use budget::Budget;
pub use edit::{EditError, Key, Patch};
pub use limits::{DEPTH_MAX, Limit, WEIGHT_MAX};
pub use text::Text;
pub use value::{Array, Object, Value};
