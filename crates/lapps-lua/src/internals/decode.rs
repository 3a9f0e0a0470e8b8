//! Makes Lua's tables with LuaJIT's own functions.
//!
//! The C API would put every value on the stack, and let the collector run at each. Here a whole value is made while
//! the collector stands still, so its parts need no anchor, and no finalizer can run meanwhile.

use std::cell::Cell;

use lapps_doc::{Container, Scalar, Sink, Value};
use lapps_proto::rpc::{Encoding, Envelope, Unreadable, WithParams};
use mlua::ffi::lua_State;

use super::codec::{Codec, KEPT_PARTS_MAX, KEY_SLOTS};
use super::raw::{self, Raw, Str, Table, tag};
use crate::call::Call;

/// Up to here a Lua number holds every integer.
const EXACT_MAX: u64 = 1 << 53;

/// 2^64 divided by the golden ratio.
const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

thread_local! {
    static PARTS: Cell<Vec<Raw>> = const { Cell::new(Vec::new()) };
}

/// Values have been pushed, and the collector is owed its work for them.
#[must_use]
pub struct Pushed<'a>(&'a Call);

struct Builder<'a> {
    state: *mut lua_State,
    codec: &'a Codec,
    /// The finished values, and the keys and members of the containers that are open.
    parts: Vec<Raw>,
}

impl Codec {
    /// Pushes the value in `bytes`. No Lua runs during this call.
    #[inline]
    pub fn push<'a>(
        &self,
        call: &'a Call,
        encoding: Encoding,
        bytes: &[u8],
    ) -> Result<Pushed<'a>, Unreadable> {
        let mut builder = Builder { state: call.state(), codec: self, parts: PARTS.take() };
        encoding.feed(bytes, &mut builder)?;
        Ok(builder.push_all(call))
    }

    /// Likewise for the params of a message, or for the last `count_max` of them.
    #[inline]
    pub fn push_params<'a>(
        &self,
        call: &'a Call,
        (encoding, bytes): (Encoding, &[u8]),
        envelope: &mut Envelope,
        count_max: usize,
    ) -> Result<Pushed<'a>, Unreadable> {
        let mut builder = Builder { state: call.state(), codec: self, parts: PARTS.take() };
        encoding.feed(bytes, &mut WithParams(envelope, &mut builder))?;
        builder.parts.drain(..builder.parts.len() - envelope.param_count.min(count_max));
        Ok(builder.push_all(call))
    }

    pub fn push_document<'a>(&self, call: &'a Call, document: &Value) -> Pushed<'a> {
        let mut builder = Builder { state: call.state(), codec: self, parts: PARTS.take() };
        document.feed(&mut builder);
        builder.push_all(call)
    }
}

impl Pushed<'_> {
    /// It can run finalizers.
    #[inline]
    pub fn collect_if_due(self) {
        // SAFETY: a call is in progress, and all that it has made is on its stack.
        unsafe { raw::lapps_collect_if_due(self.0.state()) }
    }
}

impl Builder<'_> {
    #[inline]
    fn push_all(mut self, call: &Call) -> Pushed<'_> {
        for value in self.parts.drain(..) {
            // SAFETY: only the builder has used the state since it made the value, and a push does not collect.
            unsafe { raw::lapps_push(self.state, value) };
        }
        if self.parts.capacity() <= KEPT_PARTS_MAX {
            PARTS.set(self.parts);
        }
        Pushed(call)
    }

    #[inline(always)]
    fn add(&mut self, value: Raw) {
        if self.parts.len() == self.parts.capacity() && self.parts.try_reserve(1).is_err() {
            // SAFETY: a call is in progress, and may raise.
            unsafe { raw::lapps_raise_for_memory(self.state) }
        }
        self.parts.push(value);
    }

    #[inline(always)]
    fn string(&self, bytes: &[u8]) -> Raw {
        // SAFETY: a call is in progress, and the pointer and length are a slice's.
        unsafe { raw::lapps_make_string(self.state, bytes.as_ptr(), bytes.len()) }
    }

    /// Most keys are short and come again and again. This spares them LuaJIT's hashing, and its search.
    #[inline(always)]
    fn recent_key(&self, key: &[u8]) -> Option<Raw> {
        let words @ [first, last] = words_of(key)?;
        let slot =
            ((first ^ last.rotate_left(29)).wrapping_mul(SPREAD) >> (u64::BITS - KEY_SLOTS.ilog2())) as u32;
        let keys = self.codec.keys.object::<Table>();
        // SAFETY: the registry keeps the table alive, and that its strings. The slot is checked to be there.
        unsafe {
            let known = (slot < (*keys).slot_count).then(|| *(*keys).slots.add(slot as usize))?;
            if known.tag() == tag::STRING
                && let bytes = Str::bytes(known.object())
                && (bytes.len() == key.len() && words_of(bytes) == Some(words))
            {
                return Some(known);
            }
            Some(raw::lapps_make_key(self.state, key.as_ptr(), key.len(), keys, slot))
        }
    }

    #[cold]
    fn integer(&self, bits: u64, is_signed: bool) -> Raw {
        // SAFETY: a call is in progress, in a state whose prelude has loaded the FFI.
        unsafe { raw::lapps_make_integer(self.state, bits, is_signed.into()) }
    }
}

impl Sink for Builder<'_> {
    /// With the place of its first part.
    type Open = (Container, usize);

    #[inline(always)]
    fn scalar(&mut self, scalar: Scalar) {
        let number = |number: f64| Raw(number.to_bits());
        self.add(match scalar {
            Scalar::Null => self.codec.null,
            Scalar::Bool(value) => self.codec.booleans[usize::from(value)],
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
        self.add(self.recent_key(key).unwrap_or_else(|| self.string(key)));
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
                    raw::lapps_make_array(self.state, parts.as_ptr(), count, self.codec.array_metatable)
                }
                Container::Object => raw::lapps_make_object(self.state, parts.as_ptr(), count / 2),
            }
        };
        self.parts.truncate(start);
        self.add(table);
    }
}

/// With its length, they tell a text of 1 to 16 bytes from any other.
#[inline(always)]
fn words_of(text: &[u8]) -> Option<[u64; 2]> {
    Some(match text.len() {
        8..=16 => [u64::from_le_bytes(*text.first_chunk()?), u64::from_le_bytes(*text.last_chunk()?)],
        4..8 => {
            [u32::from_le_bytes(*text.first_chunk()?).into(), u32::from_le_bytes(*text.last_chunk()?).into()]
        }
        length @ 1..4 => [u16::from_le_bytes([text[0], text[length / 2]]).into(), text[length - 1].into()],
        _ => return None,
    })
}
