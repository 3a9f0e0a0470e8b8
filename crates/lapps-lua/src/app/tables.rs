//! Between an application's plain Lua values and documents, without loss. Whatever would lose something is refused.

use std::cell::Cell;
use std::fmt;

use lapps_doc::{Budget, Limit, Text, Value, WEIGHT_MAX, cbor, json};
use mlua::{Function, Lua, Table};

use crate::call::{self, Call, Content, Kept, Outcome, Slot, TableSlot};
use crate::internals::EXACT_MAX;

/// Any value leaves this much depth for a message of the LAppS protocol around it.
const ENVELOPE_LEVELS: usize = 2;

const RESERVED_ITEMS_MAX: usize = 1024;

/// Anything larger is not kept for the next message.
pub const KEPT_BYTES_MAX: usize = 64 << 10;

/// A message names this many keys of a path, each cut to this many bytes.
const SHOWN_KEYS_MAX: usize = 8;
const SHOWN_KEY_BYTES_MAX: usize = 40;

/// What `lua/app/values.lua` provides.
#[derive(Clone, Copy)]
pub struct Tables {
    array_metatable: Kept,
    make_integer: Kept,
    digits_of: Kept,
}

/// The last document, whose memory the next takes over.
#[derive(Default)]
pub struct Spare(Cell<Value>);

impl Spare {
    #[inline]
    pub fn take(&self) -> Value {
        self.0.take()
    }

    #[inline]
    pub fn keep(&self, value: Value) {
        if value.weight() <= KEPT_BYTES_MAX {
            self.0.set(value);
        }
    }
}

/// Why a value cannot travel, and the keys that lead to it, the innermost first.
pub struct Unfit(String, Vec<String>);

impl Tables {
    pub fn new(lua: &Lua, values: &Table) -> mlua::Result<Self> {
        Ok(Self {
            array_metatable: Kept::new(lua, values.get::<Table>("Array")?)?,
            make_integer: Kept::new(lua, values.get::<Function>("make_integer")?)?,
            digits_of: Kept::new(lua, values.get::<Function>("digits_of")?)?,
        })
    }

    /// Each function gives its result, or nil and a reason.
    pub fn export(self, lua: &Lua, calls: &Table) -> mlua::Result<()> {
        let (json_spare, cbor_spare) = (Spare::default(), Spare::default());
        let encode_json = move |call: &Call| {
            self.encode(call, true, &json_spare, |value, text| {
                json::encode(value, 0, text).map_err(|error| error.to_string())
            })
        };
        let encode_cbor = move |call: &Call| {
            self.encode(call, false, &cbor_spare, |value, bytes| {
                cbor::encode(value, bytes);
                Ok(())
            })
        };
        calls.set("encode_json", call::function(lua, encode_json)?)?;
        calls.set("encode_cbor", call::function(lua, encode_cbor)?)
    }

    /// `spare` is as for [`cbor::decode_over`].
    #[inline]
    pub fn read(self, call: &Call, slot: Slot, is_for_json: bool, mut spare: Value) -> Result<Value, Unfit> {
        Reader { tables: self, call, budget: Budget::new(WEIGHT_MAX), is_for_json, takes_bytes: false }
            .value(slot, &mut spare, ENVELOPE_LEVELS)?;
        Ok(spare)
    }

    /// For a document that is not sent as one, so its strings may hold any bytes.
    pub fn read_with_bytes(self, call: &Call, slot: Slot) -> Result<Value, Unfit> {
        let mut value = Value::Null;
        Reader { tables: self, call, budget: Budget::new(WEIGHT_MAX), is_for_json: false, takes_bytes: true }
            .value(slot, &mut value, 0)?;
        Ok(value)
    }

