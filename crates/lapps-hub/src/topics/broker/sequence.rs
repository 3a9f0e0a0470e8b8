//! Keeps a handler's messages in their order when they travel through different shards.
//!
//! A handler waits for each publish, so its last message has left the broker before the next gets there. But a node
//! reads each shard on a connection of its own. So the publisher marks a message that follows one on another shard.
//! Before a node takes that, it has every connection answer a PING, and takes the handler's earlier messages first.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};

use super::format::Stamp;
use super::link::{ConnectionId, TIMEOUT_TICKS};
use super::order::{Order, Request};
use super::shards::Shards;
use super::wire::Arrival;
use crate::topics::presence::Node;

/// A marked message waits no longer for a shard that hangs.
const PATIENCE_TICKS: u64 = 2;

/// The publisher's side.
pub struct Stamps {
    node: Node,
    hasher: RandomState,
    handlers: HashMap<u64, Handler>,
    last_number: u64,
    now: u64,
}

struct Handler {
    connection: ConnectionId,
    /// In ticks.
    used_at: u64,
    switched_at: Option<u64>,
}

/// The subscriber's side.
pub struct Sequence {
    node: Node,
    /// What has come on each connection from its first marked message on.
    held: HashMap<ConnectionId, VecDeque<Held>>,
    stamps: BTreeSet<Stamp>,
    /// The last round of PINGs that was sent, and the connections that have yet to answer.
    round: (u64, Vec<ConnectionId>),
    needs_round: bool,
    now: u64,
}

struct Held {
    arrival: Arrival,
    stamp: Option<Stamp>,
    /// For a marked one, the round that it waits for, and the tick of its arrival.
    waits_for: Option<(u64, u64)>,
}

impl Stamps {
    pub fn new(node: Node) -> Self {
        Self { node, hasher: RandomState::new(), handlers: HashMap::new(), last_number: 0, now: 0 }
    }

    pub fn next(&mut self, handler: u64, connection: ConnectionId) -> Stamp {
        let last =
            self.handlers.entry(handler).or_insert(Handler { connection, used_at: 0, switched_at: None });
        if std::mem::replace(&mut last.connection, connection) != connection {
            last.switched_at = Some(self.now);
        }
        (last.used_at, self.last_number) = (self.now, self.last_number + 1);
        let follows = last.switched_at.is_some_and(|time| is_recent(time, self.now));
        Stamp {
            handler: self.node << 32 | self.hasher.hash_one(handler) >> 32,
            number: self.last_number,
            follows,
        }
    }

    pub fn tick(&mut self) {
        self.now += 1;
        self.handlers.retain(|_, handler| is_recent(handler.used_at, self.now));
    }
}

fn is_recent(time: u64, now: u64) -> bool {
    now - time <= TIMEOUT_TICKS.into()
}

impl Sequence {
    pub fn new(node: Node) -> Self {
        let (held, stamps, round) = Default::default();
        Self { node, held, stamps, round, needs_round: false, now: 0 }
    }

    /// Gives it back unless it must wait.
    pub fn admit(&mut self, from: ConnectionId, arrival: Arrival) -> Option<Arrival> {
        let stamp = match &arrival {
            Arrival::Entry(_, bytes) => Stamp::take(&mut &bytes[..]),
            Arrival::Reply(Request { order: Order::Barrier(round), .. }, _) => {
                self.round.1.retain(|&id| id != from || *round != self.round.0);
                return None;
            }
            _ => None,
        };
        // The node's own handlers have waited until it had their messages.
        let is_marked = stamp.is_some_and(|it| it.follows && it.handler >> 32 != self.node << 32 >> 32);
        if !is_marked && (self.held.is_empty() || !self.held.contains_key(&from)) {
            return Some(arrival);
        }
        self.needs_round |= is_marked;
        self.stamps.extend(stamp);
        let waits_for = is_marked.then_some((self.round.0 + 1, self.now));
        self.held.entry(from).or_default().push_back(Held { arrival, stamp, waits_for });
        None
    }

    /// The next that need wait no longer.
    pub fn release(&mut self) -> Option<(ConnectionId, Arrival)> {
        let finished_round = self.round.0 - u64::from(!self.round.1.is_empty());
        let is_first = |it: Stamp| self.stamps.range(Stamp { number: 0, ..it }..it).next().is_none();
        let is_free = |held: &Held| match held.waits_for.zip(held.stamp) {
            Some(((round, since), stamp)) => {
                round <= finished_round && is_first(stamp) || self.now > since + PATIENCE_TICKS
            }
            None => true,
        };
        let (&from, _) = self.held.iter().find(|(_, queue)| queue.front().is_some_and(is_free))?;
        self.take_first(from).map(|arrival| (from, arrival))
    }

    /// For a connection that has ended, whatever it waits for.
    pub fn take_first(&mut self, from: ConnectionId) -> Option<Arrival> {
        let queue = self.held.get_mut(&from)?;
        let Held { arrival, stamp, .. } = queue.pop_front()?;
        if queue.is_empty() {
            self.held.remove(&from);
        }
        stamp.map(|stamp| self.stamps.remove(&stamp));
        Some(arrival)
    }

    pub fn send_barriers(&mut self, shards: &mut Shards) {
        if self.needs_round && self.round.1.is_empty() {
            let ids = Vec::from_iter(shards.links().iter().filter(|it| it.is_prompt()).map(|it| it.id));
            ids.iter().for_each(|&id| shards.ask_connection(id, "".into(), Order::Barrier(self.round.0 + 1)));
            (self.round, self.needs_round) = ((self.round.0 + 1, ids), false);
        }
    }

    pub fn tick(&mut self, shards: &Shards) {
        self.now += 1;
        self.round.1.retain(|&id| shards.links().iter().any(|link| link.id == id && link.is_prompt()));
    }
}
