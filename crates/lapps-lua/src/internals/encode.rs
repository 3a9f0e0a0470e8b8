//! Encodes a Lua value from the memory in which it lies.
//!
//! Nothing here calls into Lua or allocates from it. So no table changes and nothing is freed during an encoding, and
//! every object that the first value leads to is alive.

use std::cell::Cell;
use std::slice;

use lapps_doc::{Budget, Container, Emitter, Scalar, WEIGHT_MAX};

use super::codec::{Codec, KEPT_PARTS_MAX};
use super::raw::{self, Raw, Str, Table, tag};
use crate::call::Slot;

thread_local! {
    static MEMBERS: Cell<Vec<Member>> = const { Cell::new(Vec::new()) };
}

#[derive(Clone, Copy)]
struct Member {
    /// The first bytes of the key, which mostly settle its order.
    prefix: u32,
    key: *const Str,
    value: Raw,
}

struct Walker<'a> {
    codec: &'a Codec,
    output: &'a mut Vec<u8>,
    /// Those of the objects that are open.
    members: Vec<Member>,
    /// The limits are those of a document.
    budget: Budget,
}

impl Codec {
    /// Appends a value that lies inside `level` containers. Returns false, with some of it written, if it is unfit.
    #[inline]
    pub fn write<E: Emitter>(&self, slot: Slot, level: usize, output: &mut Vec<u8>) -> bool {
        let mut walker =
            Walker { codec: self, output, members: MEMBERS.take(), budget: Budget::new(WEIGHT_MAX) };
        let (state, index) = slot.place();
        // SAFETY: the slot keeps its value alive, and with it all that the value leads to.
        let is_written = unsafe { walker.value::<E>(raw::lapps_value_at(state, index), level) }.is_some();
        if walker.members.capacity() <= KEPT_PARTS_MAX {
            walker.members.clear();
            MEMBERS.set(walker.members);
        }
        is_written && output.len() <= WEIGHT_MAX
    }
}

/// Each method must be given only what is alive.
impl Walker<'_> {
    #[inline(always)]
    unsafe fn value<E: Emitter>(&mut self, value: Raw, level: usize) -> Option<()> {
        let scalar = match value.tag() {
            ..tag::INTEGER => scalar_of(f64::from_bits(value.0)),
            tag::INTEGER => i64::from(value.0 as i32).into(),
            tag::STRING => {
                // SAFETY: the tag says that it is a string.
                let text = unsafe { Str::bytes(value.object()) };
                self.budget.text_of(text.len()).ok()?;
                return E::scalar(self.output, Scalar::Text(text));
            }
            // SAFETY: the tag says that it is a table.
            tag::TABLE => return unsafe { self.table::<E>(&*value.object(), level) },
            tag::TRUE => Scalar::Bool(true),
            tag::FALSE => Scalar::Bool(false),
            _ if value == Raw::NIL || value == self.codec.null => Scalar::Null,
            // SAFETY: the value is alive.
            _ => unsafe { integer(value) }?,
        };
        self.budget.scalars(1).ok()?;
        E::scalar(self.output, scalar)
    }

    #[inline(never)]
    unsafe fn table<E: Emitter>(&mut self, table: &Table, level: usize) -> Option<()> {
        self.budget.container(level).ok()?;
        // SAFETY: a table has that many slots and nodes. Without a hash part it points to one empty node.
        let (slots, nodes) = unsafe {
            let slots = if table.slot_count == 0 {
                &[]
            } else {
                slice::from_raw_parts(table.slots, table.slot_count as usize)
            };
            (slots, slice::from_raw_parts(table.nodes, table.node_mask as usize + 1))
        };
        let (start, mut item_count) =
            (self.members.len(), slots.iter().filter(|slot| **slot != Raw::NIL).count());
        // The key of a node without a value may have been freed.
        for node in nodes.iter().filter(|node| node.value != Raw::NIL) {
            if node.key.tag() == tag::STRING {
                // SAFETY: the tag says that it is a string, and its value keeps it alive.
                let prefix = unsafe { Str::prefix(node.key.object()) };
                self.members.push(Member { prefix, key: node.key.object(), value: node.value });
            } else {
                item_count += 1;
            }
        }
        let is_array = item_count > 0 || table.metatable == self.codec.array_metatable.object();
        // SAFETY: the table keeps its members alive.
        unsafe {
            match (is_array, self.members.len() > start) {
                (false, _) => self.object::<E>(start, level + 1),
                (true, false) => self.array::<E>(table, slots, item_count, level + 1),
                (true, true) => None,
            }
        }
    }

    /// If each of the keys 1 to `count` is there, the table has no other.
    #[inline(always)]
    unsafe fn array<E: Emitter>(
        &mut self,
        table: &Table,
        slots: &[Raw],
        count: usize,
        level: usize,
    ) -> Option<()> {
        E::open(self.output, Container::Array, count);
        for key in 1..=count {
            // SAFETY: the table is alive, and has fewer than 2^31 keys.
            let item = slots
                .get(key)
                .copied()
                .unwrap_or_else(|| unsafe { raw::lapps_item_in_hash(table, key as i32) });
            (item != Raw::NIL).then_some(())?;
            // SAFETY: the table keeps its items alive.
            unsafe { self.value::<E>(item, level) }?;
            E::end_member(self.output);
        }
        E::close(self.output, Container::Array, count);
        Some(())
    }

    /// Its members are those from `start` on.
    #[inline(always)]
    unsafe fn object<E: Emitter>(&mut self, start: usize, level: usize) -> Option<()> {
        // SAFETY: the key of a member is a string that is alive.
        let key_of = |member: &Member| unsafe { Str::bytes(member.key) };
        let end = self.members.len();
        self.members[start..]
            .sort_unstable_by(|a, b| a.prefix.cmp(&b.prefix).then_with(|| key_of(a).cmp(key_of(b))));
        E::open(self.output, Container::Object, end - start);
        for place in start..end {
            let member = self.members[place];
            self.budget.text_of(key_of(&member).len()).ok()?;
            E::key(self.output, key_of(&member))?;
            // SAFETY: the table keeps its members alive.
            unsafe { self.value::<E>(member.value, level) }?;
            E::end_member(self.output);
        }
        E::close(self.output, Container::Object, end - start);
        self.members.truncate(start);
        Some(())
    }
}

/// A whole number is an integer.
#[inline(always)]
pub fn scalar_of(number: f64) -> Scalar<'static> {
    // The cast saturates, and only bits tell 0 from -0.
    let integer = number as i64;
    let is_whole = (integer as f64).to_bits() == number.to_bits() && integer != i64::MAX;
    if is_whole { integer.into() } else { Scalar::Float(number) }
}

/// # Safety
/// The value must be alive.
#[cold]
unsafe fn integer(value: Raw) -> Option<Scalar<'static>> {
    let (mut bits, mut is_signed) = (0, 0);
    // SAFETY: the caller's promise. It reads the object only if it is a cdata of 64 bits.
    (unsafe { raw::lapps_read_integer(value, &mut bits, &mut is_signed) } != 0).then_some(())?;
    Some(if is_signed != 0 { (bits as i64).into() } else { Scalar::Unsigned(bits) })
}
