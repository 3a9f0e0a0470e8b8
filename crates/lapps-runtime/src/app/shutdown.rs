//! The stop of an application's worker.
//!
//! Its clients go first, each once its handlers have answered. Then its timers and tasks end, and the jobs that are
//! left finish. The sockets of `app.connect` go last, as any of these may need them.

use std::time::Instant;

use crate::process::Stop;

pub struct Shutdown {
    order: Stop,
    phase: Phase,
    has_dropped_peers: bool,
}

#[derive(PartialEq)]
enum Phase {
    Clients,
    Jobs,
    Connections,
}

/// What the worker still has.
#[derive(Default, Clone, Copy)]
pub struct Remaining {
    pub clients: bool,
    /// That may yet finish.
    pub jobs: bool,
    /// Of any kind, or events that their ends have caused.
    pub connections: bool,
}

#[derive(Debug, PartialEq)]
pub enum Task {
    /// Cut off the peers that have not answered their close frames.
    DropPeers,
    EndTimersAndTasks,
    /// Close the sockets of `app.connect`, and the clients that still wait for a handler.
    CloseTheRest,
    End,
}

impl Shutdown {
    pub fn new(order: Stop) -> Self {
        Self { order, phase: Phase::Clients, has_dropped_peers: false }
    }

    pub fn close_code(&self) -> u16 {
        self.order.code
    }

    pub fn work_deadline(&self) -> Instant {
        self.order.cut_work_at
    }

    pub fn next_task(&mut self, now: Instant, remaining: Remaining) -> Option<Task> {
        if !self.has_dropped_peers && now >= self.order.drop_peers_at {
            self.has_dropped_peers = true;
            return Some(Task::DropPeers);
        }
        let is_late = now >= self.order.cut_work_at;
        let (phase, task) = match self.phase {
            Phase::Clients if is_late || !remaining.clients => (Phase::Jobs, Task::EndTimersAndTasks),
            Phase::Jobs if is_late || !remaining.jobs => (Phase::Connections, Task::CloseTheRest),
            Phase::Connections if !remaining.connections => (Phase::Connections, Task::End),
            _ => return None,
        };
        self.phase = phase;
        Some(task)
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let cut = (self.phase != Phase::Connections).then_some(self.order.cut_work_at);
        (!self.has_dropped_peers).then_some(self.order.drop_peers_at).into_iter().chain(cut).min()
    }
}
