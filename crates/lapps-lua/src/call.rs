//! Functions that Lua calls through its C API, for hot paths that pass what the FFI cannot: tables and userdata.
//!
//! Every push can run finalizers, which may call any of our functions. Hold no borrow across one.
#![allow(unsafe_code)]

use std::any::Any;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::{ptr, slice};

use mlua::ffi::{self, lua_State};
use mlua::{Function, IntoLua, LightUserData, Lua};

/// How many results were pushed, or the text to raise.
pub type Outcome = Result<c_int, String>;

/// LuaJIT refuses to make much larger tables at once.
const PRESIZED_MAX: usize = 1 << 24;

/// No value is ever at this place of a stack.
const BEYOND_THE_STACK: c_int = 1 << 20;

#[derive(Default)]
struct Attachments(Vec<Rc<dyn Any>>);

/// Gives the address of a value, which stays good until the state has closed and run its last finalizer.
pub fn attach(lua: &Lua, value: Rc<dyn Any>) -> LightUserData {
    let address = LightUserData(Rc::as_ptr(&value).cast_mut().cast());
    let mut attachments = lua.remove_app_data::<Attachments>().unwrap_or_default();
    attachments.0.push(value);
    lua.set_app_data(attachments);
    address
}

/// Unlike mlua's own functions, it raises plain strings, which scripts can concatenate.
pub fn function<F: Fn(&Call) -> Outcome + 'static>(lua: &Lua, body: F) -> mlua::Result<Function> {
    unsafe extern "C-unwind" fn enter<F: Fn(&Call) -> Outcome>(state: *mut lua_State) -> c_int {
        // SAFETY: Lua is running this function in `state`. Its upvalue points to an `F` that is attached to the state.
        let (call, body) =
            unsafe { (Call::new(state), &*ffi::lua_touserdata(state, ffi::lua_upvalueindex(1)).cast::<F>()) };
        match body(&call) {
            // Lua must not take results from below the frame.
            Ok(results) => results.clamp(0, call.top()),
            Err(message) => call.raise(message),
        }
    }

    let address = attach(lua, Rc::new(body));
    // SAFETY: the address is on the stack, and becomes the upvalue.
    unsafe { lua.exec_raw(address, |state| ffi::lua_pushcclosure(state, enter::<F>, 1)) }
}

/// A value that stays in the registry for the life of its state.
#[derive(Clone, Copy)]
pub struct Kept(c_int);

impl Kept {
    pub fn new(lua: &Lua, value: impl IntoLua) -> mlua::Result<Self> {
        Ok(Self(ManuallyDrop::new(lua.create_registry_value(value)?).id()))
    }
}

/// The stack of a call in progress. Nothing pops what a [`Slot`] names, and LuaJIT makes room for each push.
pub struct Call(*mut lua_State, Arguments);

/// How many there are. Nothing pops them.
type Arguments = c_int;

impl Call {
    /// # Safety
    /// `state` must be running a C function that may unwind, for as long as the result is used.
    #[inline]
    pub unsafe fn new(state: *mut lua_State) -> Self {
        // SAFETY: the caller's promise.
        Self(state, unsafe { ffi::lua_gettop(state) })
    }

    #[inline]
    pub fn state(&self) -> *mut lua_State {
        self.0
    }

