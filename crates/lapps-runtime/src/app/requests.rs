//! From the head of a request to whatever answers it.

use std::mem;
use std::net::IpAddr;
use std::sync::Arc;

use lapps_lua::app::{EventKind, RequestParts};
use lapps_net::{Id, Waker};
use lapps_proto::http::{Coding, Fields, Framing, Params, Refusal, Request, Terms};

use super::application::Application;
use super::disk::{Disk, Read};
use super::exchanges::{Exchanges, Held, RequestId, Stage, Upload};
use super::step::{Payload, Step};
use super::transfers;
use super::versions::Versions;
use crate::io::{EventLoop, hand_over, hints};
use crate::site::{Looked, Next, Opening, Plan, Visit};

/// A body that nobody wants is read up to this size, to keep the connection.
const UNWANTED_BODY_BYTES_MAX: u64 = 1 << 20;

/// A body up to this size is read before `auth` runs, so that a refusal keeps the connection.
const UNASKED_BODY_BYTES_MAX: u64 = 64 << 10;

pub struct Requests {
    exchanges: Exchanges,
    disk: Disk,
    /// The values in the path of the last request that was planned.
    params: Params,
    application: Arc<Application>,
}

/// What the worker must do for a request.
pub enum Action {
    Run(Step),
    Upgrade(Upgrade),
}

/// A connection that no longer speaks HTTP, and waits for its 101.
pub struct Upgrade {
    pub connection: Id,
    pub version: u32,
    pub opening: Box<Opening>,
}

enum Unplanned {
    Refused(Refusal),
    ForAnotherService,
}

impl From<Refusal> for Unplanned {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl Requests {
    pub fn new(application: Arc<Application>, waker: &Waker) -> Self {
        let (exchanges, disk) = (Exchanges::new(application.clone()), Disk::new(waker));
        Self { exchanges, disk, params: Params::default(), application }
    }

    #[inline]
    pub fn exchanges(&mut self) -> &mut Exchanges {
        &mut self.exchanges
    }

    /// For the request that has just been given to Lua.
    #[inline]
    pub fn parts<'a>(&'a self, request: RequestId, body: &'a [u8]) -> RequestParts<'a> {
        RequestParts { body, ip: self.exchanges.get(request).map_or("", |it| it.ip()), params: &self.params }
    }

