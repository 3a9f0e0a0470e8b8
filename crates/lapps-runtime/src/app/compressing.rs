//! The route option `compress`: gzip for the text that a handler answers with.

use lapps_lua::app::Body;
use lapps_proto::http::compression::{self, SHORT_BYTES_MAX};
use lapps_proto::http::{Content, Fields};

use super::disk::{Disk, Read};
use super::exchanges::{Exchanges, JSON, Packed, RequestId, Stage, TEXT};
use crate::io::EventLoop;

/// It takes about a millisecond. A longer body goes to another thread.
const INLINE_BYTES_MAX: usize = 64 << 10;

/// As [`Exchanges::respond`], for a request of such a route. `is_accepted` says whether its client takes gzip.
pub fn respond(
    io: &mut EventLoop,
    (exchanges, disk): (&mut Exchanges, &Disk),
    (request, is_accepted): (RequestId, bool),
    (status, fields, body): (u16, &Fields, Body),
) -> bool {
    let (content_type, bytes) = match body {
        Body::Text(bytes) => (TEXT, Some(bytes)),
        Body::Json(bytes) => (JSON, Some(bytes)),
        _ => (TEXT, None),
    };
    let has_content = bytes.map_or(matches!(body, Body::Stream), |it| it.len() > SHORT_BYTES_MAX);
    let is_text = compression::is_worthwhile(fields.get("content-type").unwrap_or(content_type.as_bytes()));
    if !has_content
        || !is_text
        || matches!(status, 204..=206 | 304)
        || fields.get("content-encoding").is_some()
    {
        return exchanges.respond(io, request, status, fields, body);
    }
    let mut fields = fields.clone();
    fields.extend([("Vary", "Accept-Encoding")]);
    fields.extend(is_accepted.then_some(("Content-Encoding", "gzip")));
    let Some(bytes) = bytes.filter(|_| is_accepted) else {
        let streams = exchanges.respond(io, request, status, &fields, body);
        if let Some(exchange) = exchanges.get_mut(request).filter(|_| streams && is_accepted) {
            exchange.compressor = Some(Box::default());
        }
        return streams;
    };
    let pack = move |bytes: &[u8]| Packed { status, content_type, fields, body: compression::gzip(bytes) };
    match exchanges.get_mut(request) {
        Some(exchange) if bytes.len() > INLINE_BYTES_MAX => {
            let bytes = bytes.to_vec();
            exchange.stage = Stage::Compressing;
            disk.submit(request, move || Read::Packed(pack(&bytes)));
        }
        _ => send(io, exchanges, request, pack(bytes)),
    }
    false
}

pub fn send(io: &mut EventLoop, exchanges: &mut Exchanges, request: RequestId, packed: Packed) {
    let Packed { status, content_type, fields, body } = packed;
    exchanges.send_head(io, request, status, Some(content_type), &fields, Content::Whole(&body));
}
