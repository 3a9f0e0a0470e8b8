//! The task that serves a hub's broker. It joins the other parts of this folder, and hands each what concerns it.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Instant;

use lapps_redis::{Finder, Frame, Layout};
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval, sleep, sleep_until};
use tracing::{error, info, warn};

use super::channels::{Channels, Parts};
use super::commands::Dialect;
use super::format::{self, Names, Stamp};
use super::journal::Journal;
use super::lease::Lease;
use super::link::{ConnectionId, TICK};
use super::order::{Failure, Order, Outbox, Reply, Request, Sender};
use super::sequence::{Sequence, Stamps};
use super::shards::{Event, Shards};
use super::wire::Arrival;
use super::{Broker, State};
use crate::topics::Hub;

/// What goes on failing is logged once in so many ticks.
const REPORT_TICKS: u32 = 10;

/// By then every node has followed a change between one shard and several.
const SWITCH_TICKS: u32 = 6;

struct Session<'a> {
    hub: &'a Hub,
    broker: &'a Broker,
    shards: Shards,
    channels: Channels,
    lease: Lease,
    journal: Journal,
    stamps: Stamps,
    sequence: Sequence,
    outbox: Outbox,
    /// To be answered once all else has been.
    farewells: Vec<Reply>,
    /// Until each topic is loaded once more.
    ticks_to_reload: Option<u32>,
    ticks_to_report: u32,
    reported_losses: u64,
}

/// It returns only for a hub without a broker.
pub async fn stay_connected(hub: &Arc<Hub>) {
    let Some(broker) = &hub.broker else { return };
    let ((found, mut layouts), is_troubled) = (mpsc::channel(1), AtomicBool::new(false));
    let serve = async {
        let (mut early, mut ticks) = (Vec::new(), interval(TICK));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut session = loop {
            match layouts.recv().await {
                Some(Ok(layout)) => break Session::new(hub, broker, layout),
                Some(Err(reason)) => refuse_all(hub, broker, reason, &mut early),
                None => return,
            }
        };
        early.into_iter().for_each(|topic| session.take_request(Request::new(topic, Order::Listen)));
        loop {
            session.work();
            let retry = session.shards.next_retry();
            let exchange =
                poll_fn(|context| if session.shards.poll(context) { Poll::Ready(()) } else { Poll::Pending });
            tokio::select! {
                () = exchange => {}
                () = broker.has_requests.notified() => {}
                _ = ticks.tick() => {
                    session.tick();
                    is_troubled.store(!session.shards.links().iter().all(|link| link.is_prompt()), Relaxed);
                }
                Some(Ok(layout)) = layouts.recv() => session.follow(layout),
                () = async { sleep_until(retry.unwrap_or_else(Instant::now).into()).await }, if retry.is_some() => {}
            }
        }
    };
    tokio::join!(serve, find_layouts(broker, found, &is_troubled));
}

/// Ends once the broker has turned out to be one server at a fixed address.
async fn find_layouts(
    broker: &Broker,
    found: mpsc::Sender<Result<Layout, String>>,
    is_troubled: &AtomicBool,
) {
    let mut finder = Finder::new(&broker.address);
    loop {
        let layout = finder.find().await;
        let is_last = layout.is_ok() && !finder.is_following();
        if found.send(layout).await.is_err() || is_last {
            return;
        }
        sleep(TICK).await;
        if is_troubled.load(Relaxed) {
            finder.ask_another();
        }
    }
}

/// While no server has been found. Gives the topics that have got a mirror.
fn refuse_all(hub: &Hub, broker: &Broker, reason: String, mirrored: &mut Vec<Arc<str>>) {
    let (reason, mut outbox) = (Arc::<str>::from(reason), Outbox::default());
    set_state(hub, broker, State::Down(reason.clone()));
    for request in take_requests(broker) {
        mirrored.extend(matches!(request.order, Order::Listen).then(|| request.name.clone()));
        answer_failure(broker, &mut outbox, request, Failure::Unsent(reason.clone()));
    }
    mirrored.sort();
    mirrored.dedup();
    mirrored.retain(|topic| hub.has_topic(topic));
    outbox.flush();
}

fn take_requests(broker: &Broker) -> Vec<Request> {
    let mut queue = broker.queue.lock();
    broker.unsent_bytes.fetch_add(std::mem::take(&mut queue.bytes), Relaxed);
    std::mem::take(&mut queue.requests)
}

