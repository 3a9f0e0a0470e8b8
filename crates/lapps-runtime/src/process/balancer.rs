//! Chooses a worker for a new connection, and an instance for an upgraded one.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::capacity::Seat;
use super::link::Link;

pub struct Balancer {
    candidates: Vec<&'static Link>,
    connection_weight: f64,
    /// Where the search starts, so that ties rotate.
    next: AtomicUsize,
}

impl Balancer {
    /// There must be a candidate.
    pub fn new(candidates: Vec<&'static Link>, connection_weight: f64) -> Self {
        Self { candidates, connection_weight, next: 0.into() }
    }

    /// Takes a seat at the candidate with the least load.
    pub fn choose(&self) -> (&'static Link, Seat) {
        let (count, first) = (self.candidates.len(), self.next.load(Relaxed));
        let load = |index: usize| {
            let link = self.candidates[index];
            (link.connections() as f64 * self.connection_weight + link.queued_work() as f64, index)
        };
        let loads = (first..count).chain(0..first).map(load);
        let best = loads.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(first, |(_, index)| index);
        self.next.store((best + 1) % count, Relaxed);
        (self.candidates[best], Seat::take(self.candidates[best].connection_counter()))
    }
}
