//! Gives each WebSocket connection its events one at a time and in order, on the right version of the code.

use std::collections::VecDeque;

use lapps_lua::app::{Description, Event, EventKind, Ticket};
use lapps_net::{Cause, Connections, Id};
use lapps_proto::http::{Params, Terms};
use lapps_proto::rpc::Encoding;
use lapps_proto::{Kind, close};
use tracing::{info, warn};

use super::latest::Withheld;
use super::questions::Questions;
use super::socket::{Detail, Migration, Socket, Stage};
use super::step::{Step, place_of, socket_event};
use super::versions::Versions;
use crate::process::news::Group;
use crate::process::{Peer, handler};
use crate::site::Opening;

/// A further call that waits holds up the messages behind it.
const CALLS_ASIDE_MAX: u8 = 100;

/// An id comes back after more connections than this.
const EPOCH_SOCKETS: u64 = 1 << 23;

pub struct Sockets {
    by_slot: Vec<Option<Socket>>,
    /// The socket to which the network has last given an event. It goes before the next event of the network, or a
    /// close frame could overtake the reply to the message in front of it.
    urgent: Option<Id>,
    /// Others that may have an event which is not on the wire.
    ready: VecDeque<Id>,
    withheld: Withheld,
    questions: Questions,
    /// How many there have ever been.
    count: u64,
    /// The parts of a `conn.id` that name the process and this worker.
    id_prefix: u64,
    worker: usize,
}

impl Sockets {
    pub fn new(id_prefix: u64, worker: usize) -> Self {
        let (by_slot, ready, withheld, questions) = Default::default();
        Self { by_slot, urgent: None, ready, withheld, questions, count: 0, id_prefix, worker }
    }

    pub fn has(&self, id: Id) -> bool {
        self.get(id).is_some()
    }

    #[inline]
    pub fn encoding(&self, id: Id) -> Option<Encoding> {
        self.get(id)?.encoding
    }

    pub fn group(&self, id: Id) -> Group {
        match self.get(id) {
            Some(socket) if socket.is_event_stream => Group::Events,
            socket => Group::of(socket.and_then(|it| it.encoding)),
        }
    }

    pub fn withheld(&mut self) -> &mut Withheld {
        &mut self.withheld
    }

    pub fn ids(&self) -> Vec<Id> {
        self.by_slot.iter().flatten().map(|socket| socket.id).collect()
    }

    pub fn ids_of(&self, version: u32) -> Vec<Id> {
        self.by_slot.iter().flatten().filter(|it| it.version == version).map(|socket| socket.id).collect()
    }

    /// The socket that a `conn.id` names, if it is one of this worker's.
    pub fn named_by(&self, conn_id: &str) -> Option<Id> {
        let number = |digits| u64::from_str_radix(digits, 16).ok();
        let (worker, id) = handler::split(number(conn_id.get(20..)?)?);
        (conn_id.get(..16).and_then(number) == Some(self.id_prefix) && worker == self.worker).then_some(id)
    }

    pub fn describe(
        &self,
        connections: &Connections<Peer>,
        versions: &Versions,
        id: Id,
    ) -> Option<Description> {
        let socket = self.get(id)?;
        let (site, detail) = (versions.site(socket.version)?, socket.detail.as_deref());
        let live_address = connections.data(id).map(|peer| peer.address);
        let mut params = Params::default();
        detail.and_then(|it| site.find_socket_route(it.path.as_deref()?, &mut params));
        let values = params.iter().map(|value| String::from_utf8_lossy(value).into());
        let number = handler::join(self.worker, id);
        Some(Description {
            id: u128::from(self.id_prefix) << 64 | u128::from(socket.epoch) << 48 | u128::from(number),
            ip: live_address.or_else(|| detail?.pending.as_ref()?.last_address)?.ip(),
            protocol: detail.and_then(|it| it.protocol.as_deref()).map(String::from),
            params: site.route(socket.route).names.iter().cloned().zip(values).collect(),
        })
    }

