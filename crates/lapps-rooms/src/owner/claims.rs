//! The rooms that this worker has asked the store for, and the gateways that wait to hear.

use std::collections::HashMap;

use crate::key::RoomKey;
use crate::message::{Address, Inquiry, Message, Place};
use crate::outbox::Outbox;
use crate::store::{Claim, Operation};

pub struct Claims {
    waiting: HashMap<RoomKey, Vec<(Address, Box<Inquiry>)>>,
    /// The token of a claim that may have succeeded unheard. The next claim repeats it, and so finds the same.
    doubted: HashMap<RoomKey, u64>,
    last_token: u64,
}

const DOUBTED_MAX: usize = 10_000;

impl Claims {
    pub fn new(random: u64) -> Self {
        Self { waiting: HashMap::new(), doubted: HashMap::new(), last_token: random >> 2 }
    }

    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    pub fn has(&self, key: &RoomKey) -> bool {
        self.waiting.contains_key(key)
    }

    pub fn ask(
        &mut self,
        key: RoomKey,
        asker: (Address, Box<Inquiry>),
        is_durable: bool,
        outbox: &mut Outbox,
    ) {
        let waiting = self.waiting.entry(key.clone()).or_default();
        if waiting.is_empty() {
            self.last_token += 1;
            let token = self.doubted.remove(&key).unwrap_or(self.last_token);
            let (holder, now_ms) = (outbox.view.own, outbox.node.wall_ms());
            outbox.submit(Operation::Claim(Claim { key, holder, token, replaces: None, is_durable, now_ms }));
        }
        waiting.retain(|other| other.0 != asker.0);
        waiting.push(asker);
    }

    pub fn doubt(&mut self, claim: &Claim) {
        if self.doubted.len() >= DOUBTED_MAX {
            self.doubted.clear();
        }
        self.doubted.insert(claim.key.clone(), claim.token);
    }

    pub fn end(&mut self, key: &RoomKey) -> Vec<(Address, Box<Inquiry>)> {
        self.waiting.remove(key).unwrap_or_default()
    }

    pub fn turn_away(&mut self, key: &RoomKey, place: Place, outbox: &mut Outbox) {
        for (from, inquiry) in self.end(key) {
            outbox.send(from, Message::Located(key.clone(), inquiry.attempt, place));
        }
    }

    /// Their seats must not be attached.
    pub fn forget(&mut self, is_gone: impl Fn(Address) -> bool) {
        let gone = self.waiting.values_mut().flatten().filter(|it| is_gone(it.0));
        gone.for_each(|(_, inquiry)| inquiry.seats.clear());
    }
}
