//! The worker as its running Lua state sees it. Each call goes to the part whose business it is.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lapps_doc::Value;
use lapps_hub::{Hub, Message, Recall, Run, Sender, Store, Subscription, TopicOptions, User};
use lapps_lua::app::{
    self, Answer, Body, Declaration, Declared, Description, Dial, Event, FileWish, Flow, Level, Outcome,
    RequestParts, Ticket, UpstreamEvent, Work,
};
use lapps_lua::{Failure, Warning};
use lapps_net::Id;
use lapps_proto::http::Fields;
use lapps_proto::rpc::Encoding;
use lapps_proto::{Kind, close, event_stream};
use lapps_rooms::{Rooms, TaskKind};
use tracing::field::display;
use tracing::{debug, error, info, warn};

use super::{Order, Worker, route_id};
use crate::app::delivery::Subscribers;
use crate::app::exchanges::RequestId;
use crate::app::topics::{Caller, Progress, Read, Topics};
use crate::error::Cause;
use crate::process::meters::RouteName;

/// Later routes have no metrics of their own.
const METERED_ROUTES_MAX: u32 = 1000;

impl app::Runtime for Worker {
    #[inline(always)]
    fn next_event(&mut self) -> Event {
        self.next_for_state()
    }

    #[inline(always)]
    fn payload(&self) -> &[u8] {
        match &self.entered.payload {
            None => self.io.connections.payload(),
            Some(payload) => payload.head(),
        }
    }

    fn begin_job(&mut self, handle: u64) {
        self.versions.count_job(self.entered.version, 1);
        let input = self.entered.payload.as_ref().map_or(self.io.connections.payload(), |it| &it.bytes);
        if handle != 0 {
            self.departed.note_input(handle, self.entered.version, input.len());
        }
        self.io.recorder.iter_mut().for_each(|recorder| recorder.suspend_handler(handle));
        if RequestId::of_handle(handle).is_none() {
            self.sockets.set_busy(Id::from_bits(handle), true);
        }
    }

    fn end_job(&mut self, handle: u64, has_crashed: bool) {
        self.versions.count_job(self.entered.version, -1);
        self.departed.end_handler(handle);
        self.io.recorder.iter_mut().for_each(|recorder| recorder.end_waiting_handler(handle));
        match RequestId::of_handle(handle) {
            Some(request) if has_crashed => self.requests.exchanges().fail(&mut self.io, request, 500),
            Some(_) => {}
            None => {
                self.sockets.set_busy(Id::from_bits(handle), false);
                if has_crashed {
                    app::Sockets::close(self, handle, close::INTERNAL_ERROR, "");
                }
            }
        }
    }

    fn set_aside(&mut self, handle: u64) -> bool {
        self.sockets.set_aside(Id::from_bits(handle))
    }

    fn end_aside(&mut self, handle: u64, has_crashed: bool) {
        self.versions.count_job(self.entered.version, -1);
        if self.sockets.end_aside(Id::from_bits(handle)) {
            self.departed.end_handler(handle);
        }
        self.io.recorder.iter_mut().for_each(|recorder| recorder.end_waiting_handler(handle));
        if has_crashed {
            app::Sockets::close(self, handle, close::INTERNAL_ERROR, "");
        }
    }

    fn slow_handler(&self) -> Option<Duration> {
        self.io.process.settings.slow_handler
    }

    fn take_task(&mut self, name: &str) -> bool {
        self.application.tasks().take(name, (self.io.link.number(), self.entered.version))
    }

    fn release_task(&mut self, name: &str) {
        self.application.tasks().release(Some(name), (self.io.link.number(), self.entered.version));
    }

    fn note_run(&mut self, task: &str, time: u64, is_due: bool) -> Run {
        self.application.tasks().note_run(task, time, is_due)
    }

    fn clock(&self) -> Duration {
        self.now() - self.origin
    }

    fn set_alarm(&mut self, time: Option<Duration>) {
        self.versions.set_alarm(self.entered.version, time.and_then(|time| self.origin.checked_add(time)));
    }

    fn start(&mut self, work: Work) -> Ticket {
        self.answers.call(self.entered.version, work)
    }

    fn start_here(&mut self, work: Work) -> Ticket {
        self.answers.call_database(self.entered.version, self.io.process.platform.database_call(work))
    }

    fn cancel(&mut self, ticket: Ticket) {
        self.answers.cancel(ticket);
        self.sockets.give_up_question(ticket);
    }

    fn take_answer(&mut self, ticket: Ticket) -> Option<Answer> {
        self.answers.take(ticket)
    }

    fn report(&mut self, activity: &str, failure: Failure, request: Option<u64>) {
        let cause = match request {
            Some(handle) => {
                Cause::Request(app::Responder::request_id(self, handle), activity.into(), failure)
            }
            None => Cause::Handler(activity.into(), failure),
        };
        self.io.process.report(self.io.name(), cause);
    }

