//! What the client threads have in common, what they are told to do, and what they report.

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use lapps_net::{Backend, Mailbox};

use crate::dialer::Dialer;
use crate::groups::Groups;
use crate::messages::Shape;

pub struct Plan {
    pub dialer: Dialer,
    pub backend: Backend,
    pub shape: Shape,
    pub connections: u32,
    pub groups: Groups,
    pub handshakes_per_thread: u32,
    pub timeout: Duration,
    /// One for each thread.
    pub orders: Vec<Mailbox<Step>>,
    /// The sum of the tallies' counts in this step.
    pub progress: AtomicU64,
    /// With it, the connections are subscribers, and the first thread has a publisher besides.
    pub relay: Option<Relay>,
}

/// Between the publisher and the threads of its subscribers.
pub struct Relay {
    pub dialer: Dialer,
    /// What a subscriber sends first.
    pub subscription: Option<String>,
    /// The progress at which everything that was published in this step has arrived.
    pub due: AtomicU64,
    /// When the last write was published, from the start of the step.
    pub published_at_ns: AtomicU64,
    pub is_over: AtomicBool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Step {
    /// Adds connections up to `total`. With `greet`, one counts as open only once it has had an echo.
    Open {
        total: u32,
        greet: bool,
    },
    Echo(Pace),
    /// Every connection opens, has one echo and closes: once, and then again until the time is up.
    Reconnect {
        until: Instant,
    },
    /// The publisher repeats one message until every subscriber has had it, and so is known to be subscribed.
    Probe,
    Publish(Pace),
    Close,
    Quit,
}

/// When messages are written.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Pace {
    pub frames: u32,
    pub start: Instant,
    pub time: Duration,
    /// `None` is a closed loop: a write at the start, and another whenever that is answered, until the time is up.
    pub schedule: Option<Schedule>,
}

/// An open loop: the writers take turns at even intervals, whether or not the server answers.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Schedule {
    pub writers: u32,
    pub writes_per_second: f64,
}

impl Pace {
    /// When a writer's write of that round is due. `None` if the time is up by then, or the loop is closed.
    pub fn due(&self, round: u64, writer: u32) -> Option<Instant> {
        let Schedule { writers, writes_per_second } = self.schedule?;
        let seconds = (round * u64::from(writers) + u64::from(writer)) as f64 / writes_per_second;
        (seconds < self.time.as_secs_f64()).then(|| self.start + Duration::from_secs_f64(seconds))
    }

    pub fn end(&self) -> Instant {
        self.start + self.time
    }
}

/// What one step came to.
pub struct Tally {
    /// Connections opened, or messages received.
    pub count: u64,
    /// From when a write was due to the last of its answers.
    pub latencies_ns: Histogram<u64>,
    /// From when a write was due to when it was queued. Empty in a closed loop.
    pub delays_ns: Histogram<u64>,
    pub cpu: Duration,
}

impl Tally {
    pub fn new() -> Self {
        let histogram = || Histogram::new(3).expect("three significant figures are allowed");
        Self { count: 0, latencies_ns: histogram(), delays_ns: histogram(), cpu: Duration::ZERO }
    }

    /// The CPU time is that of the busier thread.
    pub fn add(&mut self, other: Self) {
        self.count += other.count;
        self.latencies_ns += other.latencies_ns;
        self.delays_ns += other.delays_ns;
        self.cpu = self.cpu.max(other.cpu);
    }
}
