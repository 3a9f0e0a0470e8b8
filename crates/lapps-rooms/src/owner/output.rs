//! The way out of one room: what its handlers send and write, up to the commit that lets it go.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::commits::{Commits, Output, Writes, entry_bytes};
use super::seats::Seats;
use crate::fault::Fault;
use crate::job::{Job, Task, TaskKind};
use crate::key::RoomKey;
use crate::message::{Address, Ending, Format, Message, Post, SeatId};
use crate::outbox::Outbox;
use crate::store::{Commit, Operation};

/// Of the output and the writes that wait for the end of one handler, or for the next save.
const DRAFT_BYTES_MAX: usize = 32 << 20;

const STORE_BYTES_MAX: u64 = 1 << 30;

const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// What a handler does to its room's members.
pub enum Effect {
    Send(SeatId, Format, Bytes),
    Broadcast(Post),
    Close(SeatId, u16, String),
    Unseat(SeatId, Ending),
}

pub struct Outlet {
    pub key: RoomKey,
    pub epoch: u64,
    pub seats: Seats,
    pub commits: Commits,
    /// Output waits for the end of its handler, and then for the commit.
    pub is_strict: bool,
    /// As its record says.
    pub is_durable: bool,
    /// When a commit that has failed is sent again.
    pub retry_at: Option<Instant>,
    /// The lease under which the store has last confirmed the room.
    pub lease: u64,
    /// Seats that have been closed, and whose members have yet to leave.
    pub closed: Vec<SeatId>,
    draft: Option<Box<Draft>>,
}

#[derive(Default)]
struct Draft {
    /// A seat that the handler begins with.
    joining: Option<(SeatId, Address)>,
    effects: Vec<Effect>,
    writes: Writes,
    bytes: usize,
}

impl Outlet {
    pub fn new(
        key: RoomKey,
        epoch: u64,
        seats: Seats,
        commits: Commits,
        lease: u64,
        is_durable: bool,
    ) -> Self {
        Self {
            key,
            epoch,
            seats,
            commits,
            is_strict: false,
            is_durable,
            retry_at: None,
            lease,
            closed: Vec::new(),
            draft: None,
        }
    }

    /// Whether this node is sure to own the room.
    #[inline]
    pub fn is_owned(&self, now: Instant, outbox: &Outbox) -> bool {
        self.lease == outbox.view.own.lease && outbox.view.has_lease(now)
    }

    /// Before a `join`, so that the newcomer gets what that sends.
    pub fn seat(&mut self, id: SeatId, address: Address, now: Instant, outbox: &mut Outbox) {
        if self.is_strict {
            self.draft.get_or_insert_default().joining = Some((id, address));
        } else {
            self.apply_seat(id, address, now, outbox);
        }
    }

