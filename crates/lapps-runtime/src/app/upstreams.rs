//! The connections of `app.connect`. The side thread dials, and from then on they are on the worker's own reactor.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lapps_doc::Value;
use lapps_lua::STRING_BYTES_MAX;
use lapps_lua::app::{Dial, EventKind, Reason, Ticket, UpstreamEvent};
use lapps_net::tls::Session;
use lapps_net::{Cause, Connections, Id, Rules, Waker};
use lapps_proto::{Kind, Target, close, handshake};

use super::answers::{Answers, Results};
use super::backlog::Backlog;
use super::step::{Step, socket_event};
use crate::io::EventLoop;
use crate::io::dial::{client_rules, dial_aside};
use crate::process::{Peer, Process};

const PING_INTERVAL: Duration = Duration::from_secs(25);

pub struct Upstreams {
    /// Each stays, with its slot pinned, until its state hangs up or ends.
    all: HashMap<Id, Upstream>,
    /// Those that have yet to end, which may be after their state has hung up.
    live: HashSet<Id>,
    dialled: Results<(Dial, io::Result<Dialled>)>,
    /// Those that have what their state waits for.
    heard: VecDeque<Id>,
    /// The worker is about to end.
    is_over: bool,
}

#[derive(Default)]
struct Upstream {
    version: u32,
    /// For errors, until it has opened.
    authority: Option<String>,
    /// The subprotocol, from the 101 until the state has heard of that.
    opening: Option<Vec<u8>>,
    backlog: Backlog,
    /// A close code and an explanation.
    ending: Option<(u16, String)>,
    is_awaited: bool,
}

struct Dialled {
    socket: OwnedFd,
    session: Option<Box<Session>>,
    peer: Peer,
}

impl Upstreams {
    pub fn new(waker: &Waker) -> Self {
        let (all, live, heard) = Default::default();
        Self { all, live, dialled: Results::new(waker), heard, is_over: false }
    }

    pub fn live_count(&self) -> usize {
        self.live.len()
    }

    pub fn dial(
        &mut self,
        process: &'static Process,
        answers: &mut Answers,
        version: u32,
        dial: Dial,
    ) -> Ticket {
        let admission = process.capacity.admit_outbound();
        answers.start(version, &self.dialled, async move {
            let dialled = async {
                let admission = admission?;
                let (socket, address, session) = connect(process, &dial.target, dial.timeout).await?;
                Ok(Dialled { socket, session, peer: Peer { address, admission, seat: None } })
            };
            let dialled = dialled.await;
            (dial, dialled)
        })
    }

    pub fn collect(&mut self) {
        self.dialled.collect();
    }

    #[inline]
    pub fn has_work(&self) -> bool {
        !(self.heard.is_empty() && self.dialled.is_empty())
    }

    pub fn step(&mut self, io: &mut EventLoop, answers: &mut Answers) -> Option<Step> {
        let Some((ticket, (dial, dialled))) = self.dialled.pop() else {
            let id = self.heard.pop_front()?;
            return Some(Step::event(self.all.get(&id)?.version, socket_event(EventKind::Heard, id, 0)));
        };
        let version = answers.waiter(ticket)?;
        let id = dialled.and_then(|dialled| self.ask_for_upgrade(io, version, &dial, dialled));
        let failure = |error| Reason::Text(not_connected(&dial.target.authority, error));
        answers.give(ticket, id.map(|id| Value::Unsigned(id.bits())).map_err(failure))
    }

    pub fn listen(&mut self, id: Id) {
        self.update(id, |upstream| upstream.is_awaited = true);
    }

    pub fn take_event(&mut self, connections: &mut Connections<Peer>, id: Id) -> Option<UpstreamEvent> {
        let Upstream { opening, backlog, ending, .. } = self.all.get_mut(&id)?;
        if let Some(protocol) = opening.take() {
            return Some(UpstreamEvent::Opened(protocol));
        }
        let Some((kind, payload)) = backlog.pop(connections, id) else {
            return ending.clone().map(|(code, reason)| UpstreamEvent::Ended(code, reason));
        };
        backlog.release(connections, id);
        Some(UpstreamEvent::Message(kind, payload))
    }

    /// Returns whether it was open.
    pub fn hang_up(&mut self, connections: &mut Connections<Peer>, id: Id, code: u16, reason: &str) -> bool {
        let Some(mut upstream) = self.all.remove(&id) else { return false };
        upstream.backlog.clear(connections, id);
        let was_open = connections.is_open(id);
        if connections.close(id, code, reason).is_err() {
            self.live.remove(&id);
            connections.leave(id, code);
        }
        connections.unpin(id);
        was_open
    }

    pub fn open(&mut self, connections: &Connections<Peer>, id: Id) {
        let protocol = handshake::chosen_protocol(connections.payload()).into();
        self.update(id, |upstream| (upstream.opening, upstream.authority) = (Some(protocol), None));
    }

