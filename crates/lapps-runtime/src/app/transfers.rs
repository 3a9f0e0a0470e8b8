//! Sends static files: a small one from memory, a large one part by part as the client takes them.

use std::borrow::Cow;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use lapps_proto::http::{Content, Fields, Selection};
use tracing::warn;

use super::disk::{Disk, Read};
use super::exchanges::{Exchange, Exchanges, RequestId, Stage};
use crate::io::EventLoop;
use crate::site::{Contents, File};

const PART_BYTES: u64 = 256 << 10;

/// That of a file which is served.
pub fn status_of(selection: &Selection) -> u16 {
    match selection {
        Selection::Part(_) => 206,
        Selection::NotModified => 304,
        _ => 200,
    }
}

/// `own` are Lua's status and fields, which go before the file's. With another status the file is sent whole.
pub fn begin(
    io: &mut EventLoop,
    (exchanges, disk): (&mut Exchanges, &Disk),
    request: RequestId,
    (file, selection): (Arc<File>, Selection),
    own: Option<(u16, &Fields)>,
) {
    let (length, status) = (file.validators.length, own.map_or(status_of(&selection), |it| it.0));
    let mut fields = own.map_or(Cow::Borrowed(&file.fields), |it| file.fields.under(it.1));
    own.into_iter().for_each(|it| fields.to_mut().append(it.1));
    let range = match selection {
        Selection::Part(range) if status == 206 => {
            let extent = format!("bytes {}-{}/{length}", range.start, range.end - 1);
            fields.to_mut().extend([("Content-Range", extent)]);
            range
        }
        _ if status == 304 => return exchanges.reply(io, request, 304, &fields),
        _ => 0..length,
    };
    let content = match &file.contents {
        Contents::Bytes(bytes) if length <= PART_BYTES => {
            Content::Whole(&bytes[range.start as usize..range.end as usize])
        }
        _ => Content::Length(range.end - range.start),
    };
    if let Some(exchange) =
        exchanges.send_head(io, request, status, Some(&file.content_type), &fields, content)
    {
        exchange.stage = Stage::Sending(file, range);
        read_next_part(exchange, disk);
    }
}

pub fn read_next_part(exchange: &mut Exchange, disk: &Disk) {
    let Stage::Sending(file, left) = &mut exchange.stage else { return };
    let (file, start) = (file.clone(), left.start);
    left.start = left.end.min(start + PART_BYTES);
    let length = (left.start - start) as usize;
    disk.submit(exchange.request, move || match &file.contents {
        Contents::Bytes(bytes) => Read::Part(Ok(bytes[start as usize..][..length].into())),
        Contents::Open(open) => {
            let mut part = vec![0; length];
            Read::Part(open.read_exact_at(&mut part, start).map(|()| part))
        }
    });
}

pub fn send_part(
    io: &mut EventLoop,
    exchanges: &mut Exchanges,
    disk: &Disk,
    request: RequestId,
    part: io::Result<Vec<u8>>,
) {
    let Some(exchange) = exchanges.get_mut(request) else { return };
    let is_last = matches!(&exchange.stage, Stage::Sending(_, left) if left.is_empty());
    match part.map(|part| io.connections.write_body(exchange.connection, &part, false)) {
        Ok(_) if is_last => exchanges.end_body(io, request, true),
        Ok(Ok(true)) => read_next_part(exchange, disk),
        Ok(_) => {}
        Err(error) => {
            warn!("a static file of `{}` broke off, or shrank as it was sent: {error}", io.name());
            exchanges.end_body(io, request, false);
        }
    }
}
