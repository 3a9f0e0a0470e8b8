//! Commands and replies on the wire, in RESP2 and RESP3.

use bytes::{Buf, BytesMut};

/// The replies that are read here have three levels.
const DEPTH_MAX: usize = 8;

/// Of what is not a counted string.
const LINE_BYTES_MAX: usize = 64 << 10;

/// That of Redis itself, by default.
const STRING_BYTES_MAX: usize = 512 << 20;

const NOT_RESP: &str =
    "what answers there is not Redis or Valkey; check the port, and whether the URL needs rediss://";

#[derive(Debug, Clone, PartialEq)]
pub enum Frame {
    Null,
    Integer(i64),
    String(Vec<u8>),
    Error(String),
    /// Also a set, and the keys and values of a map in turn.
    List(Vec<Frame>),
    /// What no command has asked for, and the confirmations of subscriptions.
    Push(Vec<Frame>),
}

/// Appends a command to a buffer, word by word.
pub struct Command<'a>(&'a mut Vec<u8>);

impl Frame {
    pub fn bytes(&self) -> Option<&[u8]> {
        if let Self::String(bytes) = self { Some(bytes) } else { None }
    }

    pub fn text(&self) -> Option<&str> {
        str::from_utf8(self.bytes()?).ok()
    }

    /// Also one in a string.
    pub fn number<T: TryFrom<i64>>(&self) -> Option<T> {
        let number = if let Self::Integer(number) = self { *number } else { self.text()?.parse().ok()? };
        number.try_into().ok()
    }

    pub fn items(&self) -> &[Self] {
        if let Self::List(items) | Self::Push(items) = self { items } else { &[] }
    }

    /// In a map, or a list of keys and values.
    pub fn field(&self, key: &str) -> Option<&Self> {
        self.items().chunks_exact(2).find(|pair| pair[0].text() == Some(key)).map(|pair| &pair[1])
    }

    pub fn into_result(self) -> Result<Self, String> {
        if let Self::Error(text) = self { Err(text) } else { Ok(self) }
    }
}

impl<'a> Command<'a> {
    /// Exactly `words` must follow.
    pub fn new(output: &'a mut Vec<u8>, words: usize) -> Self {
        let mut command = Self(output);
        command.head(b'*', words);
        command
    }

    pub fn word(&mut self, word: impl AsRef<[u8]>) -> &mut Self {
        self.joined(&[word.as_ref()])
    }

    pub fn number(&mut self, number: u64) -> &mut Self {
        self.word(itoa::Buffer::new().format(number))
    }

    /// One word.
    pub fn joined(&mut self, parts: &[&[u8]]) -> &mut Self {
        self.head(b'$', parts.iter().map(|part| part.len()).sum());
        parts.iter().for_each(|part| self.0.extend_from_slice(part));
        self.0.extend_from_slice(b"\r\n");
        self
    }

    fn head(&mut self, kind: u8, length: usize) {
        self.0.push(kind);
        self.0.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
        self.0.extend_from_slice(b"\r\n");
    }
}

pub fn pack(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(words.iter().map(|word| word.as_ref().len() + 16).sum::<usize>() + 16);
    let mut command = Command::new(&mut bytes, words.len());
    words.iter().for_each(|word| _ = command.word(word));
    bytes
}

/// Takes the first frame, once it is whole. Until then each call reads it anew, so this is for short lists.
pub fn take_frame(input: &mut BytesMut) -> Result<Option<Frame>, String> {
    let mut rest = &input[..];
    match read(&mut rest, DEPTH_MAX) {
        Ok(frame) => {
            input.advance(input.len() - rest.len());
            Ok(Some(frame))
        }
        Err(Stop::Incomplete) => Ok(None),
        Err(Stop::Malformed) => Err(NOT_RESP.into()),
    }
}

enum Stop {
    Incomplete,
    Malformed,
}

fn read(rest: &mut &[u8], levels_left: usize) -> Result<Frame, Stop> {
    let (&kind, after_kind) = rest.split_first().ok_or(Stop::Incomplete)?;
    if !b"+-:$=*~%>_#,(".contains(&kind) || levels_left == 0 {
        return Err(Stop::Malformed);
    }
    let unended = if after_kind.len() > LINE_BYTES_MAX { Stop::Malformed } else { Stop::Incomplete };
    let end = memchr::memchr(b'\n', after_kind).ok_or(unended)?;
    let line = after_kind[..end].strip_suffix(b"\r").ok_or(Stop::Malformed)?;
    *rest = &after_kind[end + 1..];
    let number = || str::from_utf8(line).ok().and_then(|it| it.parse::<i64>().ok()).ok_or(Stop::Malformed);
    let length = match kind {
        b'+' | b',' | b'(' => return Ok(Frame::String(line.into())),
        b'-' => return Ok(Frame::Error(String::from_utf8_lossy(line).into())),
        b':' => return Ok(Frame::Integer(number()?)),
        b'#' => return Ok(Frame::Integer((line == b"t").into())),
        b'_' => return Ok(Frame::Null),
        _ => match usize::try_from(number()?) {
            Ok(length @ ..=STRING_BYTES_MAX) => length,
            Ok(_) => return Err(Stop::Malformed),
            Err(_) => return Ok(Frame::Null),
        },
    };
    if matches!(kind, b'$' | b'=') {
        let bytes = rest.split_off(..length + 2).ok_or(Stop::Incomplete)?;
        return Ok(Frame::String(bytes[..length].into()));
    }
    let count = if kind == b'%' { 2 * length } else { length };
    let items = (0..count).map(|_| read(rest, levels_left - 1)).collect::<Result<_, _>>()?;
    Ok(if kind == b'>' { Frame::Push(items) } else { Frame::List(items) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_are_the_same_however_they_are_cut() {
        let string = |text: &str| Frame::String(text.into());
        let wire = b"+OK\r\n-ERR no\r\n$-1\r\n%1\r\n$4\r\na\r\nb\r\n*2\r\n:-7\r\n_\r\n>1\r\n$0\r\n\r\n";
        let expected = [
            string("OK"),
            Frame::Error("ERR no".into()),
            Frame::Null,
            Frame::List(vec![string("a\r\nb"), Frame::List(vec![Frame::Integer(-7), Frame::Null])]),
            Frame::Push(vec![string("")]),
        ];
        for size in 1..=wire.len() {
            let (mut input, mut frames) = (BytesMut::new(), Vec::new());
            for piece in wire.chunks(size) {
                input.extend_from_slice(piece);
                frames.extend(std::iter::from_fn(|| take_frame(&mut input).unwrap()));
            }
            assert_eq!(frames, expected, "{size}");
        }
    }

    #[test]
    fn other_protocols_are_refused() {
        let (deep, endless) = ("*1\r\n".repeat(100), "+".repeat(2 * LINE_BYTES_MAX));
        for wire in ["HTTP/1.1 400", "\x15\x03\x03", "$x\r\n", "$99999999999\r\n", "+OK\n", &deep, &endless] {
            assert_eq!(take_frame(&mut wire.into()), Err(NOT_RESP.into()));
        }
    }
}
