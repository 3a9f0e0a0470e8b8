//! Looks at the bytes of a string eight at a time.

const ONES: u64 = u64::from_le_bytes([1; 8]);
pub const HIGH_BITS: u64 = ONES << 7;

/// A quote, a backslash or a control character.
#[inline(always)]
pub fn is_special(byte: u8) -> bool {
    byte < b' ' || byte == b'"' || byte == b'\\'
}

/// Has the high bit of the first special byte, and perhaps of any byte after it.
#[inline(always)]
pub fn special_bits(word: u64) -> u64 {
    let below = |word: u64, bound: u8| word.wrapping_sub(ONES * u64::from(bound)) & !word;
    let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    (below(word, b' ') | equal(b'"') | equal(b'\\')) & HIGH_BITS
}

/// The place of the first special byte from `start` on, or the length of `text`.
#[inline(always)]
pub fn find_special(text: &[u8], mut start: usize) -> usize {
    while let Some(word) = text.get(start..).and_then(<[u8]>::first_chunk) {
        match special_bits(u64::from_le_bytes(*word)) {
            0 => start += 8,
            bits => return start + bits.trailing_zeros() as usize / 8,
        }
    }
    while text.get(start).is_some_and(|&byte| !is_special(byte)) {
        start += 1;
    }
    start
}
