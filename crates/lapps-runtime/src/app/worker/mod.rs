//! Joins the parts of an application's worker, and runs the source of work that the scheduler names.
//!
//! The worker is pulled: Lua asks for its next event, and the loop runs until there is one. If that event is for
//! another state, or the step is the driver's, the running state is told to leave, and the step waits.

mod host;
mod turn;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use lapps_doc::{Text, Value};
use lapps_lua::Failure;
use lapps_lua::app::{Event, EventKind};
use lapps_net::{Event as NetEvent, Id};
use lapps_proto::close;

use super::answers::{self, Answers};
use super::application::Application;
use super::collector::{self, Collector};
use super::delivery::Subscribers;
use super::departed::Departed;
use super::exchanges::RequestId;
use super::listener::{self, Listener};
use super::requests::{Action, Requests, Upgrade};
use super::rooms::Rooms;
use super::scheduler::{Scheduler, Source};
use super::shutdown::Shutdown;
use super::sockets::Sockets;
use super::step::{Payload, Step};
use super::topics::{Progress, Topics};
use super::upstreams::Upstreams;
use super::versions::{Change, Versions};
use crate::error::{Cause, Error};
use crate::io::EventLoop;
use crate::process::meters::{Activity, Recorder, Role, RouteId};
use crate::process::{Link, Mail, Namespace, Process, Stop};

pub struct Worker {
    io: EventLoop,
    scheduler: Scheduler,
    listener: Listener,
    versions: Versions,
    requests: Requests,
    sockets: Sockets,
    upstreams: Upstreams,
    topics: Topics,
    rooms: Rooms,
    answers: Answers,
    departed: Departed,
    collector: Collector,
    shutdown: Option<Shutdown>,
    /// They wait for the end of a turn, as mail is also read inside handlers.
    orders: VecDeque<Order>,
    entered: Entered,
    application: Arc<Application>,
    namespace: Arc<Namespace>,
    /// Where the clock of Lua's timers starts.
    origin: Instant,
}

enum Order {
    Shed(f64),
    StopListening,
    Stop(Stop),
    /// For a stream that has begun during the stop.
    BreakOff(RequestId),
}

/// The state that the thread is in, and the event that it was last given.
#[derive(Default)]
struct Entered {
    version: u32,
    /// The event's own bytes. Without them, the connections have its payload.
    payload: Option<Payload>,
    /// The event was a message straight from the wire, so the next may be one too.
    is_flowing: bool,
    /// The step for which the state has been told to leave.
    next: Option<Step>,
}

impl Worker {
    pub fn new(
        application: Arc<Application>,
        process: &'static Process,
        link: &'static Link,
        data: Option<PathBuf>,
    ) -> Result<Self, Box<Error>> {
        let (settings, waker) = (application.settings(), link.waker());
        let mut io = EventLoop::new(process, link, &settings.name, Role::Application)?;
        io.serve_http(settings.endpoint.idle_timeout, settings.is_alone);
        let answers = Answers::new(waker)
            .and_then(|it| io.connections.watch(it.database_events(), answers::WATCHED).map(|()| it));
        let answers = answers
            .map_err(|it| Error::new(&settings.name, Cause::NoReactor(process.platform.backend(), it)))?;
        let (namespace, now) = (process.namespace(&settings.name), io.now());
        Ok(Self {
            io,
            scheduler: Scheduler::new(now),
            listener: Listener::default(),
            versions: Versions::new(application.clone(), process, waker, now),
            requests: Requests::new(application.clone(), waker, (namespace.id_prefix, link.number())),
            sockets: Sockets::new(namespace.id_prefix, link.number()),
            upstreams: Upstreams::new(waker),
            topics: Topics::new(namespace.clone(), process, link),
            rooms: Rooms::new(namespace.rooms.clone(), application.id().0, link, data, now),
            answers,
            departed: Departed::default(),
            collector: Collector::new(settings.script.memory_limit, now),
            shutdown: None,
            orders: VecDeque::new(),
            entered: Entered::default(),
            application,
            namespace,
            origin: now,
        })
    }

    pub fn now(&self) -> Instant {
        self.io.now()
    }