    /// Sends the 101, or the head of an event stream. Returns false if the connection has gone.
    pub fn open(
        &mut self,
        connections: &mut Connections<Peer>,
        versions: &mut Versions,
        (id, version, terms): (Id, u32, Terms),
        opening: Opening,
    ) -> bool {
        let Opening { route, response, fields, path, protocol, encoding, deflate } = opening;
        let Some(socket_route) = versions.site(version).map(|site| site.socket_route(route)) else {
            return false;
        };
        let (rules, is_event_stream) = (socket_route.rules(deflate), response.is_none());
        let opened = match response {
            Some(mut head) => {
                let end = head.len() - "\r\n".len();
                head.splice(end..end, fields.lines().iter().copied());
                connections.upgrade(id, &head, rules)
            }
            None => connections.open_event_stream(id, terms, &[&fields], rules),
        };
        if opened.is_err() {
            return false;
        }
        let socket = place_of(&mut self.by_slot, id).insert(Socket {
            id,
            version,
            route,
            epoch: (self.count / EPOCH_SOCKETS) as u16,
            encoding,
            is_event_stream,
            stage: Stage::New,
            migration: Migration::NotBegun,
            is_busy: false,
            is_straight: false,
            detail: Some(Box::new(Detail { path, protocol, deflate, ..Detail::default() })),
        });
        socket.set_rate(socket_route.options.rate, || connections.now());
        // For the `_subscriptions` that the JavaScript client begins with, and its program does not count on.
        socket.allowance().into_iter().for_each(|it| it.add(encoding.is_some().into()));
        versions.count_socket(version, 1);
        self.count += 1;
        connections.pin(id);
        self.make_urgent(id);
        true
    }

    /// The way of nearly every message.
    #[inline(always)]
    pub fn pass_straight(&self, id: Id, kind: Kind, running: u32) -> Option<Event> {
        let socket = self.by_slot.get(id.slot() as usize)?.as_ref()?;
        (socket.is_straight && socket.version == running).then_some(())?;
        Some(socket_event(event_kind(socket.encoding, kind)?, id, socket.route))
    }

    /// The way of any other message. It is copied only if it must wait.
    #[inline(never)]
    pub fn receive(
        &mut self,
        connections: &mut Connections<Peer>,
        id: Id,
        kind: Kind,
        current: u32,
    ) -> Option<Step> {
        let is_asked = self.questions.are_open(id);
        // A socket that is about to be closed is read only for its answers. The rest counts as unread.
        (!self.is_closing(id)).then_some(())?;
        let socket = self.get_mut(id)?;
        let is_allowed = socket.allowance().is_none_or(|it| it.admit(connections.now()));
        let (code, reason) = match (is_allowed, event_kind(socket.encoding, kind)) {
            (true, Some(event_kind)) => {
                let is_busy = socket.is_busy || socket.version != current && socket.has_calls_aside();
                if !is_busy
                    && socket.stage == Stage::Open
                    && socket.version == current
                    && socket.pending().is_none()
                {
                    return Some(Step::event(current, socket_event(event_kind, id, socket.route)));
                }
                socket.make_pending().backlog.push(connections, (id, kind), is_busy, is_asked);
                if !is_busy {
                    self.make_urgent(id);
                }
                return None;
            }
            (false, _) => (close::POLICY_VIOLATION, "too many messages"),
            _ if kind == Kind::Text => {
                (close::UNSUPPORTED_DATA, "send CBOR, or JSON with the protocol lapps.json")
            }
            _ => (close::UNSUPPORTED_DATA, "the protocol lapps.json takes text"),
        };
        if let Some(peer) = connections.data(id) {
            info!(target: "connections", "closing {}: {reason}", peer.address);
        }
        self.close(connections, id, code, reason);
        None
    }

    #[inline(always)]
    pub fn has_urgent(&self) -> bool {
        self.urgent.is_some()
    }

    #[inline]
    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn step_urgent(
        &mut self,
        connections: &mut Connections<Peer>,
        versions: &mut Versions,
    ) -> Option<Step> {
        self.step(connections, versions, self.urgent?).or_else(|| self.urgent.take().and(None))
    }

