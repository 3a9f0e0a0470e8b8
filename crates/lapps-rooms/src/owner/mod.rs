//! The half of a worker's rooms that owns: it claims rooms from the store, gives each its tasks one at a time, and
//! commits what they change.

mod claims;
mod commits;
mod mailbox;
mod output;
mod room;
mod seats;
mod table;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tracing::{error, warn};

use self::claims::Claims;
use self::commits::Writes;
use self::mailbox::Letter;
pub use self::output::Effect;
use self::room::{Context, Next, Room, Running};
pub use self::room::{LOOKAHEAD, STATE_BYTES_MAX};
pub use self::table::RoomNumber;
use self::table::Table;
use crate::fault::Fault;
use crate::job::{Job, Outcome, Page, Task, TaskKind, Ticket};
use crate::key::RoomKey;
use crate::kind::{Durability, Kind};
use crate::message::{Address, Inquiry, Message, Place, Probe, Request};
use crate::node::WorkerFigures;
use crate::outbox::Outbox;
use crate::store::{Claim, Commit, Done, Operation, Range, Read, Response, StoreError};

const ROOMS_MAX: usize = 1_000_000;

/// While commits of this size are under way, no other begins.
const IN_FLIGHT_BYTES_MAX: usize = 16 << 20;

/// A store that goes on failing is logged this often.
const REPORT_INTERVAL: Duration = Duration::from_secs(5);

const LOST_ROOM: &str = "this node no longer owns the room";

pub struct Owner {
    table: Table,
    claims: Claims,
    kinds: HashMap<String, Arc<Kind>>,
    /// The current version of the code, or 0.
    version: u32,
    last_expired: u32,
    /// For each read that is under way, what the store may not have had when it was asked.
    overlays: HashMap<Ticket, Writes>,
    in_flight_bytes: usize,
    is_closing: bool,
    origin: Instant,
    reported_at: Option<Instant>,
}

impl Owner {
    pub fn new(random: &mut fastrand::Rng, now: Instant) -> Self {
        Self {
            table: Table::default(),
            claims: Claims::new(random.u64(..)),
            kinds: HashMap::new(),
            version: 0,
            last_expired: 0,
            overlays: HashMap::new(),
            in_flight_bytes: 0,
            is_closing: false,
            origin: now,
            reported_at: None,
        }
    }

    pub fn figures(&self) -> WorkerFigures {
        self.table.figures()
    }

    pub fn is_empty(&self) -> bool {
        self.table.len() + self.claims.len() == 0
    }

    pub fn has_kinds(&self) -> bool {
        !self.kinds.is_empty()
    }

    pub fn has_kind_of(&self, key: &RoomKey) -> bool {
        self.kinds.contains_key(key.kind())
    }

    /// Returns whether the version before still has rooms. A [`Job::Free`] then follows.
    pub fn set_code(&mut self, version: u32, kinds: &[Kind]) -> bool {
        self.kinds = kinds.iter().map(|kind| (kind.name.clone(), Arc::new(kind.clone()))).collect();
        self.table.sweep();
        self.table.is_held(std::mem::replace(&mut self.version, version))
    }

    /// The rooms of this version and of those before stop without their handlers.
    pub fn expire(&mut self, version: u32) {
        self.last_expired = self.last_expired.max(version);
        self.table.sweep();
    }

    /// For a version whose Lua state has gone, and its rooms with it.
    pub fn abandon(&mut self, version: u32, outbox: &mut Outbox) {
        self.version = if version == self.version { 0 } else { self.version };
        for number in self.table.numbers() {
            if self.table.get(number).and_then(Room::version) == Some(version) {
                self.close(number, true, outbox);
            }
        }
    }

    pub fn close_all(&mut self) {
        self.is_closing = true;
        self.table.sweep();
    }

    /// After a change of the node's lease.
    pub fn look_at_all(&mut self) {
        self.table.sweep();
    }

