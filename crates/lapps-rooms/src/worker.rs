//! The rooms of one worker. It joins the gateway and the owner, and hands each the mail that concerns it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use lapps_net::Waker;

use crate::alarms::Alarms;
use crate::cycles::Cycles;
use crate::fault::Fault;
use crate::gateway::{Gateway, Joining, Sending};
use crate::job::{Job, Outcome, Page, Ticket};
use crate::kind::Kind;
use crate::mail::{Inbox, Mail};
use crate::message::{Act, Address, Message};
use crate::node::{Meters, Node};
use crate::outbox::Outbox;
use crate::owner::{Effect, Owner, RoomNumber};
use crate::store::{Done, Operation, Range, Response};

/// One call of [`Rooms::next`] does this many things at most. After as many messages, a room has a turn.
const STEPS_MAX: usize = 64;

pub struct Rooms {
    gateway: Gateway,
    owner: Owner,
    cycles: Cycles,
    alarms: Alarms,
    outbox: Outbox,
    inbox: Arc<Inbox>,
    arrived: VecDeque<Mail>,
    /// Since a room last had a turn.
    message_count: usize,
    meters: Arc<Meters>,
    stop: Option<Stop>,
    /// The latest time that it has been given.
    now: Instant,
}

struct Stop {
    /// The rooms close then, unless all workers are quiet before.
    close_at: Option<Instant>,
    /// They then close without their handlers.
    force_at: Option<Instant>,
    is_quiet: bool,
}

impl Rooms {
    /// `team` is the same for the workers of one start of an application.
    pub fn new(node: Arc<Node>, (team, worker): (u64, u16), waker: &Waker, seed: u64, now: Instant) -> Self {
        let (inbox, meters) = (Arc::new(Inbox::new(waker.clone())), Arc::<Meters>::default());
        let (view, random) = (
            node.add_worker(worker, team, inbox.clone(), meters.clone()),
            &mut fastrand::Rng::with_seed(seed),
        );
        Self {
            gateway: Gateway::new(random),
            owner: Owner::new(random, now),
            cycles: Cycles::default(),
            alarms: Alarms::default(),
            outbox: Outbox::new(node, view, worker, inbox.clone()),
            inbox,
            arrived: VecDeque::new(),
            message_count: 0,
            meters,
            stop: None,
            now,
        }
    }

    /// Rooms move to this version of the code. Returns whether the one before must stay until its [`Job::Free`].
    pub fn set_code(&mut self, version: u32, kinds: &[Kind], now: Instant) -> bool {
        let is_held = self.owner.set_code(version, kinds);
        self.alarms.poll_at = (self.owner.has_kinds() && self.stop.is_none()).then_some(now);
        is_held
    }

    /// The handlers of this version have had their time.
    pub fn expire(&mut self, version: u32) {
        self.owner.expire(version);
    }

    /// For a version whose Lua state has gone.
    pub fn abandon(&mut self, version: u32) {
        self.owner.abandon(version, &mut self.outbox);
    }

    /// After a wake-up.
    pub fn collect(&mut self) {
        self.arrived.extend(self.inbox.take());
    }

    #[inline]
    pub fn has_work(&self, now: Instant) -> bool {
        self.is_busy() || self.next_deadline().is_some_and(|time| time <= now)
    }

    /// When it has work next, if it has none now.
    #[inline]
    pub fn next_deadline(&self) -> Option<Instant> {
        let stop = self.stop.as_ref().and_then(|it| it.close_at.or(it.force_at));
        let deadlines =
            [self.owner.next_deadline(), self.gateway.next_deadline(), self.cycles.next_deadline()];
        deadlines.into_iter().chain([self.alarms.poll_at, stop]).flatten().min()
    }

    /// Works a little, and gives what the worker is to do before anything else. It may give nothing and have more.
    pub fn next(&mut self, now: Instant) -> Option<Job> {
        self.now = now;
        for _ in 0..STEPS_MAX {
            if let Some(job) = self.outbox.jobs.pop_front() {
                if let Job::Run(version, _) = job {
                    self.owner.count_given(version, &mut self.outbox);
                }
                return Some(job);
            } else if self.message_count < STEPS_MAX && self.take_message(now) {
                self.message_count += 1;
                continue;
            }
            let had_messages = std::mem::take(&mut self.message_count) >= STEPS_MAX;
            let has_met = self.meet_deadline(now);
            if self.outbox.is_crowded() {
                self.outbox.flush(now);
            }
            // A job that a deadline has caused goes before any task.
            let is_free = self.outbox.jobs.is_empty() && !self.outbox.is_crowded();
            match is_free.then(|| self.owner.step(now, &mut self.outbox)) {
                Some(Some(Some(job))) => return Some(job),
                Some(None) if !has_met && !had_messages => return None,
                _ => {}
            }
        }
        None
    }

