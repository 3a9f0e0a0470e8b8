//! The settings for running in production: the admin port, the drain, the proxies, and what is logged.

use std::time::Duration;

use ipnet::IpNet;
use jsonc_parser::ast::Value;
use lapps_runtime::proxies::{self, Proxies};

use super::QUANTITY_MAX;
use super::address::Binding;
use super::field::{Field, Table};
use super::overrides::{Overrides, parse_admin};
use super::token::Token;
use crate::diagnostic::Diagnostic;

#[derive(Debug, Clone, PartialEq, Default)]
pub struct Operating {
    pub admin: Option<Binding>,
    pub admin_token: Option<Token>,
    /// Zero for none.
    pub drain: Duration,
    pub proxies: Proxies,
    pub reuses_port: bool,
    pub max_connections_per_address: Option<usize>,
    pub logs_access: bool,
    pub slow_handler: Option<Duration>,
}

pub fn read(root: &Table, overrides: &Overrides) -> Operating {
    let admin = root.read("admin", |field| match field.value {
        Value::NumberLit(literal) => field.parsed(|_| parse_admin(literal.value)),
        _ => field.parsed(parse_admin),
    });
    let drain = root.read("drain", Field::seconds_or_off).flatten();
    let in_file = root.read("trusted_proxy", networks).unwrap_or_default();
    let networks = if overrides.trusted_proxy.is_empty() { in_file } else { overrides.trusted_proxy.clone() };
    let proxy_protocol =
        overrides.proxy_protocol.or(root.read("proxy_protocol", Field::boolean)).unwrap_or(false);
    if proxy_protocol && networks.is_empty() {
        let help = "name the load balancer in `--trusted-proxy`, or in `trusted_proxy` of ws.json";
        match root.get("proxy_protocol").filter(|_| overrides.proxy_protocol.is_none()) {
            Some(field) => field.error("is on, but no proxy is trusted", help),
            None => root
                .document
                .add_error(Diagnostic::error("the PROXY protocol is on, but no proxy is trusted").help(help)),
        }
    }
    Operating {
        admin: overrides.admin.or(admin),
        admin_token: overrides.admin_token.clone(),
        drain: overrides.drain.or(drain).unwrap_or_default(),
        proxies: Proxies::new(networks, proxy_protocol),
        reuses_port: overrides.reuse_port.or(root.read("reuse_port", Field::boolean)).unwrap_or(false),
        max_connections_per_address: root
            .read("max_connections_per_address", |field| field.whole(0..=QUANTITY_MAX))
            .filter(|&limit| limit > 0),
        logs_access: overrides.access_log.or(root.read("access_log", Field::boolean)).unwrap_or(false),
        slow_handler: root
            .read("slow_handler", Field::seconds_or_off)
            .unwrap_or(Some(Duration::from_secs(5))),
    }
}

fn networks(field: &Field) -> Option<Vec<IpNet>> {
    let network = |field: &Field| field.parsed(proxies::parse_network);
    match field.value {
        Value::Array(_) => Some(field.list("it takes a list")?.filter_map(|it| network(&it)).collect()),
        _ => Some(vec![network(field)?]),
    }
}
