//! The simulated kernel: sockets, other servers, a clock, and a scheduler that lets one worker run at a time.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use lapps_lua::app::{Work, WorkResult};
use lapps_net::{Backend, Moved, Reactor, Ready, Waker};
use parking_lot::{Mutex, MutexGuard};
use rustix::io::Errno;
use tokio::sync::oneshot;

use crate::process::meters::Meters;
use crate::{Error, Platform};

/// What a handler computes around each call to another server.
const WORK_OF_A_CALL: Duration = Duration::from_micros(500);

#[derive(Clone)]
pub struct Network(Arc<Mutex<World>>);

pub struct World {
    pub random: Rng,
    pub elapsed: Duration,
    /// The most that a running worker has done between two looks at its sockets.
    pub longest_absence: Duration,
    pub wires: Vec<Wire>,
    start: Instant,
    wire_of: HashMap<RawFd, usize>,
    threads: Vec<Thread>,
    /// Calls to other servers that are under way.
    calls: Vec<oneshot::Sender<WorkResult>>,
}

/// One connection.
pub struct Wire {
    pub to_server: Vec<u8>,
    pub to_client: Vec<u8>,
    pub has_client_fin: bool,
    pub is_reset: bool,
    /// Only its window then cuts a write. Room after a short one is a sign of life, which its peer must not give.
    pub is_stalled: bool,
    /// The server has upgraded it.
    pub is_settled: bool,
    pub is_closed: bool,
    window_bytes: usize,
    /// It carries no bytes, and only shows the server's `shutdown`.
    far_end: UnixStream,
}

struct Thread {
    waker: Waker,
    is_woken: bool,
    wakes_at: Option<Duration>,
    sockets: BTreeMap<u32, Socket>,
    /// Starts a turn, and hears how long the thread wants to wait after it. `None` while it runs, and after its end.
    baton: Option<(Sender<()>, Receiver<Option<Duration>>)>,
}

struct Socket {
    wire: usize,
    reading: bool,
    awaits_writable: bool,
}

impl Network {
    pub fn new(seed: u64) -> Self {
        let (elapsed, longest_absence, wires, wire_of, threads, calls) = Default::default();
        let (random, start) = (Rng::with_seed(seed), Instant::now());
        Self(Arc::new(Mutex::new(World {
            random,
            elapsed,
            longest_absence,
            wires,
            start,
            wire_of,
            threads,
            calls,
        })))
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.0.lock()
    }

    /// Until the thread that has made the last reactor first waits.
    pub fn let_newest_start(&self) {
        let newest = self.world().threads.len() - 1;
        self.run(newest, false);
    }

    /// Gives one turn to a thread that a kernel would wake. Returns false if there is none.
    pub fn run_any(&self) -> bool {
        let mut world = self.world();
        let due = Vec::from_iter((0..world.threads.len()).filter(|&thread| world.is_due(thread)));
        let chosen = world.random.choice(due);
        drop(world);
        chosen.inspect(|&thread| self.run(thread, true)).is_some()
    }

    pub fn living_threads(&self) -> usize {
        self.world().threads.iter().filter(|thread| thread.baton.is_some()).count()
    }

    fn run(&self, thread: usize, is_waiting: bool) {
        let (go, waiting) = self.world().threads[thread].baton.take().unwrap();
        if is_waiting {
            go.send(()).unwrap();
        }
        if let Ok(timeout) = waiting.recv() {
            let mut world = self.world();
            world.threads[thread].wakes_at = timeout.map(|timeout| world.elapsed + timeout);
            world.threads[thread].baton = Some((go, waiting));
        }
    }
}

impl Platform for Network {
    fn backend(&self) -> Backend {
        Backend::Epoll
    }

    fn reactor(&self, waker: &Waker, _: &str) -> io::Result<Box<dyn Reactor>> {
        let ((go, turns), (waits, waiting)) = (mpsc::channel(), mpsc::channel());
        let (mut world, waker, baton) = (self.world(), waker.clone(), Some((go, waiting)));
        world.threads.push(Thread {
            waker,
            is_woken: false,
            wakes_at: None,
            sockets: BTreeMap::new(),
            baton,
        });
        let (thread, last_look) = (world.threads.len() - 1, world.elapsed);
        Ok(Box::new(SimulatedReactor {
            network: self.clone(),
            thread,
            turns,
            waits,
            ready: VecDeque::new(),
            last_look,
        }))
    }

