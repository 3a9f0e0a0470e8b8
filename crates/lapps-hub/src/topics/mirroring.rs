//! Keeps a topic equal to the one at the broker.
//!
//! A node subscribes to the topic's channel, then loads a snapshot, and holds back what the channel brings until that
//! has come. The broker never skips a message on a live connection, so only a new connection needs another snapshot.

use std::collections::HashSet;

use tracing::warn;

use super::broker::{Broker, Order};
use super::history::History;
use super::mirror::{Entry, Listening, Snapshot};
use super::presence::Node;
use super::topic::Topic;
use super::{Hub, News, Position, Recall, User};

impl Hub {
    /// For a new connection.
    pub(crate) fn reload_all(&self) -> Vec<Listening> {
        let mut all = Vec::new();
        self.with_each_topic(|topic| all.push(topic.begin_loading()));
        all
    }

    pub(crate) fn receive(&self, broker: &Broker, name: &str, entry: Entry) {
        self.with_topic(name, |topic| match topic.mirror.as_mut().and_then(|it| it.held_back.as_mut()) {
            Some(held_back) => held_back.push(entry),
            None => self.apply(broker, topic, entry),
        });
        self.make_room(name);
    }

    /// `live_nodes` were read after the snapshot. Returns whether subscribers have been closed for a gap.
    pub(crate) fn load(
        &self,
        broker: &Broker,
        asked: &Listening,
        snapshot: Snapshot,
        live_nodes: &HashSet<Node>,
    ) -> bool {
        let has_closed = self.with_topic(&asked.topic, |topic| {
            let mirror = topic.mirror.as_mut().filter(|_| topic.tag == asked.tag)?;
            let held_back = mirror.held_back.take()?;
            let was_known = std::mem::replace(&mut mirror.is_known, true);
            let has_missed_close = std::mem::replace(&mut mirror.closes, snapshot.closes) != snapshot.closes;
            let Snapshot { head, base, messages, closes, users } = snapshot;

            let old_head = topic.history.head();
            if head != old_head {
                topic.history = History::after(base);
                for (position, message) in messages {
                    topic.history.push(&topic.publication(position, message), usize::MAX);
                }
                // The broker may evict one key of a topic and keep another.
                if topic.history.head() != head {
                    topic.history = History::after(head);
                }
            }
            let has_gap = was_known && (has_missed_close || !self.send_missed(topic, old_head));
            if has_gap {
                self.tell(topic, News::gap());
            }
            if was_known {
                broker.tell(Order::Renew(topic.name.clone(), topic.options));
            }
            topic.history.trim(topic.options.history, usize::MAX);
            self.load_presence(broker, topic, users, live_nodes);
            for entry in held_back {
                match entry {
                    Entry::Message(position, _) if position.number <= head.number => {}
                    Entry::Close { count, .. } if count <= closes => {}
                    entry => self.apply(broker, topic, entry),
                }
            }
            Some(has_gap && !topic.audience.is_empty())
        });
        self.make_room(&asked.topic);
        has_closed.flatten() == Some(true)
    }

    /// For nodes that have stopped saying that they live.
    pub(crate) fn drop_users_of(&self, broker: &Broker, nodes: &HashSet<Node>) {
        let mut count = 0;
        self.with_each_topic(|topic| {
            for (node, id) in
                Vec::from_iter(topic.presence.users_elsewhere().filter(|it| nodes.contains(&it.0)))
            {
                topic.presence.leave_at(node, &id);
                broker.tell(Order::Leave(topic.name.clone(), node, id));
                count += 1;
            }
        });
        if count > 0 {
            warn!("another node of `{}` has gone silent, so its users leave presence: {count}", self.name);
        }
    }

    /// Returns false if a reliable subscriber would be left with a gap.
    fn send_missed(&self, topic: &mut Topic, since: Position) -> bool {
        let (missed, is_latest) = (topic.history.recall(Recall::Since(Some(since))), topic.options.is_latest);
        let Some(missed) = missed.or_else(|| topic.history.recall(Recall::Last(1)).filter(|_| is_latest))
        else {
            return false;
        };
        missed
            .into_iter()
            .for_each(|publication| self.tell(topic, News::Publication { publication, is_latest }));
        true
    }

    fn load_presence(
        &self,
        broker: &Broker,
        topic: &mut Topic,
        users: Vec<(Node, User)>,
        live_nodes: &HashSet<Node>,
    ) {
        let mut gone: HashSet<_> = topic.presence.users_elsewhere().collect();
        for (node, user) in users {
            if node != broker.node && live_nodes.contains(&node) {
                topic.presence.join_at(node, &user);
                gone.remove(&(node, user.id));
            } else if node != broker.node || topic.presence.entry_here(&user.id).is_none() {
                broker.tell(Order::Leave(topic.name.clone(), node, user.id));
            }
        }
        gone.iter().for_each(|(node, id)| topic.presence.leave_at(*node, id));
        // Even if the broker has them, other nodes may have given them up.
        topic.presence.users_here().for_each(|user| broker.tell(Order::Join(topic.name.clone(), user)));
    }

    fn apply(&self, broker: &Broker, topic: &mut Topic, entry: Entry) {
        match entry {
            Entry::Message(position, message) => {
                let (publication, is_latest) =
                    (topic.publication(position, message), topic.options.is_latest);
                topic.history.push(&publication, topic.options.history);
                self.tell(topic, News::Publication { publication, is_latest });
            }
            Entry::Close { count, code, reason } => {
                topic.mirror.get_or_insert_default().closes = count;
                self.workers.post(&topic.audience, News::Close(code, reason), None);
            }
            Entry::Join(node, _) if node == broker.node => {}
            // If the user is here, they have come back, or another node took this one for dead.
            Entry::Leave(node, id) if node == broker.node => {
                if let Some(entry) = topic.presence.entry_here(&id).cloned() {
                    broker.tell(Order::Join(topic.name.clone(), User { id, entry }));
                }
            }
            Entry::Join(node, user) => {
                broker.note_node(node);
                topic.presence.join_at(node, &user);
            }
            Entry::Leave(node, id) => topic.presence.leave_at(node, &id),
        }
    }
}
