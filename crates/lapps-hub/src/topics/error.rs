//! Why a call on a topic fails.

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TopicError {
    #[error("gap")]
    Gap,
    #[error("closed")]
    MemberIsGone,
    #[error("this connection has too many subscriptions")]
    TooManySubscriptions,
    #[error("this worker has 100000 loops of app.subscribe already")]
    TooManyFeeds,
    #[error("a worker with subscribers is too far behind")]
    Overloaded,
    #[error("the answer is larger than a document may be")]
    TooLarge,
    #[error("a message through the broker has 16 MiB at most")]
    MessageTooLarge,
    /// Call `Hub::catch_up`, and ask again.
    #[error("this node has yet to hear from the broker")]
    Behind,
    #[error("{0}")]
    Broker(String),
}
