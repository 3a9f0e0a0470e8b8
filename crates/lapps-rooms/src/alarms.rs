//! Asks the store for the rooms that are due, so that an unloaded room with an alarm costs no memory.

use std::time::{Duration, Instant};

use crate::key::BUCKETS;
use crate::outbox::Outbox;
use crate::owner::LOOKAHEAD;
use crate::store::{DUE_COUNT_MAX, Operation};

const INTERVAL: Duration = Duration::from_secs(1);

/// While the gateway has this many requests unanswered, a long list is not asked for more.
const PENDING_MAX: usize = 4 * DUE_COUNT_MAX;

#[derive(Default)]
pub struct Alarms {
    /// While the code has a kind of room.
    pub poll_at: Option<Instant>,
    unanswered: usize,
    /// Buckets whose last list was cut short.
    unfinished: Vec<u8>,
}

impl Alarms {
    pub fn has_work(&self, pending_count: usize) -> bool {
        !self.unfinished.is_empty() && pending_count < PENDING_MAX
    }

    /// One worker of each node asks, for the buckets that fall to the node. Returns whether it was time to.
    pub fn poll(&mut self, pending_count: usize, now: Instant, outbox: &mut Outbox) -> bool {
        let buckets = if self.has_work(pending_count) {
            Vec::from_iter(self.unfinished.pop())
        } else if let Some(time) = self.poll_at.as_mut().filter(|time| **time <= now) {
            *time = now + INTERVAL;
            let (node, view) = (&outbox.node, &outbox.view);
            let asks =
                self.unanswered == 0 && view.has_lease(now) && node.is_first_host(outbox.address().worker);
            let count = if node.store.has_buckets() { BUCKETS } else { 1 };
            let is_own = |bucket: &u8| {
                view.host_for((*bucket).into()) == view.own && !self.unfinished.contains(bucket)
            };
            (0..count).filter(|bucket| asks && is_own(bucket)).collect()
        } else {
            return false;
        };
        let by_ms = outbox.node.wall_ms() + LOOKAHEAD.as_millis() as u64;
        self.unanswered += buckets.len();
        buckets.into_iter().for_each(|bucket| outbox.submit(Operation::Due(bucket, by_ms)));
        true
    }

    pub fn count_answer(&mut self, bucket: u8, room_count: usize) {
        self.unanswered -= 1;
        self.unfinished.extend((room_count >= DUE_COUNT_MAX && self.poll_at.is_some()).then_some(bucket));
    }
}
