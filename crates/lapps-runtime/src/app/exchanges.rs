//! The request that each HTTP connection has under way, and the writing of its response.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::mem;
use std::net::IpAddr;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use lapps_lua::app::{Body, Event, EventKind, Flow};
use lapps_net::{Gone, Id};
use lapps_proto::http::compression::Compressor;
use lapps_proto::http::{self, Content, Fields, Refusal, Response, Selection, Terms};

use super::access::Access;
use super::application::Application;
use super::step::{Payload, Step, place_of};
use crate::io::EventLoop;
use crate::site::{File, Looked, Opening};

pub const TEXT: &str = "text/plain; charset=utf-8";
pub const JSON: &str = "application/json";

/// Names one request, and no other on the same connection. It is a slot and a serial number under a mark that no
/// socket's id has, so Lua knows either by one kind of handle.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RequestId(pub u64);

pub struct Exchanges {
    by_slot: Vec<Option<Box<Exchange>>>,
    last_serial: u64,
    /// The random number of the process and the number of the worker, for the names of requests.
    origin: (u64, usize),
    application: Arc<Application>,
}

/// A connection that speaks HTTP, and its latest request.
pub struct Exchange {
    pub connection: Id,
    pub request: RequestId,
    pub terms: Terms,
    pub cors: Option<Rc<Fields>>,
    /// Those of `app.headers`.
    pub common: Option<Rc<Fields>>,
    /// The version that has planned the request.
    pub version: u32,
    pub stage: Stage,
    pub upload: Upload,
    /// While the body is unread. The head goes with the body, in case the request has to be planned anew.
    pub head: Vec<u8>,
    /// Between two pieces of a body.
    pub paused: Option<Box<lapps_net::Upload>>,
    /// What [`Body::File`] stands for.
    pub file: Option<Box<(Arc<File>, Selection)>>,
    /// On a route with `compress`, whether the client takes gzip.
    pub takes_gzip: Option<bool>,
    pub compressor: Option<Box<Compressor>>,
    /// Until the request has its status, if anybody is to hear of that.
    pub access: Option<Access>,
    client: IpAddr,
    /// The client's address as text, once Lua has needed it.
    ip: OnceCell<String>,
}

pub enum Stage {
    Answered,
    /// Waits for the disk.
    Looking(Box<Held>),
    Handling,
    Authenticating(Box<Opening>),
    Compressing,
    Streaming,
    /// With the bytes that the disk has yet to be asked for.
    Sending(Arc<File>, Range<u64>),
}

/// The body of a request that Lua has been given at its head.
#[derive(Clone, Copy, PartialEq)]
pub enum Upload {
    Done,
    Unread { max_body: u64, in_pieces: bool },
    Receiving { in_pieces: bool },
    Paused,
}

/// A response that has been compressed.
pub struct Packed {
    pub status: u16,
    pub content_type: &'static str,
    pub fields: Fields,
    pub body: Vec<u8>,
}

/// A request that has had to wait.
pub struct Held {
    pub payload: Payload,
    /// Why its body is not whole.
    pub refusal: Option<Refusal>,
    pub looked: Vec<Looked>,
}

impl RequestId {
    const MARK: u64 = 1 << 51;
    const SLOT_BITS: u32 = Id::SLOTS.trailing_zeros();

    fn new(slot: u32, serial: u64) -> Self {
        Self(Self::MARK | ((serial << Self::SLOT_BITS) % Self::MARK) | u64::from(slot))
    }

    /// `None` for the handle of a socket.
    #[inline]
    pub fn of_handle(handle: u64) -> Option<Self> {
        (handle & Self::MARK != 0).then_some(Self(handle))
    }

    /// As `req.id` and the log have it. `process` is random, and multiplying by an odd number keeps ids apart.
    pub fn name(self, process: u64, worker: usize) -> String {
        let number = self.0 | (worker as u64) << (Self::MARK.trailing_zeros() + 1);
        format!("{:016x}", (number ^ process.rotate_left(32)).wrapping_mul(process | 1))
    }

    #[inline]
    fn slot(self) -> usize {
        self.0 as usize % Id::SLOTS
    }
}

impl Exchange {
    #[inline]
    pub fn ip(&self) -> &str {
        self.ip.get_or_init(|| self.client.to_string())
    }

