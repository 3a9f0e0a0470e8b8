//! Decides by a peer's address whether it may connect.
//!
//! An IPv4 address and its IPv6-mapped form are the same address, in entries and in peers.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use ipnet::{IpNet, Ipv4Net};

/// The default admits everyone.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Acl {
    policy: Policy,
    /// Sorted and disjoint, so that a long block list costs an accept one binary search.
    excluded: Arc<[IpNet]>,
}

/// What happens to a peer that matches no entry. One that matches gets the opposite.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub enum Policy {
    #[default]
    Allow,
    Deny,
}

impl Acl {
    pub fn new(policy: Policy, mut excluded: Vec<IpNet>) -> Self {
        excluded.sort_by_key(|network| (network.network(), network.prefix_len()));
        excluded.dedup_by(|later, earlier| earlier.contains(&*later));
        Self { policy, excluded: excluded.into() }
    }

    pub fn admits(&self, peer: IpAddr) -> bool {
        let peer = peer.to_canonical();
        let candidates = self.excluded.partition_point(|network| network.network() <= peer);
        let excluded = self.excluded[..candidates].last().is_some_and(|network| network.contains(&peer));
        excluded == (self.policy == Policy::Deny)
    }
}

/// Reads `ADDRESS` or `ADDRESS/PREFIX`. Host bits may be set.
pub fn parse_entry(entry: &str) -> Option<IpNet> {
    let network = match entry.split_once('/') {
        Some((address, prefix)) => IpNet::new(address.parse().ok()?, prefix.parse().ok()?).ok()?,
        None => match entry.parse().ok()? {
            IpAddr::V4(address) => Ipv4Net::new(address, implied_prefix(address)).ok()?.into(),
            host @ IpAddr::V6(_) => host.into(),
        },
    }
    .trunc();
    match (network, network.addr().to_canonical()) {
        // Truncation keeps the mapping's 96 bits only if the prefix covers them.
        (IpNet::V6(_), mapped @ IpAddr::V4(_)) => IpNet::new(mapped, network.prefix_len() - 96).ok(),
        _ => Some(network),
    }
}

/// Existing files write `10.0.0.0` for the whole class A network.
fn implied_prefix(address: Ipv4Addr) -> u8 {
    match address.octets() {
        [0..128, _, _, 0] => 8,
        [128..192, _, _, 0] => 16,
        [192..224, _, _, 0] => 24,
        _ => 32,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_matches_exactly_its_network() {
        let cases = [
            ("192.168.1.5", "192.168.1.5", true),
            ("192.168.1.5", "192.168.1.6", false),
            ("10.0.0.0", "10.200.3.4", true),
            ("10.0.0.0", "11.0.0.0", false),
            ("172.16.0.0", "172.16.255.1", true),
            ("172.16.0.0", "172.17.0.1", false),
            ("192.168.1.0", "192.168.1.255", true),
            ("192.168.1.0", "192.168.2.1", false),
            ("224.0.0.0", "224.0.0.1", false),
            ("192.168.13.13/24", "192.168.13.1", true),
            ("10.0.0.0/32", "10.0.0.1", false),
            ("0.0.0.0/0", "255.255.255.255", true),
            ("0.0.0.0/0", "::1", false),
            ("::/0", "2001:db8::1", true),
            ("::/0", "::ffff:10.0.0.1", false),
            ("::1", "::1", true),
            ("2001:db8::", "2001:db8::1", false),
            ("2001:db8::5/32", "2001:db8:1::1", true),
            ("127.0.0.1", "::ffff:127.0.0.1", true),
            ("::ffff:127.0.0.1", "127.0.0.1", true),
            ("::ffff:10.1.2.3/112", "10.1.9.9", true),
            ("::ffff:10.1.2.3/95", "10.1.2.3", false),
        ];
        for (entry, peer, matches) in cases {
            let admits =
                |policy| Acl::new(policy, vec![parse_entry(entry).unwrap()]).admits(peer.parse().unwrap());
            assert_eq!((admits(Policy::Deny), admits(Policy::Allow)), (matches, !matches), "{entry}, {peer}");
        }
    }

    #[test]
    fn with_no_entries_the_policy_decides() {
        let peer = Ipv4Addr::LOCALHOST.into();
        assert!(Acl::default().admits(peer));
        assert!(!Acl::new(Policy::Deny, Vec::new()).admits(peer));
    }

    #[test]
    fn malformed_entries_are_refused() {
        for entry in
            ["", "localhost", "10.0.0", "10.0.0.256", "010.0.0.1", "10.0.0.0/33", "10.0.0.0/", "::/129"]
        {
            assert_eq!(parse_entry(entry), None, "{entry}");
        }
    }

    #[test]
    fn the_search_agrees_with_trying_every_entry() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let address = |random: &mut fastrand::Rng| match random.bool() {
                true => IpAddr::from([random.u8(..), 0, 0, 1]),
                false => IpAddr::from([random.u16(..256) << 8, 0, 0, 0, 0, 0, 0, 1]),
            };
            let entries: Vec<_> = (0..random.usize(..20))
                .map(|_| parse_entry(&format!("{}/{}", address(&mut random), random.u8(1..10))).unwrap())
                .collect();
            let acl = Acl::new(Policy::Deny, entries.clone());
            for _ in 0..100 {
                let peer = address(&mut random);
                let listed = entries.iter().any(|entry| entry.contains(&peer));
                assert_eq!(acl.admits(peer), listed, "seed {seed}, peer {peer}");
            }
        }
    }
}
