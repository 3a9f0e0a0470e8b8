//! From the socket to events, one connection at a time, through buffers that belong to the loop.

use std::mem;
use std::ops::Range;
use std::os::fd::AsFd;

use lapps_proto::frame::{Frame, Opcode};
use lapps_proto::http::Refusal;
use lapps_proto::proxy_header::ProxyHeader;
use lapps_proto::{Decoded, Kind, Role};
use rustix::io::Errno;

use super::state::Phase;
use super::{Cause, Connections, Event};
use crate::Id;

/// A connection's share of one turn.
const READ_BYTES: usize = 320 * 1024;

/// A leftover up to this size, such as half a frame header, is copied in front of the next read. A longer one
/// stays where it is, and the read is copied behind it.
const SHORT_LEFTOVER_BYTES: usize = 256;

impl<T> Connections<T> {
    /// The bytes of the last event.
    #[inline]
    pub fn payload(&self) -> &[u8] {
        self.input.payload()
    }

    /// Right after an [`Event::Message`]: the frames that have been received behind it, of which the last may be cut
    /// short. A masked frame may have been unmasked already, and then has a key of zero.
    #[inline]
    pub fn undecoded(&self) -> &[u8] {
        self.input.rest()
    }

    /// Drops the first `bytes` of [`Self::undecoded`], which must be whole messages. They cause no event.
    #[inline]
    pub fn skip_undecoded(&mut self, bytes: usize) {
        self.input.skip(bytes);
    }

    /// The connection whose input is being decoded.
    pub fn input_owner(&self) -> Option<Id> {
        self.input.owner
    }

    /// Leaves the rest of that connection's input for the next turn, behind what the others have sent by then. The
    /// payload is gone afterwards.
    pub fn postpone_input(&mut self) {
        let Some(id) = self.input.owner.filter(|_| !self.input.rest().is_empty()) else { return };
        self.set_input_aside();
        if let Some(connection) = self.slots.get_mut(id).filter(|connection| connection.phase < Phase::Ended)
        {
            // Or its input would grow faster than it is handled.
            connection.postponed = true;
            self.update_reading(id.slot());
        }
    }

    /// Stops or restarts the messages of an open connection. While it is held, it cannot time out as idle.
    pub fn hold(&mut self, id: Id, held: bool) {
        if let Some(connection) = self.slots.get_mut(id).filter(|connection| connection.phase == Phase::Open)
        {
            (connection.held, connection.since_ms) = (held, self.clock.now_ms());
            self.update_reading(id.slot());
        }
    }

    /// Tells the reactor whether to read, after a change to anything that decides it.
    pub(super) fn update_reading(&mut self, slot: u32) {
        let connection = &self.slots[slot];
        self.input.flowing = None;
        self.reactor.set_reading(slot, connection.is_reading());
        if !connection.is_paused() && connection.phase < Phase::Ended {
            self.resumed.push_back(self.slots.id(slot));
        }
    }

    /// Returns whether there was a connection to take up again.
    pub(super) fn resume_next(&mut self) -> bool {
        let Some(left) = self.input.resumptions_left.checked_sub(1) else { return false };
        self.input.resumptions_left = left;
        if let Some(id) = self.resumed.pop_front().filter(|id| self.slots.get(*id).is_some()) {
            let connection = &mut self.slots[id.slot()];
            if mem::take(&mut connection.postponed) {
                self.reactor.set_reading(id.slot(), connection.is_reading());
            }
            self.take_up_input(id.slot());
        }
        true
    }

