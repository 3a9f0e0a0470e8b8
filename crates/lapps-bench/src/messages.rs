//! Payloads as they travel: bare, in a request or in a document, in frames, many to a write.

use std::ops::Range;

use lapps_proto::Kind;
use lapps_proto::frame::{Frame, HEADER_BYTES_MAX};

use crate::calls::Calls;
use crate::documents::Documents;
use crate::payload::{Mismatch, Payloads};

/// Frames with a header of two bytes, and room for a stamp. They come in such numbers that the way of other frames
/// would cost the client more than a fast server.
const SHORT_PAYLOAD_BYTES: Range<usize> = 8..126;

const FIN: u8 = 0x80;
const MASKED: u8 = 0x80;

#[derive(Debug, Clone, Copy)]
pub struct Shape {
    pub form: Form,
    pub kind: Kind,
    pub bytes: usize,
    pub is_identical: bool,
    pub is_masked: bool,
    /// The same for all threads, so that one can check what another has sent.
    pub seed: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Form {
    #[default]
    Bare,
    /// Sent bare, and received somewhere inside a longer message.
    Wrapped,
    Rpc,
    Json,
}

enum Source {
    Bare(Payloads),
    /// With the place where the last payload was found.
    Wrapped(Payloads, usize),
    Rpc(Calls),
    Json(Documents),
}

pub struct Messages {
    shape: Shape,
    source: Source,
    /// Strong masks (RFC 6455, section 10.3) guard against chosen payloads, and these are noise.
    masks: fastrand::Rng,
}

impl Messages {
    pub fn new(shape: Shape) -> Self {
        let payloads = || Payloads::new(shape.kind, shape.bytes, shape.seed).identical(shape.is_identical);
        let source = match shape.form {
            Form::Bare => Source::Bare(payloads()),
            Form::Wrapped => Source::Wrapped(payloads(), 0),
            Form::Rpc => Source::Rpc(Calls::new(shape.bytes, shape.is_identical, shape.seed)),
            Form::Json => Source::Json(Documents::new(shape.bytes, shape.is_identical, shape.seed)),
        };
        Self { shape, source, masks: fastrand::Rng::new() }
    }

    /// The room that [`Self::encode`] needs.
    pub fn room_for(&self, frames: u32) -> usize {
        (self.shape.bytes + HEADER_BYTES_MAX) * frames as usize
    }

    /// Writes a frame for each sequence number, and returns their length.
    pub fn encode(&mut self, stream: u32, sequences: Range<u64>, out: &mut [u8]) -> usize {
        let (Shape { kind, bytes, is_masked, .. }, mut end) = (self.shape, 0);
        if let Source::Bare(payloads) = &self.source
            && (is_masked && SHORT_PAYLOAD_BYTES.contains(&bytes))
        {
            for sequence in sequences {
                let (key, frame) = (self.masks.u32(..).to_ne_bytes(), &mut out[end..]);
                frame[..2].copy_from_slice(&[FIN | kind as u8, MASKED | bytes as u8]);
                frame[2..6].copy_from_slice(&key);
                payloads.write_masked(stream, sequence, key, &mut frame[6..]);
                end += 6 + bytes;
            }
            return end;
        }
        for sequence in sequences {
            let key = is_masked.then(|| self.masks.u32(..).to_ne_bytes());
            let mut encode =
                |kind: Kind, it: &[u8]| Frame::whole(kind.into(), it).encode(key, &mut out[end..]);
            end += match &mut self.source {
                Source::Bare(payloads) | Source::Wrapped(payloads, _) => {
                    payloads.lend(stream, sequence, encode)
                }
                Source::Rpc(calls) => encode(Kind::Binary, calls.request(stream, sequence)),
                Source::Json(documents) => encode(Kind::Text, documents.request(stream, sequence)),
            };
        }
        end
    }

    #[inline]
    pub fn check(&mut self, stream: u32, sequence: u64, kind: Kind, message: &[u8]) -> Result<(), Mismatch> {
        match &mut self.source {
            Source::Bare(payloads) => payloads.check(stream, sequence, kind, message),
            Source::Rpc(calls) => calls.check(stream, sequence, kind, message),
            Source::Json(documents) => documents.check(stream, sequence, kind, message),
            Source::Wrapped(payloads, place) => {
                let Shape { kind, bytes, .. } = self.shape;
                let is_at = |start: &usize| {
                    let found = message.get(*start..start + bytes);
                    found.is_some_and(|it| payloads.check(stream, sequence, kind, it).is_ok())
                };
                *place = [*place].into_iter().chain(0..message.len()).find(is_at).ok_or(Mismatch::Absent)?;
                Ok(())
            }
        }
    }

    /// How many of the expected messages `frames` begins with, and their length. Whatever ends the run, a wrong
    /// message included, is left to the decoder and [`Self::check`].
    pub fn count_right(&self, stream: u32, sequences: Range<u64>, frames: &[u8]) -> (u32, usize) {
        let Shape { kind, bytes, .. } = self.shape;
        let (Source::Bare(payloads), true) = (&self.source, SHORT_PAYLOAD_BYTES.contains(&bytes)) else {
            return (0, 0);
        };
        let is_right = |(frame, sequence): &(&[u8], u64)| {
            frame[..2] == [FIN | kind as u8, bytes as u8]
                && payloads.check(stream, *sequence, kind, &frame[2..]).is_ok()
        };
        let count = frames.chunks_exact(2 + bytes).zip(sequences).take_while(is_right).count();
        (count as u32, count * (2 + bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_of_frames_ends_at_any_wrong_bit() {
        let (form, kind) = (Form::Bare, Kind::Binary);
        let shape = Shape { form, kind, bytes: 20, is_identical: false, is_masked: false, seed: 1 };
        let mut messages = Messages::new(shape);
        let mut frames = vec![0; messages.room_for(3)];
        let length = messages.encode(7, 10..13, &mut frames);
        assert_eq!(messages.count_right(7, 10..13, &frames[..length]), (3, 66));
        assert_eq!(messages.count_right(7, 10..12, &frames[..length]), (2, 44));
        assert_eq!(messages.count_right(7, 10..13, &frames[..length - 1]), (2, 44));
        for bit in 22 * 8..44 * 8 {
            let mut damaged = frames.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(messages.count_right(7, 10..13, &damaged), (1, 22), "bit {bit}");
        }
    }
}
