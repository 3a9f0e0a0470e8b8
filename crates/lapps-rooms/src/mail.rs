//! What reaches the rooms of a worker from other threads.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use lapps_net::{Mailbox, Waker};

use crate::message::{Address, Message};
use crate::store::{Done, Recipient};
use crate::view::View;

pub enum Mail {
    /// With its sender.
    Message(Address, Message),
    Stored(Box<Done>),
    View(Arc<View>),
    /// The link of this number has ended. What it had yet to carry is lost.
    Lost(u32),
    /// No worker of the team has a client or a job left.
    Quiet,
}

pub struct Inbox {
    mailbox: Mailbox<Mail>,
    /// Of the messages that the worker has yet to handle.
    bytes: AtomicUsize,
}

impl Mail {
    pub fn bytes(&self) -> usize {
        if let Self::Message(_, message) = self { message.bytes() } else { 0 }
    }
}

impl Inbox {
    pub fn new(waker: Waker) -> Self {
        Self { mailbox: Mailbox::waking(waker), bytes: 0.into() }
    }

    pub fn post(&self, batch: impl IntoIterator<Item = Mail>) {
        self.mailbox.post(batch.into_iter().inspect(|mail| _ = self.bytes.fetch_add(mail.bytes(), Relaxed)));
    }

    /// The mail stays counted until [`Self::count_handled`].
    pub fn take(&self) -> Vec<Mail> {
        self.mailbox.take()
    }

    pub fn count_handled(&self, bytes: usize) {
        self.bytes.fetch_sub(bytes, Relaxed);
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }
}

impl Recipient for Inbox {
    fn take_all(&self, done: Vec<Done>) {
        self.post(done.into_iter().map(|it| Mail::Stored(Box::new(it))));
    }
}
