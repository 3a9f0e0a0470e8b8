//! From sends to the socket: queues, batches and back-pressure.

use std::mem;
use std::os::fd::AsFd;

use lapps_proto::frame::{Frame, HEADER_BYTES_MAX, Opcode};
use lapps_proto::{Kind, Role, event_stream};
use rustix::io::Errno;

use super::output::FAN_OUT_BYTES_MAX;
use super::state::Phase;
use super::{Cause, Connections, Gone};
use crate::Id;
use crate::reactor::{BATCH_MAX, Moved};
use crate::tls::Sealed;

/// A connection's share of one flush. TLS encrypts no more than this ahead of the socket.
const WRITE_BYTES_MAX: usize = 1 << 20;

/// From this size on, copying a payload costs more than a system call of its own.
const UNCOPIED_BYTES_MIN: usize = 32 * 1024;

/// The longest payload whose frame has a header of two bytes.
const SHORT_PAYLOAD_BYTES_MAX: usize = 125;

impl<T> Connections<T> {
    /// Queues a message. On a connection that is closing, it succeeds and sends nothing.
    #[inline(always)]
    pub fn send(&mut self, id: Id, kind: Kind, payload: &[u8]) -> Result<(), Gone> {
        if self.send_short(id, kind, payload) { Ok(()) } else { self.send_any(id, kind, payload) }
    }

    /// Returns whether the message is on its way: the connection was open, and has not passed its limit.
    #[inline(always)]
    pub fn send_if_open(&mut self, id: Id, kind: Kind, payload: &[u8]) -> bool {
        self.send_short(id, kind, payload)
            || (self.is_open(id) && self.send_any(id, kind, payload).is_ok() && self.is_open(id))
    }

    /// One more reply in a burst, which fits the buffer, stays under every limit, and is too short to be compressed.
    #[inline(always)]
    fn send_short(&mut self, id: Id, kind: Kind, payload: &[u8]) -> bool {
        if self.runs.is_empty()
            && let Some(connection) = self.slots.get_mut(id)
            && (connection.dirty
                && !(connection.muted | connection.is_event_stream)
                && connection.phase == Phase::Open)
            && (connection.rules.role == Role::Server && payload.len() <= SHORT_PAYLOAD_BYTES_MAX)
            && let Some(buffers) = &mut connection.buffers
            && buffers.output.len() + 2 + payload.len() <= connection.rules.pause_above_bytes()
            && let Some(space) = buffers.output.try_append(2 + payload.len())
        {
            self.output.batch_bytes += space.len();
            self.traffic.messages_sent += 1;
            Frame::whole(kind.into(), payload).encode(None, space);
            return true;
        }
        false
    }

    #[inline(never)]
    fn send_any(&mut self, id: Id, kind: Kind, payload: &[u8]) -> Result<(), Gone> {
        self.spread();
        let connection = self.slots.get_mut(id).ok_or(Gone)?;
        if !(Phase::Open..=Phase::Ended).contains(&connection.phase) {
            return Err(Gone);
        }
        if connection.muted {
            return Ok(());
        } else if connection.is_event_stream {
            self.traffic.messages_sent += 1;
            self.queue_events(id.slot(), |bytes| event_stream::write_message(None, kind, payload, bytes));
            return Ok(());
        }
        if payload.len() >= UNCOPIED_BYTES_MIN && connection.sends_as_is() && connection.queued_bytes() == 0 {
            self.send_uncopied(id.slot(), Frame::whole(kind.into(), payload));
            return Ok(());
        }
        let (rules, buffers) = (&*connection.rules, self.pool.lend(&mut connection.buffers));
        let before = buffers.output.len();
        match rules.deflate {
            None => self.output.encode_message(kind, payload, rules, &mut buffers.output),
            Some(agreement) => {
                self.output.encode_compressed(agreement, kind, payload, rules, &mut buffers.output)
            }
        }
        self.traffic.messages_sent += 1;
        let queued = buffers.output.len();
        buffers.largest_bytes = buffers.largest_bytes.max(queued - before);
        if !connection.dirty || queued > rules.pause_above_bytes() {
            self.note_output(id.slot());
        }
        if self.output.batch_bytes > FAN_OUT_BYTES_MAX {
            self.flush();
        }
        Ok(())
    }

