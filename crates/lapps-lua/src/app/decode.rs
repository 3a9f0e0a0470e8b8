//! From JSON or CBOR to Lua values, within a budget of memory.

use lapps_doc::{Container, Scalar, Sink, WEIGHT_MAX};
use lapps_proto::rpc::{Encoding, Unreadable};

use super::binder::{Binder, Context};
use super::host::Host;
use crate::call::{Call, Outcome};
use crate::internals::Codec;

/// What a client sends may take this many times its route's limit. Pairs of digits take sixteen times their length.
const BUDGET_FACTOR: usize = 20;

/// A budget past this grows by a lower factor, which is still enough for an array of small objects.
const LARGE_BUDGET: usize = 192 << 20;
const LARGE_BUDGET_FACTOR: usize = 12;

/// So that a route with a low limit refuses nothing that is harmless.
const BUDGET_MIN: usize = 16 << 20;

// About what LuaJIT takes for each part of a value.
const ITEM_BYTES: usize = 8;
const KEY_BYTES: usize = 28;
const STRING_BYTES: usize = 32;
const TABLE_BYTES: usize = 72;

/// No byte of an input stands for more than an empty table in an array.
const EXPANSION_MAX: usize = ITEM_BYTES + TABLE_BYTES;

/// The memory that a decoded value may take.
#[derive(Clone, Copy)]
pub struct Budget(usize);

pub enum Refusal {
    Unreadable(Unreadable),
    TooLarge(Budget),
}

/// Sums the memory that a value would take.
struct Size(usize);

impl Budget {
    /// For what a client has sent to a route that takes this many bytes.
    pub fn for_client(route_limit: usize, memory_limit: usize) -> Self {
        let usual = route_limit.saturating_mul(BUDGET_FACTOR).clamp(BUDGET_MIN, LARGE_BUDGET);
        Self(usual.max(route_limit.saturating_mul(LARGE_BUDGET_FACTOR)).min(memory_limit).min(WEIGHT_MAX))
    }

    /// An input that could be too large is read once without being built, so a refusal costs no memory.
    #[inline]
    pub fn admit(self, encoding: Encoding, bytes: &[u8]) -> Result<(), Refusal> {
        let mut size = Size(0);
        if bytes.len() > self.0 / EXPANSION_MAX {
            encoding.feed(bytes, &mut size).map_err(Refusal::Unreadable)?;
        }
        if size.0 < self.0 { Ok(()) } else { Err(Refusal::TooLarge(self)) }
    }
}

impl Refusal {
    pub fn reason(&self) -> String {
        match self {
            Self::Unreadable(error) => error.to_string(),
            Self::TooLarge(Budget(bytes)) => {
                format!("it would take over {bytes} bytes of memory once decoded")
            }
        }
    }
}

impl Sink for Size {
    type Open = ();

    #[inline]
    fn scalar(&mut self, scalar: Scalar) {
        if let Scalar::Text(text) = scalar {
            self.0 += STRING_BYTES + text.len();
        }
    }

    #[inline]
    fn open(&mut self, _: Container) {
        self.0 += TABLE_BYTES;
    }

    /// Most keys come again and again, and are kept once.
    #[inline]
    fn key(&mut self, key: &[u8]) {
        self.0 += KEY_BYTES + key.len() / 2;
    }

    #[inline]
    fn end_member(&mut self, (): &mut ()) {
        self.0 += ITEM_BYTES;
    }

    fn close(&mut self, (): ()) {}
}

/// Each function gives the value; or nil, a reason, and whether that is its size.
pub fn bind<H: Host>(binder: &Binder<H>, memory_limit: usize) -> mlua::Result<()> {
    let codec = binder.tables.codec;
    for (name, encoding) in [("decode_json", Encoding::Json), ("decode_cbor", Encoding::Cbor)] {
        // A second argument is the limit of the route to which a client has sent the first.
        binder.add_direct(name, move |call, context| {
            let route_limit = call.argument(2).number();
            let budget =
                route_limit.map_or(Budget(WEIGHT_MAX), |it| Budget::for_client(it as usize, memory_limit));
            decode(call, context, codec, encoding, budget)
        })?;
    }
    Ok(())
}

#[inline]
fn decode<H: Host>(
    call: &Call,
    context: &Context<H>,
    codec: Codec,
    encoding: Encoding,
    budget: Budget,
) -> Outcome {
    let pushed = context.with_bytes(call.argument(1), |bytes| {
        budget.admit(encoding, bytes)?;
        codec.push(call, encoding, bytes).map_err(Refusal::Unreadable)
    });
    let refusal = match pushed.ok_or("expected a string")? {
        Ok(pushed) => {
            pushed.collect_if_due();
            return Ok(1);
        }
        Err(refusal) => refusal,
    };
    let preface = match (&refusal, encoding) {
        (Refusal::TooLarge(_), _) => "",
        (_, Encoding::Json) => "bad JSON at ",
        (_, Encoding::Cbor) => "bad CBOR ",
    };
    call.push_nil();
    call.push_string(format!("{preface}{}", refusal.reason()).as_bytes());
    call.push_boolean(matches!(refusal, Refusal::TooLarge(_)));
    Ok(3)
}
