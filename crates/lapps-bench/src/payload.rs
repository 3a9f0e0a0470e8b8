//! What is sent, and whether it is what came back.
//!
//! A payload is a stamp and then a stretch of random bytes. Both follow from the connection and the message's place
//! in it, so nothing has to be remembered, and no part of one message can pass for that of another. A payload
//! shorter than the stamp has as much of it as fits.

use lapps_proto::Kind;

const STAMP_BYTES: usize = 8;

/// Stretches begin at 2^12 different places, few enough for short payloads to stay in the cache.
const OFFSET_BITS: u32 = 12;

/// 2^64 divided by the golden ratio. Multiples of it lie far apart.
const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

const EXCERPT_BYTES_MAX: usize = 300;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Mismatch {
    #[error("it is {}", if *.0 == Kind::Text { "text instead of binary" } else { "binary instead of text" })]
    Kind(Kind),
    #[error("it has {got} bytes instead of {sent}")]
    Length { sent: usize, got: usize },
    #[error("it begins like another message, so one was lost, repeated, reordered, misdelivered or damaged")]
    Stamp,
    #[error("the byte at offset {offset} is {got:#04x} instead of {sent:#04x}")]
    Byte { offset: usize, sent: u8, got: u8 },
    #[error("the payload that is due is nowhere in it")]
    Absent,
    #[error("it is not CBOR, {0}")]
    NotCbor(lapps_doc::cbor::Error),
    #[error("it is not a success with the request's params as its result: {0}")]
    Response(String),
    #[error("it is not the document that was sent, with `\"ok\": true` added: {0}")]
    Document(String),
}

pub struct Payloads {
    kind: Kind,
    size: usize,
    noise: Vec<u8>,
    /// [`SPREAD`], or 0 to make every payload the same.
    spread: u64,
}

impl Payloads {
    pub fn new(kind: Kind, size: usize, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut noise = vec![0; size.next_multiple_of(8) + STAMP_BYTES + (1 << OFFSET_BITS)];
        for word in noise.as_chunks_mut().0 {
            *word = spell(kind, random.u64(..));
        }
        Self { kind, size, noise, spread: SPREAD }
    }

    pub fn identical(self, is_identical: bool) -> Self {
        Self { spread: if is_identical { 0 } else { SPREAD }, ..self }
    }

    /// Lends the payload to `send`. The stamp is put into the noise meanwhile, which saves a copy.
    #[inline]
    pub fn lend<R>(&mut self, connection: u32, sequence: u64, send: impl FnOnce(Kind, &[u8]) -> R) -> R {
        let (stamp, offset) = self.stamp_and_offset(connection, sequence);
        let stretch = &mut self.noise[offset..];
        let mut covered = stamp;
        stretch[..STAMP_BYTES].swap_with_slice(&mut covered);
        let result = send(self.kind, &stretch[..self.size]);
        stretch[..STAMP_BYTES].copy_from_slice(&covered);
        result
    }

    /// Writes a payload that has room for its stamp, a word at a time, and so up to 7 bytes past its end.
    #[inline]
    pub fn write_masked(&self, connection: u32, sequence: u64, [a, b, c, d]: [u8; 4], out: &mut [u8]) {
        let (stamp, offset) = self.stamp_and_offset(connection, sequence);
        let mask =
            |word| (u64::from_ne_bytes(word) ^ u64::from_ne_bytes([a, b, c, d, a, b, c, d])).to_ne_bytes();
        let words = out[..self.size.next_multiple_of(8)].as_chunks_mut().0;
        words[0] = mask(stamp);
        for (word, noise) in words[1..].iter_mut().zip(self.noise[offset + STAMP_BYTES..].as_chunks().0) {
            *word = mask(*noise);
        }
    }

