//! One node of a simulation: two workers, their callers and their clients.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use lapps_net::Waker;

use super::broker::{Broker, Connection};
use super::code::{Code, READ, pack, unpack};
use super::history::History;
use crate::gateway::{Joining, Sending};
use crate::job::{Job, Ticket};
use crate::key::RoomKey;
use crate::kind::{Durability, Kind};
use crate::message::{Act, Ending};
use crate::node::Node;
use crate::view::View;
use crate::worker::Rooms;

const BEAT_INTERVAL: Duration = Duration::from_millis(500);

/// For the deadlines that no run is to meet.
const NEVER: Duration = Duration::from_secs(3600);

pub struct Process {
    pub id: u64,
    pub node: Arc<Node>,
    pub is_stopping: bool,
    pub stalled_until: Option<Instant>,
    workers: Vec<Worker>,
    beat_at: Instant,
}

struct Worker {
    /// Random, as is the number of each connection.
    id: u64,
    rooms: Rooms,
    code: Code,
    version: u32,
    waits: BTreeMap<Ticket, Wait>,
    last_ticket: Ticket,
    /// Each has joined one room.
    connections: BTreeMap<u64, Member>,
    log: Option<Vec<u64>>,
}

enum Wait {
    Token(u64),
    Join(u64),
}

struct Member {
    key: RoomKey,
    /// The length of the log, once it has joined.
    seen: Option<u64>,
}

fn kinds() -> [Kind; 2] {
    let kind = |name: &str, durability, idle| Kind { name: name.into(), durability, tick: None, idle };
    [kind("strict", Durability::Strict, Duration::from_millis(200)), kind("plain", Durability::None, NEVER)]
}

impl Process {
    pub fn start(broker: &Broker, random: &mut fastrand::Rng) -> Self {
        let (id, now) = (random.u64(..), broker.now());
        let connection = || Box::new(Connection(broker.clone(), id));
        let node = Arc::new(Node::new("simulation", connection(), connection(), View::before_lease(now)));
        let worker = |number| {
            let mut rooms =
                Rooms::new(node.clone(), (0, number), &Waker::new().unwrap(), random.u64(..), now);
            rooms.set_code(1, &kinds(), now);
            let (code, waits, connections) = Default::default();
            Worker {
                id: random.u64(..),
                rooms,
                code,
                version: 1,
                waits,
                last_ticket: 0,
                connections,
                log: None,
            }
        };
        let workers = (0..2).map(worker).collect();
        kinds().iter().for_each(|kind| node.prepare(kind, None).unwrap());
        node.set_host(0);
        Self { id, node, is_stopping: false, stalled_until: None, workers, beat_at: now }
    }

    /// Gives its successor.
    pub fn kill(&mut self, broker: &Broker, history: &mut History, random: &mut fastrand::Rng) -> Self {
        broker.world().cut_connection(self.id);
        for worker in self.workers.drain(..) {
            worker.waits.values().for_each(|wait| {
                if let Wait::Token(token) = wait {
                    history.note_death(*token)
                }
            });
            // It must say no goodbye.
            std::mem::forget(worker.rooms);
        }
        Self::start(broker, random)
    }

    pub fn is_stalled(&self, now: Instant) -> bool {
        self.stalled_until.is_some_and(|until| now < until)
    }

    pub fn beat_if_due(&mut self, broker: &Broker) {
        let now = broker.now();
        if now >= self.beat_at && !self.is_stalled(now) {
            self.beat_at = now + BEAT_INTERVAL;
            let is_host = self.node.is_host();
            let roster = broker.world().beat(self.id, is_host);
            roster.into_iter().for_each(|roster| self.node.renew(roster));
            self.node.tick(now);
        }
    }

    pub fn reload(&mut self, now: Instant) {
        for worker in self.workers.iter_mut().filter(|_| !self.is_stopping) {
            worker.version += 1;
            let is_held = worker.rooms.set_code(worker.version, &kinds(), now);
            assert!(is_held || !worker.code.has_version(worker.version - 1));
        }
    }

    pub fn stop(&mut self, now: Instant) {
        self.is_stopping = true;
        for worker in &mut self.workers {
            worker.rooms.begin_stop(now + Duration::from_secs(12), now + NEVER);
            std::mem::take(&mut worker.connections)
                .into_keys()
                .for_each(|it| worker.rooms.disconnect(it, now));
        }
    }

    /// Something that a caller or a client does. Without `is_hasty`, no call times out.
    pub fn act(
        &mut self,
        room: &str,
        is_hasty: bool,
        history: &mut History,
        random: &mut fastrand::Rng,
        now: Instant,
    ) {
        if !self.is_stopping && !self.is_stalled(now) {
            let timeout = if is_hasty { Duration::from_millis(random.u64(1..8000)) } else { NEVER };
            self.workers[random.usize(..2)].act(room, timeout, history, random, now);
        }
    }

    /// One turn of one worker. Returns whether the process has stopped.
    pub fn run_any(&mut self, history: &mut History, random: &mut fastrand::Rng, now: Instant) -> bool {
        if self.is_stalled(now) {
            return false;
        } else if self.workers.is_empty() {
            return self.node.is_flushed();
        }
        let place = random.usize(..self.workers.len());
        let worker = &mut self.workers[place];
        worker.turn(history, random, now);
        if self.is_stopping && worker.rooms.wind_up() {
            assert!(worker.waits.is_empty());
            self.workers.remove(place);
        }
        false
    }

