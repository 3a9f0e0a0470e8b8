//! How a connection begins: accepted, dialled, or brought over from another thread.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use lapps_proto::Target;
use lapps_proto::handshake::{Offer, Rejection};
use lapps_proto::http::{Fields, HeadScanner, Refusal};

use super::state::{Buffers, Connection, Phase};
use super::{Cause, Connections, Event, Gone, Rules};
use crate::Id;
use crate::timers::Timer;
use crate::tls::Session;

/// A connection between two threads, with its TLS state and the bytes that it has yet to decode or send.
pub struct Parcel<T> {
    socket: OwnedFd,
    tls: Option<Box<Session>>,
    buffers: Option<Box<Buffers>>,
    at_end: bool,
    pub data: T,
}

impl<T> Connections<T> {
    /// Takes a client's non-blocking socket. [`Event::Request`] follows.
    pub fn accept(
        &mut self,
        socket: OwnedFd,
        tls: Option<Box<Session>>,
        rules: Arc<Rules>,
        data: T,
    ) -> io::Result<Id> {
        self.insert(Parcel { socket, tls, buffers: None, at_end: false, data }, rules, Phase::Handshake)
    }

    /// Asks for an upgrade on a non-blocking socket that is connected or connecting. [`Event::Opened`] follows.
    pub fn connect(
        &mut self,
        socket: OwnedFd,
        tls: Option<Box<Session>>,
        (target, extra_headers): (&Target, &[(&str, &str)]),
        rules: Arc<Rules>,
        data: T,
    ) -> io::Result<Id> {
        let id = self.accept(socket, tls, rules, data)?;
        self.reactor.settle(id.slot());
        let mut offer = Offer::new(self.output.random.take());
        self.queue_bytes(id.slot(), &offer.request(target, extra_headers));
        self.pool.lend(&mut self.slots[id.slot()].buffers).offer = Some(offer);
        Ok(id)
    }

    /// Answers a request with a 101 response, and packs the connection for [`Self::attach`].
    pub fn upgrade_and_detach(&mut self, id: Id, response: &[u8]) -> Result<Parcel<T>, Gone> {
        self.has_request(id).then_some(()).ok_or(Gone)?;
        self.set_input_aside();
        self.queue_bytes(id.slot(), response);
        self.detach(id)
    }

    /// Right after [`Event::Request`], packs the connection with that request for [`Self::attach_with_request`].
    pub fn detach_with_request(&mut self, id: Id) -> Result<Parcel<T>, Gone> {
        self.has_request(id).then_some(()).ok_or(Gone)?;
        self.input.take_back();
        self.set_input_aside();
        self.detach(id)
    }

    fn detach(&mut self, id: Id) -> Result<Parcel<T>, Gone> {
        self.flush();
        self.has_request(id).then_some(()).ok_or(Gone)?;
        self.ledger.forget(id.slot(), &mut self.slots[id.slot()].buffers);
        let Connection { socket, tls, buffers, at_end, data, mut timer, .. } = self.slots.remove(id.slot());
        self.timers.set(&mut timer, id.slot(), None);
        self.reactor.hand_over(id.slot(), socket.as_fd());
        Ok(Parcel { socket, tls, buffers, at_end, data })
    }

    /// Takes an open connection from another thread, for good.
    pub fn attach(&mut self, parcel: Parcel<T>, rules: Arc<Rules>) -> io::Result<Id> {
        let has_unfinished_business = parcel.buffers.is_some() || parcel.at_end;
        let id = self.insert(parcel, rules, Phase::Open)?;
        self.reactor.settle(id.slot());
        if has_unfinished_business {
            self.mark_dirty(id.slot());
            self.update_reading(id.slot());
        }
        Ok(id)
    }

    /// [`Event::Request`] follows.
    pub fn attach_with_request(&mut self, parcel: Parcel<T>, rules: Arc<Rules>) -> io::Result<Id> {
        let id = self.insert(parcel, rules, Phase::Handshake)?;
        self.mark_dirty(id.slot());
        self.update_reading(id.slot());
        Ok(id)
    }

    /// Promises that a connection will not be detached, which makes reading it cheaper.
    pub fn settle(&mut self, id: Id) {
        if self.slots.get(id).is_some() {
            self.reactor.settle(id.slot());
        }
    }