    pub fn step_ready(
        &mut self,
        connections: &mut Connections<Peer>,
        versions: &mut Versions,
    ) -> Option<Step> {
        let id = self.ready.pop_front()?;
        // A message sends its socket to the back, so that a long backlog holds up no other.
        self.step(connections, versions, id).inspect(|step| match step {
            Step::Event(_, event, _) if event.kind.is_message() => self.ready.push_back(id),
            _ => self.ready.push_front(id),
        })
    }

    pub fn set_busy(&mut self, id: Id, is_busy: bool) {
        if let Some(socket) = self.get_mut(id) {
            (socket.is_busy, socket.is_straight) = (is_busy, false);
            self.ready.extend((!is_busy).then_some(id));
        }
    }

    /// For the handler that has just made the socket busy. Returns false if it has too many such calls already.
    pub fn set_aside(&mut self, id: Id) -> bool {
        let pending =
            self.get_mut(id).map(Socket::make_pending).filter(|it| it.calls_aside < CALLS_ASIDE_MAX);
        pending.map(|it| it.calls_aside += 1).inspect(|()| self.set_busy(id, false)).is_some()
    }

    /// Returns whether none of the socket's handlers waits any more.
    pub fn end_aside(&mut self, id: Id) -> bool {
        self.ready.push_back(id);
        self.get_mut(id).is_none_or(|socket| {
            socket.pending().into_iter().for_each(|it| it.calls_aside = it.calls_aside.saturating_sub(1));
            !socket.is_busy && !socket.has_calls_aside()
        })
    }

    /// For a socket whose handlers will never return.
    pub fn forget_jobs(&mut self, id: Id) {
        self.get_mut(id).and_then(Socket::pending).into_iter().for_each(|it| it.calls_aside = 0);
        self.set_busy(id, false);
    }

    #[inline]
    pub fn questions(&self) -> &Questions {
        &self.questions
    }

    /// From now on each of the socket's messages is looked at, and may be the answer.
    pub fn ask(&mut self, connections: &mut Connections<Peer>, id: Id, ticket: Ticket) {
        let Some(socket) = self.get_mut(id) else { return };
        socket.is_straight = false;
        if let Some(since) = socket.pending().and_then(|it| it.backlog.read_on(connections, id)) {
            socket.allowance().into_iter().for_each(|it| it.excuse(since, connections.now()));
        }
        self.questions.add(id, ticket);
    }

    /// It does nothing for a ticket of another kind.
    pub fn end_question(&mut self, ticket: Ticket) {
        self.ready.extend(self.questions.remove(ticket));
    }

    /// Likewise. Its answer may still come, and must not count against the route's `rate`.
    pub fn give_up_question(&mut self, ticket: Ticket) {
        let Some(id) = self.questions.remove(ticket) else { return };
        self.get_mut(id).and_then(Socket::allowance).into_iter().for_each(|it| it.add(1));
        self.ready.push_back(id);
    }

    /// Once, beyond its `rate`.
    pub fn grant_messages(&mut self, id: Id, count: usize) {
        self.get_mut(id).and_then(Socket::allowance).into_iter().for_each(|it| it.grant(count));
    }

    /// During [`EventKind::Pack`].
    pub fn keep_packed(&mut self, id: Id, packed: &[u8]) {
        if let Some(socket) = self.get_mut(id) {
            socket.make_pending().packed = Some(packed.into());
        }
    }

    /// Returns whether the socket was open. Its backlog is not handled, like the messages that are still on the wire.
    pub fn close(&mut self, connections: &mut Connections<Peer>, id: Id, code: u16, reason: &str) -> bool {
        self.withheld.send(connections, id, true);
        let Some(socket) = self.get_mut(id) else { return false };
        if let Some(pending) = socket.pending() {
            pending.backlog.clear(connections, id);
        }
        let is_open = connections.is_open(id);
        if is_open {
            let sent = String::from_utf8_lossy(&close::payload(code, reason)[2..]).into();
            socket.make_pending().close_reason = Some((code, sent));
            let _ = connections.close(id, code, reason);
        }
        is_open
    }

