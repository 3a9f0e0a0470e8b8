//! What is known of one topic, and the shard that holds it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use super::history::History;
use super::mirror::{Listening, Mirror};
use super::presence::Presence;
use super::{Audience, Message, Position, Publication, TopicOptions};

/// A part of a hub's topics. Its lock is that of each of them.
#[derive(Default)]
pub struct Shard {
    pub topics: HashMap<Arc<str>, Box<Topic>>,
    /// When idle topics expire or, with a broker, when its keys need renewing.
    pub due: BTreeMap<(Instant, u64), Arc<str>>,
}

pub struct Topic {
    pub name: Arc<str>,
    /// Random. It tells this topic from an earlier one of the same name.
    pub tag: u64,
    /// Those of the last call that named it.
    pub options: TopicOptions,
    pub audience: Audience,
    /// Subscriptions and `Hold`s.
    pub holds: usize,
    pub has_had_subscribers: bool,
    pub history: History,
    pub presence: Presence,
    pub mirror: Option<Box<Mirror>>,
    /// Its key in [`Shard::due`].
    pub due: Option<Instant>,
    /// Its part of the hub's `kept_bytes`.
    pub counted_bytes: usize,
}

impl Topic {
    pub fn new(name: &str, options: TopicOptions) -> Self {
        let tag = fastrand::u64(..);
        Self {
            name: name.into(),
            tag,
            options,
            audience: Audience::new(),
            holds: 0,
            has_had_subscribers: false,
            history: History::after(Position { tag, number: 0 }),
            presence: Presence::default(),
            mirror: None,
            due: None,
            counted_bytes: 0,
        }
    }

    pub fn is_known(&self) -> bool {
        self.mirror.as_ref().is_none_or(|mirror| mirror.is_known)
    }

    /// Until a snapshot has come.
    pub fn hold_back(&mut self) {
        self.mirror.get_or_insert_default().held_back = Some(Vec::new());
    }

    pub fn begin_loading(&mut self) -> Listening {
        self.hold_back();
        let head = self.is_known().then(|| self.history.head());
        Listening { topic: self.name.clone(), options: self.options, tag: self.tag, head }
    }

    pub fn publication(&self, position: Position, message: Message) -> Arc<Publication> {
        Arc::new(Publication { topic: self.name.clone(), position, message, attachment: Default::default() })
    }
}
