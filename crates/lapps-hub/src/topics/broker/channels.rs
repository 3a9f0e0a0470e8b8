//! The channel of each topic that has a mirror: on which connection it is heard, and how far its snapshot has come.

use std::collections::HashMap;
use std::sync::Arc;

use lapps_redis::{Frame, Slot};
use tracing::warn;

use super::Broker;
use super::format::Page;
use super::lease::Lease;
use super::link::ConnectionId;
use super::load::{Load, PAGE_BYTES_MAX};
use super::order::{Failure, Order, Outbox, Reply};
use super::shards::Shards;
use crate::topics::{Hub, TopicError};

/// So many connections may end over one large page before pages of that size are refused, and for so many ticks.
const STRIKES_MAX: u32 = 3;
const REFUSAL_TICKS: u32 = 120;

#[derive(Default)]
pub struct Channels {
    all: HashMap<Arc<str>, Channel>,
    last_attempt: u64,
    /// Some channel may be [`Stage::Unheard`].
    has_unheard: bool,
    /// Those at [`Stage::Judging`], with their attempts and the beats that they wait for.
    judging: Vec<(Arc<str>, u64, u64)>,
    /// The size of the smallest large page over which a connection has ended since one last came, and how many have.
    strikes: Option<(usize, u32)>,
    /// The size of a page that the broker cannot send, and for how many more ticks that is believed.
    too_large: Option<(usize, u32)>,
    /// Since the last report: the topics whose subscribers were closed for a gap, and a load that has failed.
    trouble: (usize, Option<(Arc<str>, TopicError)>),
}

struct Channel {
    slot: Slot,
    /// Replies to earlier attempts are ignored.
    attempt: u64,
    /// The one that has confirmed the subscription.
    connection: Option<ConnectionId>,
    stage: Stage,
    /// Answers that must not overtake the snapshot, each with whether it needs one.
    waiting: Vec<(Reply, bool)>,
}

enum Stage {
    Unheard(TopicError),
    Loading(Box<Load>),
    /// It has users of a node that may be new, or dead.
    Judging(Box<Load>),
    Live,
}

/// The other parts of the session.
pub struct Parts<'a> {
    pub hub: &'a Hub,
    pub broker: &'a Broker,
    pub shards: &'a mut Shards,
    pub lease: &'a mut Lease,
    pub outbox: &'a mut Outbox,
}

impl Channels {
    pub fn has(&self, topic: &str) -> bool {
        self.all.contains_key(topic)
    }

    pub fn is_heard(&self, topic: &str, on: ConnectionId) -> bool {
        self.all.get(topic).is_some_and(|channel| channel.connection == Some(on))
    }

    /// Begins anew if the topic is heard already.
    pub fn listen(&mut self, parts: &mut Parts, topic: Arc<str>) {
        let Some(asked) = parts.hub.begin_loading(&topic) else { return };
        self.last_attempt += 1;
        let (slot, attempt) = (parts.shards.slot(&topic), self.last_attempt);
        let new = Channel { slot, attempt, connection: None, stage: Stage::Live, waiting: Vec::new() };
        let (channel, (load, page)) =
            (self.all.entry(topic.clone()).or_insert(new), Load::begin(asked, attempt));
        channel.unsubscribe(parts.shards, &topic);
        (channel.attempt, channel.stage) = (attempt, Stage::Loading(Box::new(load)));
        parts.shards.ask(topic.clone(), Order::Subscribe(attempt));
        parts.shards.ask(topic, Order::Load(Box::new(page)));
    }

    pub fn unlisten(&mut self, parts: &mut Parts, topic: &Arc<str>) {
        let Some(mut channel) = self.all.remove(topic) else { return };
        channel.unsubscribe(parts.shards, topic);
        channel.waiting.into_iter().for_each(|(reply, _)| parts.outbox.add(reply, Ok(())));
    }

