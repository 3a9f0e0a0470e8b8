//! The calls that Lua waits for. Each has a ticket until its answer is given, or it is cancelled.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use lapps_lua::app::{Answer, Event, EventKind, Reason, Ticket, Work, WorkResult};
use lapps_net::{Mailbox, Waker};
use lapps_outbound::local::{Call, Executor};
use lapps_outbound::side::{self, Task};

use super::step::Step;

/// Lua reads a ticket as a signed number.
const TICKET_MAX: Ticket = i32::MAX as Ticket;

/// The mark of [`Answers::database_events`] among the descriptors that the worker watches.
pub const WATCHED: u8 = 0;

pub struct Answers {
    last_ticket: Ticket,
    /// With the version that waits.
    awaited: HashMap<Ticket, (u32, Running)>,
    databases: Executor<(Ticket, WorkResult)>,
    results: Results<WorkResult>,
    /// That of the last event, until its handler takes it.
    given: Option<(Ticket, Answer)>,
}

/// Dropping it cancels the work.
#[derive(Default)]
struct Running {
    _on_side: Option<Task>,
    _here: Option<Call>,
}

/// What work on the side thread has come to, on its way to one part of the worker.
pub struct Results<T> {
    mailbox: Arc<Mailbox<(Ticket, T)>>,
    arrived: VecDeque<(Ticket, T)>,
}

impl Answers {
    pub fn new(waker: &Waker) -> io::Result<Self> {
        let (results, waker) = (Results::new(waker), waker.clone());
        let databases = Executor::new(move || waker.wake())?;
        Ok(Self { last_ticket: 0, awaited: HashMap::new(), databases, results, given: None })
    }

    /// For an answer that the worker itself will give.
    pub fn issue(&mut self, version: u32) -> Ticket {
        let ticket = self.next_ticket();
        self.awaited.insert(ticket, (version, Running::default()));
        ticket
    }

    pub fn call_database(&mut self, version: u32, work: Work) -> Ticket {
        let ticket = self.next_ticket();
        let call = self.databases.start(async move { (ticket, work.await) });
        self.awaited.insert(ticket, (version, Running { _here: Some(call), _on_side: None }));
        ticket
    }

    /// For a script's call on the side thread.
    pub fn call(&mut self, version: u32, work: Work) -> Ticket {
        self.start_for(version, self.results.mailbox.clone(), work)
    }

    /// For work on the side thread whose result another part must finish.
    pub fn start<T: Send + 'static>(
        &mut self,
        version: u32,
        results: &Results<T>,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Ticket {
        self.start_for(version, results.mailbox.clone(), work)
    }

    /// When it has become readable, [`Self::note_database_events`] is due.
    pub fn database_events(&self) -> BorrowedFd<'_> {
        self.databases.as_fd()
    }

    pub fn note_database_events(&mut self) {
        self.databases.note_events();
    }

    #[inline]
    pub fn has_database_work(&self) -> bool {
        self.databases.has_work()
    }

    pub fn step_databases(&mut self) -> Option<Step> {
        let (ticket, result) = self.databases.step()?;
        self.give(ticket, result.map_err(Reason::Text))
    }

    /// The version that still waits for this ticket.
    pub fn waiter(&self, ticket: Ticket) -> Option<u32> {
        self.awaited.get(&ticket).map(|(version, _)| *version)
    }

    pub fn are_awaited(&self) -> bool {
        !self.awaited.is_empty()
    }

    /// For a ticket of [`Self::issue`]. Its answer is given in a later step.
    pub fn resolve(&mut self, ticket: Ticket, result: WorkResult) {
        self.results.arrived.push_back((ticket, result));
    }

    pub fn cancel(&mut self, ticket: Ticket) {
        self.awaited.remove(&ticket);
    }

    pub fn cancel_all_of(&mut self, version: u32) {
        self.awaited.retain(|_, (waiter, _)| *waiter != version);
    }

    pub fn collect(&mut self) {
        self.results.collect();
    }

    #[inline]
    pub fn has_work(&self) -> bool {
        !self.results.is_empty()
    }

    pub fn step(&mut self) -> Option<Step> {
        let (ticket, result) = self.results.pop()?;
        self.give(ticket, result.map_err(Reason::Text))
    }

    /// The step must be the next that runs. There is none if the call was cancelled.
    pub fn give(&mut self, ticket: Ticket, answer: Answer) -> Option<Step> {
        let (version, _) = self.awaited.remove(&ticket)?;
        self.given = Some((ticket, answer));
        Some(Step::event(version, Event { route: ticket, ..EventKind::Answer.into() }))
    }

    pub fn take(&mut self, ticket: Ticket) -> Option<Answer> {
        self.given.take_if(|(given, _)| *given == ticket).map(|(_, answer)| answer)
    }

    fn start_for<T: Send + 'static>(
        &mut self,
        version: u32,
        mailbox: Arc<Mailbox<(Ticket, T)>>,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Ticket {
        let ticket = self.next_ticket();
        let task = side::spawn(async move { mailbox.post([(ticket, work.await)]) });
        self.awaited.insert(ticket, (version, Running { _on_side: Some(task), _here: None }));
        ticket
    }

    fn next_ticket(&mut self) -> Ticket {
        // A call may outlast two billion others.
        self.last_ticket = self.last_ticket % TICKET_MAX + 1;
        while self.awaited.contains_key(&self.last_ticket) {
            self.last_ticket = self.last_ticket % TICKET_MAX + 1;
        }
        self.last_ticket
    }
}

impl<T> Results<T> {
    pub fn new(waker: &Waker) -> Self {
        Self { mailbox: Arc::new(Mailbox::waking(waker.clone())), arrived: VecDeque::new() }
    }

    pub fn mailbox(&self) -> Arc<Mailbox<(Ticket, T)>> {
        self.mailbox.clone()
    }

    pub fn collect(&mut self) {
        self.arrived.extend(self.mailbox.take());
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.arrived.is_empty()
    }

    pub fn pop(&mut self) -> Option<(Ticket, T)> {
        self.arrived.pop_front()
    }
}
