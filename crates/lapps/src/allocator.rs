//! The allocator of Rust and Lua alike: mimalloc, with a count of each thread's requests.
#![allow(unsafe_code)]

// A sanitizer sees only the blocks of the C library.
#[cfg(system_allocator)]
use std::alloc::System as Inner;
use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;

#[cfg(not(system_allocator))]
use mimalloc::MiMalloc as Inner;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

thread_local! {
    static REQUESTS: Cell<usize> = const { Cell::new(0) };
}

/// How often the calling thread has asked for memory. The tests read it through Lua's FFI, to guard the hot paths.
#[unsafe(no_mangle)]
extern "C" fn lapps_allocations() -> usize {
    REQUESTS.get()
}

/// mimalloc keeps what is freed until its thread next asks for much, which a quiet thread never does.
pub fn release_memory() {
    // SAFETY: any thread may call it at any time.
    unsafe { libmimalloc_sys::mi_collect(true) }
}

#[inline(always)]
fn count_request() {
    REQUESTS.set(REQUESTS.get().wrapping_add(1));
}

struct Counting;

// SAFETY: every call is passed on unchanged. The count allocates nothing and has no destructor.
unsafe impl GlobalAlloc for Counting {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count_request();
        // SAFETY: the caller's promise.
        unsafe { Inner.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count_request();
        // SAFETY: the caller's promise.
        unsafe { Inner.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { Inner.dealloc(block, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, old: Layout, new_bytes: usize) -> *mut u8 {
        count_request();
        // SAFETY: the caller's promise.
        unsafe { Inner.realloc(block, old, new_bytes) }
    }
}
