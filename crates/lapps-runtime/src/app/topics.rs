//! A script's calls on topics. With a broker some wait for it, and under load some wait for their news to be delivered.

use std::sync::Arc;

use lapps_doc::{Text, Value};
use lapps_hub::{
    BrokerAnswer, Hold, Inbox, Member, Members, Message, Publication, Recall, Reply, Sender, Subscribed,
    Subscription, TopicError, TopicOptions, User,
};
use lapps_lua::app::{Answer, Reason, Ticket};
use lapps_net::{Id, Mailbox};
use lapps_proto::rpc::{Encoding, TopicData};
use lapps_proto::{Kind, event_stream};

use super::answers::{Answers, Results};
use super::delivery::Subscribers;
use super::feeds::{End, Feeds};
use super::news_queue::NewsQueue;
use super::replay::{self, FrameBudget};
use crate::process::news::{self, EncodedNews, Group};
use crate::process::{Directory, Link, Namespace, Process};

/// A handler that can wait copies no more than this for subscribers before it lets others run.
const UNINTERRUPTED_BYTES_MAX: usize = 32 << 20;

pub struct Topics {
    queue: NewsQueue<(Ticket, Continuation)>,
    from_broker: Results<Continuation>,
    inbox: Arc<dyn Inbox>,
    /// Publishes of this turn wait to be sent together.
    has_gathered: bool,
    /// Publishers that wait for another worker to catch up.
    paused: Vec<(Ticket, &'static Link)>,
    feeds: Feeds,
    /// The topic of the user whose upgrade is about to be accepted.
    held: Option<Hold>,
    namespace: Arc<Namespace>,
    frame_budget: FrameBudget,
    process: &'static Process,
    worker: usize,
}

/// Takes the broker's answers to publishes. Their numbers are a ticket and, above it, one more than the number of a
/// worker to pause for.
struct PublishInbox(Arc<Mailbox<(Ticket, Continuation)>>, &'static Directory);

/// How far a call has come.
pub enum Progress {
    Done(Answer),
    /// The answer must not overtake the news that is in the worker's mail by now.
    BehindNews(Continuation),
    Waiting(Ticket),
}

/// What is left of a call once the news in front of it has been delivered.
pub enum Continuation {
    /// With a worker that is behind, for which a publisher pauses.
    Answer(Answer, Option<&'static Link>),
    /// This member has left this topic.
    Unsubscribed(u64, String),
    /// The mirror of this topic has caught up with the broker.
    Read(Result<Hold, TopicError>, String, Box<Read>),
    /// This feed has something to take.
    Feed(u64),
}

/// A call that needs the topic as it is at the broker.
#[derive(Clone)]
pub enum Read {
    Subscribe(Id, Subscription),
    /// For a version's `app.subscribe`.
    OpenFeed(u32, Subscription),
    /// Keeps the mirror for [`Topics::address`].
    Hold,
    History(Recall),
    Presence,
    /// Answers an RPC client's `_presence`, or with a position its `_subscribe`.
    SendPresence(Id, Option<String>),
}

/// Who makes a call.
pub struct Caller<'a> {
    pub answers: &'a mut Answers,
    pub version: u32,
}

impl Topics {
    pub fn new(namespace: Arc<Namespace>, process: &'static Process, link: &'static Link) -> Self {
        let (used_bytes, limit_bytes) = (namespace.replay_bytes.clone(), process.settings.max_history);
        let from_broker = Results::new(link.waker());
        Self {
            queue: NewsQueue::new(link),
            inbox: Arc::new(PublishInbox(from_broker.mailbox(), process.directory)),
            from_broker,
            has_gathered: false,
            paused: Vec::new(),
            feeds: Feeds::default(),
            held: None,
            namespace,
            frame_budget: FrameBudget { used_bytes, limit_bytes },
            process,
            worker: link.number(),
        }
    }

    /// This worker's share of the news is delivered before the handler goes on, so it keeps its place among the
    /// handler's sends.
    pub fn publish(
        &mut self,
        caller: Caller,
        (topic, options): (&str, TopicOptions),
        message: Message,
        (sender, can_wait): (Sender, bool),
    ) -> Progress {
        let hub = &self.namespace.hub;
        let outcome = if hub.has_broker() {
            self.has_gathered = true;
            self.publish_at_broker(caller, (topic, options), message, (sender, can_wait))
        } else {
            hub.publish(topic, options, message, Some(self.worker)).map(|published| {
                let congested = published.congested.and_then(|worker| self.process.directory.get(worker));
                Progress::BehindNews(Continuation::Answer(Ok(Value::Null), congested))
            })
        };
        match outcome {
            Ok(progress) => progress,
            Err(error)
                if sender == Sender::Detached && hub.has_broker() && error != TopicError::MessageTooLarge =>
            {
                hub.note_lost_publish(error);
                Progress::Done(Ok(Value::Null))
            }
            Err(error) => Progress::Done(Err(Reason::Topic(error))),
        }
    }

    /// At the end of a turn.
    #[inline]
    pub fn flush(&mut self) {
        if std::mem::take(&mut self.has_gathered) {
            self.namespace.hub.flush();
        }
    }

    pub fn disconnect(
        &mut self,
        caller: Caller,
        (topic, options): (&str, TopicOptions),
        close: (u16, &str),
        sender: Sender,
    ) -> Progress {
        match self.namespace.hub.disconnect(topic, options, close, sender) {
            Ok(None) => Progress::BehindNews(Continuation::Answer(Ok(Value::Null), None)),
            Ok(Some(receipt)) => {
                let work = async move { Continuation::of(receipt.wait().await, None) };
                Progress::Waiting(caller.answers.start(caller.version, &self.from_broker, work))
            }
            Err(error) => Progress::Done(Err(Reason::Topic(error))),
        }
    }

    pub fn read(
        &mut self,
        caller: Caller,
        to: &mut Subscribers,
        topic: &str,
        options: TopicOptions,
        read: Read,
    ) -> Progress {
        match self.try_read(to, topic, &read, true) {
            Err(TopicError::Behind) => {
                let (caught_up, topic) = (self.namespace.hub.catch_up(topic, options), topic.to_owned());
                let work = async move { Continuation::Read(caught_up.await, topic, Box::new(read)) };
                Progress::Waiting(caller.answers.start(caller.version, &self.from_broker, work))
            }
            outcome => outcome.unwrap_or_else(|error| Progress::Done(Err(Reason::Topic(error)))),
        }
    }

    /// What was published before now must not arrive after what the handler sends next.
    pub fn unsubscribe(&mut self, to: &mut Subscribers, id: Id, topic: &str) -> Progress {
        let member = self.member(id, to.sockets.group(id));
        self.namespace.hub.unsubscribe(topic, member);
        Progress::BehindNews(Continuation::Unsubscribed(member.id, topic.into()))
    }

    pub fn subscriptions(&self, id: Id, group: Group) -> Answer {
        let own = self.namespace.hub.subscriptions_of(self.member(id, group));
        let entries = own.iter().filter_map(|(topic, position)| {
            let position = position.to_string().as_str().into();
            Value::object(vec![("position".into(), position), ("topic".into(), (&**topic).into())]).ok()
        });
        list(entries.collect()).map_err(Reason::Topic)
    }

    pub fn set_presence(&self, id: Id, group: Group, topic: &str, user: &User) -> bool {
        self.namespace.hub.set_presence(topic, self.member(id, group), user)
    }

    /// Subscribes a socket to its user's topic, unless it has gone.
    pub fn address(&mut self, socket: Option<(Id, Group)>, topic: &str) {
        if let Some((id, group)) = socket {
            // So that it is not listed to the client, and cannot fail.
            let wish = Subscription { is_by_client: true, count_max: usize::MAX, ..Subscription::default() };
            let _ = self.namespace.hub.subscribe(topic, self.member(id, group), &wish, || true);
        }
        self.held = None;
    }

    pub fn stop_addressing(&self, id: Id, group: Group) {
        self.namespace.hub.leave_user_topic(self.member(id, group));
    }

    /// Each message is an event of its own, so a loop that is behind lets others run.
    pub fn read_feed(&mut self, feed: u64, ticket: Ticket, client: Option<u64>) {
        client.into_iter().for_each(|client| self.feeds.set_client(feed, client));
        if !self.feeds.wait(feed, ticket) {
            self.queue.push_mark((ticket, Continuation::Feed(feed)));
        }
    }

    pub fn end_feed(&mut self, feed: u64) {
        self.namespace.hub.forget(Member { worker: self.worker, id: feed });
        if let Some(ticket) = self.feeds.remove(feed) {
            self.queue.push_mark((ticket, Continuation::Feed(feed)));
        }
    }

    /// Those that the handlers of one client read, or of any.
    pub fn end_feeds_of_clients(&mut self, client: Option<u64>) {
        self.feeds.of_clients(client).into_iter().for_each(|feed| self.end_feed(feed));
    }

    /// Those of one version, or all.
    pub fn end_feeds(&mut self, version: Option<u32>) {
        self.feeds.numbers(version).into_iter().for_each(|feed| self.end_feed(feed));
    }

    pub fn forget(&mut self, id: Id, group: Group) {
        self.namespace.hub.forget(self.member(id, group));
    }

    /// A ticket after which a subscriber of this topic may be given a long answer, unless it may be at once.
    pub fn wait_in_crowd(&mut self, caller: Caller, topic: &str, is_share_used: bool) -> Option<Ticket> {
        let ticket =
            (is_share_used || self.queue.is_crowded(topic)).then(|| caller.answers.issue(caller.version))?;
        self.queue.wait_in_crowd(topic, ticket);
        Some(ticket)
    }

    /// A broker's reply proves that all earlier news has been posted. So the worker's mail must be read between this
    /// call and [`Self::queue_replies`].
    pub fn collect_replies(&mut self) {
        self.from_broker.collect();
    }

    pub fn queue_replies(&mut self) {
        while let Some(reply) = self.from_broker.pop() {
            self.queue.push_mark(reply);
        }
    }

    pub fn queue_news(&mut self, members: Members, news: Arc<EncodedNews>, counted_bytes: usize) {
        self.feeds.hear(&members, &news.news, |ticket, feed| {
            self.queue.push_mark((ticket, Continuation::Feed(feed)))
        });
        self.queue.push(members, news, counted_bytes);
    }

    /// After [`Progress::BehindNews`] and a look at the mail. It finishes the call at once if that is little work, or
    /// if the handler cannot wait.
    pub fn finish(
        &mut self,
        caller: Caller,
        to: &mut Subscribers,
        rest: Continuation,
        can_wait: bool,
    ) -> Progress {
        let bytes_max = if can_wait { UNINTERRUPTED_BYTES_MAX } else { usize::MAX };
        let is_delivered = self.queue.deliver_messages(to, bytes_max);
        let is_paused =
            matches!(rest, Continuation::Answer(_, Some(link)) if can_wait && !link.has_caught_up());
        if is_delivered && !is_paused {
            return self.go_on(to, rest);
        }
        let ticket = caller.answers.issue(caller.version);
        self.finish_later(ticket, rest);
        Progress::Waiting(ticket)
    }

    pub fn finish_later(&mut self, ticket: Ticket, rest: Continuation) {
        self.queue.push_mark((ticket, rest));
    }

    /// Before a stop closes the subscribers.
    pub fn deliver_all(&mut self, to: &mut Subscribers) {
        self.queue.deliver_messages(to, usize::MAX);
    }

    #[inline]
    pub fn has_work(&self) -> bool {
        self.queue.has_messages() || self.paused.iter().any(|(_, link)| link.has_caught_up())
    }

    pub fn has_paused(&self) -> bool {
        !self.paused.is_empty()
    }

    /// Delivers a little, or gives a call that has come further.
    pub fn step(&mut self, answers: &Answers, to: &mut Subscribers) -> Option<(Ticket, Progress)> {
        if let Some(place) = self.paused.iter().rposition(|(_, link)| link.has_caught_up()) {
            return Some((self.paused.swap_remove(place).0, Progress::Done(Ok(Value::Null))));
        }
        let Some((ticket, rest)) = self.queue.pop_reached() else {
            self.queue.deliver_messages(to, 0);
            return None;
        };
        answers.waiter(ticket)?;
        if let Continuation::Answer(Ok(_), Some(link)) = rest {
            self.paused.push((ticket, link));
            return None;
        }
        Some((ticket, self.go_on(to, rest)))
    }

    #[inline]
    pub fn has_crowds(&self) -> bool {
        self.queue.has_crowds()
    }

    /// Gives the ticket of a handler that may go on.
    pub fn step_crowd(&mut self, to: &mut Subscribers) -> Option<Ticket> {
        self.queue.step_crowd(to)
    }

    fn member(&self, id: Id, group: Group) -> Member {
        Member { worker: self.worker, id: group.member(id) }
    }

    fn publish_at_broker(
        &self,
        caller: Caller,
        (topic, options): (&str, TopicOptions),
        message: Message,
        (sender, can_wait): (Sender, bool),
    ) -> Result<Progress, TopicError> {
        let hub = &self.namespace.hub;
        let congested = hub.congested_by(topic)?;
        if sender == Sender::Detached && !(can_wait && (congested.is_some() || hub.is_broker_behind())) {
            hub.publish_at_broker(topic, options, message, sender, Reply::Nobody)?;
            return Ok(Progress::Done(Ok(Value::Null)));
        }
        let ticket = caller.answers.issue(caller.version);
        let number = u64::from(ticket) | congested.map_or(0, |worker| worker as u64 + 1) << Ticket::BITS;
        let outcome =
            hub.publish_at_broker(topic, options, message, sender, Reply::Inbox(self.inbox.clone(), number));
        outcome.map(|()| Progress::Waiting(ticket)).inspect_err(|_| caller.answers.cancel(ticket))
    }

    fn go_on(&mut self, to: &mut Subscribers, rest: Continuation) -> Progress {
        match rest {
            Continuation::Answer(answer, _) => Progress::Done(answer),
            Continuation::Unsubscribed(member, topic) => {
                let id = Id::from_bits(member);
                self.queue.leave_out_of_changes(&topic, member);
                to.sockets.withheld().drop_topic(id, &topic);
                Progress::Done(Ok(Value::Bool(to.connections.is_open(id))))
            }
            Continuation::Feed(feed) => Progress::Done(match self.feeds.take(feed) {
                Ok(publication) => history_entry(&publication).ok_or(Reason::Topic(TopicError::TooLarge)),
                Err(End::Closed) => Ok(Value::Bool(false)),
                Err(End::Gap(cause)) => Err(Reason::Text(format!("gap: {cause}"))),
            }),
            Continuation::Read(hold, topic, read) => hold
                .and_then(|hold| {
                    let progress = self.try_read(to, &topic, &read, false);
                    self.held = Some(hold).filter(|_| matches!(*read, Read::Hold));
                    progress
                })
                .unwrap_or_else(|error| Progress::Done(Err(Reason::Topic(error)))),
        }
    }

    /// With `may_wait`, the error may be [`TopicError::Behind`].
    fn try_read(
        &mut self,
        to: &mut Subscribers,
        topic: &str,
        read: &Read,
        may_wait: bool,
    ) -> Result<Progress, TopicError> {
        let hub = &self.namespace.hub;
        let value = match read {
            Read::Subscribe(id, wish) => {
                return self.subscribe(to, *id, topic, &Subscription { may_wait, ..wish.clone() });
            }
            Read::OpenFeed(version, wish) => {
                let id = self.feeds.next_number().ok_or(TopicError::TooManyFeeds)?;
                let (member, wish) =
                    (Member { worker: self.worker, id }, Subscription { may_wait, ..wish.clone() });
                let subscribed =
                    hub.subscribe(topic, member, &wish, || true).inspect_err(|_| hub.forget(member))?;
                self.feeds.add(id, *version, &subscribed.kept);
                Value::Unsigned(id)
            }
            Read::History(_) | Read::Hold if may_wait && hub.has_broker() => return Err(TopicError::Behind),
            Read::History(recall) => {
                list(hub.history(topic, *recall)?.iter().filter_map(|it| history_entry(it)).collect())?
            }
            Read::Hold => Value::Bool(true),
            Read::Presence => list(hub.presence(topic)?)?,
            Read::SendPresence(id, position) => {
                if let Some(encoding) = to.sockets.encoding(*id) {
                    let users = hub.encoded_presence(topic, encoding == Encoding::Json)?;
                    let response = encoding.presence_response(position.as_deref(), users.count, &users.pages);
                    to.connections.send_if_open(*id, encoding.kind(), &response);
                }
                Value::Bool(true)
            }
        };
        Ok(Progress::Done(Ok(value)))
    }

    fn subscribe(
        &self,
        to: &mut Subscribers,
        id: Id,
        topic: &str,
        wish: &Subscription,
    ) -> Result<Progress, TopicError> {
        let (group, is_open) = (to.sockets.group(id), to.connections.is_open(id));
        let Subscribed { position, kept, is_new } =
            self.namespace.hub.subscribe(topic, self.member(id, group), wish, || is_open)?;
        if wish.options.is_latest {
            to.connections.limit_unsent(id);
        }
        replay::send(to, id, group, &kept, &self.frame_budget);
        // A client that has had no message yet must come back with an id too.
        if is_new && group == Group::Events {
            to.connections.send_events(id, |bytes| event_stream::write_id(&position.to_string(), bytes));
        }
        let answer = Ok(position.to_string().as_str().into());
        // The position that an old subscriber is told must not overtake a message that is on its way.
        Ok(if is_new {
            Progress::Done(answer)
        } else {
            Progress::BehindNews(Continuation::Answer(answer, None))
        })
    }
}

impl Continuation {
    fn of(answer: BrokerAnswer, congested: Option<&'static Link>) -> Self {
        Self::Answer(answer.map(|()| Value::Null).map_err(Reason::Topic), congested)
    }
}

impl Inbox for PublishInbox {
    fn post(&self, answers: std::vec::Drain<(u64, BrokerAnswer)>) {
        self.0.post(answers.map(|(number, answer)| {
            let congested = ((number >> Ticket::BITS) as usize).checked_sub(1).and_then(|it| self.1.get(it));
            (number as Ticket, Continuation::of(answer, congested))
        }));
    }
}

fn list(items: Vec<Value>) -> Result<Value, TopicError> {
    Value::array(items).map_err(|_| TopicError::TooLarge)
}

fn history_entry(publication: &Publication) -> Option<Value> {
    let (data, kind) = match news::data_of(publication)? {
        TopicData::Document(document) => (document, None),
        TopicData::Bytes(kind, bytes) => (Value::String(Text::new(bytes)), Some(kind)),
    };
    let mut members =
        vec![("data".into(), data), ("position".into(), publication.position.to_string().as_str().into())];
    members.extend((kind == Some(Kind::Binary)).then(|| ("kind".into(), "binary".into())));
    Value::object(members).ok()
}
