//! Whether the process needs a restart, and whether it should be sent clients.

use std::time::Duration;

use lapps_runtime::meters::{Reading, Role, WorkerReading};
use tracing::{error, info};

use super::{Admin, Phase, State};

const LOOK_INTERVAL: Duration = Duration::from_millis(250);

/// Times `handler_timeout`. It leaves the watchdog its chance, on a crowded machine too.
const STUCK_FACTOR: u32 = 10;
const STUCK_AFTER_MIN: Duration = Duration::from_secs(2);

impl Admin {
    /// A line for each worker that is stuck.
    pub(super) fn ailments(&self, reading: &Reading) -> Vec<String> {
        reading.workers.iter().filter(|worker| self.is_stuck(worker)).filter_map(describe_stall).collect()
    }

    /// A line for each reason not to be ready.
    pub(super) fn obstacles(&self, reading: &Reading) -> Vec<String> {
        let mut obstacles = self.ailments(reading);
        match self.board.phase() {
            Phase::Serving if self.board.services().iter().any(|it| it.state == State::Running) => {}
            Phase::Serving => obstacles.push("no service is running".into()),
            phase => obstacles.push(format!("the server is {}", phase.name())),
        }
        let cut_off = self.process.broker_states().into_iter().filter(|(_, status)| !status.is_connected);
        obstacles.extend(cut_off.map(|(name, _)| format!("`{name}` is not connected to the broker")));
        obstacles
    }

    pub(super) fn is_stuck(&self, worker: &WorkerReading) -> bool {
        let limit = self.handler_timeout.filter(|_| worker.role != Role::Instance);
        let limit = limit.map(|limit| limit.saturating_mul(STUCK_FACTOR).max(STUCK_AFTER_MIN));
        limit.zip(worker.stall.as_ref()).is_some_and(|(limit, (span, _))| *span >= limit)
    }

    /// The patrol logs what it finds, as the prober that ends the process may keep no more than the status.
    pub(super) async fn patrol(&self) {
        let mut stuck = Vec::new();
        loop {
            tokio::time::sleep(LOOK_INTERVAL).await;
            self.process.meters.look(LOOK_INTERVAL);
            let mut workers = self.process.meters.read().workers;
            workers.retain(|worker| self.is_stuck(worker));
            for line in workers.iter().filter(|it| !stuck.contains(&it.number)).filter_map(describe_stall) {
                error!("/healthz fails: {line}\nhelp: look there for a call that blocks, or a slow pattern");
            }
            if workers.is_empty() && !stuck.is_empty() {
                info!("/healthz passes again");
            }
            stuck = workers.iter().map(|worker| worker.number).collect();
        }
    }
}

fn describe_stall(worker: &WorkerReading) -> Option<String> {
    let (span, place) = worker.stall.as_ref()?;
    let owner = if worker.service.is_empty() { String::new() } else { format!(" of `{}`", worker.service) };
    Some(format!("worker {}{owner} has been stuck for {} s in {place}", worker.number, span.as_secs()))
}
