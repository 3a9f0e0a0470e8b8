//! What gateways and owners tell each other. Between nodes it travels as postcard, so a variant is only ever added at
//! the end, and any other change needs a new version in `node/links.rs`.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::fault::Fault;
use crate::key::RoomKey;
use crate::view::Holder;

/// Of one request, answer or piece of output.
pub const MESSAGE_BYTES_MAX: usize = 16 << 20;

/// A connection's place in one room. Lua can hold it as a number.
pub type SeatId = u64;

/// A worker, as this node reaches it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    /// The number of a link to another node, or 0 for this node.
    pub link: u32,
    pub worker: u16,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Message {
    Locate(RoomKey, Box<Inquiry>),
    /// With the room's epoch, as are `Moved` and `Broadcast`.
    Request(RoomKey, u64, Request),
    Probe(RoomKey, Box<Probe>),

    /// With the number of the attempt.
    Located(RoomKey, u64, Place),
    /// This owner has gone. It has not started the requests that have had no reply, and never will.
    Moved(RoomKey, u64),
    /// With the number of the request.
    Reply(RoomKey, u64, Result<Bytes, Fault>),
    Seated(SeatId),
    Unseated(SeatId, Ending),
    Send(SeatId, Format, Bytes),
    Close(SeatId, u16, String),
    Broadcast(RoomKey, u64, Arc<Post>),

    /// The worker has ended. With whether it has let go of all its rooms first.
    Goodbye(bool),
}

/// A gateway looks for a room's owner.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Inquiry {
    pub attempt: u64,
    /// The gateway's seats in the room, and the epoch up to whose end they have had all output.
    pub seats: Vec<SeatId>,
    pub epoch: u64,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Place {
    Here {
        epoch: u64,
    },
    Elsewhere(Holder),
    /// With what to tell those who cannot wait.
    Later(Fault),
    Refused(Fault),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Request {
    /// It rises with each request of a gateway.
    pub number: u64,
    /// By the broker's clock, in microseconds. From then on it must not start.
    pub deadline: Option<u64>,
    pub act: Act,
    /// Or 0.
    pub seat: SeatId,
    pub body: Bytes,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Act {
    Call,
    /// A call whose answer nobody reads.
    Send,
    Join,
    Method,
    Text,
    Binary,
    /// A message that its route has decoded.
    Value,
    Leave,
    Disconnect,
    /// Only loads the room, whose alarm is near.
    Wake,
}

/// Follows the calls that rooms wait for. If it gets back to its origin, they are a cycle.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Probe {
    pub origin: RoomKey,
    /// The number of the request that it follows.
    pub request: u64,
    pub hops: u8,
}

/// Why a seat has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// Its connection knows already.
    Silent,
    Left,
    /// It may have missed output.
    Gap,
    /// The same user has joined with another connection.
    Replaced,
    Destroyed,
    /// A reload has removed the room's kind.
    Removed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    Text,
    Binary,
    Json,
}

/// A message for all members.
#[derive(Debug, Serialize, Deserialize)]
pub struct Post {
    pub format: Format,
    pub payload: Bytes,
    /// Or 0.
    pub except: SeatId,
    /// What one worker has made of it, for the next to find.
    #[serde(skip)]
    pub attachment: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl Address {
    pub fn here(worker: u16) -> Self {
        Self { link: 0, worker }
    }
}

impl Act {
    pub fn needs_seat(self) -> bool {
        !matches!(self, Self::Call | Self::Send | Self::Join | Self::Wake)
    }
}

impl Ending {
    /// As RPC clients are told it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Silent | Self::Left => "left",
            Self::Gap => "gap",
            Self::Replaced => "replaced",
            Self::Destroyed => "destroyed",
            Self::Removed => "removed",
        }
    }
}

impl Request {
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.body.len()
    }
}

impl Message {
    /// About what it takes while it waits.
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Request(_, _, Request { body: bytes, .. })
                | Self::Reply(_, _, Ok(bytes))
                | Self::Send(_, _, bytes) => bytes.len(),
                Self::Broadcast(_, _, post) => post.payload.len(),
                _ => 0,
            }
    }
}
