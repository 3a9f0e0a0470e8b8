//! The head of a request (RFC 9112, sections 2 to 5).

use super::{Refusal, split_at_byte};

pub const HEAD_BYTES_MAX: usize = 32 * 1024;
pub const HEADERS_MAX: usize = 1024;

/// Finds where a head ends, looking at each byte once however many reads bring it.
#[derive(Debug, Default)]
pub struct HeadScanner {
    scanned_bytes: usize,
}

impl HeadScanner {
    /// The length of the head, once it is whole. `input` is everything received so far.
    pub fn scan(&mut self, input: &[u8]) -> Result<Option<usize>, Refusal> {
        // Empty lines may come first (section 2.2).
        let start = input.iter().take(8).take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
        // A client that speaks TLS here would otherwise wait for the timeout.
        if input.get(start).is_some_and(|byte| !byte.is_ascii_alphabetic()) {
            return Err(Refusal::not_http(input));
        }
        let allowed = &input[..input.len().min(HEAD_BYTES_MAX)];
        let from = self.scanned_bytes.max(start);
        for end in memchr::memchr_iter(b'\n', &allowed[from..]).map(|at| from + at + 1) {
            if allowed[..end].ends_with(b"\n\r\n") || allowed[..end].ends_with(b"\n\n") {
                return Ok(Some(end));
            }
        }
        self.scanned_bytes = allowed.len();
        if input.len() < HEAD_BYTES_MAX {
            return Ok(None);
        }
        Err(if allowed[start..].contains(&b'\n') { Refusal::HeadTooLarge } else { Refusal::TargetTooLong })
    }
}

/// The header fields of a request or a response.
#[derive(Debug)]
pub struct Headers<'a>(Vec<httparse::Header<'a>>);

impl<'a> Headers<'a> {
    /// Room for every field that `head` can have, up to the limit.
    pub(crate) fn room_for(head: &[u8]) -> Vec<httparse::Header<'a>> {
        vec![httparse::EMPTY_HEADER; memchr::memchr_iter(b'\n', head).count().min(HEADERS_MAX)]
    }

    pub(crate) fn new(mut room: Vec<httparse::Header<'a>>, used: usize) -> Self {
        room.truncate(used);
        Self(room)
    }

    /// Section 3.2.2. A bad Host stays, to be refused.
    fn override_host(&mut self, authority: &'a str) {
        let hosts = self.0.iter_mut().filter(|field| field.name.eq_ignore_ascii_case("host"));
        hosts
            .filter(|field| is_host(field.value.trim_ascii()))
            .for_each(|field| field.value = authority.as_bytes());
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.0
            .iter()
            .filter(move |field| field.name.eq_ignore_ascii_case(name))
            .map(|field| field.value.trim_ascii())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'a str, &'a [u8])> {
        self.0.iter().map(|field| (field.name, field.value.trim_ascii()))
    }

    /// The value of a field that is there exactly once.
    pub fn single(&self, name: &str) -> Option<&'a [u8]> {
        let mut values = self.all(name);
        values.next().filter(|_| values.next().is_none())
    }

    /// The members of a comma-separated list, which may be spread over several fields.
    pub fn list(&self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.all(name).flat_map(|value| value.split(|byte| *byte == b',')).map(<[u8]>::trim_ascii)
    }

    pub fn has_token(&self, name: &str, token: &str) -> bool {
        self.list(name).any(|member| member.eq_ignore_ascii_case(token.as_bytes()))
    }
}

#[derive(Debug)]
pub struct Request<'a> {
    pub method: &'a str,
    pub target: &'a str,
    /// 0 for HTTP/1.0, 1 for HTTP/1.1.
    pub minor_version: u8,
    pub headers: Headers<'a>,
}

impl<'a> Request<'a> {
    pub fn parse(head: &'a [u8]) -> Result<Self, Refusal> {
        let mut room = Headers::room_for(head);
        let mut parsed = httparse::Request::new(&mut room);
        match (parsed.parse(head), parsed.method, parsed.path, parsed.version) {
            (Ok(httparse::Status::Complete(_)), Some(method), Some(target), Some(minor_version)) => {
                let used = parsed.headers.len();
                let mut headers = Headers::new(room, used);
                if let Some((authority, _)) = split_absolute(target) {
                    headers.override_host(authority);
                }
                Ok(Self { method, target, minor_version, headers })
            }
            (Err(httparse::Error::TooManyHeaders), ..) => Err(Refusal::HeadTooLarge),
            _ => Err(Refusal::not_http(head)),
        }
    }

    /// The target without its query, and without the scheme and host that a proxy may put in front.
    pub fn path(&self) -> &'a str {
        split_absolute(self.target).map_or(split_at_byte(self.target, b'?').0, |(_, path)| path)
    }

    pub fn query(&self) -> &'a str {
        split_at_byte(self.target, b'?').1.unwrap_or_default()
    }
}

/// The authority and the path of a target that has a scheme.
#[inline]
fn split_absolute(target: &str) -> Option<(&str, &str)> {
    let (url, _) = split_at_byte((!target.starts_with('/')).then_some(target)?, b'?');
    let (scheme, rest) = url.split_once("://")?;
    let (authority, path) = rest.find('/').map_or((rest, "/"), |at| rest.split_at(at));
    let is_known = ["http", "https", "ws", "wss"].iter().any(|it| it.eq_ignore_ascii_case(scheme));
    (is_known && !authority.is_empty()).then_some((authority, path))
}

/// Section 3.2. Applications build links from it.
#[inline]
pub(super) fn is_host(value: &[u8]) -> bool {
    value.iter().all(|byte| {
        matches!(byte, b'!' | b'$'..=b'.' | b'0'..=b';' | b'=' | b'A'..=b'[' | b']' | b'_' | b'a'..=b'z' | b'~')
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_of_a_head_is_found_at_every_read_size() {
        for head in
            ["GET / HTTP/1.1\r\nA: b\r\n\r\n", "GET / HTTP/1.1\nA: b\n\n", "\r\n\r\nGET / HTTP/1.1\r\n\r\n"]
        {
            let wire = format!("{head}\n\nframes");
            for step in 1..=wire.len() {
                let mut scanner = HeadScanner::default();
                let mut reads = (1..).map(|read| &wire.as_bytes()[..wire.len().min(read * step)]);
                assert_eq!(reads.find_map(|input| scanner.scan(input).unwrap()), Some(head.len()));
            }
            assert_eq!(Request::parse(head.as_bytes()).unwrap().path(), "/");
        }
    }

    #[test]
    fn the_size_limit_is_exact() {
        let scan =
            |bytes: usize| HeadScanner::default().scan(("G".repeat(bytes - 4) + "\r\n\r\n").as_bytes());
        assert_eq!(scan(HEAD_BYTES_MAX), Ok(Some(HEAD_BYTES_MAX)));
        assert_eq!(scan(HEAD_BYTES_MAX + 1), Err(Refusal::HeadTooLarge));
    }

    #[test]
    fn the_path_leaves_out_query_and_host() {
        for (target, path) in
            [("/a?b=http://c/d", "/a"), ("http://h:1/a?b", "/a"), ("ws://h", "/"), ("/a://b/c", "/a://b/c")]
        {
            assert_eq!(
                Request::parse(format!("GET {target} HTTP/1.1\r\n\r\n").as_bytes()).unwrap().path(),
                path
            );
        }
    }
}
