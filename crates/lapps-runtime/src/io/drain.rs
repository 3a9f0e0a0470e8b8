//! A worker's part in a drain: it closes a share of its WebSockets whenever the supervisor says so.

use lapps_net::Id;

/// Its multiples fall evenly between 0 and 1.
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;

pub struct Drain {
    /// The fraction of a close that is due.
    closes_owed: f64,
}

impl Drain {
    /// Workers start out of step, or those with a few connections each would all close them at the same moment.
    pub fn new(worker: usize) -> Self {
        Self { closes_owed: (worker as f64 * GOLDEN_RATIO).fract() }
    }

    /// The connections of `open` that are to be closed now.
    pub fn share_of(&mut self, mut open: Vec<Id>, share: f64) -> Vec<Id> {
        self.closes_owed += open.len() as f64 * share;
        open.truncate(self.closes_owed as usize);
        self.closes_owed = self.closes_owed.fract();
        open
    }
}
