//! What rooms ask of the worker around them, and what its handlers report back.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;

use crate::fault::Fault;
use crate::key::RoomKey;
use crate::message::{Act, Ending, Format, Post};

/// The worker's own number for an answer that somebody waits for.
pub type Ticket = u32;

/// A connection goes by whatever number the worker has given for it.
pub enum Job {
    /// For this version of the code.
    Run(u32, Task),
    Answer(Ticket, Result<Bytes, Fault>),
    /// What a handler has read from its room's store.
    Page(Ticket, Result<Page, String>),
    Send(u64, RoomKey, Format, Bytes),
    /// With a connection to leave out.
    Broadcast(Arc<BTreeSet<u64>>, Option<u64>, RoomKey, Arc<Post>),
    Close(u64, u16, String),
    /// With whether the client had joined by itself.
    Unseated(u64, RoomKey, Ending, bool),
    /// This version, which is not the current one, has nothing of any room left.
    Free(u32),
}

/// All but [`TaskKind::Forget`] and [`TaskKind::Effects`] end with an [`Outcome`].
#[derive(Debug, Clone)]
pub struct Task {
    /// The number of a room, or of a batch of effects.
    pub number: u32,
    pub kind: TaskKind,
}

#[derive(Debug, Clone)]
pub enum TaskKind {
    /// With the epoch.
    Start(RoomKey, u64, Box<Image>),
    /// With the seat.
    Request(Act, u64, Bytes),
    /// With the seconds since the last.
    Tick(f64),
    /// An alarm or the end of a member's grace may be due.
    Wake,
    /// With whether the state is wanted, besides the writes to the store.
    Save(bool),
    /// With whether it is too late for handlers. One that is still running is then given up.
    Stop(Why, bool),
    /// The room has been lost, and nothing that it does counts any more.
    Forget,
    /// With whether the commit that they have waited for has succeeded.
    Effects(bool),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Why {
    Idle,
    Reload,
    Stop,
    Destroy,
}

/// A room while no code has it. Each part is Lua's own, and empty if there is nothing to keep.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Image {
    pub state: Bytes,
    pub alarms: Bytes,
    pub members: Bytes,
}

#[derive(Default)]
pub struct Outcome {
    pub answer: Bytes,
    /// Those in their grace count too.
    pub member_count: usize,
    /// Where it has changed. A stop gives all three, and its `members` too.
    pub state: Option<Bytes>,
    pub alarms: Option<Bytes>,
    pub members: Option<Bytes>,
    /// When the room is to be woken, in milliseconds since 1970.
    pub wake_ms: Option<u64>,
    /// The number of what Lua has put off until the commit.
    pub effects: Option<u32>,
    pub destroys: bool,
    /// Only for a start.
    pub has_failed: bool,
}

/// Entries of a room's store, in the order that was asked for.
#[derive(Debug, Default, PartialEq)]
pub struct Page {
    pub entries: Vec<(Bytes, Bytes)>,
    /// If the range may have more, the key up to which it has been read.
    pub last: Option<Bytes>,
}

impl Why {
    pub fn name(self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::Reload => "reload",
            Self::Stop => "stop",
            Self::Destroy => "destroy",
        }
    }
}
