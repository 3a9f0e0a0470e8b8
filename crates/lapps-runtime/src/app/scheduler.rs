//! Decides what a worker does next.
//!
//! A turn visits each source of work once, in a fixed order. A source runs until it has no more work, or has used its
//! share of time. So whatever one source has waiting, no other waits for more than a share and one step of each.

use std::time::{Duration, Instant};

use lapps_net::Id;

/// Long beside the system call that ends a turn, and short beside what a client notices.
const SHARE: Duration = Duration::from_millis(2);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Source {
    Network,
    /// New clients, for a worker that accepts them itself.
    Listener,
    /// Reloads, and the deadlines of versions.
    Versions,
    /// Calls to Postgres and Redis that can go on.
    Databases,
    /// Calls that have ended on the side thread.
    Answers,
    /// Sockets of `app.connect`.
    Upstreams,
    Disk,
    /// Their handlers, their timers, and what they send.
    Rooms,
    /// WebSockets with events that are not on the wire.
    Sockets,
    /// The messages of topics, in their order.
    Topics,
    Timers,
    /// Changes of presence, and the long answers that new subscribers get.
    Crowds,
    Collector,
}

#[derive(Clone, Copy)]
pub struct Scheduler {
    turn_began: Instant,
    /// The place of the running source in [`Source::TURN`]. Past its end, the turn is over.
    place: usize,
    /// When the running source took its first step of this turn.
    share_began: Option<Instant>,
    /// The connection that was being read when the network last ran out of its share.
    interrupted: Option<Id>,
}

impl Source {
    /// Answers, the disk and rooms come before the sockets that they free.
    pub const TURN: [Self; 13] = [
        Self::Network,
        Self::Listener,
        Self::Versions,
        Self::Databases,
        Self::Answers,
        Self::Upstreams,
        Self::Disk,
        Self::Rooms,
        Self::Sockets,
        Self::Topics,
        Self::Timers,
        Self::Crowds,
        Self::Collector,
    ];
}

impl Scheduler {
    pub fn new(now: Instant) -> Self {
        Self { turn_began: now, place: 0, share_began: Some(now), interrupted: None }
    }

    pub fn begin_turn(&mut self, now: Instant) {
        (self.turn_began, self.place, self.share_began) = (now, 0, Some(now));
    }

    #[inline]
    pub fn turn_began(&self) -> Instant {
        self.turn_began
    }

    #[inline(always)]
    pub fn is_at_network(&self) -> bool {
        self.place == 0
    }

    /// The source that runs next, of those for which `has_work` holds. `None` once the turn is over.
    #[inline]
    pub fn next(&mut self, has_work: impl Fn(Source) -> bool) -> Option<Source> {
        loop {
            let source = *Source::TURN.get(self.place)?;
            if has_work(source) {
                return Some(source);
            }
            self.end_share();
        }
    }

    /// Before each step of the running source. Gives the start of its share, or ends the share if that is used up.
    pub fn claim_step(&mut self, now: Instant) -> Option<Instant> {
        if self.is_share_used(now) {
            self.end_share();
            return None;
        }
        Some(*self.share_began.get_or_insert(now))
    }

    pub fn is_share_used(&self, now: Instant) -> bool {
        self.share_began.is_some_and(|began| now >= began + SHARE)
    }

    pub fn end_share(&mut self) {
        (self.place, self.share_began) = (self.place + 1, None);
    }

    /// For a network that has no events left.
    pub fn end_network(&mut self) {
        self.interrupted = None;
        self.end_share();
    }

    /// For a network that has used its share, with the connection that is being read. Returns whether that connection
    /// has had a whole share to itself, and must now let the others go first.
    pub fn must_give_way(&mut self, reading: Option<Id>) -> bool {
        let is_same = reading.is_some() && reading == self.interrupted;
        self.interrupted = reading.filter(|_| !is_same);
        is_same
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sources_that_never_run_dry_get_equal_shares_of_each_turn() {
        let (mut now, step) = (Instant::now(), SHARE / 4);
        let (mut scheduler, mut steps) = (Scheduler::new(now), Vec::new());
        while let Some(source) = scheduler.next(|it| matches!(it, Source::Answers | Source::Timers)) {
            if scheduler.claim_step(now).is_some() {
                steps.push(source);
                now += step;
            }
        }
        assert_eq!(steps, [[Source::Answers; 4], [Source::Timers; 4]].concat());
    }

    #[test]
    fn only_a_connection_that_fills_a_share_gives_way() {
        let (mut scheduler, [a, b]) = (Scheduler::new(Instant::now()), [1, 2].map(Id::from_bits));
        let readings = [Some(a), Some(b), Some(b), Some(b), None, None, Some(b)];
        assert_eq!(
            readings.map(|it| scheduler.must_give_way(it)),
            [false, false, true, false, false, false, false]
        );
    }
}
