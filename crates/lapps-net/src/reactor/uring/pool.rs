//! The buffers that the kernel receives into, and the ring through which it gets them.
#![allow(unsafe_code)]

use std::io;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU16, Ordering};

use io_uring::types::BufRingEntry;
use rustix::mm::{self, Advice, MapFlags, ProtFlags};

/// Holds the largest TLS record. An odd number of cache lines, so that the buffers start in different cache sets.
pub const BUFFER_BYTES: usize = 263 * 64;
pub const BUFFERS_MAX: u16 = 512;
const BUFFERS_AT_FIRST: u16 = 32;

const RING_BYTES: usize = BUFFERS_MAX as usize * size_of::<BufRingEntry>();
const MAPPED_BYTES: usize = RING_BYTES + BUFFERS_MAX as usize * BUFFER_BYTES;

/// One mapping: the ring, then the buffers. Only the pages that have received something take memory.
pub struct Pool {
    base: *mut u8,
    tail: u16,
    in_use: u16,
    /// Which buffers the kernel has handed back.
    filled: [bool; BUFFERS_MAX as usize],
}

impl Pool {
    pub fn new() -> io::Result<Self> {
        // SAFETY: a new private mapping aliases nothing, and the advice does not change its contents.
        let base = unsafe {
            let base = mm::mmap_anonymous(
                null_mut(),
                MAPPED_BYTES,
                ProtFlags::READ | ProtFlags::WRITE,
                MapFlags::PRIVATE,
            )?;
            // This fails on a kernel without huge pages, which is as good.
            let _ = mm::madvise(base, MAPPED_BYTES, Advice::LinuxNoHugepage);
            base
        };
        let mut pool = Self { base: base.cast(), tail: 0, in_use: 0, filled: [false; _] };
        pool.grow();
        Ok(pool)
    }

    pub(super) fn ring_address(&self) -> u64 {
        self.base as u64
    }

    /// Doubles the number of buffers, up to the limit.
    pub fn grow(&mut self) {
        let target = (self.in_use * 2).clamp(BUFFERS_AT_FIRST, BUFFERS_MAX);
        (self.in_use..target).for_each(|buffer| self.provide(buffer));
        self.in_use = target;
    }

    /// Grows until it has this many buffers, or its limit.
    pub(super) fn grow_to(&mut self, count: usize) {
        while usize::from(self.in_use) < count.min(BUFFERS_MAX.into()) {
            self.grow();
        }
    }

    pub(super) fn mark_filled(&mut self, buffer: u16) {
        self.filled[usize::from(buffer)] = true;
    }

    /// Copies out the start of a filled buffer, and returns the buffer to the kernel.
    pub fn empty_into(&mut self, buffer: u16, into: &mut [u8]) {
        assert!(std::mem::take(&mut self.filled[usize::from(buffer)]) && into.len() <= BUFFER_BYTES);
        // SAFETY: the assertion keeps the range inside one buffer, which the kernel has handed back and does not
        // touch before `provide`. Mapped memory is initialised.
        into.copy_from_slice(unsafe { std::slice::from_raw_parts(self.address(buffer), into.len()) });
        self.provide(buffer);
    }

    fn address(&self, buffer: u16) -> *mut u8 {
        self.base.wrapping_add(RING_BYTES + usize::from(buffer) * BUFFER_BYTES)
    }

    fn provide(&mut self, buffer: u16) {
        let entries = self.base.cast::<BufRingEntry>();
        // SAFETY: the index is inside the ring. The ring has an entry for every buffer, so the kernel is done with
        // the one at the tail; and it looks at the ring only while this thread is in a system call.
        let entry = unsafe { &mut *entries.add(usize::from(self.tail % BUFFERS_MAX)) };
        entry.set_addr(self.address(buffer) as u64);
        entry.set_len(BUFFER_BYTES as u32);
        entry.set_bid(buffer);
        self.tail = self.tail.wrapping_add(1);
        // SAFETY: `entries` is the start of the ring, whose tail is an aligned u16 inside the first entry.
        unsafe { AtomicU16::from_ptr(BufRingEntry::tail(entries).cast_mut()) }
            .store(self.tail, Ordering::Release);
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // SAFETY: this is the mapping of `new`, and no reference into it is left.
        let _ = unsafe { mm::munmap(self.base.cast(), MAPPED_BYTES) };
    }
}
