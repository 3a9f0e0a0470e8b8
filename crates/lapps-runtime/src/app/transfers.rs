//! Sends static files: a small one from memory, a large one part by part as the client takes them.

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

pub fn begin(
    io: &mut EventLoop,
    exchanges: &mut Exchanges,
    disk: &Disk,
    request: RequestId,
    file: Arc<File>,
    selection: Selection,
) {
    let (length, mut partial) = (file.validators.length, None);
    let (status, range) = match selection {
        Selection::Whole => (200, 0..length),
        Selection::Part(range) => {
            let extent = format!("bytes {}-{}/{length}", range.start, range.end - 1);
            partial.insert(file.fields.clone()).extend([("Content-Range", extent)]);
            (206, range)
        }
        Selection::NotModified => return exchanges.reply(io, request, 304, &file.fields),
        Selection::PreconditionFailed => return exchanges.reply(io, request, 412, &Fields::default()),
        Selection::Unsatisfiable => {
            let fields = Fields::of([("Content-Range", format!("bytes */{length}"))]);
            return exchanges.reply(io, request, 416, &fields);
        }
    };
    let content = match &file.contents {
        Contents::Bytes(bytes) => Content::Whole(&bytes[range.start as usize..range.end as usize]),
        Contents::Open(_) => Content::Length(range.end - range.start),
    };
    let fields = partial.as_ref().unwrap_or(&file.fields);
    if let Some(exchange) =
        exchanges.send_head(io, request, status, Some(&file.content_type), fields, content)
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
    disk.submit(exchange.request, move || {
        let Contents::Open(open) = &file.contents else { unreachable!("a file in memory is sent whole") };
        let mut part = vec![0; length];
        Read::Part(open.read_exact_at(&mut part, start).map(|()| part))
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
