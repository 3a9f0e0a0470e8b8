//! How a connection ends (RFC 6455, section 7). Every way leads through [`Connections::end`], once.

use lapps_proto::frame::{Frame, Opcode};
use lapps_proto::{Role, close, event_stream};
use rustix::net::{Shutdown, shutdown};

use super::cause::Ending;
use super::state::Phase;
use super::traffic::Closer;
use super::{Cause, Connections, Gone};
use crate::{Id, send_queue, tls};

impl<T> Connections<T> {
    /// Queues a close frame behind earlier sends. The connection ends when the peer answers or the time is up, and
    /// has no more messages meanwhile. Closing twice is closing once.
    pub fn close(&mut self, id: Id, code: u16, reason: &str) -> Result<(), Gone> {
        self.spread();
        let phase = self.slots.get(id).ok_or(Gone)?.phase;
        if !(Phase::Open..=Phase::Ended).contains(&phase) {
            return Err(Gone);
        }
        if phase == Phase::Open {
            self.count_close(id.slot(), Closer::of_code(code));
            self.enter(id.slot(), Phase::Closing);
        }
        if self.slots[id.slot()].is_event_stream && phase == Phase::Open {
            let data = format!("{code} {}", String::from_utf8_lossy(&close::payload(code, reason)[2..]));
            self.queue_events(id.slot(), |bytes| {
                event_stream::write_event(Some("close"), data.trim_end().as_bytes(), bytes)
            });
            // Its client gives no answer.
            self.end(id.slot(), Cause::Served);
        }
        self.queue_close_frame(id.slot(), code, reason);
        Ok(())
    }

    /// Closes without waiting for the peer's answer. No event follows, unless the connection has already ended.
    pub fn leave(&mut self, id: Id, code: u16) {
        self.spread();
        if self.slots.get(id).is_some_and(|connection| connection.phase < Phase::Ended) {
            let _ = self.close(id, code, "");
            self.drain(id.slot());
        }
    }

    /// Ends a connection in any phase, at once, dropping its output.
    pub fn abort(&mut self, id: Id) {
        if self.slots.get(id).is_some() {
            self.break_off(id.slot(), Cause::Aborted);
        }
    }

    /// `tell` hears of the bytes that a timeout, an abort or the budget drops, even after the connection's last event.
    pub fn on_discard(&mut self, tell: impl Fn(&T, usize, &Cause) + 'static) {
        self.on_discard = Box::new(tell);
    }

    pub(super) fn enter(&mut self, slot: u32, phase: Phase) {
        let connection = &mut self.slots[slot];
        self.input.flowing = None;
        self.traffic.opened += u64::from(phase == Phase::Open && connection.rules.role == Role::Server);
        (connection.phase, connection.since_ms) = (phase, self.clock.now_ms());
        // From here on input causes no output, and the peer may not read before it can write.
        if phase > Phase::Open && connection.is_paused() {
            (connection.throttled, connection.held) = (false, false);
            self.update_reading(slot);
        }
        self.schedule(slot);
    }

    /// Has the owner told. The socket stays until then.
    pub(super) fn end(&mut self, slot: u32, cause: Cause) {
        if matches!(cause, Cause::CloseFrame(..) | Cause::Dropped | Cause::Violation(_)) {
            self.spread_to(slot);
        }
        if self.slots[slot].phase >= Phase::Ended {
            return;
        }
        self.count_close(slot, Closer::of_cause(&cause));
        self.enter(slot, Phase::Ended);
        self.endings.push_back((Ending::new(slot, &cause), cause));
    }

    /// Ends a connection to which nothing more can be sent.
    pub(super) fn break_off(&mut self, slot: u32, cause: Cause) {
        let connection = &mut self.slots[slot];
        if connection.queued_bytes() > 0 {
            if matches!(cause, Cause::TimedOut | Cause::Aborted) {
                let bytes = connection.queued_bytes() + send_queue::unsent_bytes(&connection.socket);
                (self.on_discard)(&connection.data, bytes, &cause);
            }
            connection.reset_at_close();
        }
        if connection.phase > Phase::Ended {
            return self.release(slot);
        }
        self.ledger.forget(slot, &mut connection.buffers);
        (connection.broken, connection.muted, connection.buffers) = (true, true, None);
        self.end(slot, cause);
    }

    /// Only the alert can still be sent.
    pub(super) fn fail_tls(&mut self, slot: u32, error: tls::Error) {
        let connection = &mut self.slots[slot];
        connection.shed_tls();
        connection.muted = true;
        self.end(slot, Cause::Tls(error));
    }

    /// The owner has heard of the end.
    pub(super) fn say_goodbye(&mut self, Ending { slot, goodbye }: Ending) {
        if self.slots[slot].broken {
            return self.release(slot);
        }
        if let Some((code, reason)) = goodbye {
            self.queue_close_frame(slot, code, reason);
        }
        self.drain(slot);
    }

    pub(super) fn drain(&mut self, slot: u32) {
        if let Some(buffers) = &mut self.slots[slot].buffers {
            (buffers.unread, buffers.decoder, buffers.offer, buffers.upload) = Default::default();
        }
        self.enter(slot, Phase::Draining);
        self.mark_dirty(slot);
    }

    /// Everything has been sent.
    pub(super) fn linger(&mut self, slot: u32) {
        let connection = &self.slots[slot];
        if connection.at_end || shutdown(&connection.socket, Shutdown::Write).is_err() {
            return self.release(slot);
        }
        self.lingering += 1;
        self.enter(slot, Phase::Lingering);
    }

    /// Closes the socket.
    pub(super) fn release(&mut self, slot: u32) {
        let mut connection = self.slots.remove(slot);
        self.lingering -= usize::from(connection.phase == Phase::Lingering);
        self.timers.set(&mut connection.timer, slot, None);
        self.reactor.remove(slot);
        self.ledger.forget(slot, &mut connection.buffers);
        self.pool.reclaim(&mut connection.buffers);
    }

    fn queue_close_frame(&mut self, slot: u32, code: u16, reason: &str) {
        self.queue_control(slot, Frame::whole(Opcode::Close, &close::payload(code, reason)));
        self.slots[slot].muted = true;
    }
}
