//! Which service answers at a path.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use lapps_lua::STRING_BYTES_MAX;
use lapps_net::Rules;
use lapps_proto::Role;

use super::balancer::Balancer;
use super::link::Link;
use crate::settings::{Endpoint, Settings};

/// With `auto_fragment`.
const FRAGMENT_BYTES: usize = 1392;

#[derive(Default)]
pub struct Routes(RwLock<RouteTable>);

/// `None` is the place of a service that has failed.
#[derive(Default)]
pub struct RouteTable {
    paths: HashMap<String, Option<Arc<Route>>>,
    /// Those of applications, which take every path below. Without a last slash.
    mounts: BTreeMap<String, Option<Arc<Route>>>,
}

/// Tells one start of an application from every other.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ApplicationId(pub(crate) u64);

pub struct Route {
    pub endpoint: Endpoint,
    pub(crate) application: Option<ApplicationId>,
    pub(crate) rules: Arc<Rules>,
    pub(crate) workers: Balancer,
}

impl Route {
    pub(crate) fn new(
        endpoint: &Endpoint,
        application: Option<ApplicationId>,
        workers: Vec<&'static Link>,
        settings: &Settings,
    ) -> Self {
        let (rules, workers) =
            (socket_rules(endpoint, settings).into(), Balancer::new(workers, settings.connection_weight));
        Self { endpoint: endpoint.clone(), application, rules, workers }
    }

    /// Whether it takes every path below its own.
    pub fn is_mount(&self) -> bool {
        self.application.is_some()
    }
}

pub fn socket_rules(endpoint: &Endpoint, settings: &Settings) -> Rules {
    Rules {
        role: Role::Server,
        max_message: endpoint.max_message.min(STRING_BYTES_MAX),
        max_buffered: endpoint.max_buffered,
        fragment_bytes: settings.auto_fragment.then_some(FRAGMENT_BYTES),
        deflate: None,
        handshake_timeout: settings.handshake_timeout,
        close_timeout: settings.close_timeout,
        ping_interval: settings.ping_interval,
        idle_timeout: endpoint.idle_timeout,
    }
}

impl RouteTable {
    /// A later route replaces an earlier.
    pub fn insert(&mut self, path: &str, is_mount: bool, route: Option<Arc<Route>>) {
        match is_mount {
            true => self.mounts.insert(path.trim_end_matches('/').into(), route),
            false => self.paths.insert(path.into(), route),
        };
    }

    /// A service's own path comes first, and then the longest mount, which sorts last.
    pub fn find(&self, path: &str) -> Option<Option<&Route>> {
        let is_below =
            |mount: &str| path.strip_prefix(mount).is_some_and(|it| it.is_empty() || it.starts_with('/'));
        let mounted = || self.mounts.iter().rev().find(|(mount, _)| is_below(mount)).map(|(_, route)| route);
        self.paths.get(path).or_else(mounted).map(Option::as_deref)
    }
}

impl Routes {
    /// When it returns, no more connections are on their way by the old routes.
    pub fn replace(&self, table: RouteTable) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = table;
    }

    pub fn read(&self) -> RwLockReadGuard<'_, RouteTable> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }
}
