//! Topics: who is subscribed, what is kept, and who is present.
//!
//! Under a topic's lock a message takes its position, joins the history and is posted to each worker, with a snapshot
//! of that worker's subscribers. A subscription reads the history under the same lock. So all subscribers see one
//! order, with no gap and no duplicate between kept and live messages.
//!
//! With a broker, that gives the positions, and each topic here is a mirror of one there. Subscribing and reading work
//! on the mirror just as they do on a topic of this process alone.

mod broker;
mod cluster;
mod error;
mod history;
mod membership;
mod message;
mod mirror;
mod mirroring;
mod options;
mod pages;
mod presence;
mod subscriptions;
mod table;
#[cfg(test)]
mod tests;
mod topic;
mod upkeep;

use std::hash::RandomState;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use lapps_doc::Value;
use parking_lot::Mutex;
use tokio::sync::Notify;

pub use self::broker::{Attachment, Roster, ScriptCall, ScriptError};
use self::broker::{Broker, Order};
pub use self::broker::{BrokerAddress, BrokerAnswer, BrokerStatus, Inbox, Receipt, Reply, Sender};
pub use self::cluster::Run;
pub use self::error::TopicError;
pub use self::history::Recall;
use self::membership::Subscriptions;
pub use self::message::*;
pub use self::options::TopicOptions;
pub use self::pages::EncodedList;
use self::presence::Presence;
pub use self::presence::User;
pub use self::subscriptions::{Subscribed, Subscription};
use self::topic::{Shard, Topic};

const SHARDS: usize = 64;

/// The topics of one application.
///
/// Locks are taken in this order: one of `subscriptions`, one of `shards`, and then any other.
pub struct Hub {
    name: String,
    broker: Option<Broker>,
    workers: Box<dyn Workers>,
    shards: [Mutex<Shard>; SHARDS],
    hasher: RandomState,
    /// By worker.
    subscriptions: [Mutex<Subscriptions>; SHARDS],
    /// The topics whose presence has changed.
    presence_news: Mutex<Vec<Arc<str>>>,
    has_presence_news: Notify,
    kept_bytes: AtomicUsize,
    kept_bytes_max: usize,
    next_to_evict: AtomicUsize,
    has_been_full: AtomicBool,
}

pub struct Published {
    /// A worker for which the publisher should pause.
    pub congested: Option<usize>,
    /// It comes once the broker has the message, and this node's workers have been told of it.
    pub receipt: Option<Receipt>,
}

/// Keeps the mirror of a topic.
pub struct Hold {
    hub: Arc<Hub>,
    topic: Arc<str>,
}

