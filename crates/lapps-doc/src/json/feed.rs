//! From text to a [`Sink`]. This parser only says whether the text is right, and leaves the words to `fault`.

use super::fault;
use super::read::SyntaxError;
use super::words::find_special;
use crate::{Container, DEPTH_MAX, Scalar, Sink};

/// A `u64` holds any number of this many digits.
const DIGITS_MAX: usize = 19;

/// A float holds each of these exactly, so one division by them is rounded rightly.
const POWERS_OF_TEN: [f64; DIGITS_MAX] = {
    let (mut powers, mut exponent) = ([0.0; DIGITS_MAX], 0);
    while exponent < DIGITS_MAX {
        powers[exponent] = 10u64.pow(exponent as u32) as f64;
        exponent += 1;
    }
    powers
};

/// Takes and refuses what [`super::decode`] does, but for the limit on weight.
#[inline]
pub fn feed(input: &[u8], sink: &mut impl Sink) -> Result<(), SyntaxError> {
    let text = input.strip_prefix(b"\xef\xbb\xbf").unwrap_or(input);
    let mut parser = Parser { text, unescaped: Vec::new() };
    let end = crate::is_utf8(text).then(|| parser.value(0, sink, 0)).flatten();
    end.filter(|&end| parser.token(end).1 == text.len()).map(drop).ok_or_else(|| fault::find(input))
}

/// Each method takes the place at which to start, and gives the place behind what it has read.
struct Parser<'a> {
    text: &'a [u8],
    /// The last string that had an escape.
    unescaped: Vec<u8>,
}

