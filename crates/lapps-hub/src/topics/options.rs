//! The settings of a topic.

use std::time::Duration;

/// What the application has said of a topic. Each call brings them, so a reload needs no more.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub struct TopicOptions {
    /// How many messages are kept.
    pub history: usize,
    /// How long they outlast the last message and the last subscriber.
    pub expire: Duration,
    pub is_latest: bool,
}
