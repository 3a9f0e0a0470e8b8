//! Keeps a topic equal to the one at the broker.
//!
//! A node subscribes to the topic's channel, then loads a snapshot, and holds back what the channel brings until that
//! has come. It loads another when the subscription has been interrupted, or the numbers of the messages have a hole.

use std::collections::HashSet;

use tracing::warn;

use super::broker::{Broker, Order};
use super::history::History;
use super::message::GAP_CODE;
use super::mirror::{Entry, Listening, Snapshot};
use super::presence::Node;
use super::topic::Topic;
use super::{Hub, News, Position, Recall, User};

impl Hub {
    pub(crate) fn has_topic(&self, name: &str) -> bool {
        self.with_topic(name, |_| ()).is_some()
    }

    pub(crate) fn begin_loading(&self, name: &str) -> Option<Listening> {
        self.with_topic(name, Topic::begin_loading)
    }

    /// Its subscribers are closed, and new ones must wait for a snapshot.
    pub(crate) fn give_up_loading(&self, name: &str) {
        self.with_topic(name, |topic| {
            topic.mirror.get_or_insert_default().is_known = false;
            self.workers.post(&topic.audience, News::gap(), None);
        });
    }

    pub(crate) fn receive(&self, broker: &Broker, name: &str, entry: Entry) {
        self.with_topic(name, |topic| self.apply(broker, topic, entry));
        self.make_room(name);
    }

    /// Returns whether subscribers have been closed for a gap.
    pub(crate) fn load(
        &self,
        broker: &Broker,
        asked: &Listening,
        snapshot: Snapshot,
        is_alive: impl Fn(Node) -> bool,
    ) -> bool {
        let has_closed = self.with_topic(&asked.topic, |topic| {
            let mirror = topic.mirror.as_mut().filter(|_| topic.tag == asked.tag)?;
            let held_back = mirror.held_back.take()?;
            let was_known = std::mem::replace(&mut mirror.is_known, true);
            let has_missed_close = std::mem::replace(&mut mirror.closes, snapshot.closes) != snapshot.closes;
            let Snapshot { head, base, messages, closes, users } = snapshot;

            let old_head = topic.history.head();
            if head != old_head {
                if base != old_head {
                    topic.history = History::after(base);
                }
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
                broker.tell(&topic.name, Order::Renew(topic.options));
            }
            topic.history.trim(topic.options.history, usize::MAX);
            self.load_presence(broker, topic, users, is_alive);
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
                broker.tell(&topic.name, Order::Leave(node, id, false));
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
        is_alive: impl Fn(Node) -> bool,
    ) {
        let (mut gone, mut listed) =
            (HashSet::<_>::from_iter(topic.presence.users_elsewhere()), HashSet::new());
        for (node, user) in users {
            let entry_here = topic.presence.entry_here(&user.id).filter(|_| node == broker.node);
            if let Some(entry) = entry_here {
                listed.extend((*entry == user.entry).then_some(user.id));
            } else if node != broker.node && is_alive(node) {
                broker.note_node(node);
                topic.presence.join_at(node, &user);
                gone.remove(&(node, user.id));
            } else {
                broker.tell(&topic.name, Order::Leave(node, user.id, false));
            }
        }
        gone.iter().for_each(|(node, id)| topic.presence.leave_at(*node, id));
        for user in topic.presence.users_here().filter(|user| !listed.contains(&user.id)) {
            broker.tell(&topic.name, Order::Join(user, true));
        }
    }

    fn apply(&self, broker: &Broker, topic: &mut Topic, entry: Entry) {
        if let Some(held_back) = topic.mirror.as_mut().and_then(|it| it.held_back.as_mut()) {
            return held_back.push(entry);
        }
        match entry {
            // Nodes miss each other's messages while the broker changes between one shard and several.
            Entry::Message(position, _)
                if position.number > topic.history.head().number.saturating_add(1) =>
            {
                topic.hold_back();
                broker.tell(&topic.name, Order::Listen);
            }
            Entry::Message(position, message) => {
                let (publication, is_latest) =
                    (topic.publication(position, message), topic.options.is_latest);
                topic.history.push(&publication, topic.options.history);
                self.tell(topic, News::Publication { publication, is_latest });
            }
            Entry::Close { count, code, reason } => {
                topic.mirror.get_or_insert_default().closes = count;
                self.workers.post(&topic.audience, News::Close(code, reason), None);
                // An audit has found a message lost, and has given the others new positions.
                if code == GAP_CODE {
                    topic.hold_back();
                    topic.mirror.get_or_insert_default().is_known = false;
                    broker.tell(&topic.name, Order::Listen);
                }
            }
            // If the user is here, they have come back, or another node took this one for dead.
            Entry::Leave(node, id) if node == broker.node => {
                if let Some(entry) = topic.presence.entry_here(&id).cloned() {
                    broker.tell(&topic.name, Order::Join(User { id, entry }, true));
                }
            }
            // Every node takes a user's `info` in the broker's order, and keeps its own entry there equal to it.
            Entry::Join(node, user) => {
                let is_news_here =
                    topic.presence.entry_here(&user.id).is_some_and(|entry| *entry != user.entry);
                if node != broker.node {
                    broker.note_node(node);
                    topic.presence.join_at(node, &user);
                }
                if is_news_here && (node != broker.node || topic.presence.take_echo(&user)) {
                    broker.tell(&topic.name, Order::Join(user, false));
                }
            }
            Entry::Leave(node, id) => topic.presence.leave_at(node, &id),
        }
    }
}
