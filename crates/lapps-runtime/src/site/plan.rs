//! Decides what answers a request.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use lapps_lua::app::HandlerOptions;
use lapps_proto::handshake::Upgrade;
use lapps_proto::http::{Fields, Params, Refusal, Request, Selection, compression};

use super::files::Folder;
use super::lookup::{File, Found, Looked, Lookup};
use super::origins;
use super::routes::{Action, Site};
use super::socket::Opening;

/// A request, as far as it has come.
pub struct Visit<'a> {
    pub request: &'a Request<'a>,
    /// Below the application's mount.
    pub path: &'a str,
    /// What the disk has said for it so far.
    pub looked: &'a [Looked],
    pub is_from_trusted_proxy: bool,
    pub now: Instant,
    /// For a 101.
    pub extra_headers: &'a [(String, String)],
}

pub struct Plan {
    pub next: Next,
    pub cors: Option<Rc<Fields>>,
}

pub enum Next {
    /// With whether the client takes gzip, if the route asks.
    Call(u32, HandlerOptions, bool),
    Upgrade(Box<Opening>),
    /// Plan again, once the disk has answered for this route.
    Look(u32, Lookup),
    Serve(Arc<File>, Selection),
    /// With no body, or the usual one for an error.
    Reply(u16, Fields),
    /// As a reply of 204. Browsers send no credentials with a preflight, so no middleware may refuse it for their lack.
    Preflight(Fields),
    Refuse(Refusal),
}

impl Next {
    /// The one whose code is to run.
    #[inline]
    pub fn route(&self) -> Option<u32> {
        match self {
            Self::Call(route, ..) => Some(*route),
            Self::Upgrade(opening) => Some(opening.route),
            _ => None,
        }
    }

    /// Or the status and the fields in its place.
    pub fn into_file(self) -> Result<(Arc<File>, Selection), (u16, Fields)> {
        match self {
            Self::Serve(file, selection) => Ok((file, selection)),
            Self::Reply(status, fields) => Err((status, fields)),
            _ => Err((404, Fields::default())),
        }
    }

    pub fn of_file(file: Arc<File>, request: &Request) -> Self {
        let file = file.best_for(request).unwrap_or(file);
        match file.validators.select(request) {
            Selection::PreconditionFailed => reply(412),
            Selection::Unsatisfiable => Self::Reply(
                416,
                Fields::of([("Content-Range", format!("bytes */{}", file.validators.length))]),
            ),
            selection => Self::Serve(file, selection),
        }
    }
}

impl Site {
    /// For [`Next::Call`] and [`Next::Upgrade`], it leaves the route's values in `params`.
    #[inline]
    pub fn plan(&self, visit: &Visit, params: &mut Params) -> Plan {
        let request = visit.request;
        if request.headers.has_token("upgrade", "websocket") {
            let takes_it =
                |&route: &u32| request.method == "GET" && !self.socket_route(route).options.is_event_stream;
            if let Some(route) = self.find_socket_route(visit.path, params).filter(takes_it) {
                return Plan { next: self.upgrade(route, visit, params), cors: None };
            }
            // Only a real upgrade may go without.
            if request.minor_version > 0 && request.headers.single("host").is_none() {
                return Plan { next: Next::Refuse(Refusal::NoHost), cors: None };
            }
        }
        // It asks about the server as a whole, much as a ping does (RFC 9110, section 9.3.7).
        if request.method == "OPTIONS" && request.target == "*" {
            return Plan { next: reply(204), cors: None };
        }
        if request.method == "OPTIONS"
            && let Some(plan) = self.preflight(visit, params)
        {
            return plan;
        }
        let is_get = matches!(request.method, "GET" | "HEAD");
        let chosen = self.first(visit.path, params, |number, action, params| match action {
            Action::Handler { method, options } if takes(method.as_deref(), request.method) => {
                let takes_gzip = options.compresses && compression::accepts(&request.headers, "gzip");
                Some(if params.are_utf8() { Next::Call(number, *options, takes_gzip) } else { reply(400) })
            }
            Action::Socket(route) if route.options.is_event_stream && request.method == "GET" => {
                let path = (!self.route(number).names.is_empty()).then_some(visit.path);
                let open = || Next::Upgrade(Opening::of_event_stream(number, path).into());
                Some(if params.are_utf8() { open() } else { reply(400) })
            }
            Action::Files(folder) if is_get => serve(number, folder, visit, params),
            _ => None,
        });
        match chosen {
            Some((number, next)) => self.with_cors(Some(number), next, request),
            None => self.explain_miss(visit, params),
        }
    }

    /// Whether the WebSocket route at this path has `origins`.
    pub fn lists_socket_origins(&self, path: &str, params: &mut Params) -> bool {
        self.find_socket_route(path, params).is_some_and(|number| self.route(number).origins.is_some())
    }

    #[inline]
    fn first<T>(
        &self,
        path: &str,
        params: &mut Params,
        mut choose: impl FnMut(u32, &Action, &Params) -> Option<T>,
    ) -> Option<(u32, T)> {
        self.router.find(path, params, |numbers, params| {
            numbers
                .iter()
                .find_map(|&number| Some((number, choose(number, &self.route(number).action, params)?)))
        })
    }