    pub fn receive(&mut self, connections: &mut Connections<Peer>, id: Id, kind: Kind) {
        self.update(id, |upstream| {
            upstream.backlog.push(connections, (id, kind), !upstream.is_awaited, false)
        });
    }

    pub fn end(&mut self, io: &mut EventLoop, id: Id, cause: &Cause) {
        if !self.live.remove(&id) {
            return;
        }
        let code = match cause {
            Cause::CloseFrame(code, _) => code.unwrap_or(close::NO_STATUS),
            Cause::Violation(violation) => violation.code(),
            _ => close::ABNORMAL,
        };
        let reason = match cause {
            Cause::Tls(error) => io.process.client_tls.explain(error),
            Cause::TooSlow => "more than `max_buffered` was waiting to be sent".into(),
            other => other.to_string(),
        };
        self.update(id, |upstream| {
            if matches!(cause, Cause::OverBudget) {
                upstream.backlog.clear(&mut io.connections, id);
            }
            upstream.backlog.count(&mut io.connections, id);
            let failure = upstream.authority.as_ref().map(|authority| not_connected(authority, &reason));
            upstream.ending = Some((code, failure.unwrap_or(reason)));
        });
    }

    /// For what is unread of a connection that has ended, when the buffer budget is passed.
    pub fn drop_backlog(&mut self, connections: &mut Connections<Peer>, id: Id) {
        self.update(id, |upstream| {
            if upstream.backlog.clear(connections, id) > 0 {
                upstream.ending = Some((close::ABNORMAL, Cause::OverBudget.to_string()));
            }
        });
    }

    /// The version's state is not told.
    pub fn drop_all_of(&mut self, connections: &mut Connections<Peer>, version: u32) {
        let meant = self.all.iter().filter(|(_, upstream)| upstream.version == version);
        for id in Vec::from_iter(meant.map(|(id, _)| *id)) {
            self.hang_up(connections, id, close::GOING_AWAY, "");
        }
    }

    /// At the end of a stop, once no handler can need them.
    pub fn leave_all(&mut self, connections: &mut Connections<Peer>) {
        self.is_over = true;
        self.live.drain().for_each(|id| connections.leave(id, close::GOING_AWAY));
    }

    /// Makes the change, and has the state told if it waits for what is there now.
    fn update(&mut self, id: Id, change: impl FnOnce(&mut Upstream)) {
        let Some(upstream) = self.all.get_mut(&id) else { return };
        change(upstream);
        let Upstream { opening, backlog, ending, is_awaited, .. } = upstream;
        if (opening.is_some() || !backlog.is_empty() || ending.is_some()) && std::mem::take(is_awaited) {
            self.heard.push_back(id);
        }
    }

    fn ask_for_upgrade(
        &mut self,
        io: &mut EventLoop,
        version: u32,
        dial: &Dial,
        dialled: Dialled,
    ) -> io::Result<Id> {
        if self.is_over {
            return Err(io::Error::other("this server is stopping"));
        }
        let defaults = client_rules(io.process);
        let rules = Arc::new(Rules {
            max_message: dial.max_message.unwrap_or(defaults.max_message).min(STRING_BYTES_MAX),
            max_buffered: dial.max_buffered.unwrap_or(defaults.max_buffered).max(1),
            // The state gives up before this.
            handshake_timeout: dial.timeout + defaults.handshake_timeout,
            ping_interval: Some(PING_INTERVAL),
            idle_timeout: dial.idle_timeout,
            ..defaults
        });
        let headers = Vec::from_iter(dial.headers.iter().map(|(name, value)| (&**name, &**value)));
        let Dialled { socket, session, peer } = dialled;
        let id = io.connections.connect(socket, session, (&dial.target, &headers), rules, peer)?;
        io.connections.pin(id);
        let authority = Some(dial.target.authority.clone());
        self.all.insert(id, Upstream { version, authority, ..Upstream::default() });
        self.live.insert(id);
        Ok(id)
    }
}

/// On the side thread, which goes by the system's clock.
async fn connect(
    process: &'static Process,
    target: &Target,
    timeout: Duration,
) -> io::Result<(OwnedFd, SocketAddr, Option<Box<Session>>)> {
    let (socket, address) = dial_aside(target, Instant::now() + timeout).await?;
    if !target.is_tls {
        return Ok((socket, address, None));
    }
    // The first session reads the trusted certificates from the disk.
    let host = target.host.clone();
    let session = tokio::task::spawn_blocking(move || process.client_tls.session(&host)).await??;
    Ok((socket, address, Some(session)))
}

fn not_connected(authority: &str, problem: impl std::fmt::Display) -> String {
    format!("cannot connect to {authority}: {problem}")
}