    fn warn(&mut self, warning: Warning) {
        self.io.process.platform.warn(warning);
    }

    fn log(&mut self, level: Level, text: &str, fields: Option<(&str, &str)>) {
        let (json_fields, json_message) =
            fields.map(|(fields, rest)| (display(fields), display(rest))).unzip();
        match level {
            Level::Debug => debug!(json_fields, json_message, "{text}"),
            Level::Info => info!(json_fields, json_message, "{text}"),
            Level::Warn => warn!(json_fields, json_message, "{text}"),
            Level::Error => error!(json_fields, json_message, "{text}"),
        }
    }

    fn store(&self) -> &Store {
        &self.namespace.store
    }
}

impl app::Loader for Worker {
    fn declare(&mut self, declaration: Declaration) -> Result<Declared, String> {
        let version = self.entered.version;
        let (number, route) = self.versions.declare(version, declaration)?;
        if self.io.recorder.is_some() && number <= METERED_ROUTES_MAX {
            let name = route.method().map(|method| RouteName {
                service: self.io.name().into(),
                method: method.into(),
                path: route.path.clone(),
            });
            name.map(|name| route.meter.set(self.io.process.meters.routes.of(name, self.io.link.number())));
        }
        let (path, declared) =
            (route.path.clone(), Declared { number, names: route.names.clone(), limit: route.limit() });
        if let Some(recorder) = &self.io.recorder {
            let is_alive = |low_bits| self.versions.numbers().any(|number| number as u16 == low_bits);
            recorder.name_route(route_id(version, number), &path, is_alive);
        }
        Ok(declared)
    }

    fn declare_middleware(&mut self, prefix: &str) -> Result<(), String> {
        self.versions.loading_site(self.entered.version)?.middleware.add(prefix)
    }

    fn declare_on_error(&mut self) {
        self.versions
            .loading_site(self.entered.version)
            .into_iter()
            .for_each(|site| site.has_on_error = true);
    }

    fn declare_fields(&mut self, fields: &Fields) {
        if let Ok(site) = self.versions.loading_site(self.entered.version) {
            let mut all = site.fields.as_ref().map(|it| it.under(fields).into_owned()).unwrap_or_default();
            all.append(fields);
            site.fields = Some(all.into());
        }
    }

    fn note_file(&mut self, file: &Path) {
        self.application.watch(file);
    }

    fn keep_code(&mut self, name: &[u8], code: &[u8]) {
        self.versions.keep_code(self.entered.version, name, code);
    }

    fn recovered_code(&self, name: &[u8]) -> Option<Arc<[u8]>> {
        self.versions.recovered_code(self.entered.version, name)
    }

    fn finish_loading(&mut self, failure: Option<Failure>) {
        self.versions.end_loading(self.entered.version, failure, self.now());
    }

    fn ask_for_recovery(&mut self) {
        if self.entered.version == self.versions.current() {
            warn!("`{}` keeps far more than `memory_limit`, and is reloaded to free it", self.io.name());
            self.application.reloads().recover();
        }
    }
}

impl app::Responder for Worker {
    #[inline]
    fn request(&self, handle: u64) -> RequestParts<'_> {
        self.requests.parts(RequestId(handle), self.entered.payload.as_ref().map_or(&[], |it| it.body()))
    }

    fn middleware(&self) -> &[u32] {
        self.requests.middleware()
    }

    fn request_id(&self, handle: u64) -> String {
        RequestId(handle).name(self.namespace.id_prefix, self.io.link.number())
    }

    fn find_file(&mut self, handle: u64, head: Option<Vec<u8>>, file: FileWish) -> Ticket {
        let ticket = self.answers.issue(self.entered.version);
        self.requests.find_file(RequestId(handle), head, file, ticket);
        ticket
    }

    fn keep_fields(&mut self, handle: u64, fields: &Fields) {
        self.requests.keep_fields(RequestId(handle), fields);
    }

    fn receive_body(&mut self, handle: u64) -> bool {
        self.requests.receive_body(&mut self.io, RequestId(handle))
    }

    #[inline]
    fn respond(&mut self, handle: u64, status: u16, fields: &Fields, body: Body) -> bool {
        let streams = self.requests.respond(&mut self.io, RequestId(handle), status, fields, body);
        if streams && self.shutdown.is_some() {
            self.orders.push_back(Order::BreakOff(RequestId(handle)));
        }
        streams
    }

    fn write(&mut self, handle: u64, bytes: &[u8]) -> Flow {
        self.requests.exchanges().write(&mut self.io, RequestId(handle), bytes)
    }

    fn end_stream(&mut self, handle: u64, is_complete: bool) {
        self.requests.exchanges().end_stream(&mut self.io, RequestId(handle), is_complete);
    }

    fn accept(&mut self, handle: u64) -> Option<u64> {
        let upgrade = self.requests.accept(&mut self.io, RequestId(handle))?;
        self.upgrade(upgrade).map(Id::bits)
    }
}

