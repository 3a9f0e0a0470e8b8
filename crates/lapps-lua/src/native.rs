//! The calls that scripts make in their hot loops. Lua makes them through the FFI, which the JIT compiles in line.
//!
//! They take numbers, pointers and lengths, return numbers, and never unwind or call back into Lua. The prelude
//! keeps them private and is their only caller.
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::RefCell;
use std::ffi::c_void;
use std::rc::Rc;
use std::time::{Duration, UNIX_EPOCH};
use std::{slice, thread};

use lapps_proto::{Kind, close};
use mlua::{LightUserData, Lua, LuaOptions, StdLib, Table};

use crate::codes::codes;
use crate::{Event, Host, Refused, call};

codes! {
    /// What `next_event` returns for an event that is no message. A message has a number above these.
    pub enum ServiceEvent {
        Stop = -1,
        Disconnect = 0,
    }
}

/// Not zero, so that a loop which polls while it cleans up does not spin.
const SLEEP_AFTER_STOP_MAX: Duration = Duration::from_millis(10);

/// Services get every library, `ffi` and `debug` included, and may load C modules.
pub fn new_state() -> Lua {
    // SAFETY: with those libraries a script can do whatever the process can. Services are the operator's own code,
    // trusted as a C module would be.
    let lua = unsafe { Lua::unsafe_new_with(StdLib::ALL, LuaOptions::new().catch_rust_panics(true)) };
    crate::heap::include(&lua);
    lua
}

/// A function's name, C type and address.
pub type Export = (&'static str, &'static str, *const c_void);

/// The functions here and `others`, for `lua/native.lua`.
pub fn exports<H: Host>(lua: &Lua, host: Rc<RefCell<H>>, others: &[Export]) -> mlua::Result<Table> {
    let functions = [
        ("next_event", "int (*)(void *, void *)", next_event::<H> as *const c_void),
        ("send", "int (*)(void *, double, int, const char *, size_t)", send::<H> as *const c_void),
        ("close", "int (*)(void *, double, double, const char *, size_t)", close::<H> as *const c_void),
        ("must_stop", "bool (*)(void *)", must_stop::<H> as *const c_void),
        ("sleep", "void (*)(void *, double)", sleep::<H> as *const c_void),
        ("now_ms", "double (*)(void)", now_ms as *const c_void),
    ];
    let event_type = "struct { double handler; const char *bytes; double length; }";
    describe_exports(lua, functions.into_iter().chain(others.iter().copied()), host, event_type)
}

/// `host` is the first argument of the functions.
pub fn describe_exports<T: Any>(
    lua: &Lua,
    functions: impl IntoIterator<Item = Export>,
    host: Rc<T>,
    event_type: &str,
) -> mlua::Result<Table> {
    let (types, addresses) = (lua.create_table()?, lua.create_table()?);
    for (name, c_type, address) in functions {
        types.set(name, c_type)?;
        addresses.set(name, LightUserData(address.cast_mut()))?;
    }
    let exports = lua.create_table_from([("types", types), ("addresses", addresses)])?;
    exports.set("host", call::attach(lua, host))?;
    exports.set("event_type", event_type)?;
    Ok(exports)
}

/// As `event_type` above.
#[repr(C)]
pub struct EventData {
    pub handler: f64,
    pub bytes: *const u8,
    pub length: f64,
}

/// Returns a message's opcode, or a number of [`ServiceEvent`].
extern "C" fn next_event<H: Host>(host: &RefCell<H>, data: &mut EventData) -> i32 {
    let mut host = host.borrow_mut();
    match host.next_event() {
        Event::Message(handler, kind) => {
            let payload = host.payload();
            *data = EventData {
                handler: handler as i64 as f64,
                bytes: payload.as_ptr(),
                length: payload.len() as i64 as f64,
            };
            kind as i32
        }
        Event::Disconnect(handler) => {
            data.handler = handler as f64;
            ServiceEvent::Disconnect as i32
        }
        Event::Stop => ServiceEvent::Stop as i32,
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
) -> i32 {
    // SAFETY: the prelude passes a Lua string and its length. No Lua runs during this call, so it is not collected.
    let payload = unsafe { slice::from_raw_parts(bytes, length) };
    let kind = kind_of(opcode);
    status(host.borrow_mut().send(whole(handler), kind, payload))
}

/// # Safety
/// `bytes` must point to `length` bytes.
unsafe extern "C" fn close<H: Host>(
    host: &RefCell<H>,
    handler: f64,
    code: f64,
    bytes: *const u8,
    length: usize,
) -> i32 {
    // SAFETY: as in `send`.
    let reason = unsafe { slice::from_raw_parts(bytes, length) };
    // No more than this fits a close frame.
    let reason = String::from_utf8_lossy(&reason[..length.min(128)]);
    status(match u16::try_from(whole(code)) {
        Ok(code) if close::is_valid(code) => host.borrow_mut().close(whole(handler), code, &reason),
        _ => Err(Refused::BadCloseCode),
    })
}

extern "C" fn must_stop<H: Host>(host: &RefCell<H>) -> bool {
    host.borrow().stop_flag().is_raised()
}

extern "C" fn sleep<H: Host>(host: &RefCell<H>, seconds: f64) {
    // `max` also turns NaN into 0.
    let span = Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX);
    let mut host = host.borrow_mut();
    host.flush();
    if host.stop_flag().is_raised() {
        thread::sleep(span.min(SLEEP_AFTER_STOP_MAX));
    } else {
        let _ = host.stop_flag().sleep(span);
    }
}

extern "C" fn now_ms() -> f64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as f64
}

/// A number that is not whole becomes 0, which is neither a handler nor a code. One that is negative or above 2^52
/// becomes huge.
#[inline]
pub fn whole(number: f64) -> u64 {
    // Adding 2^52 leaves the number in the low bits, in a fraction of the time that a saturating cast takes.
    const SHIFT: f64 = (1u64 << 52) as f64;
    let shifted = number + SHIFT;
    if shifted - SHIFT == number { shifted.to_bits().wrapping_sub(SHIFT.to_bits()) } else { 0 }
}

#[inline]
pub fn kind_of(opcode: i32) -> Kind {
    if opcode == Kind::Text as i32 { Kind::Text } else { Kind::Binary }
}

#[inline]
fn status(result: Result<(), Refused>) -> i32 {
    result.map_or_else(|refused| refused as i32, |()| 0)
}
