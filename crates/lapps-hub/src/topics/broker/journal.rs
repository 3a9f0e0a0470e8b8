//! What this node has lately changed at the broker, to be checked when a connection ends.
//!
//! Redis acknowledges a write before its replicas have it. A message that a failover loses may have reached no
//! subscriber, so only its publisher can tell that there is a gap. A leave that is lost would stay as a user for good.

use std::collections::HashMap;
use std::sync::Arc;

use lapps_redis::Endpoint;

use super::link::ConnectionId;
use super::order::Order;
use super::shards::Shards;
use crate::topics::presence::Node;
use crate::topics::{Position, TopicOptions};

/// A change is remembered for at least so many ticks, unless so many others follow it.
const GENERATION_TICKS: u32 = 60;
const GENERATION_CHANGES_MAX: usize = 50_000;

/// Of those that wait for a shard to come back. A node has fewer users than this.
const DOUBTS_MAX: usize = 4_000_000;

/// A topic, for a leave its user, and the connection. A new primary may answer before the old one's connection ends.
type Subject = (Arc<str>, Option<Arc<str>>, ConnectionId);

/// For a publish, the last that was acknowledged.
type Change = Option<(TopicOptions, Position)>;

#[derive(Default)]
pub struct Journal {
    generations: [HashMap<Subject, Change>; 2],
    ticks: u32,
    /// Each with the server that had acknowledged it, unless another is known to have its slot now.
    doubts: HashMap<Subject, (Option<Endpoint>, Change)>,
}

impl Journal {
    pub fn note_publish(
        &mut self,
        topic: Arc<str>,
        options: TopicOptions,
        position: Position,
        on: ConnectionId,
    ) {
        // Its subscribers expect to miss messages.
        if !options.is_latest {
            self.note((topic, None, on), Some((options, position)));
        }
    }

    pub fn note_leave(&mut self, topic: Arc<str>, user: Arc<str>, on: ConnectionId) {
        self.note((topic, Some(user), on), None);
    }

    pub fn doubt_leave(&mut self, topic: Arc<str>, user: Arc<str>) {
        if self.doubts.len() < DOUBTS_MAX {
            self.doubts.insert((topic, Some(user), 0), (None, None));
        }
    }

    pub fn doubt_publish(&mut self, topic: Arc<str>, options: TopicOptions, position: Position) {
        self.doubts.entry((topic, None, 0)).or_insert((None, Some((options, position))));
    }

    pub fn lose_connection(&mut self, id: ConnectionId, server: &Endpoint) {
        for generation in self.generations.iter_mut().rev() {
            let lost = generation.extract_if(|(.., on), _| *on == id);
            self.doubts.extend(lost.map(|(subject, change)| (subject, (Some(server.clone()), change))));
        }
    }

    /// Checks what can be checked now. The snapshot of a topic that `is_mirrored` puts its users right.
    pub fn repair(&mut self, shards: &mut Shards, node: Node, is_mirrored: impl Fn(&str) -> bool) {
        let due = self.doubts.extract_if(|(topic, ..), _| shards.can_reach(shards.slot(topic)));
        for ((topic, user, _), (server, change)) in Vec::from_iter(due) {
            let is_suspect =
                shards.link_for(shards.slot(&topic)).map(|link| &link.endpoint) != server.as_ref();
            match (user, change) {
                (_, Some((options, position))) => {
                    shards.ask(topic, Order::Audit(options, position, is_suspect))
                }
                (Some(user), _) if !is_mirrored(&topic) => shards.ask(topic, Order::Leave(node, user, false)),
                _ => {}
            }
        }
    }

    pub fn tick(&mut self) {
        self.ticks += 1;
        if self.ticks >= GENERATION_TICKS {
            self.begin_generation();
        }
    }

    fn note(&mut self, subject: Subject, change: Change) {
        self.generations[0].insert(subject, change);
        if self.generations[0].len() >= GENERATION_CHANGES_MAX {
            self.begin_generation();
        }
    }

    fn begin_generation(&mut self) {
        self.generations[1] = std::mem::take(&mut self.generations[0]);
        self.ticks = 0;
    }
}
