//! Collects a Lua heap in the background if it is large or its worker is quiet, and gives the memory back.
//!
//! LuaJIT collects only while a script allocates, and only once the heap has doubled. So large garbage would stay for
//! as long as the worker is quiet, and a heap near `memory_limit` would need a collection that stops everything.

use std::time::{Duration, Instant};

/// A smaller heap is left to LuaJIT while it is in use.
const LARGE_HEAP_BYTES: usize = 32 << 20;

/// A quiet heap is collected once it has grown by this much.
const GROWTH_BYTES: usize = 512 << 10;

/// Between two looks at a heap that is in use.
const LOOK_INTERVAL: Duration = Duration::from_millis(250);

/// A collection is followed by a rest that is this many times as long, so it takes a twentieth of the CPU at most.
const REST_FACTOR: u32 = 20;

/// The cycle that is under way may have marked what is garbage by now.
const CYCLES: u8 = 2;

pub struct Collector {
    memory_limit: usize,
    /// Lua has run since the last look.
    has_run: bool,
    /// Lua has run since the last collection began.
    may_have_garbage: bool,
    next_look: Option<Instant>,
    cycles_left: u8,
    /// The time that the running collection has taken.
    spent: Duration,
    rest_ends: Instant,
    /// What the last collection has left.
    live_bytes: usize,
}

#[derive(Debug, PartialEq)]
pub enum Task {
    /// Take a step of the collector, and call [`Collector::count_step`].
    Collect,
    ReleaseMemory,
}

impl Collector {
    pub fn new(memory_limit: usize, now: Instant) -> Self {
        let (has_run, may_have_garbage, next_look, cycles_left, spent, live_bytes) = Default::default();
        Self {
            memory_limit,
            has_run,
            may_have_garbage,
            next_look,
            cycles_left,
            spent,
            rest_ends: now,
            live_bytes,
        }
    }

    #[inline(always)]
    pub fn note_lua(&mut self) {
        self.has_run = true;
    }

    /// Whether [`Self::step`] may find something to do in a turn that began at this time.
    #[inline]
    pub fn has_work(&self, turn_began: Instant) -> bool {
        self.cycles_left > 0 || self.next_look.map_or(self.has_run, |time| time <= turn_began)
    }

    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        if self.cycles_left > 0 { Some(now) } else { self.next_look }
    }

    pub fn step(&mut self, now: Instant, heap_bytes: impl FnOnce() -> usize) -> Option<Task> {
        if self.cycles_left > 0 {
            return Some(Task::Collect);
        }
        self.next_look.replace(now + LOOK_INTERVAL)?;
        let (has_run, bytes) = (std::mem::take(&mut self.has_run), heap_bytes());
        let is_large = bytes >= LARGE_HEAP_BYTES;
        self.may_have_garbage =
            (self.may_have_garbage || has_run) && (is_large || bytes >= self.live_bytes + GROWTH_BYTES);
        let is_near_limit =
            bytes > self.memory_limit / 4 * 3 && bytes > self.live_bytes + self.memory_limit / 16;
        if self.may_have_garbage && (is_large || !has_run) && (now >= self.rest_ends || is_near_limit) {
            (self.cycles_left, self.spent, self.may_have_garbage) = (CYCLES, Duration::ZERO, false);
            return Some(Task::Collect);
        }
        if has_run {
            return None;
        }
        self.next_look = self.may_have_garbage.then_some(self.rest_ends);
        Some(Task::ReleaseMemory)
    }

    /// Returns whether the collection is over.
    pub fn count_step(&mut self, began: Instant, now: Instant, ends_cycle: bool, heap_bytes: usize) -> bool {
        self.spent += now - began;
        self.cycles_left = self.cycles_left.saturating_sub(ends_cycle.into());
        if self.cycles_left == 0 {
            (self.rest_ends, self.live_bytes) = (now + self.spent * REST_FACTOR, heap_bytes);
        }
        self.cycles_left == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// The tasks of each second, for a heap of this size in which Lua runs in the first `busy` seconds.
    fn tasks(heap_bytes: usize, busy: u32, seconds: u32) -> Vec<(u32, Task)> {
        let start = Instant::now();
        let (mut collector, mut tasks) = (Collector::new(1 << 30, start), Vec::new());
        for second in 0..seconds {
            let now = start + SECOND * second;
            (second < busy).then(|| collector.note_lua());
            while let Some(task) =
                collector.has_work(now).then(|| collector.step(now, || heap_bytes)).flatten()
            {
                (task == Task::Collect)
                    .then(|| collector.count_step(now - SECOND / 4, now, true, heap_bytes));
                tasks.push((second, task));
            }
        }
        tasks.dedup();
        tasks
    }

    #[test]
    fn a_small_heap_is_left_alone_until_it_is_quiet() {
        assert_eq!(tasks(100 << 10, 5, 60), [(5, Task::ReleaseMemory)]);
        assert_eq!(tasks(1 << 20, 5, 60), [(5, Task::Collect), (6, Task::ReleaseMemory)]);
    }

    #[test]
    fn a_large_heap_is_collected_with_rests_until_it_is_quiet() {
        let collections = tasks(100 << 20, 15, 60).into_iter().filter(|(_, task)| *task == Task::Collect);
        assert_eq!(Vec::from_iter(collections.map(|(second, _)| second)), [1, 11, 21]);
    }
}
