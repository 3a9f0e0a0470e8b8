//! What every kind of worker does with its connections, between two waits.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use lapps_net::{Cause, Connections, Id, Rules, tls};
use lapps_proto::http::Refusal;
use tracing::{debug, info, warn};

use super::drain::Drain;
use super::hints;
use crate::error::{self, Error};
use crate::process::meters::{Recorder, Role};
use crate::process::{Arrival, Link, Peer, Process};

pub struct EventLoop {
    pub connections: Connections<Peer>,
    pub recorder: Option<Recorder>,
    pub process: &'static Process,
    pub link: &'static Link,
    name: String,
    phase: Phase,
    drain: Option<Drain>,
    /// For connections until their upgrade.
    request_rules: Arc<Rules>,
    /// No connection moves on from this worker.
    keeps_connections: bool,
}

enum Phase {
    Running,
    /// Connections that are left at this time are cut off.
    Stopping(Instant),
    CutOff,
}

impl EventLoop {
    pub fn new(
        process: &'static Process,
        link: &'static Link,
        name: &str,
        role: Role,
    ) -> Result<Self, Box<Error>> {
        let reactor = process.platform.reactor(link.waker(), name);
        let mut connections = Connections::on(
            reactor
                .map_err(|it| Error::new(name, error::Cause::NoReactor(process.platform.backend(), it)))?,
        );
        connections.count_generations_from(link.base_generation());
        connections.join_budget(&process.budget, link.waker().clone());
        let owner = name.to_owned();
        connections.on_discard(move |peer: &Peer, bytes, cause| {
            let state = if matches!(cause, Cause::OverBudget) { "held" } else { "waiting" };
            warn!("`{owner}` dropped {}, for whom {bytes} bytes were {state}: {cause}", peer.address);
        });
        Ok(Self {
            connections,
            recorder: process.recorder(name, role, link),
            process,
            link,
            name: name.into(),
            phase: Phase::Running,
            drain: None,
            request_rules: process.handshake_rules.clone(),
            keeps_connections: false,
        })
    }