    /// Most calls end before the worker can look, as they do when it is the slower side.
    fn database_call(&self, _: Work) -> Work {
        let (mut world, (reply, answer)) = (self.world(), oneshot::channel());
        world.elapsed += WORK_OF_A_CALL;
        world.calls.push(reply);
        let _ = world.random.u8(..10) > 0 && world.finish_any_call();
        Box::pin(async { answer.await.unwrap() })
    }

    /// Peers check the close code that an error gives.
    fn report(&self, _: &Meters, _: &Error) {}

    fn warn(&self, warning: lapps_lua::Warning) {
        panic!("{warning:?}");
    }

    fn release_memory(&self) {}
}

impl World {
    /// Returns false if none is under way.
    pub fn finish_any_call(&mut self) -> bool {
        let chosen = self.random.choice(0..self.calls.len());
        chosen.map(|index| self.calls.swap_remove(index).send(Ok("PONG".into()))).is_some()
    }

    /// Moves the clock on to the next time at which a thread wakes. Returns false if none is that near.
    pub fn skip_to_wake_within(&mut self, span: Duration) -> bool {
        let times =
            self.threads.iter().filter(|thread| thread.baton.is_some()).filter_map(|thread| thread.wakes_at);
        let next = times.min().filter(|time| *time <= self.elapsed + span);
        next.inspect(|time| self.elapsed = self.elapsed.max(*time)).is_some()
    }

    /// Gives the server's end of a new wire, which is the last of them.
    pub fn connect(&mut self) -> OwnedFd {
        let (near_end, far_end) = UnixStream::pair().unwrap();
        far_end.set_nonblocking(true).unwrap();
        self.wire_of.insert(near_end.as_raw_fd(), self.wires.len());
        let (to_server, to_client, has_client_fin, is_reset, is_settled, is_closed) = Default::default();
        let window_bytes = 1 << self.random.usize(12..=20);
        let wire = Wire {
            to_server,
            to_client,
            has_client_fin,
            is_reset,
            is_stalled: false,
            is_settled,
            is_closed,
            window_bytes,
            far_end,
        };
        self.wires.push(wire);
        near_end.into()
    }

    /// All of `bytes`, a few, or any part.
    pub fn part_of(&mut self, bytes: usize) -> usize {
        let most = [bytes, bytes, self.random.usize(1..=16), self.random.usize(1..=bytes.max(1))];
        bytes.min(most[self.random.usize(..4)])
    }

    fn is_due(&mut self, number: usize) -> bool {
        let thread = &mut self.threads[number];
        thread.is_woken |= rustix::io::read(&thread.waker, &mut [0; 8]).is_ok();
        let is_late = thread.wakes_at.is_some_and(|time| time <= self.elapsed);
        thread.baton.is_some() && (thread.is_woken || is_late || !self.events(number).is_empty())
    }

    fn events(&self, thread: usize) -> Vec<Ready> {
        let events = self.threads[thread].sockets.iter().flat_map(|(&slot, socket)| {
            let wire = &self.wires[socket.wire];
            let is_readable = !wire.to_server.is_empty() || wire.has_client_fin || wire.is_reset;
            let is_writable = wire.to_client.len() < wire.window_bytes || wire.is_reset;
            [
                (socket.reading && is_readable).then_some(Ready::Readable(slot)),
                (socket.awaits_writable && is_writable).then_some(Ready::Writable(slot)),
            ]
        });
        events.flatten().collect()
    }

    fn socket(&mut self, thread: usize, slot: u32) -> &mut Socket {
        self.threads[thread].sockets.get_mut(&slot).expect("the reactor has this slot")
    }

    fn wire(&mut self, thread: usize, slot: u32) -> &mut Wire {
        let wire = self.socket(thread, slot).wire;
        &mut self.wires[wire]
    }
}

impl Wire {
    pub fn has_server_fin(&self) -> bool {
        matches!((&self.far_end).read(&mut [0]), Ok(0))
    }
}

struct SimulatedReactor {
    network: Network,
    thread: usize,
    turns: Receiver<()>,
    waits: Sender<Option<Duration>>,
    ready: VecDeque<Ready>,
    last_look: Duration,
}

impl SimulatedReactor {
    fn look(&mut self) {
        let mut world = self.network.world();
        world.longest_absence = world.longest_absence.max(world.elapsed - self.last_look);
        self.last_look = world.elapsed;
    }

    fn forget(&mut self, slot: u32) {
        self.network.world().threads[self.thread].sockets.remove(&slot);
        self.ready.retain(|ready| !matches!(ready, Ready::Readable(it) | Ready::Writable(it) if *it == slot));
    }