    #[inline]
    fn account(&mut self, status: u16, (process, worker): (u64, usize)) {
        if let Some(access) = self.access.take() {
            access.end(status, self.client, || self.request.name(process, worker));
        }
    }

    pub fn client(&self) -> IpAddr {
        self.client
    }

    #[inline]
    pub fn step(&self, kind: EventKind, route: u32, code: u16, payload: Option<Payload>) -> Step {
        let event = Event { kind, handle: self.request.0, slot: self.connection.slot(), route, code };
        Step::Event(self.version, event, payload)
    }
}

impl Exchanges {
    pub fn new(application: Arc<Application>, origin: (u64, usize)) -> Self {
        Self { by_slot: Vec::new(), last_serial: 0, origin, application }
    }

    /// For a request whose status is not written here.
    pub fn account(&self, exchange: &mut Exchange, status: u16) {
        exchange.account(status, self.origin);
    }

    /// For a new request. One connection of a proxy carries those of many clients.
    #[inline]
    pub fn open(&mut self, connection: Id, terms: Terms, client: IpAddr) -> &mut Exchange {
        self.last_serial += 1;
        let (request, place) =
            (RequestId::new(connection.slot(), self.last_serial), place_of(&mut self.by_slot, connection));
        let exchange = place.get_or_insert_with(|| {
            let (cors, version, stage, upload, ip) =
                (None, 0, Stage::Answered, Upload::Done, OnceCell::new());
            Box::new(Exchange {
                connection,
                request,
                terms,
                cors,
                common: None,
                paused: None,
                file: None,
                takes_gzip: None,
                compressor: None,
                access: None,
                version,
                stage,
                upload,
                head: Vec::new(),
                client,
                ip,
            })
        });
        (exchange.connection, exchange.request, exchange.terms) = (connection, request, terms);
        (exchange.upload, exchange.takes_gzip) = (Upload::Done, None);
        if client != exchange.client {
            (exchange.client, exchange.ip) = (client, OnceCell::new());
        }
        exchange
    }

    #[inline]
    pub fn get(&self, request: RequestId) -> Option<&Exchange> {
        self.by_slot.get(request.slot())?.as_deref().filter(|exchange| exchange.request == request)
    }

    #[inline]
    pub fn get_mut(&mut self, request: RequestId) -> Option<&mut Exchange> {
        self.by_slot.get_mut(request.slot())?.as_deref_mut().filter(|exchange| exchange.request == request)
    }

    pub fn of_connection(&mut self, id: Id) -> Option<&mut Exchange> {
        self.by_slot.get_mut(id.slot() as usize)?.as_deref_mut().filter(|it| it.connection == id)
    }

    /// For a connection that has closed, or no longer speaks HTTP here.
    pub fn remove(&mut self, id: Id) -> Option<Box<Exchange>> {
        self.by_slot.get_mut(id.slot() as usize)?.take()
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
        if !self.get(request).is_some_and(|it| matches!(it.stage, Stage::Handling | Stage::Authenticating(_)))
        {
            return false;
        }
        // A 205 has a length, but no content (RFC 9110, section 15.3.6).
        let (content_type, content) = match if status == 205 { Body::None } else { body } {
            Body::Text(bytes) => (TEXT, Content::Whole(bytes)),
            Body::Json(bytes) => (JSON, Content::Whole(bytes)),
            Body::Stream => (TEXT, Content::Stream),
            Body::None | Body::File => {
                self.reply(io, request, status, fields);
                return false;
            }
        };
        let exchange = self.send_head(io, request, status, Some(content_type), fields, content);
        exchange.map(|exchange| exchange.stage = Stage::Streaming).is_some()
    }

    pub fn write(&mut self, io: &mut EventLoop, request: RequestId, bytes: &[u8]) -> Flow {
        let Some(exchange) = self.get_mut(request).filter(|it| matches!(it.stage, Stage::Streaming)) else {
            return Flow::Gone;
        };
        let packed = exchange.compressor.as_mut().map(|it| it.piece(bytes));
        match io.connections.write_body(
            exchange.connection,
            packed.as_deref().unwrap_or(bytes),
            !exchange.terms.is_old,
        ) {
            Ok(true) => Flow::Open,
            Ok(false) => Flow::Full,
            Err(Gone) => Flow::Gone,
        }
    }

