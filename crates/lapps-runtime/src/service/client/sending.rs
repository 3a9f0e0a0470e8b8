//! Sends, and the wait until the kernel has taken them.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use lapps_lua::NotOpen;
use lapps_net::Gone;
use lapps_proto::Kind;
use lapps_proto::frame::HEADER_BYTES_MAX;

use super::sockets::Sockets;

/// A pass collects this much before its sends go out.
const BATCH_BYTES_MAX: usize = 256 * 1024;

/// While we do not read either, a server that takes nothing is most likely waiting for us.
const DEADLOCK_TIMEOUT: Duration = Duration::from_secs(10);

impl Sockets {
    /// Returns whether a flush must follow.
    pub fn send(&mut self, handler: u64, kind: Kind, payload: &[u8]) -> Result<bool, NotOpen> {
        let id = self.open_id(handler).ok_or(NotOpen)?;
        self.connections.send(id, kind, payload).map_err(|Gone| NotOpen)?;
        if let Some(socket) = self.connections.data_mut(id).filter(|socket| !socket.is_in_batch) {
            socket.is_in_batch = true;
            self.batch.ids.push(id);
        }
        self.batch.bytes += HEADER_BYTES_MAX + payload.len();
        Ok(!self.is_in_pass || self.batch.bytes > BATCH_BYTES_MAX)
    }

    /// Waits until the kernel has the whole batch, or the sockets that hold it up have been dropped.
    pub fn flush(&mut self) {
        let (mut waiting_bytes, mut stalled_since) = (usize::MAX, None);
        loop {
            let left_bytes = self.write();
            // Waiting means reading. The pass that has lent its event ends with another flush.
            if left_bytes == 0 || self.is_lent {
                return;
            }
            if left_bytes < std::mem::replace(&mut waiting_bytes, left_bytes) {
                stalled_since = None;
                continue;
            }
            let since = *stalled_since.get_or_insert_with(Instant::now);
            let deadlock_timeout = self.inbox.is_full().then_some(DEADLOCK_TIMEOUT);
            let timeout = self.process.settings.client.send_timeout.into_iter().chain(deadlock_timeout).min();
            match self.patience.slice(timeout.map(|timeout| since + timeout)) {
                Ok(slice) => self.shelve_events(slice),
                Err(error) if error.kind() != ErrorKind::TimedOut => self.give_up(&error.to_string()),
                Err(_) if deadlock_timeout.is_some() => self.give_up(
                    "the server reads no more, while 64 MiB of messages wait here: call cws:eventLoop between sends",
                ),
                Err(_) => self.give_up("the server has read nothing for `idle_timeout`"),
            }
        }
    }

    /// Gives each socket one write, and returns how many bytes of the batch are left.
    fn write(&mut self) -> usize {
        self.connections.flush();
        self.batch.bytes = 0;
        self.batch.ids.retain(|&id| {
            let bytes = self.connections.buffered(id);
            self.batch.bytes += bytes;
            self.connections.data_mut(id).into_iter().for_each(|socket| socket.is_in_batch = bytes > 0);
            bytes > 0
        });
        self.batch.bytes
    }

    fn give_up(&mut self, fault: &str) {
        for &id in &self.batch.ids {
            self.connections.data_mut(id).into_iter().for_each(|socket| socket.fault = Some(fault.into()));
            self.connections.abort(id);
        }
        // One turn releases the sockets, and the next tells io_uring, which holds them open until then.
        (0..2).for_each(|_| self.shelve_events(Duration::ZERO));
    }
}
