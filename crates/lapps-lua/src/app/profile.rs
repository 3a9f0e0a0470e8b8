//! Samples what the Lua of applications is doing, by the CPU time of each worker.
//!
//! A timer of the kernel interrupts the thread, and the guard's hook then takes its stack.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use super::interrupt::{CpuTimer, Interrupter};

/// Not 10 ms, which timers of scripts would fall in with.
const INTERVAL: Duration = Duration::from_micros(10_101);

const STACKS_MAX: usize = 100_000;

static THREADS: Mutex<Vec<Weak<Interrupter>>> = Mutex::new(Vec::new());
static STACKS: Mutex<BTreeMap<String, u64>> = Mutex::new(BTreeMap::new());
static IS_RUNNING: AtomicBool = AtomicBool::new(false);

thread_local! {
    static THREAD: Arc<Interrupter> = {
        let (thread, mut all) = (Arc::new(Interrupter::for_this_thread()), lock(&THREADS));
        all.retain(|it| it.strong_count() > 0);
        all.push(Arc::downgrade(&thread));
        thread
    };
}

/// It samples until it is dropped. A process has one at a time.
pub struct Profile(Vec<CpuTimer>);

impl Profile {
    pub fn start() -> io::Result<Self> {
        if IS_RUNNING.swap(true, Relaxed) {
            return Err(io::Error::other("another profile is being taken"));
        }
        lock(&STACKS).clear();
        let mut profile = Self(Vec::new());
        for thread in lock(&THREADS).iter().filter_map(Weak::upgrade) {
            profile.0.push(thread.interrupt_every(INTERVAL)?);
        }
        Ok(profile)
    }

    /// A line for each stack: its frames from the outside in with `;` between them, a space, and its samples.
    pub fn folded(self) -> String {
        lock(&STACKS).iter().map(|(stack, count)| format!("{stack} {count}\n")).collect()
    }
}

impl Drop for Profile {
    fn drop(&mut self) {
        self.0.clear();
        lock(&STACKS).clear();
        IS_RUNNING.store(false, Relaxed);
    }
}

/// Later profiles sample the calling thread too.
pub(super) fn include_this_thread() {
    THREAD.with(|_| {});
}

pub(super) fn is_running() -> bool {
    IS_RUNNING.load(Relaxed)
}

/// The innermost frame comes first. With none, the time was the server's own.
pub(super) fn add_sample(frames: &[String]) {
    let frames = Vec::from_iter(frames.iter().rev().map(|it| it.replace([';', '\n'], "_")));
    let (stack, mut stacks) =
        (if frames.is_empty() { "[server]".into() } else { frames.join(";") }, lock(&STACKS));
    let has_room = stacks.len() < STACKS_MAX || stacks.contains_key(&stack);
    *stacks.entry(if has_room { stack } else { "[other]".into() }).or_default() += 1;
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
