//! What a hub does by itself: it announces presence, frees idle topics, and stays connected to its broker.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::broker::{Order, stay_connected};
use super::{Hub, News};

/// Changes of presence are gathered for at least this long, so that a storm of joins makes few messages.
const PRESENCE_DELAY: Duration = Duration::from_millis(50);

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

impl Hub {
    pub async fn run(self: Arc<Self>) {
        tokio::join!(self.tend(), stay_connected(&self));
    }

    /// Announces changes of presence and frees idle topics, for as long as it is polled.
    async fn tend(&self) {
        let mut sweeps = tokio::time::interval(SWEEP_INTERVAL);
        loop {
            tokio::select! {
                _ = sweeps.tick() => self.sweep(Instant::now()),
                () = self.has_presence_news.notified() => {
                    tokio::time::sleep(PRESENCE_DELAY).await;
                    self.announce_presence(Instant::now());
                }
            }
        }
    }

    pub(super) fn announce_presence(&self, now: Instant) {
        // Taken first, as no topic may be locked under this lock.
        let names = std::mem::take(&mut *self.presence_news.lock());
        for name in names {
            self.with_topic(&name, |topic| {
                let subscribers = topic.audience.values().map(|members| members.len()).sum();
                if topic.presence.is_batch_due(subscribers, now) {
                    for user in topic.presence.take_updated_here() {
                        self.broker
                            .iter()
                            .for_each(|broker| broker.tell(&name, Order::Join(user.clone(), true)));
                    }
                    for changes in topic.presence.take_changes(now) {
                        self.tell(topic, News::Presence(name.clone(), changes));
                    }
                } else if topic.presence.has_changed() {
                    self.presence_news.lock().push(name.clone());
                    self.has_presence_news.notify_one();
                }
            });
        }
    }
}
