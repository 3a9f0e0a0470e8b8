//! The messages that wait for a connection's handlers, and how fast they may come.

use std::collections::VecDeque;
use std::time::Instant;

use lapps_net::{Connections, Id};
use lapps_proto::Kind;

use crate::process::Peer;

/// At either, the connection is no longer read.
const MESSAGES_MAX: usize = 64;
const BYTES_MAX: usize = 1 << 20;

/// In their place, while the server waits for an answer that the client may have sent behind its other messages.
const BYTES_MAX_WHILE_ASKED: usize = 32 << 20;

/// What a message takes besides its payload, so that empty ones count too.
const MESSAGE_BYTES: usize = size_of::<(Kind, Vec<u8>)>();

/// It counts against the buffer budget, also after its connection has closed.
#[derive(Default)]
pub struct Backlog {
    messages: VecDeque<(Kind, Vec<u8>)>,
    bytes: usize,
    /// While the connection is not read.
    held_since: Option<Instant>,
}

impl Backlog {
    /// Adds the message that the connections have last given. One that is handled next need not be counted.
    pub fn push(
        &mut self,
        connections: &mut Connections<Peer>,
        (id, kind): (Id, Kind),
        is_counted: bool,
        is_asked: bool,
    ) {
        self.messages.push_back((kind, connections.payload().into()));
        self.bytes += MESSAGE_BYTES + connections.payload().len();
        if self.is_full(is_asked) {
            self.held_since.get_or_insert_with(|| connections.now());
            connections.hold(id, true);
        }
        if is_counted {
            self.count(connections, id);
        }
    }

    pub fn pop(&mut self, connections: &mut Connections<Peer>, id: Id) -> Option<(Kind, Vec<u8>)> {
        let (kind, payload) = self.messages.pop_front()?;
        self.bytes -= MESSAGE_BYTES + payload.len();
        self.count(connections, id);
        Some((kind, payload))
    }

    /// Reads the connection again once all its messages are taken. Gives the time since which it was not read.
    pub fn release(&mut self, connections: &mut Connections<Peer>, id: Id) -> Option<Instant> {
        self.held_since.take_if(|_| self.messages.is_empty()).inspect(|_| connections.hold(id, false))
    }

    /// Reads the connection again, for the answer to a question. Gives the time since which it was not read.
    pub fn read_on(&mut self, connections: &mut Connections<Peer>, id: Id) -> Option<Instant> {
        (!self.is_full(true)).then(|| connections.hold(id, false))?;
        self.held_since.take()
    }

    /// Returns how many messages it has dropped.
    pub fn clear(&mut self, connections: &mut Connections<Peer>, id: Id) -> usize {
        self.bytes = 0;
        self.count(connections, id);
        std::mem::take(&mut self.messages).len()
    }

    pub fn count(&self, connections: &mut Connections<Peer>, id: Id) {
        connections.count_backlog(id, self.bytes);
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    fn is_full(&self, is_asked: bool) -> bool {
        match is_asked {
            true => self.bytes >= BYTES_MAX_WHILE_ASKED,
            false => self.messages.len() >= MESSAGES_MAX || self.bytes >= BYTES_MAX,
        }
    }
}

/// A bucket that holds one second's worth of messages.
pub struct Allowance {
    rate: f64,
    credit: f64,
    counted: Instant,
    has_had_grant: bool,
}

impl Allowance {
    pub fn new(rate: f64, now: Instant) -> Self {
        Self { rate, credit: rate.max(1.0), counted: now, has_had_grant: false }
    }

    pub fn admit(&mut self, now: Instant) -> bool {
        let earned = (now - std::mem::replace(&mut self.counted, now)).as_secs_f64() * self.rate;
        self.credit = (self.credit + earned).min(self.rate.max(1.0)).max(self.credit) - 1.0;
        self.credit >= 0.0
    }

    pub fn add(&mut self, messages: usize) {
        self.credit += messages as f64;
    }

    /// As [`Self::add`], but only the first time.
    pub fn grant(&mut self, messages: usize) {
        if !std::mem::replace(&mut self.has_had_grant, true) {
            self.add(messages);
        }
    }

    /// What came while the server was not reading arrives at once, through no fault of the client.
    pub fn excuse(&mut self, held_since: Instant, now: Instant) {
        self.credit += (now - held_since).as_secs_f64() * self.rate;
    }
}
