//! What the workers of a process share of one application's rooms: the way to each other and to other nodes, the view
//! of the cluster, and the store. It lasts through reloads and deployments.

mod figures;
mod links;
mod teams;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use lapps_hub::Roster;
use parking_lot::Mutex;

pub use self::figures::{COMMIT_SECONDS, Figures, WorkerFigures};
pub(crate) use self::figures::{CommitMeters, Meters};
use self::links::{Letter, Links, Recipient};
use self::teams::Teams;
use crate::fault::Fault;
use crate::kind::{Durability, Kind};
use crate::mail::{Inbox, Mail};
use crate::message::{Address, Message, Place};
use crate::store::Store;
use crate::view::{Holder, View};

/// Rooms pause while a worker that they send to has more than this to handle.
const BEHIND_BYTES: usize = 16 << 20;

/// Past this in any inbox, the node takes nothing from other nodes.
const INBOX_BYTES_MAX: usize = 64 << 20;

pub struct Node {
    pub(crate) application: String,
    pub(crate) store: Box<dyn Store>,
    pub(crate) commits: CommitMeters,
    platform: Box<dyn Platform>,
    state: Mutex<State>,
}

/// What a node takes from outside, besides its store. A simulation brings its own.
pub(crate) trait Platform: Send + Sync {
    /// Milliseconds since 1970.
    fn wall_ms(&self) -> u64;

    /// It may be lost.
    fn send_packet(&self, node: u64, packet: Vec<u8>);

    /// [`Node::is_host`] may have changed.
    fn announce(&self);
}

/// Where a message goes.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    Worker(Address),
    /// For a `Locate`.
    Node(Holder),
}

struct State {
    view: Arc<View>,
    teams: Teams,
    links: Links,
    /// Whether any code has declared a kind of room.
    is_used: bool,
    is_draining: bool,
}

/// Mail on its way to the inboxes, so that each is locked and woken once.
type Batches = BTreeMap<u16, Vec<Mail>>;

impl Node {
    pub(crate) fn new(
        application: &str,
        store: Box<dyn Store>,
        platform: Box<dyn Platform>,
        view: View,
    ) -> Self {
        let (teams, links, commits) = Default::default();
        let state = State { view: Arc::new(view), teams, links, is_used: false, is_draining: false };
        Self { application: application.into(), store, commits, platform, state: Mutex::new(state) }
    }

    /// For each kind that code declares. A durable one opens the data folder, if there is no broker.
    pub fn prepare(&self, kind: &Kind, data: Option<&Path>) -> Result<(), String> {
        self.store.prepare(data, kind.durability != Durability::None)?;
        let mut state = self.state.lock();
        if !std::mem::replace(&mut state.is_used, true) {
            state.teams.inboxes().for_each(|inbox| inbox.post([Mail::View(state.view.clone())]));
            drop(state);
            self.platform.announce();
        }
        Ok(())
    }

    /// The workers of this team own the rooms from now on. Those of any other must have stopped.
    pub fn set_host(&self, team: u64) {
        let mut state = self.state.lock();
        if state.teams.set_host(team) && state.is_used {
            drop(state);
            self.platform.announce();
        }
    }

    /// New rooms go to other nodes from now on.
    pub fn drain(&self) {
        if !std::mem::replace(&mut self.state.lock().is_draining, true) {
            self.platform.announce();
        }
    }

    /// Whether other nodes have all that this one has sent them.
    pub fn is_flushed(&self) -> bool {
        self.state.lock().links.are_idle()
    }

    /// `None` for an application without rooms.
    pub fn figures(&self) -> Option<Figures> {
        let state = self.state.lock();
        let workers = state.teams.meters().map(|(worker, meters)| meters.read(worker.into()));
        state.is_used.then(|| self.commits.read(workers.collect()))
    }

    pub(crate) fn wall_ms(&self) -> u64 {
        self.platform.wall_ms()
    }

    pub(crate) fn is_host(&self) -> bool {
        let state = self.state.lock();
        state.is_used && !state.is_draining && state.teams.take_new_rooms()
    }

    pub(crate) fn is_first_host(&self, worker: u16) -> bool {
        self.state.lock().teams.first_host() == Some(worker)
    }

    pub(crate) fn add_worker(
        &self,
        worker: u16,
        team: u64,
        inbox: Arc<Inbox>,
        meters: Arc<Meters>,
    ) -> Arc<View> {
        let mut state = self.state.lock();
        state.teams.add(worker, team, inbox, meters);
        state.view.clone()
    }

    pub(crate) fn mark_stopping(&self, worker: u16) {
        self.state.lock().teams.mark_stopping(worker);
        self.platform.announce();
    }

    pub(crate) fn mark_quiet(&self, worker: u16) {
        self.state.lock().teams.mark_quiet(worker);
    }

