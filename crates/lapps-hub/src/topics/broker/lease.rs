//! The node's lease at the broker, and what each renewal says of the other nodes.
//!
//! A node whose lease has lapsed gets a new one, with a higher epoch. What it held under the old one is free for all.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{fs, process};

use lapps_redis::Frame;

use super::attachment::Roster;
use super::format;
use super::link::ConnectionId;
use super::order::Order;
use super::shards::Shards;
use crate::topics::presence::Node;

pub const LEASE_LIFETIME: Duration = Duration::from_secs(5);

/// Of the keys that list the nodes. A node of format 1 may have a lease this long.
pub const NODES_LIFETIME: Duration = Duration::from_secs(15);

/// The node gives up this much early, as its clock may be slower than the broker's.
pub const MARGIN: Duration = Duration::from_millis(200);

/// After a longer time without a renewal, other nodes may have been cut off too.
const OUTAGE: Duration = Duration::from_secs(2);

/// Processes with the same one can tell whether the other still runs.
static MACHINE: LazyLock<String> = LazyLock::new(|| {
    let read = |name| fs::read_to_string(Path::new("/proc/sys/kernel").join(name)).unwrap_or_default();
    format!("{}@{}", read("random/boot_id").trim(), read("hostname").trim())
});

pub struct Lease {
    node: Node,
    /// Its epoch, and when the last renewal was sent.
    own: Option<(u64, Instant)>,
    /// The nodes that lived at the last renewal, with their epochs. That is 0 for a release that has none.
    live: HashMap<Node, u64>,
    /// The one under way: when it was sent, and the nodes that were known by then.
    beat: Option<(Instant, HashSet<Node>)>,
    beats_sent: u64,
    is_wanted: bool,
    /// Until then, a node that is missing may only be slower to come back than this one.
    grace: Option<Instant>,
    /// The connection that hears the node's own channel, or is being asked to.
    pub attended_on: Option<ConnectionId>,
    /// The one that has carried the last renewal.
    pub renewed_on: Option<ConnectionId>,
    pub has_resigned: bool,
}

/// What a renewal has found.
pub struct Renewal {
    pub dead: HashSet<Node>,
    /// The broker had forgotten this node.
    pub has_lapsed: bool,
    pub has_changed: bool,
    pub roster: Roster,
}

/// How the list of epochs names this process.
pub fn own_process() -> String {
    format!("{} {}", process::id(), *MACHINE)
}

impl Lease {
    pub fn new(node: Node) -> Self {
        let (own, live, beat, grace, attended_on, renewed_on) = Default::default();
        Self {
            node,
            own,
            live,
            beat,
            beats_sent: 0,
            is_wanted: true,
            grace,
            attended_on,
            renewed_on,
            has_resigned: false,
        }
    }

    /// The epoch, and until when it is sure to hold.
    pub fn own(&self) -> Option<(u64, Instant)> {
        self.own.map(|(epoch, renewed)| (epoch, renewed + LEASE_LIFETIME - MARGIN))
    }

    pub fn knows(&self, node: Node) -> bool {
        node == self.node || self.live.contains_key(&node)
    }

    /// Whether that lease had ended by the last renewal, which must be later than the sight of it.
    pub fn has_ended(&self, node: Node, epoch: u64) -> bool {
        self.live.get(&node).is_none_or(|&current| current > epoch)
    }

    pub fn is_in_grace(&self) -> bool {
        self.grace.is_some_and(|until| Instant::now() < until)
    }

    pub fn beats_sent(&self) -> u64 {
        self.beats_sent
    }

    pub fn beats_ended(&self) -> u64 {
        self.beats_sent - u64::from(self.beat.is_some())
    }

    /// The number of a beat, sent soon, that will say which nodes live. `None` if none can be expected to.
    pub fn next_verdict(&mut self, shards: &Shards) -> Option<u64> {
        let is_prompt = shards.link_for(shards.slot("")).is_some_and(|link| link.is_prompt());
        (is_prompt && !self.has_resigned && !self.is_in_grace()).then(|| {
            self.is_wanted = true;
            self.beats_sent + 1
        })
    }

    pub fn want_beat(&mut self) {
        self.is_wanted = true;
    }

    pub fn beat_if_wanted(
        &mut self,
        shards: &mut Shards,
        known_nodes: impl FnOnce() -> HashSet<Node>,
        is_host: impl FnOnce() -> bool,
    ) {
        if !self.is_wanted || self.beat.is_some() {
            return;
        }
        (self.is_wanted, self.beats_sent) = (false, self.beats_sent + 1);
        self.beat = Some((Instant::now(), known_nodes()));
        let home = shards.link_for(shards.slot("")).map(|link| link.id);
        shards.ask("".into(), if self.has_resigned { Order::Resign } else { Order::Beat(is_host()) });
        if !self.has_resigned && std::mem::replace(&mut self.attended_on, home) != home {
            shards.ask("".into(), Order::Attend);
        }
    }

    pub fn fail_beat(&mut self) {
        self.beat = None;
    }

    /// Takes the reply of `beat` in scripts/node.lua.
    pub fn renew(&mut self, shards: &mut Shards, reply: &Frame) -> Option<Renewal> {
        let ((sent, known), mut live) = (self.beat.take()?, HashMap::new());
        for line in reply.items().iter().filter_map(Frame::text) {
            let mut words = line.splitn(3, ' ');
            let Some(node) = words.next().and_then(format::node) else { continue };
            live.insert(node, words.next().and_then(|epoch| epoch.parse().ok()).unwrap_or(0));
            if node != self.node && self.own.is_none() && words.next().is_some_and(has_exited) {
                shards.ask("".into(), Order::Evict(node));
            }
        }
        let epoch = *live.get(&self.node)?;
        let mut summary = reply.items().last()?.text()?.strip_prefix("hosts ")?.split(' ');
        let (time, last_lease) = (summary.next()?.parse().ok()?, summary.next()?.parse().ok()?);
        let before = self.own.replace((epoch, sent));
        let has_lapsed = before.is_some_and(|it| it.0 != epoch);
        if has_lapsed || before.is_some_and(|it| it.1.elapsed() > OUTAGE) {
            self.grace = Some(Instant::now() + LEASE_LIFETIME);
        }
        let dead = known.into_iter().filter(|node| !live.contains_key(node) && !self.is_in_grace()).collect();
        let has_changed = live != self.live;
        self.live = live;
        let roster = Roster {
            node: self.node,
            lease: epoch,
            until: self.own()?.1,
            live: self.live.clone(),
            last_lease,
            hosts: summary.filter_map(format::node).collect(),
            grace: self.grace,
            clock: (time, sent, Instant::now()),
        };
        Some(Renewal { dead, has_lapsed, has_changed, roster })
    }

    pub fn live_nodes(&self) -> impl Iterator<Item = Node> {
        self.live.keys().copied()
    }
}

/// In a container that has been restarted, this process may have the very number of the last. Another container may
/// pass this test too, so the broker also makes sure that nobody hears the node's channel.
fn has_exited(process: &str) -> bool {
    let id = process.split_once(' ').filter(|it| it.1 == *MACHINE).and_then(|it| it.0.parse::<u32>().ok());
    id.is_some_and(|id| id == process::id() || !Path::new("/proc").join(id.to_string()).exists())
}
