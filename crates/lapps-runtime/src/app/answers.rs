//! The calls that Lua waits for. Each has a ticket until its answer is given, or it is cancelled.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use lapps_lua::app::{Answer, Event, EventKind, Reason, Ticket, Work, WorkResult};
use lapps_net::{Mailbox, Waker};
use lapps_outbound::side::{self, Task};

use super::step::Step;
use crate::process::Platform;

/// Lua reads a ticket as a signed number.
const TICKET_MAX: Ticket = i32::MAX as Ticket;

pub struct Answers {
    last_ticket: Ticket,
    /// With the version that waits, and the work on the side thread if there is some.
    awaited: HashMap<Ticket, (u32, Option<Task>)>,
    results: Results<WorkResult>,
    /// That of the last event, until its handler takes it.
    given: Option<(Ticket, Answer)>,
}

/// What work on the side thread has come to, on its way to one part of the worker.
pub struct Results<T> {
    mailbox: Arc<Mailbox<(Ticket, T)>>,
    arrived: VecDeque<(Ticket, T)>,
}

impl Answers {
    pub fn new(waker: &Waker) -> Self {
        Self { last_ticket: 0, awaited: HashMap::new(), results: Results::new(waker), given: None }
    }

    /// For an answer that the worker itself will give.
    pub fn issue(&mut self, version: u32) -> Ticket {
        self.issue_with(version, |_| None)
    }

    /// For a script's call to another server.
    pub fn call(&mut self, version: u32, work: Work, platform: &dyn Platform) -> Ticket {
        let mailbox = self.results.mailbox.clone();
        self.issue_with(version, |ticket| {
            platform.call(work, Box::new(move |it| mailbox.post([(ticket, it)])))
        })
    }

    /// For work whose result another part must finish.
    pub fn start<T: Send + 'static>(
        &mut self,
        version: u32,
        results: &Results<T>,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Ticket {
        let mailbox = results.mailbox.clone();
        self.issue_with(version, |ticket| {
            Some(side::spawn(async move { mailbox.post([(ticket, work.await)]) }))
        })
    }

    /// The version that still waits for this ticket.
    pub fn waiter(&self, ticket: Ticket) -> Option<u32> {
        self.awaited.get(&ticket).map(|(version, _)| *version)
    }

    pub fn are_awaited(&self) -> bool {
        !self.awaited.is_empty()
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

    fn issue_with(&mut self, version: u32, start: impl FnOnce(Ticket) -> Option<Task>) -> Ticket {
        // A call may outlast two billion others.
        self.last_ticket = self.last_ticket % TICKET_MAX + 1;
        while self.awaited.contains_key(&self.last_ticket) {
            self.last_ticket = self.last_ticket % TICKET_MAX + 1;
        }
        self.awaited.insert(self.last_ticket, (version, start(self.last_ticket)));
        self.last_ticket
    }
}

impl<T> Results<T> {
    pub fn new(waker: &Waker) -> Self {
        Self { mailbox: Arc::new(Mailbox::waking(waker.clone())), arrived: VecDeque::new() }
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
