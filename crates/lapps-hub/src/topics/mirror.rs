//! What a node knows of a topic at the broker, and what the broker tells it.

use std::sync::Arc;

use super::presence::Node;
use super::{Message, Position, TopicOptions, User};

#[derive(Default)]
pub struct Mirror {
    /// While a snapshot is on its way.
    pub held_back: Option<Vec<Entry>>,
    /// It has had one.
    pub is_known: bool,
    /// How many disconnects the topic has had.
    pub closes: u64,
}

/// What a topic's channel carries.
#[derive(Debug, PartialEq)]
pub enum Entry {
    Message(Position, Message),
    Close { count: u64, code: u16, reason: Arc<str> },
    Join(Node, User),
    Leave(Node, Arc<str>),
}

/// A topic that wants a snapshot.
pub struct Listening {
    pub topic: Arc<str>,
    pub options: TopicOptions,
    pub tag: u64,
    /// The snapshot needs only the messages that follow it.
    pub head: Option<Position>,
}

pub struct Snapshot {
    pub head: Position,
    /// The position before the first message.
    pub base: Position,
    pub messages: Vec<(Position, Message)>,
    pub closes: u64,
    pub users: Vec<(Node, User)>,
}
