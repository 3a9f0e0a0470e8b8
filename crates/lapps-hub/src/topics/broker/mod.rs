//! A hub's link to Redis or Valkey, which orders and stores the topics of a cluster.
//!
//! Workers put orders in a queue. One connection carries them in batches, and brings back what the topics' channels
//! say. So this node's orders keep their sequence, and a reply proves that all earlier messages have arrived.

mod address;
mod batch;
mod dial;
mod format;
mod session;

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

pub use self::address::BrokerAddress;
pub use self::session::stay_connected;
use crate::topics::mirror::Listening;
use crate::topics::presence::Node;
use crate::topics::{Message, TopicError, TopicOptions, User};

/// A node must claim a task again within this time, or another may take it.
pub const LEASE_LIFETIME: Duration = Duration::from_secs(10);

/// How often the keys of a topic with subscribers are kept from expiring.
pub const RENEWAL_INTERVAL: Duration = Duration::from_secs(100);

/// The broker drops a subscriber that has 32 MiB waiting.
const MESSAGE_BYTES_MAX: usize = 16 << 20;

/// Past this, callers are refused. Past twice this, the connection is given up.
const QUEUE_BYTES_MAX: usize = 64 << 20;

pub struct Broker {
    address: BrokerAddress,
    pub node: Node,
    queue: Mutex<Queue>,
    has_orders: Notify,
    /// Those that have had users in a mirror.
    known_nodes: Mutex<HashSet<Node>>,
}

#[derive(Default)]
struct Queue {
    orders: VecDeque<(Order, Option<Reply>)>,
    bytes: usize,
    link: Link,
}

#[derive(Default, PartialEq)]
enum Link {
    /// For the first time. Orders wait.
    #[default]
    Connecting,
    Up,
    /// Orders are refused, or dropped if the next connection makes up for them.
    Down(String),
}

pub enum Order {
    Publish(Arc<str>, TopicOptions, Message),
    Close(Arc<str>, TopicOptions, u16, Box<str>),
    Listen(Listening),
    Unlisten(Arc<str>),
    Renew(Arc<str>, TopicOptions),
    Join(Arc<str>, User),
    Leave(Arc<str>, Node, Arc<str>),
    /// Only to be answered.
    Fence,
    Claim(Box<str>),
    Resign,
}

type Reply = oneshot::Sender<Result<bool, TopicError>>;

/// The broker's answer to come: true, unless it is a claim that has failed.
pub struct Receipt(oneshot::Receiver<Result<bool, TopicError>>);

impl Broker {
    pub fn new(address: &BrokerAddress) -> Self {
        let (queue, has_orders, known_nodes) = Default::default();
        Self { address: address.clone(), node: fastrand::u64(..), queue, has_orders, known_nodes }
    }

    pub fn is_connected(&self) -> bool {
        self.queue.lock().link == Link::Up
    }

    pub fn ask(&self, order: Order) -> Result<Receipt, TopicError> {
        let mut queue = self.queue.lock();
        let refusal = match (&queue.link, &order) {
            (_, Order::Publish(.., message)) if message.payload.len() > MESSAGE_BYTES_MAX => {
                "a message through the broker has 16 MiB at most".into()
            }
            (Link::Down(reason), _) => format!("the broker is not available: {reason}"),
            _ if queue.bytes > QUEUE_BYTES_MAX => "64 MiB are waiting for the broker already".into(),
            _ => {
                let (reply, receipt) = oneshot::channel();
                self.push(&mut queue, order, Some(reply));
                return Ok(Receipt(receipt));
            }
        };
        Err(TopicError::Broker(refusal))
    }

    /// For what keeps the broker and the mirrors equal.
    pub fn tell(&self, order: Order) {
        let mut queue = self.queue.lock();
        if queue.bytes > 2 * QUEUE_BYTES_MAX {
            queue.link = Link::Down("it does not keep up".into());
        }
        if !matches!(queue.link, Link::Down(_)) {
            self.push(&mut queue, order, None);
        }
    }

    pub fn note_node(&self, node: Node) {
        self.known_nodes.lock().insert(node);
    }

    fn push(&self, queue: &mut Queue, order: Order, reply: Option<Reply>) {
        queue.bytes += order.bytes();
        queue.orders.push_back((order, reply));
        if queue.orders.len() == 1 {
            self.has_orders.notify_one();
        }
    }
}

impl Order {
    fn bytes(&self) -> usize {
        size_of::<Self>()
            + if let Self::Publish(topic, _, it) = self { topic.len() + it.payload.len() } else { 0 }
    }
}

impl Receipt {
    pub async fn wait(self) -> Result<bool, TopicError> {
        self.0.await.unwrap_or_else(|_| Err(unanswered()))
    }

    /// Not on the side thread. Every wait for the broker has a timeout, so this ends.
    pub fn block(self) -> Result<bool, TopicError> {
        self.0.blocking_recv().unwrap_or_else(|_| Err(unanswered()))
    }
}

fn unanswered() -> TopicError {
    TopicError::Broker("the broker did not answer, so it may or may not have taken this".into())
}
