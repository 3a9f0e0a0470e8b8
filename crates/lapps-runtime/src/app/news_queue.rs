//! The news of topics that this worker has yet to deliver, and the handlers that wait behind it.
//!
//! Messages keep one order. What grows with a crowd, which is its changes of presence and the long answers that its
//! new subscribers get, waits apart in a queue for each topic. So one crowded topic holds up no other.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use lapps_hub::{Members, News};
use lapps_lua::app::Ticket;

use super::delivery::{Delivery, Subscribers};
use crate::process::Link;
use crate::process::news::EncodedNews;

/// `M` marks a place among the messages.
pub struct NewsQueue<M> {
    messages: VecDeque<Entry<M>>,
    /// The marks in front of which everything has been delivered.
    reached: VecDeque<M>,
    crowds: HashMap<Arc<str>, Crowd>,
    /// The keys of `crowds`, in the order of their next steps.
    rotation: VecDeque<Arc<str>>,
    link: &'static Link,
}

enum Entry<M> {
    News(Delivery),
    Mark(M),
}

#[derive(Default)]
struct Crowd {
    changes: VecDeque<Delivery>,
    /// Handlers that are about to give a subscriber a long answer.
    waiting: VecDeque<Ticket>,
    /// The two queues take turns.
    has_sent_changes: bool,
}

impl<M> NewsQueue<M> {
    pub fn new(link: &'static Link) -> Self {
        let (messages, reached, crowds, rotation) = Default::default();
        Self { messages, reached, crowds, rotation, link }
    }

    pub fn push(&mut self, members: Members, news: Arc<EncodedNews>, counted_bytes: usize) {
        let crowd = if let News::Presence(topic, _) = &news.news { Some(topic.clone()) } else { None };
        let delivery = Delivery::new(members, news, counted_bytes);
        match crowd {
            Some(topic) => self.crowd(&topic).changes.push_back(delivery),
            None => self.messages.push_back(Entry::News(delivery)),
        }
    }

    pub fn push_mark(&mut self, mark: M) {
        self.messages.push_back(Entry::Mark(mark));
    }

    pub fn pop_reached(&mut self) -> Option<M> {
        self.reached.pop_front()
    }

    #[inline]
    pub fn has_messages(&self) -> bool {
        !(self.messages.is_empty() && self.reached.is_empty())
    }

    /// Delivers messages until it has copied over `bytes_max`. Returns whether none is left.
    pub fn deliver_messages(&mut self, to: &mut Subscribers, bytes_max: usize) -> bool {
        let mut copied_bytes = 0usize;
        while copied_bytes <= bytes_max
            && let Some(entry) = self.messages.pop_front()
        {
            match entry {
                Entry::Mark(mark) => self.reached.push_back(mark),
                Entry::News(mut delivery) => {
                    let (bytes, is_done) = delivery.step(to);
                    copied_bytes = copied_bytes.saturating_add(bytes);
                    match is_done {
                        true => self.link.count_delivered(1, delivery.counted_bytes),
                        false => self.messages.push_front(Entry::News(delivery)),
                    }
                }
            }
        }
        self.messages.is_empty()
    }

    #[inline]
    pub fn has_crowds(&self) -> bool {
        !self.rotation.is_empty()
    }

    pub fn is_crowded(&self, topic: &str) -> bool {
        self.crowds.get(topic).is_some_and(|crowd| !crowd.waiting.is_empty())
    }

    pub fn wait_in_crowd(&mut self, topic: &str, ticket: Ticket) {
        self.crowd(topic).waiting.push_back(ticket);
    }

    /// One step for the next topic. Gives the ticket of a handler that may go on now.
    pub fn step_crowd(&mut self, to: &mut Subscribers) -> Option<Ticket> {
        let topic = self.rotation.pop_front()?;
        let crowd = self.crowds.get_mut(&topic)?;
        let ticket =
            (crowd.has_sent_changes || crowd.changes.is_empty()).then(|| crowd.waiting.pop_front()).flatten();
        crowd.has_sent_changes = ticket.is_none();
        if let Some(delivery) = crowd.changes.front_mut().filter(|_| ticket.is_none())
            && delivery.step(to).1
        {
            self.link.count_delivered(1, delivery.counted_bytes);
            crowd.changes.pop_front();
        }
        match crowd.changes.is_empty() && crowd.waiting.is_empty() {
            true => drop(self.crowds.remove(&topic)),
            false => self.rotation.push_back(topic),
        }
        ticket
    }

    /// For a member that has unsubscribed.
    pub fn leave_out_of_changes(&mut self, topic: &str, member: u64) {
        let changes = self.crowds.get_mut(topic).into_iter().flat_map(|crowd| &mut crowd.changes);
        changes.for_each(|delivery| delivery.leave_out(member));
    }

    fn crowd(&mut self, topic: &str) -> &mut Crowd {
        self.crowds.entry(topic.into()).or_insert_with_key(|topic| {
            self.rotation.push_back(topic.clone());
            Crowd::default()
        })
    }
}

/// The link passes to another worker.
impl<M> Drop for NewsQueue<M> {
    fn drop(&mut self) {
        let messages =
            self.messages.iter().filter_map(|it| if let Entry::News(it) = it { Some(it) } else { None });
        for delivery in messages.chain(self.crowds.values().flat_map(|crowd| &crowd.changes)) {
            self.link.count_delivered(1, delivery.counted_bytes);
        }
    }
}
