//! The loop's clock, and one deadline per connection.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// A handler that blocks the loop is not the peers' fault, so the clock counts at most this much of it.
const STALL_COUNTED_MAX: Duration = Duration::from_secs(1);

const SLOT_BITS: u32 = 22;

/// About 139 years: what is left of 64 bits beside the slot.
const DEADLINE_MS_MAX: u64 = u64::MAX >> SLOT_BITS;

pub struct Clock {
    read_at: Instant,
    elapsed: Duration,
    now_ms: u64,
}

impl Clock {
    pub fn new(now: Instant) -> Self {
        Self { read_at: now, elapsed: Duration::ZERO, now_ms: 0 }
    }

    #[inline]
    pub fn now_ms(&self) -> u64 {
        self.now_ms
    }

    #[inline]
    pub fn read_at(&self) -> Instant {
        self.read_at
    }

    pub fn count_work(&mut self, now: Instant) {
        self.advance(now, STALL_COUNTED_MAX);
    }

    pub fn count_wait(&mut self, now: Instant) {
        self.advance(now, Duration::MAX);
    }

    fn advance(&mut self, now: Instant, most: Duration) {
        self.elapsed += (now - self.read_at).min(most);
        (self.read_at, self.now_ms) = (now, self.elapsed.as_millis() as u64);
    }
}

/// A place in [`Timers`]. The default is none.
#[derive(Default)]
pub struct Timer(u64);

/// Deadlines in order, packed with their slots into eight bytes each.
#[derive(Default)]
pub struct Timers(BTreeSet<u64>);

impl Timers {
    pub fn set(&mut self, timer: &mut Timer, slot: u32, deadline_ms: Option<u64>) {
        self.0.remove(&timer.0);
        timer.0 = deadline_ms.map_or(0, |ms| ms.clamp(1, DEADLINE_MS_MAX) << SLOT_BITS | u64::from(slot));
        if timer.0 != 0 {
            self.0.insert(timer.0);
        }
    }

    pub fn first_ms(&self) -> Option<u64> {
        self.0.first().map(|packed| packed >> SLOT_BITS)
    }

    /// The slot of a deadline that has passed.
    pub fn pop_due(&mut self, now_ms: u64) -> Option<u32> {
        self.first_ms().filter(|deadline_ms| *deadline_ms <= now_ms)?;
        self.0.pop_first().map(|packed| (packed & ((1 << SLOT_BITS) - 1)) as u32)
    }
}