    /// A request comes here again after each wait, and is planned anew: the code may have been reloaded meanwhile.
    pub fn take(
        &mut self,
        io: &mut EventLoop,
        versions: &Versions,
        id: Id,
        held: Option<Held>,
    ) -> Option<Action> {
        let (mut terms, client, Plan { mut next, cors }) = match self.plan(io, versions, id, held.as_ref()) {
            Ok(planned) => planned,
            Err(Unplanned::Refused(refusal)) => return self.refuse(io, id, refusal, held.as_ref()),
            Err(Unplanned::ForAnotherService) => {
                self.exchanges.remove(id);
                hand_over(io, id);
                return None;
            }
        };
        let (max_body, has_auth) = match next {
            Next::Call { max_body, has_auth, .. } => (Some(max_body), has_auth),
            _ => (None, false),
        };
        if let Next::Call { inflates: false, .. } = next {
            terms.coding = Coding::Identity;
        }
        let mut upload = Upload::Done;
        let body_fault = match (&held, max_body) {
            (_, Some(_)) if terms.coding == Coding::Unknown => Some(Refusal::UnknownContentCoding),
            (Some(Held { refusal: None, payload, .. }), _) => {
                max_body.is_some_and(|max| payload.body().len() as u64 > max).then_some(Refusal::BodyTooLarge)
            }
            (Some(Held { refusal, .. }), _) => *refusal,
            _ if !terms.has_body() || matches!(next, Next::Refuse(_)) => None,
            (None, None) if terms.expects_continue => Some(Refusal::BodyTooLarge),
            (None, Some(max_body)) if has_auth && waits_for_auth(&terms, max_body) => {
                upload = Upload::Unread { max_body };
                None
            }
            (None, _) => {
                let (head, max_body) =
                    (io.connections.payload().into(), max_body.unwrap_or(UNWANTED_BODY_BYTES_MAX));
                Some(io.connections.receive_body(id, &terms, max_body, head).err()?)
            }
        };
        if let Some(refusal) = body_fault {
            terms = terms.closing();
            if refusal != Refusal::BodyTooLarge || max_body.is_some() {
                // RFC 9110, section 15.5.16.
                let codings = (refusal == Refusal::UnknownContentCoding).then_some(Coding::ACCEPTED);
                next = Next::Reply(refusal.status(), Fields::of(codings.map(|it| ("Accept-Encoding", it))));
            }
        }
        let exchange = self.exchanges.open(id, terms, client);
        (exchange.cors, exchange.version, exchange.upload) = (cors, versions.current(), upload);
        if upload != Upload::Done {
            exchange.head = io.connections.payload().into();
        }
        let request = exchange.request;
        match next {
            Next::Call { route, .. } => {
                let kind = if upload == Upload::Done { EventKind::Request } else { EventKind::RequestHead };
                exchange.stage = Stage::Handling;
                return Some(Action::Run(exchange.step(kind, route, 0, held.map(|held| held.payload))));
            }
            Next::Upgrade(opening) => {
                let route = opening.route;
                exchange.stage = Stage::Authenticating(opening);
                if !versions.current_site().socket_route(route).options.has_auth {
                    return self.accept(io, request).map(Action::Upgrade);
                }
                return Some(Action::Run(exchange.step(
                    EventKind::Upgrade,
                    route,
                    0,
                    held.map(|it| it.payload),
                )));
            }
            Next::Look(route, lookup) => {
                let head = || Payload::from(io.connections.payload().to_vec());
                let held =
                    held.unwrap_or_else(|| Held { payload: head(), refusal: body_fault, looked: Vec::new() });
                exchange.stage = Stage::Looking(held.into());
                self.disk.submit(request, move || {
                    Read::Lookup(Looked { route, found: lookup.run(), name: lookup.name })
                });
            }
            Next::Serve(file, selection) => {
                transfers::begin(io, &mut self.exchanges, &self.disk, request, file, selection)
            }
            Next::Reply(status, fields) => self.exchanges.reply(io, request, status, &fields),
            Next::Refuse(refusal) => return self.refuse(io, id, refusal, held.as_ref()),
        }
        None
    }

    /// For a request that Lua has at its head. Returns whether [`EventKind::Body`] follows.
    pub fn receive_body(&mut self, io: &mut EventLoop, request: RequestId) -> bool {
        let Some(exchange) = self.exchanges.get_mut(request) else { return false };
        if let Upload::Unread { max_body } = exchange.upload
            && io
                .connections
                .receive_body(exchange.connection, &exchange.terms, max_body, mem::take(&mut exchange.head))
                .is_ok()
        {
            exchange.upload = Upload::Receiving;
        }
        exchange.upload == Upload::Receiving
    }

    pub fn take_upload(
        &mut self,
        io: &mut EventLoop,
        versions: &Versions,
        id: Id,
        upload: lapps_net::Upload,
    ) -> Option<Action> {
        let (payload, refusal) =
            (Payload { bytes: upload.bytes, head_bytes: upload.head_bytes }, upload.refusal);
        let Some(exchange) = self.exchanges.of_connection(id).filter(|it| it.upload == Upload::Receiving)
        else {
            return self.take(io, versions, id, Some(Held { payload, refusal, looked: Vec::new() }));
        };
        exchange.upload = Upload::Done;
        if refusal.is_some() {
            exchange.terms = exchange.terms.closing();
        }
        let status = refusal.map_or(200, |refusal| refusal.status());
        Some(Action::Run(exchange.step(EventKind::Body, 0, status, refusal.is_none().then_some(payload))))
    }

    /// For an upgrade that may go ahead. From here on the connection is that of the client who has asked for it.
    pub fn accept(&mut self, io: &mut EventLoop, request: RequestId) -> Option<Upgrade> {
        let exchange =
            self.exchanges.get(request).filter(|it| matches!(it.stage, Stage::Authenticating(_)))?;
        let exchange = *self.exchanges.remove(exchange.connection)?;
        io.connections.data_mut(exchange.connection)?.address.set_ip(exchange.client());
        let Stage::Authenticating(opening) = exchange.stage else { return None };
        Some(Upgrade { connection: exchange.connection, version: exchange.version, opening })
    }

