//! Counts connections: against the limit of the process, and towards the load of a worker.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use tracing::warn;

/// Connections over the limit that may be waiting to be told so.
const TURNED_AWAY_MAX: usize = 1024;

/// Those of `app.connect`. They are counted apart, so that a full server can still reach what it depends on.
const OUTBOUND_MAX: usize = 16_384;

pub struct Capacity {
    limit: usize,
    admitted: AtomicUsize,
    turned_away: AtomicUsize,
    outbound: AtomicUsize,
    refusals: AtomicU64,
}

/// A place that is given back when the connection's socket closes.
pub struct Admission {
    count: &'static AtomicUsize,
    /// The connection is only there to get its 503.
    pub is_over_limit: bool,
    pub is_outbound: bool,
}

/// Counts one connection towards a worker's load.
pub struct Seat(&'static AtomicUsize);

impl Capacity {
    pub fn new(limit: usize) -> Self {
        Self { limit, admitted: 0.into(), turned_away: 0.into(), outbound: 0.into(), refusals: 0.into() }
    }

    pub fn admit(&'static self) -> Option<Admission> {
        let take = |count, limit, is_over_limit| {
            count_one_more(count, limit).then(|| Admission { count, is_over_limit, is_outbound: false })
        };
        take(&self.admitted, self.limit, false).or_else(|| {
            let (limit, refusals) = (self.limit, self.refusals.fetch_add(1, Relaxed) + 1);
            if refusals.is_power_of_two() {
                warn!(
                    "refused a connection over the limit of {limit} ({refusals} so far)\n\
                     help: raise `workers.max_connections`"
                );
            }
            take(&self.turned_away, TURNED_AWAY_MAX, true)
        })
    }

    pub fn admit_outbound(&'static self) -> io::Result<Admission> {
        count_one_more(&self.outbound, OUTBOUND_MAX)
            .then(|| Admission { count: &self.outbound, is_over_limit: false, is_outbound: true })
            .ok_or_else(|| io::Error::other(format!("this process has {OUTBOUND_MAX} such sockets already")))
    }
}

fn count_one_more(count: &AtomicUsize, limit: usize) -> bool {
    count.fetch_update(Relaxed, Relaxed, |taken| (taken < limit).then_some(taken + 1)).is_ok()
}

impl Admission {
    /// A second place, whatever the limit, for what a connection leaves behind when its socket closes.
    pub(crate) fn prolong(&self) -> Self {
        self.count.fetch_add(1, Relaxed);
        Self { ..*self }
    }
}

impl Seat {
    pub(crate) fn take(connections: &'static AtomicUsize) -> Self {
        connections.fetch_add(1, Relaxed);
        Self(connections)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.count.fetch_sub(1, Relaxed);
    }
}
