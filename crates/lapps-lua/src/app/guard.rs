//! Raises an error in a script that is past its time or its memory.
//!
//! Both arm a debug hook: the watchdog through a signal, and the allocator directly. The hook raises only in the
//! script's own code, so the prelude is never left halfway. It also takes the samples of a profile.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::sync::Arc;
use std::time::Duration;
use std::{mem, ptr};

use mlua::ffi::{self, lua_Debug, lua_State};
use mlua::{Function, Lua};

use super::interrupt::ON_SIGNAL;
use super::profile;
use super::script::Script;
use super::stopwatch::Stopwatch;
use crate::allocator::{self, Allocator};
use crate::call;
use crate::prelude::SOURCE_PREFIX;

thread_local! {
    /// The state that runs on this thread, for the signal handler.
    static RUNNING: Cell<*mut lua_State> = const { Cell::new(ptr::null_mut()) };
    static IS_SAMPLE_DUE: Cell<bool> = const { Cell::new(false) };
}

const PROFILED_FRAMES_MAX: c_int = 128;

/// A state that keeps this many times its limit is near the size at which allocations fail.
const HOPELESS_FACTOR: f64 = 1.5;

/// It keeps its state open.
pub struct Guard(Allocator<Limits>);

/// The allocator's data, which is also how the hook finds it.
struct Limits {
    state: *mut lua_State,
    stopwatch: Arc<Stopwatch>,
    handler_timeout: Duration,
    /// For live data. With garbage the state may take twice as much, and then allocations fail.
    memory_limit: usize,
    used_bytes: Cell<usize>,
    /// Where to collect, and to look at what is left.
    next_look_bytes: Cell<usize>,
    needs_a_look: Cell<bool>,
    /// Some code has failed for want of memory since [`hopelessness`] was last called.
    has_run_out: Cell<bool>,
}

impl Guard {
    pub fn install(lua: &Lua, stopwatch: Arc<Stopwatch>, script: &Script) -> mlua::Result<Self> {
        ON_SIGNAL.set(on_signal);
        profile::include_this_thread();
        let limits = Limits {
            state: allocator::main_thread(lua)?,
            stopwatch,
            handler_timeout: script.handler_timeout.unwrap_or_default(),
            memory_limit: script.memory_limit,
            used_bytes: Cell::new(lua.used_memory()),
            next_look_bytes: Cell::new(script.memory_limit),
            needs_a_look: Cell::new(false),
            has_run_out: Cell::new(false),
        };
        // SAFETY: `allocate` ends in `resize`, and takes its data for limits.
        let guard = Self(unsafe { Allocator::install(lua, allocate, limits)? });
        // SAFETY: the guard keeps the state open, and detaches the probe as it is dropped.
        unsafe { guard.0.data().stopwatch.collector.attach(guard.0.data().state) };
        Ok(guard)
    }

    /// Lets the watchdog reach the state while `run` does.
    pub fn during<T>(&self, run: impl FnOnce() -> T) -> T {
        RUNNING.set(self.0.data().state);
        let result = run();
        RUNNING.set(ptr::null_mut());
        self.0.data().stopwatch.stop();
        result
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.0.data().stopwatch.collector.detach();
        // SAFETY: the allocator keeps the state open.
        unsafe { ffi::lua_sethook(self.0.data().state, None, 0, 0) };
    }
}

/// A Lua function for after a failure. It tells whether the state has run out of memory, and stays far over its limit.
pub fn hopelessness(lua: &Lua) -> mlua::Result<Function> {
    call::function(lua, |call| {
        // SAFETY: Lua is running a function in this state.
        call.push_boolean(unsafe {
            Limits::of(call.state()).is_some_and(|limits| {
                limits.has_run_out.take()
                    && limits.collect(call.state()) as f64 > limits.memory_limit as f64 * HOPELESS_FACTOR
            })
        });
        Ok(1)
    })
}

impl Limits {
    /// # Safety
    /// `state` must be open, and the result is good only for the call that Lua is making.
    unsafe fn of<'a>(state: *mut lua_State) -> Option<&'a Self> {
        let mut data = ptr::null_mut();
        // SAFETY: while `allocate` is the allocator, its data are the limits.
        unsafe {
            let is_ours = ptr::fn_addr_eq(ffi::lua_getallocf(state, &mut data), allocate as ffi::lua_Alloc);
            is_ours.then(|| &*data.cast())
        }
    }

    /// # Safety
    /// Lua must be running a function or a hook in `state`.
    unsafe fn collect(&self, state: *mut lua_State) -> usize {
        // SAFETY: both may collect.
        unsafe { ffi::lua_gc(state, ffi::LUA_GCCOLLECT, 0) };
        // With some room, or a state near its limit would do nothing but collect.
        let next = self.used_bytes.get() + self.memory_limit / 8;
        self.next_look_bytes.set(next.clamp(self.memory_limit, self.memory_limit * 2));
        self.needs_a_look.set(false);
        self.used_bytes.get()
    }

