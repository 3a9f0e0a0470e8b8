//! The newest message of each `latest` topic that a slow reader has yet to get.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::{iter, slice};

use lapps_net::{Connections, Id};
use lapps_proto::Broadcast;

use crate::process::Peer;

#[derive(Default)]
pub struct Withheld(HashMap<Id, Messages>);

#[derive(Default)]
struct Messages {
    /// The topic that has waited longest comes first.
    topics: VecDeque<Arc<str>>,
    newest: HashMap<Arc<str>, Arc<Broadcast>>,
}

impl Withheld {
    /// Keeps the message if its reader is behind, and returns whether it has.
    pub fn keep(
        &mut self,
        connections: &mut Connections<Peer>,
        id: Id,
        topic: &Arc<str>,
        message: &Arc<Broadcast>,
    ) -> bool {
        let is_behind = connections.is_behind(id) || self.0.contains_key(&id);
        if is_behind {
            let messages = self.0.entry(id).or_default();
            if messages.newest.insert(topic.clone(), message.clone()).is_none() {
                messages.topics.push_back(topic.clone());
            }
        }
        is_behind
    }

    /// Sends for as long as the reader keeps up, or with `sends_all` regardless of that.
    pub fn send(&mut self, connections: &mut Connections<Peer>, id: Id, sends_all: bool) {
        let Some(messages) = self.0.get_mut(&id) else { return };
        while (sends_all || !connections.is_behind(id))
            && let Some(newest) = messages.topics.pop_front().and_then(|topic| messages.newest.remove(&topic))
        {
            connections.send_to_all(iter::once(id), slice::from_ref(&newest));
        }
        if messages.topics.is_empty() {
            self.0.remove(&id);
        }
    }

    pub fn drop_topic(&mut self, id: Id, topic: &str) {
        if let Some(messages) = self.0.get_mut(&id)
            && messages.newest.remove(topic).is_some()
        {
            messages.topics.retain(|other| **other != *topic);
        }
    }

    pub fn drop_reader(&mut self, id: Id) {
        if !self.0.is_empty() {
            self.0.remove(&id);
        }
    }
}