    /// At the end of a turn.
    #[inline]
    pub fn flush(&mut self, now: Instant) {
        if self.owner.has_commits() {
            self.owner.begin_commits(now, &mut self.outbox);
        }
        if self.outbox.needs_flush() {
            self.outbox.flush(now);
        }
        self.meters.set(self.owner.figures());
    }

    /// One of a room's `calls`. `caller` is the room whose handler waits for it. Gives the ticket to wait for, if any.
    pub fn call(
        &mut self,
        key: &str,
        sending: Sending,
        caller: Option<RoomNumber>,
        issue: impl FnOnce() -> Ticket,
        now: Instant,
    ) -> Result<Option<Ticket>, Fault> {
        let caller = caller.and_then(|number| Some((number, self.owner.key_of(number)?.clone())));
        if caller.as_ref().is_some_and(|it| it.1.as_str() == key) {
            return Err(Fault::Cycle);
        }
        let (ticket, request) = self.gateway.request((key, 0), sending, issue, now, &mut self.outbox)?;
        caller.into_iter().for_each(|caller| self.cycles.note(caller, key, request, now));
        Ok(ticket)
    }

    pub fn join(
        &mut self,
        key: &str,
        joining: Joining,
        issue: impl FnOnce() -> Ticket,
        now: Instant,
    ) -> Result<Option<Ticket>, Fault> {
        self.gateway.join(key, joining, issue, now, &mut self.outbox).map(|it| it.0)
    }

    /// From a connection, to a room that it has joined. Without a key, to the last of these.
    pub fn send_as_member(
        &mut self,
        member: (u64, Option<&str>),
        sending: Sending,
        issue: impl FnOnce() -> Ticket,
        now: Instant,
    ) -> Result<Option<Ticket>, Fault> {
        self.gateway.request_as_member(member, sending, issue, now, &mut self.outbox).map(|it| it.0)
    }

    pub fn is_joined(&self, connection: u64, key: &str) -> bool {
        self.gateway.is_joined(connection, Some(key))
    }

    /// For a client that leaves by itself, and needs no notice.
    pub fn keep_quiet(&mut self, connection: u64, key: &str) {
        self.gateway.keep_quiet(connection, key);
    }

    #[inline]
    pub fn has_members(&self) -> bool {
        self.gateway.has_seats()
    }

    /// Once a connection's last message has been passed on.
    pub fn disconnect(&mut self, connection: u64, now: Instant) {
        self.gateway.disconnect(connection, now, &mut self.outbox);
    }

