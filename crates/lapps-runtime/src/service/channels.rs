//! The channels of `bcast`: topics that go by number, and must be created first.

use std::collections::HashSet;
use std::sync::Arc;

use lapps_hub::{Format, Hub, Member, Message, Published, Subscription, TopicOptions};
use lapps_lua::Refused;
use parking_lot::RwLock;

const CHANNELS_MAX: usize = 1_000_000;

pub struct Channels {
    created: RwLock<HashSet<u64>>,
    pub hub: Arc<Hub>,
}

impl Channels {
    /// Its name at the broker, which no application can have.
    pub const NAME: &str = ".bcast";

    pub fn new(hub: Arc<Hub>) -> Self {
        Self { created: RwLock::default(), hub }
    }

    /// Creating twice is creating once.
    pub fn create(&self, channel: u64) -> Result<(), Refused> {
        let mut created = self.created.write();
        if created.len() >= CHANNELS_MAX && !created.contains(&channel) {
            return Err(Refused::TooManyChannels);
        }
        created.insert(channel);
        Ok(())
    }

    pub fn subscribe(
        &self,
        channel: u64,
        member: Member,
        is_open: impl FnOnce() -> bool,
    ) -> Result<(), Refused> {
        self.hub.subscribe(&self.topic(channel)?, member, &Subscription::default(), is_open)?;
        Ok(())
    }

    pub fn unsubscribe(&self, channel: u64, member: Member) -> Result<(), Refused> {
        self.topic(channel).map(|topic| self.hub.unsubscribe(&topic, member))
    }

    /// The worker `sender` is not woken, and must read its mail next.
    pub fn send(&self, channel: u64, payload: &[u8], sender: usize) -> Result<Published, Refused> {
        let message = Message { format: Format::Binary, payload: payload.into(), except: None };
        Ok(self.hub.publish(&self.topic(channel)?, TopicOptions::default(), message, Some(sender))?)
    }

    fn topic(&self, channel: u64) -> Result<String, Refused> {
        self.created.read().contains(&channel).then(|| channel.to_string()).ok_or(Refused::UnknownChannel)
    }
}
