//! From the parts of a value to compact text.

use super::words::{HIGH_BITS, find_special, is_special, special_bits};
use super::write::write_float;
use crate::{Container, Emitter, Scalar, WEIGHT_MAX};

pub struct Json;

impl Emitter for Json {
    #[inline(always)]
    fn scalar(output: &mut Vec<u8>, scalar: Scalar) -> Option<()> {
        match scalar {
            Scalar::Null => output.extend_from_slice(b"null"),
            Scalar::Bool(true) => output.extend_from_slice(b"true"),
            Scalar::Bool(false) => output.extend_from_slice(b"false"),
            Scalar::Unsigned(number) => {
                output.extend_from_slice(itoa::Buffer::new().format(number).as_bytes())
            }
            Scalar::Signed(number) => output.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
            Scalar::Float(number) => return number.is_finite().then(|| write_float(number, output)),
            Scalar::Text(text) => return write_text(text, output, b"\""),
        }
        Some(())
    }

    #[inline(always)]
    fn open(output: &mut Vec<u8>, container: Container, _: usize) {
        output.push(if container == Container::Array { b'[' } else { b'{' });
    }

    #[inline(always)]
    fn key(output: &mut Vec<u8>, key: &[u8]) -> Option<()> {
        write_text(key, output, b"\":")
    }

    #[inline(always)]
    fn end_member(output: &mut Vec<u8>) {
        output.push(b',');
    }

    #[inline(always)]
    fn close(output: &mut Vec<u8>, container: Container, count: usize) {
        output.truncate(output.len() - usize::from(count > 0));
        output.push(if container == Container::Array { b']' } else { b'}' });
    }
}

/// `end` is the closing quote, and what follows that.
#[inline(always)]
fn write_text<const N: usize>(text: &[u8], output: &mut Vec<u8>, end: &[u8; N]) -> Option<()> {
    if let Some(word) = short_plain_word(text) {
        let end = end.iter().rfold(0, |word, &byte| word << 8 | u128::from(byte)) << (8 * text.len());
        let length = output.len() + 1 + text.len() + N;
        output.extend_from_slice(&((u128::from(word) | end) << 8 | u128::from(b'"')).to_le_bytes());
        output.truncate(length);
        return Some(());
    }
    output.push(b'"');
    let add = |bits, word: &[u8; 8]| bits | odd_bits(u64::from_le_bytes(*word));
    match text.last_chunk() {
        Some(last) if text.as_chunks().0.iter().fold(add(0, last), add) == 0 => {
            output.extend_from_slice(text)
        }
        _ => write_any(text, output)?,
    }
    output.extend_from_slice(end);
    Some(())
}

/// It is 0 for ASCII that needs no escape.
#[inline(always)]
fn odd_bits(word: u64) -> u64 {
    special_bits(word) | word & HIGH_BITS
}

/// Such a text of up to 8 bytes, as most keys are. It is then written with one store.
#[inline(always)]
fn short_plain_word(text: &[u8]) -> Option<u64> {
    match (text.first_chunk(), text.last_chunk()) {
        _ if text.len() > 8 => None,
        (Some(first), Some(last)) => {
            let [first, last] = [first, last].map(|half| u64::from(u32::from_le_bytes(*half)));
            (odd_bits(first | last << 32) == 0).then_some(first | last << (8 * (text.len() - 4)))
        }
        _ if text.iter().any(|&byte| is_special(byte) || !byte.is_ascii()) => None,
        _ => Some(text.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))),
    }
}

#[inline(never)]
fn write_any(text: &[u8], output: &mut Vec<u8>) -> Option<()> {
    crate::is_utf8(text).then_some(())?;
    let mut start = 0;
    // Escapes can make the text many times as long.
    while output.len() <= WEIGHT_MAX {
        let end = find_special(text, start);
        output.extend_from_slice(&text[start..end]);
        let hex = |digit: u8| b"0123456789abcdef"[usize::from(digit)];
        match text.get(end) {
            None => return Some(()),
            Some(&same @ (b'"' | b'\\')) => output.extend([b'\\', same]),
            Some(&short @ (8..=10 | 12 | 13)) => output.extend([b'\\', b"btn fr"[usize::from(short - 8)]]),
            Some(byte) => output.extend([b'\\', b'u', b'0', b'0', hex(byte >> 4), hex(byte & 15)]),
        }
        start = end + 1;
    }
    None
}