    /// From 1. One that was not passed reads as nil.
    #[inline]
    pub fn argument(&self, number: u8) -> Slot<'_> {
        let index = if (1..=self.1).contains(&number.into()) { number.into() } else { BEYOND_THE_STACK };
        Slot { state: self.0, index, lifetime: PhantomData }
    }

    #[inline]
    pub fn push_nil(&self) {
        // SAFETY: a push is always valid during a call.
        unsafe { ffi::lua_pushnil(self.0) }
    }

    #[inline]
    pub fn push_boolean(&self, value: bool) {
        // SAFETY: as above.
        unsafe { ffi::lua_pushboolean(self.0, value.into()) }
    }

    #[inline]
    pub fn push_number(&self, number: f64) {
        // SAFETY: as above. LuaJIT makes a NaN canonical here, so no payload can pose as a pointer.
        unsafe { ffi::lua_pushnumber(self.0, number) }
    }

    #[inline]
    pub fn push_string(&self, bytes: &[u8]) {
        // SAFETY: as above, and the pointer and length are a slice's.
        unsafe { ffi::lua_pushlstring_(self.0, bytes.as_ptr().cast(), bytes.len()) }
    }

    /// Pushes one table, a sequence.
    pub fn push_strings<'a>(&self, strings: impl Iterator<Item = &'a [u8]>) {
        // SAFETY: the new table is below each string, which its store pops.
        unsafe {
            ffi::lua_createtable(self.0, strings.size_hint().0.min(PRESIZED_MAX) as c_int, 0);
            for (position, string) in (1..).zip(strings) {
                self.push_string(string);
                ffi::lua_rawseti_(self.0, -2, position);
            }
        }
    }

    /// Pushes one table, of about `count` members. `push` gives it the value of each.
    #[inline]
    pub fn push_record<'a, T>(
        &self,
        count: usize,
        members: impl Iterator<Item = (&'a [u8], T)>,
        mut push: impl FnMut(T),
    ) {
        // SAFETY: `table` is the new table, and each store pops exactly the key and the value above it.
        unsafe {
            ffi::lua_createtable(self.0, 0, count.min(PRESIZED_MAX) as c_int);
            let table = self.top();
            for (key, member) in members {
                self.push_string(key);
                push(member);
                ffi::lua_settop(self.0, table + 2);
                ffi::lua_rawset(self.0, table);
            }
        }
    }

    /// Calls a Lua function with one argument, and lends its first result.
    pub fn with_result_of<T>(&self, function: Kept, argument: Slot, read: impl FnOnce(Slot) -> T) -> T {
        // SAFETY: the slot is on this stack, and the call replaces the two values that are pushed by one.
        unsafe {
            ffi::lua_rawgeti_(self.0, ffi::LUA_REGISTRYINDEX, function.0);
            ffi::lua_pushvalue(self.0, argument.index);
            ffi::lua_call(self.0, 1, 1);
        }
        let index = self.top();
        let result = read(Slot { state: self.0, index, lifetime: PhantomData });
        // SAFETY: it pops the result, whose slot cannot outlive `read`, and whatever that has pushed.
        unsafe { ffi::lua_settop(self.0, index - 1) };
        result
    }

    #[inline]
    fn top(&self) -> c_int {
        // SAFETY: it only reads the state.
        unsafe { ffi::lua_gettop(self.0) }
    }

    /// Puts the caller's file and line in front, as Lua's own functions do.
    #[cold]
    fn raise(&self, message: String) -> ! {
        // SAFETY: it pushes a string.
        unsafe { ffi::luaL_where(self.0, 1) };
        self.push_string(message.as_bytes());
        drop(message);
        // SAFETY: two strings are on top, and the running function may unwind.
        unsafe {
            ffi::lua_concat(self.0, 2);
            ffi::lua_error(self.0)
        }
    }
}

/// A place on the stack, whose value stays there for `'a`.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    state: *mut lua_State,
    /// Positive, which LuaJIT takes even beyond the top.
    index: c_int,
    lifetime: PhantomData<&'a Call>,
}

pub enum Content<'a> {
    Nil,
    Boolean(bool),
    Number(f64),
    String(&'a [u8]),
    Table(TableSlot<'a>),
    /// A function or a coroutine.
    Code,
    /// Userdata or cdata.
    Data,
}

impl<'a> Slot<'a> {
    #[inline]
    pub fn content(self) -> Content<'a> {
        let Self { state, index, .. } = self;
        // SAFETY: each value is read as its own type, so none is converted. The slot keeps a string alive for `'a`.
        unsafe {
            match ffi::lua_type(state, index) {
                ffi::LUA_TNONE | ffi::LUA_TNIL => Content::Nil,
                ffi::LUA_TBOOLEAN => Content::Boolean(ffi::lua_toboolean(state, index) != 0),
                ffi::LUA_TNUMBER => Content::Number(ffi::lua_tonumber(state, index)),
                ffi::LUA_TSTRING => Content::String(string_at(state, index)),
                ffi::LUA_TTABLE => Content::Table(TableSlot(self)),
                ffi::LUA_TFUNCTION | ffi::LUA_TTHREAD => Content::Code,
                _ => Content::Data,
            }
        }
    }

    /// The index is positive.
    #[inline]
    pub fn place(self) -> (*mut lua_State, c_int) {
        (self.state, self.index)
    }

    /// It tells a table, a function or a coroutine from all others that exist. For most other values it is 0.
    #[inline]
    pub fn address(self) -> usize {
        // SAFETY: a slot names a valid index of a live state, and the pointer is only used as a number.
        unsafe { mlua_sys::lua_topointer(self.state, self.index) }.addr()
    }

    #[inline]
    pub fn is_true(self) -> bool {
        matches!(self.content(), Content::Boolean(true))
    }

    /// A number, or a string that `tonumber` takes.
    #[inline]
    pub fn number(self) -> Option<f64> {
        let Self { state, index, .. } = self;
        // SAFETY: both calls only read the slot.
        unsafe { (ffi::lua_isnumber(state, index) != 0).then(|| ffi::lua_tonumber(state, index)) }
    }

    /// Lends a string, or a number as `tostring` writes it.
    #[inline]
    pub fn with_string<T>(self, read: impl FnOnce(&[u8]) -> T) -> Option<T> {
        match self.content() {
            Content::String(bytes) => Some(read(bytes)),
            // SAFETY: the conversion is of a copy, which is popped at once, so the bytes are copied too.
            Content::Number(_) => Some(read(&unsafe {
                ffi::lua_pushvalue(self.state, self.index);
                let bytes = string_at(self.state, -1).to_vec();
                ffi::lua_pop(self.state, 1);
                bytes
            })),
            _ => None,
        }
    }

    /// The block of a full userdata of this size, or null.
    #[inline]
    pub fn userdata(self, size: usize) -> *mut u8 {
        // SAFETY: both calls only read the slot. The length of a light userdata is 0.
        unsafe {
            let block = ffi::lua_touserdata(self.state, self.index);
            let fits = !block.is_null() && ffi::lua_objlen(self.state, self.index) == size;
            if fits { block.cast() } else { ptr::null_mut() }
        }
    }

    /// Whether it is the light userdata whose address is 0.
    pub fn is_null(self) -> bool {
        // SAFETY: both calls only read the slot.
        unsafe {
            ffi::lua_type(self.state, self.index) == ffi::LUA_TLIGHTUSERDATA
                && ffi::lua_touserdata(self.state, self.index).is_null()
        }
    }

    /// For messages, with an article.
    pub fn describe(self) -> &'static str {
        match self.content() {
            Content::Nil => "nil",
            Content::Boolean(_) => "a boolean",
            Content::Number(_) => "a number",
            Content::String(_) => "a string",
            Content::Table(_) => "a table",
            Content::Code => "a function or coroutine",
            Content::Data => "userdata or cdata",
        }
    }
}

