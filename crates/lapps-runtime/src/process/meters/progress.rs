//! What a worker is doing, in one word that it stores and another thread watches.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;

/// In the order of [`PHRASES`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Activity {
    Waiting,
    Turn,
    Loading,
    Message,
    Request,
    Auth,
    Open,
    Close,
    Background,
}

const PHRASES: [&str; 9] = [
    "its wait for events",
    "its loop",
    "the top level of its file",
    "a message handler",
    "the request handler",
    "`auth`",
    "`open`",
    "`close`",
    "a timer, a task, or a handler that had waited",
];

/// A route in one version of an application's code. Routes count from 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RouteId {
    pub version: u16,
    pub number: u16,
}

#[derive(Default)]
pub struct Progress {
    /// From the top: a serial number of 24 bits, the activity, the version and the route.
    word: AtomicU64,
    pub(super) paths: Mutex<BTreeMap<RouteId, String>>,
    /// The word at the last look, and for how long its serial number has been the same.
    sighting: Mutex<(u64, Duration)>,
}

impl Progress {
    /// The worker has turned to its sockets, or waits for them. Only for the worker's own thread.
    #[inline]
    pub(super) fn advance(&self, activity: Activity) {
        let serial = (self.word.load(Relaxed) >> 40) + 1;
        self.word.store(serial << 40 | (activity as u64) << 32, Relaxed);
    }

    /// Says what the worker does now. That alone is no progress, however often it changes.
    #[inline]
    pub(super) fn note(&self, activity: Activity, route: RouteId) {
        let place = (activity as u64) << 32 | u64::from(route.version) << 16 | u64::from(route.number);
        self.word.store(self.word.load(Relaxed) >> 40 << 40 | place, Relaxed);
    }

    /// Time is counted in looks, so a process that was frozen as a whole is not found stuck.
    pub(super) fn look(&self, since_last_look: Duration) {
        let (word, mut sighting) = (self.word.load(Relaxed), self.sighting.lock());
        let is_stalled = word >> 40 == sighting.0 >> 40 && (word >> 32) as u8 != Activity::Waiting as u8;
        *sighting = (word, if is_stalled { sighting.1 + since_last_look } else { Duration::ZERO });
    }

    /// For how long the worker has not turned to its sockets, and what it does now.
    pub(super) fn stall(&self) -> Option<(Duration, String)> {
        let (word, span) = Some(*self.sighting.lock()).filter(|(_, span)| !span.is_zero())?;
        let phrase = PHRASES[usize::from((word >> 32) as u8)];
        let place =
            match self.paths.lock().get(&RouteId { version: (word >> 16) as u16, number: word as u16 }) {
                Some(path) => format!("{phrase} of {path}"),
                None => phrase.into(),
            };
        Some((span, place))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_that_is_busy_with_anything_but_its_sockets_has_stalled() {
        let (progress, second) = (Progress::default(), Duration::from_secs(1));
        progress.advance(Activity::Turn);
        for activity in [Activity::Message, Activity::Close, Activity::Background] {
            progress.note(activity, RouteId::default());
            progress.look(second);
        }
        assert_eq!(progress.stall(), Some((2 * second, PHRASES[Activity::Background as usize].into())));
        progress.advance(Activity::Turn);
        progress.look(second);
        assert_eq!(progress.stall(), None);
    }
}