    /// For a worker that answers HTTP requests itself. With `keeps_connections`, it hands none on.
    pub fn serve_http(&mut self, idle_timeout: Option<Duration>, keeps_connections: bool) {
        self.request_rules = Arc::new(Rules { idle_timeout, ..Rules::clone(&self.request_rules) });
        self.keeps_connections = keeps_connections;
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    #[inline]
    pub fn now(&self) -> Instant {
        self.connections.now()
    }

    pub fn take_in(&mut self, arrival: Arrival) {
        let (connections, request_rules) = (&mut self.connections, self.request_rules.clone());
        let (address, outcome) = match arrival {
            Arrival::Accepted(socket, peer) => {
                let address = peer.address;
                let accepted = if self.process.settings.proxies.expects_header_from(address.ip()) {
                    connections.accept_proxy(socket, request_rules, peer)
                } else {
                    new_session(self.process)
                        .and_then(|it| connections.accept(socket, it, request_rules, peer))
                };
                (address, accepted.map(|id| self.keeps_connections.then(|| connections.settle(id))).map(drop))
            }
            Arrival::Upgraded(parcel, rules) => (
                parcel.data.address,
                connections.attach(*parcel, rules).map(|id| self.link.set_open(id, true)),
            ),
            Arrival::Requested(parcel) => {
                (parcel.data.address, connections.attach_with_request(*parcel, request_rules).map(drop))
            }
        };
        if let Err(error) = outcome {
            warn!("cannot serve {address}: {error}");
        }
    }

    /// Right after a header of the PROXY protocol. Its client is treated as the listener would have treated it.
    #[cold]
    pub fn take_proxied(&mut self, id: Id, client: Option<SocketAddr>) {
        let (settings, Some(peer)) = (&self.process.settings, self.connections.data_mut(id)) else { return };
        if let Some(client) = client {
            info!(target: "connections", "{} is a proxy for {client}", peer.address);
            peer.address = client;
        }
        let address = peer.address;
        if !settings.may_connect(address.ip()) {
            info!(target: "connections", "refused {address}: the server's ACL");
            return self.connections.abort(id);
        }
        match new_session(self.process) {
            Ok(session) => session.into_iter().for_each(|session| self.connections.start_tls(id, session)),
            Err(error) => {
                warn!("cannot serve {address}: {error}");
                self.connections.abort(id);
            }
        }
    }

    /// `head` is the request's, unless the payload is.
    pub fn refuse(&mut self, id: Id, refusal: Refusal, head: Option<&[u8]>) {
        let Some(peer) = self.connections.data(id).map(|peer| peer.address) else { return };
        info!(target: "connections", "refused {peer}: {}", refusal.explain().0);
        hints::note_cause(peer, &Cause::Refused(refusal), self.connections.turn_began());
        self.connections.refuse(id, refusal, head);
    }

    pub fn log_end(&self, id: Id, cause: &Cause) {
        let Some(peer) = self.connections.data(id).map(|peer| peer.address) else { return };
        match cause {
            Cause::TooSlow => {
                let (name, count) = (&self.name, self.process.slow_readers.fetch_add(1, Relaxed) + 1);
                warn!(
                    "`{name}` dropped {peer}, for whom more than `max_buffered` was waiting ({count} so far)"
                );
            }
            Cause::CloseFrame(..) | Cause::Dropped | Cause::Aborted | Cause::Served | Cause::OverBudget => {
                debug!("closed {peer}: {cause}");
            }
            _ => {
                info!(target: "connections", "closed {peer}: {cause}");
                hints::note_cause(peer, cause, self.connections.turn_began());
            }
        }
    }

    /// The connections of `open` that a drain closes now.
    pub fn share_to_drain(&mut self, open: Vec<Id>, share: f64) -> Vec<Id> {
        self.drain.get_or_insert_with(|| Drain::new(self.link.number())).share_of(open, share)
    }

    pub fn open_ids(&self) -> Vec<Id> {
        let mut ids = self.connections.ids();
        ids.retain(|&id| self.connections.is_open(id));
        ids
    }

    /// Whether an HTTP connection may have another request. In a drain, its client had better move.
    #[inline]
    pub fn keeps_alive(&self) -> bool {
        !self.is_stopping() && self.drain.is_none()
    }

    /// Closes the clients that are between requests. The caller closes the WebSockets.
    pub fn begin_stop(&mut self, cut_off_at: Instant) {
        for id in self.connections.ids() {
            if self.connections.data(id).is_some_and(|peer| !peer.admission.is_outbound) {
                self.connections.dismiss(id);
            }
        }
        self.phase = Phase::Stopping(cut_off_at);
    }

    #[inline]
    pub fn is_stopping(&self) -> bool {
        !matches!(self.phase, Phase::Running)
    }

    /// Whether the worker has been stopped, and every connection has ended.
    pub fn is_done(&mut self) -> bool {
        self.is_stopping() && {
            self.connections.flush();
            self.connections.is_finished()
        }
    }

    /// Sends what the turn has produced. If the reactor has no events left, waits for more, for `patience` at most.
    pub fn wait(&mut self, mut patience: Option<Duration>) {
        if let Phase::Stopping(deadline) = self.phase {
            let left = deadline.saturating_duration_since(self.now());
            patience = Some(patience.map_or(left, |patience| patience.min(left)));
            if left.is_zero() {
                self.connections.flush();
                self.connections.ids().into_iter().for_each(|id| self.connections.abort(id));
                self.phase = Phase::CutOff;
            }
        }
        self.link.set_pending_events(self.connections.backlog());
        let mut recorder = self.recorder.as_mut().filter(|_| self.connections.is_turn_over());
        if let Some(recorder) = &mut recorder {
            self.connections.flush();
            patience = recorder.end_turn(&mut self.connections).into_iter().chain(patience).min();
        }
        self.connections.poll(patience).expect("a reactor that was set up can wait");
        recorder.into_iter().for_each(Recorder::begin_turn);
        #[cfg(test)]
        self.link.busy_connections.store(self.connections.busy(), Relaxed);
        // The first event is in hand, not waiting.
        self.link.set_pending_events(self.connections.backlog().saturating_sub(1));
    }
}

/// `None` without TLS.
fn new_session(process: &Process) -> io::Result<Option<Box<tls::Session>>> {
    let config = process.settings.tls.as_ref();
    config.map(|it| tls::Session::server(it.read().clone())).transpose().map_err(io::Error::other)
}

impl Drop for EventLoop {
    fn drop(&mut self) {
        self.recorder.iter_mut().for_each(|recorder| recorder.take_traffic(&self.connections));
    }
}
