//! Between an application's plain Lua values and documents, without loss. Whatever would lose something is refused.

use std::fmt;

use lapps_doc::{Budget, Limit, Text, Value, WEIGHT_MAX, is_utf8};
use lapps_proto::rpc::Encoding;
use mlua::{Function, Lua, Table};

use crate::call::{Call, Content, Kept, Outcome, Slot, TableSlot};
use crate::internals::{Codec, scalar_of};

/// Any value leaves this much depth for a message of the LAppS protocol around it.
pub const ENVELOPE_LEVELS: usize = 2;

const RESERVED_ITEMS_MAX: usize = 1024;

/// A message names this many keys of a path, each cut to this many bytes.
const SHOWN_KEYS_MAX: usize = 8;
const SHOWN_KEY_BYTES_MAX: usize = 40;

/// What `lua/app/values.lua` provides.
#[derive(Clone, Copy)]
pub struct Tables {
    pub codec: Codec,
    array_metatable: Kept,
    digits_of: Kept,
}

/// Why a value cannot travel, and the keys that lead to it, the innermost first.
pub struct Unfit(String, Vec<String>);

impl Tables {
    pub fn new(lua: &Lua, values: &Table) -> mlua::Result<Self> {
        Ok(Self {
            codec: Codec::new(lua, values.get("Array")?)?,
            array_metatable: Kept::new(lua, values.get::<Table>("Array")?)?,
            digits_of: Kept::new(lua, values.get::<Function>("digits_of")?)?,
        })
    }

    /// For a value that is to be sent.
    pub fn read(self, call: &Call, slot: Slot, encoding: Encoding) -> Result<Value, Unfit> {
        let (mut value, is_for_json) = (Value::Null, encoding == Encoding::Json);
        Reader { tables: self, call, budget: Budget::new(WEIGHT_MAX), is_for_json, takes_bytes: false }
            .value(slot, &mut value, ENVELOPE_LEVELS)?;
        Ok(value)
    }

    /// For a document that is not sent as one, so its strings may hold any bytes.
    pub fn read_with_bytes(self, call: &Call, slot: Slot) -> Result<Value, Unfit> {
        let mut value = Value::Null;
        Reader { tables: self, call, budget: Budget::new(WEIGHT_MAX), is_for_json: false, takes_bytes: true }
            .value(slot, &mut value, 0)?;
        Ok(value)
    }

    pub fn push(self, call: &Call, value: &Value) {
        self.codec.push_document(call, value).collect_if_due();
    }
}

/// For a function that has pushed its one result, or gives nil and a reason.
pub fn conclude(call: &Call, result: Result<(), String>) -> Outcome {
    let Err(reason) = result else { return Ok(1) };
    call.push_nil();
    call.push_string(reason.as_bytes());
    Ok(2)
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
        if self.is_for_json && !number.is_finite() {
            return Err("JSON has no infinity or NaN".into());
        }
        Ok(scalar_of(number).into())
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
