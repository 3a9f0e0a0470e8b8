//! The threads that wait for the disk, or compress a long response, so that no worker does. A connection has one read here at a time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::{io, thread};

use lapps_lua::app::Ticket;
use lapps_net::{Mailbox, Waker};
use lapps_proto::http::{Fields, Selection};
use parking_lot::{Condvar, Mutex};

use super::exchanges::{Packed, RequestId};
use crate::site::{File, Looked};

const THREADS_MAX: usize = 8;

static POOL: Mutex<Pool> = Mutex::new(Pool { reads: VecDeque::new(), threads: 0 });
static HAS_READS: Condvar = Condvar::new();

struct Pool {
    reads: VecDeque<Box<dyn FnOnce() + Send>>,
    threads: usize,
}

/// One worker's reads.
pub struct Disk {
    mailbox: Arc<Mailbox<(RequestId, Read)>>,
    finished: VecDeque<(RequestId, Read)>,
}

pub enum Read {
    Lookup(Looked),
    /// For `app.file`: the file, or the status in its place.
    File(Ticket, Result<(Arc<File>, Selection), (u16, Fields)>),
    Packed(Packed),
    /// The next part of a file.
    Part(io::Result<Vec<u8>>),
}

impl Disk {
    pub fn new(waker: &Waker) -> Self {
        Self { mailbox: Arc::new(Mailbox::waking(waker.clone())), finished: VecDeque::new() }
    }

    pub fn submit(&self, request: RequestId, read: impl FnOnce() -> Read + Send + 'static) {
        let (mailbox, mut pool) = (self.mailbox.clone(), POOL.lock());
        pool.reads.push_back(Box::new(move || mailbox.post([(request, read())])));
        if !HAS_READS.notify_one() && pool.threads < THREADS_MAX {
            match thread::Builder::new().name("disk".into()).spawn(work) {
                Ok(_) => pool.threads += 1,
                Err(error) => tracing::warn!("cannot start a thread to read files: {error}"),
            }
        }
    }

    pub fn collect(&mut self) {
        self.finished.extend(self.mailbox.take());
    }

    #[inline]
    pub fn has_finished(&self) -> bool {
        !self.finished.is_empty()
    }

    pub fn pop(&mut self) -> Option<(RequestId, Read)> {
        self.finished.pop_front()
    }
}

fn work() {
    let mut pool = POOL.lock();
    loop {
        match pool.reads.pop_front() {
            Some(read) => parking_lot::MutexGuard::unlocked(&mut pool, read),
            None => HAS_READS.wait(&mut pool),
        }
    }
}
