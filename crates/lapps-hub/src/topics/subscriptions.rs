//! Joining and leaving topics. Both take effect at once, from any thread.

use std::sync::Arc;

use parking_lot::MutexGuard;

use super::broker::Order;
use super::membership::{Membership, Subscriptions, recall_newest};
use super::{
    Hub, Member, Position, Publication, Recall, SHARDS, TopicError, TopicOptions, USER_TOPIC_PREFIX, User,
};

#[derive(Debug, Clone)]
pub struct Subscription {
    pub options: TopicOptions,
    pub recall: Option<Recall>,
    /// Who is to be present.
    pub user: Option<User>,
    /// How many the member may have.
    pub count_max: usize,
    /// Whether the client has asked for it, and not the application.
    pub is_by_client: bool,
    /// Whether [`TopicError::Behind`] may be the answer.
    pub may_wait: bool,
}

pub struct Subscribed {
    /// That of the topic's newest message.
    pub position: Position,
    /// The caller sends them, before it reads its mail.
    pub kept: Vec<Arc<Publication>>,
    /// The member was not subscribed before.
    pub is_new: bool,
}

impl Subscription {
    pub const COUNT_MAX: usize = 100_000;
}

impl Default for Subscription {
    fn default() -> Self {
        Self {
            options: TopicOptions::default(),
            recall: None,
            user: None,
            count_max: Self::COUNT_MAX,
            is_by_client: false,
            may_wait: false,
        }
    }
}

impl Hub {
    /// Subscribing twice is subscribing once, and repeats no message. `is_open` is asked under the lock that
    /// [`Self::forget`] takes, so a member that closes meanwhile leaves nothing behind.
    pub fn subscribe(
        &self,
        name: &str,
        member: Member,
        wish: &Subscription,
        is_open: impl FnOnce() -> bool,
    ) -> Result<Subscribed, TopicError> {
        let mut subscriptions = self.subscriptions_near(member);
        if !is_open() {
            return Err(TopicError::MemberIsGone);
        }
        let own = subscriptions.entry(member).or_default();
        let is_new = !own.contains_key(name);
        if is_new && own.len() >= wish.count_max {
            return Err(TopicError::TooManySubscriptions);
        }
        let may_be_behind = wish.may_wait && self.broker.is_some();
        if may_be_behind && self.with_topic(name, |topic| topic.is_known()) != Some(true) {
            return Err(TopicError::Behind);
        }
        let subscribed = self.with_new_topic(name, wish.options, |topic| {
            let kept = match (wish.recall, own.get(name)) {
                (None, _) => Some(Vec::new()),
                (Some(recall), None) => topic.history.recall(recall),
                (Some(recall), Some(membership)) => membership.recall_again(&topic.history, recall),
            };
            let kept = match kept {
                None if wish.options.is_latest && !may_be_behind => {
                    recall_newest(&topic.history, own.get(name))
                }
                kept => kept,
            };
            // The position may be from a node that is ahead of this one.
            let kept = kept.filter(|_| !may_be_behind || topic.is_known());
            let kept = kept.ok_or(if may_be_behind { TopicError::Behind } else { TopicError::Gap })?;
            let after = topic.history.head().number.saturating_sub(kept.len() as u64);
            if let Some(membership) = own.get_mut(name) {
                membership.after = membership.after.min(after);
            } else {
                Arc::make_mut(topic.audience.entry(member.worker).or_default()).insert(member.id);
                topic.holds += 1;
                if !std::mem::replace(&mut topic.has_had_subscribers, true) {
                    self.broker.iter().for_each(|it| it.tell(&topic.name, Order::Renew(topic.options)));
                }
                let user = wish.user.as_ref().map(|user| user.id.clone());
                let start = (!wish.is_by_client).then(|| topic.history.head());
                own.insert(topic.name.clone(), Membership { user, after, start });
                if let Some(user) = wish.user.as_ref().filter(|user| topic.presence.join_here(user)) {
                    self.broker.iter().for_each(|it| it.tell(&topic.name, Order::Join(user.clone(), true)));
                }
            }
            Ok(Subscribed { position: topic.history.head(), kept, is_new })
        });
        self.make_room(name);
        subscribed
    }

    /// It does nothing for a member that is not subscribed.
    pub fn unsubscribe(&self, name: &str, member: Member) {
        let mut subscriptions = self.subscriptions_near(member);
        if let Some(membership) = subscriptions.get_mut(&member).and_then(|own| own.remove(name)) {
            self.leave(name, member, membership.user);
        }
    }

    /// The topics that the application has subscribed a member to, each with its position at that time.
    pub fn subscriptions_of(&self, member: Member) -> Vec<(Arc<str>, Position)> {
        let subscriptions = self.subscriptions_near(member);
        let own = subscriptions.get(&member).into_iter().flatten();
        own.filter_map(|(name, it)| Some((name.clone(), it.start?))).collect()
    }

    pub fn leave_user_topic(&self, member: Member) {
        let is_of_user = |name: &&Arc<str>| name.starts_with(USER_TOPIC_PREFIX);
        let name =
            self.subscriptions_near(member).get(&member).and_then(|own| own.keys().find(is_of_user).cloned());
        name.into_iter().for_each(|name| self.unsubscribe(&name, member));
    }

    /// Returns whether the member is present as that user.
    pub fn set_presence(&self, name: &str, member: Member, user: &User) -> bool {
        let subscriptions = self.subscriptions_near(member);
        let present_as = subscriptions.get(&member).and_then(|own| own.get(name)?.user.as_ref());
        present_as == Some(&user.id)
            && self.with_topic(name, |topic| topic.presence.update_here(user)).is_some()
    }

    /// For a member that has closed.
    pub fn forget(&self, member: Member) {
        let own = self.subscriptions_near(member).remove(&member);
        own.into_iter().flatten().for_each(|(name, membership)| self.leave(&name, member, membership.user));
    }

    fn leave(&self, name: &str, member: Member, user: Option<Arc<str>>) {
        self.with_topic(name, |topic| {
            topic.holds -= 1;
            if let Some(members) = topic.audience.get_mut(&member.worker)
                && Arc::make_mut(members).remove(&member.id)
                && members.is_empty()
            {
                topic.audience.remove(&member.worker);
            }
            if let Some(id) = user.filter(|id| topic.presence.leave_here(id))
                && let Some(broker) = &self.broker
            {
                broker.tell(&topic.name, Order::Leave(broker.node, id, true));
            }
        });
        self.make_room(name);
    }

    fn subscriptions_near(&self, member: Member) -> MutexGuard<'_, Subscriptions> {
        self.subscriptions[member.worker % SHARDS].lock()
    }
}
