//! The half of a worker's rooms that asks: it finds each room's owner, sees every request through to its reply, and
//! gives the rooms' output to the worker's connections.

mod route;
mod seats;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tracing::warn;

use self::route::{Pending, Route, Way};
use self::seats::Seats;
use crate::fault::Fault;
use crate::job::{Job, Ticket};
use crate::key::RoomKey;
use crate::message::{Act, Address, Ending, Message, Place, Probe, Request, SeatId};
use crate::outbox::Outbox;

/// Of the requests of all routes.
const BYTES_MAX: usize = 256 << 20;

/// A route without requests and seats is kept this long.
const ROUTE_LIFETIME: Duration = Duration::from_secs(10);

/// A search ends after this long, and with it the seats and the requests that have no deadline.
const SEARCH_LIFETIME: Duration = Duration::from_secs(60);

pub struct Gateway {
    routes: HashMap<RoomKey, Box<Route>>,
    seats: Seats,
    /// With the number of the request.
    deadlines: BTreeMap<(Instant, u64), RoomKey>,
    /// An entry may be outdated.
    retries: BTreeSet<(Instant, RoomKey)>,
    unused: VecDeque<(Instant, RoomKey)>,
    /// Of requests and attempts.
    last_number: u64,
    pending_count: usize,
    pending_bytes: usize,
    /// The worker stops, and does not wait for its own node to take rooms again.
    pub is_closing: bool,
}

/// A request to be made.
pub struct Sending {
    pub act: Act,
    pub body: Bytes,
    /// With one, the sender waits for the answer.
    pub timeout: Option<Duration>,
    /// Without a timeout, it waits only if the room is behind.
    pub can_wait: bool,
    pub is_repeatable: bool,
}

pub struct Joining {
    pub connection: u64,
    pub is_by_client: bool,
    pub body: Bytes,
    pub timeout: Duration,
}

/// The ticket for which the sender is to wait, and the number of the request.
pub type Sent = Result<(Option<Ticket>, u64), Fault>;

impl Gateway {
    pub fn new(random: &mut fastrand::Rng) -> Self {
        let (routes, deadlines, retries, unused) = Default::default();
        Self {
            routes,
            seats: Seats::new(random.u64(..)),
            deadlines,
            retries,
            unused,
            // A worker that had this one's number may still be owed replies.
            last_number: random.u64(..1 << 48),
            pending_count: 0,
            pending_bytes: 0,
            is_closing: false,
        }
    }

    pub fn pending_count(&self) -> usize {
        self.pending_count
    }

    #[inline]
    pub fn has_seats(&self) -> bool {
        !self.seats.is_empty()
    }

    pub fn is_joined(&self, connection: u64, key: Option<&str>) -> bool {
        self.seats.of(connection, key).is_some()
    }

    pub fn request(
        &mut self,
        (key, seat): (&str, SeatId),
        sending: Sending,
        issue: impl FnOnce() -> Ticket,
        now: Instant,
        outbox: &mut Outbox,
    ) -> Sent {
        let Sending { act, body, timeout, can_wait, is_repeatable } = sending;
        // A seat ends once, so its end is never refused.
        let is_limited = !matches!(act, Act::Leave | Act::Disconnect);
        if is_limited && self.pending_bytes > BYTES_MAX {
            return Err(Fault::BacklogFull);
        }
        let route = match self.routes.get_mut(key) {
            Some(route) if is_limited && route.is_full() => return Err(Fault::MailboxFull),
            Some(route) => route,
            None => {
                let key = RoomKey::new(key);
                self.routes.entry(key.clone()).or_insert(Box::new(Route::new(key)))
            }
        };
        let ticket = (timeout.is_some() || can_wait && route.is_crowded()).then(issue);
        self.last_number += 1;
        let (number, deadline) = (self.last_number, timeout.map(|timeout| now + timeout));
        let request = Request { number, deadline: None, act, seat, body };
        (self.pending_count, self.pending_bytes) =
            (self.pending_count + 1, self.pending_bytes + request.bytes());
        self.deadlines.extend(deadline.map(|time| ((time, number), route.key.clone())));
        route.push(Pending { request, ticket, deadline, is_repeatable, may_have_run: false }, outbox);
        if let Way::Unknown = route.way {
            let key = route.key.clone();
            self.search(&key, now, outbox);
        }
        Ok((ticket, number))
    }

