//! The versions of the code on one worker: the current one, one that may be loading, and those on their way out.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use lapps_lua::app::{Declaration, Event, EventKind};
use lapps_lua::{Failure, Fault};
use lapps_net::{Mailbox, Rules, Waker};
use lapps_rooms::Kind;
use tracing::warn;

use super::application::Application;
use super::code::Code;
use super::reload::{Order, Round};
use super::step::Step;
use crate::process::{Process, socket_rules};
use crate::site::{Route, Site};

pub struct Versions {
    all: Vec<Version>,
    last_number: u32,
    /// The version that takes new work, or 0, and its routes.
    current: (u32, Rc<Site>),
    /// They come before any other work. A reload makes a handful.
    steps: VecDeque<Step>,
    mailbox: Arc<Mailbox<Order>>,
    orders: VecDeque<Order>,
    /// The worker stops, and takes no more orders.
    is_ending: bool,
    application: Arc<Application>,
    process: &'static Process,
    /// The defaults of WebSocket routes.
    socket_rules: Rules,
}

struct Version {
    number: u32,
    site: Rc<Site>,
    life: Life,
    code: Arc<Code>,
    /// It loads from `code`, and not from the files.
    is_recovered: bool,
    /// Handlers that wait.
    jobs: usize,
    sockets: usize,
    kinds: Vec<Kind>,
    /// It is no longer the current one, and rooms have yet to move.
    has_rooms: bool,
    alarm: Option<Instant>,
}

enum Life {
    /// Until then at most. The first version has no round.
    Loading(Instant, Option<Arc<Round>>),
    /// Waits for the other workers.
    Loaded,
    Current,
    /// Its handlers may go on until then.
    Retiring(Instant),
    /// Its handlers have been cut off. It stays to hand over its sockets and rooms.
    Expired,
}

/// What the other parts of the worker must follow.
pub enum Change {
    /// There is a new current version, in place of this one.
    Committed(u32),
    Expired(u32),
}

impl Versions {
    pub fn new(
        application: Arc<Application>,
        process: &'static Process,
        waker: &Waker,
        now: Instant,
    ) -> Self {
        let mut versions = Self {
            all: Vec::new(),
            last_number: 0,
            current: Default::default(),
            steps: VecDeque::new(),
            mailbox: Arc::new(Mailbox::waking(waker.clone())),
            orders: VecDeque::new(),
            is_ending: false,
            socket_rules: socket_rules(&application.settings().endpoint, &process.settings),
            application,
            process,
        };
        versions.begin_loading(None, now);
        versions
    }

    /// Once the first version has loaded.
    pub fn join_reloads(&self) {
        self.application.reloads().add_worker(self.mailbox.clone());
    }

    #[inline]
    pub fn current(&self) -> u32 {
        self.current.0
    }

    #[inline]
    pub fn current_site(&self) -> &Rc<Site> {
        &self.current.1
    }

    pub fn site(&self, number: u32) -> Option<&Rc<Site>> {
        self.find(number).map(|version| &version.site)
    }

    pub fn has(&self, number: u32) -> bool {
        self.find(number).is_some()
    }

    pub fn numbers(&self) -> impl Iterator<Item = u32> {
        self.all.iter().map(|version| version.number)
    }

    #[inline(always)]
    pub fn has_steps(&self) -> bool {
        !self.steps.is_empty()
    }

    pub fn next_step(&mut self) -> Option<Step> {
        self.steps.pop_front()
    }

    pub fn collect_orders(&mut self) {
        self.orders.extend(self.mailbox.take().into_iter().filter(|_| !self.is_ending));
    }

    /// Whether [`Self::tend`] may find something to do.
    #[inline]
    pub fn need_tending(&self) -> bool {
        !self.orders.is_empty() || self.all.iter().any(|it| !matches!(it.life, Life::Current))
    }

    /// Follows one order or meets one deadline. Gives `None` when there is nothing more.
    pub fn tend(&mut self, now: Instant) -> Option<Option<Change>> {
        match self.orders.pop_front() {
            Some(Order::Load(round)) => self.begin_loading(Some(round), now),
            Some(Order::StartTasks(place, count)) => {
                let event = Event { route: place as u32, code: count as u16, ..EventKind::StartTasks.into() };
                self.steps.push_back(Step::event(self.current(), event))
            }
            Some(Order::Settle(round, commits)) => {
                let old = self.current();
                self.settle(commits, now);
                round.count_settled(self.process);
                return Some(commits.then_some(Change::Committed(old)));
            }
            None => return self.meet_deadline(now).or_else(|| self.drop_finished().map(|()| None)),
        }
        Some(None)
    }

