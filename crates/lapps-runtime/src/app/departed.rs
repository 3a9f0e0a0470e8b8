//! A client that leaves while a handler waits with much of its data still counts as a connection.
//!
//! Other handlers do not keep a place, or one that never returns would fill the server in time.

use std::collections::HashMap;

use crate::process::Admission;

const LARGE_INPUT_BYTES: usize = 64 << 10;

/// By the handle of each waiting handler that has a large input: its version, and the place of a client that has left.
#[derive(Default)]
pub struct Departed(HashMap<u64, (u32, Option<Admission>)>);

impl Departed {
    /// For a handler that waits.
    #[inline]
    pub fn note_input(&mut self, handle: u64, version: u32, bytes: usize) {
        if bytes >= LARGE_INPUT_BYTES {
            self.0.insert(handle, (version, None));
        }
    }

    pub fn note_leaving(&mut self, handle: u64, admission: &Admission) {
        self.0.get_mut(&handle).into_iter().for_each(|(_, place)| *place = Some(admission.prolong()));
    }

    #[inline]
    pub fn end_handler(&mut self, handle: u64) {
        if !self.0.is_empty() {
            self.0.remove(&handle);
        }
    }

    pub fn end_all_of(&mut self, version: u32) {
        self.0.retain(|_, (owner, _)| *owner != version);
    }
}
