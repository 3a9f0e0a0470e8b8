//! What the module `cws` needs from the server.

use lapps_proto::Kind;

/// An instance's own WebSocket connections. Any method may be called between two others, by a finalizer.
///
/// `Host::flush` waits until the kernel has all that was sent here, or its connections have been dropped.
pub trait Client {
    /// Blocks until TCP has connected. Returns a handler that no other connection of this client ever has.
    fn open(&mut self, uri: &str) -> Result<u64, String>;

    /// Queues a message if the connection is open, and never waits. Returns whether `Host::flush` must follow.
    fn send(&mut self, handler: u64, kind: Kind, payload: &[u8]) -> Result<bool, NotOpen>;

    fn is_open(&self, handler: u64) -> bool;

    /// Never waits. The connection has no more events.
    fn close(&mut self, handler: u64);

    /// Waits a moment for events. Returns false while one is lent, as there can be no pass then.
    fn begin_pass(&mut self) -> bool;

    /// The next event of the pass. Its bytes are lent: they stay in place until [`Self::take_back`].
    fn next_event(&mut self) -> Option<(u64, ClientEvent, &[u8])>;

    fn take_back(&mut self);
}

#[derive(Debug, Clone, Copy)]
pub struct NotOpen;

#[derive(Debug, Clone, Copy)]
pub enum ClientEvent {
    Opened,
    Message(Kind),
    /// Final. The bytes are the body of the server's close frame.
    Closed,
    /// Final. The server has broken the protocol.
    Violated,
    /// Final. The bytes say why.
    Failed,
}