    fn write(&self, slot: u32, bytes: &[u8]) -> Moved {
        let mut world = self.network.world();
        let part = world.part_of(bytes.len());
        let wire = world.wire(self.thread, slot);
        let taken = if wire.is_stalled { bytes.len() } else { part };
        assert!(!wire.has_server_fin(), "a write after the shutdown");
        match taken.min(wire.window_bytes - wire.to_client.len()) {
            _ if wire.is_reset => Err(Errno::PIPE),
            0 => Err(Errno::AGAIN),
            taken => {
                wire.to_client.extend(&bytes[..taken]);
                Ok(taken)
            }
        }
    }
}

impl Reactor for SimulatedReactor {
    fn add(&mut self, slot: u32, socket: BorrowedFd) -> io::Result<()> {
        let mut world = self.network.world();
        let socket =
            Socket { wire: world.wire_of[&socket.as_raw_fd()], reading: true, awaits_writable: false };
        assert!(world.threads[self.thread].sockets.insert(slot, socket).is_none(), "a slot is used twice");
        Ok(())
    }

    fn settle(&mut self, slot: u32) {
        self.network.world().wire(self.thread, slot).is_settled = true;
    }

    fn remove(&mut self, slot: u32) {
        self.network.world().wire(self.thread, slot).is_closed = true;
        self.forget(slot);
    }

    fn hand_over(&mut self, slot: u32, _: BorrowedFd) {
        assert!(!self.network.world().wire(self.thread, slot).is_settled, "a settled socket moves");
        self.forget(slot);
    }

    fn set_reading(&mut self, slot: u32, reading: bool) {
        self.network.world().socket(self.thread, slot).reading = reading;
    }

    fn await_writable(&mut self, slot: u32) {
        self.network.world().socket(self.thread, slot).awaits_writable = true;
    }

    fn watch(&mut self, _: BorrowedFd, _: u8) -> io::Result<()> {
        Ok(())
    }

    fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.look();
        // A panic here would abort the process, and hide why the simulation has ended.
        while self.waits.send(timeout).is_err() || self.turns.recv().is_err() {
            thread::park();
        }
        let mut world = self.network.world();
        let mut events = world.events(self.thread);
        events.extend(std::mem::take(&mut world.threads[self.thread].is_woken).then_some(Ready::Woken));
        world.random.shuffle(&mut events);
        (self.ready, self.last_look) = (events.into(), world.elapsed);
        Ok(())
    }

    fn backlog(&self) -> usize {
        self.ready.len()
    }

    fn next(&mut self) -> Option<Ready> {
        self.look();
        let mut world = self.network.world();
        let work = Duration::from_micros(world.random.u64(..500));
        world.elapsed += work;
        loop {
            match self.ready.pop_front()? {
                // Only a settled socket may have been received ahead.
                Ready::Readable(slot)
                    if !world.socket(self.thread, slot).reading
                        && (!world.wire(self.thread, slot).is_settled || world.random.bool()) => {}
                Ready::Writable(slot) => {
                    world.socket(self.thread, slot).awaits_writable = false;
                    return Some(Ready::Writable(slot));
                }
                ready => return Some(ready),
            }
        }
    }

    fn read(&mut self, slot: u32, _: BorrowedFd, into: &mut [u8]) -> Moved {
        let mut world = self.network.world();
        let waiting = world.wire(self.thread, slot).to_server.len();
        let (bytes, is_spurious) = (world.part_of(waiting.min(into.len())), world.random.u8(..50) == 0);
        let wire = world.wire(self.thread, slot);
        match (wire.is_reset, is_spurious) {
            (true, _) => Err(Errno::CONNRESET),
            (_, true) => Err(Errno::AGAIN),
            _ => {
                into[..bytes].copy_from_slice(wire.to_server.drain(..bytes).as_slice());
                Ok(bytes)
            }
        }
    }

    fn send(&mut self, batch: &mut dyn Iterator<Item = (u32, BorrowedFd, &[u8])>, results: &mut [Moved]) {
        batch.zip(results).for_each(|((slot, _, bytes), result)| *result = self.write(slot, bytes));
    }

    fn send_pair(&mut self, slot: u32, _: BorrowedFd, parts: [&[u8]; 2]) -> Moved {
        self.write(slot, &parts.concat())
    }

    fn now(&self) -> Instant {
        let world = self.network.world();
        world.start + world.elapsed
    }

    fn tick(&self) -> i64 {
        self.network.world().elapsed.as_millis() as i64 / 4
    }
}