impl app::Sockets for Worker {
    #[inline(always)]
    fn send(&mut self, handle: u64, kind: Kind, payload: &[u8]) -> bool {
        self.io.connections.send_if_open(Id::from_bits(handle), kind, payload)
    }

    fn close(&mut self, handle: u64, code: u16, reason: &str) -> bool {
        self.sockets.close(&mut self.io.connections, Id::from_bits(handle), code, reason)
    }

    fn buffered(&mut self, handle: u64) -> usize {
        self.io.connections.buffered(Id::from_bits(handle))
    }

    fn describe(&self, handle: u64) -> Option<Description> {
        self.sockets.describe(&self.io.connections, &self.versions, Id::from_bits(handle))
    }

    #[inline]
    fn encoding(&self, handle: u64) -> Option<Encoding> {
        self.sockets.encoding(Id::from_bits(handle))
    }

    fn socket_count(&self) -> usize {
        self.versions.socket_count()
    }

    fn ask(&mut self, handle: u64) -> Result<Ticket, &'static str> {
        let id = Id::from_bits(handle);
        (self.sockets.has(id) && self.io.connections.is_open(id)).then_some(()).ok_or("closed")?;
        self.sockets
            .questions()
            .has_room(id)
            .then_some(())
            .ok_or("1000 calls to this client are unanswered")?;
        let ticket = self.answers.issue(self.entered.version);
        self.sockets.ask(&mut self.io.connections, id, ticket);
        Ok(ticket)
    }

    fn send_gap(&mut self, handle: u64, topic: &[u8]) {
        self.io
            .connections
            .send_events(Id::from_bits(handle), |it| event_stream::write_event(Some("gap"), topic, it));
    }

    fn keep_packed(&mut self, handle: u64, packed: &[u8]) {
        self.sockets.keep_packed(Id::from_bits(handle), packed);
    }
}

impl app::Publisher for Worker {
    fn subscribe(&mut self, handle: u64, topic: &str, wish: Subscription, can_wait: bool) -> Outcome {
        let (options, read) = (wish.options, Read::Subscribe(Id::from_bits(handle), wish));
        self.call_topics(can_wait, |topics, caller, to| topics.read(caller, to, topic, options, read))
    }

    fn unsubscribe(&mut self, handle: u64, topic: &str, can_wait: bool) -> Outcome {
        self.call_topics(can_wait, |topics, _, to| topics.unsubscribe(to, Id::from_bits(handle), topic))
    }

    fn publish(
        &mut self,
        topic: (&str, TopicOptions),
        message: Message,
        sender: Sender,
        can_wait: bool,
    ) -> Outcome {
        self.call_topics(can_wait, |topics, caller, _| {
            topics.publish(caller, topic, message, (sender, can_wait))
        })
    }

    fn disconnect(
        &mut self,
        topic: (&str, TopicOptions),
        close: (u16, &str),
        sender: Sender,
        can_wait: bool,
    ) -> Outcome {
        self.call_topics(can_wait, |topics, caller, _| topics.disconnect(caller, topic, close, sender))
    }

    fn history(&mut self, topic: &str, options: TopicOptions, recall: Recall) -> Outcome {
        self.call_topics(true, |topics, caller, to| {
            topics.read(caller, to, topic, options, Read::History(recall))
        })
    }

    fn presence(&mut self, topic: &str, options: TopicOptions) -> Outcome {
        self.call_topics(true, |topics, caller, to| topics.read(caller, to, topic, options, Read::Presence))
    }

    fn send_presence(
        &mut self,
        handle: u64,
        topic: &str,
        options: TopicOptions,
        position: Option<String>,
    ) -> Outcome {
        let read = Read::SendPresence(Id::from_bits(handle), position);
        self.call_topics(true, |topics, caller, to| topics.read(caller, to, topic, options, read))
    }

    fn set_presence(&mut self, handle: u64, topic: &str, user: &User) -> bool {
        let id = Id::from_bits(handle);
        self.topics.set_presence(id, self.sockets.group(id), topic, user)
    }

    fn hold(&mut self, topic: &str) -> Outcome {
        self.call_topics(true, |topics, caller, to| {
            topics.read(caller, to, topic, TopicOptions::default(), Read::Hold)
        })
    }

    fn address(&mut self, handle: Option<u64>, topic: &str) {
        let id = handle.map(Id::from_bits).filter(|&id| self.io.connections.is_open(id));
        self.topics.address(id.map(|id| (id, self.sockets.group(id))), topic);
    }

