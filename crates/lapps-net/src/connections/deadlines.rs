//! Timeouts and keepalive pings.
//!
//! Traffic only notes the time. A timer that then fires early is set again, so a busy connection costs one timer
//! operation per interval and none per message.

use std::time::Duration;

use lapps_proto::Role;
use lapps_proto::frame::{Frame, Opcode};
use lapps_proto::http::Refusal;

use super::state::Phase;
use super::{Cause, Connections, Rules};
use crate::send_queue;

impl<T> Connections<T> {
    pub(super) fn schedule(&mut self, slot: u32) {
        let (ping_ms, timeout_ms) = self.deadlines_ms(slot);
        let connection = &mut self.slots[slot];
        // The phases of HTTP change with every request, and leave the timer as it is.
        let look_ms = (connection.phase < Phase::Open).then(|| {
            let Rules { handshake_timeout, idle_timeout, .. } = *connection.rules;
            after(self.clock.now_ms(), idle_timeout.map_or(handshake_timeout, |it| it.min(handshake_timeout)))
        });
        self.timers.set(
            &mut connection.timer,
            slot,
            [ping_ms, timeout_ms, look_ms].into_iter().flatten().min(),
        );
    }

    pub(super) fn meet_deadline(&mut self, slot: u32) {
        self.note_slow_reading(slot);
        let (connection, now_ms) = (&mut self.slots[slot], self.clock.now_ms());
        if connection.held && connection.phase == Phase::Open {
            connection.since_ms = now_ms;
        }
        let (phase, role, ping_interval) =
            (connection.phase, connection.rules.role, connection.rules.ping_after());
        let is_blocked = connection.blocked;
        let (ping_ms, timeout_ms) = self.deadlines_ms(slot);
        let has_passed = |deadline_ms: Option<u64>| deadline_ms.is_some_and(|ms| ms <= now_ms);
        match phase {
            Phase::Resting if has_passed(timeout_ms) && !is_blocked => self.end(slot, Cause::Served),
            Phase::Handshake | Phase::Receiving if has_passed(timeout_ms) && role == Role::Server => {
                self.refuse_unasked(slot, Refusal::Timeout)
            }
            Phase::Open if has_passed(timeout_ms) => self.end(slot, Cause::Idle),
            _ if has_passed(timeout_ms) => self.break_off(slot, Cause::TimedOut),
            _ if has_passed(ping_ms) => {
                let next_ms =
                    ping_interval.map(|interval| after(now_ms, interval)).into_iter().chain(timeout_ms).min();
                self.timers.set(&mut self.slots[slot].timer, slot, next_ms);
                self.queue_control(slot, Frame::whole(Opcode::Ping, b""));
            }
            _ => self.schedule(slot),
        }
    }

    /// A peer that is still taking our output cannot have seen the ping or the close frame behind it.
    fn note_slow_reading(&mut self, slot: u32) {
        let connection = &mut self.slots[slot];
        // Without a backlog, what left last may be a ping, which the kernel of a frozen peer takes too.
        let counts = connection.phase > Phase::Open
            || (matches!(connection.phase, Phase::Resting | Phase::Deciding | Phase::Open)
                && send_queue::unsent_bytes(&connection.socket) > 0);
        if counts && let Some(stalled_ms) = send_queue::stalled_ms(&connection.socket) {
            connection.since_ms = connection.since_ms.max(self.clock.now_ms().saturating_sub(stalled_ms));
        }
    }

    /// When a ping is due, and when the connection times out.
    fn deadlines_ms(&self, slot: u32) -> (Option<u64>, Option<u64>) {
        let connection = &self.slots[slot];
        let rules = &connection.rules;
        let (ping, timeout) = match connection.phase {
            Phase::Resting => (None, rules.idle_timeout),
            Phase::ProxyHeader | Phase::Handshake | Phase::Receiving => (None, Some(rules.handshake_timeout)),
            Phase::Deciding => (None, rules.idle_timeout.filter(|_| connection.blocked)),
            Phase::Open => (rules.ping_after(), rules.idle_timeout),
            Phase::Ended => (None, None),
            Phase::Closing | Phase::Draining | Phase::Lingering => (None, Some(rules.close_timeout)),
        };
        let from_last_sign = |span| after(connection.since_ms, span);
        (ping.map(from_last_sign), timeout.map(from_last_sign))
    }
}

/// One more, because the clock rounds down and no timeout may come early.
fn after(start_ms: u64, span: Duration) -> u64 {
    start_ms.saturating_add(span.as_millis().try_into().unwrap_or(u64::MAX)).saturating_add(1)
}
