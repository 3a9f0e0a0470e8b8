//! What happens when, and what each phase has cost.
#![allow(unsafe_code)]

use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, process};

use lapps_runtime::{Application, Arrival, Link, Mail, Peer, Process};
use rustix::time::{ClockId, clock_gettime};

/// A batch of this many every millisecond.
const ARRIVALS_AT_ONCE: usize = 20;
const ARRIVAL_INTERVAL: Duration = Duration::from_millis(1);

const MESSAGE_INTERVAL: Duration = Duration::from_millis(10);

/// Three rounds of pings.
const IDLE_TIME: Duration = Duration::from_secs(75);
const RELOAD_TIME: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Server {
    pub process: &'static Process,
    pub link: &'static Link,
    pub application: Arc<Application>,
}

#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub upgrades: usize,
    pub echoes: usize,
    pub pings: usize,
}

enum Phase {
    Loading,
    Connecting { arrived: usize },
    Idle { until: Instant },
    Reloading { until: Instant },
}

pub struct Phases {
    server: Server,
    connections: usize,
    phase: Phase,
    next_change: Instant,
    /// Times are the thread's CPU time, so that a busy machine does not show.
    turn_began: Duration,
    longest_turn: Duration,
    busy: Duration,
    resident_at_start: usize,
    pings_at_start: usize,
}

impl Phases {
    pub fn new(server: Server, connections: usize) -> Self {
        let (turn_began, longest_turn, busy, resident_at_start, pings_at_start) = Default::default();
        let (phase, next_change) = (Phase::Loading, Instant::now());
        Self {
            server,
            connections,
            phase,
            next_change,
            turn_began,
            longest_turn,
            busy,
            resident_at_start,
            pings_at_start,
        }
    }

    pub fn begin_turn(&mut self) {
        self.turn_began = cpu_time();
    }

    pub fn end_turn(&mut self) {
        let turn = cpu_time() - self.turn_began;
        (self.longest_turn, self.busy) = (self.longest_turn.max(turn), self.busy + turn);
    }

    /// Returns whether some client sends a message now, and when to ask next.
    pub fn advance(&mut self, now: Instant, traffic: Traffic) -> (bool, Instant) {
        if now < self.next_change {
            return (false, self.next_change);
        }
        match self.phase {
            Phase::Loading => {
                (self.resident_at_start, self.longest_turn, self.busy) =
                    (resident_bytes(), Duration::ZERO, Duration::ZERO);
                self.phase = Phase::Connecting { arrived: 0 };
            }
            Phase::Connecting { arrived } if traffic.echoes < self.connections => {
                let count = ARRIVALS_AT_ONCE.min(self.connections - arrived);
                (0..count).for_each(|_| self.connect());
                self.phase = Phase::Connecting { arrived: arrived + count };
            }
            Phase::Connecting { .. } => {
                self.report("connecting", self.connections, "a connection");
                (self.phase, self.pings_at_start) = (Phase::Idle { until: now + IDLE_TIME }, traffic.pings);
            }
            Phase::Idle { until } if now >= until => {
                let pings = traffic.pings - self.pings_at_start;
                assert!(pings >= self.connections, "only {pings} pings");
                self.report("idle", pings, "a ping");
                self.server.application.reload();
                self.phase = Phase::Reloading { until: now + RELOAD_TIME };
            }
            Phase::Reloading { until } if now >= until => {
                self.report("reloading", self.connections, "a connection");
                process::exit(0);
            }
            Phase::Idle { .. } | Phase::Reloading { .. } => {}
        }
        let is_connecting = matches!(self.phase, Phase::Connecting { .. });
        self.next_change = now + if is_connecting { ARRIVAL_INTERVAL } else { MESSAGE_INTERVAL };
        (!is_connecting, self.next_change)
    }

    fn connect(&self) {
        // SAFETY: the kernel gives out no such number, so it never stands for a file. The process ends before a drop.
        let socket = unsafe { OwnedFd::from_raw_fd(RawFd::MAX) };
        let admission = self.server.process.capacity.admit().expect("the limit has room");
        let peer = Peer { address: ([127, 0, 0, 1], 1).into(), admission, seat: None };
        self.server.link.post(Mail::Arrival(Arrival::Accepted(socket, peer)));
    }

    fn report(&mut self, phase: &str, count: usize, unit: &str) {
        let (busy, longest) = (std::mem::take(&mut self.busy), std::mem::take(&mut self.longest_turn));
        let bytes = resident_bytes().saturating_sub(self.resident_at_start) / self.connections;
        let each = busy.div_f64(count as f64);
        println!(
            "{phase:10}  {each:.1?} {unit}, {busy:.1?} in all; longest turn {longest:.1?}; {bytes} bytes a connection"
        );
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().expect("CPU time is not negative")
}

fn resident_bytes() -> usize {
    let pages = fs::read_to_string("/proc/self/statm").expect("/proc is mounted");
    pages.split(' ').nth(1).and_then(|it| it.parse::<usize>().ok()).unwrap_or(0) * rustix::param::page_size()
}