fn answer_failure(broker: &Broker, outbox: &mut Outbox, request: Request, failure: Failure) {
    if let Order::Publish(.., Sender::Detached) = request.order {
        broker.note_lost_publish(failure.into());
        return outbox.add(request.reply, Ok(()));
    } else if let Order::Script(call) = request.order {
        return (call.done)(Err(failure.into()));
    }
    outbox.add(request.reply, Err(failure.into()));
}

fn set_state(hub: &Hub, broker: &Broker, state: State) {
    if std::mem::replace(&mut broker.queue.lock().state, state.clone()) == state {
        return;
    }
    let (name, address) = (&hub.name, &broker.address);
    match state {
        State::Connecting => {}
        State::Up => info!("`{name}` has joined the cluster at {address}"),
        State::Partial(reason) => {
            error!("`{name}` is without a shard of its broker, and keeps trying: {reason}")
        }
        State::Down(reason) => error!("`{name}` is without its broker {address}, and keeps trying: {reason}"),
    }
}

/// With one shard a cluster keeps the plain channels, which nodes of every release hear.
fn shards_for(hub: &Hub, broker: &Broker, layout: Layout) -> Shards {
    let names = Names::new(&hub.name, broker.address.database());
    let scripts = broker.attachment.get().map(|it| it.scripts()).unwrap_or_default();
    let dialect = Dialect::new(names, layout.primaries().len() > 1, broker.node, scripts);
    Shards::new(&broker.address, dialect, layout)
}

impl<'a> Session<'a> {
    fn new(hub: &'a Hub, broker: &'a Broker, layout: Layout) -> Self {
        Self {
            hub,
            broker,
            shards: shards_for(hub, broker, layout),
            channels: Channels::default(),
            lease: Lease::new(broker.node),
            journal: Journal::default(),
            stamps: Stamps::new(broker.node),
            sequence: Sequence::new(broker.node),
            outbox: Outbox::default(),
            farewells: Vec::new(),
            ticks_to_reload: None,
            ticks_to_report: 0,
            reported_losses: 0,
        }
    }

    fn with_channels(&mut self, work: impl FnOnce(&mut Channels, &mut Parts)) {
        let Self { hub, broker, shards, lease, outbox, channels, .. } = self;
        work(channels, &mut Parts { hub, broker, shards, lease, outbox });
    }

    /// All that needs no wait.
    fn work(&mut self) {
        self.take_events();
        take_requests(self.broker).into_iter().for_each(|request| self.take_request(request));
        let is_host = || self.broker.attachment.get().is_some_and(|it| it.is_host());
        self.lease.beat_if_wanted(&mut self.shards, || self.broker.known_nodes.lock().clone(), is_host);
        self.sequence.send_barriers(&mut self.shards);
        if !self.farewells.is_empty() && self.shards.is_idle() {
            self.farewells.drain(..).for_each(|reply| self.outbox.add(reply, Ok(())));
        }
        self.broker.unsent_bytes.store(self.shards.unsent_bytes(), Relaxed);
        self.outbox.flush();
    }

    fn take_events(&mut self) {
        while let Some(event) = self.shards.next_event() {
            match event {
                Event::Arrival(from, arrival) => {
                    self.sequence.admit(from, arrival).into_iter().for_each(|it| self.take_arrival(from, it));
                }
                Event::Changed => {
                    self.lease.want_beat();
                    self.repair();
                }
                Event::Lost(id, server, was_open) => {
                    while let Some(arrival) = self.sequence.take_first(id) {
                        self.take_arrival(id, arrival);
                    }
                    if was_open {
                        self.journal.lose_connection(id, &server);
                        self.with_channels(|channels, parts| channels.lose_connection(parts, id));
                        self.repair();
                    }
                    self.update_state();
                }
            }
        }
        while let Some((from, arrival)) = self.sequence.release() {
            self.take_arrival(from, arrival);
        }
    }

    /// An audit may change a topic, and so goes before its snapshot.
    fn repair(&mut self) {
        self.journal.repair(&mut self.shards, self.broker.node, |topic| self.channels.has(topic));
        self.with_channels(|channels, parts| channels.repair(parts, false));
        self.update_state();
    }

    fn follow(&mut self, layout: Layout) {
        if (layout.primaries().len() > 1) == self.shards.dialect().is_sharded {
            return self.shards.set_layout(layout);
        }
        self.shards.close("it changes between one shard and several");
        self.take_events();
        (self.shards, self.ticks_to_reload) = (shards_for(self.hub, self.broker, layout), Some(SWITCH_TICKS));
    }

