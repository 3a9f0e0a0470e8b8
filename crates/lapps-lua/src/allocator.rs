//! Gives a Lua state an allocator of ours.
//!
//! mlua's ends the process when the system has no memory, where ours lets Lua raise an error. And an application's
//! guard would have to call it through a pointer, which costs over 5% of the row `burst-500`.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ffi::c_void;
use std::ptr;
use std::rc::Rc;

use mlua::Lua;
use mlua::ffi::{self, lua_Alloc, lua_State};

/// It keeps its state open, and gives that its own allocator back before mlua closes it.
pub struct Allocator<D> {
    state: *mut lua_State,
    original: (lua_Alloc, *mut c_void),
    data: Rc<D>,
    _lua: Lua,
}

impl Allocator<()> {
    pub fn unlimited(lua: &Lua) -> mlua::Result<Self> {
        // SAFETY: `resize` has no use for the data.
        unsafe { Self::install(lua, resize, ()) }
    }
}

impl<D> Allocator<D> {
    /// # Safety
    /// `function` must leave the work to [`resize`], and take its data for a shared reference to a `D`.
    pub unsafe fn install(lua: &Lua, function: lua_Alloc, data: D) -> mlua::Result<Self> {
        let (state, data, mut original_data) = (main_thread(lua)?, Rc::new(data), ptr::null_mut());
        // SAFETY: the state is open, and the data stay in place until the original allocator is back.
        let original = unsafe {
            let original = (ffi::lua_getallocf(state, &mut original_data), original_data);
            ffi::lua_setallocf(state, function, Rc::as_ptr(&data).cast_mut().cast());
            original
        };
        Ok(Self { state, original, data, _lua: lua.clone() })
    }

    #[inline]
    pub fn data(&self) -> &D {
        &self.data
    }
}

impl<D> Drop for Allocator<D> {
    fn drop(&mut self) {
        // SAFETY: `_lua` keeps the state open, and either allocator can free the other's blocks.
        unsafe { ffi::lua_setallocf(self.state, self.original.0, self.original.1) };
    }
}

/// It lives as long as the state. Lua must not be running.
pub fn main_thread(lua: &Lua) -> mlua::Result<*mut lua_State> {
    let mut state = ptr::null_mut();
    // SAFETY: the closure leaves the stack alone.
    unsafe { lua.exec_raw::<()>((), |main| state = main)? };
    Ok(state)
}

/// Takes blocks from Rust's allocator, with the alignment that mlua gives them.
///
/// # Safety
/// `block` must be null, or one of the state's with `old` bytes.
#[inline(always)]
pub unsafe extern "C" fn resize(_: *mut c_void, block: *mut c_void, old: usize, new: usize) -> *mut c_void {
    let (block, Ok(wanted)) = (block.cast::<u8>(), Layout::from_size_align(new, ffi::SYS_MIN_ALIGN)) else {
        return ptr::null_mut();
    };
    // SAFETY: a block was made with `present`, and none is asked for with no bytes.
    unsafe {
        let present = Layout::from_size_align_unchecked(old, ffi::SYS_MIN_ALIGN);
        match (block.is_null(), new) {
            (true, 0) => ptr::null_mut(),
            (true, _) => alloc::alloc(wanted).cast(),
            (false, 0) => {
                alloc::dealloc(block, present);
                ptr::null_mut()
            }
            (false, _) => match alloc::realloc(block, present, new) {
                // The collector shrinks blocks where LuaJIT cannot raise, and would crash without a word.
                moved if moved.is_null() && new <= old => alloc::handle_alloc_error(wanted),
                moved => moved.cast(),
            },
        }
    }
}
