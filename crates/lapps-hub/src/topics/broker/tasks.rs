//! Which node runs each task. A task's record names a node and the epoch of its lease, and is free once that has ended.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::format;
use super::lease::{Lease, MARGIN};
use super::order::Order;
use super::shards::Shards;
use crate::topics::presence::Node;

/// A node of format 1 may know nothing of epochs, and take a task only once its record has expired.
pub const RECORD_LIFETIME: Duration = Duration::from_secs(10);

/// Of a task's epoch and its last due time. Both follow the clock, so nothing is repeated once they have expired.
pub const RUNS_LIFETIME: Duration = Duration::from_secs(40 * 24 * 3600);

const CLAIM_INTERVAL: Duration = Duration::from_millis(900);

/// A task that no code has asked for in this time has been removed by a reload.
const UNWANTED_AFTER: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Tasks {
    all: Mutex<HashMap<Arc<str>, Task>>,
    has_changed: Notify,
}

struct Task {
    watchers: usize,
    wanted_at: Instant,
    /// It rises each time that this node gains the task.
    term: u64,
    /// When this node's last claim was sent, the epoch that it named, and until when that holds.
    held: Option<(Instant, u64, Instant)>,
    /// When the claim that is under way was sent.
    claiming: Option<Instant>,
    claimed_at: Option<Instant>,
    /// The record that stood in the way, and how many beats had been sent by then.
    rival: Option<(String, u64)>,
}

struct Watcher<'a>(&'a Tasks, &'a str);

impl Tasks {
    /// The term in which this node may run the task now.
    pub fn term(&self, name: &str) -> Option<u64> {
        let all = self.all.lock();
        all.get(name).filter(|task| task.is_held()).map(|task| task.term)
    }

    /// Waits until [`Self::term`] is no longer `known`. The node claims the task while somebody waits so.
    pub async fn next_term(&self, name: &str, known: Option<u64>, on_new: impl FnOnce()) -> Option<u64> {
        let (held, claiming, claimed_at, rival) = Default::default();
        let new = Task { watchers: 0, wanted_at: Instant::now(), term: 0, held, claiming, claimed_at, rival };
        self.all.lock().entry(name.into()).or_insert(new).watchers += 1;
        let _watcher = Watcher(self, name);
        on_new();
        loop {
            let mut change = pin!(self.has_changed.notified());
            change.as_mut().enable();
            match self.term(name) {
                term if term != known => return term,
                _ => change.await,
            }
        }
    }

    /// After each renewal of the node's lease.
    pub(super) fn claim(&self, shards: &mut Shards, lease: &Lease, have_nodes_changed: bool) {
        let (Some((epoch, until)), now) = (lease.own(), Instant::now()) else { return };
        let record = own_record(shards, epoch);
        self.all.lock().retain(|name, task| {
            let (had_it, was_held) = (task.held.is_some(), task.is_held());
            task.extend(epoch, until);
            // The task may have seen its lease run out, and stopped, just before this renewal came.
            if task.is_held() && !was_held {
                task.term += 1;
                self.has_changed.notify_waiters();
            }
            if lease.has_resigned || task.watchers == 0 && now > task.wanted_at + UNWANTED_AFTER {
                shards.ask(name.clone(), Order::Release(record.clone()));
                task.held = None;
                return task.watchers > 0 || task.claiming.is_some();
            }
            let is_free = |(rival, seen): &&(String, u64)| {
                let holder = parse_record(rival).filter(|_| lease.beats_ended() > *seen);
                holder.is_some_and(|(node, epoch)| lease.has_ended(node, epoch))
            };
            let replaceable = match task.held {
                Some((_, epoch, _)) => Some(own_record(shards, epoch)),
                None => task.rival.as_ref().filter(is_free).map(|it| it.0.clone()),
            };
            let is_due = task.claimed_at.is_none_or(|time| now > time + CLAIM_INTERVAL)
                || !task.is_held() && (have_nodes_changed || replaceable.is_some());
            // A broker that has lost its data has no record of a task that another node still runs.
            if is_due && task.claiming.is_none() && (had_it || !lease.is_in_grace()) {
                (task.claiming, task.claimed_at) = (Some(now), Some(now));
                shards.ask(name.clone(), Order::Claim(record.clone(), replaceable.unwrap_or_default()));
            }
            true
        });
    }

    /// `found` is the record that the task has now, unless the claim has failed.
    pub(super) fn take_reply(&self, name: &str, claimed: &str, found: Option<&str>, lease: &Lease) {
        let mut all = self.all.lock();
        let Some(task) = all.get_mut(name) else { return };
        let (Some(sent), Some(found)) = (task.claiming.take(), found) else { return };
        task.rival = (found != claimed).then(|| (found.into(), lease.beats_sent()));
        task.term += u64::from(!task.is_held());
        task.held = parse_record(claimed).filter(|_| found == claimed).map(|(_, epoch)| (sent, epoch, sent));
        if let Some((epoch, until)) = lease.own().filter(|_| !lease.has_resigned) {
            task.extend(epoch, until);
        }
        self.has_changed.notify_waiters();
    }

    /// Leases also end by the clock.
    pub(super) fn tick(&self) {
        self.has_changed.notify_waiters();
    }
}

impl Task {
    fn is_held(&self) -> bool {
        self.held.is_some_and(|(.., until)| Instant::now() < until)
    }

    /// For as long as both the node's lease and the task's record last.
    fn extend(&mut self, current_epoch: u64, lease_until: Instant) {
        if let Some((claimed_at, epoch, until)) = &mut self.held
            && *epoch == current_epoch
        {
            *until = lease_until.min(*claimed_at + RECORD_LIFETIME - MARGIN);
        }
    }
}

impl Drop for Watcher<'_> {
    fn drop(&mut self) {
        if let Some(task) = self.0.all.lock().get_mut(self.1) {
            (task.watchers, task.wanted_at) = (task.watchers - 1, Instant::now());
        }
    }
}

fn own_record(shards: &Shards, epoch: u64) -> String {
    format!("{:x} {epoch}", shards.dialect().node)
}

fn parse_record(record: &str) -> Option<(Node, u64)> {
    let (node, epoch) = record.split_once(' ')?;
    Some((format::node(node)?, epoch.parse().ok()?))
}
