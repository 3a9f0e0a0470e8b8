//! Writes a response (RFC 9112, sections 4 to 7).

use std::borrow::Cow;

use http::{HeaderName, HeaderValue, StatusCode};

use super::Terms;

pub const CONTINUE: &[u8] = b"HTTP/1.1 100 Continue\r\n\r\n";
pub const LAST_CHUNK: &[u8] = b"0\r\n\r\n";

/// What clients and proxies take at most.
const FIELDS_BYTES_MAX: usize = 256 << 10;

/// They follow from the body, the clock and the connection.
const OWN_FIELDS: [&str; 5] = ["connection", "content-length", "date", "keep-alive", "transfer-encoding"];

/// Lines of a head that are safe to send.
#[derive(Debug, Default, Clone)]
pub struct Fields {
    lines: Vec<u8>,
    has_content_type: bool,
    asks_to_close: bool,
}

impl Fields {
    /// Passes over those that the server writes itself, but heeds `Connection: close`.
    pub fn push(&mut self, name: &[u8], value: &[u8]) -> Result<(), &'static str> {
        let known = HeaderName::from_bytes(name).map_err(|_| "its name is not a token")?;
        HeaderValue::from_bytes(value)
            .map_err(|_| "its value has a line break or another control character")?;
        if self.lines.len() + name.len() + value.len() > FIELDS_BYTES_MAX {
            return Err("the headers are over 256 KiB");
        }
        self.has_content_type |= known == "content-type";
        self.asks_to_close |= known == "connection" && value.eq_ignore_ascii_case(b"close");
        if !OWN_FIELDS.contains(&known.as_str()) {
            [name, b": ", value, b"\r\n"].iter().for_each(|part| self.lines.extend_from_slice(part));
        }
        Ok(())
    }

    /// As [`Self::extend`].
    pub fn of<'a, V: AsRef<[u8]>>(pairs: impl IntoIterator<Item = (&'a str, V)>) -> Self {
        let mut fields = Self::default();
        fields.extend(pairs);
        fields
    }

    /// For fields that are known to be valid.
    pub fn extend<'a, V: AsRef<[u8]>>(&mut self, pairs: impl IntoIterator<Item = (&'a str, V)>) {
        pairs.into_iter().for_each(|(name, value)| _ = self.push(name.as_bytes(), value.as_ref()));
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Each with its line end.
    pub fn lines(&self) -> &[u8] {
        &self.lines
    }

    /// The first of this name.
    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.pairs().find(|pair| pair.0.eq_ignore_ascii_case(name.as_bytes())).map(|pair| pair.1)
    }

    pub fn append(&mut self, other: &Self) {
        self.lines.extend_from_slice(&other.lines);
        self.has_content_type |= other.has_content_type;
        self.asks_to_close |= other.asks_to_close;
    }

    /// These fields as defaults: without those that `over` has too. Cookies and `Vary` add up instead.
    pub fn under(&self, over: &Self) -> Cow<'_, Self> {
        let is_replaced = |name: &[u8]| {
            over.pairs().any(|it| it.0.eq_ignore_ascii_case(name))
                && !(name.eq_ignore_ascii_case(b"vary") || name.eq_ignore_ascii_case(b"set-cookie"))
        };
        if over.is_empty() || !self.pairs().any(|pair| is_replaced(pair.0)) {
            return Cow::Borrowed(self);
        }
        let mut kept = Self { asks_to_close: self.asks_to_close, ..Self::default() };
        self.pairs().filter(|pair| !is_replaced(pair.0)).for_each(|(name, value)| _ = kept.push(name, value));
        Cow::Owned(kept)
    }

    fn pairs(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.lines.split(|&byte| byte == b'\n').filter_map(|line| {
            let (name, rest) = line.split_at(memchr::memchr(b':', line)?);
            Some((name, rest[1..].trim_ascii()))
        })
    }

    pub fn clear(&mut self) {
        self.lines.clear();
        (self.has_content_type, self.asks_to_close) = (false, false);
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Content<'a> {
    Whole(&'a [u8]),
    /// This many bytes follow as they are.
    Length(u64),
    /// Chunks follow. For HTTP/1.0, plain bytes do, up to the end of the connection.
    Stream,
}

#[derive(Debug, Clone, Copy)]
pub struct Response<'a> {
    /// From 200 to 599.
    pub status: u16,
    /// Unless the fields have one.
    pub content_type: Option<&'a str>,
    pub fields: &'a [&'a Fields],
    pub content: Content<'a>,
}