    fn tick(&mut self) {
        self.shards.tick();
        self.stamps.tick();
        self.sequence.tick(&self.shards);
        self.journal.tick();
        self.journal.repair(&mut self.shards, self.broker.node, |topic| self.channels.has(topic));
        self.lease.want_beat();
        self.broker.tasks.tick();
        self.broker.attachment.get().into_iter().for_each(|it| it.tick());
        let must_reload = self.ticks_to_reload == Some(0);
        self.ticks_to_reload = self.ticks_to_reload.and_then(|ticks| ticks.checked_sub(1));
        self.with_channels(
            |channels, parts| if must_reload { channels.repair(parts, true) } else { channels.tick(parts) },
        );
        self.ticks_to_report = self.ticks_to_report.saturating_sub(1);
        if self.ticks_to_report == 0 {
            self.report();
        }
    }

    fn report(&mut self) {
        let (name, (count, reason)) = (&self.hub.name, &self.broker.lost);
        if let Some(reason) = reason.lock().take() {
            let count =
                count.load(Relaxed) - std::mem::replace(&mut self.reported_losses, count.load(Relaxed));
            error!(
                "publishes of `{name}` with `wait = false` have failed, {} since the last report: {reason}",
                count.max(1)
            );
            self.ticks_to_report = REPORT_TICKS;
        }
        if let Some((topic, reason)) = self.channels.take_refusal() {
            warn!("`{name}` does not hear the topic {topic:?}: {reason}");
            self.ticks_to_report = REPORT_TICKS;
        }
    }

    /// The shard with the leases counts once it has taken a write.
    fn update_state(&mut self) {
        let (links, home) = (self.shards.links(), self.shards.link_for(self.shards.slot("")).map(|it| it.id));
        let is_ready = |id| Some(id) != home || self.lease.renewed_on == home;
        let ready = links.iter().filter(|link| link.is_open() && is_ready(link.id)).count();
        let state = match links.iter().find_map(|link| link.failure.clone()) {
            None if ready == links.len() => State::Up,
            None => return,
            Some(reason) if ready > 0 => State::Partial(reason),
            Some(_) if links.iter().any(|link| link.failure.is_none()) => return,
            Some(reason) => State::Down(reason),
        };
        set_state(self.hub, self.broker, state);
    }

    fn take_request(&mut self, mut request: Request) {
        match request.order {
            Order::Listen => {
                return self.with_channels(|channels, parts| channels.listen(parts, request.name));
            }
            Order::Unlisten => {
                return self.with_channels(|channels, parts| channels.unlisten(parts, &request.name));
            }
            Order::WantBeat => return self.lease.want_beat(),
            Order::Resign => {
                self.lease.has_resigned = true;
                self.lease.want_beat();
                self.broker.tasks.claim(&mut self.shards, &self.lease, false);
                self.report();
                return self.farewells.push(request.reply);
            }
            _ => request.slot = self.shards.slot(&request.name),
        }
        if let Order::Publish(.., Sender::Handler(handler)) | Order::Close(.., Sender::Handler(handler)) =
            request.order
            && self.shards.dialect().is_sharded
        {
            request.stamp = self.shards.link_for(request.slot).map(|link| self.stamps.next(handler, link.id));
        }
        self.shards.route(request);
    }

    fn take_arrival(&mut self, from: ConnectionId, arrival: Arrival) {
        let names = &self.shards.dialect().names;
        match arrival {
            Arrival::Entry(channel, packet) if names.is_node_channel(&channel, self.broker.node) => {
                self.broker.attachment.get().into_iter().for_each(|it| it.receive(&packet));
            }
            Arrival::Entry(channel, bytes) => {
                let (topic, mut bytes) = (names.topic_of(&channel), &bytes[..]);
                Stamp::take(&mut bytes);
                match topic.zip(format::entry(bytes)) {
                    Some((topic, entry)) if self.channels.is_heard(topic, from) => {
                        self.hub.receive(self.broker, topic, entry)
                    }
                    Some(_) => {}
                    None => warn!(
                        "`{}` ignores something at the broker that no node has published",
                        self.hub.name
                    ),
                }
            }
            Arrival::Unsubscribed(channel) => match names.topic_of(&channel).map(Arc::<str>::from) {
                Some(topic) if self.channels.is_heard(&topic, from) => {
                    self.with_channels(|it, parts| it.listen(parts, topic))
                }
                Some(_) => {}
                None => self.lease.attended_on = None,
            },
            Arrival::Reply(Request { order: Order::Script(call), .. }, outcome) => {
                (call.done)(outcome.map_err(Into::into));
            }
            Arrival::Reply(Request { order: Order::NoteRun(_, _, sender), .. }, outcome) => {
                let _ =
                    sender.send(outcome.map(|it| it.text().unwrap_or_default().into()).map_err(Into::into));
            }
            Arrival::Reply(request, outcome) => self.take_reply(from, request, outcome),
        }
    }

