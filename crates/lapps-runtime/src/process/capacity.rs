//! Counts connections: against the limits of the process and of an address, and towards the load of a worker.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Instant;

use parking_lot::Mutex;
use tracing::warn;

use super::throttle::Throttle;

/// Connections over the limit that may be waiting to be told so.
const TURNED_AWAY_MAX: usize = 1024;

/// Those of `app.connect`. They are counted apart, so that a full server can still reach what it depends on.
const OUTBOUND_MAX: usize = 16_384;

/// The connections of each address, by a keyed hash of it, which fits into the spare bytes of an [`Admission`].
static BY_ADDRESS: Mutex<BTreeMap<NonZeroU32, usize>> = Mutex::new(BTreeMap::new());

pub struct Capacity {
    hasher: RandomState,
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
    address: Option<NonZeroU32>,
}

/// Counts one connection towards a worker's load.
pub struct Seat(&'static AtomicUsize);

impl Capacity {
    pub fn new(limit: usize) -> Self {
        Self {
            hasher: RandomState::new(),
            limit,
            admitted: 0.into(),
            turned_away: 0.into(),
            outbound: 0.into(),
            refusals: 0.into(),
        }
    }

    pub fn admit(&'static self) -> Option<Admission> {
        let take = |count, limit, is_over_limit| {
            count_one_more(count, limit).then(|| Admission {
                count,
                is_over_limit,
                is_outbound: false,
                address: None,
            })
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

    /// As [`Self::admit`], for a client whose address may have so many connections.
    pub fn admit_from(&'static self, client: IpAddr, limit: usize) -> Option<Admission> {
        static WARNINGS: Throttle = Throttle::new();
        let key = NonZeroU32::new(self.hasher.hash_one(network_of(client)) as u32).unwrap_or(NonZeroU32::MIN);
        let mut counts = BY_ADDRESS.lock();
        if counts.get(&key).is_none_or(|&count| count < limit) {
            let mut admission = self.admit()?;
            *counts.entry(key).or_default() += 1;
            admission.address = Some(key);
            return Some(admission);
        }
        if let Some(count) = WARNINGS.admit(Instant::now()) {
            warn!(
                "refused {client}, which has {limit} connections already ({count} such refusals so far)\n\
                 help: raise `max_connections_per_address`, or name a proxy in `--trusted-proxy`"
            );
        }
        let count = &self.turned_away;
        count_one_more(count, TURNED_AWAY_MAX).then(|| Admission {
            count,
            is_over_limit: true,
            is_outbound: false,
            address: None,
        })
    }

    pub fn admit_outbound(&'static self) -> io::Result<Admission> {
        count_one_more(&self.outbound, OUTBOUND_MAX)
            .then(|| Admission {
                count: &self.outbound,
                is_over_limit: false,
                is_outbound: true,
                address: None,
            })
            .ok_or_else(|| io::Error::other(format!("this process has {OUTBOUND_MAX} such sockets already")))
    }
}

/// One subscriber has a whole /64 of IPv6.
pub fn network_of(client: IpAddr) -> IpAddr {
    match client.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

fn count_one_more(count: &AtomicUsize, limit: usize) -> bool {
    count.fetch_update(Relaxed, Relaxed, |taken| (taken < limit).then_some(taken + 1)).is_ok()
}

impl Admission {
    /// A second place, whatever the limit, for what a connection leaves behind when its socket closes.
    pub(crate) fn prolong(&self) -> Self {
        self.count.fetch_add(1, Relaxed);
        Self { address: None, ..*self }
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
        if let Some(key) = self.address {
            let mut counts = BY_ADDRESS.lock();
            if *counts.entry(key).and_modify(|count| *count -= 1).or_default() == 0 {
                counts.remove(&key);
            }
        }
    }
}