    pub fn push(self, call: &Call, value: &Value) {
        match value {
            Value::Null => call.push_null(),
            Value::Bool(value) => call.push_boolean(*value),
            Value::Unsigned(number @ ..=EXACT_MAX) => call.push_number(*number as f64),
            Value::Unsigned(number) => self.push_integer(call, *number, i64::try_from(*number).is_ok()),
            Value::Signed(number) if number.unsigned_abs() <= EXACT_MAX => call.push_number(*number as f64),
            Value::Signed(number) => self.push_integer(call, *number as u64, true),
            Value::Float(number) => call.push_number(*number),
            Value::String(text) => call.push_string(text),
            Value::Array(items) => {
                call.push_sequence(items.iter(), Some(self.array_metatable), |item| self.push(call, item));
            }
            Value::Object(members) => call.push_record(
                value.member_count().unwrap_or(0),
                members.iter().map(|(key, member)| (&**key, member)),
                |member| self.push(call, member),
            ),
        }
    }

    #[cold]
    fn push_integer(self, call: &Call, bits: u64, is_signed: bool) {
        call.push_result_of(self.make_integer, || {
            call.push_number((bits >> 32) as f64);
            call.push_number(f64::from(bits as u32));
            call.push_boolean(is_signed);
        });
    }

    fn encode(
        self,
        call: &Call,
        is_for_json: bool,
        spare: &Spare,
        write: impl FnOnce(&Value, &mut Vec<u8>) -> Result<(), String>,
    ) -> Outcome {
        let mut bytes = Vec::with_capacity(256);
        let value = self.read(call, call.argument(1), is_for_json, spare.take()).map_err(|it| it.to_string());
        let written = value.and_then(|value| write(&value, &mut bytes).map(|()| spare.keep(value)));
        conclude(call, written.map(|()| call.push_string(&bytes)))
    }
}

/// For a function that has pushed its one result, or gives nil and a reason.
pub fn conclude(call: &Call, result: Result<(), String>) -> Outcome {
    let Err(reason) = result else { return Ok(1) };
    call.push_nil();
    call.push_string(reason.as_bytes());
    Ok(2)
}

#[inline]
pub fn is_utf8(bytes: &[u8]) -> bool {
    bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok()
}

struct Reader<'a> {
    tables: Tables,
    call: &'a Call,
    budget: Budget,
    is_for_json: bool,
    takes_bytes: bool,
}

