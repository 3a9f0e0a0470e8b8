//! Where topics live, and for how long.

use std::hash::BuildHasher;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use parking_lot::Mutex;
use tracing::warn;

use super::broker::{Order, RENEWAL_INTERVAL};
use super::topic::{Shard, Topic};
use super::{Hub, SHARDS, TopicOptions};

/// What a topic without subscribers counts against the budget, besides its name and messages.
const IDLE_TOPIC_BYTES: usize = 768;

impl Hub {
    /// Runs `work` under the lock of a topic, if that exists.
    pub(super) fn with_topic<R>(&self, name: &str, work: impl FnOnce(&mut Topic) -> R) -> Option<R> {
        self.visit(&mut self.shard_of(name).lock(), name, work)
    }

    /// Likewise, and makes it first if need be.
    pub(super) fn with_new_topic<R>(
        &self,
        name: &str,
        options: TopicOptions,
        work: impl FnOnce(&mut Topic) -> R,
    ) -> R {
        let mut shard = self.shard_of(name).lock();
        if !shard.topics.contains_key(name) {
            let topic = self.make_topic(name, options);
            shard.topics.insert(topic.name.clone(), topic);
        }
        let outcome = self.visit(&mut shard, name, |topic| {
            topic.options = options;
            work(topic)
        });
        outcome.expect("it was there or has been made")
    }

    pub(super) fn with_each_topic(&self, mut work: impl FnMut(&mut Topic)) {
        for shard in &self.shards {
            let mut shard = shard.lock();
            for name in Vec::from_iter(shard.topics.keys().cloned()) {
                self.visit(&mut shard, &name, &mut work);
            }
        }
    }

    pub(super) fn sweep(&self, now: Instant) {
        for shard in &self.shards {
            let mut shard = shard.lock();
            while let Some(entry) = shard.due.first_entry().filter(|entry| entry.key().0 <= now) {
                let name = entry.remove();
                match &self.broker {
                    None => self.remove(&mut shard, &name),
                    Some(broker) => drop(self.visit(&mut shard, &name, |topic| {
                        topic.due = None;
                        broker.tell(&name, Order::Renew(topic.options));
                    })),
                }
            }
        }
    }

    /// Keeps the histories within their budget. Idle topics go first, and then the older messages of the one that
    /// has just grown.
    pub(super) fn make_room(&self, name: &str) {
        let excess = || self.kept_bytes.load(Relaxed).saturating_sub(self.kept_bytes_max);
        if excess() == 0 {
            return;
        }
        if !self.has_been_full.swap(true, Relaxed) {
            warn!("the histories of `{}` have reached `max_history`, so the oldest now go early", self.name);
        }
        // With a broker no topic is idle.
        let mut misses = if self.broker.is_some() { SHARDS } else { 0 };
        while excess() > 0 && misses < SHARDS {
            let mut shard = self.shards[self.next_to_evict.fetch_add(1, Relaxed) % SHARDS].lock();
            let oldest = shard.due.first_key_value().map(|(_, name)| name.clone());
            misses = if oldest.is_some() { 0 } else { misses + 1 };
            oldest.inspect(|name| self.remove(&mut shard, name));
        }
        self.with_topic(name, |topic| {
            topic.history.trim(usize::MAX, topic.history.bytes().saturating_sub(excess()))
        });
    }

    #[cfg(test)]
    pub(super) fn topic_count(&self) -> usize {
        self.shards.iter().map(|shard| shard.lock().topics.len()).sum()
    }

    fn shard_of(&self, name: &str) -> &Mutex<Shard> {
        &self.shards[self.hasher.hash_one(name) as usize % SHARDS]
    }

    fn make_topic(&self, name: &str, options: TopicOptions) -> Box<Topic> {
        let mut topic = Box::new(Topic::new(name, options));
        if let Some(broker) = &self.broker {
            topic.hold_back();
            broker.tell(&topic.name, Order::Listen);
        }
        topic
    }

    /// Every change to a topic goes through here, which then does its bookkeeping.
    fn visit<R>(&self, shard: &mut Shard, name: &str, work: impl FnOnce(&mut Topic) -> R) -> Option<R> {
        let topic = shard.topics.get_mut(name)?;
        let had_presence_news = topic.presence.has_changed();
        let head = topic.history.head();
        let outcome = work(topic);
        let is_idle = topic.holds == 0;
        if is_idle && (self.broker.is_some() || topic.options.history == 0) {
            self.remove(shard, name);
            return Some(outcome);
        }
        if topic.presence.has_changed() && !had_presence_news {
            self.presence_news.lock().push(topic.name.clone());
            self.has_presence_news.notify_one();
        }
        self.count_bytes(
            topic,
            topic.history.bytes() + usize::from(is_idle) * (IDLE_TOPIC_BYTES + name.len()),
        );
        let due = match self.broker {
            Some(_) => topic.due.or_else(|| Some(Instant::now() + RENEWAL_INTERVAL)),
            // Reading it does not keep it.
            None if is_idle && topic.due.is_some() && head == topic.history.head() => topic.due,
            None => is_idle.then(|| Instant::now() + topic.options.expire),
        };
        if due != topic.due {
            std::mem::replace(&mut topic.due, due).map(|time| shard.due.remove(&(time, topic.tag)));
            due.map(|time| shard.due.insert((time, topic.tag), topic.name.clone()));
        }
        Some(outcome)
    }

    fn remove(&self, shard: &mut Shard, name: &str) {
        let Some(mut topic) = shard.topics.remove(name) else { return };
        topic.due.map(|time| shard.due.remove(&(time, topic.tag)));
        self.count_bytes(&mut topic, 0);
        if let Some(broker) = &self.broker {
            broker.tell(&topic.name, Order::Unlisten);
            if topic.has_had_subscribers {
                broker.tell(&topic.name, Order::Renew(topic.options));
            }
        }
        if shard.topics.capacity() > 4 * shard.topics.len().max(64) {
            shard.topics.shrink_to_fit();
        }
    }

    fn count_bytes(&self, topic: &mut Topic, bytes: usize) {
        if bytes != topic.counted_bytes {
            // It wraps around to subtract.
            self.kept_bytes.fetch_add(bytes.wrapping_sub(topic.counted_bytes), Relaxed);
            topic.counted_bytes = bytes;
        }
    }
}