    /// An event stays with the worker, for its state to take.
    pub fn next_for_driver(&mut self) -> Step {
        self.entered.version = 0;
        let step = self.entered.next.take().unwrap_or_else(|| self.next_step());
        if let Step::Event(version, ..)
        | Step::Create(version)
        | Step::Drop(version)
        | Step::Collect(version) = step
        {
            self.entered.version = version;
        }
        let Step::Event(version, event, _) = step else { return step };
        self.entered.next = Some(step);
        Step::event(version, event)
    }

    /// For an event whose state has gone.
    pub fn drop_event(&mut self) {
        self.entered.next = None;
    }

    /// Once the first version has loaded.
    pub fn begin_serving(&mut self) {
        self.versions.join_reloads();
        self.follow_code(0);
    }

    /// After a version has become the current one, in place of `old`.
    fn follow_code(&mut self, old: u32) {
        let fields = self.versions.current_site().fields.clone();
        self.io.connections.set_refusal_fields(&fields.unwrap_or_default());
        self.sockets.migrate_all();
        self.rooms.follow_code(&mut self.versions, old, self.io.now());
    }

    /// Once a version's state has been dropped.
    pub fn forget_version(&mut self, version: u32) {
        self.application.tasks().release(None, (self.io.link.number(), version));
        self.answers.cancel_all_of(version);
        for ticket in
            self.sockets.questions().tickets().into_iter().filter(|&it| self.answers.waiter(it).is_none())
        {
            self.sockets.end_question(ticket);
        }
        self.topics.end_feeds(Some(version));
        self.departed.end_all_of(version);
        self.upstreams.drop_all_of(&mut self.io.connections, version);
    }

    pub fn count_collection(&mut self, began: Instant, ends_cycle: bool) {
        if self.collector.count_step(began, self.now(), ends_cycle, lapps_lua::heap_bytes()) {
            self.io.process.platform.release_memory();
        }
    }

    /// The running state has failed outside any handler, for want of memory.
    pub fn abandon_running(&mut self, failure: Failure) {
        let version = self.entered.version;
        if self.versions.is_loading(version) {
            return self.versions.end_loading(version, Some(failure), self.now());
        }
        self.io
            .process
            .report(self.io.name(), Cause::Handler("a Lua state, which is dropped,".into(), failure));
        self.entered.next.take_if(|step| matches!(step, Step::Event(meant, ..) if *meant == version));
        self.requests.exchanges().fail_all(&mut self.io, 500, |exchange| exchange.version == version);
        for id in self.sockets.ids_of(version) {
            self.sockets.close(&mut self.io.connections, id, close::INTERNAL_ERROR, "");
            self.topics.forget(id, self.sockets.group(id));
            self.rooms.disconnect(&self.sockets, id, self.io.now());
            self.sockets.remove(&mut self.io.connections, &mut self.versions, id);
        }
        self.rooms.core.abandon(version);
        self.versions.abandon(version);
    }

    #[inline(always)]
    fn next_for_state(&mut self) -> Event {
        if self.entered.is_flowing
            && let Some((id, kind)) = self.io.connections.next_short_message()
        {
            if let Some(event) = self.sockets.pass_straight(id, kind, self.entered.version) {
                return event;
            }
            self.entered.next = self.take_network_event(NetEvent::Message(id, kind));
        }
        self.run_until_event()
    }

    #[inline(never)]
    fn run_until_event(&mut self) -> Event {
        self.io.recorder.iter_mut().for_each(Recorder::end_handler);
        self.collector.note_lua();
        (self.entered.payload, self.entered.is_flowing) = (None, false);
        // The first message of a read takes this way, and makes no step.
        if self.entered.next.is_none() && self.is_at_wire() {
            let event = self.io.connections.next_event();
            if let Some(NetEvent::Message(id, kind)) = event
                && let Some(event) = self.sockets.pass_straight(id, kind, self.entered.version)
            {
                self.entered.is_flowing = true;
                return self.note(event);
            }
            self.entered.next = self.after_network(event);
        }
        match self.entered.next.take().unwrap_or_else(|| self.next_step()) {
            Step::Event(version, event, payload) if version == self.entered.version => {
                self.entered.is_flowing = payload.is_none() && event.kind.is_message();
                self.entered.payload = payload;
                self.note(event)
            }
            other => {
                self.entered.next = Some(other);
                EventKind::Leave.into()
            }
        }
    }

