//! Compressed responses (RFC 9110, sections 8.4 and 12.5.3).

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::Headers;

/// A body up to this size fits one packet anyway.
pub const SHORT_BYTES_MAX: usize = 1024;

/// Higher levels take several times as long, for a few percent.
const LEVEL: Compression = Compression::new(4);

/// For a body that comes in pieces.
pub struct Compressor(GzEncoder<Vec<u8>>);

pub fn accepts(headers: &Headers, coding: &str) -> bool {
    let mut by_default = false;
    for item in headers.list("accept-encoding") {
        let mut parts = item.split(|&byte| byte == b';').map(<[u8]>::trim_ascii);
        let name = parts.next().unwrap_or_default();
        let is_zero = |part: &[u8]| matches!(part, [b'q' | b'Q', b'=', rest @ ..] if rest.iter().all(|it| b"0.".contains(it)));
        let is_accepted = !parts.any(is_zero);
        if name.eq_ignore_ascii_case(coding.as_bytes()) {
            return is_accepted;
        }
        by_default |= name == b"*" && is_accepted;
    }
    by_default
}

/// Most other types are compressed already.
pub fn is_worthwhile(content_type: &[u8]) -> bool {
    let name =
        content_type.split(|&byte| byte == b';').next().unwrap_or_default().trim_ascii().to_ascii_lowercase();
    let endings = ["json", "xml", "javascript", "yaml", "wasm", "font/otf", "font/ttf"];
    name.starts_with(b"text/") || endings.iter().any(|ending| name.ends_with(ending.as_bytes()))
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut compressor = Compressor::default();
    compressor.0.write_all(bytes).expect("a vector takes it");
    compressor.finish()
}

impl Default for Compressor {
    fn default() -> Self {
        Self(GzEncoder::new(Vec::new(), LEVEL))
    }
}

impl Compressor {
    /// The client can read all of the piece from what this gives.
    pub fn piece(&mut self, bytes: &[u8]) -> Vec<u8> {
        if !bytes.is_empty() {
            self.0.write_all(bytes).and_then(|()| self.0.flush()).expect("a vector takes it");
        }
        std::mem::take(self.0.get_mut())
    }

    pub fn finish(self) -> Vec<u8> {
        self.0.finish().expect("a vector takes it")
    }
}