    #[inline]
    pub fn check(&self, connection: u32, sequence: u64, kind: Kind, echo: &[u8]) -> Result<(), Mismatch> {
        if kind != self.kind {
            return Err(Mismatch::Kind(kind));
        }
        if echo.len() != self.size {
            return Err(Mismatch::Length { sent: self.size, got: echo.len() });
        }
        let (stamp, offset) = self.stamp_and_offset(connection, sequence);
        match echo.split_first_chunk() {
            Some((head, body)) if *head == stamp => {
                let sent = &self.noise[offset + STAMP_BYTES..offset + self.size];
                if body == sent { Ok(()) } else { first_difference(sent, body) }
            }
            None if stamp.starts_with(echo) => Ok(()),
            _ => Err(Mismatch::Stamp),
        }
    }

    #[inline]
    fn stamp_and_offset(&self, connection: u32, sequence: u64) -> ([u8; STAMP_BYTES], usize) {
        let bits =
            u64::from(connection).wrapping_mul(SPREAD).wrapping_add(sequence).wrapping_mul(self.spread);
        (spell(self.kind, bits), (bits >> (u64::BITS - OFFSET_BITS)) as usize)
    }
}

/// Text gets five bits a byte, as the characters from `]` to `|`, none of which JSON escapes.
#[inline]
pub fn spell(kind: Kind, bits: u64) -> [u8; 8] {
    match kind {
        Kind::Binary => bits.to_le_bytes(),
        Kind::Text => ((bits & u64::from_le_bytes([0x1f; 8])) + u64::from_le_bytes([b']'; 8])).to_le_bytes(),
    }
}

/// The beginning of a wrong answer.
pub fn excerpt(text: &[u8]) -> String {
    String::from_utf8_lossy(&text[..text.len().min(EXCERPT_BYTES_MAX)]).into()
}

#[cold]
fn first_difference(sent: &[u8], got: &[u8]) -> Result<(), Mismatch> {
    match sent.iter().zip(got).position(|(sent, got)| sent != got) {
        Some(index) => {
            Err(Mismatch::Byte { offset: STAMP_BYTES + index, sent: sent[index], got: got[index] })
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn payload(payloads: &mut Payloads, connection: u32, sequence: u64) -> Vec<u8> {
        payloads.lend(connection, sequence, |_, bytes| bytes.to_vec())
    }

    #[test]
    fn payloads_repeat_only_on_request() {
        for is_identical in [false, true] {
            let mut payloads = Payloads::new(Kind::Binary, 20, 1).identical(is_identical);
            assert_eq!(payload(&mut payloads, 1, 2) == payload(&mut payloads, 3, 4), is_identical);
        }
    }

    #[test]
    fn only_the_very_message_passes_at_every_size() {
        for (kind, size) in
            [Kind::Text, Kind::Binary].into_iter().flat_map(|it| (1..40).map(move |n| (it, n)))
        {
            let mut payloads = Payloads::new(kind, size, 1);
            let (sent, _later) = (payload(&mut payloads, 7, 100), payload(&mut payloads, 7, 101));
            assert_eq!(payloads.check(7, 100, kind, &sent), Ok(()));
            assert!(kind == Kind::Binary || sent.is_ascii());
            for (connection, sequence) in [(7, 99), (7, 101), (6, 100), (8, 100)] {
                assert_eq!(payloads.check(connection, sequence, kind, &sent), Err(Mismatch::Stamp));
            }
            for offset in 0..size {
                let mut damaged = sent.clone();
                damaged[offset] ^= 1;
                assert!(payloads.check(7, 100, kind, &damaged).is_err(), "{kind:?}, byte {offset} of {size}");
            }
        }
    }

    #[test]
    fn the_tail_of_an_earlier_message_does_not_pass() {
        let mut payloads = Payloads::new(Kind::Binary, 1000, 1);
        let (earlier, mut spliced) = (payload(&mut payloads, 0, 0), payload(&mut payloads, 0, 1));
        spliced[500..].copy_from_slice(&earlier[500..]);
        let verdict = payloads.check(0, 1, Kind::Binary, &spliced);
        assert!(matches!(verdict, Err(Mismatch::Byte { offset: 500.., .. })), "{verdict:?}");
    }
}
