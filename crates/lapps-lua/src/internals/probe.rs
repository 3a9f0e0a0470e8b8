//! Reads what the collector of another thread is doing.

use std::sync::{Mutex, PoisonError};

use mlua::ffi::lua_State;

use super::raw::lapps_is_collecting;

/// Lets another thread see whether a state's collector is running.
#[derive(Default)]
pub struct CollectorProbe(Mutex<Option<Probed>>);

struct Probed(*const lua_State);

// SAFETY: all that is done with the pointer is the read of one word, which LuaJIT keeps for profilers to read.
unsafe impl Send for Probed {}

impl CollectorProbe {
    /// # Safety
    /// The state must stay open until [`Self::detach`].
    pub unsafe fn attach(&self, state: *const lua_State) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(Probed(state));
    }

    pub fn detach(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    pub fn is_collecting(&self) -> bool {
        let probed = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the lock keeps the state from being detached, and so from being closed.
        probed.as_ref().is_some_and(|Probed(state)| unsafe { lapps_is_collecting(*state) != 0 })
    }
}
