//! A request whose body is being received.

use lapps_proto::http::{BodyInflater, BodyReader, Refusal};

/// A request's head, and as much of its body as has come.
#[derive(Debug)]
pub struct Upload {
    reader: BodyReader,
    inflater: Option<Box<BodyInflater>>,
    pub bytes: Vec<u8>,
    pub head_bytes: usize,
    /// Why the body is not whole. The response must then end the connection.
    pub refusal: Option<Refusal>,
    /// The owner gets each piece as it comes.
    pub(super) is_streamed: bool,
}

impl Upload {
    pub(super) fn new(head: Vec<u8>, reader: BodyReader, inflater: Option<BodyInflater>) -> Self {
        Self {
            reader,
            inflater: inflater.map(Box::new),
            head_bytes: head.len(),
            bytes: head,
            refusal: None,
            is_streamed: false,
        }
    }

    /// Returns how much of `input` it has consumed, or `None` if the body is refused.
    #[inline]
    pub(super) fn read(&mut self, input: &[u8]) -> Option<usize> {
        let consumed = match &mut self.inflater {
            None => self.reader.read(input, &mut self.bytes),
            Some(inflater) => inflater.step(&mut self.reader, input, &mut self.bytes),
        };
        consumed.map_err(|refusal| self.refusal = Some(refusal)).ok()
    }

    /// Whether the next read may get further with no new input.
    #[inline]
    pub(super) fn can_go_on(&self) -> bool {
        self.inflater.as_ref().is_some_and(|inflater| inflater.can_go_on())
    }

    #[inline]
    pub fn is_over(&self) -> bool {
        (self.reader.is_complete() && !self.inflater.as_ref().is_some_and(|it| it.has_work()))
            || self.refusal.is_some()
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.bytes.capacity() + self.inflater.as_ref().map_or(0, |inflater| inflater.held_bytes())
    }
}