    /// Reads no more of the socket, and closes it once the messages that it has sent are answered. An `open` that
    /// waits is not waited for: it may be one that sends until the socket closes.
    pub fn close_when_idle(&mut self, connections: &mut Connections<Peer>, id: Id, code: u16) {
        let is_asked = self.questions.are_open(id);
        let Some(socket) = self.get_mut(id).filter(|_| connections.is_open(id)) else { return };
        let has_backlog = socket.pending().is_some_and(|pending| !pending.backlog.is_empty());
        if has_backlog || socket.has_calls_aside() || (socket.is_busy && socket.stage == Stage::Open) {
            socket.make_pending().closes_with.get_or_insert(code);
            connections.hold(id, !is_asked);
        } else {
            self.close(connections, id, code, "");
        }
    }

    /// Whether [`Self::close_when_idle`] waits for it.
    pub fn is_closing(&self, id: Id) -> bool {
        self.get(id).and_then(|it| it.detail.as_ref()?.pending.as_ref()?.closes_with).is_some()
    }

    /// For a connection that has ended.
    pub fn end(&mut self, connections: &mut Connections<Peer>, id: Id, cause: &Cause) {
        let Some(pending) = self.get_mut(id).map(Socket::make_pending) else { return };
        if matches!(cause, Cause::OverBudget) {
            pending.backlog.clear(connections, id);
        } else if !pending.backlog.is_empty() {
            pending.admission = connections.data(id).map(|peer| peer.admission.prolong());
            pending.backlog.count(connections, id);
        }
        pending.last_address = connections.data(id).map(|peer| peer.address);
        pending.close_reason.get_or_insert_with(|| match cause {
            Cause::CloseFrame(code, reason) => (code.unwrap_or(close::NO_STATUS), reason.clone()),
            Cause::Violation(violation) => (violation.code(), violation.reason().into()),
            Cause::Idle => (close::GOING_AWAY, "idle timeout".into()),
            other => (close::ABNORMAL, other.to_string()),
        });
        self.withheld.drop_reader(id);
        self.make_urgent(id);
    }

    /// For a socket that has ended. A handler that waits may wait for a job that is to end with it.
    pub fn tell_of_end(&mut self, id: Id) -> Option<Step> {
        let socket = self.get_mut(id)?;
        (socket.is_busy || socket.has_calls_aside())
            .then(|| Step::event(socket.version, socket_event(EventKind::Gone, id, socket.route)))
    }

    /// For the backlog of a client that has left, when the buffer budget is passed.
    pub fn drop_backlog(&mut self, connections: &mut Connections<Peer>, id: Id, application: &str) {
        let Some(pending) = self.get_mut(id).and_then(Socket::pending) else { return };
        pending.admission = None;
        if let (count @ 1.., Some(address)) = (pending.backlog.clear(connections, id), pending.last_address) {
            let cause = Cause::OverBudget;
            warn!("`{application}` dropped {count} messages that {address} had sent before it left: {cause}");
        }
    }

    /// After a commit. Sockets that are not busy move now, so that the old state can go.
    pub fn migrate_all(&mut self) {
        for socket in self.by_slot.iter_mut().flatten() {
            socket.is_straight = false;
            self.ready.push_back(socket.id);
        }
    }

    /// For a socket that gets no more events.
    pub fn remove(&mut self, connections: &mut Connections<Peer>, versions: &mut Versions, id: Id) {
        if let Some(socket) = self.by_slot[id.slot() as usize].take() {
            connections.unpin(id);
            versions.count_socket(socket.version, -1);
        }
    }

    #[inline]
    fn get(&self, id: Id) -> Option<&Socket> {
        self.by_slot.get(id.slot() as usize)?.as_ref().filter(|socket| socket.id == id)
    }

    fn get_mut(&mut self, id: Id) -> Option<&mut Socket> {
        self.by_slot.get_mut(id.slot() as usize)?.as_mut().filter(|socket| socket.id == id)
    }

    fn make_urgent(&mut self, id: Id) {
        self.ready.extend(self.urgent.replace(id).filter(|earlier| *earlier != id));
    }

