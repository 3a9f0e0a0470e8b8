//! The calls on an application's hot paths, which Lua makes through the FFI. The rules of `crate::native` hold.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::rc::Rc;
use std::slice;
use std::time::{Duration, UNIX_EPOCH};

use lapps_proto::Kind;
use lapps_proto::http::PARAMS_MAX;
use mlua::{Lua, Table};

use super::binder::Context;
use super::event::EventKind;
use super::host::{Body, Host};
use crate::codes::codes;
use crate::native::{describe_exports, kind_of, whole};

codes! {
    pub enum Sent {
        Yes,
        Closed,
        NotUtf8,
    }
}

codes! {
    pub enum BodyForm {
        None,
        Text,
        Json,
        Stream,
        File,
    }
}

pub fn exports<H: Host>(lua: &Lua, context: Rc<Context<H>>) -> mlua::Result<Table> {
    let functions = [
        ("next_event", "int (*)(void *, void *)", next_event::<H> as *const c_void),
        ("send", "int (*)(void *, double, int, const char *, size_t)", send::<H> as _),
        ("add_field", "bool (*)(void *, const char *, size_t, const char *, size_t)", add_field::<H> as _),
        ("respond", "bool (*)(void *, double, int, int, const char *, size_t)", respond::<H> as _),
        ("write", "int (*)(void *, double, const char *, size_t)", write::<H> as _),
        ("buffered", "double (*)(void *, double)", buffered::<H> as _),
        ("begin_job", "void (*)(void *, double)", begin_job::<H> as _),
        ("end_job", "void (*)(void *, double, bool)", end_job::<H> as _),
        ("set_alarm", "void (*)(void *, double)", set_alarm::<H> as _),
        ("clock", "double (*)(void *)", clock::<H> as _),
        ("stack_position", "double (*)(void)", stack_position as _),
        ("now", "double (*)(void)", now as _),
    ];
    let event_type = format!(
        "struct {{ double handle; int slot, code, route; \
         struct {{ const char *bytes; double length; }} payload, body, ip, params[{PARAMS_MAX}]; }}"
    );
    describe_exports(lua, functions, context, &event_type)
}

/// As `event_type` above.
#[repr(C)]
struct EventData {
    handle: f64,
    slot: u32,
    /// Between the two, or they would be copied as one word right after being stored as two, which stalls the CPU.
    code: u32,
    route: u32,
    payload: Span,
    body: Span,
    ip: Span,
    params: [Span; PARAMS_MAX],
}

#[repr(C)]
struct Span(*const u8, f64);

impl From<&[u8]> for Span {
    #[inline(always)]
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.as_ptr(), bytes.len() as i64 as f64)
    }
}

extern "C" fn next_event<H: Host>(context: &Context<H>, data: &mut EventData) -> i32 {
    context.stopwatch.stop();
    let mut host = context.host.borrow_mut();
    let event = host.next_event();
    let payload = host.payload();
    (data.handle, data.slot, data.route) = (event.handle as i64 as f64, event.slot, event.route);
    data.payload = payload.into();
    context.stopwatch.start();
    if event.kind.is_message() {
        context.stopwatch.excuse_copy(payload.len());
    } else {
        data.code = event.code.into();
        if matches!(
            event.kind,
            EventKind::Request
                | EventKind::RequestHead
                | EventKind::Visit
                | EventKind::Body
                | EventKind::Upgrade
        ) {
            lend_request(context, &*host, event.handle, data);
        }
    }
    event.kind as i32
}

#[inline(never)]
fn lend_request<H: Host>(context: &Context<H>, host: &H, handle: u64, data: &mut EventData) {
    let request = host.request(handle);
    context.stopwatch.excuse_copy(request.body.len());
    (data.body, data.ip) = (request.body.into(), request.ip.as_bytes().into());
    data.params.iter_mut().zip(request.params.iter()).for_each(|(span, value)| *span = value.into());
}

