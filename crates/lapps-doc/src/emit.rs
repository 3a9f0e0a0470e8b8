//! Writes a value part by part, so that no document need be built.

use crate::{Container, Scalar};

/// The calls come in the order of a [`crate::Sink`], with sorted keys. The bytes are then those of the document's
/// encoding. `None` is for what the format does not have, such as text that is not UTF-8.
pub trait Emitter {
    fn scalar(output: &mut Vec<u8>, scalar: Scalar) -> Option<()>;

    fn open(output: &mut Vec<u8>, container: Container, count: usize);

    fn key(output: &mut Vec<u8>, key: &[u8]) -> Option<()>;

    fn end_member(output: &mut Vec<u8>);

    fn close(output: &mut Vec<u8>, container: Container, count: usize);
}
