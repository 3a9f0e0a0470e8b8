//! Inflates the body of a request as it comes, in steps that are short whatever the bytes are.

use flate2::{Decompress, FlushDecompress, Status};

use super::{BodyReader, Coding, Refusal};

const STEP_INPUT_BYTES: usize = 32 << 10;
const STEP_OUTPUT_BYTES: usize = 256 << 10;

/// About what zlib keeps: its window and its tables.
const STREAM_BYTES: usize = 48 << 10;

#[derive(Debug)]
pub struct BodyInflater {
    is_gzip: bool,
    /// `None` before a member of gzip, of which there may be several (RFC 1952, section 2.2).
    stream: Option<Decompress>,
    compressed: Vec<u8>,
    /// The last step has filled its room, so the stream may have more without more input.
    was_full: bool,
    /// The last step may have left input that it could have read.
    has_left_input: bool,
    /// What is left of the limit.
    room: u64,
}

impl BodyInflater {
    /// `None` for a body that stays as it is.
    pub fn new(coding: Coding, max_body: u64) -> Option<Self> {
        coding.is_inflated().then(|| Self {
            is_gzip: coding == Coding::Gzip,
            stream: None,
            compressed: Vec::new(),
            was_full: false,
            has_left_input: false,
            room: max_body,
        })
    }

    /// As [`BodyReader::read`], but it may stop early: call it again while it [`Self::can_go_on`].
    pub fn step(
        &mut self,
        reader: &mut BodyReader,
        input: &[u8],
        body: &mut Vec<u8>,
    ) -> Result<usize, Refusal> {
        let offered = if self.has_work() { 0 } else { input.len().min(STEP_INPUT_BYTES) };
        self.has_left_input = offered < input.len();
        let consumed = reader.read(&input[..offered], &mut self.compressed)?;
        if self.has_work() {
            self.inflate(body)?;
        }
        let is_cut_short = reader.is_complete() && !self.has_work() && self.stream.is_some();
        if is_cut_short { Err(Refusal::BadCompression) } else { Ok(consumed) }
    }

    pub fn can_go_on(&self) -> bool {
        self.has_left_input || self.has_work()
    }

    /// Whether some of the input that it has consumed has yet to reach the body.
    pub fn has_work(&self) -> bool {
        self.was_full || !self.compressed.is_empty()
    }

    pub fn held_bytes(&self) -> usize {
        STREAM_BYTES + self.compressed.capacity()
    }

    fn inflate(&mut self, body: &mut Vec<u8>) -> Result<(), Refusal> {
        let new_stream = || if self.is_gzip { Decompress::new_gzip(15) } else { Decompress::new(true) };
        let stream = self.stream.get_or_insert_with(new_stream);
        let (start, read_before, written_before) = (body.len(), stream.total_in(), stream.total_out());
        let likely = (1024 + 16 * self.compressed.len() as u64).max(written_before);
        // One byte too many is proof enough.
        let space = likely.min(STEP_OUTPUT_BYTES as u64).min(self.room.saturating_add(1)) as usize;
        body.try_reserve(space).or(Err(Refusal::BodyTooLarge))?;
        body.resize(start + space, 0);
        let status = stream.decompress(&self.compressed, &mut body[start..], FlushDecompress::None);
        let (read, written) = (stream.total_in() - read_before, stream.total_out() - written_before);
        body.truncate(start + written as usize);
        self.compressed.drain(..read as usize);
        self.room = self.room.checked_sub(written).ok_or(Refusal::BodyTooLarge)?;
        self.was_full = written as usize == space;
        match status {
            Ok(Status::StreamEnd) => (self.stream, self.was_full) = (None, false),
            Ok(_) if read > 0 || written > 0 || self.compressed.is_empty() => {}
            _ => return Err(Refusal::BadCompression),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::Compression;
    use flate2::write::GzEncoder;

    use super::*;
    use crate::http::Framing;

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    fn inflate(wire: &[u8], max_body: u64, read_bytes: usize) -> Result<Vec<u8>, Refusal> {
        let mut reader = BodyReader::new(Framing::Length(wire.len() as u64), u64::MAX)?;
        let (mut inflater, mut body) = (BodyInflater::new(Coding::Gzip, max_body).unwrap(), Vec::new());
        for mut input in wire.chunks(read_bytes) {
            loop {
                let before = body.len();
                let consumed = inflater.step(&mut reader, input, &mut body);
                assert!(body.len() - before <= STEP_OUTPUT_BYTES && body.len() as u64 <= max_body + 1);
                input = &input[consumed?..];
                if !inflater.can_go_on() {
                    break;
                }
            }
        }
        Ok(body)
    }

    #[test]
    fn bodies_are_the_same_at_every_read_size() {
        let (hello, bad) = (gzip(b"hello"), Err(Refusal::BadCompression));
        let mut wrong_sum = hello.clone();
        *wrong_sum.iter_mut().nth_back(4).unwrap() ^= 1;
        for (wire, expected) in [
            (hello.clone(), Ok(&b"hello"[..])),
            (gzip(b""), Ok(b"")),
            ([gzip(b"hello"), gzip(b""), gzip(b"world")].concat(), Ok(b"helloworld")),
            ([gzip(b"hello"), gzip(b"world!")].concat(), Err(Refusal::BodyTooLarge)),
            (hello[..hello.len() - 1].to_vec(), bad),
            ([&hello[..], b"more"].concat(), bad),
            (wrong_sum, bad),
            (b"hello".to_vec(), bad),
        ] {
            for step in 1..=wire.len() {
                assert_eq!(
                    inflate(&wire, 10, step),
                    expected.map(Vec::from),
                    "{wire:?}, {step} bytes a read"
                );
            }
        }
    }

    #[test]
    fn neither_a_step_nor_the_body_follows_a_bomb() {
        let bomb = gzip(&vec![0; 4 << 20]);
        for read_bytes in [1, 100, bomb.len()] {
            for max_body in [0, 1000, (4 << 20) - 1] {
                assert_eq!(inflate(&bomb, max_body, read_bytes), Err(Refusal::BodyTooLarge));
            }
            assert!(inflate(&bomb, 4 << 20, read_bytes) == Ok(vec![0; 4 << 20]));
        }
    }
}
