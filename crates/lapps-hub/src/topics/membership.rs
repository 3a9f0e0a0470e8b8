//! Which topics each connection is subscribed to, and from which message on.

use std::collections::HashMap;
use std::sync::Arc;

use super::history::History;
use super::{Member, Position, Publication, Recall};

/// By member and topic.
pub type Subscriptions = HashMap<Member, HashMap<Arc<str>, Membership>>;

pub struct Membership {
    /// Who it is present as.
    pub user: Option<Arc<str>>,
    /// It is sent every message after the one with this number.
    pub after: u64,
    /// The topic's position when the application subscribed it. `None` if the client has asked by itself.
    pub start: Option<Position>,
}

impl Membership {
    /// A client may resume a topic that the server has just subscribed it to. It gets what it has missed if that can
    /// still come in order, and otherwise a gap, which is `None`.
    pub fn recall_again(&self, history: &History, recall: Recall) -> Option<Vec<Arc<Publication>>> {
        let Recall::Since(position) = recall else { return Some(Vec::new()) };
        let (position, head) = (position?, history.head());
        if position.number < self.after {
            return if self.after == head.number { history.recall(recall) } else { None };
        }
        let is_of_this_history = position.tag == head.tag && position.number <= head.number;
        (is_of_this_history || history.recall(recall).is_some()).then(Vec::new)
    }
}

/// What makes up for a gap in a `latest` topic: the newest message, unless the member is being sent it anyway.
pub fn recall_newest(history: &History, membership: Option<&Membership>) -> Option<Vec<Arc<Publication>>> {
    if membership.is_some_and(|it| it.after < history.head().number) {
        return Some(Vec::new());
    }
    history.recall(Recall::Last(1)).filter(|newest| !newest.is_empty())
}