/// Returns a number of [`Sent`].
///
/// # Safety
/// `bytes` must point to `length` bytes.
unsafe extern "C" fn send<H: Host>(
    context: &Context<H>,
    handle: f64,
    opcode: i32,
    bytes: *const u8,
    length: usize,
) -> i32 {
    // SAFETY: the prelude passes a Lua string or the payload of the last event, and its length. No Lua runs during this
    // call, so a string is not collected, and a send leaves the payload alone.
    let payload = unsafe { slice::from_raw_parts(bytes, length) };
    let kind = kind_of(opcode);
    context.stopwatch.excuse_copy(length);
    if kind == Kind::Text && !lapps_doc::is_utf8(payload) {
        return Sent::NotUtf8 as i32;
    }
    (if context.host.borrow_mut().send(whole(handle), kind, payload) { Sent::Yes } else { Sent::Closed })
        as i32
}

/// An empty name, like any refusal, takes back the fields that were added before.
///
/// # Safety
/// Each pointer must lead to as many bytes as its length says.
unsafe extern "C" fn add_field<H: Host>(
    context: &Context<H>,
    name: *const u8,
    name_length: usize,
    value: *const u8,
    value_length: usize,
) -> bool {
    // SAFETY: as in `send`.
    let (name, value) =
        unsafe { (slice::from_raw_parts(name, name_length), slice::from_raw_parts(value, value_length)) };
    let mut fields = context.fields.borrow_mut();
    fields.push(name, value).inspect_err(|_| fields.clear()).is_ok()
}

/// # Safety
/// `bytes` must point to `length` bytes.
unsafe extern "C" fn respond<H: Host>(
    context: &Context<H>,
    handle: f64,
    status: i32,
    form: i32,
    bytes: *const u8,
    length: usize,
) -> bool {
    // SAFETY: as in `send`.
    let bytes = unsafe { slice::from_raw_parts(bytes, length) };
    let body = match form {
        _ if form == BodyForm::Text as i32 => Body::Text(bytes),
        _ if form == BodyForm::Json as i32 => Body::Json(bytes),
        _ if form == BodyForm::Stream as i32 => Body::Stream,
        _ if form == BodyForm::File as i32 => Body::File,
        _ => Body::None,
    };
    context.stopwatch.excuse_copy(length);
    let mut fields = context.fields.borrow_mut();
    let streams = context.host.borrow_mut().respond(whole(handle), status as u16, &fields, body);
    fields.clear();
    streams
}

/// # Safety
/// `bytes` must point to `length` bytes.
unsafe extern "C" fn write<H: Host>(
    context: &Context<H>,
    handle: f64,
    bytes: *const u8,
    length: usize,
) -> i32 {
    context.stopwatch.excuse_copy(length);
    // SAFETY: as in `send`.
    context.host.borrow_mut().write(whole(handle), unsafe { slice::from_raw_parts(bytes, length) }) as i32
}

extern "C" fn buffered<H: Host>(context: &Context<H>, handle: f64) -> f64 {
    context.host.borrow_mut().buffered(whole(handle)) as f64
}

extern "C" fn begin_job<H: Host>(context: &Context<H>, handle: f64) {
    context.host.borrow_mut().begin_job(whole(handle));
}

extern "C" fn end_job<H: Host>(context: &Context<H>, handle: f64, has_crashed: bool) {
    if has_crashed {
        context.fields.borrow_mut().clear();
    }
    context.host.borrow_mut().end_job(whole(handle), has_crashed);
}

/// By [`clock`]. Infinity is never.
extern "C" fn set_alarm<H: Host>(context: &Context<H>, seconds: f64) {
    context.host.borrow_mut().set_alarm(Duration::try_from_secs_f64(seconds).ok());
}

extern "C" fn clock<H: Host>(context: &Context<H>) -> f64 {
    context.host.borrow().clock().as_secs_f64()
}

/// An address, which falls as the stack grows.
extern "C" fn stack_position() -> f64 {
    let mark = 0u8;
    (&raw const mark).addr() as f64
}

extern "C" fn now() -> f64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}
