//! Unpredictable bytes for a client's masks and keys (RFC 6455, section 10.3), fetched in bulk.

use crate::byte_queue::ByteQueue;

#[derive(Default)]
pub(super) struct Random(ByteQueue);

impl Random {
    #[inline]
    pub fn take<const N: usize>(&mut self) -> [u8; N] {
        loop {
            if let Some(&bytes) = self.0.bytes().first_chunk() {
                self.0.consume(N);
                return bytes;
            }
            aws_lc_rs::rand::fill(self.0.space(8192)).expect("the system provides random bytes");
            self.0.commit(8192);
        }
    }
}
