//! Events that came while the client waited for something else, kept for the next pass.
//!
//! A server may read no more until we have read its replies, so a send that waits has to go on reading.

use std::collections::VecDeque;

use lapps_lua::ClientEvent;

/// At this size the connections that add to it are not read.
const FULL_BYTES: usize = 64 << 20;

pub struct Notice {
    pub handler: u64,
    pub event: ClientEvent,
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Inbox {
    notices: VecDeque<Notice>,
    bytes: usize,
    closed_since_sweep: usize,
}

impl Notice {
    fn weight(&self) -> usize {
        size_of::<Self>() + self.bytes.len()
    }
}

impl Inbox {
    pub fn is_empty(&self) -> bool {
        self.notices.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= FULL_BYTES
    }

    pub fn push(&mut self, notice: Notice) {
        self.bytes += notice.weight();
        self.notices.push_back(notice);
    }

    pub fn pop(&mut self) -> Option<Notice> {
        self.notices.pop_front().inspect(|notice| self.bytes -= notice.weight())
    }

    /// Now and then removes the events of closed sockets, which a service that runs no pass would keep for ever.
    pub fn note_close(&mut self, is_wanted: impl Fn(u64) -> bool) {
        self.closed_since_sweep += 1;
        // A full one is swept sooner, since it holds up other sockets.
        if self.closed_since_sweep * if self.is_full() { 1024 } else { 8 } >= self.notices.len() {
            self.notices.retain(|notice| is_wanted(notice.handler));
            (self.bytes, self.closed_since_sweep) = (self.notices.iter().map(Notice::weight).sum(), 0);
        }
    }
}