    /// Whether the next step is the network's next event.
    #[inline(always)]
    fn is_at_wire(&self) -> bool {
        self.scheduler.is_at_network() && !self.sockets.has_urgent() && !self.versions.has_steps()
    }

    /// Tells the recorder of an event. The later messages of a burst do not come here: they have the same route.
    #[inline]
    fn note(&mut self, event: Event) -> Event {
        let Some(recorder) = &mut self.io.recorder else { return event };
        let route = route_id(self.entered.version, event.route);
        let (activity, route) = match event.kind {
            kind if kind.is_message() => (Activity::Message, route),
            EventKind::Request | EventKind::RequestHead => (Activity::Request, route),
            EventKind::Upgrade => (Activity::Auth, route),
            EventKind::Open => (Activity::Open, route),
            EventKind::Close => (Activity::Close, route),
            EventKind::Load => (Activity::Loading, RouteId::default()),
            _ => (Activity::Background, RouteId::default()),
        };
        recorder.note(activity, route);
        if matches!(activity, Activity::Message | Activity::Request) && recorder.begin_handler() {
            self.entered.is_flowing = false;
        }
        event
    }

    fn next_step(&mut self) -> Step {
        loop {
            let step = if self.is_at_wire() {
                let event = self.io.connections.next_event();
                self.after_network(event)
            } else if let Some(step) = self.versions.next_step() {
                Some(step)
            } else {
                let mut scheduler = self.scheduler;
                let source = scheduler.next(|source| self.has_work(source));
                self.scheduler = scheduler;
                match source {
                    Some(source) => self.step_source(source),
                    None => self.end_turn(),
                }
            };
            if let Some(step) = step {
                return step;
            }
        }
    }

    /// For timers and deadlines, whether there may be work.
    #[inline(always)]
    fn has_work(&self, source: Source) -> bool {
        match source {
            Source::Network => true,
            Source::Listener => self.listener.due().is_some_and(|time| time <= self.scheduler.turn_began()),
            Source::Versions => self.versions.need_tending(),
            Source::Databases => self.answers.has_database_work(),
            Source::Answers => self.answers.has_work(),
            Source::Upstreams => self.upstreams.has_work(),
            Source::Disk => self.requests.has_reads(),
            Source::Rooms => self.rooms.has_work(self.scheduler.turn_began()),
            Source::Sockets => self.sockets.has_ready(),
            Source::Topics => self.topics.has_work(),
            Source::Timers => self.versions.has_alarm(),
            Source::Crowds => self.topics.has_crowds(),
            Source::Collector => self.collector.has_work(self.scheduler.turn_began()),
        }
    }

