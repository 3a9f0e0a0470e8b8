//! A few threads for work that blocks or computes, with a bounded queue. They start when there is work.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;
use tokio::time::timeout;

const IDLE_TIME: Duration = Duration::from_secs(60);

/// It is given what its thread keeps between jobs.
pub type Job<S> = Box<dyn FnOnce(&mut S) + Send>;

/// Its threads end when it is dropped, and all but one after a minute without work.
pub struct Crew<S>(Arc<Shared<S>>);

struct Shared<S> {
    name: &'static str,
    threads_max: usize,
    waiting_max: usize,
    queue: Mutex<Queue<S>>,
    has_changed: Condvar,
}

struct Queue<S> {
    /// By the order of their coming.
    jobs: BTreeMap<u64, Job<S>>,
    last_number: u64,
    threads: usize,
    idle_threads: usize,
    is_dismissed: bool,
}

/// Dropping it takes the job out of the queue.
#[must_use]
pub struct Place<S> {
    shared: Arc<Shared<S>>,
    number: u64,
}

impl<S: Default + 'static> Crew<S> {
    pub fn new(name: &'static str, threads_max: usize, waiting_max: usize) -> Self {
        let queue =
            Queue { jobs: BTreeMap::new(), last_number: 0, threads: 0, idle_threads: 0, is_dismissed: false };
        Self(Arc::new(Shared {
            name,
            threads_max,
            waiting_max,
            queue: Mutex::new(queue),
            has_changed: Condvar::new(),
        }))
    }

    pub fn submit(&self, job: Job<S>) -> Result<Place<S>, String> {
        let (shared, mut queue) = (self.0.clone(), self.0.queue.lock());
        if queue.jobs.len() >= shared.waiting_max {
            return Err(format!("{} calls are already waiting for their turn", shared.waiting_max));
        }
        if queue.jobs.len() >= queue.idle_threads && queue.threads < shared.threads_max {
            let own = shared.clone();
            match thread::Builder::new().name(shared.name.into()).spawn(move || own.work()) {
                Ok(_) => queue.threads += 1,
                Err(error) if queue.threads == 0 => return Err(format!("no thread can be started: {error}")),
                Err(_) => {}
            }
        }
        queue.last_number += 1;
        let number = queue.last_number;
        queue.jobs.insert(number, job);
        drop(queue);
        shared.has_changed.notify_one();
        Ok(Place { shared, number })
    }

    /// Work that has begun runs to its end, whatever becomes of the future.
    pub async fn run<T: Send + 'static>(
        &self,
        patience: Duration,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, String> {
        let (sender, result) = oneshot::channel();
        let _place = self.submit(Box::new(move |_| _ = sender.send(work())))?;
        let result = timeout(patience, result).await.map_err(|_| crate::values::late(patience))?;
        result.map_err(|_| "its thread has failed".into())
    }
}

impl<S: Default> Shared<S> {
    fn work(&self) {
        let mut state = S::default();
        while let Some(job) = self.next_job() {
            if catch_unwind(AssertUnwindSafe(|| job(&mut state))).is_err() {
                state = S::default();
            }
        }
    }

    fn next_job(&self) -> Option<Job<S>> {
        let (mut queue, mut is_bored) = (self.queue.lock(), false);
        loop {
            if let Some((_, job)) = queue.jobs.pop_first() {
                return Some(job);
            } else if queue.is_dismissed || is_bored && queue.threads > 1 {
                queue.threads -= 1;
                return None;
            }
            queue.idle_threads += 1;
            is_bored = self.has_changed.wait_for(&mut queue, IDLE_TIME).timed_out();
            queue.idle_threads -= 1;
        }
    }
}

impl<S> Drop for Crew<S> {
    fn drop(&mut self) {
        self.0.queue.lock().is_dismissed = true;
        self.0.has_changed.notify_all();
    }
}

impl<S> Place<S> {
    /// Returns whether the job had yet to begin.
    pub fn withdraw(&self) -> bool {
        let job = self.shared.queue.lock().jobs.remove(&self.number);
        job.is_some()
    }
}

impl<S> Drop for Place<S> {
    fn drop(&mut self) {
        self.withdraw();
    }
}
