//! What other threads see of a worker: its mailbox, its load, and which of its connections are open.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicUsize};
use std::time::Duration;

use lapps_hub::{Load, StopFlag};
use lapps_net::{Id, Mailbox, Waker};

use super::mail::{Mail, Stop};

/// The table of open connections is allocated in pages of this many slots.
const PAGE_SLOTS: usize = 1 << 14;

/// While more than this waits for a worker, whoever feeds it should pause.
const BUDGET_BYTES: usize = 16 << 20;

/// Past this, a worker is sent nothing more. A single handler can get here, if nothing pauses it.
const BYTES_MAX: usize = 256 << 20;

/// How often those who have paused for a worker look whether they may go on.
pub const CATCH_UP_INTERVAL: Duration = Duration::from_millis(2);

pub struct Link {
    number: usize,
    pub stop_flag: StopFlag,
    mailbox: Mailbox<Mail>,
    /// Those on their way to the worker count too.
    connections: AtomicUsize,
    /// What scripts have sent, and the worker has yet to deliver.
    queued_mail: AtomicUsize,
    queued_bytes: AtomicUsize,
    /// Events from sockets that the worker has yet to handle.
    pending_events: AtomicUsize,
    /// The generation of the connection in each slot, or 0.
    generations: Box<[OnceLock<Box<[AtomicU16]>>]>,
    /// The last generation that earlier threads used, so that their handlers name none of this one's connections.
    base_generation: AtomicU16,
    /// How far any slot has gone beyond that.
    generations_used: AtomicU16,
    is_vacant: AtomicBool,
    /// How many held buffers when the last turn began.
    #[cfg(test)]
    pub busy_connections: AtomicUsize,
}

impl Link {
    pub(super) fn new(number: usize) -> io::Result<Self> {
        Ok(Self {
            number,
            stop_flag: StopFlag::default(),
            mailbox: Mailbox::new()?,
            connections: 0.into(),
            queued_mail: 0.into(),
            queued_bytes: 0.into(),
            pending_events: 0.into(),
            generations: (0..Id::SLOTS / PAGE_SLOTS).map(|_| OnceLock::new()).collect(),
            base_generation: 0.into(),
            generations_used: 0.into(),
            is_vacant: true.into(),
            #[cfg(test)]
            busy_connections: 0.into(),
        })
    }

    /// For a thread that is about to start.
    pub(super) fn occupy(&self) {
        self.discard_mail();
        self.stop_flag.lower();
        self.set_pending_events(0);
        self.is_vacant.store(false, Relaxed);
    }

    /// After its thread has ended.
    pub(super) fn vacate(&self) {
        let slots = self.generations.iter().filter_map(OnceLock::get).flatten();
        slots.for_each(|generation| generation.store(0, Relaxed));
        let last = self.base_generation() + self.generations_used.swap(0, Relaxed);
        self.base_generation.store(last % Id::GENERATIONS, Relaxed);
        self.is_vacant.store(true, Relaxed);
        self.discard_mail();
    }

    pub fn is_vacant(&self) -> bool {
        self.is_vacant.load(Relaxed)
    }

    pub fn base_generation(&self) -> u16 {
        self.base_generation.load(Relaxed)
    }

    /// The mail was for a thread that has ended, or for connections that have closed.
    fn discard_mail(&self) {
        self.read_mail(drop);
    }

    #[inline]
    pub fn number(&self) -> usize {
        self.number
    }

    pub fn waker(&self) -> &Waker {
        self.mailbox.waker()
    }

    pub fn stop(&self, order: Stop) {
        self.post(Mail::Stop(order));
        self.stop_flag.raise();
    }

    /// For mail that is bounded by other means: connections and orders.
    pub fn post(&self, mail: Mail) {
        self.mailbox.post([mail]);
    }

    /// For what scripts send, which counts against a budget until it has been delivered.
    pub(crate) fn post_batch(&self, batch: &mut Vec<Mail>, bytes: usize) {
        self.queued_mail.fetch_add(batch.len(), Relaxed);
        self.queued_bytes.fetch_add(bytes, Relaxed);
        self.mailbox.post(batch.drain(..));
    }

    /// Likewise. Without `wake`, the caller must be the worker itself, and take its mail next.
    pub(crate) fn post_counted(&self, mail: Mail, wake: bool) {
        self.queued_mail.fetch_add(1, Relaxed);
        self.queued_bytes.fetch_add(mail.counted_bytes().unwrap_or(0), Relaxed);
        if wake { self.post(mail) } else { self.mailbox.post_to_self(mail) }
    }

    /// For a worker that delivers its mail as it reads it.
    pub(crate) fn read_mail(&self, mut read: impl FnMut(Mail)) {
        let (mut count, mut total_bytes) = (0, 0);
        for mail in self.take_mail() {
            if let Some(bytes) = mail.counted_bytes() {
                (count, total_bytes) = (count + 1, total_bytes + bytes);
            }
            read(mail);
        }
        self.count_delivered(count, total_bytes);
    }

    /// The mail stays counted until [`Self::count_delivered`].
    pub(crate) fn take_mail(&self) -> Vec<Mail> {
        self.mailbox.take()
    }

    pub(crate) fn count_delivered(&self, count: usize, bytes: usize) {
        self.queued_mail.fetch_sub(count, Relaxed);
        self.queued_bytes.fetch_sub(bytes, Relaxed);
    }

    pub(crate) fn queued_bytes(&self) -> usize {
        self.queued_bytes.load(Relaxed)
    }

    pub(crate) fn load(&self) -> Load {
        load_of(self.queued_bytes())
    }

    /// Whether those who paused for this worker may go on.
    pub(crate) fn has_caught_up(&self) -> bool {
        self.queued_bytes() <= BUDGET_BYTES / 2 || self.is_vacant()
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Relaxed)
    }

    pub fn connection_counter(&self) -> &AtomicUsize {
        &self.connections
    }

    pub fn queued_work(&self) -> usize {
        self.queued_mail.load(Relaxed) + self.pending_events.load(Relaxed)
    }

    pub fn set_pending_events(&self, events: usize) {
        self.pending_events.store(events, Relaxed);
    }

    pub fn set_open(&self, id: Id, is_open: bool) {
        let slot = id.slot() as usize;
        let page =
            self.generations[slot / PAGE_SLOTS].get_or_init(|| (0..PAGE_SLOTS).map(|_| 0.into()).collect());
        page[slot % PAGE_SLOTS].store(if is_open { id.generation() } else { 0 }, Relaxed);
        let distance = (id.generation() + Id::GENERATIONS - self.base_generation()) % Id::GENERATIONS;
        self.generations_used.fetch_max(distance, Relaxed);
    }

    /// The connection may close right after, and the worker then ignores what is sent to it.
    pub fn is_open(&self, id: Id) -> bool {
        let slot = id.slot() as usize;
        let page = self.generations[slot / PAGE_SLOTS].get();
        id.generation() != 0
            && page.is_some_and(|page| page[slot % PAGE_SLOTS].load(Relaxed) == id.generation())
    }
}

pub fn load_of(queued_bytes: usize) -> Load {
    match queued_bytes {
        ..=BUDGET_BYTES => Load::Light,
        bytes if bytes <= BYTES_MAX => Load::Heavy,
        _ => Load::Full,
    }
}
