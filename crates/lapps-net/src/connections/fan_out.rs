//! One message for many connections.
//!
//! Broadcasts to the same set wait in a run, and each connection then gets the whole run in one copy. Whatever else
//! queues output spreads the runs first, so they keep their place.

use std::sync::Arc;

use lapps_proto::Broadcast;
use socket2::SockRef;

use super::Connections;
use super::output::FAN_OUT_BYTES_MAX;
use super::run::{Recipients, Run};
use super::state::Phase;
use crate::Id;

/// Longer runs gain nothing, and no longer fit the cache.
const RUN_BYTES_MAX: usize = 16 * 1024;

/// For [`Connections::limit_unsent`].
const UNSENT_BYTES_MAX: u32 = 32 * 1024;

impl<T> Connections<T> {
    /// Queues one unfragmented message for each recipient that is open. They must be on the server's side.
    pub fn broadcast(&mut self, Recipients { set, offset }: Recipients, broadcast: &Arc<Broadcast>) {
        if self.runs.first().is_some_and(|run| !Arc::ptr_eq(&run.set, set)) {
            self.spread();
        }
        let place = self.runs.iter().position(|run| run.offset == offset).unwrap_or_else(|| {
            self.runs.push(Run { set: set.clone(), offset, broadcasts: Vec::new(), bytes: 0 });
            self.runs.len() - 1
        });
        let run = &mut self.runs[place];
        run.broadcasts.push(broadcast.clone());
        run.bytes += broadcast.plain_frame().len();
        if run.bytes > RUN_BYTES_MAX {
            self.spread();
        }
    }

    /// Likewise, for any connections and several messages.
    pub fn send_to_all(&mut self, ids: impl Iterator<Item = Id>, broadcasts: &[Arc<Broadcast>]) {
        self.spread();
        self.copy_to(ids, broadcasts);
    }

    /// Whether the kernel has no room for what is queued. If so, an [`super::Event::Writable`] follows once all has left.
    pub fn is_behind(&mut self, id: Id) -> bool {
        self.slots.get_mut(id).filter(|it| it.phase == Phase::Open).is_some_and(|connection| {
            connection.awaits_room |= connection.blocked;
            connection.blocked
        })
    }

    /// Keeps the kernel from taking megabytes for a slow reader, which would be stale by the time they are read.
    pub fn limit_unsent(&self, id: Id) {
        if let Some(connection) = self.slots.get(id) {
            let _ = SockRef::from(&connection.socket).set_tcp_notsent_lowat(UNSENT_BYTES_MAX);
        }
    }

    #[inline]
    pub(super) fn spread(&mut self) {
        if !self.runs.is_empty() {
            self.spread_runs();
        }
    }

    /// For a connection that is about to end. It is still owed what was broadcast before.
    pub(super) fn spread_to(&mut self, slot: u32) {
        let bits = self.slots.id(slot).bits();
        if self.runs.iter().any(|run| run.set.contains(&(run.offset + bits))) {
            self.spread_runs();
        }
    }

    #[inline(never)]
    fn spread_runs(&mut self) {
        for run in std::mem::take(&mut self.runs) {
            self.copy_to(Recipients { set: &run.set, offset: run.offset }.ids(), &run.broadcasts);
        }
    }

    fn copy_to(&mut self, ids: impl Iterator<Item = Id>, broadcasts: &[Arc<Broadcast>]) {
        let frames = || broadcasts.iter().map(|broadcast| broadcast.plain_frame());
        let largest_bytes = frames().map(<[u8]>::len).max().unwrap_or(0);
        let joined;
        let plain = if let [only] = broadcasts {
            only.plain_frame()
        } else {
            joined = Vec::from_iter(frames()).concat();
            &joined
        };
        for id in ids {
            let Some(connection) = self.slots.get_mut(id).filter(|it| it.phase == Phase::Open && !it.muted)
            else {
                continue;
            };
            let buffers = self.pool.lend(&mut connection.buffers);
            match connection.rules.deflate {
                None => buffers.output.extend(plain),
                deflate => broadcasts
                    .iter()
                    .for_each(|it| buffers.output.extend(it.frame(deflate, &mut self.output.compressors))),
            }
            buffers.largest_bytes = buffers.largest_bytes.max(largest_bytes);
            if !connection.dirty || buffers.output.len() > connection.rules.pause_above_bytes() {
                self.note_output(id.slot());
            }
            self.output.batch_bytes += plain.len();
            self.traffic.messages_sent += broadcasts.len() as u64;
            if self.output.batch_bytes > FAN_OUT_BYTES_MAX {
                self.flush();
            }
        }
    }
}
