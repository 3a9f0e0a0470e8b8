//! The batch that the next flush sends: whose output is in it, how messages are encoded, and when it is due.

use std::mem;

use lapps_proto::deflate::{Agreement, COMPRESSED_BIT, Compressors};
use lapps_proto::frame::{Frame, HEADER_BYTES_MAX};
use lapps_proto::{Kind, Role};

use super::Rules;
use super::random::Random;
use crate::Id;
use crate::byte_queue::ByteQueue;
use crate::reactor::{BATCH_MAX, Reactor};

/// A batch goes out early at this size, while its bytes are still in the cache.
const BATCH_BYTES: usize = 256 * 1024;

/// Copies go out at this total, so that memory does not grow with a burst times its audience.
pub(super) const FAN_OUT_BYTES_MAX: usize = 32 << 20;

/// The most events between two looks at the clock.
const EVENTS_PER_CHECK_MAX: u32 = 64;

#[derive(Default)]
pub(super) struct Output {
    dirty: Vec<Id>,
    /// The list that is being flushed, kept for its storage.
    flushing: Vec<Id>,
    pub batch_bytes: usize,
    batch_tick: i64,
    events: u32,
    next_check: u32,
    pub compressors: Compressors,
    pub random: Random,
}

impl Output {
    pub fn is_pending(&self) -> bool {
        !self.dirty.is_empty()
    }

    #[inline]
    pub fn add_dirty(&mut self, id: Id) {
        self.dirty.push(id);
    }

    /// Hand the list to [`Self::recycle`] afterwards.
    #[inline]
    pub fn take_dirty(&mut self) -> Vec<Id> {
        mem::replace(&mut self.dirty, mem::take(&mut self.flushing))
    }

    #[inline]
    pub fn recycle(&mut self, mut flushed: Vec<Id>) {
        flushed.clear();
        self.flushing = flushed;
    }

    pub fn is_batch_full(&self) -> bool {
        self.batch_bytes > 0 && (self.dirty.len() >= BATCH_MAX || self.batch_bytes >= BATCH_BYTES)
    }

    /// After work that takes about as long as filling it.
    pub fn end_batch(&mut self) {
        self.batch_bytes += BATCH_BYTES;
    }

    /// Whether the kernel's clock has ticked during this batch, so that slow handlers do not hold back each
    /// other's replies. It looks after 1, 2, 4 and so on events, which costs quick handlers nearly nothing.
    #[inline(always)]
    pub fn has_waited_long(&mut self, reactor: &dyn Reactor) -> bool {
        !self.count_event() && self.has_ticked(reactor)
    }

    /// Returns false, and counts nothing, when a look at the clock is due.
    #[inline(always)]
    pub fn count_event(&mut self) -> bool {
        let is_early = self.events < self.next_check;
        self.events += u32::from(is_early);
        is_early
    }

    pub fn make_check_due(&mut self) {
        self.events = self.next_check;
    }

    #[inline(never)]
    fn has_ticked(&mut self, reactor: &dyn Reactor) -> bool {
        self.next_check = (self.next_check * 2).min(EVENTS_PER_CHECK_MAX);
        self.events = 1;
        reactor.tick() != self.batch_tick
    }

    pub fn start_batch(&mut self, reactor: &dyn Reactor) {
        (self.batch_bytes, self.events, self.next_check) = (0, 0, 1);
        self.batch_tick = reactor.tick();
    }

    #[inline(always)]
    pub fn encode(&mut self, frame: Frame, role: Role, queue: &mut ByteQueue) {
        let space = queue.space(HEADER_BYTES_MAX + frame.payload.len());
        let length = match role {
            Role::Server => frame.encode(None, space),
            Role::Client => frame.encode(Some(self.random.take()), space),
        };
        queue.commit(length);
        self.batch_bytes += length;
    }

    #[inline(always)]
    pub fn encode_message(&mut self, kind: Kind, payload: &[u8], rules: &Rules, queue: &mut ByteQueue) {
        match rules.fragment_bytes {
            None => self.encode(Frame::whole(kind.into(), payload), rules.role, queue),
            Some(bytes) => {
                Frame::fragments(kind, payload, bytes).for_each(|frame| self.encode(frame, rules.role, queue))
            }
        }
    }

    #[inline(never)]
    pub fn encode_compressed(
        &mut self,
        agreement: Agreement,
        kind: Kind,
        payload: &[u8],
        rules: &Rules,
        queue: &mut ByteQueue,
    ) {
        let (start, compressed) = (queue.len(), self.compressors.compress(agreement, payload));
        self.encode_message(kind, compressed.as_deref().unwrap_or(payload), rules, queue);
        if compressed.is_some() {
            queue.bytes_mut()[start] |= COMPRESSED_BIT;
        }
    }
}
