//! What is asked of a store. Each operation is atomic, and may be repeated.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use crate::job::{Image, Page, Ticket};
use crate::key::RoomKey;
use crate::view::Holder;

/// A room that is not durable is looked at this long after its claim, so that a crash does not leave it for ever.
pub const CHECK_MS: u64 = 3_600_000;

/// A room that has been listed as due is listed again after this long, unless its owner has moved its time.
pub const POSTPONE_MS: u64 = 10_000;

/// Of one listing of rooms that are due.
pub const DUE_COUNT_MAX: usize = 256;

/// Of one page of entries, besides its first.
pub const PAGE_BYTES_MAX: usize = 256 << 10;

pub trait Store: Send + Sync {
    /// It must not wait. Each operation comes back once.
    fn submit(&self, operations: Vec<Operation>, recipient: Arc<dyn Recipient>);

    /// Before a kind of room is used. `folder` is given for a durable kind.
    fn prepare(&self, folder: Option<&Path>, is_durable: bool) -> Result<(), String>;

    /// Whether [`Operation::Due`] is to be asked for each bucket. Otherwise the first stands for all.
    fn has_buckets(&self) -> bool;
}

pub trait Recipient: Send + Sync {
    fn take_all(&self, done: Vec<Done>);
}

pub struct Done {
    pub operation: Operation,
    pub result: Result<Response, StoreError>,
}

#[derive(Clone)]
pub enum Operation {
    Claim(Claim),
    Commit(Arc<Commit>),
    Read(Read),
    /// Lists the rooms of a bucket that are due by this time, in milliseconds since 1970.
    Due(u8, u64),
}

/// Makes this node the owner, with a new epoch. A room that is not durable starts empty unless it had been released.
#[derive(Clone)]
pub struct Claim {
    pub key: RoomKey,
    pub holder: Holder,
    /// A claim that repeats the last one's token finds what that has found.
    pub token: u64,
    /// The room may be taken from this holder too.
    pub replaces: Option<Holder>,
    pub is_durable: bool,
    pub now_ms: u64,
}

pub struct Commit {
    pub key: RoomKey,
    pub epoch: u64,
    /// From 1 in each epoch.
    pub serial: u64,
    pub holder: Holder,
    /// A room that has been durable stays so.
    pub is_durable: bool,
    pub changes: Changes,
}

#[derive(Default)]
pub struct Changes {
    /// Deletes all entries first.
    pub clears: bool,
    pub state: Option<Bytes>,
    pub alarms: Option<Bytes>,
    /// When the room is to be woken, if that changes.
    pub due_ms: Option<Option<u64>>,
    /// `None` deletes.
    pub entries: BTreeMap<Bytes, Option<Bytes>>,
    /// The owner lets go, and leaves these members to the next. A room that has nothing is deleted.
    pub release: Option<Bytes>,
}

#[derive(Clone)]
pub struct Read {
    pub key: RoomKey,
    pub epoch: u64,
    pub ticket: Ticket,
    pub range: Range,
}

#[derive(Debug, Clone)]
pub struct Range {
    pub start: Bytes,
    /// The first key that is not in it.
    pub end: Bytes,
    pub count: usize,
    pub is_reversed: bool,
}

#[derive(Debug, PartialEq)]
pub enum Response {
    Claimed(Record),
    Held(Holder),
    /// With the bytes of all the room's entries.
    Committed(u64),
    Page(Page),
    Due(Vec<RoomKey>),
    /// The room has another epoch, or the store has lost some of its commits.
    Deposed,
}

#[derive(Debug, PartialEq)]
pub struct Record {
    pub epoch: u64,
    pub is_durable: bool,
    pub image: Image,
    pub entry_bytes: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct StoreError {
    pub reason: String,
    pub may_have_written: bool,
}

impl Changes {
    pub fn bytes(&self) -> usize {
        let parts = [&self.state, &self.alarms, &self.release].into_iter().flatten().map(Bytes::len);
        let entries =
            self.entries.iter().map(|(key, value)| key.len() + value.as_ref().map_or(0, Bytes::len));
        parts.chain(entries).sum()
    }
}

impl Range {
    /// That of one key.
    pub fn of(key: &[u8]) -> Self {
        let end = Bytes::from([key, b"\0"].concat());
        Self { start: end.slice(..key.len()), end, count: 1, is_reversed: false }
    }

    pub fn is_of_one_key(&self) -> bool {
        self.end.strip_suffix(b"\0") == Some(&self.start[..])
    }
}
