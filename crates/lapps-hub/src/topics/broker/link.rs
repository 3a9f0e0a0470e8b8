//! The way to one primary of the broker: the requests that wait for it, its connection, and the next when that fails.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use lapps_redis::{Endpoint, Target};

use super::commands::Dialect;
use super::order::{Failure, Order, Request};
use super::wire::{Arrival, Wire};

/// Timeouts are counted in these, so a node that has stalled does not blame the broker.
pub const TICK: Duration = Duration::from_millis(500);
pub const TIMEOUT_TICKS: u32 = 10;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LAST_PAUSE: Duration = Duration::from_secs(1);

/// After a connection of this age, the pauses begin anew.
const SETTLED_AFTER: Duration = Duration::from_secs(10);

/// Only what is never refused can pass it.
const QUEUE_BYTES_MAX: usize = 128 << 20;

/// Of consecutive messages to one topic that go as one command.
const RUN_MESSAGES_MAX: usize = 64;
const RUN_BYTES_MAX: usize = 64 << 10;

/// Names one connection of a link, from before it opens.
pub type ConnectionId = u64;

pub struct Link {
    pub endpoint: Endpoint,
    pub id: ConnectionId,
    /// Why the last connection has failed, until there is another.
    pub failure: Option<Arc<str>>,
    state: State,
    lanes: [VecDeque<Request>; 3],
    queued_bytes: usize,
    pause: Duration,
    way: Arc<(Target, Dialect)>,
}

enum State {
    Connecting(BoxFuture<'static, Result<Wire, String>>),
    Open(Box<Wire>, Instant),
}

pub enum Progress {
    Nothing,
    Read,
    Opened,
}

impl Link {
    pub fn new(endpoint: Endpoint, way: Arc<(Target, Dialect)>) -> Self {
        let (state, id) = (connect(way.clone(), endpoint.clone(), Duration::ZERO), fastrand::u64(..));
        Self {
            endpoint,
            id,
            failure: None,
            state,
            lanes: Default::default(),
            queued_bytes: 0,
            pause: FIRST_PAUSE,
            way,
        }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Open(..))
    }

    /// It is open, and has not kept a request waiting for a second.
    pub fn is_prompt(&self) -> bool {
        matches!(&self.state, State::Open(wire, _) if wire.silent_ticks < 2)
    }

    pub fn is_idle(&self) -> bool {
        self.queued_bytes == 0 && !matches!(&self.state, State::Open(wire, _) if !wire.is_idle())
    }

    pub fn queued_bytes(&self) -> usize {
        self.queued_bytes
    }

    pub fn push(&mut self, request: Request) {
        self.queued_bytes += request.bytes();
        self.lanes[request.lane()].push_back(request);
    }

    /// Sends what has room. `admit` may take a request for itself.
    pub fn send(&mut self, mut admit: impl FnMut(Request) -> Option<Request>) {
        let State::Open(wire, _) = &mut self.state else { return };
        if self.queued_bytes == 0 {
            return;
        }
        let (dialect, now, mut run) = (&self.way.1, Instant::now(), Vec::new());
        'lanes: for lane in &mut self.lanes {
            while let Some(next) = lane.front() {
                if next.lane() > 0 && !wire.has_room_for(next) {
                    break 'lanes;
                }
                let mut bytes = 0;
                while let Some(next) = lane.front()
                    && (run.is_empty()
                        || run.len() < RUN_MESSAGES_MAX && bytes < RUN_BYTES_MAX && continues(&run[0], next))
                {
                    (bytes, self.queued_bytes) = (bytes + next.bytes(), self.queued_bytes - next.bytes());
                    run.extend(lane.pop_front().and_then(&mut admit));
                }
                if !run.is_empty() {
                    wire.send(dialect, &mut run, now);
                }
            }
        }
        if wire.needs_closing_command() {
            wire.send(dialect, &mut vec![Request::new("".into(), Order::Ping)], now);
        }
    }

    /// After an error, [`Self::fail`] is due.
    pub fn poll(&mut self, context: &mut Context, arrivals: &mut Vec<Arrival>) -> Result<Progress, String> {
        match &mut self.state {
            State::Open(wire, _) => {
                let wrote = wire.poll_write(context);
                // What has come before an error still counts.
                if wire.poll_read(context, arrivals)? {
                    Ok(Progress::Read)
                } else {
                    wrote.map(|()| Progress::Nothing)
                }
            }
            State::Connecting(opening) => {
                let Poll::Ready(wire) = opening.poll_unpin(context) else { return Ok(Progress::Nothing) };
                (self.state, self.failure) = (State::Open(Box::new(wire?), Instant::now()), None);
                Ok(Progress::Opened)
            }
        }
    }

    /// Likewise.
    pub fn tick(&mut self) -> Result<(), String> {
        let State::Open(wire, _) = &mut self.state else { return Ok(()) };
        if wire.is_idle() {
            self.push(Request::new("".into(), Order::Ping));
            return Ok(());
        }
        wire.silent_ticks += 1;
        if wire.silent_ticks > TIMEOUT_TICKS {
            return Err(format!("it did not answer within {} s", (TICK * TIMEOUT_TICKS).as_secs()));
        }
        if self.queued_bytes > QUEUE_BYTES_MAX { Err("it does not keep up".into()) } else { Ok(()) }
    }

    /// Ends the connection, with a reply for each request, and begins the next after a pause.
    pub fn fail(&mut self, reason: Arc<str>, arrivals: &mut Vec<Arrival>) {
        let is_settled = matches!(self.state, State::Open(_, since) if since.elapsed() > SETTLED_AFTER);
        self.pause = if is_settled { FIRST_PAUSE } else { LAST_PAUSE.min(self.pause * 2) };
        let next =
            connect(self.way.clone(), self.endpoint.clone(), self.pause.mul_f64(0.5 + fastrand::f64() / 2.0));
        if let State::Open(wire, _) = std::mem::replace(&mut self.state, next) {
            wire.close(arrivals);
        }
        let unsent = std::mem::take(&mut self.lanes).into_iter().flatten();
        arrivals.extend(unsent.map(|request| Arrival::Reply(request, Err(Failure::Unsent(reason.clone())))));
        (self.id, self.failure, self.queued_bytes) = (fastrand::u64(..), Some(reason), 0);
    }
}

fn connect(way: Arc<(Target, Dialect)>, endpoint: Endpoint, pause: Duration) -> State {
    State::Connecting(Box::pin(async move {
        tokio::time::sleep(pause).await;
        Wire::open(&way.0, &endpoint, &way.1).await
    }))
}

fn continues(first: &Request, next: &Request) -> bool {
    matches!((&first.order, &next.order), (Order::Publish(a, ..), Order::Publish(b, ..)) if a == b)
        && first.name == next.name
        && first.stamp.or(next.stamp).is_none()
}
