//! Warnings for the refusals that are most often a mistake in setting up a proxy. Any peer can cause them, so each
//! kind is throttled.

use std::net::SocketAddr;
use std::time::Instant;

use lapps_net::Cause;
use lapps_proto::http::{Refusal, Request, forwarded};
use tracing::warn;

use crate::process::Throttle;

/// Of each value that a peer has written.
const QUOTED_CHARS_MAX: usize = 200;

pub fn note_cause(peer: SocketAddr, cause: &Cause, now: Instant) {
    static MISSING: Throttle = Throttle::new();
    static UNEXPECTED: Throttle = Throttle::new();
    let (throttle, problem, help) = match cause {
        Cause::NoProxyHeader => (
            &MISSING,
            "is a trusted proxy, but has sent no valid header of the PROXY protocol",
            "have it send one, also in its health checks, or run without `--proxy-protocol`",
        ),
        Cause::Refused(Refusal::UnexpectedProxyHeader) => (
            &UNEXPECTED,
            "has sent an unexpected header of the PROXY protocol",
            "if it is your load balancer, give `--proxy-protocol`, and name it in `--trusted-proxy`",
        ),
        _ => return,
    };
    if let Some(count) = throttle.admit(now) {
        warn!("refused {peer}, which {problem} ({count} so far)\nhelp: {help}");
    }
}

/// For an upgrade that is refused for its `Origin`. `is_listed` tells whether the route has `origins`.
#[cold]
pub fn note_foreign_origin(
    peer: SocketAddr,
    is_trusted: bool,
    request: &Request,
    is_listed: bool,
    now: Instant,
) {
    static FOREIGN: Throttle = Throttle::new();
    let Some(count) = FOREIGN.admit(now) else { return };
    let field = |name| quote(&String::from_utf8_lossy(request.headers.all(name).next().unwrap_or_default()));
    let (path, origin, host, ip) = (quote(request.path()), field("origin"), field("host"), peer.ip());
    let forwarded = forwarded::hosts(&request.headers).first().map(|host| quote(host));
    let or_list = "or else add the page to the route's `origins`";
    let (problem, help) = match forwarded {
        _ if is_listed => {
            ("is not among the route's `origins`".into(), "if the page is yours, add it there".into())
        }
        Some(forwarded) if is_trusted => (
            format!("matches neither its Host {host} nor the forwarded {forwarded}"),
            format!("have the proxy forward the browser's Host with its port, {or_list}"),
        ),
        Some(forwarded) => (
            format!("does not match its Host {host}, and the forwarded {forwarded} is not trusted"),
            format!("if {ip} is your proxy, give `--trusted-proxy {ip}`, {or_list}"),
        ),
        None => (
            format!("does not match its Host {host}"),
            format!(
                "have a proxy pass on the browser's Host with its port (in nginx, `proxy_set_header Host $http_host`), \
                 {or_list}"
            ),
        ),
    };
    warn!(
        "refused a WebSocket at {path} from {peer}: its Origin {origin} {problem} ({count} so far)\nhelp: {help}"
    );
}

fn quote(text: &str) -> String {
    format!("{:?}", String::from_iter(text.chars().take(QUOTED_CHARS_MAX)))
}
