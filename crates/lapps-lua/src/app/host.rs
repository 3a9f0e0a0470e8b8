//! What an application needs from the server around it.
//!
//! No method may call into Lua, and any may be called between two others, by a finalizer. A handle names a socket or
//! a request of this worker, and is never 0. It may be stale.

use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lapps_doc::Value;
use lapps_hub::{Hub, Message, Recall, Sender, Store, Subscription, TopicError, TopicOptions, User};
use lapps_proto::Kind;
use lapps_proto::http::{Fields, Params};
use lapps_proto::rpc::Encoding;
use lapps_rooms::{Fault, Rooms, TaskKind};

use super::declaration::{Declaration, Declared};
use super::description::Description;
use super::dial::Dial;
use super::event::Event;
use crate::codes::codes;
use crate::{Failure, Warning};

pub trait Host: Runtime + Loader + Responder + Sockets + Publisher + RoomHost + Upstreams + 'static {}

impl<H: Runtime + Loader + Responder + Sockets + Publisher + RoomHost + Upstreams + 'static> Host for H {}

/// A call to another server.
pub type Work = Pin<Box<dyn Future<Output = WorkResult> + Send>>;

pub type WorkResult = Result<Value, String>;

/// What a call that may wait returns: a value, or nil and a reason.
pub type Answer = Result<Value, Reason>;

#[derive(Debug)]
pub enum Reason {
    Text(String),
    Topic(TopicError),
    Room(Fault),
}

/// Names an answer that is still to come. It is never 0.
pub type Ticket = u32;

pub enum Outcome {
    Now(Answer),
    Later(Ticket),
}

/// All of it concerns the state that is running.
pub trait Runtime {
    /// Waits for the next event. Whatever was sent before may go out now.
    fn next_event(&mut self) -> Event;

    /// The bytes of the last event. They stay in place until the next.
    fn payload(&self) -> &[u8];

    /// The handler of an event with this handle has begun to wait. A socket gets no more events until
    /// [`Self::end_job`].
    fn begin_job(&mut self, handle: u64);

    /// After a crash, the client is still owed its answer.
    fn end_job(&mut self, handle: u64, has_crashed: bool);

    /// Right after [`Self::begin_job`] for a socket, which then gets further messages, if it has room for one more such
    /// job. Its close and its move to new code wait. [`Self::end_aside`] takes the place of [`Self::end_job`].
    fn set_aside(&mut self, handle: u64) -> bool;

    fn end_aside(&mut self, handle: u64, has_crashed: bool);

    /// The time after which a handler that waits is warned of.
    fn slow_handler(&self) -> Option<Duration>;

    /// Fails while older code still has the task.
    fn take_task(&mut self, name: &str) -> bool;

    fn release_task(&mut self, name: &str);

    /// As [`Hub::note_run`], within the process.
    fn note_run(&mut self, task: &str, time: u64, is_due: bool) -> lapps_hub::Run;

    /// It never goes back.
    fn clock(&self) -> Duration;

    /// Asks for one `Alarm` event, in place of the one before.
    fn set_alarm(&mut self, time: Option<Duration>);

    /// An `Answer` event with the ticket follows, unless the state ends first.
    fn start(&mut self, work: Work) -> Ticket;

    /// Likewise for a call to a database, which runs on this thread.
    fn start_here(&mut self, work: Work) -> Ticket;

    /// Drops the work, if it is still running, and its answer.
    fn cancel(&mut self, ticket: Ticket);

    /// During the ticket's event.
    fn take_answer(&mut self, ticket: Ticket) -> Option<Answer>;

    /// With the handle of the request that has failed.
    fn report(&mut self, activity: &str, failure: Failure, request: Option<u64>);

    fn warn(&mut self, warning: Warning);

    /// `fields` is a JSON object among the words of `text`, and then the other words.
    fn log(&mut self, level: Level, text: &str, fields: Option<(&str, &str)>);