    /// For a request that has succeeded. With `needs_mirror`, it fails if the topic cannot be loaded.
    pub fn answer(&mut self, outbox: &mut Outbox, topic: &str, reply: Reply, needs_mirror: bool) {
        match self.all.get_mut(topic) {
            _ if matches!(reply, Reply::Nobody) => {}
            Some(Channel { stage: Stage::Loading(_) | Stage::Judging(_), waiting, .. }) => {
                waiting.push((reply, needs_mirror))
            }
            Some(Channel { stage: Stage::Unheard(error), .. }) if needs_mirror => {
                outbox.add(reply, Err(error.clone()))
            }
            _ => outbox.add(reply, Ok(())),
        }
    }

    pub fn take_confirmation(
        &mut self,
        parts: &mut Parts,
        (topic, attempt): (Arc<str>, u64),
        outcome: Result<ConnectionId, Failure>,
    ) {
        match (self.all.get_mut(&topic), outcome) {
            (Some(channel), Ok(connection)) if channel.attempt == attempt => {
                channel.connection = Some(connection)
            }
            (Some(channel), Err(failure)) if channel.attempt == attempt => self.fail(parts, &topic, failure),
            (None, Ok(connection)) => parts.shards.ask_connection(connection, topic, Order::Unsubscribe),
            _ => {}
        }
    }

    pub fn take_page(
        &mut self,
        parts: &mut Parts,
        (topic, page, from): (Arc<str>, &Page, ConnectionId),
        outcome: Result<Frame, Failure>,
    ) {
        let Some(channel) = self.all.get_mut(&topic).filter(|it| it.attempt == page.attempt) else { return };
        let Stage::Loading(load) = &mut channel.stage else { return };
        let next = match outcome {
            // The slot has moved between the subscription and this page.
            Ok(_) if channel.connection != Some(from) => return self.listen(parts, topic),
            Ok(reply) => {
                self.strikes.take_if(|(bytes, _)| page.bytes_max >= *bytes);
                load.add(page, &reply)
            }
            Err(failure) => {
                if failure == Failure::Unanswered && page.bytes_max > PAGE_BYTES_MAX {
                    let (bytes, count) = self.strikes.get_or_insert((page.bytes_max, 0));
                    (*bytes, *count) = (page.bytes_max.min(*bytes), *count + 1);
                    if *count >= STRIKES_MAX {
                        self.too_large = Some((*bytes, REFUSAL_TICKS));
                    }
                }
                return self.fail(parts, &topic, failure);
            }
        };
        match next {
            Ok(Some(Page { bytes_max, .. })) if self.too_large.is_some_and(|it| bytes_max >= it.0) => {
                let reason = format!(
                    "the broker ends the connection rather than send {bytes_max} bytes of it at once; \
                     raise its `client-output-buffer-limit pubsub`"
                );
                self.refuse(parts, &topic, &reason);
            }
            Ok(Some(page)) => parts.shards.ask(topic, Order::Load(Box::new(page))),
            Ok(None) => {
                let mut nodes = load.snapshot().into_iter().flat_map(|it| &it.users).map(|it| it.0);
                let beat =
                    nodes.any(|it| !parts.lease.knows(it)).then(|| parts.lease.next_verdict(parts.shards));
                if let Stage::Loading(load) = std::mem::replace(&mut channel.stage, Stage::Live) {
                    channel.stage = Stage::Judging(load);
                }
                match beat.flatten() {
                    Some(beat) => self.judging.push((topic, page.attempt, beat)),
                    None => self.finish(parts, &topic, page.attempt, false),
                }
            }
            Err(reason) => self.refuse(parts, &topic, &reason),
        }
    }

    /// After a beat has had its reply, or has failed.
    pub fn take_verdict(&mut self, parts: &mut Parts, beat: u64, is_sure: bool) {
        for (topic, attempt, _) in Vec::from_iter(self.judging.extract_if(.., |it| it.2 <= beat)) {
            self.finish(parts, &topic, attempt, is_sure);
        }
    }

    /// For a topic whose list at the broker may lack a user of this node, or whose channel has ended.
    pub fn fail(&mut self, parts: &mut Parts, topic: &Arc<str>, failure: Failure) {
        if matches!(failure, Failure::Refused(_)) && self.has(topic) {
            self.trouble.1 = Some((topic.clone(), failure.clone().into()));
        }
        self.set_unheard(parts, topic, failure.into());
    }

