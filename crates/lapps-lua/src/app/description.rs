//! The fields of a `conn` that only the host knows.

use std::net::IpAddr;

pub struct Description {
    pub id: u128,
    pub ip: IpAddr,
    pub protocol: Option<String>,
    pub params: Vec<(String, String)>,
}

impl Description {
    /// A few bytes that stand for it, if it has only an id and an address. Every connection that closes leaves its
    /// description behind, and few are read.
    pub(super) fn sketch(&self) -> Option<Vec<u8>> {
        (self.protocol.is_none() && self.params.is_empty()).then(|| match self.ip {
            IpAddr::V4(ip) => [&self.id.to_ne_bytes()[..], &ip.octets()].concat(),
            IpAddr::V6(ip) => [self.id.to_ne_bytes(), ip.octets()].concat(),
        })
    }

    pub(super) fn from_sketch(sketch: &[u8]) -> Option<Self> {
        let (id, ip) = sketch.split_first_chunk()?;
        let ip = <[u8; 4]>::try_from(ip).map(IpAddr::from).or(<[u8; 16]>::try_from(ip).map(IpAddr::from));
        Some(Self { id: u128::from_ne_bytes(*id), ip: ip.ok()?, protocol: None, params: Vec::new() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sketch_keeps_the_id_and_the_address() {
        for ip in ["10.1.2.3", "2001:db8::7", "::ffff:10.1.2.3"].map(|text| text.parse().unwrap()) {
            let sketch = Description { id: u128::MAX - 9, ip, protocol: None, params: Vec::new() }.sketch();
            let read = Description::from_sketch(&sketch.unwrap()).unwrap();
            assert_eq!((read.id, read.ip), (u128::MAX - 9, ip));
        }
    }
}
