//! The life of one room on its owner: what it runs next, and what each task's outcome changes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tracing::{error, warn};

use super::commits::{Commits, Output};
use super::mailbox::{Letter, Mailbox};
use super::output::Outlet;
use super::seats::{Handover, Seats};
use crate::fault::Fault;
use crate::job::{Image, Outcome, TaskKind, Why};
use crate::key::RoomKey;
use crate::kind::{Durability, Kind};
use crate::message::{Act, Address, Ending, Inquiry, Message, Place, Request};
use crate::outbox::Outbox;
use crate::store::Record;

pub const STATE_BYTES_MAX: usize = 8 << 20;

/// A new owner waits this long for the gateways of the members that it has taken over.
const ATTACH_TIMEOUT: Duration = Duration::from_secs(2);

/// The store is asked this far ahead for rooms that are due, so a room with an alarm within it stays awake.
pub const LOOKAHEAD: Duration = Duration::from_secs(3);

/// The wall clock may be set meanwhile, so Lua looks at it this often at least.
const WAKE_INTERVAL_MAX: Duration = Duration::from_secs(60);

/// Alarms that were missed while the room was unloaded go before its mailbox.
const OVERDUE_ALARMS_MAX: u16 = 1000;

/// For writes to the store of a room that is not durable, and for a durable one whose kind no longer is.
const SAVE_INTERVAL: Duration = Duration::from_secs(1);
const SAVE_BYTES: usize = 4 << 20;

/// Between two tries of a `start` that fails, unless a request comes. It doubles up to the last.
const FIRST_BACK_OFF: Duration = Duration::from_secs(1);
const LAST_BACK_OFF: Duration = Duration::from_secs(32);

const CATCH_UP_INTERVAL: Duration = Duration::from_millis(5);

pub struct Room {
    pub outlet: Outlet,
    pub mailbox: Mailbox,
    pub running: Option<Running>,
    pub member_count: usize,
    phase: Phase,
    kind: Arc<Kind>,
    is_destroyed: bool,
    wake_ms: Option<u64>,
    used_at: Instant,
    ticked_at: Instant,
}

enum Phase {
    /// No code has it.
    Parked(Box<Parked>),
    /// In this version of the code.
    Awake(u32),
    Releasing,
}

struct Parked {
    image: Image,
    attach_by: Instant,
    /// After a `start` has failed: on which version, when it is tried again, and after how long a pause.
    failed: Option<(u32, Instant, Duration)>,
    /// It has been awake, and is between two versions.
    is_moving: bool,
}

pub enum Running {
    Start(Box<Image>, Option<Duration>),
    Request(Address, u64),
    Wake(u16),
    Save,
    Stop(Why),
    Other,
}

/// What a room needs to know of its owner.
pub struct Context<'a> {
    pub now: Instant,
    pub outbox: &'a mut Outbox,
    /// The current version of the code, or 0.
    pub version: u32,
    /// Where the grid of ticks starts.
    pub origin: Instant,
    pub is_closing: bool,
    /// The handlers of versions up to this one have had their time.
    pub last_expired: u32,
}

pub enum Next {
    Run(u32, TaskKind),
    /// Until then, or until something happens to the room.
    Wait(Option<Instant>),
}

impl Room {
    pub fn new(key: RoomKey, kind: Arc<Kind>, record: Record, lease: u64, now: Instant) -> Self {
        let Record { epoch, is_durable, mut image, entry_bytes } = record;
        let handover = postcard::from_bytes::<Handover>(&image.members).unwrap_or_default();
        let (seats, mut mailbox) = (Seats::awaiting(&handover), Mailbox::default());
        handover.gone.iter().for_each(|&id| mailbox.push(Letter::Gone(id), now));
        image.members = handover.members;
        let is_moving = !(image.alarms.is_empty() && image.members.is_empty());
        Self {
            outlet: Outlet::new(
                key,
                epoch,
                seats,
                Commits::with_stored_bytes(entry_bytes),
                lease,
                is_durable,
            ),
            mailbox,
            running: None,
            member_count: 0,
            phase: Phase::Parked(Box::new(Parked {
                image,
                attach_by: now + ATTACH_TIMEOUT,
                failed: None,
                is_moving,
            })),
            kind,
            is_destroyed: false,
            wake_ms: None,
            used_at: now,
            ticked_at: now,
        }
    }

