//! All the connections of one thread, from the first byte to the last.
//!
//! The owner pulls: it calls [`Connections::next_event`] until that returns `None`, then [`Connections::poll`], and
//! so on. Frames are decoded only as they are asked for, so pongs, closes and pauses keep their place among the
//! owner's replies. Sends only queue, and go out together, one write per connection.

// The state. These files know nothing of `Connections`.
mod budget;
mod cause;
mod date;
mod event;
mod input;
mod output;
mod random;
mod run;
mod state;
mod traffic;
mod upload;

// The operations, each a part of `impl Connections`.
mod closing;
mod counting;
mod deadlines;
mod event_streams;
mod fan_out;
mod opening;
mod proxying;
mod rationing;
mod reading;
mod serving;
mod writing;

use std::collections::{HashSet, VecDeque};
use std::io;
use std::time::{Duration, Instant};

pub use self::budget::Budget;
use self::budget::Ledger;
pub use self::cause::Cause;
use self::cause::Ending;
use self::date::Date;
pub use self::event::{Event, Gone};
use self::input::Input;
pub use self::opening::Parcel;
use self::output::Output;
pub use self::run::Recipients;
use self::run::Run;
pub use self::state::Rules;
use self::state::{BufferPool, Connection, Phase};
pub use self::traffic::Traffic;
pub use self::upload::Upload;
use crate::reactor::{Reactor, Ready};
use crate::slots::Slots;
use crate::timers::{Clock, Timers};
use crate::{Backend, Id, Waker};

type OnDiscard<T> = Box<dyn Fn(&T, usize, &Cause)>;

/// `T` is the owner's data for each connection. It is dropped with the socket.
pub struct Connections<T> {
    slots: Slots<Connection<T>>,
    reactor: Box<dyn Reactor>,
    input: Input,
    output: Output,
    /// Broadcasts that have yet to be copied. No connection is in two.
    runs: Vec<Run>,
    /// Those that are owed an [`Event::Writable`].
    drained: VecDeque<Id>,
    /// Those that are owed an [`Event::BacklogOverBudget`].
    over_budget: Vec<Id>,
    pool: BufferPool,
    ledger: Ledger,
    clock: Clock,
    date: Date,
    timers: Timers,
    /// Connections that have ended, of which the owner has yet to hear.
    endings: VecDeque<(Ending, Cause)>,
    /// The one that it is hearing of now.
    reported: Option<Ending>,
    on_discard: OnDiscard<T>,
    /// Lines of headers for each refusal.
    refusal_fields: Vec<u8>,
    /// Connections that were paused, and may have input left from before.
    resumed: VecDeque<Id>,
    lingering: usize,
    turn_is_over: bool,
    traffic: Traffic,
    /// The slots whose last write has left output behind.
    backed_up: HashSet<u32>,
}

impl<T> Connections<T> {
    /// Must be made on the thread that uses it.
    pub fn new(backend: Backend, waker: &Waker) -> io::Result<Self> {
        backend.open(waker).map(Self::on)
    }

    pub fn on(reactor: Box<dyn Reactor>) -> Self {
        Self {
            slots: Slots::new(),
            clock: Clock::new(reactor.now()),
            reactor,
            input: Input::default(),
            output: Output::default(),
            runs: Vec::new(),
            drained: VecDeque::new(),
            over_budget: Vec::new(),
            pool: BufferPool::default(),
            ledger: Ledger::default(),
            date: Date::default(),
            timers: Timers::default(),
            endings: VecDeque::new(),
            reported: None,
            on_discard: Box::new(|_, _, _| {}),
            refusal_fields: Vec::new(),
            resumed: VecDeque::new(),
            lingering: 0,
            turn_is_over: true,
            traffic: Traffic::default(),
            backed_up: HashSet::new(),
        }
    }

    /// Before the first connection. Keeps its ids apart from those of a predecessor that got this far.
    pub fn count_generations_from(&mut self, generation: u16) {
        self.slots.base_generation = generation;
    }

    /// `None` asks for a call of [`Self::poll`].
    #[inline(always)]
    pub fn next_event(&mut self) -> Option<Event> {
        if self.output.has_waited_long(&*self.reactor) {
            return None;
        }
        match self.next_whole_message() {
            Some((id, kind)) => Some(Event::Message(id, kind)),
            None => self.next_other_event(),
        }
    }

