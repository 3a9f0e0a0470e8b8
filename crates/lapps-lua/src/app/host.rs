//! What an application needs from the server around it.
//!
//! No method may call into Lua, and any may be called between two others, by a finalizer. A handle names a connection
//! of this worker, and is never 0. It may be stale.

use std::path::Path;
use std::pin::Pin;
use std::time::Instant;

use lapps_doc::Value;
use lapps_hub::{Message, Recall, Store, Subscription, TopicError, TopicOptions};
use lapps_proto::Kind;
use lapps_proto::http::{Fields, Params};
use lapps_proto::rpc::Encoding;

use super::{Description, Upstreams};
use crate::Failure;

pub trait Host: Runtime + Responder + Sockets + Publisher + Upstreams + 'static {}

impl<H: Runtime + Responder + Sockets + Publisher + Upstreams + 'static> Host for H {}

/// What a call that has waited returns: a value, or nil and a reason.
pub type Answer = Result<Value, String>;

pub type Work = Pin<Box<dyn Future<Output = Answer> + Send>>;

/// Names an answer that is still to come.
pub type Ticket = u32;

/// All of it concerns the state that is running.
pub trait Runtime {
    /// Waits for the next event. Whatever was sent before may go out now.
    fn next_event(&mut self) -> Event;

    /// The bytes of the last event. They stay in place until the next.
    fn payload(&self) -> &[u8];

    /// The handler of the last event has begun to wait. Returns its connection, which gets no more events until
    /// [`Self::vacate`], or 0.
    fn occupy(&mut self) -> u64;

    /// Once for each [`Self::occupy`]. After a crash, the connection is still owed its answer.
    fn vacate(&mut self, handle: u64, has_crashed: bool);

    /// Asks for one [`EventKind::Alarm`], in place of the one before.
    fn set_alarm(&mut self, time: Option<Instant>);

    /// Runs it on the side thread. An [`EventKind::Answer`] with the ticket follows, unless the state ends first.
    fn start(&mut self, work: Work) -> Ticket;

    /// Drops the work, if it is still running, and its answer.
    fn cancel(&mut self, ticket: Ticket);

    /// That of the last event.
    fn take_answer(&mut self) -> Answer;

    /// Gives the number of the route, which counts from 1, and the names in its path.
    fn declare(&mut self, declaration: Declaration) -> Result<(u32, Vec<String>), String>;

    /// The code depends on this file, which is about to be read.
    fn note_file(&mut self, file: &Path);

    fn finish_loading(&mut self, failure: Option<Failure>);

    fn report(&mut self, activity: &str, failure: Failure);

    /// The state holds so much memory that it cannot go on.
    fn ask_for_renewal(&mut self);

    fn log(&mut self, level: Level, text: &str);

    fn store(&self) -> &Store;
}

pub trait Responder {
    /// Of the last [`EventKind::Request`] or [`EventKind::Upgrade`], whose payload is the head.
    fn request(&self) -> RequestParts<'_>;

    /// For the next response, which takes them.
    fn fields(&mut self) -> &mut Fields;

    /// Returns whether [`Self::write`] and [`Self::end_stream`] are to follow.
    fn respond(&mut self, handle: u64, status: u16, body: Body) -> bool;

    fn write(&mut self, handle: u64, bytes: &[u8]) -> Flow;

    fn end_stream(&mut self, handle: u64, is_complete: bool);

    /// Answers an upgrade with its 101. Returns false if the connection has gone.
    fn accept(&mut self, handle: u64) -> bool;
}

/// `false` and `None` mean that the connection has closed.
pub trait Sockets {
    fn send(&mut self, handle: u64, kind: Kind, payload: &[u8]) -> bool;

    /// `code` is one that may be sent.
    fn close(&mut self, handle: u64, code: u16, reason: &str) -> bool;

    fn buffered(&mut self, handle: u64) -> usize;

    /// It answers up to the end of [`EventKind::Close`].
    fn describe(&self, handle: u64) -> Option<Description>;

    /// For a connection of an RPC route.
    fn encoding(&self, handle: u64) -> Option<Encoding>;

