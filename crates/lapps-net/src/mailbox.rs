//! The only way from one thread to another: batches, with one wake-up each at most.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::{Arc, Mutex, PoisonError};

use rustix::event::{EventfdFlags, eventfd};

/// Makes a [`crate::Connections`] on another thread return [`crate::Event::Woken`].
///
/// The reactors watch the descriptor for edges, so nobody has to read it.
#[derive(Debug, Clone)]
pub struct Waker(Arc<OwnedFd>);

impl Waker {
    pub fn new() -> io::Result<Self> {
        Ok(Self(Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?)))
    }

    pub fn wake(&self) {
        // This fails only when the counter is full, after 2^64 wake-ups.
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }
}

impl AsFd for Waker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsRawFd for Waker {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

/// It always accepts, so that no two threads can wait for each other. The senders keep to a budget.
#[derive(Debug)]
pub struct Mailbox<M> {
    queue: Mutex<Vec<M>>,
    waker: Waker,
}

impl<M> Mailbox<M> {
    pub fn new() -> io::Result<Self> {
        Waker::new().map(Self::waking)
    }

    /// For a thread that has several mailboxes, and looks into all of them when it is woken.
    pub fn waking(waker: Waker) -> Self {
        Self { queue: Mutex::default(), waker }
    }

    pub fn waker(&self) -> &Waker {
        &self.waker
    }

    pub fn post(&self, batch: impl IntoIterator<Item = M>) {
        let mut queue = self.queue.lock().unwrap_or_else(PoisonError::into_inner);
        let was_empty = queue.is_empty();
        queue.extend(batch);
        drop(queue);
        if was_empty {
            self.waker.wake();
        }
    }

    /// For the owner, who must call [`Self::take`] before it next waits.
    pub fn post_to_self(&self, mail: M) {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner).push(mail);
    }

    /// Everything posted so far, in order.
    pub fn take(&self) -> Vec<M> {
        std::mem::take(&mut self.queue.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
