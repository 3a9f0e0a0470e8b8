//! What a node knows of its cluster at one moment. A process without a broker is a cluster of one, for ever.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use lapps_hub::Roster;
use serde::{Deserialize, Serialize};

/// A reading of the broker's clock gives way to a less exact one after this long.
const CLOCK_LIFETIME: Duration = Duration::from_secs(2);

/// A node during one of its leases. What it held is free once that lease has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Holder {
    pub node: u64,
    pub lease: u64,
}

pub struct View {
    pub own: Holder,
    /// The end of the node's own lease, if it has one.
    until: Option<Instant>,
    live: HashMap<u64, u64>,
    last_lease: u64,
    /// The nodes that take new rooms.
    hosts: Vec<Holder>,
    grace: Option<Instant>,
    /// As [`Roster::clock`].
    clock: (u64, Instant, Instant),
}

impl View {
    pub fn alone(node: u64, now: Instant) -> Self {
        let (own, live) = (Holder { node, lease: 1 }, HashMap::from([(node, 1)]));
        Self {
            own,
            until: None,
            live,
            last_lease: u64::MAX,
            hosts: vec![own],
            grace: None,
            clock: (0, now, now),
        }
    }

    /// That of a node which has yet to reach its broker.
    pub fn before_lease(now: Instant) -> Self {
        let own = Holder { node: 0, lease: 0 };
        Self { own, until: Some(now), last_lease: 0, hosts: Vec::new(), ..Self::alone(0, now) }
    }

    pub fn after(&self, roster: Roster) -> Self {
        let Roster { node, lease, until, live, last_lease, hosts, grace, clock } = roster;
        let keeps_clock = self.own.lease == lease
            && self.clock.2 - self.clock.1 < clock.2 - clock.1
            && clock.2 < self.clock.2 + CLOCK_LIFETIME;
        let hosts =
            hosts.iter().filter_map(|&node| Some(Holder { node, lease: *live.get(&node)? })).collect();
        let clock = if keeps_clock { self.clock } else { clock };
        Self { own: Holder { node, lease }, until: Some(until), live, last_lease, hosts, grace, clock }
    }

    /// Without one, another node may own this node's rooms by now.
    #[inline]
    pub fn has_lease(&self, now: Instant) -> bool {
        self.until.is_none_or(|until| now < until)
    }

    /// A lease that is newer than this view has not.
    pub fn has_ended(&self, holder: Holder) -> bool {
        holder.lease <= self.last_lease && self.live.get(&holder.node) != Some(&holder.lease)
    }

    /// Whether this node may take a room from that holder.
    pub fn may_replace(&self, holder: Holder, now: Instant) -> bool {
        holder.node == self.own.node || self.has_ended(holder) && self.grace.is_none_or(|until| now >= until)
    }

    /// The node that should have what goes by this digest. Few digests change their node when a host comes or goes.
    pub fn host_for(&self, digest: u64) -> Holder {
        let weight = |host: &Holder| murmur2::murmur64a(&digest.to_le_bytes(), host.node);
        self.hosts.iter().copied().max_by_key(weight).unwrap_or(self.own)
    }

    /// The broker's clock will show this at least. So what has timed out here has a deadline that has passed there.
    pub fn earliest_micros(&self, time: Instant) -> u64 {
        let (reading, _, answered) = self.clock;
        let micros = |span: Duration| span.as_micros() as u64;
        (reading + micros(time.saturating_duration_since(answered)))
            .saturating_sub(micros(answered.saturating_duration_since(time)))
    }

    /// The broker's clock shows this at most.
    pub fn latest_micros(&self, now: Instant) -> u64 {
        self.clock.0 + now.saturating_duration_since(self.clock.1).as_micros() as u64
    }
}
