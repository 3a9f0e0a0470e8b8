//! The calls that `lua/cws.lua` makes. They keep the rules of [`crate::native`].
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::slice;

use crate::Host;
use crate::client::{Client, ClientEvent};
use crate::codes::codes;
use crate::native::{EventData, Export, kind_of};

codes! {
    /// What `next_event` returns for an event that is no message. A message has its opcode, which is below `Opened`.
    pub enum PassEvent {
        End = 0,
        Opened = 3,
        Closed,
        Violated,
        Failed,
    }
}

pub fn exports<H: Host>() -> [Export; 6] {
    [
        ("cws_open", "double (*)(void *, const char *, size_t, char *, size_t)", open::<H> as _),
        ("cws_send", "bool (*)(void *, double, int, const char *, size_t)", send::<H> as _),
        ("cws_close", "void (*)(void *, double)", close::<H> as _),
        ("cws_begin_pass", "bool (*)(void *)", begin_pass::<H> as _),
        ("cws_next_event", "int (*)(void *, void *)", next_event::<H> as _),
        ("cws_take_back", "void (*)(void *)", take_back::<H> as _),
    ]
}

/// Returns the handler; or minus the length of the reason, which it has put into `room`.
///
/// # Safety
/// `uri` must point to `length` bytes, and `room` to `room_bytes` others that may be written.
unsafe extern "C" fn open<H: Host>(
    host: &RefCell<H>,
    uri: *const u8,
    length: usize,
    room: *mut u8,
    room_bytes: usize,
) -> f64 {
    // SAFETY: the prelude passes a Lua string and an array of its own, with their lengths. No Lua runs during this
    // call, so they are not collected.
    let (uri, room) =
        unsafe { (slice::from_raw_parts(uri, length), slice::from_raw_parts_mut(room, room_bytes)) };
    let mut host = host.borrow_mut();
    host.flush();
    match str::from_utf8(uri).map_err(|_| "a URL is UTF-8".into()).and_then(|uri| host.client().open(uri)) {
        Ok(handler) => handler as f64,
        Err(reason) => {
            let length = reason.len().min(room.len());
            room[..length].copy_from_slice(&reason.as_bytes()[..length]);
            -(length as f64)
        }
    }
}

/// # Safety
/// `bytes` must point to `length` bytes.
unsafe extern "C" fn send<H: Host>(
    host: &RefCell<H>,
    handler: f64,
    opcode: i32,
    bytes: *const u8,
    length: usize,
) -> bool {
    // SAFETY: as in `open`.
    let payload = unsafe { slice::from_raw_parts(bytes, length) };
    let kind = kind_of(opcode);
    let mut host = host.borrow_mut();
    let Ok(must_flush) = host.client().send(handler as u64, kind, payload) else { return false };
    !must_flush || {
        host.flush();
        host.client().is_open(handler as u64)
    }
}

extern "C" fn close<H: Host>(host: &RefCell<H>, handler: f64) {
    host.borrow_mut().client().close(handler as u64);
}

extern "C" fn begin_pass<H: Host>(host: &RefCell<H>) -> bool {
    let mut host = host.borrow_mut();
    host.flush();
    host.client().begin_pass()
}

/// Returns an opcode, or a number of [`PassEvent`].
extern "C" fn next_event<H: Host>(host: &RefCell<H>, data: &mut EventData) -> i32 {
    let mut host = host.borrow_mut();
    let Some((handler, event, bytes)) = host.client().next_event() else {
        host.flush();
        return PassEvent::End as i32;
    };
    *data = EventData { handler: handler as f64, bytes: bytes.as_ptr(), length: bytes.len() as f64 };
    match event {
        ClientEvent::Message(kind) => kind as i32,
        ClientEvent::Opened => PassEvent::Opened as i32,
        ClientEvent::Closed => PassEvent::Closed as i32,
        ClientEvent::Violated => PassEvent::Violated as i32,
        ClientEvent::Failed => PassEvent::Failed as i32,
    }
}

extern "C" fn take_back<H: Host>(host: &RefCell<H>) {
    host.borrow_mut().client().take_back();
}
