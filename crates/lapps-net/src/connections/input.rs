//! The bytes that are being decoded, in buffers that belong to the loop.

use std::ops::Range;

use lapps_proto::Decoder;
use lapps_proto::deflate::Inflater;

use crate::Id;
use crate::byte_queue::ByteQueue;

/// Only `Connections::next_event` and the answers to a request change the bytes, so a payload stays in place while
/// the owner sends and closes.
#[derive(Default)]
pub(super) struct Input {
    /// Whose they are.
    pub owner: Option<Id>,
    /// The owner's limit on a message, and its id, for as long as it is known to be an open server's connection that
    /// is not paused. Saves looking at the connection for each message of a burst.
    pub flowing: Option<(usize, Id)>,
    pub bytes: ByteQueue,
    pub decoded_bytes: usize,
    /// The loop's own queue, while `bytes` is a connection's.
    pub displaced: Option<ByteQueue>,
    /// TLS records on their way to `bytes`.
    pub records: ByteQueue,
    pub decoder: Decoder,
    pub inflater: Inflater,
    /// A place in `bytes`, or `None` for the decoder's gathered message.
    pub payload: Option<Range<usize>>,
    /// A connection that pauses and resumes within a turn waits for the next, so that every turn ends.
    pub resumptions_left: usize,
}

impl Input {
    #[inline]
    pub fn payload(&self) -> &[u8] {
        match self.payload.clone() {
            Some(place) => &self.bytes.bytes()[place],
            None => self.decoder.gathered(),
        }
    }

    pub fn rest(&self) -> &[u8] {
        &self.bytes.bytes()[self.decoded_bytes..]
    }

    pub fn is_taken_up(&self) -> bool {
        self.owner.is_some()
    }

    pub fn is_of(&self, id: Id) -> bool {
        self.owner == Some(id)
    }

    /// Makes the payload, and anything that was lent with it, undecoded again.
    pub fn take_back(&mut self) {
        self.decoded_bytes = self.payload.take().map_or(self.decoded_bytes, |place| place.start);
    }

    #[inline]
    pub fn skip(&mut self, length: usize) {
        debug_assert!(length <= self.rest().len());
        self.decoded_bytes += length;
    }

    /// Makes the next `length` bytes the payload.
    pub fn lend(&mut self, length: usize) {
        self.payload = Some(self.decoded_bytes..self.decoded_bytes + length);
        self.decoded_bytes += length;
    }
}
