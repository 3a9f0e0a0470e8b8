//! The workers of a process that use rooms, and which of them own rooms.
//!
//! The workers of one start of an application are a team. During a deployment there are two, and only one is the host.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::figures::Meters;
use crate::key::RoomKey;
use crate::mail::{Inbox, Mail};

#[derive(Default)]
pub struct Teams {
    workers: BTreeMap<u16, Worker>,
    host_team: Option<u64>,
    /// A room's place in this list follows from its key. So a worker that has ended leaves a hole, for its successor.
    hosts: Vec<Option<u16>>,
}

struct Worker {
    team: u64,
    inbox: Arc<Inbox>,
    meters: Arc<Meters>,
    is_stopping: bool,
    is_quiet: bool,
}

impl Teams {
    pub fn add(&mut self, worker: u16, team: u64, inbox: Arc<Inbox>, meters: Arc<Meters>) {
        self.workers.insert(worker, Worker { team, inbox, meters, is_stopping: false, is_quiet: false });
        if self.host_team == Some(team)
            && let Some(hole) = self.hosts.iter_mut().find(|it| it.is_none())
        {
            *hole = Some(worker);
        }
    }

    pub fn remove(&mut self, worker: u16) {
        self.hosts.iter_mut().for_each(|host| _ = host.take_if(|it| *it == worker));
        if let Some(Worker { team, .. }) = self.workers.remove(&worker) {
            self.tell_if_quiet(team);
        }
    }

    /// Returns whether that is new.
    pub fn set_host(&mut self, team: u64) -> bool {
        let is_new = self.host_team.replace(team) != Some(team);
        if is_new {
            self.hosts = self.workers.iter().filter(|it| it.1.team == team).map(|it| Some(*it.0)).collect();
        }
        is_new
    }

    pub fn host_of(&self, key: &RoomKey) -> Option<u16> {
        // The low bits choose the bucket.
        self.hosts[((key.digest() >> 32) as usize).checked_rem(self.hosts.len())?]
    }

    pub fn first_host(&self) -> Option<u16> {
        self.hosts.iter().flatten().next().copied()
    }

    pub fn take_new_rooms(&self) -> bool {
        let serves =
            |host: &Option<u16>| host.and_then(|it| self.workers.get(&it)).is_some_and(|it| !it.is_stopping);
        !self.hosts.is_empty() && self.hosts.iter().all(serves)
    }

    pub fn inbox(&self, worker: u16) -> Option<&Inbox> {
        self.workers.get(&worker).map(|it| &*it.inbox)
    }

    pub fn inboxes(&self) -> impl Iterator<Item = &Inbox> {
        self.workers.values().map(|it| &*it.inbox)
    }

    pub fn meters(&self) -> impl Iterator<Item = (u16, &Meters)> {
        self.workers.iter().map(|(&number, worker)| (number, &*worker.meters))
    }

    pub fn mark_stopping(&mut self, worker: u16) {
        self.workers.entry(worker).and_modify(|it| it.is_stopping = true);
    }

    pub fn mark_quiet(&mut self, worker: u16) {
        if let Some(worker) = self.workers.get_mut(&worker) {
            worker.is_quiet = true;
            let team = worker.team;
            self.tell_if_quiet(team);
        }
    }

    fn tell_if_quiet(&self, team: u64) {
        let members = || self.workers.values().filter(|it| it.team == team);
        if members().all(|it| it.is_quiet) {
            members().for_each(|it| it.inbox.post([Mail::Quiet]));
        }
    }
}