    fn open_feed(&mut self, topic: &str, wish: Subscription) -> Outcome {
        let (options, read) = (wish.options, Read::OpenFeed(self.entered.version, wish));
        self.call_topics(true, |topics, caller, to| topics.read(caller, to, topic, options, read))
    }

    fn stop_addressing(&mut self, handle: u64) {
        let id = Id::from_bits(handle);
        self.topics.stop_addressing(id, self.sockets.group(id));
    }

    fn read_feed(&mut self, feed: u64, handle: u64) -> Ticket {
        let (ticket, id) = (self.answers.issue(self.entered.version), Id::from_bits(handle));
        let has_client = match RequestId::of_handle(handle) {
            Some(request) => self.requests.exchanges().get(request).is_some(),
            None => self.io.connections.is_open(id) && !self.sockets.is_closing(id),
        };
        if handle != 0 && (!has_client || self.shutdown.is_some()) {
            self.topics.end_feed(feed);
        }
        self.topics.read_feed(feed, ticket, Some(handle).filter(|&it| it != 0));
        ticket
    }

    fn end_feed(&mut self, feed: u64) {
        self.topics.end_feed(feed);
    }

    fn subscriptions(&mut self, handle: u64) -> Answer {
        let id = Id::from_bits(handle);
        let answer = self.topics.subscriptions(id, self.sockets.group(id));
        // The client may now resume each of them.
        if let Ok(Value::Array(topics)) = &answer {
            self.sockets.grant_messages(id, topics.len());
        }
        answer
    }

    fn wait_in_crowd(&mut self, topic: &str) -> Option<Ticket> {
        let is_share_used = self.scheduler.is_share_used(self.now());
        let caller = Caller { answers: &mut self.answers, version: self.entered.version };
        self.topics.wait_in_crowd(caller, topic, is_share_used)
    }

    fn hub(&self) -> &Arc<Hub> {
        &self.namespace.hub
    }
}

impl app::RoomHost for Worker {
    fn declare_room(&mut self, kind: lapps_rooms::Kind) -> Result<(), String> {
        self.rooms.prepare(&kind).map(|()| self.versions.add_kind(self.entered.version, kind))
    }

    fn take_room_task(&mut self) -> Option<TaskKind> {
        self.rooms.take_task()
    }

    fn member(&self, handle: u64, must_be_open: bool) -> Option<u64> {
        let id = Id::from_bits(handle);
        let is_there = self.sockets.has(id) && (!must_be_open || self.io.connections.is_open(id));
        is_there.then(|| self.sockets.group(id).member(id))
    }

    fn with_rooms<T>(
        &mut self,
        work: impl FnOnce(&mut Rooms, &mut dyn FnMut() -> Ticket, Instant) -> T,
    ) -> T {
        work(&mut self.rooms.core, &mut || self.answers.issue(self.entered.version), self.io.now())
    }
}

impl app::Upstreams for Worker {
    fn dial(&mut self, dial: Dial) -> Ticket {
        self.upstreams.dial(self.io.process, &mut self.answers, self.entered.version, dial)
    }

    fn listen(&mut self, handle: u64) {
        self.upstreams.listen(Id::from_bits(handle));
    }

    fn take_event(&mut self, handle: u64) -> Option<UpstreamEvent> {
        self.upstreams.take_event(&mut self.io.connections, Id::from_bits(handle))
    }

    fn hang_up(&mut self, handle: u64, code: u16, reason: &str) -> bool {
        self.upstreams.hang_up(&mut self.io.connections, Id::from_bits(handle), code, reason)
    }
}

impl Worker {
    /// Takes a call on topics as far as it can go now.
    fn call_topics(
        &mut self,
        can_wait: bool,
        call: impl FnOnce(&mut Topics, Caller, &mut Subscribers) -> Progress,
    ) -> Outcome {
        let mut progress = self.with_topics(call);
        loop {
            match progress {
                Progress::Done(answer) => return Outcome::Now(answer),
                Progress::Waiting(ticket) => return Outcome::Later(ticket),
                Progress::BehindNews(rest) => {
                    self.read_mail();
                    progress =
                        self.with_topics(|topics, caller, to| topics.finish(caller, to, rest, can_wait));
                }
            }
        }
    }

    fn with_topics(
        &mut self,
        call: impl FnOnce(&mut Topics, Caller, &mut Subscribers) -> Progress,
    ) -> Progress {
        let caller = Caller { answers: &mut self.answers, version: self.entered.version };
        call(
            &mut self.topics,
            caller,
            &mut Subscribers { connections: &mut self.io.connections, sockets: &mut self.sockets },
        )
    }
}
