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

/// LuaJIT keeps 47 bits of a pointer, and does not check what an allocator gives it. On x86-64 Linux maps nothing higher
/// unasked. On arm64 it does, whenever it passes over the low address that mimalloc suggests.
const ADDRESS_LIMIT: Option<usize> = if cfg!(target_arch = "x86_64") { None } else { Some(1 << 47) };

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
        // If LuaJIT refuses its first block as too high, mlua falls back on an allocator whose blocks we cannot free.
        lua.set_memory_limit(0)
            .map_err(|_| mlua::Error::runtime("there is no memory that LuaJIT can address"))?;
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
    // SAFETY: the caller's promise.
    unsafe { resize_below(ADDRESS_LIMIT, block.cast(), old, new).cast() }
}

/// # Safety
/// As for [`resize`].
#[inline(always)]
unsafe fn resize_below(limit: Option<usize>, block: *mut u8, old: usize, new: usize) -> *mut u8 {
    let Ok(wanted) = Layout::from_size_align(new, ffi::SYS_MIN_ALIGN) else {
        return ptr::null_mut();
    };
    // SAFETY: a block was made with `present`, and none is asked for with no bytes.
    unsafe {
        let present = Layout::from_size_align_unchecked(old, ffi::SYS_MIN_ALIGN);
        let moved = match (block.is_null(), new, limit) {
            (true, 0, _) => return ptr::null_mut(),
            (true, ..) => return allocate_below(limit, wanted),
            (false, 0, _) => {
                alloc::dealloc(block, present);
                return ptr::null_mut();
            }
            (false, _, None) => alloc::realloc(block, present, new),
            // `realloc` would have freed the old block by the time the new one can be judged.
            (false, _, Some(_)) => {
                let moved = allocate_below(limit, wanted);
                if !moved.is_null() {
                    moved.copy_from_nonoverlapping(block, old.min(new));
                    alloc::dealloc(block, present);
                }
                moved
            }
        };
        // The collector shrinks blocks where LuaJIT cannot raise, and would crash without a word.
        if moved.is_null() && new <= old { alloc::handle_alloc_error(wanted) } else { moved }
    }
}

/// # Safety
/// `layout` must have some bytes.
#[inline(always)]
unsafe fn allocate_below(limit: Option<usize>, layout: Layout) -> *mut u8 {
    // SAFETY: the caller's promise, and only the block that was just made is freed.
    unsafe {
        let block = alloc::alloc(layout);
        if limit.is_some_and(|limit| !block.is_null() && block.addr() + layout.size() > limit) {
            alloc::dealloc(block, layout);
            return ptr::null_mut();
        }
        block
    }
}

#[cfg(test)]
mod tests {
    use std::slice;

    use super::*;

    #[test]
    fn a_block_past_the_limit_is_refused_and_the_old_one_stays() {
        let (nowhere, anywhere) = (Some(4096), Some(usize::MAX));
        // SAFETY: each block is passed with its size, and is read only where it has been written.
        unsafe {
            assert!(resize_below(nowhere, ptr::null_mut(), 0, 64).is_null());
            let block = resize_below(anywhere, ptr::null_mut(), 0, 64);
            block.write_bytes(7, 64);
            assert!(resize_below(nowhere, block, 64, 1 << 20).is_null());
            let grown = resize_below(anywhere, block, 64, 1 << 20);
            assert_eq!(slice::from_raw_parts(grown, 64), [7; 64]);
            let shrunk = resize_below(anywhere, grown, 1 << 20, 16);
            assert_eq!(slice::from_raw_parts(shrunk, 16), [7; 16]);
            assert!(resize_below(nowhere, shrunk, 16, 0).is_null());
        }
    }
}