    pub fn ask_for_log(&mut self, room: &str, now: Instant) {
        self.workers[0].send(room, Act::Call, READ, (Some(NEVER), true), now);
    }

    pub fn take_log(&mut self) -> Option<Vec<u64>> {
        self.workers[0].log.take()
    }

    /// Each with its room, and how much of the log it has seen.
    pub fn members(&self) -> impl Iterator<Item = (&RoomKey, Option<u64>)> {
        self.workers.iter().flat_map(|it| it.connections.values()).map(|it| (&it.key, it.seen))
    }
}

impl Worker {
    fn issue(&mut self, wait: Wait) -> Ticket {
        self.last_ticket += 1;
        self.waits.insert(self.last_ticket, wait);
        self.last_ticket
    }

    fn send(
        &mut self,
        room: &str,
        act: Act,
        token: u64,
        (timeout, is_repeatable): (Option<Duration>, bool),
        now: Instant,
    ) {
        let ticket = timeout.map_or(0, |_| self.issue(Wait::Token(token)));
        let sending = Sending { act, body: pack([token]), timeout, can_wait: false, is_repeatable };
        self.rooms.call(room, sending, None, || ticket, now).unwrap();
    }

    fn act(
        &mut self,
        room: &str,
        timeout: Duration,
        history: &mut History,
        random: &mut fastrand::Rng,
        now: Instant,
    ) {
        let member = random.choice(Vec::from_iter(self.connections.iter().filter(|it| it.1.seen.is_some())));
        let member = member.map(|(&connection, member)| (connection, member.key.clone()));
        match (random.u8(..20), member) {
            (0, _) if self.connections.len() < 4 => {
                let (connection, key) = (random.u64(..), RoomKey::new(room));
                self.connections.insert(connection, Member { key, seen: None });
                let joining = Joining { connection, is_by_client: true, body: Bytes::new(), timeout };
                let ticket = self.issue(Wait::Join(connection));
                self.rooms.join(room, joining, || ticket, now).unwrap();
            }
            (1, Some((connection, _))) => {
                self.connections.remove(&connection);
                self.rooms.disconnect(connection, now);
            }
            (2..6, Some((connection, key))) => {
                let token = history.add(self.id, key.as_str(), Some(now + timeout), false);
                let sending = Sending {
                    act: Act::Method,
                    body: pack([token]),
                    timeout: Some(timeout),
                    can_wait: true,
                    is_repeatable: false,
                };
                let ticket = self.issue(Wait::Token(token));
                if let Err(fault) = self.rooms.send_as_member((connection, None), sending, || ticket, now) {
                    self.waits.remove(&ticket);
                    history.note_answer(token, Err(fault));
                }
            }
            (choice, _) => {
                let (timeout, has_key) = (Some(timeout).filter(|_| choice < 15), choice % 3 == 0);
                let token = history.add(self.id, room, timeout.map(|it| now + it), has_key);
                self.send(
                    room,
                    if timeout.is_some() { Act::Call } else { Act::Send },
                    token,
                    (timeout, has_key),
                    now,
                );
            }
        }
    }

    fn turn(&mut self, history: &mut History, random: &mut fastrand::Rng, now: Instant) {
        self.rooms.collect();
        self.code.resume_any(&mut self.rooms, random, now);
        for _ in 0..random.usize(1..200) {
            match self.rooms.next(now) {
                Some(Job::Run(version, task)) => {
                    self.code.run((version, task), random.u8(..10) == 0, &mut self.rooms, history, now)
                }
                Some(job) => self.take(job, history),
                None if self.rooms.has_work(now) => {}
                None => break,
            }
        }
        self.rooms.flush(now);
    }

    fn take(&mut self, job: Job, history: &mut History) {
        match job {
            Job::Answer(ticket, answer) => {
                match (self.waits.remove(&ticket).unwrap(), answer.map(|it| unpack(&it))) {
                    (Wait::Token(READ), log) => self.log = Some(log.unwrap()[3..].into()),
                    (Wait::Token(token), answer) => history.note_answer(token, answer.map(|it| it[0])),
                    (Wait::Join(connection), Ok(length)) => {
                        // It may have been told of a gap before the join was repeated.
                        self.connections.entry(connection).and_modify(|member| member.seen = Some(length[0]));
                    }
                    (Wait::Join(connection), Err(_)) => {
                        history.note_gap();
                        self.connections.remove(&connection);
                    }
                }
            }
            Job::Broadcast(connections, _, key, post) => {
                let [length, token] = unpack(&post.payload)[..] else { unreachable!() };
                history.note_sight(token, length);
                for member in
                    self.connections.iter_mut().filter(|it| connections.contains(it.0)).map(|it| it.1)
                {
                    assert_eq!((&member.key, member.seen), (&key, Some(length - 1)), "a gap in silence");
                    member.seen = Some(length);
                }
            }
            Job::Unseated(connection, _, Ending::Gap, _) => {
                history.note_gap();
                self.connections.remove(&connection);
            }
            Job::Free(version) => assert!(version < self.version && !self.code.has_version(version)),
            Job::Unseated(_, _, Ending::Left, _) => {}
            _ => unreachable!(),
        }
    }
}
