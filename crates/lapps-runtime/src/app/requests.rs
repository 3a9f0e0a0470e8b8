//! From the head of a request to whatever answers it.

use std::mem;
use std::net::IpAddr;
use std::sync::Arc;

use lapps_doc::{Text, Value};
use lapps_lua::app::{Body, EventKind, FileWish, HandlerOptions, RequestParts, Ticket};
use lapps_net::{Id, Waker};
use lapps_proto::http::{Coding, Fields, Framing, Params, Refusal, Request, Selection, Terms};

use super::access::{Access, CLIENT_GONE};
use super::application::Application;
use super::compressing;
use super::disk::{Disk, Read};
use super::exchanges::{Exchange, Exchanges, Held, RequestId, Stage, Upload};
use super::step::{Payload, Step};
use super::transfers;
use super::versions::Versions;
use crate::io::{EventLoop, hand_over, hints};
use crate::site::{self, Found, Looked, Next, Opening, Plan, Visit};

/// A body that nobody wants is read up to this size, to keep the connection.
const UNWANTED_BODY_BYTES_MAX: u64 = 1 << 20;

/// A body up to this size is read before `auth` runs, so that a refusal keeps the connection.
const UNASKED_BODY_BYTES_MAX: u64 = 64 << 10;

pub struct Requests {
    exchanges: Exchanges,
    disk: Disk,
    /// The values in the path of the last request that was planned.
    params: Params,
    /// The numbers of the middleware that it is under.
    middleware: Vec<u32>,
    /// Its account, if requests are logged or metered.
    access: Option<Access>,
    application: Arc<Application>,
}

/// What the worker must do for a request.
pub enum Action {
    Run(Step),
    Upgrade(Upgrade),
    Answer(Ticket, Value),
}

