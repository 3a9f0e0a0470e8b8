//! Keeps a warning that peers can cause from flooding the log.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

const INTERVAL: Duration = Duration::from_secs(60);

/// For one kind of warning, on all threads together.
pub struct Throttle(Mutex<(u64, Option<Instant>)>);

impl Throttle {
    pub const fn new() -> Self {
        Self(Mutex::new((0, None)))
    }

    /// Counts an occurrence. If it is to be logged, gives the count so far.
    pub fn admit(&self, now: Instant) -> Option<u64> {
        let (count, logged) = &mut *self.0.lock();
        *count += 1;
        logged.is_none_or(|time| now >= time + INTERVAL).then(|| {
            *logged = Some(now);
            *count
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_a_minute_passes_and_all_are_counted() {
        let (throttle, start) = (Throttle::new(), Instant::now());
        let admitted =
            [0, 1, 59, 60, 61, 600].map(|seconds| throttle.admit(start + Duration::from_secs(seconds)));
        assert_eq!(admitted, [Some(1), None, None, Some(4), None, Some(6)]);
    }
}