impl Parser<'_> {
    /// The next byte that is not white space, and its place. At the end it is 0, which is valid nowhere.
    #[inline(always)]
    fn token(&self, mut place: usize) -> (u8, usize) {
        loop {
            match self.byte(place) {
                byte if byte > b' ' => return (byte, place),
                b' ' | b'\n' | b'\r' | b'\t' => place += 1,
                byte => return (byte, place),
            }
        }
    }

    #[inline(always)]
    fn byte(&self, place: usize) -> u8 {
        self.text.get(place).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn value(&mut self, place: usize, sink: &mut impl Sink, level: usize) -> Option<usize> {
        let (first, place) = self.token(place);
        let word = |word: &[u8], scalar| {
            self.text[place..].starts_with(word).then_some((scalar, place + word.len()))
        };
        let (scalar, end) = match first {
            b'"' => {
                let (text, end) = self.string(place + 1)?;
                sink.scalar(Scalar::Text(text));
                return Some(end);
            }
            b'{' => return self.object(place + 1, sink, level),
            b'[' => return self.array(place + 1, sink, level),
            b't' => word(b"true", Scalar::Bool(true))?,
            b'f' => word(b"false", Scalar::Bool(false))?,
            b'n' => word(b"null", Scalar::Null)?,
            _ => self.number(place)?,
        };
        sink.scalar(scalar);
        Some(end)
    }

    #[inline(never)]
    fn array(&mut self, start: usize, sink: &mut impl Sink, level: usize) -> Option<usize> {
        let mut open = (level < DEPTH_MAX).then(|| sink.open(Container::Array))?;
        let (mut byte, mut place) = self.token(start);
        while byte != b']' {
            let end = self.value(place, sink, level + 1)?;
            sink.end_member(&mut open);
            (byte, place) = self.token(end);
            match byte {
                b',' => place += 1,
                b']' => {}
                _ => return None,
            }
        }
        sink.close(open);
        Some(place + 1)
    }

    #[inline(never)]
    fn object(&mut self, start: usize, sink: &mut impl Sink, level: usize) -> Option<usize> {
        let mut open = (level < DEPTH_MAX).then(|| sink.open(Container::Object))?;
        let (mut byte, mut place) = self.token(start);
        while byte != b'}' {
            let (b'"', quote) = self.token(place) else { return None };
            let (key, end) = self.string(quote + 1)?;
            sink.key(key);
            let (b':', colon) = self.token(end) else { return None };
            let end = self.value(colon + 1, sink, level + 1)?;
            sink.end_member(&mut open);
            (byte, place) = self.token(end);
            match byte {
                b',' => place += 1,
                b'}' => {}
                _ => return None,
            }
        }
        sink.close(open);
        Some(place + 1)
    }

    /// From behind its opening quote.
    #[inline(always)]
    fn string(&mut self, start: usize) -> Option<(&[u8], usize)> {
        let end = find_special(self.text, start);
        if self.byte(end) == b'"' {
            Some((&self.text[start..end], end + 1))
        } else {
            self.escaped_string(start)
        }
    }

    #[inline(never)]
    fn escaped_string(&mut self, mut start: usize) -> Option<(&[u8], usize)> {
        self.unescaped.clear();
        loop {
            let end = find_special(self.text, start);
            self.unescaped.extend_from_slice(self.text.get(start..end)?);
            let character;
            (character, start) = match self.byte(end) {
                b'"' => return Some((&self.unescaped, end + 1)),
                b'\\' => self.escape(end + 1)?,
                _ => return None,
            };
            self.unescaped.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }

    /// From behind its backslash.
    fn escape(&self, place: usize) -> Option<(char, usize)> {
        let character = match self.byte(place) {
            same @ (b'"' | b'\\' | b'/') => same.into(),
            b'b' => '\x08',
            b'f' => '\x0c',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            _ => {
                let first = self.code_unit(place)?;
                if let Some(character) = char::from_u32(first.into()) {
                    return Some((character, place + 5));
                }
                let second = self.code_unit(place + 6).filter(|_| self.byte(place + 5) == b'\\')?;
                return Some((char::decode_utf16([first, second]).next()?.ok()?, place + 11));
            }
        };
        Some((character, place + 1))
    }

    /// A `u` and four hex digits.
    fn code_unit(&self, place: usize) -> Option<u16> {
        let digits = self.text.get(place..place + 5)?.strip_prefix(b"u")?;
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
    }

    #[inline(always)]
    fn number(&self, start: usize) -> Option<(Scalar<'static>, usize)> {
        let is_negative = self.byte(start) == b'-';
        let first = start + usize::from(is_negative);
        let (whole, point) = self.digits(first, 0)?;
        if point > first + 1 && self.byte(first) == b'0' {
            return None;
        }
        let (mantissa, end) =
            if self.byte(point) == b'.' { self.digits(point + 1, whole)? } else { (whole, point) };
        let is_short = end - first <= DIGITS_MAX && !matches!(self.byte(end), b'e' | b'E');
        let scalar = match (end - point, is_negative) {
            (0, false) if is_short => Scalar::Unsigned(whole),
            (0, true) if is_short && (1..1 << 63).contains(&whole) => Scalar::Signed(-(whole as i64)),
            (length @ 1.., _) if is_short && mantissa <= 1 << f64::MANTISSA_DIGITS => {
                let magnitude = mantissa as i64 as f64 / POWERS_OF_TEN[length - 1];
                Scalar::Float(if is_negative { -magnitude } else { magnitude })
            }
            _ => return self.long_number(start, end),
        };
        Some((scalar, end))
    }

    /// At least one. They are appended to `number`, which may wrap.
    #[inline(always)]
    fn digits(&self, start: usize, mut number: u64) -> Option<(u64, usize)> {
        let mut place = start;
        while let digit @ 0..10 = self.byte(place).wrapping_sub(b'0') {
            (number, place) = (number.wrapping_mul(10).wrapping_add(digit.into()), place + 1);
        }
        (place > start).then_some((number, place))
    }

    /// What lies before `end` has been checked. An exponent may follow.
    #[inline(never)]
    fn long_number(&self, start: usize, mut end: usize) -> Option<(Scalar<'static>, usize)> {
        if matches!(self.byte(end), b'e' | b'E') {
            end = self.digits(end + 1 + usize::from(matches!(self.byte(end + 1), b'+' | b'-')), 0)?.1;
        }
        let text = str::from_utf8(&self.text[start..end]).ok()?;
        let signed = || text.parse().ok().filter(|number| *number < 0).map(Scalar::Signed);
        let float = || text.parse().ok().filter(|number: &f64| number.is_finite()).map(Scalar::Float);
        Some((text.parse().ok().map(Scalar::Unsigned).or_else(signed).or_else(float)?, end))
    }
}
