//! Finds the cycles among calls that rooms make to each other.
//!
//! A room that has waited for a while sends a probe behind its call. Each room that has this call, and waits for one
//! of its own, passes the probe on. If it comes back, none of them can go on.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use crate::gateway::Gateway;
use crate::key::RoomKey;
use crate::message::Probe;
use crate::outbox::Outbox;
use crate::owner::RoomNumber;

const PROBE_INTERVAL: Duration = Duration::from_millis(50);

/// A probe may run into a cycle that its origin is not part of.
const HOPS_MAX: u8 = 100;

#[derive(Default)]
pub struct Cycles {
    /// The last call of each room's handler. It may have been answered.
    waits: HashMap<RoomNumber, Wait>,
    due: VecDeque<(Instant, RoomNumber)>,
}

struct Wait {
    own: RoomKey,
    target: RoomKey,
    request: u64,
}

impl Cycles {
    pub fn note(&mut self, (number, own): (RoomNumber, RoomKey), target: &str, request: u64, now: Instant) {
        if self.waits.insert(number, Wait { own, target: RoomKey::new(target), request }).is_none() {
            self.due.push_back((now + PROBE_INTERVAL, number));
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.due.front().map(|it| it.0)
    }

    /// Returns whether a probe was due.
    pub fn meet_deadline(&mut self, gateway: &Gateway, now: Instant, outbox: &mut Outbox) -> bool {
        let Some(&(_, number)) = self.due.front().filter(|it| it.0 <= now) else { return false };
        self.due.pop_front();
        let Some(Wait { own, target, request }) = self.waits.get(&number) else { return true };
        if gateway.probe(target, Probe { origin: own.clone(), request: *request, hops: 0 }, outbox) {
            self.due.push_back((now + PROBE_INTERVAL, number));
        } else {
            self.waits.remove(&number);
        }
        true
    }

    pub fn pass_on(&self, number: RoomNumber, probe: Probe, gateway: &Gateway, outbox: &mut Outbox) {
        if let Some(wait) = self.waits.get(&number).filter(|_| probe.hops < HOPS_MAX) {
            gateway.probe(
                &wait.target,
                Probe { request: wait.request, hops: probe.hops + 1, ..probe },
                outbox,
            );
        }
    }
}
