//! Where the members of one room are connected.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::message::{Address, MESSAGE_BYTES_MAX, SeatId};

#[derive(Default)]
pub struct Seats {
    /// `None` for one that the last owner had, and whose gateway has yet to find this one.
    all: BTreeMap<SeatId, Option<Address>>,
    /// Each with the number of its seats.
    audience: Vec<(Address, usize)>,
    awaited: usize,
    /// The epoch from which the awaited ones come.
    last_epoch: u64,
}

/// The members of a room, as one owner leaves them to the next. It is part of the stored format.
#[derive(Default, Serialize, Deserialize)]
pub struct Handover {
    pub epoch: u64,
    pub seated: Vec<SeatId>,
    /// Those whose members have yet to be told that their connections have gone.
    pub gone: Vec<SeatId>,
    /// Lua's own.
    pub members: Bytes,
}

impl Seats {
    pub fn awaiting(handover: &Handover) -> Self {
        let all = BTreeMap::from_iter(handover.seated.iter().map(|&id| (id, None)));
        Self { awaited: all.len(), all, audience: Vec::new(), last_epoch: handover.epoch }
    }

    /// As it is stored. `None` if it is too large.
    pub fn hand_over(&self, epoch: u64, gone: impl Iterator<Item = SeatId>, members: Bytes) -> Option<Bytes> {
        let gone = self.ids(|address| address.is_none()).into_iter().chain(gone).collect();
        let handover = Handover { epoch, seated: self.ids(|address| address.is_some()), gone, members };
        match handover.members.len() {
            0 => Some(Bytes::new()),
            1..=MESSAGE_BYTES_MAX => postcard::to_stdvec(&handover).ok().map(Bytes::from),
            _ => None,
        }
    }

    pub fn are_awaited(&self) -> bool {
        self.awaited > 0
    }

    pub fn address(&self, id: SeatId) -> Option<Address> {
        *self.all.get(&id)?
    }

    pub fn audience(&self) -> impl Iterator<Item = Address> {
        self.audience.iter().map(|it| it.0)
    }

    /// Those whose address, or lack of one, passes the test.
    pub fn ids(&self, test: impl Fn(Option<Address>) -> bool) -> Vec<SeatId> {
        self.all.iter().filter(|it| test(*it.1)).map(|it| *it.0).collect()
    }

    /// For a seat that has had all output up to the end of `epoch`. Returns whether it has missed nothing.
    pub fn attach(&mut self, id: SeatId, address: Address, epoch: u64) -> bool {
        match self.all.get(&id) {
            Some(None) if epoch == self.last_epoch => self.add(id, address),
            Some(&found) => return found == Some(address),
            None => return false,
        }
        true
    }

    pub fn add(&mut self, id: SeatId, address: Address) {
        self.remove(id);
        self.all.insert(id, Some(address));
        match self.audience.iter_mut().find(|it| it.0 == address) {
            Some((_, count)) => *count += 1,
            None => self.audience.push((address, 1)),
        }
    }

    pub fn remove(&mut self, id: SeatId) -> Option<Address> {
        let address = self.all.remove(&id)?;
        self.awaited -= usize::from(address.is_none());
        self.audience.retain_mut(|(other, count)| {
            *count -= usize::from(Some(*other) == address);
            *count > 0
        });
        address
    }
}
