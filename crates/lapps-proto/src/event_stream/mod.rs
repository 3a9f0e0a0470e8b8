//! Server-sent events, as the HTML standard has them (section 9.2).

mod parser;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

pub use self::parser::{Event, Parser};
use crate::Kind;

/// A comment, which keeps proxies from timing the stream out.
pub const PING: &[u8] = b":\n\n";

/// The format has only text, so binary data travels in base64, as an event of its own name.
pub fn write_message(id: Option<&str>, kind: Kind, payload: &[u8], output: &mut Vec<u8>) {
    if let Some(id) = id {
        write_field("id", id.as_bytes(), output);
    }
    match kind {
        Kind::Text => write_event(None, payload, output),
        Kind::Binary => write_event(Some("binary"), BASE64_STANDARD.encode(payload).as_bytes(), output),
    }
}

/// Each line of the data gets a field of its own, so none can pose as another field.
pub fn write_event(name: Option<&str>, mut data: &[u8], output: &mut Vec<u8>) {
    if let Some(name) = name {
        write_field("event", name.as_bytes(), output);
    }
    while let Some(end) = memchr::memchr2(b'\r', b'\n', data) {
        write_field("data", &data[..end], output);
        data = &data[end + if data[end..].starts_with(b"\r\n") { 2 } else { 1 }..];
    }
    write_field("data", data, output);
    output.push(b'\n');
}

/// It sets the id with which the client comes back, and is no event for its program.
pub fn write_id(id: &str, output: &mut Vec<u8>) {
    write_field("id", id.as_bytes(), output);
    output.push(b'\n');
}

fn write_field(name: &str, value: &[u8], output: &mut Vec<u8>) {
    [name.as_bytes(), b": ", value, b"\n"].iter().for_each(|part| output.extend_from_slice(part));
}