    pub(super) fn read(&mut self, slot: u32) {
        let (connection, input) = (&mut self.slots[slot], &mut self.input);
        let discarding = connection.phase >= Phase::Ended;
        if let Some(buffers) =
            connection.buffers.as_mut().filter(|buffers| buffers.unread.len() <= SHORT_LEFTOVER_BYTES)
        {
            input.bytes.extend(buffers.unread.bytes());
            buffers.unread.clear();
        }
        let mut tls = connection.tls.as_mut().filter(|_| !discarding);
        let target = match &mut tls {
            Some(tls) => {
                tls.resume_records(&mut input.records);
                &mut input.records
            }
            None => &mut input.bytes,
        };
        let result = self.reactor.read(slot, connection.socket.as_fd(), target.space(READ_BYTES));
        target.commit(result.unwrap_or(0));
        self.traffic.bytes_received += result.unwrap_or(0) as u64;
        if connection.phase == Phase::Open && result.is_ok() {
            connection.since_ms = self.clock.now_ms();
        }
        let mut at_end = result == Ok(0);
        if tls.is_some() {
            at_end |= self.decrypt(slot);
        }
        if at_end {
            self.slots[slot].at_end = true;
            self.reactor.set_reading(slot, false);
        }
        match result {
            Ok(_) | Err(Errno::AGAIN | Errno::INTR) if !discarding => {
                self.take_up_input(slot);
                // The kernel had received these bytes ahead.
                return if self.slots[slot].postponed {
                    self.set_input_aside()
                };
            }
            Ok(0) if self.slots[slot].phase == Phase::Lingering => self.release(slot),
            Ok(_) | Err(Errno::AGAIN | Errno::INTR) => {}
            Err(error) => self.break_off(slot, Cause::Socket(error.into())),
        }
        self.input.bytes.clear();
    }

    /// Empties the input's records into its bytes. Returns whether the peer has closed.
    #[inline(always)]
    pub(super) fn decrypt(&mut self, slot: u32) -> bool {
        let (connection, input) = (&mut self.slots[slot], &mut self.input);
        let Some(tls) = &mut connection.tls else { return false };
        if connection.phase == Phase::Handshake
            && connection.rules.role == Role::Server
            && ProxyHeader::begins(input.records.bytes())
        {
            input.records.clear();
            self.break_off(slot, Cause::Refused(Refusal::UnexpectedProxyHeader));
            return false;
        }
        let buffers = self.pool.lend(&mut connection.buffers);
        let decrypted = tls.decrypt(&mut input.records, &mut input.bytes, &mut buffers.encrypted);
        // The handshake has an answer, or has just let the waiting output through.
        if !buffers.encrypted.is_empty() || !buffers.output.is_empty() {
            self.note_output(slot);
        }
        decrypted.map_err(|error| self.fail_tls(slot, error)).unwrap_or(false)
    }

    /// Makes the input this connection's: what it had left over, then what has just been read.
    fn take_up_input(&mut self, slot: u32) {
        let input = &mut self.input;
        input.owner = Some(self.slots.id(slot));
        let connection = &mut self.slots[slot];
        if let Some(buffers) = &mut connection.buffers {
            if !buffers.unread.is_empty() {
                buffers.unread.extend(input.bytes.bytes());
                input.bytes.clear();
                input.displaced = Some(mem::replace(&mut input.bytes, mem::take(&mut buffers.unread)));
            }
            if !buffers.decoder.is_idle() {
                mem::swap(&mut buffers.decoder, &mut input.decoder);
            }
        }
        let rules = &connection.rules;
        if connection.phase == Phase::Open && !connection.is_paused() && rules.role == Role::Server {
            input.decoder.unmask_ahead(input.bytes.bytes_mut());
            input.flowing = Some((self.slots[slot].rules.max_message, self.slots.id(slot)));
        }
    }

    /// Leaves the connection what has not been decoded, and empties the input.
    pub(super) fn set_input_aside(&mut self) {
        let input = &mut self.input;
        let Some(id) = input.owner.take() else { return };
        input.bytes.consume(mem::take(&mut input.decoded_bytes));
        (input.payload, input.flowing) = (None, None);
        let own = input.displaced.take().map(|shared| mem::replace(&mut input.bytes, shared));
        if let Some(connection) = self.slots.get_mut(id).filter(|connection| connection.phase < Phase::Ended)
        {
            match own {
                Some(own) if !own.is_empty() => self.pool.lend(&mut connection.buffers).unread = own,
                _ if input.bytes.is_empty() => {}
                _ => self.pool.lend(&mut connection.buffers).unread.extend(input.bytes.bytes()),
            }
            if !input.decoder.is_idle() {
                mem::swap(&mut self.pool.lend(&mut connection.buffers).decoder, &mut input.decoder);
            }
            self.ledger.watch(id.slot(), &mut connection.buffers, false);
            self.pool.reclaim(&mut connection.buffers);
        }
        input.bytes.clear();
        input.decoder.reset();
    }

