//! What is asked of the broker, and who hears the answer.

use std::fmt;
use std::sync::Arc;

use lapps_redis::Slot;
use tokio::sync::oneshot;

use super::attachment::{ScriptCall, ScriptError};
use super::format::{Page, Stamp};
use crate::topics::presence::Node;
use crate::topics::{Message, Position, TopicError, TopicOptions, User};

/// It concerns the topic or the task that its [`Request`] names, or with an empty name the node.
pub enum Order {
    Publish(TopicOptions, Message, Sender),
    Close(TopicOptions, u16, Box<str>, Sender),
    /// The topic has a mirror, which needs a snapshot. The session turns it into `Subscribe` and `Load`.
    Listen,
    Unlisten,
    Renew(TopicOptions),
    /// With whether other nodes are told, or only the list is changed.
    Join(User, bool),
    /// With whether other nodes are told even if the broker's list does not have the user.
    Leave(Node, Arc<str>, bool),
    /// Only to be answered, once the topic's mirror has all that came before.
    Fence,
    Resign,
    /// Asks for a `Beat`.
    WantBeat,
    Script(Box<ScriptCall>),
    /// For the attachment of that node.
    Packet(Node, Vec<u8>),

    /// With the number of the attempt.
    Subscribe(u64),
    Unsubscribe,
    Load(Box<Page>),
    /// Whether the message at this position has survived. With whether another server had acknowledged it.
    Audit(TopicOptions, Position, bool),
    /// With the number of its round.
    Barrier(u64),
    Ping,
    /// With whether the node is a host.
    Beat(bool),
    /// Subscribes to the node's own channel.
    Attend,
    /// Ends the lease of a node that is known to be dead.
    Evict(Node),
    /// With the record to write, and one that it may replace.
    Claim(String, String),
    Release(String),
    /// As `Hub::note_run`, with who hears the reply.
    NoteRun(u64, bool, oneshot::Sender<Result<String, TopicError>>),
}

/// Who publishes.
#[derive(Clone, Copy, PartialEq)]
pub enum Sender {
    /// A handler that waits for each answer, by a number that no other has meanwhile.
    Handler(u64),
    /// One that has said `wait = false`. It hears of no failure, so that is logged.
    Detached,
    Other,
}

pub struct Request {
    pub name: Arc<str>,
    pub order: Order,
    pub reply: Reply,
    pub slot: Slot,
    /// It rises in the order in which requests are to be sent.
    pub serial: u64,
    pub stamp: Option<Stamp>,
}

pub enum Reply {
    Nobody,
    /// With a number that means something to the inbox.
    Inbox(Arc<dyn Inbox>, u64),
    Receipt(oneshot::Sender<Answer>),
}

pub type Answer = Result<(), TopicError>;

/// Takes many answers with one wake-up. It must not wait.
pub trait Inbox: Send + Sync {
    fn post(&self, answers: std::vec::Drain<(u64, Answer)>);
}

/// An answer to come.
pub struct Receipt(oneshot::Receiver<Answer>);

#[derive(Debug, Clone, PartialEq)]
pub enum Failure {
    Unsent(Arc<str>),
    Unanswered,
    Refused(String),
}

/// Answers on their way to the inboxes.
#[derive(Default)]
pub struct Outbox {
    inbox: Option<Arc<dyn Inbox>>,
    answers: Vec<(u64, Answer)>,
}

impl Request {
    pub fn new(name: Arc<str>, order: Order) -> Self {
        Self { name, order, reply: Reply::Nobody, slot: 0, serial: 0, stamp: None }
    }

    /// What it takes while it waits here.
    pub fn bytes(&self) -> usize {
        let payload = match &self.order {
            Order::Publish(_, message, _) => message.payload.len(),
            Order::Script(call) => call.bytes(),
            Order::Packet(_, packet) => packet.len(),
            _ => 0,
        };
        size_of::<Self>() + self.name.len() + payload
    }

    /// How large its reply may be.
    pub fn reply_bytes(&self) -> usize {
        match &self.order {
            Order::Load(page) => page.bytes_max,
            Order::Script(call) => call.reply_bytes,
            _ => 0,
        }
    }

    /// The lower goes first. The lease must not wait behind a backlog, nor a subscription behind the node's own
    /// messages to its topic.
    pub fn lane(&self) -> usize {
        match &self.order {
            Order::Barrier(_) | Order::Ping | Order::Beat(_) | Order::Claim(..) => 0,
            Order::Subscribe(_) | Order::Unsubscribe | Order::Audit(..) => 1,
            Order::Load(page) if page.is_first => 1,
            _ => 2,
        }
    }

    /// Whether it is meant for one connection, and not for whichever server has its slot.
    pub fn is_for_connection(&self) -> bool {
        matches!(self.order, Order::Unsubscribe | Order::Barrier(_) | Order::Ping)
    }
}

impl Reply {
    pub fn with_receipt() -> (Self, Receipt) {
        let (sender, receiver) = oneshot::channel();
        (Self::Receipt(sender), Receipt(receiver))
    }
}

impl Receipt {
    pub async fn wait(self) -> Answer {
        self.0.await.unwrap_or_else(|_| Err(Failure::Unanswered.into()))
    }

    /// Not on the side thread. Every wait for the broker has a timeout, so this ends.
    pub fn block(self) -> Answer {
        self.0.blocking_recv().unwrap_or_else(|_| Err(Failure::Unanswered.into()))
    }
}

impl Failure {
    /// Whether the same request may succeed later.
    pub fn may_pass(&self) -> bool {
        !matches!(self, Self::Refused(text) if text.starts_with("ERR") || text.starts_with("WRONGTYPE"))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unsent(reason) => write!(f, "the broker is not available: {reason}"),
            Self::Unanswered => {
                f.write_str("the broker did not answer, so it may or may not have taken this")
            }
            Self::Refused(text) => write!(f, "the broker has refused it: {text}"),
        }
    }
}

impl From<Failure> for TopicError {
    fn from(failure: Failure) -> Self {
        Self::Broker(failure.to_string())
    }
}

impl From<Failure> for ScriptError {
    fn from(failure: Failure) -> Self {
        // A script that fails half-way is not undone.
        let is_unrun = matches!(&failure, Failure::Refused(text) if !text.contains("script"));
        let may_have_run = !(is_unrun || matches!(failure, Failure::Unsent(_)));
        Self { reason: failure.to_string(), may_have_run }
    }
}

impl Outbox {
    pub fn add(&mut self, reply: Reply, answer: Answer) {
        match reply {
            Reply::Nobody => {}
            Reply::Receipt(sender) => _ = sender.send(answer),
            Reply::Inbox(inbox, number) => {
                if !self.inbox.as_ref().is_some_and(|it| Arc::ptr_eq(it, &inbox)) {
                    self.flush();
                    self.inbox = Some(inbox);
                }
                self.answers.push((number, answer));
            }
        }
    }

    pub fn flush(&mut self) {
        if let Some(inbox) = self.inbox.take() {
            inbox.post(self.answers.drain(..));
        }
    }
}