    pub fn version(&self) -> Option<u32> {
        if let Phase::Awake(version) = self.phase { Some(version) } else { None }
    }

    /// It has been let go, and the store has confirmed that.
    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Releasing) && self.outlet.commits.is_settled()
    }

    pub fn answer(&mut self, from: Address, inquiry: &Inquiry, outbox: &mut Outbox) {
        let Outlet { key, epoch, seats, .. } = &mut self.outlet;
        if let Phase::Releasing = self.phase {
            return outbox
                .send(from, Message::Located(key.clone(), inquiry.attempt, Place::Later(Fault::Unreached)));
        }
        outbox.send(from, Message::Located(key.clone(), inquiry.attempt, Place::Here { epoch: *epoch }));
        for &id in inquiry.seats.iter().filter(|&&id| !seats.attach(id, from, inquiry.epoch)) {
            outbox.send(from, Message::Unseated(id, Ending::Gap));
        }
    }

    /// For gateways that have ended or cannot be reached. They have failed their requests themselves.
    pub fn lose(&mut self, is_gone: impl Fn(Address) -> bool, now: Instant) {
        // A send is owed to its room whatever becomes of its sender, and a seat is ended below.
        self.mailbox.extract(|from, request| is_gone(from) && request.act != Act::Send);
        let joining = self.outlet.joining().filter(|it| is_gone(it.1)).map(|it| it.0);
        for id in self.outlet.seats.ids(|address| address.is_some_and(&is_gone)).into_iter().chain(joining) {
            self.outlet.seats.remove(id);
            self.mailbox.push(Letter::Gone(id), now);
        }
    }

    /// `kind` is that of the current version.
    pub fn next(&mut self, kind: impl FnOnce(&RoomKey) -> Option<Arc<Kind>>, context: &mut Context) -> Next {
        let (now, outbox) = (context.now, &mut *context.outbox);
        self.outlet.retry_if_due(now, outbox);
        self.outlet.release(now, outbox);
        let next = match self.phase {
            Phase::Awake(version) if version <= context.last_expired => self.force_stop(version, context),
            _ if self.running.is_some() => Next::Wait(None),
            _ if !self.outlet.is_owned(now, outbox) => {
                // The store says whether the room is still this node's.
                if outbox.view.has_lease(now) && self.outlet.commits.in_flight().is_none() {
                    self.outlet.commits.changes();
                }
                Next::Wait(None)
            }
            Phase::Releasing => Next::Wait(None),
            Phase::Parked(_) => self.next_while_parked(kind(&self.outlet.key), context),
            Phase::Awake(version) => self.next_while_awake(version, context),
        };
        match next {
            Next::Wait(time) => Next::Wait(time.into_iter().chain(self.outlet.retry_at).min()),
            run => run,
        }
    }

    fn force_stop(&mut self, version: u32, context: &mut Context) -> Next {
        if self.outlet.is_strict {
            self.outlet.discard();
        }
        match self.running.take() {
            Some(Running::Request(from, number)) => {
                let reply = Message::Reply(self.outlet.key.clone(), number, Err(Fault::Timeout));
                self.outlet.send(from, reply, context.now, context.outbox);
            }
            Some(Running::Start(image, _)) => {
                self.outlet.discard();
                self.park(*image, None, context.now);
                return Next::Run(version, TaskKind::Forget);
            }
            _ => {}
        }
        let why = self.reason_to_stop(version, context).unwrap_or(Why::Stop);
        self.running = Some(Running::Stop(why));
        Next::Run(version, TaskKind::Stop(why, true))
    }

    fn reason_to_stop(&self, version: u32, context: &Context) -> Option<Why> {
        match () {
            () if self.is_destroyed => Some(Why::Destroy),
            () if context.is_closing => Some(Why::Stop),
            () => (version != context.version).then_some(Why::Reload),
        }
    }

    fn next_while_parked(&mut self, kind: Option<Arc<Kind>>, context: &mut Context) -> Next {
        let (now, Phase::Parked(parked)) = (context.now, &mut self.phase) else { return Next::Wait(None) };
        if self.outlet.seats.are_awaited() && now < parked.attach_by {
            return Next::Wait(Some(parked.attach_by));
        }
        let Some(kind) = kind.filter(|_| !context.is_closing) else {
            let image = std::mem::take(&mut parked.image);
            self.release_parked(image, !context.is_closing, context);
            return Next::Wait(None);
        };
        for id in self.outlet.seats.ids(|address| address.is_none()) {
            self.outlet.seats.remove(id);
            self.mailbox.push_first(Letter::Gone(id));
        }
        let starts =
            |request: &Request| matches!(request.act, Act::Call | Act::Send | Act::Join | Act::Method);
        let is_asked =
            self.mailbox.letters().any(|it| matches!(it, Letter::Request(_, request) if starts(request)));
        let retry = parked.failed.filter(|it| it.0 == context.version);
        if context.version == 0 {
            return Next::Wait(None);
        } else if is_asked || parked.is_moving && retry.is_none_or(|it| it.1 <= now) {
            let image = Box::new(std::mem::take(&mut parked.image));
            return self.start(kind, image, retry.map(|it| it.2), context);
        } else if parked.is_moving {
            return Next::Wait(retry.map(|it| it.1));
        }
        // The room has no member and no alarm, so nothing that waits needs its code.
        let requests = self.mailbox.extract(|_, _| true);
        let ends_at =
            if requests.iter().any(|it| it.1.act == Act::Wake) { now } else { self.used_at + kind.idle };
        let image = (now >= ends_at.max(self.used_at + ATTACH_TIMEOUT * u32::from(requests.is_empty())))
            .then(|| std::mem::take(&mut parked.image));
        for (from, request) in requests {
            let reply = Message::Reply(self.outlet.key.clone(), request.number, Err(Fault::NotMember));
            self.outlet.send(from, reply, now, context.outbox);
        }
        let Some(image) = image else { return Next::Wait(Some(ends_at.max(self.used_at + ATTACH_TIMEOUT))) };
        self.release_parked(image, true, context);
        Next::Wait(None)
    }

    fn start(
        &mut self,
        kind: Arc<Kind>,
        image: Box<Image>,
        pause: Option<Duration>,
        context: &Context,
    ) -> Next {
        if kind.durability != Durability::None && !std::mem::replace(&mut self.outlet.is_durable, true) {
            let changes = self.outlet.commits.changes();
            (changes.state, changes.alarms) = (Some(image.state.clone()), Some(image.alarms.clone()));
            // Only Lua knows when the alarms are due, and a crash may come before it has said so.
            let soonest = (!image.alarms.is_empty()).then(|| context.outbox.node.wall_ms());
            changes.due_ms = Some(self.wake_ms.or(soonest));
        }
        self.outlet.is_strict = kind.durability == Durability::Strict;
        (self.kind, self.phase) = (kind, Phase::Awake(context.version));
        self.running = Some(Running::Start(image.clone(), pause));
        Next::Run(context.version, TaskKind::Start(self.outlet.key.clone(), self.outlet.epoch, image))
    }

    fn next_while_awake(&mut self, version: u32, context: &mut Context) -> Next {
        let now = context.now;
        if let Some(why) = self.reason_to_stop(version, context) {
            self.running = Some(Running::Stop(why));
            return Next::Run(version, TaskKind::Stop(why, false));
        } else if self.outlet.commits.is_crowded() {
            return Next::Wait(None);
        } else if self.outlet.seats.audience().any(|address| context.outbox.is_behind(address)) {
            return Next::Wait(Some(now + CATCH_UP_INTERVAL));
        }
        while let Some(letter) = self.mailbox.pop(now) {
            if let Some((running, task)) = self.open(letter, context) {
                self.running = Some(running);
                return Next::Run(version, task);
            }
        }
        let idle_at = (self.member_count == 0).then(|| self.used_at + self.kind.idle);
        let is_needed =
            self.mailbox.wake_at.is_some_and(|time| !self.outlet.is_durable || time < now + 2 * LOOKAHEAD);
        match idle_at.filter(|_| !is_needed) {
            Some(time) if time <= now => {
                self.running = Some(Running::Stop(Why::Idle));
                Next::Run(version, TaskKind::Stop(Why::Idle, false))
            }
            idle_at => Next::Wait(idle_at.into_iter().chain(self.mailbox.next_deadline()).min()),
        }
    }

    /// `None` for a letter that needs no handler.
    fn open(&mut self, letter: Letter, context: &mut Context) -> Option<(Running, TaskKind)> {
        let (now, outbox) = (context.now, &mut *context.outbox);
        let (from, Request { number, deadline, act, seat, body }) = match letter {
            Letter::Request(from, request) => (from, request),
            Letter::Tick => {
                let seconds = (now - std::mem::replace(&mut self.ticked_at, now)).as_secs_f64();
                return (self.member_count > 0).then_some((Running::Other, TaskKind::Tick(seconds)));
            }
            Letter::Wake(more) => return Some((Running::Wake(more), TaskKind::Wake)),
            Letter::Save => return Some((Running::Save, TaskKind::Save(self.outlet.is_durable))),
            Letter::Gone(id) => {
                self.outlet.seats.remove(id);
                self.used_at = now;
                return Some((Running::Other, TaskKind::Request(Act::Disconnect, id, Bytes::new())));
            }
        };
        let is_late =
            act != Act::Leave && deadline.is_some_and(|time| outbox.view.latest_micros(now) >= time);
        let answer = match act {
            _ if is_late => Err(Fault::Unreached),
            _ if act.needs_seat() && self.outlet.seats.address(seat).is_none() => Err(Fault::NotMember),
            Act::Wake => Ok(Bytes::new()),
            _ => {
                match act {
                    Act::Join if self.outlet.seats.address(seat).is_none() => {
                        self.outlet.seat(seat, from, now, outbox)
                    }
                    Act::Leave => self.outlet.unseat(seat, Ending::Left, now, outbox),
                    Act::Disconnect => self.outlet.unseat(seat, Ending::Silent, now, outbox),
                    _ => {}
                }
                self.used_at = now;
                return Some((Running::Request(from, number), TaskKind::Request(act, seat, body)));
            }
        };
        self.outlet.send(from, Message::Reply(self.outlet.key.clone(), number, answer), now, outbox);
        None
    }

    pub fn finish(&mut self, mut outcome: Outcome, context: &mut Context) {
        let (now, Some(running), Some(version)) = (context.now, self.running.take(), self.version()) else {
            return;
        };
        if let (Running::Start(image, pause), true) = (&running, outcome.has_failed) {
            return self.fail_start((**image).clone(), *pause, outcome.answer, context);
        }
        self.is_destroyed |= outcome.destroys;
        if self.member_count == 0 {
            self.ticked_at = now;
        }
        self.member_count = outcome.member_count;
        self.set_timers(outcome.wake_ms, &running, context);
        let image = matches!(running, Running::Stop(_)).then(|| {
            let [state, alarms, members] =
                [&outcome.state, &outcome.alarms, &outcome.members].map(|it| it.clone().unwrap_or_default());
            Image { state, alarms, members }
        });
        if self.outlet.is_strict || matches!(running, Running::Save | Running::Stop(_)) {
            self.save(&mut outcome, context);
        } else {
            self.plan_save(now);
        }
        if let Some(number) = outcome.effects {
            self.outlet.emit(Output::Effects(version, number), now, context.outbox);
        }
        self.outlet.closed.drain(..).rev().for_each(|id| self.mailbox.push_first(Letter::Gone(id)));
        match (running, image) {
            (Running::Request(from, number), _) => {
                let reply = Message::Reply(self.outlet.key.clone(), number, Ok(outcome.answer));
                self.outlet.send(from, reply, now, context.outbox);
            }
            (Running::Stop(Why::Reload), Some(image)) if !self.is_destroyed => self.park(image, None, now),
            (Running::Stop(why), Some(image)) => {
                let ends = self.is_destroyed || why == Why::Idle && !self.outlet.is_durable;
                self.release(Some(image).filter(|_| !ends), context);
            }
            _ => {}
        }
    }

    fn set_timers(&mut self, wake_ms: Option<u64>, ran: &Running, context: &Context) {
        let now = context.now;
        if let Some(interval) = self.kind.tick.filter(|_| self.member_count > 0 && !self.mailbox.has_tick()) {
            // All rooms tick together, so that one turn sends for many.
            let phase = (now - context.origin).as_nanos() % interval.as_nanos().max(1);
            self.mailbox.tick_at = Some(now + interval - Duration::from_nanos(phase as u64));
        }
        if std::mem::replace(&mut self.wake_ms, wake_ms) == wake_ms
            && !matches!(ran, Running::Start(..) | Running::Wake(_))
        {
            return;
        }
        let left =
            wake_ms.map(|time| Duration::from_millis(time.saturating_sub(context.outbox.node.wall_ms())));
        self.mailbox.wake_at = left.map(|left| now + left.min(WAKE_INTERVAL_MAX));
        let more = match ran {
            Running::Start(..) => OVERDUE_ALARMS_MAX,
            Running::Wake(more) => *more,
            _ => 0,
        };
        if more > 0 && left == Some(Duration::ZERO) {
            self.mailbox.wake_at = None;
            self.mailbox.push_first(Letter::Wake(more - 1));
        }
    }

    fn plan_save(&mut self, now: Instant) {
        let interval = match self.kind.durability {
            _ if self.outlet.draft_bytes() > SAVE_BYTES => return self.mailbox.push_first(Letter::Save),
            Durability::Periodic(interval) => interval,
            _ if self.outlet.is_durable || self.outlet.draft_bytes() > 0 => SAVE_INTERVAL,
            _ => return,
        };
        self.mailbox.save_at.get_or_insert(now + interval);
    }

    /// Adds the room's state and its draft to the next commit.
    fn save(&mut self, outcome: &mut Outcome, context: &mut Context) {
        if self.is_destroyed {
            self.clear();
            self.outlet.drop_writes();
        } else if self.outlet.is_durable
            && outcome.state.as_ref().is_some_and(|it| it.len() > STATE_BYTES_MAX)
        {
            return error!(
                "{} cannot be saved: its state has over 8 MiB\nhelp: keep more in room.store",
                self.outlet.key
            );
        } else if self.outlet.is_durable && (outcome.state.is_some() || outcome.alarms.is_some()) {
            let changes = self.outlet.commits.changes();
            changes.state = outcome.state.take().or(changes.state.take());
            if outcome.alarms.is_some() {
                (changes.alarms, changes.due_ms) = (outcome.alarms.take(), Some(self.wake_ms));
            }
        }
        self.outlet.seal(context.now, context.outbox);
    }

    fn clear(&mut self) {
        let changes = self.outlet.commits.changes();
        (changes.state, changes.alarms) = (Some(Bytes::new()), Some(Bytes::new()));
        (changes.clears, changes.due_ms) = (true, Some(None));
        changes.entries.clear();
    }

    fn park(&mut self, image: Image, failed: Option<(u32, Instant, Duration)>, now: Instant) {
        let is_moving = failed.is_none() || !(image.alarms.is_empty() && image.members.is_empty());
        (self.mailbox.tick_at, self.mailbox.wake_at) = (None, None);
        self.phase = Phase::Parked(Box::new(Parked { image, attach_by: now, failed, is_moving }));
    }

    /// Those who wait get the answer of the `start`. The messages of members stay, for code that mends it.
    fn fail_start(&mut self, image: Image, pause: Option<Duration>, answer: Bytes, context: &mut Context) {
        let (now, key) = (context.now, self.outlet.key.clone());
        self.outlet.discard();
        let pause = pause.map_or(FIRST_BACK_OFF, |pause| LAST_BACK_OFF.min(pause * 2));
        self.park(image, Some((context.version, now + pause, pause)), now);
        let failed = self
            .mailbox
            .extract(|_, it| matches!(it.act, Act::Call | Act::Send | Act::Join | Act::Method | Act::Wake));
        if let count @ 1.. = failed.iter().filter(|it| it.1.act == Act::Send).count() {
            warn!("{count} sends to {key} have failed, as it does not start");
        }
        for (from, request) in failed {
            self.outlet.send(
                from,
                Message::Reply(key.clone(), request.number, Ok(answer.clone())),
                now,
                context.outbox,
            );
        }
    }

    /// With `is_over`, the room is idle or its kind has been removed.
    fn release_parked(&mut self, mut image: Image, is_over: bool, context: &mut Context) {
        if is_over {
            for id in self.outlet.seats.ids(|_| true) {
                self.outlet.unseat(id, Ending::Removed, context.now, context.outbox);
            }
            image.members = Bytes::new();
        }
        // Only Lua knows when.
        let is_due = !(image.alarms.is_empty() && image.members.is_empty());
        self.wake_ms = is_due.then(|| context.outbox.node.wall_ms());
        self.release(Some(image).filter(|_| self.outlet.is_durable || !is_over), context);
    }

    /// Leaves the room to the next owner. Without an image, nothing is left of it.
    fn release(&mut self, mut image: Option<Image>, context: &mut Context) {
        let (key, epoch) = (self.outlet.key.clone(), self.outlet.epoch);
        self.phase = Phase::Releasing;
        if image.take_if(|it| !self.outlet.is_durable && it.state.len() > STATE_BYTES_MAX).is_some() {
            error!("{key} ends, as a state of over 8 MiB cannot pass to another node");
        }
        let Some(Image { state, alarms, members }) = image else {
            self.clear();
            self.outlet.commits.changes().release = Some(Bytes::new());
            let ending = if self.is_destroyed { Ending::Destroyed } else { Ending::Gap };
            let ids = self.outlet.seats.ids(|_| true);
            return ids
                .into_iter()
                .for_each(|id| self.outlet.unseat(id, ending, context.now, context.outbox));
        };
        let gone =
            self.mailbox.letters().filter_map(|it| if let Letter::Gone(id) = it { Some(*id) } else { None });
        let handover = self.outlet.seats.hand_over(epoch, gone, members).unwrap_or_else(|| {
            warn!("the members of {key} must join again, as over 16 MiB of them cannot pass to another node");
            Bytes::new()
        });
        let ends_ms = || context.outbox.node.wall_ms() + (self.kind.idle + LOOKAHEAD).as_millis() as u64;
        let due_ms =
            if self.outlet.is_durable { self.wake_ms } else { Some(self.wake_ms.unwrap_or_else(ends_ms)) };
        let changes = self.outlet.commits.changes();
        (changes.due_ms, changes.release) = (Some(due_ms), Some(handover));
        if !self.outlet.is_durable {
            (changes.state, changes.alarms) = (Some(state), Some(alarms));
        }
    }

    /// Tells all who wait for the room. One that has not ended is given up, and `may_have_written` is about its last
    /// commit.
    pub fn close(mut self, may_have_written: bool, outbox: &mut Outbox) {
        let running =
            if let Some(Running::Request(from, number)) = self.running { Some((from, number)) } else { None };
        let senders = self.mailbox.extract(|_, _| true).into_iter().map(|it| it.0);
        self.outlet.close(running, senders, may_have_written, outbox);
    }
}