#[derive(Clone, Copy)]
pub struct TableSlot<'a>(Slot<'a>);

impl TableSlot<'_> {
    /// As `#` has it.
    #[inline]
    pub fn length(self) -> usize {
        // SAFETY: it only reads the slot.
        unsafe { ffi::lua_objlen(self.0.state, self.0.index) }
    }

    /// Makes the last `count` values that were pushed its first items. They stay on the stack.
    #[inline]
    pub fn take_items(self, call: &Call, count: usize) {
        let (Slot { state, index, .. }, top) = (self.0, call.top());
        let count = c_int::try_from(count).unwrap_or(c_int::MAX).min(top);
        for position in 1..=count {
            // SAFETY: the slot is a table, and the store pops exactly the copy.
            unsafe {
                ffi::lua_pushvalue(state, top - count + position);
                ffi::lua_rawseti_(state, index, position);
            }
        }
    }

    #[inline]
    pub fn has_field(self, name: &[u8]) -> bool {
        let Slot { state, index, .. } = self.0;
        // SAFETY: the slot is a table. The lookup replaces the key by a value, which is popped.
        unsafe {
            ffi::lua_pushlstring_(state, name.as_ptr().cast(), name.len());
            let kind = ffi::lua_rawget(state, index);
            ffi::lua_pop(state, 1);
            kind != ffi::LUA_TNIL
        }
    }

    pub fn has_metatable(self, metatable: Kept) -> bool {
        let Slot { state, index, .. } = self.0;
        // SAFETY: it pops the two values that it has pushed.
        unsafe {
            ffi::lua_getmetatable(state, index) != 0 && {
                ffi::lua_rawgeti_(state, ffi::LUA_REGISTRYINDEX, metatable.0);
                let is_same = ffi::lua_rawequal(state, -1, -2) != 0;
                ffi::lua_pop(state, 2);
                is_same
            }
        }
    }

    /// Visits each key and value, as `next` does.
    #[inline]
    pub fn pairs<E>(self, mut visit: impl FnMut(Slot, Slot) -> Result<(), E>) -> Result<(), E> {
        let Slot { state, index: table, .. } = self.0;
        let slot = |index| Slot { state, index, lifetime: PhantomData };
        // SAFETY: `table` is a table, and the key is on top at each `lua_next`. The slots do not outlive the visit,
        // and only what lies above the first top is popped.
        unsafe {
            let top = ffi::lua_gettop(state);
            ffi::lua_pushnil(state);
            while ffi::lua_next(state, table) != 0 {
                visit(slot(top + 1), slot(top + 2)).inspect_err(|_| ffi::lua_settop(state, top))?;
                ffi::lua_settop(state, top + 1);
            }
        }
        Ok(())
    }
}

/// # Safety
/// The slot must hold a string or a number, and keep it for `'a`.
#[inline]
unsafe fn string_at<'a>(state: *mut lua_State, index: c_int) -> &'a [u8] {
    let mut length = 0;
    // SAFETY: for those types Lua returns the string's bytes, and sets their length.
    unsafe { slice::from_raw_parts(ffi::lua_tolstring(state, index, &mut length).cast(), length) }
}
