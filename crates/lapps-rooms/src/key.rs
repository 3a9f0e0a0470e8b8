//! The name of a room.

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Stored rooms depend on this number and on [`RoomKey::digest`].
pub const BUCKETS: u8 = 128;

/// `KIND/ID`. A kind has no `/`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RoomKey(Arc<str>);

impl RoomKey {
    pub fn new(text: &str) -> Self {
        Self(text.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn kind(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |it| it.0)
    }

    pub fn id(&self) -> &str {
        self.0.split_once('/').map_or("", |it| it.1)
    }

    /// The same on every node, and in every release.
    pub fn digest(&self) -> u64 {
        murmur2::murmur64a(self.0.as_bytes(), 0)
    }

    /// The rooms of one bucket share a slot at the broker, and a list of their alarms.
    pub fn bucket(&self) -> u8 {
        (self.digest() % u64::from(BUCKETS)) as u8
    }
}

impl Borrow<str> for RoomKey {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for RoomKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the room {:?} of `{}`", self.id(), self.kind())
    }
}