    /// During [`EventKind::Pack`]. It becomes the payload of [`EventKind::Unpack`].
    fn leave_luggage(&mut self, handle: u64, luggage: &[u8]);
}

/// A call that gives a ticket has its answer when that comes. Of those that give none, the ones that cannot fail have
/// theirs at once, in [`Runtime::take_answer`], and the others are done.
pub trait Publisher {
    /// Its answer is the position.
    fn subscribe(&mut self, handle: u64, topic: &str, wish: Subscription) -> Option<Ticket>;

    /// Returns false if the connection has closed.
    fn unsubscribe(&mut self, handle: u64, topic: &str) -> bool;

    fn publish(
        &mut self,
        topic: &str,
        options: TopicOptions,
        message: Message,
    ) -> Result<Option<Ticket>, TopicError>;

    fn disconnect(
        &mut self,
        topic: &str,
        options: TopicOptions,
        code: u16,
        reason: &str,
    ) -> Result<Option<Ticket>, TopicError>;

    fn history(&mut self, topic: &str, options: TopicOptions, recall: Recall) -> Option<Ticket>;

    fn presence(&mut self, topic: &str, options: TopicOptions) -> Option<Ticket>;

    /// Its answer is whether this node may run the task. With no ticket it may, for good.
    fn claim(&mut self, task: &str) -> Result<Option<Ticket>, TopicError>;

    /// Whether publishers should pause, for a worker that is behind.
    fn is_congested(&mut self) -> bool;
}

#[derive(Debug, Clone, Copy)]
pub struct Event {
    pub kind: EventKind,
    pub handle: u64,
    /// A small number that no other connection has until this one has had its [`EventKind::Close`].
    pub slot: u32,
    /// Or the ticket of an [`EventKind::Answer`].
    pub route: u32,
    /// Of [`EventKind::Close`], whose payload is the reason.
    pub code: u16,
}

/// The numbers are those of `lua/app/dispatch.lua`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EventKind {
    Text = 1,
    Binary,
    /// A message on an RPC route.
    Call,
    Request,
    /// A request for a route that has `auth`.
    Upgrade,
    Open,
    Close,
    /// A stream that was [`Flow::Full`] has room, or has lost its reader.
    Room,
    Alarm,
    /// The connection moves to a newer state.
    Pack,
    Unpack,
    Load,
    StartTasks,
    /// A newer state has taken over.
    Retire,
    /// What comes next is not for this state.
    Leave,
    Answer,
    /// There is news for [`Upstreams::take_news`].
    Heard,
}

impl From<EventKind> for Event {
    fn from(kind: EventKind) -> Self {
        Self { kind, handle: 0, slot: 0, route: 0, code: 0 }
    }
}

#[derive(Debug, Clone)]
pub struct Declaration {
    pub path: String,
    /// `*` stands for any.
    pub origins: Option<Vec<String>>,
    pub target: Target,
}

#[derive(Debug, Clone)]
pub enum Target {
    /// With no method, it takes any.
    Handler {
        method: Option<String>,
        max_body: Option<u64>,
    },
    Socket(SocketOptions),
    Files {
        folder: String,
        cache_control: Option<String>,
    },
}

#[derive(Debug, Clone)]
pub struct SocketOptions {
    pub is_rpc: bool,
    pub has_auth: bool,
    pub protocols: Vec<String>,
    pub compress: bool,
    pub max_message: Option<usize>,
    pub max_buffered: Option<usize>,
    /// Messages a second.
    pub rate: Option<f64>,
    /// In seconds, and 0 for none.
    pub idle_timeout: Option<f64>,
}

pub struct RequestParts<'a> {
    pub body: &'a [u8],
    pub ip: &'a str,
    pub params: &'a Params,
}

#[derive(Debug, Clone, Copy)]
pub enum Body<'a> {
    Text(&'a [u8]),
    Json(&'a [u8]),
    Stream,
    /// Empty, or from status 400 on the usual error.
    None,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Open,
    /// The bytes were taken, and [`EventKind::Room`] follows.
    Full,
    Gone,
}

#[derive(Debug, Clone, Copy)]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}