    pub fn locate(
        &mut self,
        from: Address,
        key: RoomKey,
        inquiry: Box<Inquiry>,
        now: Instant,
        outbox: &mut Outbox,
    ) {
        if let Some(number) = self.table.number_of(&key) {
            self.table.change(number, |room| room.answer(from, &inquiry, outbox));
            return;
        }
        let place = match self.kinds.get(key.kind()) {
            _ if self.is_closing => Place::Later(Fault::Stopping),
            Some(_) if self.table.len() + self.claims.len() >= ROOMS_MAX && !self.claims.has(&key) => {
                Place::Refused(Fault::TooManyRooms)
            }
            Some(kind) if outbox.view.has_lease(now) => {
                return self.claims.ask(key, (from, inquiry), kind.durability != Durability::None, outbox);
            }
            // The sender's code has the kind, so this worker's is about to, or the sender's about not to.
            _ => Place::Later(Fault::Unreached),
        };
        outbox.send(from, Message::Located(key, inquiry.attempt, place));
    }

    pub fn receive(
        &mut self,
        from: Address,
        (key, epoch): (RoomKey, u64),
        request: Request,
        now: Instant,
        outbox: &mut Outbox,
    ) {
        let is_taken = self.table.number_of(&key).and_then(|number| {
            self.table.change(number, |room| {
                (room.outlet.epoch == epoch).then(|| room.mailbox.push(Letter::Request(from, request), now))
            })?
        });
        if is_taken.is_none() {
            outbox.send(from, Message::Moved(key, epoch));
        }
    }

    /// Gives the room if the probe is to go on from there. At its origin it refuses the request that closes the cycle.
    pub fn probe(
        &mut self,
        from: Address,
        key: &RoomKey,
        probe: &Probe,
        now: Instant,
        outbox: &mut Outbox,
    ) -> Option<RoomNumber> {
        let number = self.table.number_of(key)?;
        let is_it = |sender: Address, request: &Request| sender == from && request.number == probe.request;
        let room = self.table.get(number)?;
        let is_queued = room
            .mailbox
            .letters()
            .any(|it| matches!(it, Letter::Request(sender, request) if is_it(*sender, request)));
        if *key != probe.origin {
            let is_running = matches!(room.running, Some(Running::Request(sender, it)) if sender == from && it == probe.request);
            return (is_queued || is_running).then_some(number);
        } else if is_queued && room.running.is_some() {
            self.table.change(number, |room| {
                room.mailbox.extract(is_it);
                room.outlet.send(
                    from,
                    Message::Reply(key.clone(), probe.request, Err(Fault::Cycle)),
                    now,
                    outbox,
                );
            });
        }
        None
    }

    pub fn key_of(&self, number: RoomNumber) -> Option<&RoomKey> {
        self.table.get(number).map(|room| &room.outlet.key)
    }

    pub fn lose(&mut self, is_gone: impl Fn(Address) -> bool, now: Instant) {
        self.claims.forget(&is_gone);
        for number in self.table.numbers() {
            self.table.change(number, |room| room.lose(&is_gone, now));
        }
    }

    #[inline]
    pub fn has_work(&self) -> bool {
        self.table.has_ready()
    }

    #[inline]
    pub fn next_deadline(&self) -> Option<Instant> {
        self.table.next_deadline()
    }

    /// Looks at one room. The outer `None` means that none needs a look.
    pub fn step(&mut self, now: Instant, outbox: &mut Outbox) -> Option<Option<Job>> {
        let number = self.table.take_ready(now)?;
        let (context, kinds) = (&mut self.context(now, outbox), &self.kinds);
        let visited =
            self.table.visit(number, |room| match room.next(|key| kinds.get(key.kind()).cloned(), context) {
                // The room is in no code from here on, and needs another look.
                Next::Run(version, kind @ TaskKind::Forget) => {
                    (Ok(Job::Run(version, Task { number, kind })), None)
                }
                Next::Run(version, kind) => (Ok(Job::Run(version, Task { number, kind })), Some(None)),
                Next::Wait(time) => (Err(room.has_ended()), Some(time)),
            });
        match visited {
            Some(Ok(job @ Job::Run(version, Task { kind: TaskKind::Forget, .. }))) => {
                self.table.hold(version, 1);
                outbox.jobs.push_back(job);
            }
            Some(Ok(job)) => return Some(Some(job)),
            Some(Err(true)) => self.close(number, false, outbox),
            _ => {}
        }
        Some(None)
    }

    /// For each task that has waited among the outbox's jobs, as it is given out.
    pub fn count_given(&mut self, version: u32, outbox: &mut Outbox) {
        self.table.hold(version, -1);
        self.free_versions(outbox);
    }