    pub fn add(&mut self, effect: Effect, now: Instant, outbox: &mut Outbox) -> Result<(), &'static str> {
        let bytes = match &effect {
            Effect::Send(_, _, payload) | Effect::Broadcast(Post { payload, .. }) => payload.len(),
            Effect::Close(..) | Effect::Unseat(..) => 0,
        };
        if !matches!(effect, Effect::Unseat(..)) {
            if self.is_strict && self.draft_bytes() > DRAFT_BYTES_MAX {
                return Err("this handler has sent and written 32 MiB already, which wait for its end");
            } else if outbox.is_full() || self.commits.is_overfull() {
                return Err("256 MiB of output are waiting already");
            }
        }
        if self.is_strict {
            let draft = self.draft.get_or_insert_default();
            draft.bytes += size_of::<Effect>() + bytes;
            draft.effects.push(effect);
        } else {
            self.apply(effect, now, outbox);
        }
        Ok(())
    }

    pub fn write(&mut self, key: Bytes, value: Option<Bytes>) -> Result<(), &'static str> {
        let unwritten = self.draft_bytes() + self.commits.unconfirmed_bytes();
        if self.draft_bytes() > DRAFT_BYTES_MAX {
            return Err("32 MiB of writes are waiting for the end of this handler already");
        } else if value.is_some() && self.commits.stored_bytes + unwritten as u64 > STORE_BYTES_MAX {
            return Err("this room's store is full: it holds 1 GiB");
        }
        let draft = self.draft.get_or_insert_default();
        draft.bytes += entry_bytes(&key, &value);
        draft.bytes -= draft.writes.insert(key.clone(), value).map_or(0, |old| entry_bytes(&key, &old));
        Ok(())
    }

    pub fn draft_bytes(&self) -> usize {
        self.draft.as_ref().map_or(0, |draft| draft.bytes)
    }

    pub fn draft_writes(&self) -> &Writes {
        static NONE: Writes = Writes::new();
        self.draft.as_ref().map_or(&NONE, |draft| &draft.writes)
    }

    pub fn joining(&self) -> Option<(SeatId, Address)> {
        self.draft.as_ref()?.joining
    }

    /// For a room that is destroyed.
    pub fn drop_writes(&mut self) {
        self.draft.iter_mut().for_each(|draft| draft.writes.clear());
    }

    /// For a handler of a strict room that has failed.
    pub fn discard(&mut self) {
        self.draft = None;
    }

    /// The draft joins the next commit. The state that goes with it must be there already.
    pub fn seal(&mut self, now: Instant, outbox: &mut Outbox) {
        let Some(draft) = self.draft.take() else { return };
        self.commits.write(draft.writes);
        if let Some((id, address)) = draft.joining {
            self.apply_seat(id, address, now, outbox);
        }
        draft.effects.into_iter().for_each(|effect| self.apply(effect, now, outbox));
    }

    pub fn unseat(&mut self, id: SeatId, ending: Ending, now: Instant, outbox: &mut Outbox) {
        if let Some(address) = self.seats.remove(id) {
            self.send(address, Message::Unseated(id, ending), now, outbox);
        }
    }

    pub fn send(&mut self, to: Address, message: Message, now: Instant, outbox: &mut Outbox) {
        self.emit(Output::Message(to, message), now, outbox);
    }

    pub fn emit(&mut self, output: Output, now: Instant, outbox: &mut Outbox) {
        let is_blocked = !self.is_owned(now, outbox);
        self.commits.hold(output, self.is_strict, is_blocked).into_iter().for_each(|it| release(it, outbox));
    }

    /// Lets go of what has waited for a commit, or for the lease.
    pub fn release(&mut self, now: Instant, outbox: &mut Outbox) {
        while self.is_owned(now, outbox)
            && let Some(output) = self.commits.take_released()
        {
            release(output, outbox);
        }
    }

    /// At the end of a turn. Gives the bytes that it has sent.
    pub fn commit(&mut self, now: Instant, outbox: &mut Outbox) -> usize {
        let (epoch, holder, is_durable) = (self.epoch, outbox.view.own, self.is_durable);
        let make =
            |serial, changes| Commit { key: self.key.clone(), epoch, serial, holder, is_durable, changes };
        let Some(commit) = self.commits.begin(now, make) else { return 0 };
        let bytes = commit.changes.bytes();
        outbox.submit(Operation::Commit(commit));
        bytes
    }

    /// For a commit that has failed. Returns false if the room cannot go on, as its callers wait for that commit.
    pub fn plan_retry(&mut self, now: Instant) -> bool {
        self.retry_at = (!self.is_strict).then(|| now + RETRY_PAUSE);
        self.retry_at.is_some()
    }

    pub fn retry_if_due(&mut self, now: Instant, outbox: &mut Outbox) {
        if let Some(commit) = self.retry_at.take_if(|time| *time <= now).and(self.commits.in_flight()) {
            outbox.submit(Operation::Commit(commit.clone()));
        }
    }

    /// Those of a commit that waits to be sent again.
    pub fn retried_bytes(&self) -> usize {
        self.retry_at.and(self.commits.in_flight()).map_or(0, |commit| commit.changes.bytes())
    }

    /// Fails what has started and has had no reply. Then it tells each gateway that the room has moved.
    pub fn close(
        mut self,
        running: Option<(Address, u64)>,
        senders: impl Iterator<Item = Address>,
        may_have_written: bool,
        outbox: &mut Outbox,
    ) {
        let mut gateways =
            BTreeSet::from_iter(self.seats.audience().chain(senders).chain(running.map(|it| it.0)));
        let fault = |was_sent| {
            if !self.is_strict || was_sent && may_have_written { Fault::OwnerLost } else { Fault::Unsaved }
        };
        while let Some((output, was_sent)) = self.commits.take_any() {
            match output {
                Output::Message(to, message) => {
                    gateways.insert(to);
                    if let Message::Reply(key, number, answer) = message {
                        outbox.send(to, Message::Reply(key, number, answer.and(Err(fault(was_sent)))));
                    }
                }
                Output::Effects(version, number) => {
                    outbox.jobs.push_back(Job::Run(version, Task { number, kind: TaskKind::Effects(false) }));
                }
            }
        }
        if let Some((from, number)) = running {
            outbox.send(from, Message::Reply(self.key.clone(), number, Err(fault(false))));
        }
        gateways.into_iter().for_each(|to| outbox.send(to, Message::Moved(self.key.clone(), self.epoch)));
    }

    fn apply_seat(&mut self, id: SeatId, address: Address, now: Instant, outbox: &mut Outbox) {
        self.seats.add(id, address);
        self.send(address, Message::Seated(id), now, outbox);
    }

    fn apply(&mut self, effect: Effect, now: Instant, outbox: &mut Outbox) {
        match effect {
            Effect::Send(id, format, payload) => {
                if let Some(address) = self.seats.address(id) {
                    self.send(address, Message::Send(id, format, payload), now, outbox);
                }
            }
            Effect::Broadcast(post) => {
                let (post, is_blocked) = (Arc::new(post), !self.is_owned(now, outbox));
                for address in self.seats.audience() {
                    let output = Output::Message(
                        address,
                        Message::Broadcast(self.key.clone(), self.epoch, post.clone()),
                    );
                    self.commits
                        .hold(output, self.is_strict, is_blocked)
                        .into_iter()
                        .for_each(|it| release(it, outbox));
                }
            }
            Effect::Close(id, code, reason) => {
                if let Some(address) = self.seats.address(id) {
                    self.send(address, Message::Close(id, code, reason), now, outbox);
                }
                self.unseat(id, Ending::Silent, now, outbox);
                self.closed.push(id);
            }
            Effect::Unseat(id, ending) => self.unseat(id, ending, now, outbox),
        }
    }
}

fn release(output: Output, outbox: &mut Outbox) {
    match output {
        Output::Message(to, message) => outbox.send(to, message),
        Output::Effects(version, number) => {
            outbox.jobs.push_back(Job::Run(version, Task { number, kind: TaskKind::Effects(true) }));
        }
    }
}
