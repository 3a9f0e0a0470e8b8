//! What an operator sees of rooms.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

/// The upper bounds of [`Figures::commits`].
pub const COMMIT_SECONDS: [f64; 10] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.5, 2.5];

#[derive(Debug, Clone, Default)]
pub struct Figures {
    pub workers: Vec<WorkerFigures>,
    /// How many have taken up to each bound and more than the one before, and then how many have taken longer.
    pub commits: [u64; COMMIT_SECONDS.len() + 1],
    pub commit_seconds: f64,
    pub failed_commits: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct WorkerFigures {
    /// Its number in the process.
    pub worker: usize,
    pub awake: usize,
    pub members: usize,
    /// What waits in the mailboxes of all its rooms.
    pub waiting: usize,
}

/// Those of one worker.
#[derive(Default)]
pub struct Meters([AtomicUsize; 3]);

#[derive(Default)]
pub struct CommitMeters {
    counts: [AtomicU64; COMMIT_SECONDS.len() + 1],
    micros: AtomicU64,
    failures: AtomicU64,
}

impl Meters {
    pub fn set(&self, figures: WorkerFigures) {
        let numbers = [figures.awake, figures.members, figures.waiting];
        self.0.iter().zip(numbers).for_each(|(meter, number)| meter.store(number, Relaxed));
    }

    pub fn read(&self, worker: usize) -> WorkerFigures {
        let [awake, members, waiting] = self.0.each_ref().map(|meter| meter.load(Relaxed));
        WorkerFigures { worker, awake, members, waiting }
    }
}

impl CommitMeters {
    /// `None` for a commit that has failed.
    pub fn count(&self, time: Option<Duration>) {
        let Some(time) = time else {
            self.failures.fetch_add(1, Relaxed);
            return;
        };
        self.counts[COMMIT_SECONDS.partition_point(|&bound| bound < time.as_secs_f64())]
            .fetch_add(1, Relaxed);
        self.micros.fetch_add(time.as_micros() as u64, Relaxed);
    }

    pub fn read(&self, workers: Vec<WorkerFigures>) -> Figures {
        Figures {
            workers,
            commits: self.counts.each_ref().map(|count| count.load(Relaxed)),
            commit_seconds: self.micros.load(Relaxed) as f64 / 1e6,
            failed_commits: self.failures.load(Relaxed),
        }
    }
}