    /// Returns whether the state may grow to this size.
    #[cold]
    fn grow_crowded(&self, bytes: usize) -> bool {
        if !self.needs_a_look.replace(true) {
            // SAFETY: the state is open, as it is allocating.
            unsafe { arm(self.state) };
        }
        self.has_run_out.set(self.has_run_out.get() || bytes > self.memory_limit * 2);
        bytes <= self.memory_limit * 2
    }

    fn lateness(&self) -> String {
        let what = if self.stopwatch.has_loaded() { "" } else { " at load" };
        let seconds = self.stopwatch.limit(self.handler_timeout).as_secs_f64();
        format!("computed for over {seconds} s{what} without waiting (`handler_timeout`)")
    }
}

unsafe extern "C" fn allocate(data: *mut c_void, block: *mut c_void, old: usize, new: usize) -> *mut c_void {
    // SAFETY: `install` gave the limits as the data.
    let limits = unsafe { &*data.cast::<Limits>() };
    let bytes = limits.used_bytes.get().wrapping_add(new).wrapping_sub(old);
    if bytes > limits.next_look_bytes.get() && new > old && !limits.grow_crowded(bytes) {
        return ptr::null_mut();
    }
    // SAFETY: these are Lua's arguments.
    let block = unsafe { allocator::resize(data, block, old, new) };
    if !block.is_null() || new == 0 {
        limits.used_bytes.set(bytes);
    } else {
        limits.has_run_out.set(true);
    }
    block
}

/// # Safety
/// `state` must be open, and belong to this thread.
unsafe fn arm(state: *mut lua_State) {
    // SAFETY: LuaJIT allows this call at any instruction, also from a signal handler.
    unsafe { ffi::lua_sethook(state, Some(hook), ffi::LUA_MASKCOUNT, 1) };
}

/// Runs before every instruction while it is armed. For late code it stays so, and no `pcall` gets past it.
unsafe extern "C-unwind" fn hook(state: *mut lua_State, frame: *mut lua_Debug) {
    // SAFETY: Lua is running a hook in `state`, which may collect, push and raise. "S" sets `source` to a C string.
    unsafe {
        if IS_SAMPLE_DUE.take() {
            profile::add_sample(&frames(state));
        }
        let is_due = |limits: &&Limits| limits.stopwatch.is_condemned() || limits.needs_a_look.get();
        let Some(limits) = Limits::of(state).filter(is_due) else {
            ffi::lua_sethook(state, None, 0, 0);
            return;
        };
        ffi::lua_getinfo(state, c"S".as_ptr(), frame);
        if CStr::from_ptr((*frame).source).to_bytes().starts_with(SOURCE_PREFIX.as_bytes()) {
            return;
        }
        let message = if limits.stopwatch.is_condemned() {
            limits.lateness()
        } else if limits.collect(state) > limits.memory_limit {
            limits.has_run_out.set(true);
            format!("not enough memory: Lua holds over {} bytes (`memory_limit`)", limits.memory_limit)
        } else {
            return;
        };
        ffi::luaL_where(state, 0);
        ffi::lua_pushlstring_(state, message.as_ptr().cast(), message.len());
        drop(message);
        ffi::lua_concat(state, 2);
        ffi::lua_error(state);
    }
}

/// The script's frames, the innermost first. That one has its current line, and the others their first.
///
/// # Safety
/// Lua must be running a hook in `state`.
unsafe fn frames(state: *mut lua_State) -> Vec<String> {
    let mut frames = Vec::new();
    // SAFETY: zeroes are a valid record, and "S" sets `source` to a C string, as "n" does `name` unless it is null.
    unsafe {
        let mut frame: lua_Debug = mem::zeroed();
        for level in 0..PROFILED_FRAMES_MAX {
            if ffi::lua_getstack(state, level, &mut frame) == 0 {
                break;
            }
            ffi::lua_getinfo(state, c"Snl".as_ptr(), &mut frame);
            let source = CStr::from_ptr(frame.source).to_string_lossy();
            let Some(file) = source.strip_prefix('@') else { continue };
            let name = (!frame.name.is_null()).then(|| CStr::from_ptr(frame.name).to_string_lossy());
            let line = if frames.is_empty() { frame.currentline } else { frame.linedefined };
            frames.push(format!("{} ({file}:{line})", name.as_deref().unwrap_or("function")));
        }
    }
    frames
}

fn on_signal() {
    let state = RUNNING.get();
    if !state.is_null() {
        IS_SAMPLE_DUE.set(profile::is_running());
        // SAFETY: `Guard::during` names a state only while this thread runs it.
        unsafe { arm(state) };
    }
}
