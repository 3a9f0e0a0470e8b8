//! Messages that come back on the connection that sent them.

use std::time::Instant;

use lapps_net::Id;
use lapps_proto::{Kind, close};

use super::Client;
use super::peer::Peer;
use crate::error::Error;
use crate::plan::Step;

impl Client<'_> {
    /// It does nothing for a connection that only listens to its group.
    pub(super) fn ask(&mut self, id: Id, frames: u32, now: Instant) {
        let (Peer { number, sent, .. }, groups) = (*self.peer(id), self.plan.groups);
        if groups.writer_of(number) != number {
            return;
        }
        self.expect(id, frames, now);
        for place in 1..groups.size {
            self.expect(self.ids[(number / groups.threads + place) as usize], frames, now);
        }
        self.write(id, number, sent, frames);
    }

    #[inline]
    fn expect(&mut self, id: Id, frames: u32, now: Instant) {
        let peer = self.peer(id);
        if peer.sent == peer.received {
            peer.waiting_since = now;
        }
        peer.sent += u64::from(frames);
        self.busy += 1;
    }

    #[inline]
    pub(super) fn check_echo(&mut self, id: Id, kind: Kind) -> Result<(), Error> {
        let Peer { number: connection, sent, received: echo, waiting_since, .. } = *self.peer(id);
        let frames = match self.step {
            Some(Step::Quit) => return Ok(()),
            _ if echo == sent => return Err(Error::Unasked { connection, what: "echo" }),
            Some(Step::Echo(pace)) => pace.frames,
            _ => 1,
        };
        let wrong = |mismatch| Error::Wrong { connection, what: "echo", sequence: echo, mismatch };
        let writer = self.plan.groups.writer_of(connection);
        let Some(round) = self.receive(id, kind, writer, frames).map_err(wrong)? else { return Ok(()) };
        let now = Instant::now();
        self.busy -= 1;
        match self.step {
            Some(Step::Echo(pace)) => match pace.due(round, connection) {
                Some(due) => {
                    self.peer(id).waiting_since = now;
                    self.note_scheduled_latency(now - due)?;
                }
                None => {
                    self.tally.latencies_ns += (now - waiting_since).as_nanos() as u64;
                    if now < pace.end() {
                        self.ask(id, frames, now);
                    }
                }
            },
            Some(Step::Reconnect { .. }) => {
                self.peer(id).is_served = true;
                _ = self.connections.close(id, close::NORMAL, "");
                self.busy += 1;
            }
            _ => {}
        }
        Ok(())
    }

    /// A handshake that takes too long is not a stall: it ends its connection.
    pub(super) fn check_for_stall(&self) -> Result<(), Error> {
        let timeout = self.plan.timeout;
        let peers = self.connections.ids().into_iter().filter_map(|id| self.connections.data(id));
        match peers.filter(|it| it.sent > it.received && it.waiting_since.elapsed() > timeout).count() {
            0 => Ok(()),
            waiting => Err(Error::Stalled { waiting: waiting as u32, timeout }),
        }
    }
}
