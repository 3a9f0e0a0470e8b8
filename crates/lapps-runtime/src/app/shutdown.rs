//! The stop of an application's worker.
//!
//! Its clients go first, each once its handlers have answered. Then its timers and tasks end, and the jobs that are
//! left finish. The sockets of `app.connect` and the rooms go last, as any of these may need them.

use std::time::Instant;

use tracing::warn;

use super::answers::Answers;
use super::requests::Requests;
use super::rooms::Rooms;
use super::sockets::Sockets;
use super::upstreams::Upstreams;
use super::versions::Versions;
use crate::io::EventLoop;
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

/// Those of the worker that a stop ends.
pub struct Parts<'a> {
    pub io: &'a mut EventLoop,
    pub versions: &'a mut Versions,
    pub requests: &'a mut Requests,
    pub sockets: &'a mut Sockets,
    pub upstreams: &'a mut Upstreams,
    pub rooms: &'a mut Rooms,
    pub answers: &'a Answers,
}

/// What the worker still has.
struct Remaining {
    clients: bool,
    /// That may yet finish.
    jobs: bool,
    /// Of any kind, or events that their ends have caused, or rooms.
    connections: bool,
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

    /// Carries out the next task, if one is due.
    pub fn step(
        &mut self,
        Parts { io, versions, requests, sockets, upstreams, rooms, answers }: Parts,
    ) -> Option<Task> {
        io.connections.flush();
        let (now, connections) = (io.now(), &mut io.connections);
        let may_hear = answers.are_awaited() || upstreams.live_count() > 0 || upstreams.has_work();
        let jobs = versions.may_run_before(self.order.cut_work_at, may_hear);
        let has_events = sockets.has_urgent() || sockets.has_ready();
        let clients = connections.unfinished() > upstreams.live_count()
            || versions.socket_count() > 0 && (jobs || has_events);
        let has_rooms =
            self.phase == Phase::Connections && now < self.order.cut_off_at && !rooms.core.wind_up();
        let task = self.next_task(
            now,
            Remaining { clients, jobs, connections: !connections.is_finished() || has_events || has_rooms },
        )?;
        match task {
            Task::DropPeers => {
                let closing = connections.ids().into_iter().filter(|&id| connections.is_closing(id));
                Vec::from_iter(closing).into_iter().for_each(|id| connections.abort(id));
            }
            Task::EndTimersAndTasks => versions.end(),
            Task::CloseTheRest => {
                upstreams.leave_all(connections);
                sockets
                    .ids()
                    .into_iter()
                    .for_each(|id| _ = sockets.close(connections, id, self.order.code, ""));
                requests.exchanges().fail_all(io, 503, |_| true);
            }
            Task::End => {
                if let (jobs @ 1.., name) = (versions.job_count(), io.name()) {
                    warn!(
                        "handlers and jobs of `{name}` were still waiting at its stop, and are ended: {jobs}\n\
                         help: let them finish sooner, or raise `shutdown_timeout`"
                    );
                }
            }
        }
        Some(task)
    }

    fn next_task(&mut self, now: Instant, remaining: Remaining) -> Option<Task> {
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
