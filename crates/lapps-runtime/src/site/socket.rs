//! A route for WebSocket connections: its limits, and what it agrees with a client.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use lapps_lua::STRING_BYTES_MAX;
use lapps_lua::app::SocketOptions;
use lapps_net::Rules;
use lapps_proto::deflate::Agreement;
use lapps_proto::handshake::{Upgrade, check_protocols};
use lapps_proto::http::Fields;
use lapps_proto::rpc::{Encoding, JSON_PROTOCOL};

pub struct SocketRoute {
    pub options: SocketOptions,
    /// The first has no compression, and each other has an agreement that some client has made.
    rules: RefCell<Vec<Arc<Rules>>>,
}

/// An upgrade that lacks only the word of `auth`.
pub struct Opening {
    pub route: u32,
    /// The 101. An event stream has none.
    pub response: Option<Vec<u8>>,
    /// What middleware adds to it.
    pub fields: Fields,
    /// If the route's own does not tell it.
    pub path: Option<Box<str>>,
    pub protocol: Option<Box<str>>,
    pub encoding: Option<Encoding>,
    pub deflate: Option<Agreement>,
}

impl Opening {
    pub(super) fn of_event_stream(route: u32, path: Option<&str>) -> Self {
        let (response, fields, protocol, encoding, deflate) = Default::default();
        Self { route, response, fields, path: path.map(Box::from), protocol, encoding, deflate }
    }
}

impl SocketRoute {
    pub(super) fn new(mut options: SocketOptions, defaults: &Rules) -> Result<Self, String> {
        check_protocols(&options.protocols)?;
        options.protocols.extend(options.is_rpc.then(|| JSON_PROTOCOL.into()));
        let timeout = |seconds| Duration::try_from_secs_f64(seconds).ok().filter(|it| !it.is_zero());
        let rules = Rules {
            max_message: options.max_message.unwrap_or(defaults.max_message).min(STRING_BYTES_MAX),
            max_buffered: options.max_buffered.unwrap_or(defaults.max_buffered).max(1),
            // The client of an event stream never says anything.
            idle_timeout: options
                .idle_timeout
                .map_or(defaults.idle_timeout, timeout)
                .filter(|_| !options.is_event_stream),
            ..defaults.clone()
        };
        Ok(Self { options, rules: RefCell::new(vec![rules.into()]) })
    }

    pub fn rules(&self, deflate: Option<Agreement>) -> Arc<Rules> {
        let mut known = self.rules.borrow_mut();
        known.iter().find(|rules| rules.deflate == deflate).cloned().unwrap_or_else(|| {
            let rules = Arc::new(Rules { deflate, ..Rules::clone(&known[0]) });
            known.push(rules.clone());
            rules
        })
    }

    pub(super) fn open(
        &self,
        route: u32,
        path: Option<&str>,
        upgrade: &Upgrade,
        extra_headers: &[(String, String)],
    ) -> Opening {
        let protocol = self.options.protocols.iter().map(String::as_str).find(|name| upgrade.offers(name));
        let deflate = self.options.compress.then(|| upgrade.deflate()).flatten();
        let headers = Vec::from_iter(extra_headers.iter().cloned().chain(deflate.map(Agreement::header)));
        let encoding = if protocol == Some(JSON_PROTOCOL) { Encoding::Json } else { Encoding::Cbor };
        Opening {
            route,
            response: Some(upgrade.accept(protocol, &headers)),
            fields: Fields::default(),
            path: path.map(Box::from),
            protocol: protocol.map(Box::from),
            encoding: self.options.is_rpc.then_some(encoding),
            deflate,
        }
    }
}