    #[inline(never)]
    fn next_other_event(&mut self) -> Option<Event> {
        if let Some(ending) = self.reported.take() {
            self.say_goodbye(ending);
        }
        loop {
            if let Some(event) = self.decode_input() {
                return Some(event);
            }
            if let Some((ending, cause)) = self.endings.pop_front() {
                self.reported = Some(ending);
                return Some(Event::Closed(self.slots.id(ending.slot), Box::new(cause)));
            }
            if let Some(id) = self.drained.pop_front() {
                return Some(Event::Writable(id));
            }
            if let Some(id) = self.over_budget.pop() {
                return Some(Event::BacklogOverBudget(id));
            }
            if self.output.is_batch_full() {
                return None;
            }
            match self.reactor.next() {
                Some(Ready::Readable(slot)) => {
                    self.read(slot);
                    if let Some((id, kind)) = self.next_whole_message() {
                        return Some(Event::Message(id, kind));
                    }
                }
                Some(Ready::Writable(slot)) => self.unblock(slot),
                Some(Ready::Woken) => return Some(Event::Woken),
                Some(Ready::Watched(mark)) => return Some(Event::Watched(mark)),
                None if self.resume_next() => {}
                // Deadlines come last, so that whatever the peers have sent counts first.
                None => match self.timers.pop_due(self.clock.now_ms()) {
                    Some(slot) => self.meet_deadline(slot),
                    None => break,
                },
            }
        }
        self.turn_is_over = true;
        None
    }

    /// Sends what is queued. If the turn has no events left, also waits for new ones, for `patience` at most.
    /// Returns about how many came.
    pub fn poll(&mut self, patience: Option<Duration>) -> io::Result<usize> {
        self.flush();
        if !std::mem::take(&mut self.turn_is_over) {
            return Ok(0);
        }
        self.clock.count_work(self.reactor.now());
        let deadline =
            self.timers.first_ms().map(|ms| Duration::from_millis(ms.saturating_sub(self.clock.now_ms())));
        let has_events = !(self.endings.is_empty()
            && self.resumed.is_empty()
            && self.drained.is_empty()
            && self.over_budget.is_empty());
        // The owner's timers may have caused events after the turn, and a tick may have come amid those.
        let is_amid_events = self.reported.is_some() || self.input.is_taken_up();
        let has_work = self.output.is_pending() || has_events || is_amid_events;
        let timeout =
            if has_work { Some(Duration::ZERO) } else { deadline.into_iter().chain(patience).min() };
        self.reactor.wait(timeout)?;
        self.clock.count_wait(self.reactor.now());
        self.output.start_batch(&*self.reactor);
        self.input.resumptions_left = self.resumed.len();
        Ok(self.backlog())
    }

    /// By the clock of all timeouts.
    #[inline]
    pub fn now(&self) -> Instant {
        self.reactor.now()
    }

    /// When the last wait ended. Unlike [`Self::now`], it reads no clock.
    #[inline]
    pub fn turn_began(&self) -> Instant {
        self.clock.read_at()
    }

    /// About how many events the turn has left.
    pub fn backlog(&self) -> usize {
        self.reactor.backlog()
    }

    /// Whether [`Self::next_event`] has given all that the last wait brought.
    pub fn is_turn_over(&self) -> bool {
        self.turn_is_over
    }

    /// Whether what is sent to a connection can still arrive.
    #[inline]
    pub fn is_open(&self, id: Id) -> bool {
        self.slots.get(id).is_some_and(|connection| connection.phase == Phase::Open)
    }

    /// Whether it has nothing left to do but end.
    pub fn is_closing(&self, id: Id) -> bool {
        self.slots.get(id).is_some_and(|connection| connection.phase > Phase::Open)
    }

    /// Keeps other connections out of its slot until [`Self::unpin`], for an owner whose own tables go by slot.
    pub fn pin(&mut self, id: Id) {
        self.slots.pin(id);
    }

    pub fn unpin(&mut self, id: Id) {
        self.slots.unpin(id);
    }

    pub fn data(&self, id: Id) -> Option<&T> {
        self.slots.get(id).map(|connection| &connection.data)
    }

    #[inline]
    pub fn data_mut(&mut self, id: Id) -> Option<&mut T> {
        self.slots.get_mut(id).map(|connection| &mut connection.data)
    }

    pub fn ids(&self) -> Vec<Id> {
        self.slots.ids().collect()
    }

    /// Asks for [`Event::Watched`]. The descriptor must stay open as long as this waits.
    pub fn watch(&mut self, descriptor: std::os::fd::BorrowedFd, mark: u8) -> io::Result<()> {
        self.reactor.watch(descriptor, mark)
    }

    /// How many hold buffers. It looks at each, so it is for tests.
    pub fn busy(&self) -> usize {
        self.slots.ids().filter(|id| self.slots[id.slot()].buffers.is_some()).count()
    }

    /// Whether every connection has been reported closed and has sent its last byte.
    pub fn is_finished(&self) -> bool {
        self.unfinished() == 0
    }

    pub fn unfinished(&self) -> usize {
        self.slots.len() - self.lingering
    }
}
