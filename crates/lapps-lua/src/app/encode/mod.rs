//! From Lua values to JSON or CBOR, and on to where they go without becoming a Lua string.

#[cfg(test)]
mod tests;

use std::cell::Cell;

use lapps_doc::cbor::Cbor;
use lapps_doc::json::Json;
use lapps_proto::Kind;
use lapps_proto::rpc::Encoding;

use super::binder::Binder;
use super::host::{Body, Host};
use super::tables::{ENVELOPE_LEVELS, Tables, conclude};
use crate::call::{Call, Slot};
use crate::native::whole;

/// A larger buffer is not kept for the next value.
const KEPT_BYTES_MAX: usize = 256 << 10;

thread_local! {
    static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Each function gives its result, or nil and a reason.
pub fn bind<H: Host>(binder: &Binder<H>) -> mlua::Result<()> {
    let tables = binder.tables;
    for (name, encoding) in [("encode_json", Encoding::Json), ("encode_cbor", Encoding::Cbor)] {
        binder.add_direct(name, move |call, _| {
            conclude(call, with_encoded(call, tables, call.argument(1), encoding, |it| call.push_string(it)))
        })?;
    }
    // Takes a handle, a value, and whether the message is binary.
    binder.add_direct("send_json", move |call, context| {
        let kind = if call.argument(3).is_true() { Kind::Binary } else { Kind::Text };
        let send = |text: &[u8]| context.host.borrow_mut().send(handle_of(call), kind, text);
        let sent = with_encoded(call, tables, call.argument(2), Encoding::Json, send);
        conclude(call, sent.map(|is_sent| call.push_boolean(is_sent)))
    })?;
    // Takes a handle, a value and a status. It uses up the fields that have been added, also if it fails.
    binder.add_direct("respond_json", move |call, context| {
        let status = call.argument(3).number().unwrap_or(0.0) as u16;
        let respond = |text: &[u8]| {
            context.host.borrow_mut().respond(
                handle_of(call),
                status,
                &context.fields.borrow(),
                Body::Json(text),
            )
        };
        let sent = with_encoded(call, tables, call.argument(2), Encoding::Json, respond);
        context.fields.borrow_mut().clear();
        conclude(call, sent.map(|_| call.push_boolean(true)))
    })
}

/// The first argument.
#[inline]
pub fn handle_of(call: &Call) -> u64 {
    whole(call.argument(1).number().unwrap_or(0.0))
}

#[inline]
pub fn with_encoded<T>(
    call: &Call,
    tables: Tables,
    value: Slot,
    encoding: Encoding,
    take: impl FnOnce(&[u8]) -> T,
) -> Result<T, String> {
    with_buffer(|bytes| append(call, tables, value, encoding, bytes).map(|()| take(bytes)))
}

/// Lends an empty one.
#[inline]
pub fn with_buffer<T>(work: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let mut bytes = BUFFER.take();
    bytes.clear();
    let result = work(&mut bytes);
    if bytes.capacity() <= KEPT_BYTES_MAX {
        BUFFER.set(bytes);
    }
    result
}

pub fn append(
    call: &Call,
    tables: Tables,
    value: Slot,
    encoding: Encoding,
    bytes: &mut Vec<u8>,
) -> Result<(), String> {
    let is_written = match encoding {
        Encoding::Json => tables.codec.write::<Json>(value, ENVELOPE_LEVELS, bytes),
        Encoding::Cbor => tables.codec.write::<Cbor>(value, ENVELOPE_LEVELS, bytes),
    };
    if is_written { Ok(()) } else { Err(explain(call, tables, value, encoding, bytes)) }
}

/// Reads a value that is unfit as a document, whose reader and codec say why and where.
#[cold]
fn explain(call: &Call, tables: Tables, value: Slot, encoding: Encoding, bytes: &mut Vec<u8>) -> String {
    *bytes = Vec::new();
    match tables.read(call, value, encoding).map(|document| encoding.write(&document, bytes)) {
        Err(unfit) => unfit.to_string(),
        Ok(Err(error)) => error.to_string(),
        Ok(Ok(())) => "a finalizer has changed the value while it was encoded".into(),
    }
}
