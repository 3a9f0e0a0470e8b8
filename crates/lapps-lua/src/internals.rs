//! Makes Lua's tables with LuaJIT's own functions, which `luajit_internals.h` lays open.
//!
//! The C API would put every value on the stack, and let the collector run at each. Here a whole value is made while
//! the collector stands still, so its parts need no anchor, and no finalizer can run meanwhile.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr;
use std::sync::{Mutex, PoisonError};

use lapps_doc::{Container, Scalar, Sink};
use lapps_proto::rpc::{Encoding, Envelope, Unreadable};
use mlua::ffi::lua_State;
use mlua::{LightUserData, Lua, Table};

use crate::call::{Call, Kept};

/// Up to here a Lua number holds every integer.
pub const EXACT_MAX: u64 = 1 << 53;

/// A longer list of parts is not kept for the next value.
const KEPT_PARTS_MAX: usize = 8192;

/// The bits of a Lua value. One that refers to an object is good only until the collector next runs.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Raw(u64);

unsafe extern "C-unwind" {
    fn lapps_value_at(state: *mut lua_State, index: c_int) -> Raw;
    fn lapps_make_string(state: *mut lua_State, bytes: *const u8, length: usize) -> Raw;
    fn lapps_make_integer(state: *mut lua_State, bits: u64, is_signed: c_int) -> Raw;
    fn lapps_make_array(state: *mut lua_State, items: *const Raw, count: u32, metatable: Raw) -> Raw;
    fn lapps_make_object(state: *mut lua_State, pairs: *const Raw, count: u32) -> Raw;
    fn lapps_push(state: *mut lua_State, value: Raw);
    fn lapps_raise_for_memory(state: *mut lua_State) -> !;
    fn lapps_collect_if_due(state: *mut lua_State);
    fn lapps_is_collecting(state: *const lua_State) -> c_int;
}

/// Decodes into the state that it was made for.
pub struct Decoder {
    null: Raw,
    booleans: [Raw; 2],
    array_metatable: Raw,
    parts: Cell<Vec<Raw>>,
}

/// Values have been pushed, and the collector is owed its work for them.
#[must_use]
pub struct Pushed<'a>(&'a Call);

struct Builder<'a> {
    state: *mut lua_State,
    decoder: &'a Decoder,
    /// The finished values, and the keys and members of the containers that are open.
    parts: Vec<Raw>,
}

impl Decoder {
    /// Arrays get this metatable.
    pub fn new(lua: &Lua, array_metatable: Table) -> mlua::Result<Self> {
        Kept::new(lua, &array_metatable)?;
        let (values, mut raw) = ((LightUserData(ptr::null_mut()), false, true, array_metatable), [Raw(0); 4]);
        // SAFETY: the four values are on the stack. The one object among them stays in the registry.
        unsafe {
            lua.exec_raw::<()>(values, |state| raw = [1, 2, 3, 4].map(|index| lapps_value_at(state, index)))?
        };
        let [null, no, yes, array_metatable] = raw;
        Ok(Self { null, booleans: [no, yes], array_metatable, parts: Cell::default() })
    }

    /// Pushes the value in `bytes` or, with its envelope, the params of a message. No Lua runs during this call.
    #[inline]
    pub fn push<'a>(
        &self,
        call: &'a Call,
        (encoding, bytes): (Encoding, &[u8]),
        envelope: Option<&Envelope>,
    ) -> Result<Pushed<'a>, Unreadable> {
        let mut builder = Builder { state: call.state(), decoder: self, parts: self.parts.take() };
        match envelope {
            Some(envelope) => encoding.feed(bytes, &mut envelope.params(&mut builder))?,
            None => encoding.feed(bytes, &mut builder)?,
        }
        for value in builder.parts.drain(..) {
            // SAFETY: only the builder has used the state since it made the value, and a push does not collect.
            unsafe { lapps_push(call.state(), value) };
        }
        if builder.parts.capacity() <= KEPT_PARTS_MAX {
            self.parts.set(builder.parts);
        }
        Ok(Pushed(call))
    }
}

