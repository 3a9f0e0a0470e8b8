//! Keeps a thread within its share of the [`Budget`], by dropping the connections that hold the most for the longest.

use std::cmp::Reverse;

use super::state::Phase;
use super::{Budget, Cause, Connections};
use crate::{Id, Waker};

/// Among connections that have moved about this recently, size alone decides.
const STALL_FLOOR_MS: u64 = 10;

/// From here on a backlog is judged at once, as a few short reads can inflate to gigabytes before the next flush.
const LARGE_BACKLOG_BYTES: usize = 1 << 20;

impl<T> Connections<T> {
    /// Before the first connection. `waker` is the one that this was made with.
    pub fn join_budget(&mut self, budget: &'static Budget, waker: Waker) {
        self.ledger.join(budget, waker);
    }

    /// The bytes of received messages that the owner keeps for a connection. It must free them on
    /// [`Cause::OverBudget`]. To keep them past any other end it must count them again, and keep the slot pinned.
    pub fn count_backlog(&mut self, id: Id, bytes: usize) {
        let has_ended = self.slots.get(id).is_none_or(|connection| connection.phase >= Phase::Ended);
        if has_ended {
            self.ledger.count_left_behind(id, bytes);
        }
        let own_bytes = if has_ended { 0 } else { bytes };
        if let Some(connection) = self.slots.get_mut(id)
            && connection.buffers.as_ref().map_or(0, |buffers| buffers.backlog_bytes) != own_bytes
        {
            self.pool.lend(&mut connection.buffers).backlog_bytes = own_bytes;
            self.ledger.watch(id.slot(), &mut connection.buffers, false);
            self.pool.reclaim(&mut connection.buffers);
        }
        if bytes >= LARGE_BACKLOG_BYTES {
            self.keep_budget();
        }
    }

    /// It may end any connection that holds a buffer, and release one whose end has been reported.
    #[inline]
    pub(super) fn keep_budget(&mut self) {
        if let Some(ration) = self.ledger.passed_ration() {
            // An eighth more than it must, so that the holders are not ranked again for every new byte.
            self.drop_holders_down_to(ration - ration / 8);
        }
    }

    #[cold]
    fn drop_holders_down_to(&mut self, bytes_max: usize) {
        // Those who have left go before anybody who is still there.
        let mut left_behind = self.ledger.left_behind();
        while self.ledger.bytes() > bytes_max
            && let Some(id) = left_behind.pop()
        {
            self.ledger.count_left_behind(id, 0);
            self.ledger.count_drop();
            self.over_budget.push(id);
        }
        let now_ms = self.clock.now_ms();
        let mut ranking = Vec::from_iter(self.ledger.holders().map(|slot| {
            let connection = &self.slots[slot];
            let bytes = connection.buffers.as_ref().map_or(0, |buffers| buffers.counted_bytes);
            let stalled_ms = now_ms.saturating_sub(connection.since_ms) + STALL_FLOOR_MS;
            (Reverse(stalled_ms.saturating_mul(bytes as u64)), slot, bytes)
        }));
        ranking.sort_unstable();
        for (_, slot, bytes) in ranking {
            if self.ledger.bytes() <= bytes_max {
                break;
            }
            (self.on_discard)(&self.slots[slot].data, bytes, &Cause::OverBudget);
            self.ledger.count_drop();
            self.break_off(slot, Cause::OverBudget);
        }
        self.ledger.publish();
    }
}