    /// The next event of a socket that is not on the wire.
    fn step(&mut self, connections: &mut Connections<Peer>, versions: &mut Versions, id: Id) -> Option<Step> {
        let socket = self.get_mut(id).filter(|socket| !socket.is_busy)?;
        match socket.stage {
            Stage::Finished => {
                self.remove(connections, versions, id);
                return None;
            }
            Stage::Opening => socket.stage = Stage::Open,
            Stage::New | Stage::Open => {}
        }
        let has_calls_aside = socket.has_calls_aside();
        if has_calls_aside && socket.version != versions.current() {
            return None;
        }
        if socket.version != versions.current()
            && socket.migration != Migration::Impossible
            && let Some(step) = self.migrate(connections, versions, id)
        {
            return Some(step);
        }
        let is_asked = self.questions.are_open(id);
        let socket = self.get_mut(id)?;
        let (version, route) = (socket.version, socket.route);
        let (kind, payload, code) = if let Some(packed) = socket.pending().and_then(|it| it.packed.take()) {
            (EventKind::Unpack, packed, 0)
        } else if socket.stage == Stage::New {
            socket.stage = Stage::Opening;
            (EventKind::Open, Vec::new(), 0)
        } else if let Some((kind, payload)) = socket.pending().and_then(|it| it.backlog.pop(connections, id))
        {
            let readable = socket.pending().filter(|it| it.closes_with.is_none());
            if let Some(since) = readable.and_then(|it| it.backlog.release(connections, id)) {
                socket.allowance().into_iter().for_each(|it| it.excuse(since, connections.now()));
            }
            (event_kind(socket.encoding, kind)?, payload, 0)
        } else if has_calls_aside {
            return None;
        } else if let Some(pending) = socket.pending().filter(|it| it.last_address.is_some()) {
            let (code, reason) = pending.close_reason.take().unwrap_or_default();
            pending.admission = None;
            socket.stage = Stage::Finished;
            (EventKind::Close, reason.into(), code)
        } else {
            match socket.pending().and_then(|it| it.closes_with.take()) {
                Some(code) => _ = self.close(connections, id, code, ""),
                None if is_asked => {}
                None => socket.rest(),
            }
            return None;
        };
        Some(Step::Event(version, Event { code, ..socket_event(kind, id, route) }, Some(payload.into())))
    }

    /// In two calls: the first has the old state pack, and the second changes the route.
    fn migrate(
        &mut self,
        connections: &mut Connections<Peer>,
        versions: &mut Versions,
        id: Id,
    ) -> Option<Step> {
        let socket = self.get_mut(id)?;
        let (old_route, site) = (versions.site(socket.version)?.route(socket.route), versions.current_site());
        let path = socket.detail.as_ref().and_then(|it| it.path.clone());
        let path = path.unwrap_or_else(|| old_route.path.as_str().into());
        let Some(route) = site.find_heir(old_route, &path, &mut Params::default()) else {
            socket.migration = Migration::Impossible;
            self.close(connections, id, close::SERVICE_RESTART, "this route has been removed or replaced");
            return None;
        };
        if socket.migration == Migration::NotBegun {
            socket.migration = Migration::Packed;
            return Some(Step::event(socket.version, socket_event(EventKind::Pack, id, socket.route)));
        }
        socket.detail.get_or_insert_default().path = (!site.route(route).names.is_empty()).then_some(path);
        let socket_route = site.socket_route(route);
        socket.set_rate(socket_route.options.rate, || connections.now());
        connections.change_rules(id, socket_route.rules(socket.deflate()));
        versions.count_socket(socket.version, -1);
        (socket.version, socket.route, socket.migration) = (versions.current(), route, Migration::NotBegun);
        versions.count_socket(socket.version, 1);
        None
    }
}

/// `None` for a message that an RPC route does not take.
#[inline(always)]
fn event_kind(encoding: Option<Encoding>, kind: Kind) -> Option<EventKind> {
    match encoding {
        None if kind == Kind::Text => Some(EventKind::Text),
        None => Some(EventKind::Binary),
        Some(encoding) => (encoding.kind() == kind).then_some(EventKind::Call),
    }
}