    pub fn lose_connection(&mut self, parts: &mut Parts, id: ConnectionId) {
        for topic in self.topics(|channel| channel.connection == Some(id)) {
            self.set_unheard(parts, &topic, Failure::Unanswered.into());
        }
    }

    /// Listens again to each topic that is not heard at its slot's primary, or with `is_total` to every topic.
    pub fn repair(&mut self, parts: &mut Parts, is_total: bool) {
        self.has_unheard = false;
        let mut due = Vec::new();
        for (topic, channel) in &self.all {
            let owner = parts.shards.link_for(channel.slot).map(|link| link.id);
            let is_astray = channel.connection.is_some_and(|id| Some(id) != owner);
            let is_unheard = matches!(channel.stage, Stage::Unheard(_));
            match parts.shards.can_reach(channel.slot) {
                true => due.extend((is_total || is_astray || is_unheard).then(|| topic.clone())),
                false => self.has_unheard |= is_unheard,
            }
        }
        due.into_iter().for_each(|topic| self.listen(parts, topic));
    }

    pub fn tick(&mut self, parts: &mut Parts) {
        self.too_large = self.too_large.and_then(|(bytes, ticks)| Some((bytes, ticks.checked_sub(1)?)));
        if self.has_unheard {
            self.repair(parts, false);
        }
        if let gaps @ 1.. = std::mem::take(&mut self.trouble.0) {
            let name = &parts.hub.name;
            warn!(
                "topics of `{name}` may have missed messages, so their subscribers are closed with 1013: {gaps}"
            );
        }
    }

    /// The last topic that the broker has refused since this was called before.
    pub fn take_refusal(&mut self) -> Option<(Arc<str>, TopicError)> {
        self.trouble.1.take()
    }

    fn topics(&self, is_wanted: impl Fn(&Channel) -> bool) -> Vec<Arc<str>> {
        self.all.iter().filter(|(_, channel)| is_wanted(channel)).map(|(topic, _)| topic.clone()).collect()
    }

    /// Unless it `is_sure`, a node that the last beat did not know counts as alive until a later one.
    fn finish(&mut self, parts: &mut Parts, topic: &str, attempt: u64, is_sure: bool) {
        let Some(channel) = self.all.get_mut(topic).filter(|it| it.attempt == attempt) else { return };
        let Stage::Judging(load) = std::mem::replace(&mut channel.stage, Stage::Live) else { return };
        if let Some((asked, snapshot)) = load.finish() {
            let is_alive = |node| !is_sure || parts.lease.knows(node);
            self.trouble.0 += usize::from(parts.hub.load(parts.broker, &asked, snapshot, is_alive));
        }
        std::mem::take(&mut channel.waiting)
            .into_iter()
            .for_each(|(reply, _)| parts.outbox.add(reply, Ok(())));
    }

    /// For a topic that will not load by being tried again.
    fn refuse(&mut self, parts: &mut Parts, topic: &Arc<str>, reason: &str) {
        let error = TopicError::Broker(format!("the topic cannot be loaded: {reason}"));
        self.trouble.1 = Some((topic.clone(), error.clone()));
        parts.hub.give_up_loading(topic);
        self.set_unheard(parts, topic, error);
    }

    fn set_unheard(&mut self, parts: &mut Parts, topic: &Arc<str>, error: TopicError) {
        let Some(channel) = self.all.get_mut(topic) else { return };
        channel.unsubscribe(parts.shards, topic);
        for (reply, needs_mirror) in std::mem::take(&mut channel.waiting) {
            parts.outbox.add(reply, if needs_mirror { Err(error.clone()) } else { Ok(()) });
        }
        (channel.attempt, channel.stage, self.has_unheard) = (0, Stage::Unheard(error), true);
    }
}

impl Channel {
    fn unsubscribe(&mut self, shards: &mut Shards, topic: &Arc<str>) {
        if let Some(connection) = self.connection.take() {
            shards.ask_connection(connection, topic.clone(), Order::Unsubscribe);
        }
    }
}
