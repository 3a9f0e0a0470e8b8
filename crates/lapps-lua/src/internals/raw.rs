//! LuaJIT's objects, and the functions of `luajit_internals.h`. That header asserts every number in this file.

use std::ffi::c_int;
use std::{ptr, slice};

use mlua::ffi::lua_State;

/// The bits of a Lua value. One that refers to an object is good only until the collector next runs.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct Raw(pub u64);

pub mod tag {
    pub const FALSE: u32 = !1;
    pub const TRUE: u32 = !2;
    pub const STRING: u32 = !4;
    pub const TABLE: u32 = !11;
    /// Only some CPUs have these. Any tag below is that of a float.
    pub const INTEGER: u32 = !13;
}

const ADDRESS_BITS: u32 = 47;

#[repr(C)]
pub struct Table {
    _header: [u64; 2],
    /// For the keys from 0 on.
    pub slots: *const Raw,
    _next_gray: u64,
    pub metatable: *const Table,
    pub nodes: *const Node,
    pub slot_count: u32,
    pub node_mask: u32,
}

#[repr(C)]
pub struct Node {
    pub value: Raw,
    pub key: Raw,
    _next: u64,
}

/// Its bytes follow it. Unless it is empty, zeros follow them up to the next multiple of four.
#[repr(C)]
pub struct Str {
    _header: [u32; 5],
    length: u32,
}

unsafe extern "C-unwind" {
    pub fn lapps_value_at(state: *mut lua_State, index: c_int) -> Raw;
    pub fn lapps_item_in_hash(table: *const Table, key: i32) -> Raw;
    pub fn lapps_read_integer(value: Raw, bits: *mut u64, is_signed: *mut c_int) -> c_int;
    pub fn lapps_make_string(state: *mut lua_State, bytes: *const u8, length: usize) -> Raw;
    pub fn lapps_make_key(
        state: *mut lua_State,
        bytes: *const u8,
        length: usize,
        keys: *const Table,
        slot: u32,
    ) -> Raw;
    pub fn lapps_make_integer(state: *mut lua_State, bits: u64, is_signed: c_int) -> Raw;
    pub fn lapps_make_array(state: *mut lua_State, items: *const Raw, count: u32, metatable: Raw) -> Raw;
    pub fn lapps_make_object(state: *mut lua_State, pairs: *const Raw, count: u32) -> Raw;
    pub fn lapps_push(state: *mut lua_State, value: Raw);
    pub fn lapps_raise_for_memory(state: *mut lua_State) -> !;
    pub fn lapps_collect_if_due(state: *mut lua_State);
    pub fn lapps_is_collecting(state: *const lua_State) -> c_int;
}

impl Raw {
    pub const NIL: Self = Self(u64::MAX);

    #[inline(always)]
    pub fn tag(self) -> u32 {
        (self.0 as i64 >> ADDRESS_BITS) as u32
    }

    #[inline(always)]
    pub fn object<T>(self) -> *const T {
        ptr::with_exposed_provenance(self.0 as usize % (1 << ADDRESS_BITS))
    }
}

impl Str {
    /// # Safety
    /// The string must stay alive for `'a`.
    #[inline(always)]
    pub unsafe fn bytes<'a>(string: *const Self) -> &'a [u8] {
        // SAFETY: the caller's promise, and the layout above.
        unsafe { slice::from_raw_parts(string.add(1).cast(), (*string).length as usize) }
    }

    /// If those of two strings differ, they are in the order of the strings.
    ///
    /// # Safety
    /// The string must be alive.
    #[inline(always)]
    pub unsafe fn prefix(string: *const Self) -> u32 {
        // SAFETY: any string but the empty one has four bytes at least.
        unsafe {
            if (*string).length == 0 { 0 } else { u32::from_be_bytes(string.add(1).cast::<[u8; 4]>().read()) }
        }
    }
}
