//! A script's calls on topics. With a broker, some must wait for it.

use lapps_doc::{Text, Value};
use lapps_hub::{
    Member, Message, Publication, Recall, Receipt, Subscribed, Subscription, TopicError, TopicOptions,
};
use lapps_lua::app::{Answer, Publisher, Sockets, Ticket};
use lapps_net::Id;
use lapps_proto::Kind;
use lapps_proto::rpc::{Encoding, TopicData};

use super::AppWorker;
use crate::worker::{letter, outboxes};

impl Publisher for AppWorker {
    fn subscribe(&mut self, handle: u64, topic: &str, wish: Subscription) -> Option<Ticket> {
        self.read_mirror(topic, wish.options, move |this, topic, may_wait| {
            let (id, encoding) = (Id::from_bits(handle), this.encoding(handle));
            let (member, is_open) = (this.member(id, encoding), this.worker.connections.is_open(id));
            let Subscribed { position, kept } = this.commons.hub.subscribe(
                topic,
                member,
                &Subscription { may_wait, ..wish.clone() },
                || is_open,
            )?;
            if wish.options.is_latest {
                this.worker.connections.keep_fresh(id);
            }
            this.replay(id, letter::group_of(encoding), kept);
            // If it was subscribed already, the position that it is told must not overtake a message.
            this.read_mail();
            Ok(position.to_string().as_str().into())
        })
    }

    fn unsubscribe(&mut self, handle: u64, topic: &str) -> bool {
        let id = Id::from_bits(handle);
        self.commons.hub.unsubscribe(topic, self.member(id, self.encoding(handle)));
        // What was published before now must not arrive after what the handler sends next.
        self.read_mail();
        self.drop_withheld(id, topic);
        self.worker.connections.is_open(id)
    }

    fn publish(
        &mut self,
        topic: &str,
        options: TopicOptions,
        message: Message,
    ) -> Result<Option<Ticket>, TopicError> {
        let published = self.commons.hub.publish(topic, options, message, Some(self.worker.number))?;
        let congested = published.congested.and_then(|worker| self.worker.shared.directory.get(worker));
        self.congested = congested.or(self.congested);
        Ok(self.conclude(published.receipt))
    }

    fn disconnect(
        &mut self,
        topic: &str,
        options: TopicOptions,
        code: u16,
        reason: &str,
    ) -> Result<Option<Ticket>, TopicError> {
        self.commons.hub.disconnect(topic, options, code, reason).map(|receipt| self.conclude(receipt))
    }

    fn history(&mut self, topic: &str, options: TopicOptions, recall: Recall) -> Option<Ticket> {
        self.read_mirror(topic, options, move |this, topic, may_wait| {
            if may_wait && this.commons.hub.is_connected().is_some() {
                return Err(TopicError::Behind);
            }
            let entries = this.commons.hub.history(topic, recall)?;
            list(entries.iter().filter_map(|publication| history_entry(publication)).collect())
        })
    }

    fn presence(&mut self, topic: &str, options: TopicOptions) -> Option<Ticket> {
        self.read_mirror(topic, options, |this, topic, _| list(this.commons.hub.presence(topic)?))
    }

    fn claim(&mut self, task: &str) -> Result<Option<Ticket>, TopicError> {
        self.commons.hub.claim(task).map(|receipt| self.conclude(receipt))
    }

    fn is_congested(&mut self) -> bool {
        self.congested.take_if(|link| outboxes::has_caught_up(link));
        self.congested.is_some()
    }
}

impl AppWorker {
    pub(super) fn forget_subscriber(&mut self, id: Id, encoding: Option<Encoding>) {
        self.commons.hub.forget(self.member(id, encoding));
        if !self.withheld.is_empty() {
            self.withheld.remove(&id.bits());
        }
    }

    fn member(&self, id: Id, encoding: Option<Encoding>) -> Member {
        Member { worker: self.worker.number, id: letter::group_of(encoding) << Id::BITS | id.bits() }
    }

    /// This worker's share is delivered before the handler goes on, so it keeps its place among that one's sends.
    fn conclude(&mut self, receipt: Option<Receipt>) -> Option<Ticket> {
        let Some(receipt) = receipt else {
            self.read_mail();
            return None;
        };
        Some(self.start_then(receipt.wait(), |_, outcome| answer(outcome.map(Value::Bool))))
    }

    /// `read` is told whether it may say [`TopicError::Behind`]. If it does, it runs again when this node has caught up.
    fn read_mirror(
        &mut self,
        topic: &str,
        options: TopicOptions,
        read: impl Fn(&mut Self, &str, bool) -> Result<Value, TopicError> + Send + 'static,
    ) -> Option<Ticket> {
        let outcome = read(self, topic, true);
        if outcome != Err(TopicError::Behind) {
            self.answer = Some(answer(outcome));
            return None;
        }
        let (caught_up, topic) = (self.commons.hub.catch_up(topic, options), topic.to_owned());
        Some(self.start_then(caught_up, move |this, hold| {
            answer(hold.and_then(|_hold| read(this, &topic, false)))
        }))
    }
}

/// Sockets are left only if the worker has failed.
impl Drop for AppWorker {
    fn drop(&mut self) {
        for socket in std::mem::take(&mut self.sockets).into_iter().flatten() {
            self.forget_subscriber(socket.id, socket.encoding);
        }
    }
}

fn answer(outcome: Result<Value, TopicError>) -> Answer {
    outcome.map_err(|error| error.to_string())
}

fn list(items: Vec<Value>) -> Result<Value, TopicError> {
    Value::array(items).map_err(|_| TopicError::TooLarge)
}

fn history_entry(publication: &Publication) -> Option<Value> {
    let (data, kind) = match letter::data_of(publication)? {
        TopicData::Document(document) => (document, None),
        TopicData::Bytes(kind, bytes) => (Value::String(Text::new(bytes)), Some(kind)),
    };
    let mut members =
        vec![("data".into(), data), ("position".into(), publication.position.to_string().as_str().into())];
    members.extend((kind == Some(Kind::Binary)).then(|| ("kind".into(), "binary".into())));
    Value::object(members).ok()
}
