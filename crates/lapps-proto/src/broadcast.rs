//! One message for many connections, encoded once for all the threads that send it.

use std::sync::OnceLock;

use crate::Kind;
use crate::deflate::{Agreement, COMPRESSED_BIT, Compressors, WINDOW_SIZES};
use crate::frame::{Frame, HEADER_BYTES_MAX};

/// For each window size. `None` where compressing gains nothing.
type CompressedFrames = [OnceLock<Option<Vec<u8>>>; WINDOW_SIZES];

/// A message as a server's single frame.
#[derive(Debug)]
pub struct Broadcast {
    kind: Kind,
    header_bytes: u8,
    frame: Vec<u8>,
    /// Boxed, because most broadcasts are short and are never compressed.
    compressed: OnceLock<Box<CompressedFrames>>,
}

impl Broadcast {
    pub fn new(kind: Kind, payload: &[u8]) -> Self {
        let frame = encode(kind, payload);
        Self { kind, header_bytes: (frame.len() - payload.len()) as u8, frame, compressed: OnceLock::new() }
    }

    /// For connections that have no frames, and no compression.
    pub fn unframed(bytes: Vec<u8>) -> Self {
        Self { kind: Kind::Text, header_bytes: 0, frame: bytes, compressed: OnceLock::new() }
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn payload(&self) -> &[u8] {
        &self.frame[self.header_bytes.into()..]
    }

    pub fn plain_frame(&self) -> &[u8] {
        &self.frame
    }

    /// The bytes for a connection. The first thread that asks for a window size compresses, and others wait for it.
    #[inline]
    pub fn frame(&self, deflate: Option<Agreement>, compressors: &mut Compressors) -> &[u8] {
        deflate.and_then(|agreement| self.compressed_frame(agreement, compressors)).unwrap_or(&self.frame)
    }

    fn compressed_frame(&self, agreement: Agreement, compressors: &mut Compressors) -> Option<&[u8]> {
        let compress = || {
            let mut frame = encode(self.kind, &compressors.compress(agreement, self.payload())?);
            frame[0] |= COMPRESSED_BIT;
            Some(frame)
        };
        self.compressed.get_or_init(Box::default)[agreement.window_index()].get_or_init(compress).as_deref()
    }
}

fn encode(kind: Kind, payload: &[u8]) -> Vec<u8> {
    let mut frame = vec![0; HEADER_BYTES_MAX + payload.len()];
    let length = Frame::whole(kind.into(), payload).encode(None, &mut frame);
    frame.truncate(length);
    frame
}

#[cfg(test)]
mod tests {
    use std::{ptr, thread};

    use super::*;

    #[test]
    fn it_gives_back_its_message_behind_every_length_of_header() {
        for length in [0, 125, 126, 65536] {
            let broadcast = Broadcast::new(Kind::Text, &vec![b'x'; length]);
            assert_eq!((broadcast.kind(), broadcast.payload()), (Kind::Text, &vec![b'x'; length][..]));
        }
    }

    #[test]
    fn threads_share_one_frame_for_each_window() {
        let broadcast = Broadcast::new(Kind::Binary, &[7; 1000]);
        let frame =
            |bits: Option<u8>| broadcast.frame(bits.map(Agreement::with_window), &mut Compressors::default());
        let elsewhere = thread::scope(|scope| scope.spawn(|| frame(Some(15))).join().unwrap());
        assert!(ptr::eq(elsewhere, frame(Some(15))) && !ptr::eq(elsewhere, frame(Some(9))));
        assert_eq!([frame(None)[0], frame(Some(9))[0], elsewhere[0]], [0x82, 0xc2, 0xc2]);
    }
}
