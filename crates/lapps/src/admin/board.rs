//! What passes between the supervisor and the admin port. The port reads the board, so it never waits for a supervisor
//! that is busy.

use std::sync::Arc;

use lapps_runtime::Application;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::diagnostic::Diagnostic;

pub struct Board {
    is_one_application: bool,
    phase: Mutex<Phase>,
    services: Mutex<Arc<[Entry]>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub enum Phase {
    #[default]
    Starting,
    Serving,
    Draining,
    Stopping,
}

pub struct Entry {
    pub name: String,
    pub kind: &'static str,
    pub path: Option<String>,
    pub state: State,
    pub instances: usize,
    /// While it runs.
    pub application: Option<Arc<Application>>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum State {
    Running,
    Stopped,
    /// A standalone service whose instances have all returned.
    Finished,
    Failed,
}

pub struct Order {
    pub action: Action,
    pub service: String,
    pub reply: oneshot::Sender<Result<String, Refused>>,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Action {
    /// Start it from its files, after those that it depends on
    Start,
    /// Close its connections with 1001; its path then answers 503
    Stop,
    /// Start it from its files, and then close the old connections with 1012
    Restart,
}

pub enum Refused {
    Unknown(Box<Diagnostic>),
    Impossible(Box<Diagnostic>),
}

impl Board {
    pub fn new(is_one_application: bool) -> Arc<Self> {
        Arc::new(Self { is_one_application, phase: Mutex::default(), services: Mutex::default() })
    }

    /// Such a server has no service to start or stop.
    pub fn is_one_application(&self) -> bool {
        self.is_one_application
    }

    pub fn phase(&self) -> Phase {
        *self.phase.lock()
    }

    pub fn set_phase(&self, phase: Phase) {
        *self.phase.lock() = phase;
    }

    pub fn services(&self) -> Arc<[Entry]> {
        self.services.lock().clone()
    }

    pub fn set_services(&self, mut entries: Vec<Entry>) {
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        *self.services.lock() = entries.into();
    }
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Serving => "serving",
            Self::Draining => "draining",
            Self::Stopping => "stopping",
        }
    }
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Stopped => "stopped",
            Self::Finished => "finished",
            Self::Failed => "failed",
        }
    }
}

impl Action {
    pub const ALL: [Self; 3] = [Self::Start, Self::Stop, Self::Restart];

    pub fn name(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Stop => "stop",
            Self::Restart => "restart",
        }
    }
}