    pub fn finish(&mut self, number: RoomNumber, outcome: Outcome, now: Instant, outbox: &mut Outbox) {
        let version = self.table.get(number).and_then(Room::version);
        version
            .filter(|_| outcome.effects.is_some())
            .into_iter()
            .for_each(|version| self.table.hold(version, 1));
        let context = &mut self.context(now, outbox);
        self.table.change(number, |room| room.finish(outcome, context));
        if version != Some(self.version) {
            self.free_versions(outbox);
        }
    }

    pub fn add_effect(
        &mut self,
        number: RoomNumber,
        effect: Effect,
        now: Instant,
        outbox: &mut Outbox,
    ) -> Result<(), &'static str> {
        self.table.get_mut(number).ok_or(LOST_ROOM)?.outlet.add(effect, now, outbox)
    }

    pub fn write(
        &mut self,
        number: RoomNumber,
        key: Bytes,
        value: Option<Bytes>,
    ) -> Result<(), &'static str> {
        self.table.get_mut(number).ok_or(LOST_ROOM)?.outlet.write(key, value)
    }

    pub fn discard(&mut self, number: RoomNumber) {
        self.table.get_mut(number).into_iter().for_each(|room| room.outlet.discard());
    }

    /// Gives the page, or the ticket under which it will come.
    pub fn read(
        &mut self,
        number: RoomNumber,
        range: Range,
        issue: impl FnOnce() -> Ticket,
        outbox: &mut Outbox,
    ) -> Result<Result<Page, Ticket>, &'static str> {
        let outlet = &self.table.get(number).ok_or(LOST_ROOM)?.outlet;
        if range.start >= range.end {
            return Ok(Ok(Page::default()));
        }
        let overlay = outlet.commits.overlay(outlet.draft_writes(), &range);
        let is_empty = outlet.commits.stored_bytes == 0;
        if is_empty || range.is_of_one_key() && !overlay.is_empty() {
            return Ok(Ok(commits::merge(Page::default(), overlay, &range)));
        }
        let ticket = issue();
        self.overlays.insert(ticket, overlay);
        outbox.submit(Operation::Read(Read { key: outlet.key.clone(), epoch: outlet.epoch, ticket, range }));
        Ok(Err(ticket))
    }

    #[inline]
    pub fn has_commits(&self) -> bool {
        self.table.has_changed() && self.in_flight_bytes < IN_FLIGHT_BYTES_MAX
    }

    pub fn begin_commits(&mut self, now: Instant, outbox: &mut Outbox) {
        while self.in_flight_bytes < IN_FLIGHT_BYTES_MAX
            && let Some(room) = self.table.take_changed()
        {
            self.in_flight_bytes += room.outlet.commit(now, outbox);
        }
    }

    pub fn take_stored(&mut self, Done { operation, result }: Done, now: Instant, outbox: &mut Outbox) {
        if let Err(error) = &result {
            self.report(error, now, outbox);
        }
        match operation {
            Operation::Claim(claim) => self.take_claim(claim, result, now, outbox),
            Operation::Commit(commit) => self.take_commit(&commit, result, now, outbox),
            Operation::Read(Read { key, epoch, ticket, range }) => {
                let overlay = self.overlays.remove(&ticket).unwrap_or_default();
                let page = match result {
                    Ok(Response::Page(page)) => Ok(commits::merge(page, overlay, &range)),
                    Ok(_) => Err(LOST_ROOM.into()),
                    Err(error) => Err(error.reason),
                };
                if page.as_ref().is_err_and(|reason| reason == LOST_ROOM) {
                    self.find(&key, epoch).into_iter().for_each(|number| self.depose(number, outbox));
                }
                outbox.jobs.push_back(Job::Page(ticket, page));
            }
            Operation::Due(..) => {}
        }
    }

    /// Logs what a stop that has run out of time leaves unsaved.
    pub fn report_unsaved(&self, outbox: &Outbox) {
        if let count @ 1.. = self.table.len() {
            let name = &outbox.node.application;
            error!(
                "rooms of `{name}` were not saved by the end of its stop, and go on from their last commit: {count}"
            );
        }
    }

    fn context<'a>(&self, now: Instant, outbox: &'a mut Outbox) -> Context<'a> {
        let &Self { version, origin, is_closing, last_expired, .. } = self;
        Context { now, outbox, version, origin, is_closing, last_expired }
    }

    fn find(&self, key: &RoomKey, epoch: u64) -> Option<RoomNumber> {
        self.table
            .number_of(key)
            .filter(|&it| self.table.get(it).is_some_and(|room| room.outlet.epoch == epoch))
    }

    fn take_claim(
        &mut self,
        claim: Claim,
        result: Result<Response, StoreError>,
        now: Instant,
        outbox: &mut Outbox,
    ) {
        let place = match result {
            Ok(Response::Claimed(record)) => {
                // A reload may have removed the kind meanwhile. The room is then let go at its first look.
                let unknown = || Kind {
                    name: String::new(),
                    durability: Durability::None,
                    tick: None,
                    idle: Duration::ZERO,
                };
                let kind = self.kinds.get(claim.key.kind()).cloned().unwrap_or_else(|| Arc::new(unknown()));
                let askers = self.claims.end(&claim.key);
                let number = self.table.add(Room::new(claim.key, kind, record, claim.holder.lease, now));
                let answer = |room: &mut Room| askers.iter().for_each(|it| room.answer(it.0, &it.1, outbox));
                self.table.change(number, answer);
                return;
            }
            Ok(Response::Held(holder))
                if outbox.view.may_replace(holder, now) && claim.replaces != Some(holder) =>
            {
                return outbox.submit(Operation::Claim(Claim { replaces: Some(holder), ..claim }));
            }
            Ok(Response::Held(holder)) => Place::Elsewhere(holder),
            _ => {
                self.claims.doubt(&claim);
                Place::Later(Fault::Unsaved)
            }
        };
        self.claims.turn_away(&claim.key, place, outbox);
    }

    fn take_commit(
        &mut self,
        commit: &Commit,
        result: Result<Response, StoreError>,
        now: Instant,
        outbox: &mut Outbox,
    ) {
        let number = self.find(&commit.key, commit.epoch);
        let is_retried = |room: &mut Room| room.outlet.plan_retry(now);
        match (result, number) {
            (Err(_), Some(number)) if self.table.change(number, is_retried) == Some(true) => {
                return outbox.node.commits.count(None);
            }
            (Err(error), Some(number)) => {
                outbox.node.commits.count(None);
                self.close(number, error.may_have_written, outbox);
            }
            (Ok(Response::Committed(bytes)), Some(number)) => {
                let began = self.table.change(number, |room| {
                    room.outlet.lease = commit.holder.lease;
                    room.outlet.commits.confirm(bytes)
                });
                outbox.node.commits.count(began.flatten().map(|began| now - began));
            }
            (Ok(_), Some(number)) => self.depose(number, outbox),
            (_, None) => {}
        }
        self.in_flight_bytes -= commit.changes.bytes();
    }

    fn depose(&mut self, number: RoomNumber, outbox: &mut Outbox) {
        let Some(room) = self.table.get(number) else { return };
        warn!("{} has another owner now, or its store has lost it", room.outlet.key);
        // A read that is refused says nothing of a commit that is still under way.
        self.close(number, true, outbox);
    }

    pub fn close(&mut self, number: RoomNumber, may_have_written: bool, outbox: &mut Outbox) {
        let Some(room) = self.table.remove(number) else { return };
        self.in_flight_bytes -= room.outlet.retried_bytes();
        // The room's hold on its version passes to this task.
        outbox
            .jobs
            .extend(room.version().map(|version| Job::Run(version, Task { number, kind: TaskKind::Forget })));
        room.close(may_have_written, outbox);
    }

    fn free_versions(&mut self, outbox: &mut Outbox) {
        outbox.jobs.extend(std::iter::from_fn(|| self.table.take_free_version(self.version)).map(Job::Free));
    }

    fn report(&mut self, error: &StoreError, now: Instant, outbox: &Outbox) {
        if self.reported_at.is_none_or(|time| now > time + REPORT_INTERVAL) {
            self.reported_at = Some(now);
            error!("the store of the rooms of `{}` fails: {}", outbox.node.application, error.reason);
        }
    }
}
