//! The way from this worker to one room: where its owner is, and the requests that have had no reply.
//!
//! All requests go to one owner, in order. When that has moved, those without a reply go to the next, in order too.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::fault::Fault;
use crate::job::Ticket;
use crate::key::RoomKey;
use crate::message::{Address, Inquiry, Message, Place, Request, SeatId};
use crate::node::Target;
use crate::outbox::Outbox;
use crate::view::Holder;

/// With this much unanswered, a sender that can wait does so.
const CROWDED_COUNT: usize = 256;
const CROWDED_BYTES: usize = 4 << 20;

const COUNT_MAX: usize = 100_000;
const BYTES_MAX: usize = 64 << 20;

/// For the answer to a `Locate`.
const PATIENCE: Duration = Duration::from_millis(700);

/// A search asks this many nodes in a row, and then pauses between two.
const QUICK_HOPS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LAST_PAUSE: Duration = Duration::from_millis(200);

pub struct Route {
    pub key: RoomKey,
    pub way: Way,
    /// That of the last owner that was found.
    pub epoch: u64,
    /// Their numbers rise.
    pub pending: VecDeque<Pending>,
    pub bytes: usize,
    /// The seats that get the room's output, and their connections.
    pub seats: BTreeSet<SeatId>,
    pub connections: Arc<BTreeSet<u64>>,
    /// It is in the list of routes to drop.
    pub is_listed: bool,
}

pub enum Way {
    Unknown,
    Searching(Box<Search>),
    Found(Address),
}

pub struct Search {
    pub began: Instant,
    /// When it asks again.
    pub retry_at: Instant,
    /// Why it has not succeeded.
    pub fault: Fault,
    first_attempt: u64,
    attempt: u64,
    /// The node that has been asked, or is to be after a pause.
    target: Holder,
    is_paused: bool,
    hops: u32,
}

pub struct Pending {
    pub request: Request,
    /// Who waits for the reply.
    pub ticket: Option<Ticket>,
    pub deadline: Option<Instant>,
    /// Running it twice does no harm.
    pub is_repeatable: bool,
    /// An owner that has been lost may have run it.
    pub may_have_run: bool,
}

impl Route {
    pub fn new(key: RoomKey) -> Self {
        let (pending, seats, connections) = Default::default();
        Self { key, way: Way::Unknown, epoch: 0, pending, bytes: 0, seats, connections, is_listed: false }
    }

    pub fn is_crowded(&self) -> bool {
        self.pending.len() >= CROWDED_COUNT || self.bytes >= CROWDED_BYTES
    }

    pub fn is_full(&self) -> bool {
        self.pending.len() >= COUNT_MAX || self.bytes >= BYTES_MAX
    }

    pub fn is_unused(&self) -> bool {
        self.pending.is_empty() && self.seats.is_empty()
    }

    pub fn owner(&self) -> Option<Address> {
        if let Way::Found(address) = self.way { Some(address) } else { None }
    }

    pub fn push(&mut self, pending: Pending, outbox: &mut Outbox) {
        self.bytes += pending.request.bytes();
        self.transmit(&pending, outbox);
        self.pending.push_back(pending);
    }

    pub fn place_of(&self, number: u64) -> Option<usize> {
        match self.pending.front()? {
            first if first.request.number == number => Some(0),
            _ => self.pending.binary_search_by_key(&number, |it| it.request.number).ok(),
        }
    }

    pub fn remove(&mut self, number: u64) -> Option<Pending> {
        self.pending.remove(self.place_of(number)?).inspect(|it| self.bytes -= it.request.bytes())
    }

    /// Takes out those for which `goes` holds.
    pub fn extract(&mut self, mut goes: impl FnMut(&mut Pending) -> bool) -> Vec<Pending> {
        let mut extracted = Vec::new();
        for mut pending in std::mem::take(&mut self.pending) {
            if goes(&mut pending) {
                self.bytes -= pending.request.bytes();
                extracted.push(pending);
            } else {
                self.pending.push_back(pending);
            }
        }
        extracted
    }

    /// Each of these methods that takes an `attempt` may ask a node, under that number. It is higher than any before.
    pub fn search(&mut self, attempt: u64, now: Instant, outbox: &mut Outbox) {
        let target = outbox.view.host_for(self.key.digest());
        self.way = Way::Searching(Box::new(Search {
            began: now,
            retry_at: now,
            fault: Fault::Unreached,
            first_attempt: attempt,
            attempt,
            target,
            is_paused: true,
            hops: 0,
        }));
        self.retry(attempt, now, outbox);
    }

    /// After a pause, or after no answer. This node can take the room itself, or name its holder.
    pub fn retry(&mut self, attempt: u64, now: Instant, outbox: &mut Outbox) {
        let Way::Searching(search) = &mut self.way else { return };
        if !search.is_paused || outbox.view.has_ended(search.target) || search.target.lease == 0 {
            search.target = outbox.view.own;
        }
        (search.attempt, search.retry_at, search.is_paused) = (attempt, now + PATIENCE, false);
        let inquiry = Inquiry { attempt, seats: self.seats.iter().copied().collect(), epoch: self.epoch };
        outbox.send_to(Target::Node(search.target), Message::Locate(self.key.clone(), Box::new(inquiry)));
    }

    /// Takes the answer to the attempt `answered`. Gives a fault if this node has refused the room.
    pub fn follow(
        &mut self,
        (from, answered, place): (Address, u64, Place),
        attempt: u64,
        now: Instant,
        outbox: &mut Outbox,
    ) -> Option<Place> {
        let Way::Searching(search) = &mut self.way else { return None };
        let (own, is_latest) = (outbox.view.own, answered == search.attempt);
        search.target = match place {
            // The owner has attached the seats by now, so an answer that is late counts too.
            Place::Here { epoch } if answered >= search.first_attempt => {
                (self.way, self.epoch) = (Way::Found(from), epoch);
                self.pending.iter().for_each(|pending| self.transmit(pending, outbox));
                return None;
            }
            Place::Elsewhere(holder) if is_latest => holder,
            Place::Later(fault) | Place::Refused(fault) if is_latest => {
                search.fault = fault;
                own
            }
            _ => return None,
        };
        (search.hops, search.is_paused) = (search.hops + 1, true);
        let is_refused_here = from.link == 0 && !matches!(place, Place::Elsewhere(_));
        if is_refused_here || search.hops >= QUICK_HOPS {
            search.retry_at = now + (FIRST_PAUSE * (1 << search.hops.min(8))).min(LAST_PAUSE);
        } else {
            self.retry(attempt, now, outbox);
        }
        // A node that stops takes no room, but another may.
        if is_refused_here && let Way::Searching(search) = &mut self.way {
            search.target = outbox.view.host_for(self.key.digest());
            return Some(place).filter(|_| search.target == own || search.hops > QUICK_HOPS);
        }
        None
    }

    fn transmit(&self, pending: &Pending, outbox: &mut Outbox) {
        if let Way::Found(owner) = self.way {
            let deadline = pending.deadline.map(|time| outbox.view.earliest_micros(time));
            let request = Request { deadline, ..pending.request.clone() };
            outbox.send(owner, Message::Request(self.key.clone(), self.epoch, request));
        }
    }
}
