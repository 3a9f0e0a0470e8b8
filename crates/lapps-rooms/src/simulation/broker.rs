//! The broker and the clock of a simulation. Its store is the real SQLite one, asked one operation at a time.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lapps_hub::Roster;
use parking_lot::{Mutex, MutexGuard};

use crate::node::{Node, Platform};
use crate::store::{Database, Done, Operation, Recipient, Store, StoreError};

const LEASE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Broker(Arc<Mutex<World>>);

pub struct World {
    pub now: Instant,
    pub away_until: Instant,
    pub full_until: Instant,
    loses_packets: bool,
    origin: Instant,
    random: fastrand::Rng,
    database: Database,
    /// By node: its epoch, its end, and whether the node takes new rooms.
    leases: BTreeMap<u64, (u64, Instant, bool)>,
    last_lease: u64,
    /// By node and direction. Each keeps its order, as a connection does.
    queues: BTreeMap<(u64, bool), VecDeque<Item>>,
}

enum Item {
    Packet(u64, Vec<u8>),
    Operation(Operation, Arc<dyn Recipient>),
    Done(Done, Arc<dyn Recipient>),
}

/// The connection of one node.
pub struct Connection(pub Broker, pub u64);

impl Broker {
    pub fn new(seed: u64, loses_packets: bool) -> Self {
        let now = Instant::now();
        Self(Arc::new(Mutex::new(World {
            now,
            away_until: now,
            full_until: now,
            loses_packets,
            origin: now,
            random: fastrand::Rng::with_seed(!seed),
            database: Database::in_memory().unwrap(),
            leases: BTreeMap::new(),
            last_lease: 0,
            queues: BTreeMap::new(),
        })))
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.0.lock()
    }

    pub fn now(&self) -> Instant {
        self.world().now
    }

    /// `listener` gives a node that is there to read. Returns whether anything was on its way.
    pub fn carry_any<'a>(&self, listener: impl Fn(u64) -> Option<&'a Node>) -> bool {
        let mut world = self.world();
        world.queues.retain(|_, queue| !queue.is_empty());
        let ways = Vec::from_iter(
            world.queues.keys().copied().filter(|&(node, is_up)| is_up || listener(node).is_some()),
        );
        let Some((node, is_up)) = world.random.choice(ways) else { return false };
        let (item, now) = (world.queues.get_mut(&(node, is_up)).unwrap().pop_front().unwrap(), world.now);
        match item {
            Item::Packet(..)
                if is_up
                    && (now < world.away_until || world.loses_packets && world.random.u16(..300) == 0) => {}
            Item::Packet(to, packet) if is_up => world.push(to, false, Item::Packet(to, packet)),
            Item::Operation(operation, recipient) => {
                let is_refused = now < world.away_until
                    || now < world.full_until && !matches!(operation, Operation::Read(_));
                let result = if is_refused {
                    Err(failure(false))
                } else {
                    world.database.run(&[&operation]).remove(0)
                };
                world.push(node, false, Item::Done(Done { operation, result }, recipient));
            }
            Item::Packet(_, packet) => {
                drop(world);
                listener(node).unwrap().receive(&packet, now);
            }
            Item::Done(done, recipient) => recipient.take_all(vec![done]),
        }
        true
    }
}

impl World {
    pub fn mend(&mut self) {
        (self.away_until, self.full_until) = (self.now, self.now);
    }

    /// What the node has sent may still arrive, but it hears of no outcome.
    pub fn cut_connection(&mut self, node: u64) {
        let items = [false, true].map(|is_up| self.queues.remove(&(node, is_up)).unwrap_or_default());
        for item in items.into_iter().flatten() {
            let (operation, recipient) = match item {
                Item::Packet(..) => continue,
                Item::Done(done, recipient) => (done.operation, recipient),
                Item::Operation(operation, recipient) => {
                    if self.random.bool() {
                        self.database.run(&[&operation]);
                    }
                    (operation, recipient)
                }
            };
            self.push(node, false, Item::Done(Done { operation, result: Err(failure(true)) }, recipient));
        }
    }

    pub fn resign(&mut self, node: u64) {
        self.leases.remove(&node);
    }

    /// As scripts/node.lua of the hub does it.
    pub fn beat(&mut self, node: u64, is_host: bool) -> Option<Roster> {
        let now = Some(self.now).filter(|&now| now >= self.away_until)?;
        self.leases.retain(|_, lease| lease.1 > now);
        self.last_lease += u64::from(!self.leases.contains_key(&node));
        let lease = self.leases.get(&node).map_or(self.last_lease, |it| it.0);
        self.leases.insert(node, (lease, now + LEASE, is_host));
        Some(Roster {
            node,
            lease,
            until: now + LEASE,
            live: self.leases.iter().map(|(&node, lease)| (node, lease.0)).collect(),
            last_lease: self.last_lease,
            hosts: self.leases.iter().filter(|it| it.1.2).map(|it| *it.0).collect(),
            grace: None,
            clock: (
                (now - self.origin).as_micros() as u64,
                now - Duration::from_micros(self.random.u64(..500)),
                now,
            ),
        })
    }

    fn push(&mut self, node: u64, is_up: bool, item: Item) {
        self.queues.entry((node, is_up)).or_default().push_back(item);
    }
}

fn failure(may_have_written: bool) -> StoreError {
    StoreError { reason: "simulated".into(), may_have_written }
}

impl Store for Connection {
    fn submit(&self, operations: Vec<Operation>, recipient: Arc<dyn Recipient>) {
        let mut world = self.0.world();
        operations
            .into_iter()
            .for_each(|it| world.push(self.1, true, Item::Operation(it, recipient.clone())));
    }

    fn prepare(&self, _: Option<&Path>, _: bool) -> Result<(), String> {
        Ok(())
    }

    fn has_buckets(&self) -> bool {
        false
    }
}

impl Platform for Connection {
    fn wall_ms(&self) -> u64 {
        let world = self.0.world();
        1_000_000 + (world.now - world.origin).as_millis() as u64
    }

    fn send_packet(&self, node: u64, packet: Vec<u8>) {
        self.0.world().push(self.1, true, Item::Packet(node, packet));
    }

    fn announce(&self) {}
}