    /// One step of a source, if its share allows it.
    fn step_source(&mut self, source: Source) -> Option<Step> {
        let now = self.now();
        let Some(share_began) = self.scheduler.claim_step(now) else {
            return (source == Source::Network).then(|| self.interrupt_network()).and(None);
        };
        // The network's own events end its batches.
        if source != Source::Network {
            self.io.connections.flush_if_due();
        }
        let to = &mut Subscribers { connections: &mut self.io.connections, sockets: &mut self.sockets };
        match source {
            Source::Network => {
                let step = self.sockets.step_urgent(&mut self.io.connections, &mut self.versions);
                step.inspect(|step| self.rooms.follow_socket(&self.sockets, step, now))
            }
            Source::Listener => {
                self.listener.step(&mut self.io);
                self.scheduler.end_share();
                None
            }
            Source::Versions => {
                match self.versions.tend(now) {
                    Some(Some(Change::Committed(old))) => self.follow_code(old),
                    Some(Some(Change::Expired(version))) => self.cut_version(version),
                    Some(None) => {}
                    None => self.scheduler.end_share(),
                }
                None
            }
            Source::Databases => self.answers.step_databases(),
            Source::Answers => self.answers.step(),
            Source::Upstreams => self.upstreams.step(&mut self.io, &mut self.answers),
            Source::Disk => self.requests.take_read(&mut self.io, &self.versions).and_then(|it| self.act(it)),
            Source::Rooms => self.rooms.step(to, &mut self.answers, &mut self.versions, now),
            Source::Sockets => {
                let step = self.sockets.step_ready(&mut self.io.connections, &mut self.versions);
                step.inspect(|step| self.rooms.follow_socket(&self.sockets, step, now))
            }
            Source::Topics => match self.topics.step(&self.answers, to)? {
                (ticket, Progress::Done(answer)) => self.answers.give(ticket, answer),
                (ticket, Progress::BehindNews(rest)) => {
                    self.read_mail();
                    self.topics.finish_later(ticket, rest);
                    None
                }
                (_, Progress::Waiting(_)) => None,
            },
            // An alarm that is set during the share waits for the next turn, so `app.sleep(0)` lets others run.
            Source::Timers => self.versions.ring_alarm(share_began).or_else(|| {
                self.scheduler.end_share();
                None
            }),
            Source::Crowds => self.answers.give(self.topics.step_crowd(to)?, Ok(Value::Null)),
            Source::Collector => match self.collector.step(now, lapps_lua::heap_bytes)? {
                collector::Task::Collect => Some(Step::Collect(self.versions.current())),
                collector::Task::ReleaseMemory => {
                    self.io.process.platform.release_memory();
                    None
                }
            },
        }
    }

    /// Without an event, the network has none left, or a batch of output is due.
    #[inline]
    fn after_network(&mut self, event: Option<NetEvent>) -> Option<Step> {
        if let Some(event) = event {
            return self.take_network_event(event);
        }
        if self.io.connections.is_turn_over() {
            self.scheduler.end_network();
        } else {
            self.io.connections.flush();
            if self.scheduler.claim_step(self.now()).is_none() {
                self.interrupt_network();
            }
        }
        None
    }

    /// The network has used its share, and its wake-up may be among the events that it has left.
    fn interrupt_network(&mut self) {
        if self.scheduler.must_give_way(self.io.connections.input_owner()) {
            self.io.connections.postpone_input();
        }
        self.collect();
    }

    #[inline(never)]
    fn take_network_event(&mut self, event: NetEvent) -> Option<Step> {
        let connections = &mut self.io.connections;
        match event {
            NetEvent::Message(id, kind) if self.sockets.has(id) => {
                if let Some(encoding) =
                    self.sockets.encoding(id).filter(|_| self.sockets.questions().are_open(id))
                    && let Some(ticket) =
                        self.sockets.questions().answered_by(id, encoding, connections.payload())
                {
                    self.sockets.end_question(ticket);
                    return self.answers.give(ticket, Ok(Value::String(Text::new(connections.payload()))));
                }
                return self.sockets.receive(connections, id, kind, self.versions.current());
            }
            NetEvent::Message(id, kind) => self.upstreams.receive(connections, id, kind),
            NetEvent::Request(id) => {
                return self
                    .requests
                    .take(&mut self.io, &self.versions, id, None)
                    .and_then(|it| self.act(it));
            }
            NetEvent::Proxied(id, client) => self.io.take_proxied(id, client.map(|it| *it)),
            NetEvent::Uploaded(id, upload) => {
                let bytes = upload.bytes.len();
                let action = self.requests.take_upload(&mut self.io, &self.versions, id, upload);
                if let Some(Action::Run(Step::Event(
                    version,
                    Event { kind: EventKind::Body, handle, .. },
                    _,
                ))) = action
                {
                    self.departed.note_input(handle, version, bytes);
                }
                return action.and_then(|it| self.act(it));
            }
            NetEvent::Writable(id) if self.sockets.has(id) => {
                self.sockets.withheld().send(connections, id, false)
            }
            NetEvent::Writable(id) => return self.requests.go_on(id),
            NetEvent::Opened(id) => self.upstreams.open(connections, id),
            NetEvent::Closed(id, cause) => {
                self.io.log_end(id, &cause);
                let handle = self.requests.exchanges().of_connection(id).map_or(id.bits(), |it| it.request.0);
                self.io
                    .connections
                    .data(id)
                    .into_iter()
                    .for_each(|it| self.departed.note_leaving(handle, &it.admission));
                self.topics.end_feeds_of_clients(Some(handle));
                if self.sockets.has(id) {
                    for ticket in self.sockets.questions().tickets_of(id) {
                        self.sockets.end_question(ticket);
                        self.answers.resolve(ticket, Err("closed".into()));
                    }
                    self.sockets.end(&mut self.io.connections, id, &cause);
                    self.topics.forget(id, self.sockets.group(id));
                }
                self.upstreams.end(&mut self.io, id, &cause);
                return self.requests.end(id).or_else(|| self.sockets.tell_of_end(id));
            }
            NetEvent::BacklogOverBudget(id) => {
                self.sockets.drop_backlog(connections, id, &self.application.settings().name);
                self.upstreams.drop_backlog(connections, id);
            }
            NetEvent::Woken => self.collect(),
            NetEvent::Watched(listener::WATCHED) => self.listener.note_clients(self.scheduler.turn_began()),
            NetEvent::Watched(_) => self.answers.note_database_events(),
        }
        None
    }

