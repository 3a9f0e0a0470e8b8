//! The calls on a hub that mean something only with a broker.

use std::sync::Arc;

use super::broker::{Attachment, BrokerStatus, MESSAGE_BYTES_MAX, Order, Receipt, Reply, ScriptCall, Sender};
use super::{Hub, Message, TopicError, TopicOptions};

pub struct Run {
    /// It rises each time that a task begins.
    pub epoch: u64,
    /// The last due time for which the task had run, or else the time at which it first began.
    pub covered: u64,
}

impl Hub {
    #[inline]
    pub fn has_broker(&self) -> bool {
        self.broker.is_some()
    }

    pub fn broker_status(&self) -> Option<BrokerStatus> {
        self.broker.as_ref().map(|broker| broker.status())
    }

    /// Whether even a publisher that has said `wait = false` should wait.
    pub fn is_broker_behind(&self) -> bool {
        self.broker.as_ref().is_some_and(|broker| broker.is_behind())
    }

    /// A worker for which a publisher of this topic should pause.
    pub fn congested_by(&self, name: &str) -> Result<Option<usize>, TopicError> {
        Ok(self.with_topic(name, |topic| self.congested(topic)).transpose()?.flatten())
    }

    /// The answer comes once the broker has the message, and this node's workers have been told of it. The message may
    /// wait for [`Self::flush`].
    pub fn publish_at_broker(
        &self,
        name: &str,
        options: TopicOptions,
        message: Message,
        sender: Sender,
        reply: Reply,
    ) -> Result<(), TopicError> {
        match &self.broker {
            Some(_) if message.payload.len() > MESSAGE_BYTES_MAX => Err(TopicError::MessageTooLarge),
            Some(broker) => broker.gather(name, Order::Publish(options, message, sender), reply),
            None => Err(TopicError::Broker("there is no broker".into())),
        }
    }

    pub fn flush(&self) {
        self.broker.iter().for_each(|broker| broker.flush());
    }

    /// For a publish with `wait = false` that has been refused. It is logged and counted.
    pub fn note_lost_publish(&self, reason: TopicError) {
        if let Some(broker) = &self.broker {
            broker.note_lost_publish(reason);
        }
    }

    /// The term in which this node may run a task now. Each time that the node gains the task, it has a new one.
    pub fn task_term(&self, task: &str) -> Option<u64> {
        self.broker.as_ref()?.tasks.term(task)
    }

    /// Waits until that is no longer `known`. Meanwhile the node claims the task, or keeps it.
    pub async fn next_task_term(self: Arc<Self>, task: String, known: Option<u64>) -> Option<u64> {
        let broker = self.broker.as_ref()?;
        broker.tasks.next_term(&task, known, || broker.tell(&"".into(), Order::WantBeat)).await
    }

    /// Notes that a task begins at this time, or that it runs for this due time. Times are seconds since 1970.
    pub async fn note_run(self: Arc<Self>, task: String, time: u64, is_due: bool) -> Result<Run, TopicError> {
        let (sender, reply) = tokio::sync::oneshot::channel();
        if let Some(broker) = &self.broker {
            broker.ask(&task, Order::NoteRun(time, is_due, sender))?;
        }
        let reply = reply.await.unwrap_or_else(|_| Ok(String::new()))?;
        let parse = |(epoch, covered): (&str, &str)| {
            Some(Run { epoch: epoch.parse().ok()?, covered: covered.parse().ok()? })
        };
        reply
            .split_once(' ')
            .and_then(parse)
            .ok_or_else(|| TopicError::Broker("the broker did not answer".into()))
    }

    /// Once, before [`Self::run`] is polled.
    pub fn attach(&self, attachment: Arc<dyn Attachment>) {
        if let Some(broker) = &self.broker {
            broker.attachment.get_or_init(|| attachment);
        }
    }

    /// Its keys are in the slot of the topic `name`. It may wait for [`Self::flush`].
    pub fn call_script(&self, name: &str, call: ScriptCall) {
        if let Some(broker) = &self.broker {
            broker.call_script(name, call);
        }
    }

    /// To the [`Attachment`] of another node. It is dropped while the broker is away.
    pub fn send_packet(&self, node: u64, packet: Vec<u8>) {
        if let Some(broker) = &self.broker {
            let _ = broker.gather("", Order::Packet(node, packet), Reply::Nobody);
            broker.flush();
        }
    }

    /// So that other nodes soon hear of a change in [`Attachment::is_host`].
    pub fn renew_lease(&self) {
        self.broker.iter().for_each(|broker| broker.tell(&"".into(), Order::WantBeat));
    }

    /// For a node that stops. Others then take over its tasks, and drop its users, without waiting for a timeout. The
    /// answer comes once the broker has all that this node has sent.
    pub fn resign(&self) -> Option<Receipt> {
        self.broker.as_ref()?.ask("", Order::Resign).ok()
    }
}
