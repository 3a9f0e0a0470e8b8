//! Finds the client behind trusted proxies, in `X-Forwarded-For`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use ipnet::IpNet;
use lapps_proto::http::Request;

use super::acl::{self, Acl, Policy};

/// The default trusts nobody.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Proxies(Option<Acl>);

impl Proxies {
    pub fn new(networks: Vec<IpNet>) -> Self {
        Self((!networks.is_empty()).then(|| Acl::new(Policy::Deny, networks)))
    }

    #[inline]
    pub fn trusts(&self, peer: IpAddr) -> bool {
        self.0.as_ref().is_some_and(|networks| networks.admits(peer))
    }

    /// `None` unless `peer` is trusted.
    #[inline]
    pub fn client_of(&self, peer: IpAddr, request: &Request) -> Option<IpAddr> {
        self.trusts(peer).then(|| self.follow(peer, request))
    }

    /// Each proxy appends its own peer, so the list is read from its end. What stands before the first address that
    /// is not trusted is the client's own writing.
    fn follow(&self, mut client: IpAddr, request: &Request) -> IpAddr {
        let mut hops: Vec<_> =
            request.headers.list("x-forwarded-for").filter(|hop| !hop.is_empty()).collect();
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