impl Hub {
    /// Some thread must then poll [`Self::run`]. `name` sets its topics apart from others at the broker.
    pub fn new(
        name: &str,
        workers: impl Workers,
        kept_bytes_max: usize,
        broker: Option<&BrokerAddress>,
    ) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            broker: broker.map(Broker::new),
            workers: Box::new(workers),
            shards: std::array::from_fn(|_| Mutex::default()),
            hasher: RandomState::new(),
            subscriptions: std::array::from_fn(|_| Mutex::default()),
            presence_news: Mutex::default(),
            has_presence_news: Notify::new(),
            kept_bytes: 0.into(),
            kept_bytes_max,
            next_to_evict: 0.into(),
            has_been_full: false.into(),
        })
    }

    /// It reaches every subscriber of this node, or none.
    pub fn publish(
        &self,
        name: &str,
        options: TopicOptions,
        message: Message,
        origin: Option<usize>,
    ) -> Result<Published, TopicError> {
        if self.broker.is_some() {
            let ((reply, receipt), congested) = (Reply::with_receipt(), self.congested_by(name)?);
            self.publish_at_broker(name, options, message, Sender::Other, reply)?;
            self.flush();
            return Ok(Published { congested, receipt: Some(receipt) });
        }
        let append = |topic: &mut Topic| {
            let congested = self.congested(topic)?.filter(|&worker| Some(worker) != origin);
            let position = Position { tag: topic.tag, number: topic.history.head().number + 1 };
            let publication = topic.publication(position, message);
            topic.history.push(&publication, options.history);
            self.workers.post(
                &topic.audience,
                News::Publication { publication, is_latest: options.is_latest },
                origin,
            );
            Ok::<_, TopicError>(congested)
        };
        let congested = match options.history {
            0 => self.with_topic(name, append).unwrap_or(Ok(None)),
            _ => self.with_new_topic(name, options, append).inspect(|_| self.make_room(name)),
        };
        Ok(Published { congested: congested?, receipt: None })
    }

    /// Closes the subscribers of a topic.
    pub fn disconnect(
        &self,
        name: &str,
        options: TopicOptions,
        (code, reason): (u16, &str),
        sender: Sender,
    ) -> Result<Option<Receipt>, TopicError> {
        if let Some(broker) = &self.broker {
            return broker.ask(name, Order::Close(options, code, reason.into(), sender)).map(Some);
        }
        self.with_topic(name, |topic| {
            self.workers.post(&topic.audience, News::Close(code, reason.into()), None)
        });
        Ok(None)
    }

    /// With a broker, call it under a [`Hold`].
    pub fn history(&self, name: &str, recall: Recall) -> Result<Vec<Arc<Publication>>, TopicError> {
        let kept = self.with_topic(name, |topic| topic.history.recall(recall));
        kept.unwrap_or(matches!(recall, Recall::Last(_)).then(Vec::new)).ok_or(TopicError::Gap)
    }

    /// The [`User::entry`] of each who is there.
    pub fn presence(&self, name: &str) -> Result<Vec<Value>, TopicError> {
        self.with_presence(name, |presence| presence.entries())
    }

    /// Likewise, in JSON or CBOR. Only what has changed since the last call is encoded.
    pub fn encoded_presence(&self, name: &str, is_json: bool) -> Result<EncodedList, TopicError> {
        self.with_presence(name, |presence| presence.encoded_entries(is_json))
    }

    /// Brings the mirror of a topic up to all that the broker had taken before this call.
    pub fn catch_up(
        self: &Arc<Self>,
        name: &str,
        options: TopicOptions,
    ) -> impl Future<Output = Result<Hold, TopicError>> + Send + use<> {
        let topic = self.with_new_topic(name, options, |topic| {
            topic.holds += 1;
            topic.name.clone()
        });
        let (hold, receipt) =
            (Hold { hub: self.clone(), topic }, self.broker.as_ref().map(|it| it.ask(name, Order::Fence)));
        async move {
            if let Some(receipt) = receipt {
                receipt?.wait().await?;
            }
            Ok(hold)
        }
    }

    fn with_presence<R: Default>(
        &self,
        name: &str,
        read: impl FnOnce(&mut Presence) -> R,
    ) -> Result<R, TopicError> {
        let result = self.with_topic(name, |topic| topic.is_known().then(|| read(&mut topic.presence)));
        result.flatten().or(self.broker.is_none().then(R::default)).ok_or(TopicError::Behind)
    }

    fn congested(&self, topic: &Topic) -> Result<Option<usize>, TopicError> {
        topic.audience.keys().try_fold(None, |congested, &worker| match self.workers.load(worker) {
            Load::Light => Ok(congested),
            Load::Heavy => Ok(Some(worker)),
            Load::Full => Err(TopicError::Overloaded),
        })
    }

    /// For news whose sender cannot be refused. Subscribers whose worker cannot take it are closed instead.
    fn tell(&self, topic: &mut Topic, news: News) {
        let is_full = |worker: &usize| self.workers.load(*worker) == Load::Full;
        if topic.audience.keys().any(is_full) {
            let lost;
            (lost, topic.audience) =
                std::mem::take(&mut topic.audience).into_iter().partition(|it| is_full(&it.0));
            tracing::warn!("a worker of `{}` is too far behind, so subscribers on it are closed", self.name);
            self.workers.post(&lost, News::gap(), None);
        }
        self.workers.post(&topic.audience, news, None);
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.hub.with_topic(&self.topic, |topic| topic.holds -= 1);
    }
}
