//! The header of the PROXY protocol, versions 1 and 2, with which a load balancer names its client.

use std::net::{IpAddr, SocketAddr};

use ppp::{PartialResult, v1, v2};

const LINE_START: &[u8] = b"PROXY ";
const LINE_BYTES_MAX: usize = 107;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ProxyHeader {
    pub length: usize,
    /// `None` for the proxy's own connection, such as a health check, and for a client that has no IP address.
    pub client: Option<SocketAddr>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct NoProxyHeader;

impl ProxyHeader {
    /// `input` is everything received so far. `None` asks for more, up to 16 bytes over 64 KiB.
    pub fn parse(input: &[u8]) -> Result<Option<Self>, NoProxyHeader> {
        if LINE_START.starts_with(&input[..input.len().min(LINE_START.len())]) {
            return Self::parse_line(input);
        }
        let header = match v2::Header::try_from(input) {
            Err(error) if error.is_incomplete() => return Ok(None),
            parsed => parsed.or(Err(NoProxyHeader))?,
        };
        let client = match (header.command, header.addresses) {
            (v2::Command::Proxy, v2::Addresses::IPv4(it)) => address(it.source_address, it.source_port),
            (v2::Command::Proxy, v2::Addresses::IPv6(it)) => address(it.source_address, it.source_port),
            _ => None,
        };
        Ok(Some(Self { length: header.header.len(), client }))
    }

    /// The library takes some unfinished lines for wrong ones, so it gets only a whole one.
    fn parse_line(input: &[u8]) -> Result<Option<Self>, NoProxyHeader> {
        let Some(end) = memchr::memchr(b'\n', &input[..input.len().min(LINE_BYTES_MAX)]) else {
            return if input.len() < LINE_BYTES_MAX { Ok(None) } else { Err(NoProxyHeader) };
        };
        let client = match v1::Header::try_from(&input[..=end]).or(Err(NoProxyHeader))?.addresses {
            v1::Addresses::Tcp4(it) => address(it.source_address, it.source_port),
            v1::Addresses::Tcp6(it) => address(it.source_address, it.source_port),
            v1::Addresses::Unknown => None,
        };
        Ok(Some(Self { length: end + 1, client }))
    }

    /// For bytes that should have been HTTP or TLS. Five of version 2 are enough to tell.
    pub fn begins(input: &[u8]) -> bool {
        input.starts_with(LINE_START) || input.starts_with(&v2::PROTOCOL_PREFIX[..5])
    }
}

fn address(ip: impl Into<IpAddr>, port: u16) -> Option<SocketAddr> {
    Some(SocketAddr::new(ip.into().to_canonical(), port))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first verdict, as the bytes come one by one. It must be the one for all of them.
    fn verdict(wire: &[u8]) -> Result<ProxyHeader, NoProxyHeader> {
        let first = (0..=wire.len()).find_map(|end| ProxyHeader::parse(&wire[..end]).transpose());
        assert_eq!(first, ProxyHeader::parse(wire).transpose());
        first.expect("a verdict")
    }

    fn binary(command: u8, family: u8, rest: &[u8]) -> Vec<u8> {
        [b"\r\n\r\n\0\r\nQUIT\n", &[command, family][..], &(rest.len() as u16).to_be_bytes(), rest].concat()
    }

    #[test]
    fn a_header_is_the_same_at_every_read_size() {
        let ipv4 = [192, 0, 2, 7, 10, 0, 0, 1, 0x12, 0x67, 0, 80];
        let ipv6 = [&[0x20, 1, 0xd, 0xb8][..], &[0; 11], &[7], &[0; 16], &[0x12, 0x67, 0, 80]].concat();
        let longest = format!("PROXY UNKNOWN {0} {0} 65535 65535\r\n", ["ffff"; 8].join(":"));
        for (header, client) in [
            (b"PROXY TCP4 192.0.2.7 10.0.0.1 4711 80\r\n".to_vec(), Some("192.0.2.7:4711")),
            (b"PROXY TCP6 2001:db8::7 ::1 4711 80\r\n".to_vec(), Some("[2001:db8::7]:4711")),
            (b"PROXY TCP6 ::ffff:192.0.2.7 ::1 4711 80\r\n".to_vec(), Some("192.0.2.7:4711")),
            (b"PROXY UNKNOWN\r\n".to_vec(), None),
            (longest.into(), None),
            (binary(0x21, 0x11, &ipv4), Some("192.0.2.7:4711")),
            (binary(0x21, 0x11, &[&ipv4[..], b"\xea\0\x03abc"].concat()), Some("192.0.2.7:4711")),
            (binary(0x21, 0x21, &ipv6), Some("[2001:db8::7]:4711")),
            (binary(0x21, 0x31, &[0; 216]), None),
            (binary(0x20, 0, b""), None),
            (binary(0x20, 0x11, &ipv4), None),
        ] {
            let expected = ProxyHeader { length: header.len(), client: client.map(|it| it.parse().unwrap()) };
            assert_eq!(verdict(&[&header[..], b"GET /\r\n"].concat()), Ok(expected), "{header:?}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for wire in [
            b"GET / HTTP/1.1\r\n".to_vec(),
            b"POST".to_vec(),
            b"\x16\x03\x01".to_vec(),
            b"PROXY TCP4 192.0.2.7 10.0.0.1 4711 80\n".to_vec(),
            b"PROXY TCP4 192.0.2.7 10.0.0.1 4711\r\n".to_vec(),
            b"PROXY TCP4 ::1 ::1 4711 80\r\n".to_vec(),
            b"PROXY TCP4 192.0.2.7 10.0.0.1 65536 80\r\n".to_vec(),
            b"PROXY \xff\r\n".to_vec(),
            format!("PROXY UNKNOWN {}", "x".repeat(100)).into(),
            binary(0x31, 0x11, &[0; 12]),
            binary(0x22, 0x11, &[0; 12]),
            binary(0x21, 0x21, &[0; 12]),
        ] {
            assert_eq!(verdict(&wire), Err(NoProxyHeader), "{wire:?}");
        }
    }
}