    /// This and the next four are for a room's running task.
    pub fn add_effect(&mut self, room: RoomNumber, effect: Effect, now: Instant) -> Result<(), &'static str> {
        self.owner.add_effect(room, effect, now, &mut self.outbox)
    }

    pub fn write(&mut self, room: RoomNumber, key: Bytes, value: Option<Bytes>) -> Result<(), &'static str> {
        self.owner.write(room, key, value)
    }

    /// Gives the page, or the ticket of a [`Job::Page`].
    pub fn read(
        &mut self,
        room: RoomNumber,
        range: Range,
        issue: impl FnOnce() -> Ticket,
    ) -> Result<Result<Page, Ticket>, &'static str> {
        self.owner.read(room, range, issue, &mut self.outbox)
    }

    /// Takes back what the task has sent and written, in a strict room.
    pub fn discard(&mut self, room: RoomNumber) {
        self.owner.discard(room);
    }

    pub fn finish(&mut self, room: RoomNumber, outcome: Outcome, now: Instant) {
        self.owner.finish(room, outcome, now, &mut self.outbox);
    }

    /// For a room whose task cannot finish. It goes on from its last commit, as after a crash.
    pub fn give_up(&mut self, room: RoomNumber) {
        self.owner.close(room, true, &mut self.outbox);
    }

    /// The rooms go on serving, as the clients that leave and the jobs that finish may need them.
    pub fn begin_stop(&mut self, close_at: Instant, force_at: Instant) {
        self.stop = Some(Stop { close_at: Some(close_at), force_at: Some(force_at), is_quiet: false });
        self.alarms.poll_at = None;
        self.outbox.node.mark_stopping(self.outbox.address().worker);
    }

    /// For a worker that stops, and has no client and no job left. Returns whether its rooms have ended too.
    pub fn wind_up(&mut self) -> bool {
        let Some(stop) = &mut self.stop else { return false };
        let is_answered = self.gateway.pending_count() == 0;
        if is_answered && !std::mem::replace(&mut stop.is_quiet, true) {
            self.outbox.node.mark_quiet(self.outbox.address().worker);
        }
        let is_closed = stop.close_at.is_none() || !self.owner.has_kinds();
        is_closed && is_answered && self.owner.is_empty() && !self.is_busy()
    }

    #[inline]
    fn is_busy(&self) -> bool {
        let has_polls = self.alarms.has_work(self.gateway.pending_count());
        !self.arrived.is_empty() || self.outbox.has_work() || self.owner.has_work() || has_polls
    }

    /// Returns whether there was one.
    fn take_message(&mut self, now: Instant) -> bool {
        if let Some(message) = self.outbox.take_local() {
            self.receive(self.outbox.address(), message, now);
            return true;
        }
        let Some(mail) = self.arrived.pop_front() else { return false };
        self.inbox.count_handled(mail.bytes());
        match mail {
            Mail::Message(from, message) => self.receive(from, message, now),
            Mail::Stored(done) => self.take_stored(*done, now),
            Mail::View(view) => {
                let old = std::mem::replace(&mut self.outbox.view, view);
                if old.own != self.outbox.view.own || !old.has_lease(now) {
                    self.owner.look_at_all();
                }
            }
            Mail::Lost(link) => self.lose(|address| address.link == link, false, now),
            Mail::Quiet => self.close(),
        }
        true
    }

    fn receive(&mut self, from: Address, message: Message, now: Instant) {
        let outbox = &mut self.outbox;
        match message {
            Message::Locate(key, inquiry) => self.owner.locate(from, key, inquiry, now, outbox),
            Message::Request(key, epoch, request) => {
                self.owner.receive(from, (key, epoch), request, now, outbox)
            }
            Message::Probe(key, probe) => {
                if let Some(room) = self.owner.probe(from, &key, &probe, now, outbox) {
                    self.cycles.pass_on(room, *probe, &self.gateway, outbox);
                }
            }
            Message::Goodbye(is_clean) => self.lose(|address| address == from, is_clean, now),
            message => self.gateway.receive(from, message, now, outbox),
        }
    }

    fn take_stored(&mut self, done: Done, now: Instant) {
        if let Operation::Due(bucket, _) = done.operation {
            let keys = if let Ok(Response::Due(keys)) = &done.result { &keys[..] } else { &[] };
            self.alarms.count_answer(bucket, keys.len());
            for key in keys.iter().filter(|key| self.stop.is_none() && self.owner.has_kind_of(key)) {
                self.gateway.tell((key, 0), Act::Wake, now, &mut self.outbox);
            }
        }
        self.owner.take_stored(done, now, &mut self.outbox);
    }

    fn lose(&mut self, is_gone: impl Fn(Address) -> bool, is_clean: bool, now: Instant) {
        self.owner.lose(&is_gone, now);
        self.gateway.lose(&is_gone, is_clean, now, &mut self.outbox);
    }

    fn meet_deadline(&mut self, now: Instant) -> bool {
        if let Some(stop) = &mut self.stop {
            if stop.close_at.is_some_and(|time| time <= now) {
                self.close();
            } else if stop.force_at.take_if(|time| *time <= now).is_some() {
                self.owner.expire(u32::MAX);
            }
        }
        self.gateway.meet_deadline(now, &mut self.outbox)
            | self.cycles.meet_deadline(&self.gateway, now, &mut self.outbox)
            | self.alarms.poll(self.gateway.pending_count(), now, &mut self.outbox)
    }

    fn close(&mut self) {
        if self.stop.as_mut().and_then(|stop| stop.close_at.take()).is_some() {
            self.gateway.is_closing = true;
            self.owner.close_all();
        }
    }
}

impl Drop for Rooms {
    fn drop(&mut self) {
        self.flush(self.now);
        self.gateway.report_unsent();
        self.owner.report_unsaved(&self.outbox);
        self.outbox.node.remove_worker(self.outbox.address().worker, self.owner.is_empty(), self.now);
    }
}
