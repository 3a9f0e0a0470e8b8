//! What one room has changed and the store has yet to confirm, and the output that waits for that.
//!
//! A room has one commit under way at most. What its handlers change meanwhile goes into the next.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound::{Excluded, Included};
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use crate::job::Page;
use crate::message::{Address, Message};
use crate::store::{Changes, Commit, Range};

/// With this much unconfirmed, the room waits for the store.
const CROWDED_BYTES: usize = 8 << 20;

const HELD_BYTES_MAX: usize = 256 << 20;

/// What an entry takes in memory besides its bytes.
const ENTRY_BYTES: usize = 96;

/// `None` deletes.
pub type Writes = BTreeMap<Bytes, Option<Bytes>>;

#[derive(Default)]
pub struct Commits {
    next: Option<Box<Changes>>,
    /// With when it was first sent.
    in_flight: Option<(Arc<Commit>, Instant)>,
    /// The serial of the last that has been confirmed.
    confirmed: u64,
    /// Each with the serial that it waits for.
    held: VecDeque<(u64, Output)>,
    /// Of the entries of `next` and of the one in flight, and of `held`.
    bytes: [usize; 3],
    /// Of all entries, as the store has last said.
    pub stored_bytes: u64,
}

pub enum Output {
    Message(Address, Message),
    /// What this version of the code has put off under this number.
    Effects(u32, u32),
}

pub fn entry_bytes(key: &[u8], value: &Option<Bytes>) -> usize {
    ENTRY_BYTES + key.len() + value.as_ref().map_or(0, Bytes::len)
}

impl Commits {
    pub fn with_stored_bytes(stored_bytes: u64) -> Self {
        Self { stored_bytes, ..Self::default() }
    }

    /// A commit follows, even if nothing is changed here.
    pub fn changes(&mut self) -> &mut Changes {
        self.next.get_or_insert_default()
    }

    pub fn write(&mut self, writes: Writes) {
        for (key, value) in writes {
            self.bytes[0] += entry_bytes(&key, &value);
            self.changes().entries.insert(key, value);
        }
    }

    pub fn unconfirmed_bytes(&self) -> usize {
        self.bytes[0] + self.bytes[1]
    }

    pub fn is_crowded(&self) -> bool {
        self.bytes[0] + self.bytes[2] > CROWDED_BYTES
    }

    /// Only a handler that sends on and on while its node has no lease gets here.
    pub fn is_overfull(&self) -> bool {
        self.bytes[2] > HELD_BYTES_MAX
    }

    pub fn is_settled(&self) -> bool {
        self.next.is_none() && self.in_flight.is_none() && self.held.is_empty()
    }

    pub fn can_begin(&self) -> bool {
        self.next.is_some() && self.in_flight.is_none()
    }

    pub fn in_flight(&self) -> Option<&Arc<Commit>> {
        self.in_flight.as_ref().map(|it| &it.0)
    }

    pub fn begin(&mut self, now: Instant, make: impl FnOnce(u64, Changes) -> Commit) -> Option<Arc<Commit>> {
        let changes = self.next.take_if(|_| self.in_flight.is_none())?;
        self.bytes = [0, self.bytes[0], self.bytes[2]];
        Some(self.in_flight.insert((Arc::new(make(self.confirmed + 1, *changes)), now)).0.clone())
    }

    /// Gives the time at which the commit began.
    pub fn confirm(&mut self, stored_bytes: u64) -> Option<Instant> {
        let (commit, began) = self.in_flight.take()?;
        (self.confirmed, self.stored_bytes, self.bytes[1]) = (commit.serial, stored_bytes, 0);
        Some(began)
    }

    /// Gives the output back if nothing is ahead of it. With `waits`, all changes so far are ahead of it.
    pub fn hold(&mut self, output: Output, waits: bool, is_blocked: bool) -> Option<Output> {
        let ahead = u64::from(self.in_flight.is_some()) + u64::from(self.next.is_some());
        if self.held.is_empty() && !is_blocked && (!waits || ahead == 0) {
            return Some(output);
        }
        self.bytes[2] += output.bytes();
        self.held.push_back((if waits { self.confirmed + ahead } else { 0 }, output));
        None
    }

    pub fn take_released(&mut self) -> Option<Output> {
        self.held.front().filter(|it| it.0 <= self.confirmed)?;
        self.take_any().map(|it| it.0)
    }

    /// For a room that is given up. Says too whether the output waits only for commits that have been sent.
    pub fn take_any(&mut self) -> Option<(Output, bool)> {
        let (serial, output) = self.held.pop_front()?;
        self.bytes[2] -= output.bytes();
        if self.held.is_empty() {
            self.held.shrink_to(8);
        }
        Some((output, serial <= self.confirmed + u64::from(self.in_flight.is_some())))
    }

    /// The writes to a range that the store may not have yet, with those of `draft` on top.
    pub fn overlay(&self, draft: &Writes, range: &Range) -> Writes {
        let layers =
            [self.in_flight().map(|it| &it.changes.entries), self.next.as_ref().map(|it| &it.entries)];
        let bounds = (Included(&range.start[..]), Excluded(&range.end[..]));
        let mut overlay = Writes::new();
        for layer in layers.into_iter().flatten().chain([draft]) {
            overlay.extend(layer.range::<[u8], _>(bounds).map(|(key, value)| (key.clone(), value.clone())));
        }
        overlay
    }
}

impl Output {
    fn bytes(&self) -> usize {
        if let Self::Message(_, message) = self { message.bytes() } else { size_of::<Self>() }
    }
}

/// The page as it will be once the writes are in the store.
pub fn merge(page: Page, mut overlay: Writes, range: &Range) -> Page {
    if let Some(last) = &page.last {
        overlay.retain(|key, _| if range.is_reversed { key >= last } else { key <= last });
    }
    let mut all = Writes::from_iter(page.entries.into_iter().map(|(key, value)| (key, Some(value))));
    all.append(&mut overlay);
    let mut entries = Vec::from_iter(all.into_iter().filter_map(|(key, value)| Some((key, value?))));
    if range.is_reversed {
        entries.reverse();
    }
    let is_cut = entries.len() > range.count;
    entries.truncate(range.count);
    Page { last: if is_cut { entries.last().map(|it| it.0.clone()) } else { page.last }, entries }
}
