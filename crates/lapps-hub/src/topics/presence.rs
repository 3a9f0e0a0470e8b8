//! Who is in a topic. A user counts once, however many connections and nodes they are on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use lapps_doc::{DEPTH_MAX, Value};

use super::pages::{EncodedList, Pages};

/// The levels of a message that lie around an entry.
const ENVELOPE_LEVELS: usize = 4;

/// A batch of changes costs a write for each subscriber. So many times this passes before the next batch.
const PAUSE_FOR_EACH_SUBSCRIBER: Duration = Duration::from_micros(25);

/// The next batch also waits until the workers have delivered the last, but no longer than this.
const DELIVERY_WAIT_MAX: Duration = Duration::from_secs(2);

/// A heavier batch is sent as several messages.
const BATCH_WEIGHT_MAX: usize = 4 << 20;

/// A process of a cluster, by a random number.
pub type Node = u64;

#[derive(Debug, Clone, PartialEq)]
pub struct User {
    pub id: Arc<str>,
    /// What others see: an object with `id` and `info`.
    pub entry: Value,
}

#[derive(Default)]
pub struct Presence {
    visitors: BTreeMap<Arc<str>, Visitor>,
    /// Those whose coming or going has yet to be announced.
    changed: BTreeSet<Arc<str>>,
    /// Those of this node with a new `info`, of which other nodes have yet to hear.
    updated_here: BTreeSet<Arc<str>>,
    last_batch: Option<(Instant, Weak<Value>)>,
    pages: Pages,
}

#[derive(Default)]
struct Visitor {
    entry: Value,
    /// Of this node.
    connections: usize,
    other_nodes: Vec<Node>,
}

impl User {
    pub const INFO_LEVELS_MAX: usize = DEPTH_MAX - ENVELOPE_LEVELS - 1;

    pub fn of(entry: Value) -> Option<Self> {
        let Value::String(id) = entry.get("id")? else { return None };
        Some(Self { id: str::from_utf8(id).ok()?.into(), entry })
    }

    /// Whether the entry is shallow enough for the messages that carry it.
    pub fn fits(&self) -> bool {
        self.entry.check_depth(ENVELOPE_LEVELS).is_ok()
    }

    /// For an entry that does not fit, and cannot be refused.
    pub fn without_info(self) -> Option<Self> {
        Self::of(Value::object(vec![("id".into(), (*self.id).into())]).ok()?)
    }
}

impl Presence {
    /// Returns whether other nodes need to hear of it.
    pub fn join_here(&mut self, user: &User) -> bool {
        let (visitor, has_changed) = self.admit(user);
        visitor.connections += 1;
        has_changed || visitor.connections == 1
    }

    /// For a user who is here.
    pub fn update_here(&mut self, user: &User) {
        if self.admit(user).1 {
            self.updated_here.insert(user.id.clone());
        }
    }

    /// For an entry of this node that has come back from the broker. Returns false if a newer is yet to be sent.
    pub fn take_echo(&mut self, user: &User) -> bool {
        !self.updated_here.contains(&user.id) && self.admit(user).1
    }

    pub fn take_updated_here(&mut self) -> Vec<User> {
        let ids = std::mem::take(&mut self.updated_here).into_iter();
        ids.filter_map(|id| Some(User { entry: self.entry_here(&id)?.clone(), id })).collect()
    }

    /// Returns whether it was the user's last connection here.
    pub fn leave_here(&mut self, id: &Arc<str>) -> bool {
        self.update(id, |visitor| visitor.connections = visitor.connections.saturating_sub(1));
        self.entry_here(id).is_none()
    }

    pub fn join_at(&mut self, node: Node, user: &User) {
        let (visitor, _) = self.admit(user);
        if !visitor.other_nodes.contains(&node) {
            visitor.other_nodes.push(node);
        }
    }

    pub fn leave_at(&mut self, node: Node, id: &Arc<str>) {
        self.update(id, |visitor| visitor.other_nodes.retain(|&other| other != node));
    }

    pub fn entry_here(&self, id: &str) -> Option<&Value> {
        self.visitors.get(id).filter(|visitor| visitor.connections > 0).map(|visitor| &visitor.entry)
    }

    pub fn users_here(&self) -> impl Iterator<Item = User> {
        let here = self.visitors.iter().filter(|(_, visitor)| visitor.connections > 0);
        here.map(|(id, visitor)| User { id: id.clone(), entry: visitor.entry.clone() })
    }

    pub fn users_elsewhere(&self) -> impl Iterator<Item = (Node, Arc<str>)> {
        self.visitors.iter().flat_map(|(id, it)| it.other_nodes.iter().map(|&node| (node, id.clone())))
    }

    /// In the order of their ids.
    pub fn entries(&self) -> Vec<Value> {
        self.visitors.values().map(|visitor| visitor.entry.clone()).collect()
    }

    pub fn encoded_entries(&mut self, is_json: bool) -> EncodedList {
        self.pages.encode(&self.visitors, |visitor| &visitor.entry, is_json)
    }

    /// Whether the changes may be sent to this many subscribers. So batches grow with the audience and with the load.
    pub fn is_batch_due(&self, subscribers: usize, now: Instant) -> bool {
        self.last_batch.as_ref().is_none_or(|(time, batch)| {
            let pause = PAUSE_FOR_EACH_SUBSCRIBER.saturating_mul(subscribers.try_into().unwrap_or(u32::MAX));
            now >= *time + pause && (batch.strong_count() == 0 || now >= *time + DELIVERY_WAIT_MAX)
        })
    }

    pub fn has_changed(&self) -> bool {
        !self.changed.is_empty()
    }

    /// A batch says where each changed user stands now, even if they are back where they were: a list that was taken in
    /// between must be put right too.
    pub fn take_changes(&mut self, now: Instant) -> Vec<Arc<Value>> {
        let (mut changed, mut batches) =
            (std::mem::take(&mut self.changed).into_iter().peekable(), Vec::new());
        while changed.peek().is_some() {
            let (mut joined, mut left, mut weight) = (Vec::new(), Vec::new(), 0);
            while let Some(id) = changed.next_if(|_| weight < BATCH_WEIGHT_MAX) {
                let (list, item) = match self.visitors.get(&id) {
                    Some(visitor) => (&mut joined, visitor.entry.clone()),
                    None => (&mut left, Value::from(&*id)),
                };
                weight += item.weight();
                list.push(item);
            }
            let lists = [("joined", joined), ("left", left)]
                .map(|(key, items)| Ok((key.into(), Value::array(items)?)));
            let batch = lists.into_iter().collect::<Result<_, _>>().and_then(Value::object);
            batches.push(Arc::new(batch.expect("every entry fits, and a batch is light")));
        }
        self.last_batch = batches.last().map(|batch| (now, Arc::downgrade(batch)));
        batches
    }

    fn admit(&mut self, user: &User) -> (&mut Visitor, bool) {
        let visitor = self.visitors.entry(user.id.clone()).or_default();
        let has_changed = visitor.entry != user.entry;
        if has_changed {
            visitor.entry = user.entry.clone();
            self.changed.insert(user.id.clone());
            self.pages.outdate(&user.id);
        }
        (visitor, has_changed)
    }

    fn update(&mut self, id: &Arc<str>, change: impl FnOnce(&mut Visitor)) {
        let Some(visitor) = self.visitors.get_mut(id) else { return };
        change(visitor);
        if visitor.connections == 0 && visitor.other_nodes.is_empty() {
            self.visitors.remove(id);
            self.changed.insert(id.clone());
            self.pages.outdate(id);
        }
    }
}
