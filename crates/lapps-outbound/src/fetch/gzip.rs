//! Decompresses the body of a response. The library's own way stops after the first member.

use std::io::Read;

use flate2::bufread::GzDecoder;
use reqwest::header::{CONTENT_ENCODING, HeaderMap};
use tokio::task::yield_now;

/// After so much, the side thread's other work gets a turn.
const STEP_BYTES: usize = 64 << 10;

pub fn is_used(headers: &HeaderMap) -> bool {
    let lines = headers.get_all(CONTENT_ENCODING).iter().map(|line| line.as_bytes().to_ascii_lowercase());
    matches!(&lines.collect::<Vec<_>>().join(&b',')[..], b"gzip" | b"x-gzip")
}

/// What does not compress grows a little, and each member has a header.
pub fn packed_bytes_max(bytes_max: usize) -> usize {
    bytes_max.saturating_add(bytes_max / 4).saturating_add(STEP_BYTES)
}

/// Of all its members (RFC 1952, section 2.2). It stops soon after `bytes_max`.
pub async fn inflate(mut packed: &[u8], bytes_max: usize) -> Result<Vec<u8>, String> {
    let (mut body, mut is_first) = (Vec::new(), !packed.is_empty());
    // Some servers add a newline or a comment, which browsers pass over.
    while body.len() <= bytes_max && (std::mem::take(&mut is_first) || packed.starts_with(b"\x1f\x8b")) {
        let (mut member, mut count) = (GzDecoder::new(&mut packed), STEP_BYTES);
        while count == STEP_BYTES && body.len() <= bytes_max {
            let step = member.by_ref().take(STEP_BYTES as u64).read_to_end(&mut body);
            count = step.map_err(|error| format!("the gzip body is damaged or cut short: {error}"))?;
            yield_now().await;
        }
    }
    Ok(body)
}