    /// For a connection that can take more of its response.
    pub fn go_on(&mut self, id: Id) -> Option<Step> {
        let exchange = self.exchanges.of_connection(id)?;
        transfers::read_next_part(exchange, &self.disk);
        matches!(exchange.stage, Stage::Streaming).then(|| exchange.step(EventKind::Writable, 0, 0, None))
    }

    /// For a connection that has closed. A handler that waits for it must hear of that.
    pub fn end(&mut self, id: Id) -> Option<Step> {
        let exchange = self.exchanges.remove(id)?;
        match (&exchange.stage, exchange.upload) {
            (Stage::Streaming, _) => Some(exchange.step(EventKind::Writable, 0, 0, None)),
            (_, Upload::Receiving) => Some(exchange.step(EventKind::Body, 0, 0, None)),
            _ => None,
        }
    }

    pub fn collect_reads(&mut self) {
        self.disk.collect();
    }

    #[inline]
    pub fn has_reads(&self) -> bool {
        self.disk.has_finished()
    }

    pub fn take_read(&mut self, io: &mut EventLoop, versions: &Versions) -> Option<Action> {
        let (request, looked) = match self.disk.pop()? {
            (request, Read::Lookup(looked)) => (request, looked),
            (request, Read::Part(part)) => {
                transfers::send_part(io, &mut self.exchanges, &self.disk, request, part);
                return None;
            }
        };
        let exchange = self.exchanges.get_mut(request)?;
        let Stage::Looking(mut held) = mem::replace(&mut exchange.stage, Stage::Answered) else {
            return None;
        };
        if exchange.version == versions.current() {
            versions.current_site().remember(&looked, io.now());
            held.looked.push(looked);
        } else {
            held.looked.clear();
        }
        let id = exchange.connection;
        io.connections.has_request(id).then(|| self.take(io, versions, id, Some(*held)))?
    }

    #[inline]
    fn plan(
        &mut self,
        io: &EventLoop,
        versions: &Versions,
        id: Id,
        held: Option<&Held>,
    ) -> Result<(Terms, IpAddr, Plan), Unplanned> {
        let (connections, settings) = (&io.connections, self.application.settings());
        let request = Request::parse(held.map_or(connections.payload(), |held| held.payload.head()))?;
        let peer = connections.data(id).filter(|it| !it.admission.is_over_limit).ok_or(Refusal::Full)?;
        let forwarded = io.process.client_of(peer, &request)?;
        let client = forwarded.unwrap_or(peer.address.ip());
        if held.is_none() && !settings.is_alone {
            let owner = io.process.routes.read().find(request.path()).and_then(|route| route?.application);
            if owner != Some(self.application.id()) || !settings.endpoint.acl.admits(client) {
                return Err(Unplanned::ForAnotherService);
            }
        }
        if versions.current() == 0 {
            return Err(Refusal::ServiceDown.into());
        }
        let visit = Visit {
            request: &request,
            path: self.application.local_path(request.path()),
            looked: held.map_or(&[], |held| &held.looked),
            is_from_trusted_proxy: forwarded.is_some(),
            now: io.connections.turn_began(),
            extra_headers: &settings.endpoint.extra_headers,
        };
        let (terms, site) = (Terms::of(&request)?, versions.current_site());
        let plan = site.plan(&visit, &mut self.params);
        if let Next::Refuse(Refusal::ForeignOrigin) = plan.next {
            let is_listed = site.lists_socket_origins(visit.path, &mut self.params);
            hints::note_foreign_origin(peer.address, forwarded.is_some(), &request, is_listed, visit.now);
        }
        Ok((terms, client, plan))
    }

    fn refuse(
        &mut self,
        io: &mut EventLoop,
        id: Id,
        refusal: Refusal,
        held: Option<&Held>,
    ) -> Option<Action> {
        io.refuse(id, refusal, held.map(|held| held.payload.head()));
        self.exchanges.remove(id);
        None
    }
}

/// Whether a body stays unread until `auth` has run. One that is known to be too large is refused before that.
fn waits_for_auth(terms: &Terms, max_body: u64) -> bool {
    match terms.framing {
        Framing::Length(bytes) => {
            bytes <= max_body
                && (bytes > UNASKED_BODY_BYTES_MAX || terms.expects_continue || terms.coding.is_inflated())
        }
        Framing::Chunked => true,
    }
}