    /// Queues only what the socket does not take at once. If the socket has failed, the next write finds that.
    fn send_uncopied(&mut self, slot: u32, frame: Frame) {
        let (connection, mut room) = (&mut self.slots[slot], [0; HEADER_BYTES_MAX]);
        let header_bytes = frame.encode_header(false, &mut room);
        let (header, payload) = (&room[..header_bytes], frame.payload);
        let offered = [header, &payload[..payload.len().min(WRITE_BYTES_MAX)]];
        let written = self.reactor.send_pair(slot, connection.socket.as_fd(), offered).unwrap_or(0);
        self.traffic.messages_sent += 1;
        self.traffic.bytes_sent += written as u64;
        if written < header_bytes + payload.len() {
            let buffers = self.pool.lend(&mut connection.buffers);
            buffers.output.extend(&header[written.min(header_bytes)..]);
            buffers.output.extend(&payload[written.saturating_sub(header_bytes)..]);
            buffers.largest_bytes = buffers.output.len();
            self.output.batch_bytes += buffers.output.len();
            self.note_output(slot);
        }
    }

    /// Queues whole frames that the caller encodes. `encode` gets `bytes_max` of room, and returns how much it has
    /// filled. The frames count as bytes in the traffic, and not as messages.
    pub fn send_framed(
        &mut self,
        id: Id,
        bytes_max: usize,
        encode: impl FnOnce(&mut [u8]) -> usize,
    ) -> Result<(), Gone> {
        self.spread();
        let connection = self.slots.get_mut(id).filter(|it| it.phase == Phase::Open && !it.muted);
        let queue = &mut self.pool.lend(&mut connection.ok_or(Gone)?.buffers).output;
        let length = encode(queue.space(bytes_max));
        queue.commit(length);
        self.output.batch_bytes += length;
        self.note_output(id.slot());
        Ok(())
    }

    /// Bytes that wait to be sent to a connection.
    pub fn buffered(&mut self, id: Id) -> usize {
        self.spread();
        self.slots.get(id).map_or(0, |connection| connection.queued_bytes())
    }

    pub(super) fn queue_control(&mut self, slot: u32, frame: Frame) {
        let connection = &mut self.slots[slot];
        if connection.is_event_stream {
            if frame.opcode == Opcode::Ping && !connection.muted {
                self.queue_events(slot, |bytes| bytes.extend_from_slice(event_stream::PING));
            }
        } else if !connection.muted {
            self.output.encode(
                frame,
                connection.rules.role,
                &mut self.pool.lend(&mut connection.buffers).output,
            );
            self.note_output(slot);
        }
    }

    pub(super) fn queue_bytes(&mut self, slot: u32, bytes: &[u8]) {
        self.pool.lend(&mut self.slots[slot].buffers).output.extend(bytes);
        self.mark_dirty(slot);
    }

    pub(super) fn mark_dirty(&mut self, slot: u32) {
        let connection = &mut self.slots[slot];
        if connection.blocked {
            self.ledger.watch(slot, &mut connection.buffers, true);
        } else if !mem::replace(&mut connection.dirty, true) {
            self.output.add_dirty(self.slots.id(slot));
        }
    }

    pub(super) fn unblock(&mut self, slot: u32) {
        self.slots[slot].blocked = false;
        self.mark_dirty(slot);
    }

    /// Schedules new output, and applies the limits to it. It never releases the connection.
    #[inline(never)]
    pub(super) fn note_output(&mut self, slot: u32) {
        self.mark_dirty(slot);
        let connection = &self.slots[slot];
        if connection.phase == Phase::Open && connection.queued_bytes() > connection.rules.pause_above_bytes()
        {
            self.relieve(slot);
            self.keep_budget();
        }
    }

    /// Writes at once, since a handler that streams may not return for a long time, and then judges the rest.
    #[cold]
    fn relieve(&mut self, slot: u32) {
        let is_over_limit = |this: &Self| {
            let connection = &this.slots[slot];
            let largest_bytes = connection.buffers.as_ref().map_or(0, |buffers| buffers.largest_bytes);
            connection.queued_bytes().saturating_sub(largest_bytes) > connection.rules.max_buffered
        };
        if !self.slots[slot].blocked || is_over_limit(self) {
            self.write(&[self.slots.id(slot)]);
        }
        if is_over_limit(self) {
            return self.break_off(slot, Cause::TooSlow);
        }
        let connection = &mut self.slots[slot];
        // A client goes on reading: its server may be waiting for just that before it reads any more itself.
        if connection.phase == Phase::Open
            && connection.rules.role == Role::Server
            && connection.queued_bytes() > connection.rules.pause_above_bytes()
            && !mem::replace(&mut connection.throttled, true)
        {
            self.update_reading(slot);
        }
    }

    /// For an owner that has work of its own between events.
    pub fn flush_if_due(&mut self) {
        if self.output.is_batch_full() || self.output.has_waited_long(&*self.reactor) {
            self.flush();
        }
    }

