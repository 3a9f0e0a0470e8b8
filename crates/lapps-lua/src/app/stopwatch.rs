//! What a state tells the watchdog about the code that it runs.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use crate::internals::CollectorProbe;

/// Loading may build tables that a handler would not.
const LOADING_FACTOR: u32 = 10;

/// A shorter copy takes too little time to matter.
const LONG_COPY_BYTES: usize = 16 << 20;

/// What a copy into new memory takes at worst, on a crowded machine.
const COPY_NANOS_PER_BYTE: u64 = 10;

/// Only the state's thread changes `lap` and `copied`.
#[derive(Default)]
pub struct Stopwatch {
    /// Grows with every event. It is odd while Lua runs.
    lap: AtomicU64,
    condemned_lap: AtomicU64,
    has_loaded: AtomicBool,
    /// A lap, and the bytes of the long copies that the server has made in it.
    copied: (AtomicU64, AtomicU64),
    pub collector: CollectorProbe,
}

impl Stopwatch {
    #[inline(always)]
    pub fn stop(&self) {
        self.lap.store((self.lap.load(Relaxed) + 1) & !1, Relaxed);
    }

    /// After [`Self::stop`].
    #[inline(always)]
    pub fn start(&self) {
        self.lap.store(self.lap.load(Relaxed) + 1, Relaxed);
    }

    /// `None` while Lua does not run.
    pub fn lap(&self) -> Option<u64> {
        Some(self.lap.load(Relaxed)).filter(|lap| lap % 2 == 1)
    }

    /// The server is about to copy this much for the running code, which is not to pay for that.
    #[inline(always)]
    pub fn excuse_copy(&self, bytes: usize) {
        if bytes >= LONG_COPY_BYTES {
            self.add_copy(bytes);
        }
    }

    pub fn copying_time(&self, lap: u64) -> Duration {
        let bytes = if self.copied.0.load(Relaxed) == lap { self.copied.1.load(Relaxed) } else { 0 };
        Duration::from_nanos(bytes.saturating_mul(COPY_NANOS_PER_BYTE))
    }

    pub fn finish_loading(&self) {
        self.has_loaded.store(true, Relaxed);
    }

    pub fn has_loaded(&self) -> bool {
        self.has_loaded.load(Relaxed)
    }

    /// What the running code may take, where a handler may take `handler_timeout`.
    pub fn limit(&self, handler_timeout: Duration) -> Duration {
        handler_timeout.saturating_mul(if self.has_loaded() { 1 } else { LOADING_FACTOR })
    }

    pub fn condemn(&self, lap: u64) {
        self.condemned_lap.store(lap, Relaxed);
    }

    pub fn is_condemned(&self) -> bool {
        self.lap() == Some(self.condemned_lap.load(Relaxed))
    }

    #[cold]
    fn add_copy(&self, bytes: usize) {
        let lap = self.lap.load(Relaxed);
        let earlier = if self.copied.0.swap(lap, Relaxed) == lap { self.copied.1.load(Relaxed) } else { 0 };
        self.copied.1.store(earlier + bytes as u64, Relaxed);
    }
}