    /// `is_clean` if the worker has let go of all its rooms.
    pub(crate) fn remove_worker(&self, worker: u16, is_clean: bool, now: Instant) {
        let mut state = self.state.lock();
        state.teams.remove(worker);
        if state.is_used {
            let goodbye = || Letter { from: worker, to: Recipient::All, message: Message::Goodbye(is_clean) };
            state.links.numbers().into_iter().for_each(|link| state.links.write(link, &goodbye()));
            self.deliver(&mut state, 0, [goodbye()], now);
        }
    }

    /// Adds to `behind` the workers that have much to handle, and takes out those that have caught up.
    pub(crate) fn send(
        &self,
        from: u16,
        messages: impl Iterator<Item = (Target, Message)>,
        behind: &mut Vec<Address>,
        now: Instant,
    ) {
        let (mut state, mut local) = (self.state.lock(), Vec::new());
        for (target, message) in messages {
            let (link, to) = match target {
                Target::Worker(address) => {
                    behind.extend((!behind.contains(&address)).then_some(address));
                    (address.link, Recipient::Worker(address.worker))
                }
                Target::Node(holder) if holder.node == state.view.own.node => (0, Recipient::Host),
                Target::Node(holder) if state.view.has_ended(holder) => continue,
                Target::Node(holder) => (state.links.number_of(holder), Recipient::Host),
            };
            match link {
                0 => local.push(Letter { from, to, message }),
                _ => state.links.write(link, &Letter { from, to, message }),
            }
        }
        self.deliver(&mut state, 0, local, now);
        behind.retain(|address| match address.link {
            0 => state.teams.inbox(address.worker).is_some_and(|inbox| inbox.bytes() > BEHIND_BYTES),
            link => state.links.backlog_bytes(link) > BEHIND_BYTES,
        });
    }

    pub(crate) fn renew(&self, roster: Roster) {
        let mut state = self.state.lock();
        let view = Arc::new(state.view.after(roster));
        let has_lapsed = view.own != state.view.own;
        let lost = state.links.end(|peer| has_lapsed || view.has_ended(peer));
        state.view = view.clone();
        for inbox in state.teams.inboxes().filter(|_| state.is_used) {
            inbox.post(
                [Mail::View(view.clone())].into_iter().chain(lost.iter().map(|&link| Mail::Lost(link))),
            );
        }
    }

    pub(crate) fn receive(&self, packet: &[u8], now: Instant) {
        let (mut state, mut letters) = (self.state.lock(), Vec::new());
        let Some(packet) = state.links.parse(packet) else { return };
        if packet.to == state.view.own && !state.view.has_ended(packet.from) {
            let has_room = state.teams.inboxes().all(|inbox| inbox.bytes() < INBOX_BYTES_MAX);
            let link = state.links.read(&packet, has_room, now, &mut letters);
            // A worker that has said goodbye waits for the acknowledgement.
            let is_urgent = letters.iter().any(|letter| letter.to == Recipient::All);
            self.deliver(&mut state, link, letters, now);
            if is_urgent {
                self.send_packets(&mut state, now, true);
            }
        }
    }

    pub(crate) fn tick(&self, now: Instant) {
        self.send_packets(&mut self.state.lock(), now, true);
    }

    /// Gives this node's workers what has come over a link, or from here.
    fn deliver(&self, state: &mut State, link: u32, letters: impl IntoIterator<Item = Letter>, now: Instant) {
        let mut batches = Batches::new();
        let mut add = |worker, from, message| {
            batches.entry(worker).or_default().push(Mail::Message(Address { link, worker: from }, message));
        };
        for Letter { from, to, message } in letters {
            match (to, message) {
                (Recipient::Worker(worker), message) => add(worker, from, message),
                (Recipient::All, message) => {
                    state.teams.meters().for_each(|it| add(it.0, from, message.clone()))
                }
                (Recipient::Host, Message::Locate(key, inquiry)) => match state.teams.host_of(&key) {
                    Some(worker) => add(worker, from, Message::Locate(key, inquiry)),
                    None => {
                        let message = Message::Located(key, inquiry.attempt, Place::Later(Fault::Unreached));
                        match link {
                            0 => add(from, from, message),
                            _ => state
                                .links
                                .write(link, &Letter { from: 0, to: Recipient::Worker(from), message }),
                        }
                    }
                },
                (Recipient::Host, _) => {}
            }
        }
        for (worker, batch) in batches {
            if let Some(inbox) = state.teams.inbox(worker) {
                inbox.post(batch);
            }
        }
        self.send_packets(state, now, false);
    }

    fn send_packets(&self, state: &mut State, now: Instant, is_tick: bool) {
        state
            .links
            .send(state.view.own, now, is_tick, |node, packet| self.platform.send_packet(node, packet));
    }
}
