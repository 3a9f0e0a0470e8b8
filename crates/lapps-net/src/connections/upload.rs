//! A request whose body is being received.

use lapps_proto::http::{BodyReader, Refusal};

/// A request's head, and as much of its body as has come.
#[derive(Debug)]
pub struct Upload {
    reader: BodyReader,
    pub bytes: Vec<u8>,
    pub head_bytes: usize,
    /// Why the body is not whole. The response must then end the connection.
    pub refusal: Option<Refusal>,
}

impl Upload {
    pub(super) fn new(head: Vec<u8>, reader: BodyReader) -> Self {
        Self { reader, head_bytes: head.len(), bytes: head, refusal: None }
    }

    /// Returns how much of `input` belongs to the body, or `None` if the body is refused.
    #[inline]
    pub(super) fn read(&mut self, input: &[u8]) -> Option<usize> {
        self.reader.read(input, &mut self.bytes).map_err(|refusal| self.refusal = Some(refusal)).ok()
    }

    #[inline]
    pub(super) fn is_over(&self) -> bool {
        self.reader.is_complete() || self.refusal.is_some()
    }
}
