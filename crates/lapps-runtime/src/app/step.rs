//! What a worker gives its Lua states and their driver to do.

use lapps_lua::Failure;
use lapps_lua::app::{Event, EventKind};
use lapps_net::Id;

/// The numbers are those of versions.
pub enum Step {
    /// Without a payload of its own, the event has the bytes that the connections have last given.
    Event(u32, Event, Option<Payload>),
    Create(u32),
    Drop(u32),
    /// A little of the garbage collector's work.
    Collect(u32),
    /// The first version has loaded, or failed to.
    Started(Option<Box<Failure>>),
    Stop,
}

/// The bytes of an event. Those of a request are its head, and then its body.
pub struct Payload {
    pub bytes: Vec<u8>,
    pub head_bytes: usize,
}

impl Step {
    pub fn event(version: u32, event: impl Into<Event>) -> Self {
        Self::Event(version, event.into(), None)
    }
}

impl Payload {
    #[inline]
    pub fn head(&self) -> &[u8] {
        &self.bytes[..self.head_bytes]
    }

    #[inline]
    pub fn body(&self) -> &[u8] {
        &self.bytes[self.head_bytes..]
    }
}

impl From<Vec<u8>> for Payload {
    fn from(bytes: Vec<u8>) -> Self {
        Self { head_bytes: bytes.len(), bytes }
    }
}

#[inline(always)]
pub fn socket_event(kind: EventKind, id: Id, route: u32) -> Event {
    Event { kind, handle: id.bits(), slot: id.slot(), route, code: 0 }
}

/// The place of a connection in a table that goes by slot.
#[inline]
pub fn place_of<T>(table: &mut Vec<Option<T>>, id: Id) -> &mut Option<T> {
    let slot = id.slot() as usize;
    if slot >= table.len() {
        table.resize_with(slot + 1, || None);
    }
    &mut table[slot]
}
