//! One thread's share of the connections.
//!
//! It does one step at a time and reports when nothing is in flight any more, so that whatever the server spends
//! between two reports belongs to exactly the messages counted. Between steps it still answers pings.

mod echoing;
mod peer;
mod relaying;

use std::sync::atomic::Ordering;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use lapps_net::{Backend, Cause, Connections, Event, Id};
use lapps_proto::{Kind, close};
use rustix::time::{ClockId, clock_gettime};
use rustls::crypto::aws_lc_rs;

use self::peer::{Peer, Publisher};
use crate::error::Error;
use crate::messages::Messages;
use crate::payload::Mismatch;
use crate::plan::{Plan, Step, Tally};

/// How often a silent server is checked for a stall.
const PATIENCE: Duration = Duration::from_millis(50);

/// A client that is behind its schedule still reads, after this many writes.
const WRITES_PER_TURN_MAX: usize = 64;

pub struct Client<'a> {
    plan: &'a Plan,
    thread: usize,
    connections: Connections<Peer>,
    messages: Messages,
    /// Its connections have the numbers `thread`, `thread + threads` and so on, and are here in that order.
    ids: Vec<Id>,
    publisher: Option<Publisher>,
    step: Option<Step>,
    /// Handshakes, writes and closes that have yet to be answered.
    busy: u32,
    /// Those of this step's schedule.
    writes_made: u64,
    tally: Tally,
    cpu_at_start: Duration,
    /// The tally's count when it was last seen to grow, and the time of that.
    last_progress: (u64, Instant),
}

impl<'a> Client<'a> {
    pub fn new(plan: &'a Plan, thread: usize) -> Result<Self, Error> {
        // Seeding the generator of keys and masks takes milliseconds, which must not count as connecting.
        aws_lc_rs::default_provider().secure_random.fill(&mut [0]).map_err(rustls::Error::from)?;
        Ok(Self {
            plan,
            thread,
            connections: Connections::new(plan.backend, plan.orders[thread].waker())
                .map_err(|source| Error::Reactor { backend: plan.backend, source })?,
            messages: Messages::new(plan.shape),
            ids: Vec::new(),
            publisher: None,
            step: None,
            busy: 0,
            writes_made: 0,
            tally: Tally::new(),
            cpu_at_start: Duration::ZERO,
            last_progress: (0, Instant::now()),
        })
    }

    /// Reports once when it is ready, and once for each step.
    pub fn work(mut self, reports: &Sender<Result<Tally, Error>>) -> Result<(), Error> {
        let mut report = Some(Tally::new());
        loop {
            if self.step == Some(Step::Quit) || report.is_some_and(|tally| reports.send(Ok(tally)).is_err()) {
                return Ok(());
            }
            self.connections.poll(Some(self.patience()))?;
            while let Some(event) = self.connections.next_event() {
                match event {
                    Event::Message(id, kind) if self.plan.relay.is_some() => self.check_delivery(id, kind)?,
                    Event::Message(id, kind) => self.check_echo(id, kind)?,
                    Event::Opened(id) => self.note_opened(id),
                    Event::Closed(id, cause) => self.note_closed(id, cause)?,
                    Event::Woken => self.take_order()?,
                    Event::Request(_)
                    | Event::Proxied(..)
                    | Event::Uploaded(..)
                    | Event::Writable(_)
                    | Event::BacklogOverBudget(_)
                    | Event::Watched(_) => {
                        unreachable!("only a server gets requests")
                    }
                }
            }
            report = self.advance()?;
        }
    }

    /// Spins for the last stretch before a write is due, since a wait may last that much longer than asked.
    fn patience(&self) -> Duration {
        let overrun = Duration::from_micros(if self.plan.backend == Backend::Epoll { 1200 } else { 200 });
        let until = |due: Instant| due.saturating_duration_since(Instant::now() + overrun).min(PATIENCE);
        self.next_scheduled().map_or(PATIENCE, |(_, due)| until(due))
    }

    fn next_scheduled(&self) -> Option<(Id, Instant)> {
        match self.step? {
            Step::Echo(pace) => {
                let round = self.writes_made.checked_div(self.ids.len() as u64)?;
                let index = (self.writes_made % self.ids.len() as u64) as usize;
                Some((self.ids[index], pace.due(round, self.number_at(index))?))
            }
            Step::Publish(pace) => Some((self.publisher.as_ref()?.id, pace.due(self.writes_made, 0)?)),
            _ => None,
        }
    }

    fn number_at(&self, index: usize) -> u32 {
        (self.thread + index * self.plan.orders.len()) as u32
    }

    fn take_order(&mut self) -> Result<(), Error> {
        let Some(step) = self.plan.orders[self.thread].take().pop() else { return Ok(()) };
        (self.step, self.cpu_at_start, self.last_progress) = (Some(step), thread_cpu(), (0, Instant::now()));
        self.writes_made = 0;
        for id in self.connections.ids() {
            self.peer(id).round = 0;
            match step {
                Step::Echo(pace) if pace.schedule.is_none() => self.ask(id, pace.frames, Instant::now()),
                Step::Close => {
                    // One that has just ended is reported as closed all the same.
                    _ = self.connections.close(id, close::NORMAL, "");
                    self.busy += 1;
                }
                _ => {}
            }
        }
        self.prepare_publisher()
    }