    /// The next message of a burst, if it is a short one. Otherwise ask [`Self::next_event`].
    #[inline(always)]
    pub fn next_short_message(&mut self) -> Option<(Id, Kind)> {
        let input = &mut self.input;
        let ((max_message, id), start) = (input.flowing?, input.decoded_bytes);
        let rest = input.bytes.bytes().get(start..)?;
        let (kind, place) = input.decoder.decode_prepared(rest, max_message)?;
        self.output.count_event().then_some(())?;
        self.traffic.messages_received += 1;
        input.decoded_bytes += place.end;
        input.payload = Some(start + place.start..start + place.end);
        Some((id, kind))
    }

    /// Makes the next [`Self::next_short_message`] give nothing, unless a flush comes first.
    pub fn interrupt_burst(&mut self) {
        self.output.make_check_due();
    }

    /// The way of any other message that lies whole in the input.
    #[inline(always)]
    pub(super) fn next_whole_message(&mut self) -> Option<(Id, Kind)> {
        let input = &mut self.input;
        let id = input.owner?;
        let connection = self.slots.get(id).filter(|it| it.phase == Phase::Open && !it.is_paused())?;
        let (rules, start) = (&connection.rules, input.decoded_bytes);
        let rest = &mut input.bytes.bytes_mut()[start..];
        let (kind, place) = input.decoder.decode_whole_message(rest, rules.role, rules.max_message)?;
        self.traffic.messages_received += 1;
        input.decoded_bytes += place.end;
        input.payload = Some(start + place.start..start + place.end);
        Some((id, kind))
    }

    /// Decodes up to the next event. Without one, the input has been set aside.
    pub(super) fn decode_input(&mut self) -> Option<Event> {
        let id = self.input.owner?;
        let starved = loop {
            let Some(connection) = self.slots.get(id) else { break false };
            match connection.phase {
                Phase::Resting | Phase::Handshake if !connection.throttled => match self.decode_head(id) {
                    None => break true,
                    event => return event,
                },
                Phase::ProxyHeader => match self.decode_proxy_header(id) {
                    None => break true,
                    event => return event,
                },
                Phase::Receiving => match self.decode_body(id) {
                    None => break !self.slots[id.slot()].postponed,
                    event => return event,
                },
                Phase::Deciding => match self.wait_for_response(id) {
                    None => break false,
                    event => return event,
                },
                Phase::Open | Phase::Closing if !connection.is_paused() => match self.decode_frame(id) {
                    Step::Event(event) => return Some(event),
                    Step::Again => {}
                    Step::Starved => break true,
                },
                _ => break false,
            }
        };
        if starved && self.slots[id.slot()].at_end {
            self.end(id.slot(), Cause::Dropped);
        }
        self.set_input_aside();
        None
    }

    fn decode_frame(&mut self, id: Id) -> Step {
        let (slot, input) = (id.slot(), &mut self.input);
        let (connection, start) = (&self.slots[slot], input.decoded_bytes);
        let (rules, is_open) = (&connection.rules, connection.phase == Phase::Open);
        let decoded = match input.decoder.decode(
            &mut input.bytes.bytes_mut()[start..],
            rules.role,
            rules.max_message,
            rules.deflate.map(|_| &mut input.inflater),
        ) {
            Ok((consumed, decoded)) => {
                input.decoded_bytes += consumed;
                decoded
            }
            Err(violation) => {
                self.end(slot, Cause::Violation(violation));
                return Step::Again;
            }
        };
        let shifted = |place: Range<usize>| start + place.start..start + place.end;
        match decoded {
            Decoded::Incomplete => return Step::Starved,
            Decoded::Message(kind, place) if is_open => {
                input.payload = Some(shifted(place));
                self.traffic.messages_received += 1;
                return Step::Event(Event::Message(id, kind));
            }
            Decoded::Gathered(kind) if is_open => {
                input.payload = None;
                self.traffic.messages_received += 1;
                return Step::Event(Event::Message(id, kind));
            }
            Decoded::Ping(place) if is_open => {
                let payload = input.bytes.bytes()[shifted(place)].to_vec();
                self.queue_control(slot, Frame::whole(Opcode::Pong, &payload));
            }
            Decoded::Close(code, place) => {
                let reason = String::from_utf8_lossy(&input.bytes.bytes()[shifted(place)]).into_owned();
                self.end(slot, Cause::CloseFrame(code, reason));
            }
            // Behind our close frame, only the peer's matters.
            _ => {}
        }
        Step::Again
    }
}

enum Step {
    Event(Event),
    Again,
    Starved,
}
