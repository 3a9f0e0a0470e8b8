//! Reloading: every worker loads the code beside the old, and all switch to it only if all have succeeded.
//!
//! A recovery is a reload of the code that is running, whatever the files say by now.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use lapps_lua::Failure;
use lapps_net::Mailbox;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tracing::{error, info};

use super::code::Code;
use crate::error::{Cause, Error};
use crate::process::Process;

pub type Outcome = Result<(), Arc<Error>>;

/// What the workers of an application are told.
pub enum Order {
    Load(Arc<Round>),
    /// Whether the version that has loaded becomes the current one.
    Settle(Arc<Round>, bool),
    /// With the worker's place among them all, and their number.
    StartTasks(usize, usize),
}

/// The reloads of one application, one after another.
pub struct Reloads {
    name: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    workers: Vec<Arc<Mailbox<Order>>>,
    phase: Phase,
    running: Arc<Code>,
    is_reload_due: bool,
    is_recovery_due: bool,
    /// Those who wait for the reload that is due.
    askers: Vec<oneshot::Sender<Outcome>>,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Phase {
    #[default]
    Starting,
    Serving,
    Reloading,
    Stopped,
}

/// One reload, on all workers.
pub struct Round {
    pub code: Arc<Code>,
    pub is_recovery: bool,
    reloads: Arc<Reloads>,
    workers: Vec<Arc<Mailbox<Order>>>,
    loading: AtomicUsize,
    settling: AtomicUsize,
    first_failure: Mutex<Option<Failure>>,
    askers: Mutex<Vec<oneshot::Sender<Outcome>>>,
}

impl Reloads {
    pub fn new(name: &str) -> Arc<Self> {
        Arc::new(Self { name: name.into(), state: Mutex::default() })
    }

    pub fn running_code(&self) -> Arc<Code> {
        self.state.lock().running.clone()
    }

    pub fn add_worker(&self, orders: Arc<Mailbox<Order>>) {
        self.state.lock().workers.push(orders);
    }

    /// Starts the tasks. Returns false if that has been done before, or there is no worker.
    pub fn begin_serving(self: &Arc<Self>) -> bool {
        let state = self.state.lock();
        let (Phase::Starting, count @ 1..) = (state.phase, state.workers.len()) else { return false };
        state.workers.iter().enumerate().for_each(|(place, it)| it.post([Order::StartTasks(place, count)]));
        drop(state);
        self.go_on_from(Phase::Starting);
        true
    }

    pub fn stop(&self) {
        let mut state = self.state.lock();
        (state.phase, state.askers, state.workers) = (Phase::Stopped, Vec::new(), Vec::new());
    }

    pub fn is_stopped(&self) -> bool {
        self.state.lock().phase == Phase::Stopped
    }

    pub fn reload(self: &Arc<Self>, asker: Option<oneshot::Sender<Outcome>>) {
        let mut state = self.state.lock();
        if state.phase != Phase::Stopped {
            state.askers.retain(|asker| !asker.is_closed());
            state.askers.extend(asker);
            state.is_reload_due = true;
        }
        drop(state);
        self.go_on_from(Phase::Serving);
    }

    /// For a Lua state that cannot go on.
    pub fn recover(self: &Arc<Self>) {
        let mut state = self.state.lock();
        if !state.running.is_complete() {
            let name = &self.name;
            return error!("`{name}` has too much code to keep, so it cannot recover\nhelp: reload it");
        }
        state.is_recovery_due = true;
        drop(state);
        self.go_on_from(Phase::Serving);
    }

    fn go_on_from(self: &Arc<Self>, phase: Phase) {
        let mut state = self.state.lock();
        if state.phase != phase {
            return;
        }
        let is_recovery = !mem::take(&mut state.is_reload_due);
        if is_recovery && !mem::take(&mut state.is_recovery_due) {
            state.phase = Phase::Serving;
            return;
        }
        state.phase = Phase::Reloading;
        let round = Arc::new(Round {
            code: if is_recovery { state.running.clone() } else { Arc::default() },
            is_recovery,
            reloads: self.clone(),
            workers: state.workers.clone(),
            loading: state.workers.len().into(),
            settling: state.workers.len().into(),
            first_failure: Mutex::default(),
            askers: mem::take(&mut state.askers).into(),
        });
        round.workers.iter().for_each(|worker| worker.post([Order::Load(round.clone())]));
    }
}

impl Round {
    pub fn count_loaded(self: Arc<Self>, failure: Option<Failure>) {
        if let Some(failure) = failure {
            self.first_failure.lock().get_or_insert(failure);
        }
        if self.loading.fetch_sub(1, Ordering::AcqRel) > 1 {
            return;
        }
        let commits = self.first_failure.lock().is_none();
        if commits {
            let mut state = self.reloads.state.lock();
            (state.running, state.is_recovery_due) = (self.code.clone(), false);
        }
        for (place, worker) in self.workers.iter().enumerate() {
            let start_tasks = commits.then_some(Order::StartTasks(place, self.workers.len()));
            worker.post([Order::Settle(self.clone(), commits)].into_iter().chain(start_tasks));
        }
    }

    /// The last worker logs, so whoever reads the line meets the new code on every worker.
    pub fn count_settled(&self, process: &Process) {
        if self.settling.fetch_sub(1, Ordering::AcqRel) > 1 {
            return;
        }
        let (name, failure) = (&self.reloads.name, self.first_failure.lock().take());
        let outcome: Outcome =
            failure.map_or(Ok(()), |it| Err(Error::new(name, Cause::NotReloaded(it)).into()));
        match &outcome {
            Ok(()) if self.is_recovery => info!("reloaded `{name}` with the code that it was running"),
            Ok(()) => info!("reloaded `{name}`"),
            Err(error) => process.platform.report(&process.meters, error),
        }
        self.askers.lock().drain(..).for_each(|asker| drop(asker.send(outcome.clone())));
        self.reloads.go_on_from(Phase::Reloading);
    }
}
