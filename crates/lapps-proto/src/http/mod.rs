//! HTTP/1.1 (RFC 9110 and 9112), on the server's side.

mod body;
pub mod compression;
mod conditional;
pub mod decoded;
pub mod forwarded;
mod head;
mod inflater;
pub mod multipart;
mod refusal;
mod response;
mod router;
mod terms;

pub use body::BodyReader;
pub use conditional::{Selection, Validators};
pub use head::{HEAD_BYTES_MAX, HEADERS_MAX, HeadScanner, Headers, Request};
pub use inflater::BodyInflater;
pub use refusal::Refusal;
pub use response::{CONTINUE, Content, Fields, LAST_CHUNK, Response, reason, write_chunk};
pub use router::{PARAMS_MAX, Params, Pattern, Router};
pub use terms::{Coding, Framing, Terms};

/// At the first `mark`, which must be ASCII. On texts this short, `split_once` takes several times as long.
#[inline]
fn split_at_byte(text: &str, mark: u8) -> (&str, Option<&str>) {
    text.bytes().position(|byte| byte == mark).map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])))
}
