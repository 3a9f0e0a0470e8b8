//! What a service needs from the server around it.

use lapps_doc::Value;
use lapps_hub::{Queues, StopFlag, TopicError};
use lapps_proto::Kind;

use crate::codes::codes;
use crate::{Client, Failure, Warning};

/// No method may call into Lua. Any of them may be called between two others, by a finalizer.
///
/// A handler names a connection anywhere in the process. Scripts can pass any number as one.
pub trait Host: 'static {
    /// Waits for the next event. Whatever was sent before may go out now.
    fn next_event(&mut self) -> Event;

    /// The bytes of the last message. They stay in place until the next call of [`Self::next_event`].
    fn payload(&self) -> &[u8];

    fn send(&mut self, handler: u64, kind: Kind, payload: &[u8]) -> Result<(), Refused>;

    /// `code` is one that may be sent.
    fn close(&mut self, handler: u64, code: u16, reason: &str) -> Result<(), Refused>;

    fn create_channel(&mut self, channel: u64) -> Result<(), Refused>;

    fn set_subscribed(&mut self, channel: u64, handler: u64, is_subscribed: bool) -> Result<(), Refused>;

    /// Sends a binary message to a channel's subscribers.
    fn broadcast(&mut self, channel: u64, payload: &[u8]) -> Result<(), Refused>;

    fn queues(&self) -> &'static Queues<Value>;

    fn client(&mut self) -> &mut impl Client;

    /// Sends what is queued, the client's too. To be called before anything that blocks.
    fn flush(&mut self);

    /// Whatever blocks must end when this is raised. It unparks this thread.
    fn stop_flag(&self) -> &'static StopFlag;

    /// A callback of a running service has failed.
    fn report(&mut self, callback: &str, failure: Failure);

    fn warn(&mut self, warning: Warning);
}

#[derive(Debug, Clone, Copy)]
pub enum Event {
    Message(u64, Kind),
    Disconnect(u64),
    /// The last event, once every connection has had its [`Event::Disconnect`].
    Stop,
}

codes! {
    pub enum Refused {
        UnknownHandler = 1,
        /// The instance that has the connection is too far behind.
        Overloaded,
        BadCloseCode,
        UnknownChannel,
        TooManyChannels,
        TooManySubscriptions,
        NoBroker,
    }
}

impl Refused {
    /// As a service sees them.
    pub(crate) const TEXTS: [(Self, &str); 7] = [
        (Self::UnknownHandler, "there is no connection with this handler"),
        (Self::Overloaded, "an instance that would get this is too far behind"),
        (Self::BadCloseCode, "a close code is 1000 to 1003, 1007 to 1014, or 3000 to 4999"),
        (Self::UnknownChannel, "there is no such channel: call bcast:create first"),
        (Self::TooManyChannels, "there are 1,000,000 channels already"),
        (Self::TooManySubscriptions, "this connection has 100,000 subscriptions already"),
        (Self::NoBroker, "the broker cannot take this"),
    ];
}

impl From<TopicError> for Refused {
    fn from(error: TopicError) -> Self {
        match error {
            TopicError::Overloaded => Self::Overloaded,
            TopicError::TooManySubscriptions | TopicError::TooManyFeeds => Self::TooManySubscriptions,
            TopicError::MemberIsGone => Self::UnknownHandler,
            TopicError::Gap
            | TopicError::TooLarge
            | TopicError::Behind
            | TopicError::Broker(_)
            | TopicError::MessageTooLarge => Self::NoBroker,
        }
    }
}