    /// A connection that has joined already joins again, in the same seat.
    pub fn join(
        &mut self,
        key: &str,
        joining: Joining,
        issue: impl FnOnce() -> Ticket,
        now: Instant,
        outbox: &mut Outbox,
    ) -> Sent {
        let Joining { connection, is_by_client, body, timeout } = joining;
        let id = match self.seats.of(connection, Some(key)) {
            Some(&(_, id)) => id,
            None => {
                let key = self.routes.get(key).map_or_else(|| RoomKey::new(key), |route| route.key.clone());
                self.seats.add(connection, key, is_by_client).ok_or(Fault::TooManyJoined)?
            }
        };
        let sending =
            Sending { act: Act::Join, body, timeout: Some(timeout), can_wait: true, is_repeatable: true };
        let sent = self.request((key, id), sending, issue, now, outbox);
        if let Some(seat) = self.seats.get_mut(id).filter(|_| sent.is_ok()) {
            (seat.joins, seat.is_by_client) = (seat.joins + 1, seat.is_by_client || is_by_client);
        }
        self.seats.remove_if_unused(id);
        sent
    }

    /// Without a key, to the room that the connection has joined last.
    pub fn request_as_member(
        &mut self,
        (connection, key): (u64, Option<&str>),
        sending: Sending,
        issue: impl FnOnce() -> Ticket,
        now: Instant,
        outbox: &mut Outbox,
    ) -> Sent {
        let (key, id) = self.seats.of(connection, key).cloned().ok_or(Fault::NotMember)?;
        if sending.act == Act::Leave {
            self.seats.disown(id);
        }
        self.request((key.as_str(), id), sending, issue, now, outbox)
    }

    /// The connection is not told that it has left this room, as it has asked for that itself.
    pub fn keep_quiet(&mut self, connection: u64, key: &str) {
        if let Some(seat) =
            self.seats.of(connection, Some(key)).map(|it| it.1).and_then(|id| self.seats.get_mut(id))
        {
            seat.is_by_client = false;
        }
    }

    pub fn disconnect(&mut self, connection: u64, now: Instant, outbox: &mut Outbox) {
        for (key, id) in self.seats.disown_all(connection) {
            self.tell((&key, id), Act::Disconnect, now, outbox);
        }
    }

    /// A request that nobody waits for, and that may be repeated.
    pub fn tell(&mut self, (key, seat): (&RoomKey, SeatId), act: Act, now: Instant, outbox: &mut Outbox) {
        let sending =
            Sending { act, body: Bytes::new(), timeout: None, can_wait: false, is_repeatable: true };
        // Only a wake can be refused, and its room is soon due again.
        let _ = self.request((key.as_str(), seat), sending, || 0, now, outbox);
    }

    /// Sends a probe behind a request. Returns whether somebody still waits for that.
    pub fn probe(&self, key: &RoomKey, probe: Probe, outbox: &mut Outbox) -> bool {
        let Some(route) = self.routes.get(key) else { return false };
        let is_awaited = route.place_of(probe.request).is_some_and(|it| route.pending[it].ticket.is_some());
        if let Some(owner) = route.owner().filter(|_| is_awaited) {
            outbox.send(owner, Message::Probe(key.clone(), Box::new(probe)));
        }
        is_awaited
    }

    pub fn receive(&mut self, from: Address, message: Message, now: Instant, outbox: &mut Outbox) {
        match message {
            Message::Located(key, attempt, place) => self.follow(&key, (from, attempt, place), now, outbox),
            Message::Moved(key, epoch) => {
                if self.routes.get(&key).is_some_and(|it| it.owner() == Some(from) && it.epoch == epoch) {
                    self.reroute(&key, false, now, outbox);
                }
            }
            Message::Reply(key, number, answer) => {
                let Some(route) = self.routes.get_mut(&key).filter(|it| it.owner() == Some(from)) else {
                    return;
                };
                let pending = route.remove(number);
                list_if_unused(route, &mut self.unused, now);
                self.conclude(&key, pending, answer, outbox);
            }
            Message::Seated(id) => {
                if let Some(seat) = self.seats.get_mut(id)
                    && let Some(route) = self.routes.get_mut(&seat.key).filter(|it| it.owner() == Some(from))
                {
                    seat.is_seated = true;
                    route.seats.insert(id);
                    Arc::make_mut(&mut route.connections).insert(seat.connection);
                }
            }
            Message::Unseated(id, ending) => {
                let route = self.seats.get(id).and_then(|seat| self.routes.get(&seat.key));
                if route.is_some_and(|route| route.owner() == Some(from)) {
                    self.unseat(id, ending, now, outbox);
                }
            }
            Message::Send(id, format, payload) => {
                let seat = self.seats.get(id).filter(|seat| seat.is_seated);
                outbox.jobs.extend(seat.map(|it| Job::Send(it.connection, it.key.clone(), format, payload)));
            }
            Message::Close(id, code, reason) => {
                outbox.jobs.extend(self.seats.get(id).map(|seat| Job::Close(seat.connection, code, reason)));
            }
            Message::Broadcast(key, epoch, post) => {
                if let Some(route) = self.routes.get(&key).filter(|it| it.epoch == epoch) {
                    let except = self.seats.get(post.except).map(|seat| seat.connection);
                    outbox.jobs.push_back(Job::Broadcast(route.connections.clone(), except, key, post));
                }
            }
            Message::Locate(..) | Message::Request(..) | Message::Probe(..) | Message::Goodbye(_) => {}
        }
    }