    /// Gives every connection with new output one write.
    pub fn flush(&mut self) {
        self.spread();
        let mut flushing = self.output.take_dirty();
        flushing
            .retain(|id| self.slots.get_mut(*id).is_some_and(|it| mem::take(&mut it.dirty) && !it.blocked));
        flushing.chunks(BATCH_MAX).for_each(|batch| self.write(batch));
        self.output.recycle(flushing);
        self.keep_budget();
        self.output.start_batch(&*self.reactor);
    }

    fn write(&mut self, batch: &[Id]) {
        let (mut slots, mut count) = ([0; BATCH_MAX], 0);
        for slot in batch.iter().map(|id| id.slot()) {
            self.encrypt(slot);
            let connection = &mut self.slots[slot];
            if connection.broken {
                continue;
            }
            if connection.wire_bytes().is_empty() {
                self.after_write(slot);
            } else {
                slots[count] = slot;
                count += 1;
            }
        }
        let mut results: [Moved; BATCH_MAX] = [Ok(0); _];
        let mut sends = slots[..count].iter().map(|slot| {
            let (connection, bytes) = (&self.slots[*slot], self.slots[*slot].wire_bytes());
            (*slot, connection.socket.as_fd(), &bytes[..bytes.len().min(WRITE_BYTES_MAX)])
        });
        self.reactor.send(&mut sends, &mut results[..count]);
        for (&slot, result) in slots[..count].iter().zip(results) {
            match result {
                Ok(written) => self.count_written(slot, written),
                Err(Errno::AGAIN | Errno::INTR) => self.count_written(slot, 0),
                Err(error) => self.break_off(slot, Cause::Socket(error.into())),
            }
        }
    }

    /// Encrypts the next part of the output, once the part before it has left.
    fn encrypt(&mut self, slot: u32) {
        let connection = &mut self.slots[slot];
        let Some(tls) = &mut connection.tls else { return };
        let buffers = self.pool.lend(&mut connection.buffers);
        let mut sealed = Sealed::Yes;
        if buffers.encrypted.is_empty() && !buffers.output.is_empty() {
            let length = buffers.output.len().min(WRITE_BYTES_MAX);
            sealed = match tls.encrypt(&buffers.output.bytes()[..length], &mut buffers.encrypted) {
                Ok(sealed) => sealed,
                Err(error) => return self.fail_tls(slot, error),
            };
            if sealed == Sealed::Yes {
                buffers.output.consume(length);
            }
        }
        if connection.phase == Phase::Draining && (buffers.output.is_empty() || sealed == Sealed::No) {
            tls.close(&mut buffers.encrypted);
            connection.shed_tls();
        }
    }

    fn count_written(&mut self, slot: u32, written: usize) {
        let connection = &mut self.slots[slot];
        let offered = connection.wire_bytes().len().min(WRITE_BYTES_MAX);
        if let Some(wire) = connection.wire() {
            wire.consume(written);
        }
        self.traffic.bytes_sent += written as u64;
        // Room in a full socket can only come from the peer, so it is a sign of life.
        if written > 0 && connection.was_full && connection.phase != Phase::Handshake {
            connection.since_ms = self.clock.now_ms();
        }
        connection.blocked = written < offered;
        connection.was_full = connection.blocked;
        if connection.blocked {
            self.reactor.await_writable(slot);
        } else if connection.queued_bytes() > 0 {
            self.mark_dirty(slot);
        }
        self.after_write(slot);
    }

    fn after_write(&mut self, slot: u32) {
        let connection = &mut self.slots[slot];
        let queued = connection.queued_bytes();
        self.ledger.watch(slot, &mut connection.buffers, queued > 0);
        if queued == 0 {
            if let Some(buffers) = &mut connection.buffers {
                buffers.largest_bytes = 0;
            }
            self.pool.reclaim(&mut connection.buffers);
            if connection.phase == Phase::Open && mem::take(&mut connection.awaits_room) {
                self.drained.push_back(self.slots.id(slot));
            }
            if !self.backed_up.is_empty() {
                self.backed_up.remove(&slot);
            }
        } else {
            self.backed_up.insert(slot);
        }
        let connection = &mut self.slots[slot];
        if connection.phase == Phase::Draining && queued == 0 {
            self.linger(slot);
        } else if connection.throttled && queued <= connection.rules.pause_above_bytes() / 2 {
            connection.throttled = false;
            if connection.held && connection.awaits_room && connection.phase != Phase::Open {
                self.resumed.push_back(self.slots.id(slot));
            }
            self.update_reading(slot);
        }
    }
}
