//! Gives one piece of a topic's news to this worker's subscribers, in as many steps as its size calls for.

use std::sync::Arc;
use std::{iter, slice};

use lapps_hub::{Members, News, Publication};
use lapps_net::{Connections, Id};
use lapps_proto::{Broadcast, close};

use super::sockets::Sockets;
use crate::process::Peer;
use crate::process::news::{EncodedNews, Group};

/// The copies of one step come to about this much.
const STEP_BYTES: usize = 1 << 20;

/// Shorter news is never split, as the connections gather a run of it into one copy for each subscriber.
const SPLIT_BYTES_MIN: usize = 1024;

/// The sockets of a worker, as news reaches them.
pub struct Subscribers<'a> {
    pub connections: &'a mut Connections<Peer>,
    pub sockets: &'a mut Sockets,
}

pub struct Delivery {
    members: Members,
    news: Arc<EncodedNews>,
    /// The members below this one have the news.
    next_member: u64,
    /// What its mail counts against the worker's budget.
    pub counted_bytes: usize,
}

impl Delivery {
    pub fn new(members: Members, news: Arc<EncodedNews>, counted_bytes: usize) -> Self {
        Self { members, news, next_member: 0, counted_bytes }
    }

    pub fn leave_out(&mut self, member: u64) {
        if self.members.contains(&member) {
            Arc::make_mut(&mut self.members).remove(&member);
        }
    }

    /// Gives about how many bytes it has copied, and whether every member has the news now.
    pub fn step(&mut self, to: &mut Subscribers) -> (usize, bool) {
        let (bytes, members) = (self.news.bytes(), &self.members);
        let total_bytes = bytes.saturating_mul(members.len());
        if self.next_member == 0 && (bytes < SPLIT_BYTES_MIN || total_bytes <= STEP_BYTES) {
            for group in Group::ALL.into_iter().filter(|group| group.among(members).ids().next().is_some()) {
                match (self.for_everybody(to), self.news.frame(group)) {
                    (true, Some(frame)) => to.connections.broadcast(group.among(members), frame),
                    _ => self.send(to, group, group.among(members).ids()),
                }
            }
            return (total_bytes, true);
        }
        let part = Vec::from_iter(members.range(self.next_member..).take(STEP_BYTES / bytes + 1).copied());
        for group in Group::ALL {
            let mut ids = part.iter().filter_map(|&member| group.id_of(member)).peekable();
            if ids.peek().is_some() {
                self.send(to, group, ids);
            }
        }
        self.next_member = part.last().map_or(u64::MAX, |last| last + 1);
        (part.len() * bytes, members.range(self.next_member..).next().is_none())
    }

    /// Whether no subscriber needs a look of its own.
    fn for_everybody(&self, to: &Subscribers) -> bool {
        match &self.news.news {
            News::Publication { publication, is_latest } => !is_latest && to.excepted(publication).is_none(),
            News::Presence(..) | News::Close(..) => true,
        }
    }

    fn send(&self, to: &mut Subscribers, group: Group, ids: impl Iterator<Item = Id>) {
        match (&self.news.news, self.news.frame(group)) {
            (News::Close(code, reason), _) => {
                ids.for_each(|id| _ = to.sockets.close(to.connections, id, *code, reason))
            }
            (News::Publication { publication, is_latest }, Some(frame)) => {
                let except = to.excepted(publication);
                let ids = ids.filter(|&id| Some(id) != except);
                if *is_latest {
                    let withheld = to.sockets.withheld();
                    let ready = Vec::from_iter(
                        ids.filter(|&id| !withheld.keep(to.connections, id, &publication.topic, frame)),
                    );
                    to.connections.send_to_all(ready.into_iter(), slice::from_ref(frame));
                } else {
                    to.connections.send_to_all(ids, slice::from_ref(frame));
                }
            }
            (News::Publication { .. }, None) => ids.for_each(|id| to.close_for_size(id)),
            (News::Presence(..), Some(frame)) => to.connections.send_to_all(ids, slice::from_ref(frame)),
            (News::Presence(..), None) => {}
        }
    }
}

impl Subscribers<'_> {
    pub fn send_frames(&mut self, id: Id, frames: &[Arc<Broadcast>]) {
        self.connections.send_to_all(iter::once(id), frames);
    }

    /// The socket that does not get this message, if it is one of this worker's.
    pub fn excepted(&self, publication: &Publication) -> Option<Id> {
        self.sockets.named_by(publication.message.except.as_ref()?)
    }

    pub fn close_for_size(&mut self, id: Id) {
        self.sockets.close(
            self.connections,
            id,
            close::INTERNAL_ERROR,
            "a message of a topic cannot be encoded",
        );
    }
}
