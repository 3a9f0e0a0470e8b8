//! The table of routes, and the declaring of one.

use std::cell::OnceCell;
use std::net::IpAddr;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lapps_lua::app::{Declaration, HandlerOptions, Limit, Script, Target};
use lapps_net::Rules;
use lapps_proto::http::{Fields, Params, Pattern, Router};

use super::files::Folder;
use super::limits::{Limiter, Limiters};
use super::lookup::Looked;
use super::middleware::Prefixes;
use super::origins::Origins;
use super::socket::SocketRoute;
use crate::process::meters::RouteMeter;

const ROUTES_MAX: usize = 100_000;

#[derive(Default)]
pub struct Site {
    /// The numbers of the routes at each pattern, in the order in which they are tried.
    pub(super) router: Router<Vec<u32>>,
    routes: Vec<Route>,
    pub middleware: Prefixes,
    pub has_on_error: bool,
    /// Those of `app.headers`.
    pub fields: Option<Rc<Fields>>,
}

pub struct Route {
    /// As it was declared.
    pub path: String,
    pub names: Vec<String>,
    pub(super) origins: Option<Origins>,
    pub meter: OnceCell<Arc<RouteMeter>>,
    limiter: Option<(Limit, Arc<Limiter>)>,
    pub(super) action: Action,
}

pub(super) enum Action {
    Handler { method: Option<String>, options: HandlerOptions },
    Socket(SocketRoute),
    Files(Folder),
}

impl Site {
    /// Gives the route's number, from 1. `rules` are the defaults for sockets.
    pub fn declare(
        &mut self,
        declaration: Declaration,
        rules: &Rules,
        script: &Script,
        limiters: &Limiters,
    ) -> Result<u32, String> {
        let Declaration { path, origins, limit, target } = declaration;
        if self.routes.len() == ROUTES_MAX {
            return Err(format!("there are {ROUTES_MAX} routes already"));
        }
        let origins = origins.map(Origins::parse).transpose()?;
        let mut patterns = vec![Pattern::parse(&path)?];
        let names = patterns[0].names.clone();
        let action = match target {
            Target::Handler(method, options) => Action::Handler { method, options },
            Target::Socket(options) => Action::Socket(SocketRoute::new(options, rules)?),
            Target::Files(_) if !names.is_empty() => return Err("a prefix has no :name or *name".into()),
            Target::Files(options) => {
                let prefix = path.trim_end_matches('/');
                let paths =
                    [format!("{prefix}/*file"), prefix.into()].into_iter().filter(|it| !it.is_empty());
                patterns = paths.map(|path| Pattern::parse(&path)).collect::<Result<_, _>>()?;
                let home = script.file.parent().unwrap_or(Path::new("/"));
                let folder = home.join(&options.folder);
                if contains(&folder, home) {
                    return Err(
                        "this would serve the code too; give the public files a folder of their own".into()
                    );
                }
                Action::Files(Folder::new(folder, script.detour.clone(), options)?)
            }
        };
        let number = self.routes.len() as u32 + 1;
        for pattern in &patterns {
            let (numbers, routes) = (self.router.entry(pattern), &self.routes);
            let route = |number: &u32| &routes[*number as usize - 1];
            if let Some(rival) = numbers.iter().map(route).find(|it| it.action.clashes_with(&action)) {
                return Err(format!("{:?} has such a route already", rival.path));
            }
            numbers.insert(numbers.partition_point(|it| route(it).action.rank() <= action.rank()), number);
        }
        let method =
            if let Action::Handler { method, .. } = &action { method.as_deref() } else { Some("upgrade") };
        let limiter = limit.map(|limit| (limit, limiters.of(format!("{} {path}", method.unwrap_or("any")))));
        self.routes.push(Route { path, names, origins, meter: OnceCell::new(), limiter, action });
        Ok(number)
    }

    /// `number` must be one of this site's.
    #[inline]
    pub fn route(&self, number: u32) -> &Route {
        &self.routes[number as usize - 1]
    }

    pub fn socket_route(&self, number: u32) -> &SocketRoute {
        let Action::Socket(route) = &self.route(number).action else {
            unreachable!("a socket has such a route")
        };
        route
    }

    pub fn find_socket_route(&self, path: &str, params: &mut Params) -> Option<u32> {
        let is_for_sockets = |number: &u32| matches!(self.route(*number).action, Action::Socket(_));
        self.router.find(path, params, |numbers, _| numbers.iter().copied().find(is_for_sockets))
    }

    /// The route that takes over a socket at `path` from one of an earlier version. Any route but the socket's own, or
    /// its own with a new `auth`, would get a client that it has never admitted.
    pub fn find_heir(&self, old: &Route, path: &str, params: &mut Params) -> Option<u32> {
        let Action::Socket(SocketRoute { options: before, .. }) = &old.action else { return None };
        self.find_socket_route(path, params).filter(|&number| {
            let now = &self.socket_route(number).options;
            shape(&self.route(number).path).eq(shape(&old.path))
                && (now.is_rpc, now.is_event_stream) == (before.is_rpc, before.is_event_stream)
                && (before.has_auth || !now.has_auth)
        })
    }

    /// Keeps what the disk has said, for the requests of the next moments.
    pub fn remember(&self, looked: &Looked, now: Instant) {
        if let Action::Files(folder) = &self.route(looked.route).action {
            folder.remember(&looked.name, looked.found.clone(), now);
        }
    }
}

impl Route {
    /// For its metrics. Files have none.
    pub fn method(&self) -> Option<&str> {
        match &self.action {
            Action::Handler { method, .. } => Some(method.as_deref().unwrap_or("ANY")),
            Action::Socket(_) => Some("GET"),
            Action::Files(_) => None,
        }
    }

    #[inline]
    pub fn is_limited(&self) -> bool {
        self.limiter.is_some()
    }

    /// Counts a request against the option `limit`, or says how long its client must wait.
    #[inline]
    pub fn admit(&self, client: IpAddr, now: Instant) -> Result<(), Duration> {
        self.limiter.as_ref().map_or(Ok(()), |(limit, limiter)| limiter.admit(client, *limit, now))
    }

    /// The bytes of one body or message.
    pub fn limit(&self) -> usize {
        match &self.action {
            Action::Handler { options, .. } => options.max_body as usize,
            Action::Socket(route) => route.rules(None).max_message,
            Action::Files(_) => 0,
        }
    }
}

fn contains(outer: &Path, inner: &Path) -> bool {
    matches!((outer.canonicalize(), inner.canonicalize()), (Ok(outer), Ok(inner)) if inner.starts_with(&outer))
}

/// The segments of a pattern, without its names.
fn shape(pattern: &str) -> impl Iterator<Item = &str> {
    pattern.split('/').map(|segment| if segment.starts_with([':', '*']) { &segment[..1] } else { segment })
}

impl Action {
    fn clashes_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Handler { method, .. }, Self::Handler { method: other, .. }) => method == other,
            (Self::Socket(_), Self::Socket(_)) => true,
            (Self::Socket(route), Self::Handler { method, .. })
            | (Self::Handler { method, .. }, Self::Socket(route)) => {
                route.options.is_event_stream && method.as_deref() == Some("GET")
            }
            _ => false,
        }
    }

    /// At one pattern a file comes before a handler, so that the handler can answer for those that are missing.
    fn rank(&self) -> u8 {
        match self {
            Self::Files(_) => 0,
            Self::Handler { method: Some(_), .. } => 1,
            Self::Socket(route) if route.options.is_event_stream => 1,
            Self::Handler { method: None, .. } | Self::Socket(_) => 2,
        }
    }
}