    #[inline]
    fn with_cors(&self, route: Option<u32>, next: Next, request: &Request) -> Plan {
        let origins = route.and_then(|number| self.route(number).origins.as_ref());
        Plan { next, cors: origins.map(|origins| origins.fields(request)) }
    }

    fn upgrade(&self, number: u32, visit: &Visit, params: &Params) -> Next {
        let route = self.route(number);
        match Upgrade::check(visit.request) {
            Err(refusal) => Next::Refuse(refusal),
            Ok(_)
                if !origins::admits_upgrade(
                    route.origins.as_ref(),
                    visit.request,
                    visit.is_from_trusted_proxy,
                ) =>
            {
                Next::Refuse(Refusal::ForeignOrigin)
            }
            Ok(_) if !params.are_utf8() => reply(400),
            Ok(upgrade) => {
                let path = (!route.names.is_empty()).then_some(visit.path);
                Next::Upgrade(
                    self.socket_route(number).open(number, path, &upgrade, visit.extra_headers).into(),
                )
            }
        }
    }

    /// Only for a route that has `origins`. Any other may want to answer by itself.
    fn preflight(&self, visit: &Visit, params: &mut Params) -> Option<Plan> {
        let request = visit.request;
        let asked = str::from_utf8(request.headers.single("access-control-request-method")?).ok()?;
        let (number, ()) = self.first(visit.path, params, |number, action, _| match action {
            Action::Handler { method, .. } => takes(method.as_deref(), asked).then_some(()),
            Action::Files(_) => {
                (takes(Some("GET"), asked) && self.route(number).origins.is_some()).then_some(())
            }
            Action::Socket(route) => (route.options.is_event_stream && asked == "GET").then_some(()),
        })?;
        let fields = self.route(number).origins.as_ref()?.preflight(request, asked);
        Some(self.with_cors(Some(number), fields.map_or(reply(403), Next::Preflight), request))
    }

    /// Tells a path that has other methods from one that has nothing.
    fn explain_miss(&self, visit: &Visit, params: &mut Params) -> Plan {
        let (request, mut allowed, mut has_socket, mut nearest) =
            (visit.request, BTreeSet::new(), false, None);
        let unknown = self.first(visit.path, params, |number, action, params| {
            let is_for_requests = !matches!(action, Action::Socket(_));
            nearest = nearest.or((is_for_requests && self.route(number).origins.is_some()).then_some(number));
            match action {
                Action::Handler { method, .. } => allowed.extend(method.clone()),
                Action::Socket(_) => has_socket = true,
                Action::Files(folder) => match serve(number, folder, visit, params) {
                    Some(look @ Next::Look(..)) => return Some(look),
                    found => allowed.extend(found.map(|_| "GET".into())),
                },
            }
            None
        });
        if allowed.contains("GET") {
            allowed.insert("HEAD".into());
        }
        allowed.extend(has_socket.then(|| "GET".into()));
        let next = match unknown {
            Some((_, look)) => look,
            None if allowed.is_empty() => reply(404),
            None if has_socket && request.method == "GET" => Next::Refuse(Refusal::NotAnUpgrade),
            None => {
                allowed.insert("OPTIONS".into());
                let fields = Fields::of([("Allow", Vec::from_iter(allowed).join(", "))]);
                Next::Reply(if request.method == "OPTIONS" { 204 } else { 405 }, fields)
            }
        };
        self.with_cors(nearest, next, request)
    }
}

#[inline]
fn takes(route_method: Option<&str>, method: &str) -> bool {
    route_method.is_none_or(|own| own == method || (own == "GET" && method == "HEAD"))
}

fn reply(status: u16) -> Next {
    Next::Reply(status, Fields::default())
}

/// `None` if the folder has no such file.
fn serve(route: u32, folder: &Folder, visit: &Visit, params: &Params) -> Option<Next> {
    // The disk would take an encoded slash for a real one, and so give a file whose path has another route.
    if visit.path.as_bytes().windows(3).any(|it| it.eq_ignore_ascii_case(b"%2f")) {
        return None;
    }
    let (request, name) = (visit.request, params.iter().next().unwrap_or_default());
    let name = if name.is_empty() && request.path().ends_with('/') { b"/" } else { name };
    let looked = visit.looked.iter().find(|it| it.route == route && it.name == name);
    match looked.map_or_else(|| folder.find(name, visit.now), |it| Ok(it.found.clone())) {
        Err(lookup) => Some(Next::Look(route, lookup)),
        Ok(Found::Nothing) => None,
        Ok(Found::Failure) => Some(reply(500)),
        Ok(Found::File(file)) => Some(Next::of_file(file, request)),
        Ok(Found::Folder) => {
            // Relative, so that it holds behind a proxy and can name no other host.
            let (last, query) = (request.path().rsplit('/').next().unwrap_or_default(), request.query());
            let location = format!("./{last}/{}{query}", if query.is_empty() { "" } else { "?" });
            Some(Next::Reply(301, Fields::of([("Location", location)])))
        }
    }
}