/// A connection that no longer speaks HTTP, and waits for its 101.
pub struct Upgrade {
    pub connection: Id,
    pub version: u32,
    pub terms: Terms,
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
    pub fn new(application: Arc<Application>, waker: &Waker, origin: (u64, usize)) -> Self {
        let (exchanges, disk) = (Exchanges::new(application.clone(), origin), Disk::new(waker));
        Self { exchanges, disk, params: Params::default(), middleware: Vec::new(), access: None, application }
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

    /// For the request that has just been given to Lua.
    pub fn middleware(&self) -> &[u32] {
        &self.middleware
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
        let (site, is_covered) = (versions.current_site(), !self.middleware.is_empty());
        if let Some(access) = &mut self.access {
            access.meter = next.route().and_then(|it| site.route(it).meter.get().cloned());
        }
        let (options, is_guarded) = match next {
            Next::Call(route, options, _) => {
                (Some(options), options.has_auth || is_covered || site.route(route).is_limited())
            }
            _ => (None, false),
        };
        if options.is_some_and(|it| !it.inflates) {
            terms.coding = Coding::Identity;
        }
        let mut upload = Upload::Done;
        let body_fault = match (&held, options) {
            (_, Some(_)) if terms.coding == Coding::Unknown => Some(Refusal::UnknownContentCoding),
            (Some(Held { refusal: None, payload, .. }), _) => options
                .is_some_and(|it| payload.body().len() as u64 > it.max_body)
                .then_some(Refusal::BodyTooLarge),
            (Some(Held { refusal, .. }), _) => *refusal,
            _ if !terms.has_body() || matches!(next, Next::Refuse(_)) => None,
            (None, None) if terms.expects_continue => Some(Refusal::BodyTooLarge),
            (None, Some(options)) if waits_for_lua(&terms, options, is_guarded) => {
                upload = Upload::Unread { max_body: options.max_body, in_pieces: options.streams };
                None
            }
            (None, _) => {
                let (head, max_body) = (
                    io.connections.payload().into(),
                    options.map_or(UNWANTED_BODY_BYTES_MAX, |it| it.max_body),
                );
                Some(io.connections.receive_body(id, &terms, max_body, Some(head)).err()?)
            }
        };
        if let Some(refusal) = body_fault {
            terms = terms.closing();
            if refusal != Refusal::BodyTooLarge || options.is_some() {
                // RFC 9110, section 15.5.16.
                let codings = (refusal == Refusal::UnknownContentCoding).then_some(Coding::ACCEPTED);
                next = Next::Reply(refusal.status(), Fields::of(codings.map(|it| ("Accept-Encoding", it))));
            }
        }
        if let Some(Err(wait)) =
            next.route().map(|it| site.route(it).admit(client, io.connections.turn_began()))
        {
            next = Next::Reply(429, Fields::of([("Retry-After", wait.as_secs_f64().ceil().to_string())]));
        }
        let exchange = self.exchanges.open(id, terms, client);
        (exchange.cors, exchange.version, exchange.upload) = (cors, versions.current(), upload);
        exchange.common.clone_from(&site.fields);
        exchange.access = self.access.take();
        if upload != Upload::Done {
            exchange.head = io.connections.payload().into();
        }
        let (request, is_for_lua) =
            (exchange.request, |status| is_covered || site.has_on_error && status >= 400);
        let head = || held.as_ref().map_or(io.connections.payload(), |it| it.payload.head());
        match next {
            Next::Call(route, options, takes_gzip) => {
                let kind = if upload == Upload::Done { EventKind::Request } else { EventKind::RequestHead };
                (exchange.stage, exchange.takes_gzip) =
                    (Stage::Handling, options.compresses.then_some(takes_gzip));
                return Some(Action::Run(exchange.step(kind, route, 0, held.map(|held| held.payload))));
            }
            Next::Upgrade(opening) => {
                let (route, options) = (opening.route, &site.socket_route(opening.route).options);
                exchange.stage = Stage::Authenticating(opening);
                if !(options.has_auth || options.is_event_stream || is_covered) {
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
                let payload = Payload::from(head().to_vec());
                let held = held.unwrap_or(Held { payload, refusal: body_fault, looked: Vec::new() });
                exchange.stage = Stage::Looking(held.into());
                self.disk.submit(request, move || {
                    Read::Lookup(Looked { route, found: lookup.run(), name: lookup.name })
                });
            }
            Next::Serve(file, selection) if is_covered => {
                let status = transfers::status_of(&selection);
                exchange.file = Some(Box::new((file, selection)));
                return Some(visit(exchange, head(), status, &Fields::default()));
            }
            Next::Reply(status, fields) if is_for_lua(status) => {
                return Some(visit(exchange, head(), status, &fields));
            }
            Next::Refuse(refusal) if is_for_lua(refusal.status()) && refusal != Refusal::NoHost => {
                exchange.terms = terms.closing();
                let fields = [("Upgrade", "websocket"), ("Sec-WebSocket-Version", "13")];
                let fields = Fields::of(fields.into_iter().filter(|_| refusal.status() == 426));
                return Some(visit(exchange, head(), refusal.status(), &fields));
            }
            Next::Serve(file, selection) => {
                transfers::begin(io, (&mut self.exchanges, &self.disk), request, (file, selection), None)
            }
            Next::Reply(status, fields) => self.exchanges.reply(io, request, status, &fields),
            Next::Preflight(fields) => self.exchanges.reply(io, request, 204, &fields),
            Next::Refuse(refusal) => return self.refuse(io, id, refusal, held.as_ref()),
        }
        None
    }

    /// Lua's answer. Returns whether a stream is to follow.
    #[inline]
    pub fn respond(
        &mut self,
        io: &mut EventLoop,
        request: RequestId,
        status: u16,
        fields: &Fields,
        body: Body,
    ) -> bool {
        let is_open = |it: &&mut Exchange| matches!(it.stage, Stage::Handling | Stage::Authenticating(_));
        let Some(exchange) = self.exchanges.get_mut(request).filter(is_open) else { return false };
        match (body, exchange.takes_gzip) {
            (Body::File, _) => match exchange.file.take() {
                Some(file) => transfers::begin(
                    io,
                    (&mut self.exchanges, &self.disk),
                    request,
                    *file,
                    Some((status, fields)),
                ),
                None => self.exchanges.reply(io, request, status, fields),
            },
            (_, None) => return self.exchanges.respond(io, request, status, fields, body),
            (_, Some(takes_gzip)) => {
                return compressing::respond(
                    io,
                    (&mut self.exchanges, &self.disk),
                    (request, takes_gzip),
                    (status, fields, body),
                );
            }
        }
        false
    }

    /// For `app.file`. An [`Action::Answer`] follows.
    pub fn find_file(&self, request: RequestId, head: Option<Vec<u8>>, wish: FileWish, ticket: Ticket) {
        let detour = self.application.detour().clone();
        self.disk.submit(request, move || {
            let asked = head.as_deref().and_then(|head| Request::parse(head).ok());
            let next =
                match (site::find_file(wish, detour), asked.filter(|it| matches!(it.method, "GET" | "HEAD")))
                {
                    (Found::File(file), Some(asked)) => Next::of_file(file, &asked),
                    (Found::File(file), None) => Next::Serve(file, Selection::Whole),
                    (found, _) => {
                        Next::Reply(if let Found::Failure = found { 500 } else { 404 }, Fields::default())
                    }
                };
            Read::File(ticket, next.into_file())
        });
    }

    /// For a request that Lua has at its head. Returns whether [`EventKind::Body`] follows.
    pub fn receive_body(&mut self, io: &mut EventLoop, request: RequestId) -> bool {
        let Some(exchange) = self.exchanges.get_mut(request) else { return false };
        if let Some(upload) = exchange.paused.take() {
            io.connections.receive_more(exchange.connection, upload);
            exchange.upload = Upload::Receiving { in_pieces: true };
        } else if let Upload::Unread { max_body, in_pieces } = exchange.upload {
            let head = Some(mem::take(&mut exchange.head)).filter(|_| !in_pieces);
            if io.connections.receive_body(exchange.connection, &exchange.terms, max_body, head).is_ok() {
                exchange.upload = Upload::Receiving { in_pieces };
            }
        }
        matches!(exchange.upload, Upload::Receiving { .. })
    }

    pub fn take_upload(
        &mut self,
        io: &mut EventLoop,
        versions: &Versions,
        id: Id,
        mut upload: Box<lapps_net::Upload>,
    ) -> Option<Action> {
        let (payload, refusal) =
            (Payload { bytes: mem::take(&mut upload.bytes), head_bytes: upload.head_bytes }, upload.refusal);
        let Some(exchange) =
            self.exchanges.of_connection(id).filter(|it| matches!(it.upload, Upload::Receiving { .. }))
        else {
            return self.take(io, versions, id, Some(Held { payload, refusal, looked: Vec::new() }));
        };
        if !upload.is_over() {
            (exchange.upload, exchange.paused) = (Upload::Paused, Some(upload));
            return Some(Action::Run(exchange.step(EventKind::Body, 0, 206, Some(payload))));
        }
        exchange.upload = Upload::Done;
        if refusal.is_some() {
            exchange.terms = exchange.terms.closing();
        }
        let status = refusal.map_or(200, |refusal| refusal.status());
        Some(Action::Run(exchange.step(EventKind::Body, 0, status, refusal.is_none().then_some(payload))))
    }

    /// For the response to an upgrade.
    pub fn keep_fields(&mut self, request: RequestId, fields: &Fields) {
        if let Some(Exchange { stage: Stage::Authenticating(opening), .. }) = self.exchanges.get_mut(request)
        {
            opening.fields.append(fields);
        }
    }

    /// For an upgrade that may go ahead. From here on the connection is that of the client who has asked for it.
    pub fn accept(&mut self, io: &mut EventLoop, request: RequestId) -> Option<Upgrade> {
        let exchange =
            self.exchanges.get(request).filter(|it| matches!(it.stage, Stage::Authenticating(_)))?;
        let mut exchange = *self.exchanges.remove(exchange.connection)?;
        let is_stream = matches!(&exchange.stage, Stage::Authenticating(it) if it.response.is_none());
        self.exchanges.account(&mut exchange, if is_stream { 200 } else { 101 });
        io.connections.data_mut(exchange.connection)?.address.set_ip(exchange.client());
        let Stage::Authenticating(mut opening) = exchange.stage else { return None };
        if opening.response.is_none() {
            let own = [Some(self.application.fields()), exchange.cors.as_deref()];
            own.into_iter().flatten().for_each(|it| opening.fields.append(it));
            let uncached = Fields::of([("Cache-Control", "no-store")]);
            opening.fields.append(&uncached.under(&opening.fields));
        }
        if let Some(common) = &exchange.common {
            opening.fields.append(&common.under(&opening.fields));
        }
        Some(Upgrade {
            connection: exchange.connection,
            version: exchange.version,
            terms: exchange.terms,
            opening,
        })
    }

    /// For a connection that can take more of its response.
    pub fn go_on(&mut self, id: Id) -> Option<Step> {
        let exchange = self.exchanges.of_connection(id)?;
        transfers::read_next_part(exchange, &self.disk);
        matches!(exchange.stage, Stage::Streaming).then(|| exchange.step(EventKind::Writable, 0, 0, None))
    }

    /// For a connection that has closed. A handler that waits for it must hear of that.
    pub fn end(&mut self, id: Id) -> Option<Step> {
        let mut exchange = self.exchanges.remove(id)?;
        self.exchanges.account(&mut exchange, CLIENT_GONE);
        match (&exchange.stage, exchange.upload) {
            (Stage::Streaming, _) => Some(exchange.step(EventKind::Writable, 0, 0, None)),
            (_, Upload::Receiving { .. }) => Some(exchange.step(EventKind::Body, 0, 0, None)),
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
            (request, Read::Packed(packed)) => {
                compressing::send(io, &mut self.exchanges, request, packed);
                return None;
            }
            (request, Read::File(ticket, found)) => {
                let (status, fields) = found
                    .as_ref()
                    .map_or_else(Clone::clone, |it| (transfers::status_of(&it.1), Fields::default()));
                self.exchanges
                    .get_mut(request)
                    .into_iter()
                    .zip(found)
                    .for_each(|(it, file)| it.file = Some(Box::new(file)));
                let answer = Value::array(vec![
                    Value::Unsigned(status.into()),
                    Value::String(Text::new(fields.lines())),
                ]);
                return Some(Action::Answer(ticket, answer.ok()?));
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
        let is_logged = io.process.settings.logs_access;
        self.access = (is_logged || io.recorder.is_some())
            .then(|| Access::begin(&request, is_logged, connections.turn_began()));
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
        self.middleware.clear();
        if !site.middleware.is_empty() {
            site.middleware.covering(visit.path, &mut self.middleware);
        }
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
        if let Some(mut exchange) = self.exchanges.remove(id) {
            self.exchanges.account(&mut exchange, refusal.status());
        }
        None
    }
}

/// Gives Lua a request that the server has an answer to.
fn visit(exchange: &mut Exchange, head: &[u8], status: u16, fields: &Fields) -> Action {
    let payload = Payload { bytes: [head, fields.lines()].concat(), head_bytes: head.len() };
    exchange.stage = Stage::Handling;
    Action::Run(exchange.step(EventKind::Visit, exchange.file.is_some().into(), status, Some(payload)))
}

/// Whether a body stays unread until Lua asks for it. One that is known to be too large is refused before that. With
/// `is_guarded`, something may refuse the request by its head.
fn waits_for_lua(terms: &Terms, options: HandlerOptions, is_guarded: bool) -> bool {
    let is_costly = match terms.framing {
        Framing::Length(bytes) if bytes > options.max_body => return false,
        Framing::Length(bytes) => {
            bytes > UNASKED_BODY_BYTES_MAX || terms.expects_continue || terms.coding.is_inflated()
        }
        Framing::Chunked => true,
    };
    options.streams || is_guarded && is_costly
}