impl Pushed<'_> {
    /// It can run finalizers.
    #[inline]
    pub fn collect_if_due(self) {
        // SAFETY: a call is in progress, and all that it has made is on its stack.
        unsafe { lapps_collect_if_due(self.0.state()) }
    }
}

impl Builder<'_> {
    #[inline(always)]
    fn add(&mut self, value: Raw) {
        if self.parts.len() == self.parts.capacity() && self.parts.try_reserve(1).is_err() {
            // SAFETY: a call is in progress, and may raise.
            unsafe { lapps_raise_for_memory(self.state) }
        }
        self.parts.push(value);
    }

    #[inline(always)]
    fn string(&self, bytes: &[u8]) -> Raw {
        // SAFETY: a call is in progress, and the pointer and length are a slice's.
        unsafe { lapps_make_string(self.state, bytes.as_ptr(), bytes.len()) }
    }

    #[cold]
    fn integer(&self, bits: u64, is_signed: bool) -> Raw {
        // SAFETY: a call is in progress, in a state whose prelude has loaded the FFI.
        unsafe { lapps_make_integer(self.state, bits, is_signed.into()) }
    }
}

impl Sink for Builder<'_> {
    /// With the place of its first part.
    type Open = (Container, usize);

    #[inline(always)]
    fn scalar(&mut self, scalar: Scalar) {
        let number = |number: f64| Raw(number.to_bits());
        self.add(match scalar {
            Scalar::Null => self.decoder.null,
            Scalar::Bool(value) => self.decoder.booleans[usize::from(value)],
            Scalar::Unsigned(whole @ ..=EXACT_MAX) => number(whole as i64 as f64),
            Scalar::Unsigned(whole) => self.integer(whole, i64::try_from(whole).is_ok()),
            Scalar::Signed(whole) if whole.unsigned_abs() <= EXACT_MAX => number(whole as f64),
            Scalar::Signed(whole) => self.integer(whole as u64, true),
            // The payload of a NaN could pose as an object.
            Scalar::Float(float) => number(if float.is_nan() { -f64::NAN } else { float }),
            Scalar::Text(bytes) => self.string(bytes),
        });
    }

    #[inline(always)]
    fn open(&mut self, container: Container) -> Self::Open {
        (container, self.parts.len())
    }

    #[inline(always)]
    fn key(&mut self, key: &[u8]) {
        self.add(self.string(key));
    }

    #[inline(always)]
    fn end_member(&mut self, _: &mut Self::Open) {}

    #[inline(always)]
    fn close(&mut self, (container, start): Self::Open) {
        let parts = &self.parts[start..];
        // No input has more members than bytes, and LuaJIT raises for a table that is too large.
        let count = u32::try_from(parts.len()).unwrap_or(u32::MAX - 1);
        // SAFETY: `count` parts are there, and none has met the collector. The codecs give each member of an object
        // one key and then one value, as `Sink` says, so every other part is a string.
        let table = unsafe {
            match container {
                Container::Array => {
                    lapps_make_array(self.state, parts.as_ptr(), count, self.decoder.array_metatable)
                }
                Container::Object => lapps_make_object(self.state, parts.as_ptr(), count / 2),
            }
        };
        self.parts.truncate(start);
        self.add(table);
    }
}

/// Lets another thread see whether a state's collector is running.
#[derive(Default)]
pub struct CollectorProbe(Mutex<Option<Probed>>);

struct Probed(*const lua_State);

// SAFETY: all that is done with the pointer is the read of one word, which LuaJIT keeps for profilers to read.
unsafe impl Send for Probed {}

impl CollectorProbe {
    /// # Safety
    /// The state must stay open until [`Self::detach`].
    pub unsafe fn attach(&self, state: *const lua_State) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(Probed(state));
    }

    pub fn detach(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    pub fn is_collecting(&self) -> bool {
        let probed = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the lock keeps the state from being detached, and so from being closed.
        probed.as_ref().is_some_and(|Probed(state)| unsafe { lapps_is_collecting(*state) != 0 })
    }
}