    /// For workers that have ended, or can no longer be reached. A clean one has let go of all its rooms first.
    pub fn lose(
        &mut self,
        is_gone: impl Fn(Address) -> bool,
        is_clean: bool,
        now: Instant,
        outbox: &mut Outbox,
    ) {
        let mut keys = Vec::from_iter(self.routes.values().filter_map(|route| match &route.way {
            Way::Found(owner) => is_gone(*owner).then(|| (route.key.clone(), true)),
            Way::Searching(_) => Some((route.key.clone(), false)),
            Way::Unknown => None,
        }));
        keys.sort();
        for (key, was_found) in keys {
            if was_found {
                self.reroute(&key, !is_clean, now, outbox);
            } else {
                self.steer(&key, |route, attempt| route.retry(attempt, now, outbox));
            }
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let deadline = self.deadlines.first_key_value().map(|it| it.0.0);
        [deadline, self.retries.first().map(|it| it.0), self.unused.front().map(|it| it.0)]
            .into_iter()
            .flatten()
            .min()
    }

    /// Meets one deadline. Returns whether there was one.
    pub fn meet_deadline(&mut self, now: Instant, outbox: &mut Outbox) -> bool {
        if let Some(entry) = self.deadlines.first_entry().filter(|it| it.key().0 <= now) {
            let ((_, number), key) = entry.remove_entry();
            self.time_out(&key, number, now, outbox);
        } else if self.retries.first().is_some_and(|it| it.0 <= now) {
            let (time, key) = self.retries.pop_first().expect("it has been seen");
            let Some(route) = self.routes.get_mut(&key) else { return true };
            match &route.way {
                Way::Searching(search) if search.retry_at != time => {}
                Way::Searching(search) if route.is_unused() || now > search.began + SEARCH_LIFETIME => {
                    let fault = search.fault;
                    self.give_up(&key, fault, now, outbox);
                }
                _ => self.steer(&key, |route, attempt| route.retry(attempt, now, outbox)),
            }
        } else if self.unused.front().is_some_and(|it| it.0 <= now) {
            let (_, key) = self.unused.pop_front().expect("it has been seen");
            match self.routes.get_mut(&key) {
                Some(route) if !route.is_unused() => route.is_listed = false,
                _ => drop(self.routes.remove(&key)),
            }
        } else {
            return false;
        }
        true
    }

    /// Logs the sends that a stop leaves undone.
    pub fn report_unsent(&self) {
        let unsent = self.routes.values().flat_map(|it| &it.pending).filter(|it| it.request.act == Act::Send);
        if let count @ 1.. = unsent.count() {
            warn!("sends to rooms have had no answer by the stop, and may be lost: {count}");
        }
    }

    fn search(&mut self, key: &RoomKey, now: Instant, outbox: &mut Outbox) {
        self.steer(key, |route, attempt| route.search(attempt, now, outbox));
    }

    /// Takes a step of a route's search, and sees to the next.
    fn steer<T: Default>(&mut self, key: &RoomKey, step: impl FnOnce(&mut Route, u64) -> T) -> T {
        let Some(route) = self.routes.get_mut(key) else { return T::default() };
        let retry = |route: &Route| match &route.way {
            Way::Searching(search) => Some((search.retry_at, key.clone())),
            _ => None,
        };
        retry(route).map(|entry| self.retries.remove(&entry));
        self.last_number += 1;
        let result = step(route, self.last_number);
        self.retries.extend(retry(route));
        result
    }

    fn follow(&mut self, key: &RoomKey, answer: (Address, u64, Place), now: Instant, outbox: &mut Outbox) {
        match self.steer(key, |route, attempt| route.follow(answer, attempt, now, outbox)) {
            Some(Place::Refused(fault)) => self.give_up(key, fault, now, outbox),
            Some(_) if self.is_closing => self.give_up(key, Fault::Stopping, now, outbox),
            _ => {
                self.routes.get_mut(key).into_iter().for_each(|it| list_if_unused(it, &mut self.unused, now))
            }
        }
    }

    /// For a route whose owner has gone. With `is_lost`, nobody knows what it has done.
    fn reroute(&mut self, key: &RoomKey, is_lost: bool, now: Instant, outbox: &mut Outbox) {
        let Some(route) = self.routes.get_mut(key) else { return };
        route.way = Way::Unknown;
        for id in Vec::from_iter(route.seats.iter().copied().filter(|_| is_lost)) {
            self.unseat(id, Ending::Gap, now, outbox);
        }
        let Some(route) = self.routes.get_mut(key) else { return };
        let (mut joining, seated) = (BTreeSet::new(), route.seats.clone());
        let ended = route.extract(|pending| {
            let Request { act, seat, .. } = pending.request;
            let is_abandoned = pending.deadline.is_some() && pending.ticket.is_none() && act != Act::Leave;
            let has_no_seat = act.needs_seat() && !seated.contains(&seat) && !joining.contains(&seat);
            joining.extend((act == Act::Join && !is_abandoned).then_some(seat));
            pending.may_have_run |= is_lost;
            is_abandoned || has_no_seat || is_lost && !pending.is_repeatable
        });
        list_if_unused(route, &mut self.unused, now);
        if !route.is_unused() {
            self.search(key, now, outbox);
        }
        self.fail(key, ended, if is_lost { Fault::OwnerLost } else { Fault::NotMember }, outbox);
    }

    fn give_up(&mut self, key: &RoomKey, fault: Fault, now: Instant, outbox: &mut Outbox) {
        let Some(route) = self.routes.get_mut(key) else { return };
        route.way = Way::Unknown;
        let (ended, seats) = (route.extract(|_| true), route.seats.clone());
        list_if_unused(route, &mut self.unused, now);
        seats.into_iter().for_each(|id| self.unseat(id, Ending::Gap, now, outbox));
        self.fail(key, ended, fault, outbox);
    }

    fn time_out(&mut self, key: &RoomKey, number: u64, now: Instant, outbox: &mut Outbox) {
        let Some(route) = self.routes.get_mut(key) else { return };
        let Some(place) = route.place_of(number) else { return };
        let Request { act, seat, .. } = route.pending[place].request;
        if let Way::Searching(search) = &route.way
            && act != Act::Leave
        {
            let (fault, pending) = (search.fault, route.remove(number));
            return self.conclude(key, pending, Err(fault), outbox);
        }
        // It stays counted until its reply, as the owner still has it.
        outbox.jobs.extend(route.pending[place].ticket.take().map(|it| Job::Answer(it, Err(Fault::Timeout))));
        if act == Act::Leave {
            route.pending[place].deadline = None;
        } else if act == Act::Join {
            self.seats.disown(seat);
            self.tell((key, seat), Act::Leave, now, outbox);
        }
    }

    fn fail(&mut self, key: &RoomKey, mut ended: Vec<Pending>, fault: Fault, outbox: &mut Outbox) {
        let sends = ended.iter_mut().filter(|it| it.request.act == Act::Send);
        // So that `conclude` does not log each.
        if let count @ 1.. = sends.map(|it| it.request.act = Act::Call).count() {
            warn!("{count} sends to {key} have failed: {fault}");
        }
        ended.into_iter().for_each(|pending| self.conclude(key, Some(pending), Err(fault), outbox));
    }

    fn conclude(
        &mut self,
        key: &RoomKey,
        pending: Option<Pending>,
        answer: Result<Bytes, Fault>,
        outbox: &mut Outbox,
    ) {
        let Some(Pending { request, ticket, deadline, may_have_run, .. }) = pending else { return };
        (self.pending_count, self.pending_bytes) =
            (self.pending_count - 1, self.pending_bytes - request.bytes());
        deadline.map(|time| self.deadlines.remove(&(time, request.number)));
        let answer = answer.map_err(|fault| if may_have_run { Fault::OwnerLost } else { fault });
        match (request.act, &answer) {
            (Act::Join, _) => {
                self.seats.get_mut(request.seat).into_iter().for_each(|seat| seat.joins -= 1);
                self.seats.remove_if_unused(request.seat);
            }
            (Act::Send, Err(fault)) => warn!("a send to {key} has failed: {fault}"),
            _ => {}
        }
        outbox.jobs.extend(ticket.map(|ticket| Job::Answer(ticket, answer)));
    }

    fn unseat(&mut self, id: SeatId, ending: Ending, now: Instant, outbox: &mut Outbox) {
        let Some(seat) = self.seats.get_mut(id).filter(|seat| seat.is_seated) else { return };
        seat.is_seated = false;
        if let Some(route) = self.routes.get_mut(&seat.key) {
            route.seats.remove(&id);
            Arc::make_mut(&mut route.connections).remove(&seat.connection);
            list_if_unused(route, &mut self.unused, now);
        }
        if ending != Ending::Silent {
            outbox.jobs.push_back(Job::Unseated(
                seat.connection,
                seat.key.clone(),
                ending,
                seat.is_by_client,
            ));
        }
        self.seats.remove_if_unused(id);
    }
}

fn list_if_unused(route: &mut Route, unused: &mut VecDeque<(Instant, RoomKey)>, now: Instant) {
    if route.is_unused() && !std::mem::replace(&mut route.is_listed, true) {
        unused.push_back((now + ROUTE_LIFETIME, route.key.clone()));
    }
}
