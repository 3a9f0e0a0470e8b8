//! All that leaves the gateway and the owner of one worker. Most of it waits for the end of the worker's turn.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use crate::job::Job;
use crate::mail::Inbox;
use crate::message::{Address, Message};
use crate::node::{Node, Target};
use crate::store::Operation;
use crate::view::View;

/// While more than this is waiting here, no handler starts.
const CROWDED_BYTES: usize = 16 << 20;

/// Past this, a handler can send nothing more.
const BYTES_MAX: usize = 256 << 20;

pub struct Outbox {
    pub node: Arc<Node>,
    pub view: Arc<View>,
    pub jobs: VecDeque<Job>,
    worker: u16,
    inbox: Arc<Inbox>,
    /// Between this worker's own gateway and owner.
    local: VecDeque<Message>,
    local_bytes: usize,
    remote: Vec<(Target, Message)>,
    remote_bytes: usize,
    operations: Vec<Operation>,
    behind: Vec<Address>,
}

impl Outbox {
    pub fn new(node: Arc<Node>, view: Arc<View>, worker: u16, inbox: Arc<Inbox>) -> Self {
        let (jobs, local, remote, operations, behind) = Default::default();
        Self {
            node,
            view,
            jobs,
            worker,
            inbox,
            local,
            local_bytes: 0,
            remote,
            remote_bytes: 0,
            operations,
            behind,
        }
    }

    pub fn address(&self) -> Address {
        Address::here(self.worker)
    }

    pub fn send(&mut self, to: Address, message: Message) {
        if to == self.address() {
            self.local_bytes += message.bytes();
            self.local.push_back(message);
        } else {
            self.send_to(Target::Worker(to), message);
        }
    }

    pub fn send_to(&mut self, target: Target, message: Message) {
        self.remote_bytes += message.bytes();
        self.remote.push((target, message));
    }

    pub fn submit(&mut self, operation: Operation) {
        self.operations.push(operation);
    }

    pub fn take_local(&mut self) -> Option<Message> {
        self.local.pop_front().inspect(|message| self.local_bytes -= message.bytes())
    }

    #[inline]
    pub fn has_work(&self) -> bool {
        !self.local.is_empty() || !self.jobs.is_empty()
    }

    pub fn is_crowded(&self) -> bool {
        self.local_bytes + self.remote_bytes > CROWDED_BYTES
    }

    pub fn is_full(&self) -> bool {
        self.local_bytes + self.remote_bytes > BYTES_MAX
    }

    pub fn is_behind(&self, address: Address) -> bool {
        self.behind.contains(&address)
    }

    #[inline]
    pub fn needs_flush(&self) -> bool {
        !(self.remote.is_empty() && self.operations.is_empty() && self.behind.is_empty())
    }

    pub fn flush(&mut self, now: Instant) {
        if !self.operations.is_empty() {
            self.node.store.submit(std::mem::take(&mut self.operations), self.inbox.clone());
        }
        if !self.remote.is_empty() || !self.behind.is_empty() {
            self.node.send(self.worker, self.remote.drain(..), &mut self.behind, now);
            self.remote_bytes = 0;
        }
    }
}