    /// Returns the tally of a step that has just ended.
    fn advance(&mut self) -> Result<Option<Tally>, Error> {
        let Some(step) = self.step.filter(|step| *step != Step::Quit) else { return Ok(None) };
        let (count, since) = self.last_progress;
        if self.tally.count > count {
            self.plan.progress.fetch_add(self.tally.count - count, Ordering::SeqCst);
            self.last_progress = (self.tally.count, Instant::now());
        } else if step != Step::Close && since.elapsed() > self.plan.timeout {
            self.check_for_stall()?;
        }
        let has_more = match step {
            Step::Open { total, .. } => self.dial_up_to(total, self.plan.handshakes_per_thread)?,
            Step::Reconnect { .. } => self.dial_up_to(self.plan.connections, u32::MAX)?,
            Step::Echo(pace) => self.keep_schedule(|this, id, now| this.ask(id, pace.frames, now)),
            Step::Probe | Step::Publish(_) => self.relay(step)?,
            Step::Close | Step::Quit => false,
        };
        if has_more || self.busy > 0 {
            return Ok(None);
        }
        if let Step::Reconnect { .. } = step {
            self.ids.clear();
        }
        (self.step, self.tally.cpu) = (None, thread_cpu() - self.cpu_at_start);
        Ok(Some(std::mem::replace(&mut self.tally, Tally::new())))
    }

    /// Returns whether there are more to dial.
    fn dial_up_to(&mut self, total: u32, at_once: u32) -> Result<bool, Error> {
        loop {
            let number = self.number_at(self.ids.len());
            if number >= total || self.busy >= at_once {
                return Ok(number < total);
            }
            self.ids.push(self.plan.dialer.dial(&mut self.connections, number, Peer::new(number, 0))?);
            self.busy += 1;
        }
    }

    /// Makes the writes that are due, and returns whether more will be.
    fn keep_schedule(&mut self, write: impl Fn(&mut Self, Id, Instant)) -> bool {
        let now = Instant::now();
        for _ in 0..WRITES_PER_TURN_MAX {
            let Some((id, due)) = self.next_scheduled().filter(|(_, due)| *due <= now) else { break };
            self.tally.delays_ns += (now - due).as_nanos() as u64;
            self.writes_made += 1;
            write(self, id, now);
        }
        self.next_scheduled().is_some()
    }

    /// Encodes the frames of one write in place, as sending them one by one would not keep up with a fast server.
    fn write(&mut self, id: Id, stream: u32, first: u64, frames: u32) {
        let (room, sequences) = (self.messages.room_for(frames), first..first + u64::from(frames));
        // A connection that takes no more is about to be reported as closed.
        _ = self.connections.send_framed(id, room, |out| self.messages.encode(stream, sequences, out));
    }

    /// Checks the message, and those of its write that follow at once. Returns the write's round if that was all of it.
    #[inline]
    fn receive(&mut self, id: Id, kind: Kind, stream: u32, frames: u32) -> Result<Option<u64>, Mismatch> {
        let Peer { received, frames_answered, round, .. } = *self.peer(id);
        self.messages.check(stream, received, kind, self.connections.payload())?;
        let (awaited, mut count) = (frames - frames_answered, 1);
        if awaited > 1 {
            // Comparing the bytes with the expected frames is quicker than decoding them.
            let sequences = received + 1..received + u64::from(awaited);
            let (more, length) = self.messages.count_right(stream, sequences, self.connections.undecoded());
            self.connections.skip_undecoded(length);
            count += more;
        }
        self.tally.count += u64::from(count);
        let (peer, is_complete) = (self.peer(id), count == awaited);
        peer.received += u64::from(count);
        peer.frames_answered = if is_complete { 0 } else { frames_answered + count };
        peer.round += u64::from(is_complete);
        Ok(is_complete.then_some(round))
    }

    /// The limit also bounds what piles up in the client while a server falls behind.
    fn note_scheduled_latency(&mut self, latency: Duration) -> Result<(), Error> {
        self.tally.latencies_ns += latency.as_nanos() as u64;
        if latency > self.plan.timeout { Err(Error::Behind { timeout: self.plan.timeout }) } else { Ok(()) }
    }

    fn note_opened(&mut self, id: Id) {
        self.peer(id).is_open = true;
        if matches!(self.step, Some(Step::Open { greet: true, .. } | Step::Reconnect { .. })) {
            self.ask(id, 1, Instant::now());
        } else if !self.is_publisher(id) {
            self.subscribe(id);
            self.tally.count += 1;
        }
        self.busy -= 1;
    }

    fn note_closed(&mut self, id: Id, cause: Box<Cause>) -> Result<(), Error> {
        let Peer { number: connection, is_open, is_served, received, .. } = *self.peer(id);
        let is_again = match self.step {
            Some(Step::Close | Step::Quit) => false,
            Some(Step::Reconnect { until }) if is_served => Instant::now() < until,
            _ if self.is_publisher(id) => return Err(Error::Publisher { cause }),
            _ if !is_open => return Err(Error::NotOpened { connection, cause }),
            _ => {
                let what = if self.plan.relay.is_some() { "deliveries" } else { "echoes" };
                return Err(Error::Ended { connection, received, what, cause });
            }
        };
        // Both close frames have passed. A FIN of ours would leave a socket in TIME_WAIT.
        self.connections.abort(id);
        if is_again {
            self.plan.dialer.dial(&mut self.connections, connection, Peer::new(connection, received))?;
        } else {
            self.busy = self.busy.saturating_sub(1);
        }
        Ok(())
    }

    #[inline]
    fn peer(&mut self, id: Id) -> &mut Peer {
        self.connections.data_mut(id).expect("an id is good until its connection has been reported closed")
    }
}

fn thread_cpu() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().expect("CPU time is not negative")
}