impl Response<'_> {
    /// Whether the content is sent.
    pub fn has_body(&self, terms: &Terms) -> bool {
        !terms.is_head && self.may_have_body()
    }

    /// Writes the head, and a whole body. Returns the terms as they are now: the connection may have to end.
    #[inline]
    pub fn write(&self, terms: Terms, date: &str, mut put: impl FnMut(&[u8])) -> Terms {
        let ends_by_closing = terms.is_old && matches!(self.content, Content::Stream);
        let closes = ends_by_closing || self.fields.iter().any(|fields| fields.asks_to_close);
        let terms = if closes { terms.closing() } else { terms };
        if self.status == 200 {
            put(b"HTTP/1.1 200 OK");
        } else {
            put(b"HTTP/1.1 ");
            [digits(self.status.into(), 10, &mut [0; 20]), b" ", reason(self.status).as_bytes()]
                .into_iter()
                .for_each(&mut put);
        }
        ["\r\nDate: ", date, "\r\n"].iter().for_each(|part| put(part.as_bytes()));
        if let Some(content_type) = self.content_type
            && self.may_have_body()
            && !self.fields.iter().any(|fields| fields.has_content_type)
        {
            ["Content-Type: ", content_type, "\r\n"].iter().for_each(|part| put(part.as_bytes()));
        }
        self.fields.iter().for_each(|fields| put(&fields.lines));
        let length = match self.content {
            Content::Whole(body) => Some(body.len() as u64),
            Content::Length(bytes) => Some(bytes),
            Content::Stream => {
                // nginx would otherwise hold a stream back until its buffer is full.
                if !self.fields.iter().any(|fields| fields.get("x-accel-buffering").is_some()) {
                    put(b"X-Accel-Buffering: no\r\n");
                }
                None
            }
        };
        match length {
            _ if !self.may_have_body() => {}
            Some(bytes) => {
                [b"Content-Length: ", digits(bytes, 10, &mut [0; 20]), b"\r\n"].into_iter().for_each(&mut put)
            }
            None if terms.is_old => {}
            None => put(b"Transfer-Encoding: chunked\r\n"),
        }
        put(match (terms.keeps_alive, terms.is_old) {
            (true, false) => b"\r\n",
            (true, true) => b"Connection: keep-alive\r\n\r\n",
            (false, _) => b"Connection: close\r\n\r\n",
        });
        if let (Content::Whole(body), true) = (self.content, self.has_body(&terms)) {
            put(body);
        }
        terms
    }

    fn may_have_body(&self) -> bool {
        !matches!(self.status, 204 | 304)
    }
}

/// An empty chunk would end the body, so it is left out.
pub fn write_chunk(data: &[u8], put: impl FnMut(&[u8])) {
    if !data.is_empty() {
        [digits(data.len() as u64, 16, &mut [0; 20]), b"\r\n", data, b"\r\n"].into_iter().for_each(put);
    }
}

#[inline]
pub fn reason(status: u16) -> &'static str {
    StatusCode::from_u16(status).ok().and_then(|it| it.canonical_reason()).unwrap_or_default()
}

#[inline]
fn digits(mut number: u64, base: u64, room: &mut [u8; 20]) -> &[u8] {
    let mut start = room.len();
    loop {
        start -= 1;
        room[start] = b"0123456789abcdef"[(number % base) as usize];
        number /= base;
        if number == 0 {
            return &room[start..];
        }
    }
}
