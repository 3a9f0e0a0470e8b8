//! Which peers are trusted proxies, and the client behind them.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use ipnet::IpNet;
use lapps_proto::http::{Request, forwarded};

use super::acl::{self, Acl, Policy};

/// The default trusts nobody.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Proxies {
    networks: Option<Acl>,
    speak_proxy_protocol: bool,
}

impl Proxies {
    pub fn new(networks: Vec<IpNet>, speak_proxy_protocol: bool) -> Self {
        Self {
            networks: (!networks.is_empty()).then(|| Acl::new(Policy::Deny, networks)),
            speak_proxy_protocol,
        }
    }

    #[inline]
    pub fn trusts(&self, peer: IpAddr) -> bool {
        self.networks.as_ref().is_some_and(|networks| networks.admits(peer))
    }

    /// Whether a connection from `peer` must begin with a header of the PROXY protocol.
    #[inline]
    pub fn expects_header_from(&self, peer: IpAddr) -> bool {
        self.speak_proxy_protocol && self.trusts(peer)
    }

    /// `None` unless `peer` is trusted.
    #[inline]
    pub fn client_of(&self, peer: IpAddr, request: &Request) -> Option<IpAddr> {
        self.trusts(peer).then(|| self.follow(peer, request))
    }

    /// Each proxy appends its own peer, so the list is read from its end. What stands before the first address that
    /// is not trusted is the client's own writing.
    fn follow(&self, mut client: IpAddr, request: &Request) -> IpAddr {
        let mut hops = forwarded::hops(&request.headers);
        while self.trusts(client)
            && let Some(hop) = hops.pop().and_then(parse_hop)
        {
            client = hop;
        }
        client
    }
}

/// Unlike in an ACL, an address that ends in `.0` is one host: a guess must not widen the trust.
pub fn parse_network(text: &str) -> Result<IpNet, String> {
    let text = text.trim();
    let host = text.parse::<Ipv4Addr>().ok().map(|host| IpAddr::V4(host).into());
    let help = r#"it takes an address or a network, such as "192.0.2.7", "10.0.0.0/8" or "2001:db8::/32""#;
    host.or_else(|| acl::parse_entry(text)).ok_or_else(|| help.into())
}

/// Some proxies add the port, or brackets.
fn parse_hop(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?;
    let bare = hop.trim_matches(['[', ']']).parse::<IpAddr>();
    bare.or_else(|_| hop.parse::<SocketAddr>().map(|it| it.ip())).ok().map(|ip| ip.to_canonical())
}
