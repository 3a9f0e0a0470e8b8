//! The limit on the memory that all the connections of a process hold in buffers.
//!
//! A buffer counts only once it is left with its connection: output that the socket has not taken, half a message or
//! request, or the owner's backlog. A thread sums these in plain integers, and publishes the sum when it flushes. Past
//! the limit, the threads that hold the most drop connections, so one that is blocked costs the others none of theirs.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::state::Buffers;
use crate::{Id, Waker};

pub struct Budget {
    pub limit_bytes: usize,
    used_bytes: AtomicUsize,
    drops: AtomicU64,
    shares: Mutex<Vec<Arc<Share>>>,
}

/// What other threads know of a [`Ledger`].
struct Share {
    budget: &'static Budget,
    bytes: AtomicUsize,
    /// Another thread has found it too large.
    is_called: AtomicBool,
    waker: Waker,
}

/// What the connections of one thread hold.
#[derive(Default)]
pub(super) struct Ledger {
    share: Option<Arc<Share>>,
    holders: HashSet<u32>,
    /// The backlogs that the owner keeps for connections which have ended.
    left_behind: HashMap<Id, usize>,
    bytes: usize,
    published_bytes: usize,
}

impl Budget {
    pub fn new(limit_bytes: usize) -> Self {
        Self { limit_bytes, used_bytes: 0.into(), drops: 0.into(), shares: Mutex::default() }
    }

    pub fn used_bytes(&self) -> usize {
        self.used_bytes.load(Relaxed)
    }

    /// Connections that were dropped to keep it.
    pub fn drops(&self) -> u64 {
        self.drops.load(Relaxed)
    }

    fn shares(&self) -> MutexGuard<'_, Vec<Arc<Share>>> {
        self.shares.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the most that a thread may hold, and calls on the others that hold more.
    fn ration(&self, caller: &Arc<Share>) -> usize {
        let shares = self.shares();
        let ration = even_ration(shares.iter().map(|it| it.bytes.load(Relaxed)).collect(), self.limit_bytes);
        for share in shares.iter().filter(|it| !Arc::ptr_eq(it, caller) && it.bytes.load(Relaxed) > ration) {
            if !share.is_called.swap(true, Relaxed) {
                share.waker.wake();
            }
        }
        ration
    }
}

/// The highest cap on each of `amounts` that keeps their sum within `limit`.
fn even_ration(mut amounts: Vec<usize>, mut limit: usize) -> usize {
    amounts.sort_unstable();
    for (served, amount) in amounts.iter().enumerate() {
        let ration = limit / (amounts.len() - served);
        if *amount > ration {
            return ration;
        }
        limit -= amount;
    }
    usize::MAX
}

impl Ledger {
    pub fn join(&mut self, budget: &'static Budget, waker: Waker) {
        let share = Arc::new(Share { budget, bytes: 0.into(), is_called: false.into(), waker });
        budget.shares().push(share.clone());
        self.share = Some(share);
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The slots of the connections that hold the bytes.
    pub fn holders(&self) -> impl Iterator<Item = u32> {
        self.holders.iter().copied()
    }

    pub fn count_left_behind(&mut self, id: Id, bytes: usize) {
        let before =
            if bytes > 0 { self.left_behind.insert(id, bytes) } else { self.left_behind.remove(&id) };
        self.bytes = self.bytes - before.unwrap_or(0) + bytes;
    }

    /// The largest comes last.
    pub fn left_behind(&self) -> Vec<Id> {
        let mut backlogs = Vec::from_iter(self.left_behind.iter().map(|(id, bytes)| (*bytes, id.bits())));
        backlogs.sort_unstable();
        backlogs.into_iter().map(|(_, bits)| Id::from_bits(bits)).collect()
    }

    pub fn count_drop(&self) {
        self.share.iter().for_each(|share| _ = share.budget.drops.fetch_add(1, Relaxed));
    }

    /// The most that this thread may hold, if it holds more. Publishes the sum.
    #[inline]
    pub fn passed_ration(&mut self) -> Option<usize> {
        if self.bytes | self.published_bytes == 0 {
            return None;
        }
        self.ration().filter(|&ration| self.bytes > ration)
    }

    /// After a change to a connection's buffers, and before the pool can take them back.
    #[inline]
    pub fn watch(&mut self, slot: u32, buffers: &mut Option<Box<Buffers>>, has_output_left: bool) {
        if let Some(buffers) = buffers
            && (has_output_left || buffers.counted_bytes > 0 || buffers.has_input())
        {
            self.count(slot, buffers.held_bytes(), buffers);
        }
    }

    /// Before a connection loses its buffers, or leaves the thread.
    pub fn forget(&mut self, slot: u32, buffers: &mut Option<Box<Buffers>>) {
        if let Some(buffers) = buffers {
            self.count(slot, 0, buffers);
        }
    }

    #[inline(never)]
    fn count(&mut self, slot: u32, bytes: usize, buffers: &mut Buffers) {
        let before = mem::replace(&mut buffers.counted_bytes, bytes);
        self.bytes = self.bytes - before + bytes;
        match (before, bytes) {
            (0, 1..) => _ = self.holders.insert(slot),
            (1.., 0) => _ = self.holders.remove(&slot),
            _ => {}
        }
    }

    /// Returns whether the sum has grown.
    pub fn publish(&mut self) -> bool {
        let before = mem::replace(&mut self.published_bytes, self.bytes);
        if let Some(share) = self.share.as_ref().filter(|_| before != self.bytes) {
            share.bytes.store(self.bytes, Relaxed);
            share.budget.used_bytes.fetch_add(self.bytes.wrapping_sub(before), Relaxed);
        }
        self.bytes > before
    }

    /// If the budget is passed, and this thread may have a part in that.
    fn ration(&mut self) -> Option<usize> {
        let has_grown = self.publish();
        let share = self.share.as_ref()?;
        let is_called = share.is_called.load(Relaxed) && share.is_called.swap(false, Relaxed);
        ((has_grown || is_called) && share.budget.used_bytes() > share.budget.limit_bytes)
            .then(|| share.budget.ration(share))
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.bytes = 0;
        self.publish();
        if let Some(share) = &self.share {
            share.budget.shares().retain(|it| !Arc::ptr_eq(it, share));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_small_holders_leave_goes_to_the_large_ones() {
        assert_eq!(even_ration(vec![30, 0, 70], 100), usize::MAX);
        assert_eq!(even_ration(vec![500], 100), 100);
        assert_eq!(even_ration(vec![95, 0, 10], 100), 90);
        assert_eq!(even_ration(vec![500, 10, 60], 100), 45);
    }
}