    fn store(&self) -> &Store;
}

pub trait Loader {
    fn declare(&mut self, declaration: Declaration) -> Result<Declared, String>;

    fn declare_middleware(&mut self, prefix: &str) -> Result<(), String>;

    fn declare_on_error(&mut self);

    /// For every response. They replace earlier ones of their names.
    fn declare_fields(&mut self, fields: &Fields);

    /// The code depends on this file, which is about to be read.
    fn note_file(&mut self, file: &Path);

    /// For a later recovery. The first code of each name stays, unless it is empty.
    fn keep_code(&mut self, name: &[u8], code: &[u8]);

    /// If this state is a recovery, what its predecessor has kept under this name.
    fn recovered_code(&self, name: &[u8]) -> Option<Arc<[u8]>>;

    fn finish_loading(&mut self, failure: Option<Failure>);

    /// The state holds so much memory that it cannot go on.
    fn ask_for_recovery(&mut self);
}

pub trait Responder {
    /// During the request's event.
    fn request(&self, handle: u64) -> RequestParts<'_>;

    /// During the request's event: the numbers of the middleware that it is under.
    fn middleware(&self) -> &[u32];

    /// As the log has it.
    fn request_id(&self, handle: u64) -> String;

    /// The answer is a status, and the lines of the headers that go with it if it is an error. Without the request's
    /// head, the whole file is meant.
    fn find_file(&mut self, handle: u64, head: Option<Vec<u8>>, file: FileWish) -> Ticket;

    /// For the response to an upgrade.
    fn keep_fields(&mut self, handle: u64, fields: &Fields);

    /// After a `RequestHead` event, or a piece of the body. Returns whether a `Body` event follows.
    fn receive_body(&mut self, handle: u64) -> bool;

    /// Returns whether [`Self::write`] and [`Self::end_stream`] are to follow.
    fn respond(&mut self, handle: u64, status: u16, fields: &Fields, body: Body) -> bool;

    fn write(&mut self, handle: u64, bytes: &[u8]) -> Flow;

    fn end_stream(&mut self, handle: u64, is_complete: bool);

    /// Answers an upgrade with its 101. Gives the handle of the socket, unless the connection has gone.
    fn accept(&mut self, handle: u64) -> Option<u64>;
}

/// `false` and `None` mean that the connection has closed.
pub trait Sockets {
    fn send(&mut self, handle: u64, kind: Kind, payload: &[u8]) -> bool;

    /// `code` is one that may be sent.
    fn close(&mut self, handle: u64, code: u16, reason: &str) -> bool;

    fn buffered(&mut self, handle: u64) -> usize;

    /// It answers up to the end of the `Close` event.
    fn describe(&self, handle: u64) -> Option<Description>;

    /// For a connection of an RPC route.
    fn encoding(&self, handle: u64) -> Option<Encoding>;

    fn socket_count(&self) -> usize;

    /// For a call to an RPC client, which the caller sends. The answer is the client's message, as it came.
    fn ask(&mut self, handle: u64) -> Result<Ticket, &'static str>;

    /// Tells the client of an event stream that it may have missed messages of a topic.
    fn send_gap(&mut self, handle: u64, topic: &[u8]);

    /// During the `Pack` event. It becomes the payload of the `Unpack` event.
    fn keep_packed(&mut self, handle: u64, packed: &[u8]);
}

/// Without `can_wait`, a call waits only for a broker.
pub trait Publisher {
    /// Its answer is the position.
    fn subscribe(&mut self, handle: u64, topic: &str, wish: Subscription, can_wait: bool) -> Outcome;

    /// Its answer is whether the connection is open.
    fn unsubscribe(&mut self, handle: u64, topic: &str, can_wait: bool) -> Outcome;

    fn publish(
        &mut self,
        topic: (&str, TopicOptions),
        message: Message,
        sender: Sender,
        can_wait: bool,
    ) -> Outcome;