    pub fn end_stream(&mut self, io: &mut EventLoop, request: RequestId, is_complete: bool) {
        if self.get(request).is_some_and(|it| matches!(it.stage, Stage::Streaming)) {
            self.end_body(io, request, is_complete);
        }
    }

    /// With no body, or from status 400 on the one that `app.fail` would give.
    pub fn reply(&mut self, io: &mut EventLoop, request: RequestId, status: u16, fields: &Fields) {
        if status < 400 {
            self.send_head(io, request, status, None, fields, Content::Whole(b""));
        } else {
            let body = format!(r#"{{"error":{{"code":{status},"message":"{}"}}}}"#, http::reason(status));
            self.send_head(io, request, status, Some(JSON), fields, Content::Whole(body.as_bytes()));
        }
    }

    /// Gives the exchange if a body has yet to follow, and then [`Self::end_body`].
    #[inline]
    pub fn send_head(
        &mut self,
        io: &mut EventLoop,
        request: RequestId,
        status: u16,
        content_type: Option<&str>,
        fields: &Fields,
        content: Content,
    ) -> Option<&mut Exchange> {
        let exchange =
            self.by_slot.get_mut(request.slot())?.as_deref_mut().filter(|it| it.request == request)?;
        let upload = mem::replace(&mut exchange.upload, Upload::Done);
        if let Upload::Receiving { .. } = upload {
            io.connections.abandon_body(exchange.connection);
        }
        (exchange.paused, exchange.file) = (None, None);
        exchange.account(status, self.origin);
        // No request can follow a body that has not been read.
        let terms = if io.keeps_alive() && upload == Upload::Done {
            exchange.terms
        } else {
            exchange.terms.closing()
        };
        let common = exchange.common.as_ref().map(|it| it.under(fields));
        let (mut all, mut count) = ([fields, self.application.fields(), fields, fields], 2);
        for more in [exchange.cors.as_deref(), common.as_ref().map(Cow::as_ref)].into_iter().flatten() {
            (all[count], count) = (more, count + 1);
        }
        let fields = &all[..count];
        let sent = io.connections.respond(
            exchange.connection,
            terms,
            &Response { status, content_type, fields, content },
        );
        exchange.stage = Stage::Answered;
        exchange.terms = sent.ok()??;
        Some(exchange)
    }

    /// An incomplete body ends the connection, so that the client can tell.
    pub fn end_body(&mut self, io: &mut EventLoop, request: RequestId, is_complete: bool) {
        let Some(Exchange { connection, terms, stage, compressor, .. }) = self.get_mut(request) else {
            return;
        };
        if let Some(compressor) = compressor.take().filter(|_| is_complete) {
            let _ = io.connections.write_body(*connection, &compressor.finish(), !terms.is_old);
        }
        let was_streaming = matches!(mem::replace(stage, Stage::Answered), Stage::Streaming);
        if was_streaming && terms.is_old && !is_complete {
            return io.connections.reset_response(*connection);
        }
        let has_last_chunk = was_streaming && is_complete && !terms.is_old;
        let terms = if is_complete && io.keeps_alive() { *terms } else { terms.closing() };
        io.connections.end_response(*connection, &terms, has_last_chunk);
    }

    /// For a request that Lua has and will not finish.
    pub fn fail(&mut self, io: &mut EventLoop, request: RequestId, status: u16) {
        match self.get(request).map(|exchange| &exchange.stage) {
            Some(Stage::Handling | Stage::Authenticating(_)) => {
                self.reply(io, request, status, &Fields::default())
            }
            Some(Stage::Streaming) => self.end_body(io, request, false),
            _ => {}
        }
    }

    /// For a version that is cut off. A request whose body is still coming starts anew once that is whole.
    pub fn replan_uploads_of(&mut self, version: u32) {
        let uploads = self
            .by_slot
            .iter_mut()
            .flatten()
            .filter(|it| it.version == version && it.upload == Upload::Receiving { in_pieces: false });
        uploads.for_each(|it| (it.upload, it.stage) = (Upload::Done, Stage::Answered));
    }

    pub fn fail_all(&mut self, io: &mut EventLoop, status: u16, is_meant: impl Fn(&Exchange) -> bool) {
        let meant = self.by_slot.iter().flatten().filter(|exchange| is_meant(exchange));
        Vec::from_iter(meant.map(|it| it.request)).into_iter().for_each(|it| self.fail(io, it, status));
    }
}
