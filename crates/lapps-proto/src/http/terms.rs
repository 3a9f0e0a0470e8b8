//! What a request's head says about its body, its response and its connection (RFC 9112, sections 6 and 9).

use super::head::is_host;
use super::{Refusal, Request};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    Length(u64),
    Chunked,
}

/// The `Content-Encoding` of a body (RFC 9110, section 8.4.1).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Coding {
    Identity,
    Gzip,
    Deflate,
    /// Also several, one on top of the other.
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Terms {
    pub framing: Framing,
    pub coding: Coding,
    pub expects_continue: bool,
    /// Whether another request may follow.
    pub keeps_alive: bool,
    /// The response has no body.
    pub is_head: bool,
    /// HTTP/1.0, which has no chunks.
    pub is_old: bool,
}

impl Terms {
    /// Refuses whatever a proxy in front could have framed in another way.
    pub fn of(request: &Request) -> Result<Self, Refusal> {
        let (headers, is_old) = (&request.headers, request.minor_version == 0);
        // One pass, as most requests have none of the others.
        let (mut hosts, mut has_more) = (0, false);
        for (name, value) in headers.iter() {
            let is = |known: &&str| name.eq_ignore_ascii_case(known);
            if is(&"host") {
                hosts += 1;
                is_host(value).then_some(()).ok_or(Refusal::NoHost)?;
            }
            has_more |= ["content-length", "transfer-encoding", "expect", "upgrade"].iter().any(is);
        }
        // Clients written for LAppS may upgrade without a Host. And a proxy may pass on unseen whatever follows an
        // upgrade, so one that is not taken ends the connection.
        let is_upgrade = has_more && headers.has_token("upgrade", "websocket");
        if hosts > 1 || (hosts == 0 && !is_old && !is_upgrade) {
            return Err(Refusal::NoHost);
        }
        let mut terms = Self {
            framing: Framing::Length(0),
            coding: Coding::Identity,
            expects_continue: false,
            keeps_alive: !is_upgrade
                && !headers.has_token("connection", "close")
                && (!is_old || headers.has_token("connection", "keep-alive")),
            is_head: request.method == "HEAD",
            is_old,
        };
        if has_more {
            terms.framing = framing(request)?;
            if terms.has_body() {
                terms.coding = coding(request);
            }
            for expectation in headers.list("expect").filter(|it| !it.is_empty() && !is_old) {
                if !expectation.eq_ignore_ascii_case(b"100-continue") {
                    return Err(Refusal::UnknownExpectation);
                }
                terms.expects_continue = true;
            }
        }
        Ok(terms)
    }

    pub fn has_body(&self) -> bool {
        self.framing != Framing::Length(0)
    }

    #[must_use]
    pub fn closing(self) -> Self {
        Self { keeps_alive: false, ..self }
    }
}

impl Coding {
    /// For `Accept-Encoding`.
    pub const ACCEPTED: &str = "gzip, deflate";

    pub fn is_inflated(self) -> bool {
        matches!(self, Self::Gzip | Self::Deflate)
    }
}

fn coding(request: &Request) -> Coding {
    request.headers.list("content-encoding").fold(Coding::Identity, |earlier, name| {
        match (earlier, &name.to_ascii_lowercase()[..]) {
            (_, b"" | b"identity") => earlier,
            (Coding::Identity, b"gzip" | b"x-gzip") => Coding::Gzip,
            (Coding::Identity, b"deflate") => Coding::Deflate,
            _ => Coding::Unknown,
        }
    })
}

fn framing(request: &Request) -> Result<Framing, Refusal> {
    let lengths: Vec<_> = request.headers.all("content-length").collect();
    let codings: Vec<_> = request.headers.list("transfer-encoding").collect();
    let is_chunked = |coding: &&[u8]| coding.eq_ignore_ascii_case(b"chunked");
    match (&lengths[..], &codings[..]) {
        ([], []) => Ok(Framing::Length(0)),
        ([digits], []) if !digits.is_empty() && digits.iter().all(u8::is_ascii_digit) => {
            Ok(Framing::Length(String::from_utf8_lossy(digits).parse().unwrap_or(u64::MAX)))
        }
        ([], [earlier @ .., last])
            if request.minor_version > 0 && is_chunked(last) && !earlier.iter().any(is_chunked) =>
        {
            if earlier.is_empty() { Ok(Framing::Chunked) } else { Err(Refusal::UnknownCoding) }
        }
        _ => Err(Refusal::AmbiguousLength),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_a_name_or_an_address() {
        let is_taken = |host: &str| {
            Terms::of(&Request::parse(format!("GET / HTTP/1.1\r\nHost: {host}\r\n\r\n").as_bytes()).unwrap())
                .is_ok()
        };
        for host in ["", "My_app-1.example.:80", "[fe80::1%25eth0]:5083", "127.0.0.1"] {
            assert!(is_taken(host), "{host}");
        }
        for host in ["a b", "a/b", "a@b", "a?b", "a#b", "a\\b", "\"a", "<a>", "é"] {
            assert!(!is_taken(host), "{host}");
        }
    }

    #[test]
    fn only_one_reading_of_the_length_passes() {
        let ambiguous = Err(Refusal::AmbiguousLength);
        for (fields, expected) in [
            ("A: b", Ok(Framing::Length(0))),
            ("Content-Length: 012", Ok(Framing::Length(12))),
            ("Content-Length: 99999999999999999999999", Ok(Framing::Length(u64::MAX))),
            ("transfer-encoding: Chunked", Ok(Framing::Chunked)),
            ("Transfer-Encoding: gzip, chunked", Err(Refusal::UnknownCoding)),
            ("Content-Length: +1", ambiguous),
            ("Content-Length:", ambiguous),
            ("Content-Length: 1, 1", ambiguous),
            ("Content-Length: 1\r\nContent-Length: 2", ambiguous),
            ("Content-Length: 1\r\nTransfer-Encoding: chunked", ambiguous),
            ("Transfer-Encoding: chunked, gzip", ambiguous),
            ("Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked", ambiguous),
            ("Transfer-Encoding:", ambiguous),
            ("Host: again", Err(Refusal::NoHost)),
            ("Expect: miracles", Err(Refusal::UnknownExpectation)),
        ] {
            let head = format!("POST / HTTP/1.1\r\nHost: a\r\n{fields}\r\n\r\n");
            let terms = Terms::of(&Request::parse(head.as_bytes()).unwrap());
            assert_eq!(terms.map(|it| it.framing), expected, "{fields}");
        }
    }
}
