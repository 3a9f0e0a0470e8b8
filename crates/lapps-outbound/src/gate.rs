//! Lets some calls run at once, and a bounded number wait their turn.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

const WAITING_MAX: usize = 10_000;

pub struct Gate {
    running: Arc<Semaphore>,
    waiting: Arc<Semaphore>,
}

pub type Turn = OwnedSemaphorePermit;

/// Counts one call that waits.
pub type Waiter = OwnedSemaphorePermit;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("{WAITING_MAX} calls are already waiting for a connection")]
    Crowded,
    #[error("timed out waiting for a connection, as all were in use")]
    Late,
}

impl Gate {
    pub fn new(width: usize) -> Self {
        Self { running: Arc::new(Semaphore::new(width)), waiting: Arc::new(Semaphore::new(WAITING_MAX)) }
    }

    /// First come, first served.
    pub async fn enter(&self, deadline: Instant) -> Result<Turn, Refusal> {
        let _waiter = self.admit_waiter()?;
        self.enter_admitted(deadline).await
    }

    pub fn is_full(&self) -> bool {
        self.running.available_permits() == 0
    }

    pub fn admit_waiter(&self) -> Result<Waiter, Refusal> {
        self.waiting.clone().try_acquire_owned().or(Err(Refusal::Crowded))
    }

    /// For calls that are counted already.
    pub async fn enter_admitted(&self, deadline: Instant) -> Result<Turn, Refusal> {
        let turn = timeout_at(deadline, self.running.clone().acquire_owned()).await;
        turn.ok().and_then(Result::ok).ok_or(Refusal::Late)
    }
}