    fn take_reply(&mut self, from: ConnectionId, request: Request, outcome: Result<Frame, Failure>) {
        let (name, own) = (request.name.clone(), self.broker.node);
        match (&request.order, outcome) {
            (Order::Publish(..) | Order::Close(..) | Order::Fence, Err(failure)) => {
                answer_failure(self.broker, &mut self.outbox, request, failure);
            }
            (order @ (Order::Publish(..) | Order::Close(..) | Order::Fence), Ok(reply)) => {
                let needs_mirror = matches!(order, Order::Fence);
                self.channels.answer(&mut self.outbox, &name, request.reply, needs_mirror);
                if let (Order::Publish(options, ..), Some(Ok(position))) =
                    (order, reply.text().map(str::parse))
                {
                    self.journal.note_publish(name, *options, position, from);
                }
            }
            (&Order::Subscribe(attempt), outcome) => {
                self.with_channels(|it, parts| {
                    it.take_confirmation(parts, (name, attempt), outcome.map(|_| from))
                });
            }
            (Order::Load(page), outcome) => {
                self.with_channels(|it, parts| it.take_page(parts, (name, page, from), outcome))
            }
            (Order::Join(..), Err(failure)) => self.with_channels(|it, parts| it.fail(parts, &name, failure)),
            (Order::Leave(node, user, _), Ok(_)) if *node == own => {
                self.journal.note_leave(name, user.clone(), from)
            }
            (Order::Leave(node, user, _), Err(failure)) if failure.may_pass() => {
                if *node == own {
                    self.journal.doubt_leave(name.clone(), user.clone());
                }
                self.with_channels(|it, parts| it.fail(parts, &name, failure));
            }
            (&Order::Audit(options, position, _), Err(failure)) if failure.may_pass() => {
                self.journal.doubt_publish(name, options, position);
            }
            (Order::Beat(_) | Order::Resign, outcome) => self.take_beat(from, outcome),
            (Order::Attend, Err(_)) => self.lease.attended_on = None,
            (Order::Evict(_), Ok(_)) => self.lease.want_beat(),
            (Order::Claim(record, _), outcome) => {
                self.broker.tasks.take_reply(
                    &name,
                    record,
                    outcome.as_ref().ok().and_then(Frame::text),
                    &self.lease,
                );
            }
            _ => {}
        }
    }

    fn take_beat(&mut self, from: ConnectionId, outcome: Result<Frame, Failure>) {
        let renewal = match outcome {
            Ok(reply) => self.lease.renew(&mut self.shards, &reply),
            Err(failure) => {
                self.lease.fail_beat();
                // A server that takes no writes is of no use.
                if let Failure::Refused(text) = failure {
                    self.shards.fail(from, text);
                }
                None
            }
        };
        let (beat, is_sure) = (self.lease.beats_ended(), renewal.is_some() && !self.lease.is_in_grace());
        self.with_channels(|channels, parts| channels.take_verdict(parts, beat, is_sure));
        let Some(renewal) = renewal else { return };
        let mut known_nodes = self.broker.known_nodes.lock();
        known_nodes.retain(|node| !renewal.dead.contains(node));
        known_nodes.extend(self.lease.live_nodes());
        drop(known_nodes);
        if !renewal.dead.is_empty() {
            self.hub.drop_users_of(self.broker, &renewal.dead);
        }
        // The broker may have lost more than the lease. A new connection has loaded its topics already.
        if self.lease.renewed_on.replace(from) == Some(from) && renewal.has_lapsed {
            self.with_channels(|channels, parts| channels.repair(parts, true));
        }
        self.broker.tasks.claim(&mut self.shards, &self.lease, renewal.has_changed);
        if let Some(attachment) = self.broker.attachment.get() {
            attachment.renew(renewal.roster);
        }
        self.update_state();
    }
}
