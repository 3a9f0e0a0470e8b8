//! The addresses that `--listen` takes.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::str::FromStr;

pub const SOCKETS_MAX: usize = 1024;
pub const FORMS: &str = "HOST:PORT, [IPV6]:PORT, HOST:FIRST-LAST or a port alone, with ports from 0 to 65535";

#[derive(Debug, Clone, PartialEq)]
pub struct Address {
    /// Absent: the `ip` of ws.json.
    pub host: Option<String>,
    pub ports: RangeInclusive<u16>,
}

/// Where to bind one port.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Binding {
    pub address: SocketAddr,
    /// It stands for the same port of `::1` too, on a machine that has that address.
    pub is_localhost: bool,
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || format!("it takes {FORMS}");
        let (host, ports) = match text.trim().rsplit_once(':') {
            None => (None, text.trim()),
            Some((host, ports)) if is_host(host) => (Some(host.to_owned()), ports),
            Some(_) => return Err(malformed()),
        };
        let (first, last) = ports.split_once('-').unwrap_or((ports, ports));
        let (Ok(first), Ok(last)) = (first.parse::<u16>(), last.parse::<u16>()) else {
            return Err(malformed());
        };
        if first > last || (first == 0 && last != 0) {
            return Err("a range of ports goes upwards and starts at 1 or above".into());
        }
        if usize::from(last - first) >= SOCKETS_MAX {
            return Err(format!("a range holds at most {SOCKETS_MAX} ports"));
        }
        Ok(Self { host, ports: first..=last })
    }
}

impl Address {
    /// Any name but `localhost` stands for one address, an IPv4 one if it has any.
    pub fn resolve(&self, default_host: &str) -> Result<Vec<Binding>, String> {
        let host = self.host.as_deref().unwrap_or(default_host);
        let literal = (host.parse::<IpAddr>().map(|ip| SocketAddr::new(ip, 0)))
            .or_else(|_| format!("{host}:0").parse::<SocketAddr>());
        // Clients take it for both addresses, whatever the machine's own table says (RFC 6761, section 6.3).
        let is_localhost = host.trim_end_matches('.').eq_ignore_ascii_case("localhost");
        let mut socket = match literal {
            Ok(socket) => socket,
            Err(_) if is_localhost => (Ipv4Addr::LOCALHOST, 0).into(),
            Err(_) => (host, 0)
                .to_socket_addrs()
                .map_err(|error| error.to_string())
                .and_then(|found| {
                    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "it has no address".into())
                })
                .map_err(|cause| format!("cannot resolve {host:?}: {cause}"))?,
        };
        let with_port = |port| {
            socket.set_port(port);
            Binding { address: socket, is_localhost }
        };
        Ok(self.ports.clone().map(with_port).collect())
    }
}

/// An IPv4 address, an IPv6 address in brackets, or something that could be a name.
pub fn is_host(host: &str) -> bool {
    let could_be_name = host.len() <= 253
        && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
        // The resolver would take a mistyped "127.0.1" for an address.
        && host.bytes().any(|byte| byte.is_ascii_alphabetic());
    could_be_name || format!("{host}:0").parse::<SocketAddr>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_resolves() {
        let cases = [
            ("8080", "127.0.0.9:8080"),
            ("0", "127.0.0.9:0"),
            (" 80-81 ", "127.0.0.9:80 127.0.0.9:81"),
            ("0.0.0.0:65534-65535", "0.0.0.0:65534 0.0.0.0:65535"),
            ("[::1]:80", "[::1]:80"),
            ("[fe80::1%2]:80", "[fe80::1%2]:80"),
            ("localhost:80", "127.0.0.1:80"),
        ];
        for (text, expected) in cases {
            let sockets = text.parse::<Address>().unwrap().resolve("127.0.0.9").unwrap();
            assert_eq!(
                sockets.iter().map(|it| it.address.to_string()).collect::<Vec<_>>().join(" "),
                expected
            );
        }
    }

    #[test]
    fn a_malformed_address_is_explained() {
        for text in
            ["", ":80", "::1:80", "[::1]", "localhost", "127.0.1:80", "ws://a:80", "a:65536", "a:-1", "1-"]
        {
            assert!(text.parse::<Address>().unwrap_err().contains(FORMS), "{text}");
        }
        for (text, cause) in [("81-80", "upwards"), ("0-5", "starts at 1"), ("1-1025", "at most 1024")] {
            assert!(text.parse::<Address>().unwrap_err().contains(cause), "{text}");
        }
    }
}
