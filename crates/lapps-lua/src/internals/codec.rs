//! The values of one state that stand for what JSON has and Lua lacks.

use std::ptr;

use mlua::{LightUserData, Lua, Table};

use super::raw::{Raw, lapps_value_at};
use crate::call::Kept;

/// A longer list of a value's parts is not kept for the next value.
pub const KEPT_PARTS_MAX: usize = 8192;

/// A power of two.
pub const KEY_SLOTS: usize = 512;

/// For the state that it was made for.
#[derive(Clone, Copy)]
pub struct Codec {
    pub(super) null: Raw,
    pub(super) booleans: [Raw; 2],
    pub(super) array_metatable: Raw,
    /// A table whose slots have recent keys, and keep them alive.
    pub(super) keys: Raw,
}

impl Codec {
    pub fn new(lua: &Lua, array_metatable: Table) -> mlua::Result<Self> {
        Kept::new(lua, &array_metatable)?;
        let keys = lua.create_table_with_capacity(KEY_SLOTS, 0)?;
        Kept::new(lua, &keys)?;
        let (values, mut raw) =
            ((LightUserData(ptr::null_mut()), false, true, array_metatable, keys), [Raw(0); 5]);
        // SAFETY: the five values are on the stack. The objects among them stay in the registry.
        unsafe {
            lua.exec_raw::<()>(values, |state| {
                raw = [1, 2, 3, 4, 5].map(|index| lapps_value_at(state, index))
            })?
        };
        let [null, no, yes, array_metatable, keys] = raw;
        Ok(Self { null, booleans: [no, yes], array_metatable, keys })
    }
}