    fn disconnect(
        &mut self,
        topic: (&str, TopicOptions),
        close: (u16, &str),
        sender: Sender,
        can_wait: bool,
    ) -> Outcome;

    fn history(&mut self, topic: &str, options: TopicOptions, recall: Recall) -> Outcome;

    fn presence(&mut self, topic: &str, options: TopicOptions) -> Outcome;

    /// Answers an RPC client's `_presence` or, with a position, its `_subscribe`.
    fn send_presence(
        &mut self,
        handle: u64,
        topic: &str,
        options: TopicOptions,
        position: Option<String>,
    ) -> Outcome;

    /// Returns whether the connection is present in the topic as that user.
    fn set_presence(&mut self, handle: u64, topic: &str, user: &User) -> bool;

    /// Waits until this node hears a user's topic. [`Self::address`] must follow without another wait.
    fn hold(&mut self, topic: &str) -> Outcome;

    /// Subscribes a connection to its user's topic.
    fn address(&mut self, handle: Option<u64>, topic: &str);

    fn stop_addressing(&mut self, handle: u64);

    /// A feed is a subscription of Lua's own. The answer is its number.
    fn open_feed(&mut self, topic: &str, wish: Subscription) -> Outcome;

    /// The answer is an entry as in a history, or false at the end. `handle` is that of the reader's client, or 0.
    fn read_feed(&mut self, feed: u64, handle: u64) -> Ticket;

    fn end_feed(&mut self, feed: u64);

    /// The topics that the application has subscribed a connection to, each with its position at that time.
    fn subscriptions(&mut self, handle: u64) -> Answer;

    /// Comes before a long answer about a topic. It gives a ticket if others must go first.
    fn wait_in_crowd(&mut self, topic: &str) -> Option<Ticket>;

    /// For the leases of tasks.
    fn hub(&self) -> &Arc<Hub>;
}

pub trait RoomHost {
    fn declare_room(&mut self, kind: lapps_rooms::Kind) -> Result<(), String>;

    /// During its event.
    fn take_room_task(&mut self) -> Option<TaskKind>;

    /// The number by which rooms know a socket. One that has closed has it up to its `Close` event.
    fn member(&self, handle: u64, must_be_open: bool) -> Option<u64>;

    /// Lends the rooms, a source of tickets, and the time.
    fn with_rooms<T>(&mut self, work: impl FnOnce(&mut Rooms, &mut dyn FnMut() -> Ticket, Instant) -> T)
    -> T;
}

/// The connections that an application opens itself, with `app.connect`. Their handles also work for `send` and
/// `buffered` of [`Sockets`], and stay good until [`Self::hang_up`].
pub trait Upstreams {
    /// The answer is a handle, as soon as TCP has connected.
    fn dial(&mut self, dial: Dial) -> Ticket;

    /// Asks for one `Heard` event, once there is something to take.
    fn listen(&mut self, handle: u64);

    fn take_event(&mut self, handle: u64) -> Option<UpstreamEvent>;

    /// Drops what is unread. Returns whether it was open.
    fn hang_up(&mut self, handle: u64, code: u16, reason: &str) -> bool;
}

pub enum UpstreamEvent {
    /// With the subprotocol, which may be empty.
    Opened(Vec<u8>),
    Message(Kind, Vec<u8>),
    /// With a close code and an explanation.
    Ended(u16, String),
}

/// What `app.file` asks for.
pub struct FileWish {
    /// Below the root, if there is one.
    pub path: Vec<u8>,
    pub root: Option<PathBuf>,
    pub content_type: Option<String>,
    pub disposition: Option<String>,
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
    /// The one that the host has found for the request.
    File,
    /// Empty, or from status 400 on the usual error.
    None,
}

codes! {
    pub enum Flow {
        Open,
        /// The bytes were taken, and a `Writable` event follows.
        Full,
        Gone,
    }
}

codes! {
    pub enum Level {
        Debug,
        Info,
        Warn,
        Error,
    }
}
