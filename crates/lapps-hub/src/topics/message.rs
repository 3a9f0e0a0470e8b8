//! What a topic carries, and how it reaches the workers.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use lapps_doc::Value;

/// About what a kept message takes besides its payload.
const OVERHEAD_BYTES: usize = 128;

/// "Try Again Later".
pub const GAP_CODE: u16 = 1013;

/// Begins the name of the topic by which `app.user` reaches a user. No script or client may name one.
pub const USER_TOPIC_PREFIX: &str = "\0user:";

/// A connection: its worker, and its id there.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Member {
    pub worker: usize,
    pub id: u64,
}

/// The ids of a topic's subscribers on one worker. It is copied only if it changes while a delivery holds it, which
/// costs no more than that delivery.
pub type Members = Arc<BTreeSet<u64>>;

/// A topic's subscribers, by worker. No set is empty.
pub type Audience = BTreeMap<usize, Members>;

/// The workers, as a topic reaches them. Each method is called under a topic's lock, and must not wait.
pub trait Workers: Send + Sync + 'static {
    /// The worker `origin` is the caller, and needs no waking.
    fn post(&self, audience: &Audience, news: News, origin: Option<usize>);

    fn load(&self, worker: usize) -> Load;
}

/// How much a worker has yet to deliver.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Load {
    Light,
    /// Publishers should pause.
    Heavy,
    Full,
}

#[derive(Debug, Clone)]
pub enum News {
    Publication {
        publication: Arc<Publication>,
        /// A subscriber who is behind needs only the newest.
        is_latest: bool,
    },
    /// The topic, and an object with the entries of those who have `joined` and the ids of those who have `left`.
    Presence(Arc<str>, Arc<Value>),
    Close(u16, Arc<str>),
}

#[derive(Debug)]
pub struct Publication {
    pub topic: Arc<str>,
    pub position: Position,
    pub message: Message,
    /// What a reader has made of it, for the next reader to find.
    pub attachment: OnceLock<Box<dyn Any + Send + Sync>>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    pub format: Format,
    pub payload: Box<[u8]>,
    /// The id of a connection that does not get it, in letters and digits.
    pub except: Option<Box<str>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// UTF-8.
    Text,
    Binary,
    /// A document.
    Json,
}

/// A place in a topic. Numbers rise by one, and begin again when the topic is lost. The tag is random, so a position
/// from a lost past never equals a new one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    pub tag: u64,
    pub number: u64,
}

impl News {
    pub(super) fn gap() -> Self {
        Self::Close(GAP_CODE, "messages were missed".into())
    }
}

impl Publication {
    pub fn bytes(&self) -> usize {
        self.message.payload.len() + OVERHEAD_BYTES
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:x}-{}", self.tag, self.number)
    }
}

impl FromStr for Position {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (tag, number) = text.split_once('-').ok_or(())?;
        Ok(Self { tag: u64::from_str_radix(tag, 16).map_err(drop)?, number: number.parse().map_err(drop)? })
    }
}