    /// Answers a request with a 101 response, and keeps the connection for good.
    pub fn upgrade(&mut self, id: Id, response: &[u8], rules: Arc<Rules>) -> Result<(), Gone> {
        self.has_request(id).then_some(()).ok_or(Gone)?;
        self.queue_bytes(id.slot(), response);
        self.slots[id.slot()].rules = rules;
        self.settle(id);
        self.enter(id.slot(), Phase::Open);
        self.take_up_again(id);
        Ok(())
    }

    /// They must agree with the old ones on all that the handshake has settled.
    pub fn change_rules(&mut self, id: Id, rules: Arc<Rules>) {
        if let Some(connection) = self.slots.get_mut(id) {
            (connection.rules, self.input.flowing) = (rules, None);
            self.schedule(id.slot());
        }
    }

    pub fn set_refusal_fields(&mut self, fields: &Fields) {
        self.refusal_fields = fields.lines().into();
    }

    /// Answers a request with a last response. No event follows. `head` is the request's, unless the payload is.
    pub fn refuse(&mut self, id: Id, refusal: Refusal, head: Option<&[u8]>) {
        if self.has_request(id) {
            let response =
                refusal.response(head.unwrap_or(self.input.payload()), self.date.now(), &self.refusal_fields);
            if self.input.is_of(id) {
                self.set_input_aside();
            }
            self.traffic.count_response(refusal.status());
            self.queue_bytes(id.slot(), &response);
            self.drain(id.slot());
        }
    }

    /// Looks for a whole head in the input: a request for a server, a response for a client.
    pub(super) fn decode_head(&mut self, id: Id) -> Option<Event> {
        let cause = loop {
            if self.input.rest().is_empty() {
                return None;
            }
            let connection = &mut self.slots[id.slot()];
            let buffers = self.pool.lend(&mut connection.buffers);
            let length = match (buffers.scanner.scan(self.input.rest()), &buffers.offer) {
                (Ok(Some(length)), _) => length,
                (Ok(None), _) => {
                    // Some clients end a body with a spare line, which begins no request.
                    if connection.phase == Phase::Resting && !self.input.rest().trim_ascii().is_empty() {
                        self.proceed(id.slot(), Phase::Handshake);
                    }
                    return None;
                }
                (Err(_), Some(_)) => break Cause::Rejected(Rejection::Malformed),
                (Err(refusal), None) => {
                    self.refuse_unasked(id.slot(), refusal);
                    return None;
                }
            };
            buffers.scanner = HeadScanner::default();
            self.input.lend(length);
            match buffers.offer.as_ref().map(|offer| offer.check_response(self.input.payload())) {
                None => {
                    self.proceed(id.slot(), Phase::Deciding);
                    return Some(Event::Request(id));
                }
                Some(Ok(())) => {
                    buffers.offer = None;
                    self.enter(id.slot(), Phase::Open);
                    return Some(Event::Opened(id));
                }
                // Any number of interim responses may come first (RFC 9110, section 15.2).
                Some(Err(Rejection::Status(100..=199))) => {}
                Some(Err(rejection)) => break Cause::Rejected(rejection),
            }
        };
        self.break_off(id.slot(), cause);
        None
    }

    pub(super) fn refuse_unasked(&mut self, slot: u32, refusal: Refusal) {
        let head = if self.input.is_of(self.slots.id(slot)) { self.input.rest() } else { &[] };
        let response = refusal.response(head, self.date.now(), &self.refusal_fields);
        self.traffic.count_response(refusal.status());
        self.queue_bytes(slot, &response);
        self.end(slot, Cause::Refused(refusal));
    }

    fn insert(&mut self, parcel: Parcel<T>, rules: Arc<Rules>, phase: Phase) -> io::Result<Id> {
        let Parcel { socket, tls, buffers, at_end, data } = parcel;
        let connection = Connection {
            socket,
            tls,
            buffers,
            rules,
            data,
            timer: Timer::default(),
            since_ms: 0,
            phase,
            dirty: false,
            blocked: false,
            was_full: false,
            throttled: false,
            held: false,
            postponed: false,
            awaits_room: false,
            at_end,
            muted: false,
            is_event_stream: false,
            broken: false,
        };
        let id = self
            .slots
            .insert(connection)
            .ok_or_else(|| io::Error::other("this thread has 4,194,304 connections"))?;
        if let Err(error) = self.reactor.add(id.slot(), self.slots[id.slot()].socket.as_fd()) {
            self.release(id.slot());
            return Err(error);
        }
        self.enter(id.slot(), phase);
        Ok(id)
    }
}