    #[inline]
    fn act(&mut self, action: Action) -> Option<Step> {
        match action {
            Action::Run(step) => Some(step),
            Action::Upgrade(upgrade) => self.upgrade(upgrade).and(None),
            Action::Answer(ticket, value) => self.answers.give(ticket, Ok(value)),
        }
    }

    fn upgrade(&mut self, Upgrade { connection, version, terms, opening }: Upgrade) -> Option<Id> {
        let connections = &mut self.io.connections;
        self.sockets
            .open(connections, &mut self.versions, (connection, version, terms), *opening)
            .then_some(())?;
        if self.shutdown.is_some() {
            self.sockets.close(connections, connection, close::GOING_AWAY, "");
        }
        Some(connection)
    }

    /// Takes what other threads have posted, for each source to handle in its share.
    fn collect(&mut self) {
        self.versions.collect_orders();
        self.answers.collect();
        self.upstreams.collect();
        self.rooms.core.collect();
        self.requests.collect_reads();
        self.topics.collect_replies();
        self.read_mail();
        self.topics.queue_replies();
    }

    /// It may be called from Lua, so it touches neither a state nor the input.
    fn read_mail(&mut self) {
        for mail in self.io.link.take_mail() {
            let counted_bytes = mail.counted_bytes().unwrap_or(0);
            match mail {
                Mail::Arrival(arrival) => self.io.take_in(arrival),
                Mail::News(members, news) => self.topics.queue_news(members, news, counted_bytes),
                Mail::Shed(share) => self.orders.push_back(Order::Shed(share)),
                Mail::Listen(acceptor) => self.listener.begin(&mut self.io, acceptor),
                Mail::StopListening => self.orders.push_back(Order::StopListening),
                Mail::Stop(order) => self.orders.push_back(Order::Stop(order)),
                // These were for a service that had this link before.
                Mail::Send(..) | Mail::Close(..) => self.io.link.count_delivered(1, counted_bytes),
            }
        }
    }

    /// For a version whose handlers have not finished in time after a reload.
    fn cut_version(&mut self, version: u32) {
        self.requests.exchanges().replan_uploads_of(version);
        self.requests.exchanges().fail_all(&mut self.io, 503, |exchange| exchange.version == version);
        self.forget_version(version);
        self.rooms.core.expire(version);
        for id in self.sockets.ids_of(version) {
            self.sockets.close(&mut self.io.connections, id, close::SERVICE_RESTART, "");
            self.sockets.forget_jobs(id);
        }
    }
}

/// Sockets are left only if their handlers were cut off, or the worker has failed.
impl Drop for Worker {
    fn drop(&mut self) {
        self.topics.end_feeds(None);
        self.sockets.ids().into_iter().for_each(|id| self.topics.forget(id, self.sockets.group(id)));
    }
}

/// A route past the 65,535th goes unnamed.
#[inline]
fn route_id(version: u32, route: u32) -> RouteId {
    RouteId { version: version as u16, number: route.try_into().unwrap_or(0) }
}