impl Reader<'_> {
    fn value(&mut self, slot: Slot, target: &mut Value, level: usize) -> Result<(), Unfit> {
        *target = match slot.content() {
            Content::String(bytes) if is_utf8(bytes) || self.takes_bytes => {
                return Ok(self.budget.text_over(target.make_text(), bytes)?);
            }
            Content::String(_) => return Err("a string is not UTF-8".into()),
            Content::Table(table) => return self.table(table, target, level),
            Content::Nil => Value::Null,
            Content::Boolean(value) => Value::Bool(value),
            Content::Number(number) => self.number(number)?,
            Content::Data if slot.is_null() => Value::Null,
            Content::Data => self.integer(slot).ok_or("userdata and cdata cannot be encoded")?,
            Content::Code => return Err("a function or coroutine cannot be encoded".into()),
        };
        Ok(self.budget.scalars(1)?)
    }

    fn number(&self, number: f64) -> Result<Value, Unfit> {
        // The cast saturates, and only bits tell 0 from -0.
        let integer = number as i64;
        if (integer as f64).to_bits() == number.to_bits() && integer != i64::MAX {
            return Ok(integer.into());
        }
        if self.is_for_json && !number.is_finite() {
            return Err("JSON has no infinity or NaN".into());
        }
        Ok(Value::Float(number))
    }

    #[cold]
    fn integer(&self, slot: Slot) -> Option<Value> {
        self.call.with_result_of(self.tables.digits_of, slot, |digits| {
            let Content::String(digits) = digits.content() else { return None };
            let digits = str::from_utf8(digits).ok()?;
            digits.parse().map(Value::Unsigned).or_else(|_| digits.parse().map(Value::Signed)).ok()
        })
    }

    fn table(&mut self, table: TableSlot, target: &mut Value, level: usize) -> Result<(), Unfit> {
        self.budget.container(level)?;
        match table.length() {
            0 if !table.has_metatable(self.tables.array_metatable) => {
                target.refill_object(|members| self.members(table, members, level + 1))
            }
            length => target.refill_array(|items| self.items(table, length, items, level + 1)),
        }
    }

    fn members(
        &mut self,
        table: TableSlot,
        members: &mut Vec<(Text, Value)>,
        level: usize,
    ) -> Result<(), Unfit> {
        let mut count = 0;
        table.pairs(|key, slot| {
            let Content::String(name) = key.content() else { return Err(Unfit::of_key(key)) };
            is_utf8(name).then_some(()).ok_or("a key is not UTF-8")?;
            let (text, member) = next_entry(members, &mut count);
            self.value(slot, member, level).map_err(|unfit| unfit.under_name(name))?;
            Ok(self.budget.text_over(text, name)?)
        })?;
        members.truncate(count);
        Ok(())
    }

    fn items(
        &mut self,
        table: TableSlot,
        length: usize,
        items: &mut Vec<Value>,
        level: usize,
    ) -> Result<(), Unfit> {
        // Items come in order, but for those in the hash part. A sparse table's length can be far above their number.
        items.reserve_exact(length.min(RESERVED_ITEMS_MAX).saturating_sub(items.len()));
        let (mut count, mut strays, mut stray_count) = (0, Vec::new(), 0);
        table.pairs(|key, slot| {
            let place = match key.content() {
                Content::Number(index)
                    if (1..=length).contains(&(index as usize)) && index as usize as f64 == index =>
                {
                    index as usize
                }
                Content::String(_) if length == 0 => return Err("an array has named members".into()),
                _ => return Err(Unfit::of_key(key)),
            };
            let item = if place == count + 1 {
                next_entry(items, &mut count)
            } else {
                let (own_place, item) = next_entry(&mut strays, &mut stray_count);
                *own_place = place;
                item
            };
            self.value(slot, item, level).map_err(|unfit| unfit.under(format!("[{place}]")))
        })?;
        if count + stray_count != length {
            return Err(SPARSE.into());
        }
        items.truncate(count);
        if !strays.is_empty() {
            strays.sort_unstable_by_key(|(place, _)| *place);
            items.extend(strays.into_iter().map(|(_, item)| item));
        }
        Ok(())
    }
}

/// The entry behind the first `count`, which is made if there is none to overwrite.
#[inline]
fn next_entry<'a, T: Default>(entries: &'a mut Vec<T>, count: &mut usize) -> &'a mut T {
    if *count == entries.len() {
        entries.push(T::default());
    }
    *count += 1;
    &mut entries[*count - 1]
}

const SPARSE: &str = "a table's numeric keys are not 1, 2, 3 and so on (for a gap, use app.null)";

impl Unfit {
    #[cold]
    fn of_key(key: Slot) -> Self {
        match key.content() {
            Content::String(_) => "a table has both items and named members".into(),
            Content::Number(_) => SPARSE.into(),
            _ => Self(format!("a key is {}", key.describe()), Vec::new()),
        }
    }

    fn under_name(self, name: &[u8]) -> Self {
        self.under(format!(".{}", String::from_utf8_lossy(&name[..name.len().min(SHOWN_KEY_BYTES_MAX)])))
    }

    fn under(mut self, key: String) -> Self {
        self.1.push(key);
        self
    }
}

impl From<&str> for Unfit {
    fn from(reason: &str) -> Self {
        Self(reason.into(), Vec::new())
    }
}

impl From<Limit> for Unfit {
    fn from(limit: Limit) -> Self {
        Self(crate::nljson::refusal(limit), Vec::new())
    }
}

impl fmt::Display for Unfit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let path: String = self.1.iter().rev().take(SHOWN_KEYS_MAX).map(String::as_str).collect();
        if path.is_empty() { f.write_str(&self.0) } else { write!(f, "{}, at {path}", self.0) }
    }
}
