//! What the connections of one thread report of their traffic and their backlog.

use lapps_proto::Role;

use super::state::Phase;
use super::traffic::Closer;
use super::{Connections, Traffic};

impl<T> Connections<T> {
    pub fn traffic(&self) -> &Traffic {
        &self.traffic
    }

    /// At most this many connections have output that their last write has left.
    pub fn backed_up(&self) -> usize {
        self.backed_up.len()
    }

    /// The bytes that wait for them. It looks at each.
    pub fn backed_up_bytes(&mut self) -> usize {
        let mut total = 0;
        self.backed_up.retain(|&slot| {
            let bytes = self.slots.get(self.slots.id(slot)).map_or(0, |it| it.queued_bytes());
            total += bytes;
            bytes > 0
        });
        total
    }

    /// Right before a connection leaves the phase that it is in.
    pub(super) fn count_close(&mut self, slot: u32, closer: Closer) {
        let connection = &self.slots[slot];
        if connection.phase == Phase::Open && connection.rules.role == Role::Server {
            self.traffic.closed[closer as usize] += 1;
        }
    }
}
