//! A hub's link to Redis or Valkey, which orders and stores the topics of a cluster.
//!
//! Workers put requests in a queue. One task, the session, carries them to the primary of each shard and brings back
//! what the topics' channels say. A topic's requests keep their order, and an answer proves that all its earlier
//! messages have arrived.

mod attachment;
mod channels;
mod commands;
mod format;
mod journal;
mod lease;
mod link;
mod load;
mod order;
mod sequence;
mod session;
mod shards;
mod tasks;
mod wire;

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use lapps_redis::Target as BrokerAddress;
use parking_lot::Mutex;
use tokio::sync::Notify;

pub use self::attachment::{Attachment, Roster, ScriptCall, ScriptError};
pub use self::order::{Answer as BrokerAnswer, Inbox, Order, Receipt, Reply, Sender};
use self::order::{Failure, Request};
pub use self::session::stay_connected;
use self::tasks::Tasks;
use crate::topics::TopicError;
use crate::topics::presence::Node;

/// How often the keys of a topic with subscribers are kept from expiring.
pub const RENEWAL_INTERVAL: Duration = Duration::from_secs(100);

/// The broker drops a subscriber that has 32 MiB waiting.
pub const MESSAGE_BYTES_MAX: usize = 16 << 20;

/// Past this, callers are refused.
const BACKLOG_BYTES_MAX: usize = 64 << 20;

/// Past this, a publisher waits even with `wait = false`.
const BACKLOG_BYTES_HIGH: usize = 8 << 20;

/// This much is sent without waiting for the end of a worker's turn.
const GATHERED_BYTES_MAX: usize = 32 << 10;

pub struct Broker {
    address: BrokerAddress,
    pub node: Node,
    queue: Mutex<Queue>,
    has_requests: Notify,
    /// What the session has taken from the queue, and has yet to send.
    unsent_bytes: AtomicUsize,
    /// Those that have had users in a mirror.
    known_nodes: Mutex<HashSet<Node>>,
    pub tasks: Tasks,
    pub attachment: OnceLock<Arc<dyn Attachment>>,
    /// Publishes with `wait = false` that have failed, and the last reason.
    lost: (AtomicU64, Mutex<Option<TopicError>>),
}

#[derive(Default)]
struct Queue {
    requests: Vec<Request>,
    bytes: usize,
    state: State,
}

#[derive(Default, Clone, PartialEq)]
enum State {
    /// For the first time. Requests wait.
    #[default]
    Connecting,
    Up,
    /// Some shards are away.
    Partial(Arc<str>),
    Down(Arc<str>),
}

/// What a hub knows of its broker.
#[derive(Debug, Clone, Copy)]
pub struct BrokerStatus {
    /// To at least one shard.
    pub is_connected: bool,
    pub has_all_shards: bool,
    pub backlog_bytes: usize,
    /// Publishes with `wait = false` that have failed.
    pub lost_publishes: u64,
}

impl Broker {
    pub fn new(address: &BrokerAddress) -> Self {
        let (queue, has_requests, unsent_bytes, known_nodes, tasks, attachment, lost) = Default::default();
        let (address, node) = (address.clone(), fastrand::u64(..));
        Self { address, node, queue, has_requests, unsent_bytes, known_nodes, tasks, attachment, lost }
    }

    pub fn status(&self) -> BrokerStatus {
        let queue = self.queue.lock();
        BrokerStatus {
            is_connected: matches!(queue.state, State::Up | State::Partial(_)),
            has_all_shards: queue.state == State::Up,
            backlog_bytes: queue.bytes + self.unsent_bytes.load(Relaxed),
            lost_publishes: self.lost.0.load(Relaxed),
        }
    }

    pub fn is_behind(&self) -> bool {
        self.status().backlog_bytes > BACKLOG_BYTES_HIGH
    }

    /// It may stay in the queue until [`Self::flush`].
    pub fn gather(&self, name: &str, order: Order, reply: Reply) -> Result<(), TopicError> {
        let request = Request { reply, ..Request::new(name.into(), order) };
        let mut queue = self.queue.lock();
        self.check_room(&queue)?;
        if queue.push(request) > GATHERED_BYTES_MAX {
            self.flush();
        }
        Ok(())
    }

    /// Likewise.
    pub fn call_script(&self, name: &str, call: ScriptCall) {
        let mut queue = self.queue.lock();
        match self.check_room(&queue) {
            Ok(()) => _ = queue.push(Request::new(name.into(), Order::Script(Box::new(call)))),
            Err(error) => {
                drop(queue);
                (call.done)(Err(ScriptError { reason: error.to_string(), may_have_run: false }));
            }
        }
    }

    fn check_room(&self, queue: &Queue) -> Result<(), TopicError> {
        if let State::Down(reason) = &queue.state {
            return Err(Failure::Unsent(reason.clone()).into());
        } else if queue.bytes + self.unsent_bytes.load(Relaxed) > BACKLOG_BYTES_MAX {
            return Err(TopicError::Broker("64 MiB are waiting for the broker already".into()));
        }
        Ok(())
    }

    pub fn flush(&self) {
        self.has_requests.notify_one();
    }

    pub fn ask(&self, name: &str, order: Order) -> Result<Receipt, TopicError> {
        let (reply, receipt) = Reply::with_receipt();
        self.gather(name, order, reply)?;
        self.flush();
        Ok(receipt)
    }

    /// For what keeps the broker and the mirrors equal. It is never refused.
    pub fn tell(&self, name: &Arc<str>, order: Order) {
        self.queue.lock().push(Request::new(name.clone(), order));
        self.flush();
    }

    pub fn note_node(&self, node: Node) {
        self.known_nodes.lock().insert(node);
    }

    /// The session logs it.
    pub fn note_lost_publish(&self, reason: TopicError) {
        *self.lost.1.lock() = Some(reason);
        self.lost.0.fetch_add(1, Relaxed);
    }
}

impl Queue {
    fn push(&mut self, request: Request) -> usize {
        self.bytes += request.bytes();
        self.requests.push(request);
        self.bytes
    }
}
