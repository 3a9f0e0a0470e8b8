//! The responses that turn a request away and end its connection.

use crate::proxy_header::ProxyHeader;

/// Why a request is turned away.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    NotHttp,
    UnexpectedProxyHeader,
    OldHttp,
    BadKey,
    HasBody,
    NoHost,
    AmbiguousLength,
    BadChunk,
    BadCompression,
    Forbidden,
    ForeignOrigin,
    NotFound,
    MethodNotAllowed,
    Timeout,
    BodyTooLarge,
    TargetTooLong,
    UnknownContentCoding,
    UnknownExpectation,
    NotAnUpgrade,
    UnknownVersion,
    HeadTooLarge,
    UnknownCoding,
    Full,
    ServiceDown,
}

impl Refusal {
    #[cold]
    pub(super) fn not_http(input: &[u8]) -> Self {
        if ProxyHeader::begins(input) { Self::UnexpectedProxyHeader } else { Self::NotHttp }
    }

    /// The status, and one line for the person who reads the body.
    pub fn explain(self) -> (&'static str, &'static str) {
        const BAD: &str = "400 Bad Request";
        match self {
            Self::NotHttp => (BAD, "This is not a valid HTTP/1.1 request."),
            Self::UnexpectedProxyHeader => (BAD, "The PROXY protocol is not expected here."),
            Self::OldHttp => (BAD, "A WebSocket upgrade needs HTTP/1.1."),
            Self::BadKey => (BAD, "A WebSocket upgrade needs exactly one Sec-WebSocket-Key."),
            Self::HasBody => (BAD, "A WebSocket upgrade has no body."),
            Self::NoHost => (BAD, "A request needs exactly one valid Host."),
            Self::AmbiguousLength => (BAD, "The length of the body is not clear."),
            Self::BadChunk => (BAD, "The body is not in valid chunks."),
            Self::BadCompression => (BAD, "The body is not what its Content-Encoding says."),
            Self::BodyTooLarge => ("413 Content Too Large", "The body is larger than this route takes."),
            Self::TargetTooLong => ("414 URI Too Long", "The path and the query have over 32 KiB."),
            Self::UnknownContentCoding => {
                ("415 Unsupported Media Type", "The only content codings here are gzip and deflate.")
            }
            Self::UnknownExpectation => ("417 Expectation Failed", "Only 100-continue can be expected."),
            Self::UnknownCoding => ("501 Not Implemented", "The only transfer coding here is chunked."),
            Self::Forbidden => ("403 Forbidden", "This service does not admit your address."),
            Self::ForeignOrigin => ("403 Forbidden", "This route does not admit pages from your Origin."),
            Self::NotFound => ("404 Not Found", "There is no service at this path."),
            Self::MethodNotAllowed => ("405 Method Not Allowed", "A WebSocket upgrade uses GET."),
            Self::Timeout => ("408 Request Timeout", "The request did not arrive in time."),
            Self::NotAnUpgrade => ("426 Upgrade Required", "This is a WebSocket service."),
            Self::UnknownVersion => ("426 Upgrade Required", "Only WebSocket version 13 is spoken here."),
            Self::HeadTooLarge => (
                "431 Request Header Fields Too Large",
                "The request has over 32 KiB or 1024 lines of headers.",
            ),
            Self::Full => ("503 Service Unavailable", "The server has reached its limit of connections."),
            Self::ServiceDown => ("503 Service Unavailable", "This service is not running."),
        }
    }

    pub fn status(self) -> u16 {
        self.explain().0[..3].parse().expect("each status starts with its code")
    }

    /// The whole response to `request`, of which only the start is looked at. `more` are whole lines of headers.
    pub fn response(self, request: &[u8], date: &str, more: &[u8]) -> Vec<u8> {
        let (status, text) = self.explain();
        let fields = match self {
            Self::MethodNotAllowed => "Allow: GET\r\nConnection: close",
            Self::NotAnUpgrade | Self::UnknownVersion => {
                "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nConnection: close, Upgrade"
            }
            _ => "Connection: close",
        };
        let length = text.len() + 1;
        let more = String::from_utf8_lossy(more);
        let head = format!(
            "HTTP/1.1 {status}\r\nDate: {date}\r\n{fields}\r\n{more}Content-Type: text/plain\r\n\
             Content-Length: {length}\r\n\r\n"
        );
        if request.trim_ascii_start().starts_with(b"HEAD ") { head } else { head + text + "\n" }.into_bytes()
    }
}
