//! What shares a hub's broker: it runs its own scripts there, follows the nodes' leases, and has mail from other nodes.

use std::collections::HashMap;
use std::time::Instant;

use bytes::Bytes;
use lapps_redis::Frame;

/// The session calls it, so no method may wait.
pub trait Attachment: Send + Sync {
    /// [`ScriptCall::script`] is a place in this list.
    fn scripts(&self) -> Vec<String>;

    /// Whether this node is to be listed in [`Roster::hosts`].
    fn is_host(&self) -> bool;

    /// After each renewal of this node's lease.
    fn renew(&self, roster: Roster);

    /// A packet that another node has sent to this one. Packets may be lost.
    fn receive(&self, packet: &[u8]);

    /// About twice a second.
    fn tick(&self);
}

/// The nodes of a cluster, as one renewal has found them. A lease goes by its epoch, and later ones are higher.
#[derive(Debug, Clone)]
pub struct Roster {
    pub node: u64,
    pub lease: u64,
    /// The node's own lease is sure to hold until then.
    pub until: Instant,
    /// The lease of each node that lives.
    pub live: HashMap<u64, u64>,
    /// The newest that the broker had given out.
    pub last_lease: u64,
    pub hosts: Vec<u64>,
    /// Until then, a node that is missing may still count on its lease.
    pub grace: Option<Instant>,
    /// The broker's clock in microseconds, which it read between these two times.
    pub clock: (u64, Instant, Instant),
}

pub struct ScriptCall {
    pub script: usize,
    /// The first `key_count` are keys, which must all be in one slot.
    pub words: Vec<Bytes>,
    pub key_count: usize,
    /// The reply has no more than this.
    pub reply_bytes: usize,
    pub done: Box<dyn FnOnce(Result<Frame, ScriptError>) + Send>,
}

pub struct ScriptError {
    pub reason: String,
    pub may_have_run: bool,
}

impl ScriptCall {
    pub(super) fn bytes(&self) -> usize {
        self.words.iter().map(Bytes::len).sum()
    }
}