    /// When [`Self::tend`] or [`Self::ring_alarm`] has work next.
    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let deadlines = self.all.iter().flat_map(|it| [it.ringing_time(), it.deadline()]).flatten();
        let is_due = !self.orders.is_empty() || self.all.iter().any(Version::is_finished);
        deadlines.chain(is_due.then_some(now)).min()
    }

    #[inline]
    pub fn has_alarm(&self) -> bool {
        self.all.iter().any(|version| version.alarm.is_some())
    }

    /// The first alarm that was due at `cutoff`.
    pub fn ring_alarm(&mut self, cutoff: Instant) -> Option<Step> {
        let due = self.all.iter_mut().filter(|it| it.ringing_time().is_some_and(|time| time <= cutoff));
        let version = due.min_by_key(|it| it.alarm)?;
        version.alarm = None;
        Some(Step::event(version.number, EventKind::Alarm))
    }

    pub fn set_alarm(&mut self, number: u32, time: Option<Instant>) {
        self.change(number, |version| version.alarm = time);
    }

    pub fn count_job(&mut self, number: u32, change: isize) {
        self.change(number, |version| version.jobs = version.jobs.saturating_add_signed(change));
    }

    pub fn count_socket(&mut self, number: u32, change: isize) {
        self.change(number, |version| version.sockets = version.sockets.saturating_add_signed(change));
    }

    pub fn socket_count(&self) -> usize {
        self.all.iter().map(|version| version.sockets).sum()
    }

    /// Gives the route, and its number.
    pub fn declare(&mut self, number: u32, declaration: Declaration) -> Result<(u32, &Route), String> {
        let (rules, application) = (self.socket_rules.clone(), self.application.clone());
        let site = self.loading_site(number)?;
        let route =
            site.declare(declaration, &rules, &application.settings().script, application.limiters())?;
        Ok((route, site.route(route)))
    }

    pub fn loading_site(&mut self, number: u32) -> Result<&mut Site, String> {
        let version = self.all.iter_mut().find(|it| it.number == number);
        Ok(version.and_then(|it| Rc::get_mut(&mut it.site)).ok_or("the application has loaded")?)
    }

    pub fn add_kind(&mut self, number: u32, kind: Kind) {
        self.change(number, |version| version.kinds.push(kind));
    }

    pub fn current_kinds(&self) -> &[Kind] {
        self.find(self.current()).map_or(&[], |version| &version.kinds)
    }

    pub fn set_has_rooms(&mut self, number: u32, has_rooms: bool) {
        self.change(number, |version| version.has_rooms = has_rooms);
    }

    pub fn keep_code(&self, number: u32, name: &[u8], code: &[u8]) {
        self.find(number).into_iter().for_each(|version| version.code.keep(name, code));
    }

    pub fn recovered_code(&self, number: u32, name: &[u8]) -> Option<Arc<[u8]>> {
        self.find(number).filter(|version| version.is_recovered)?.code.get(name)
    }

    pub fn is_loading(&self, number: u32) -> bool {
        self.find(number).is_some_and(|version| matches!(version.life, Life::Loading(..)))
    }

    pub fn end_loading(&mut self, number: u32, failure: Option<Failure>, now: Instant) {
        let Some(version) = self.all.iter_mut().find(|it| it.number == number) else { return };
        let Life::Loading(_, round) = &mut version.life else { return };
        let round = round.take();
        version.life = Life::Loaded;
        match round {
            Some(round) => round.count_loaded(failure),
            None => {
                self.settle(failure.is_none(), now);
                self.steps.push_back(Step::Started(failure.map(Box::new)));
            }
        }
    }

    /// For a version whose state has failed outside any handler.
    pub fn abandon(&mut self, number: u32) {
        self.all.retain(|version| version.number != number);
        self.steps.push_front(Step::Drop(number));
        if number == self.current() {
            self.current = Default::default();
            self.application.reloads().recover();
        }
    }

    /// At a stop: ends the timers, tasks and streams of the versions that serve.
    pub fn end(&mut self) {
        (self.is_ending, self.orders) = (true, VecDeque::new());
        let stops =
            Vec::from_iter(self.serving().map(|version| Step::event(version.number, EventKind::Stop)));
        self.steps.extend(stops);
    }

    /// The handlers and jobs that wait, in the versions that serve.
    pub fn job_count(&self) -> usize {
        self.serving().map(|version| version.jobs).sum()
    }

    /// Whether any job may run before `deadline`. Unless jobs wait for something `external`, only a timer wakes one.
    pub fn may_run_before(&self, deadline: Instant, external: bool) -> bool {
        let may_run = |it: &Version| external && it.jobs > 0 || it.alarm.is_some_and(|time| time < deadline);
        !self.steps.is_empty() || self.serving().any(may_run)
    }

    fn serving(&self) -> impl Iterator<Item = &Version> {
        self.all.iter().filter(|version| matches!(version.life, Life::Current | Life::Retiring(_)))
    }

    fn find(&self, number: u32) -> Option<&Version> {
        self.all.iter().find(|version| version.number == number)
    }

    fn change(&mut self, number: u32, change: impl FnOnce(&mut Version)) {
        self.all.iter_mut().find(|version| version.number == number).map(change);
    }

    fn begin_loading(&mut self, round: Option<Arc<Round>>, now: Instant) {
        self.last_number += 1;
        let (number, deadline) = (self.last_number, now + self.process.settings.reload_timeout);
        self.all.push(Version {
            number,
            site: Rc::default(),
            code: round
                .as_ref()
                .map_or_else(|| self.application.reloads().running_code(), |it| it.code.clone()),
            is_recovered: round.as_ref().is_some_and(|round| round.is_recovery),
            life: Life::Loading(deadline, round),
            jobs: 0,
            sockets: 0,
            kinds: Vec::new(),
            has_rooms: false,
            alarm: None,
        });
        self.steps.extend([Step::Create(number), Step::event(number, EventKind::Load)]);
    }

    /// Makes the version that has loaded the current one, or drops it.
    fn settle(&mut self, commits: bool, now: Instant) {
        let Some(place) = self.all.iter().position(|it| matches!(it.life, Life::Loaded)) else { return };
        if !commits {
            return self.steps.push_back(Step::Drop(self.all.remove(place).number));
        }
        let (old, deadline) = (self.current(), now + self.process.settings.reload_timeout);
        if self.has(old) {
            self.change(old, |version| version.life = Life::Retiring(deadline));
            self.steps.push_back(Step::event(old, EventKind::Retire));
        }
        let version = &mut self.all[place];
        (version.life, self.current) = (Life::Current, (version.number, version.site.clone()));
    }

    fn meet_deadline(&mut self, now: Instant) -> Option<Option<Change>> {
        let version = self.all.iter_mut().find(|it| it.deadline().is_some_and(|time| time <= now))?;
        let (number, settings) = (version.number, self.application.settings());
        let seconds = self.process.settings.reload_timeout.as_secs_f64();
        if let Life::Loading(..) = version.life {
            let message = format!("it was still waiting after {seconds} s (`reload_timeout`)");
            let file = Some(settings.script.file.clone());
            let failure = Failure { fault: Fault::Raised, message, file, line: None, traceback: None };
            self.end_loading(number, Some(failure), now);
            return Some(None);
        }
        version.life = Life::Expired;
        if let (jobs @ 1.., name) = (version.jobs, &settings.name) {
            warn!(
                "handlers of `{name}` were still waiting {seconds} s after a reload, and are ended: {jobs}"
            );
        }
        Some(Some(Change::Expired(number)))
    }

    fn drop_finished(&mut self) -> Option<()> {
        let place = self.all.iter().position(Version::is_finished)?;
        self.steps.push_back(Step::Drop(self.all.remove(place).number));
        Some(())
    }
}

impl Version {
    fn ringing_time(&self) -> Option<Instant> {
        self.alarm.filter(|_| !matches!(self.life, Life::Loaded | Life::Expired))
    }

    fn deadline(&self) -> Option<Instant> {
        if let Life::Loading(time, _) | Life::Retiring(time) = self.life { Some(time) } else { None }
    }

    fn is_finished(&self) -> bool {
        match self.life {
            _ if self.has_rooms => false,
            Life::Retiring(_) => self.sockets == 0 && self.jobs == 0 && self.alarm.is_none(),
            Life::Expired => self.sockets == 0,
            _ => false,
        }
    }
}
