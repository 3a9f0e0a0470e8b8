//! Which server has which keys.

use crate::endpoint::Endpoint;
use crate::resp::Frame;

pub const SLOTS: usize = 16_384;
const NOBODY: u16 = u16::MAX;

pub type Slot = u16;

#[derive(Debug, Clone, PartialEq)]
pub struct Layout {
    primaries: Vec<Endpoint>,
    /// For each slot, its place in `primaries`. Empty for a server that is no cluster.
    owners: Vec<u16>,
}

/// An error by which a node of a cluster says that it has not run a command.
#[derive(Debug, PartialEq)]
pub enum Redirection {
    Moved(Slot, Endpoint),
    /// The slot is on its way there, and the keys have gone ahead.
    Ask(Endpoint),
    /// The slot is moving, and the keys are not all in one place.
    TryAgain,
}

/// Only what is in the first braces counts, unless that is nothing.
pub fn slot_of(key: &[u8]) -> Slot {
    let after_brace = memchr::memchr(b'{', key).map(|place| &key[place + 1..]);
    let tag = after_brace.and_then(|rest| Some(&rest[..memchr::memchr(b'}', rest)?]));
    crc16::State::<crc16::XMODEM>::calculate(tag.filter(|tag| !tag.is_empty()).unwrap_or(key)) % SLOTS as Slot
}

/// That of a key with these parts behind its first brace.
pub fn slot_of_tag(parts: &[&[u8]]) -> Slot {
    let mut sum = crc16::State::<crc16::XMODEM>::new();
    for part in parts {
        let end = memchr::memchr(b'}', part);
        sum.update(&part[..end.unwrap_or(part.len())]);
        if end.is_some() {
            break;
        }
    }
    sum.get() % SLOTS as Slot
}

impl Layout {
    pub fn single(primary: Endpoint) -> Self {
        Self { primaries: vec![primary], owners: Vec::new() }
    }

    /// From the reply of `asked` to CLUSTER SLOTS.
    pub(crate) fn of_cluster(reply: &Frame, asked: &Endpoint) -> Option<Self> {
        let mut ranges = Vec::new();
        for range in reply.items() {
            let [first, last, primary, ..] = range.items() else { return None };
            let [host, port, ..] = primary.items() else { return None };
            let owner = asked.neighbour(host.text().unwrap_or(""), port.number()?);
            ranges.push((first.number::<usize>()?, last.number::<usize>()?, owner));
        }
        // Nodes list them in different orders.
        ranges.sort();
        let mut layout = Self { primaries: Vec::new(), owners: vec![NOBODY; SLOTS] };
        for (first, last, owner) in ranges {
            let place = layout.place_for(owner);
            layout.owners.get_mut(first..=last)?.fill(place);
        }
        Some(layout)
    }

    pub fn is_cluster(&self) -> bool {
        !self.owners.is_empty()
    }

    pub fn primaries(&self) -> &[Endpoint] {
        &self.primaries
    }

    /// Its place in [`Self::primaries`].
    pub fn owner(&self, slot: Slot) -> Option<usize> {
        let place = self.owners.get(usize::from(slot)).copied().unwrap_or(0);
        (place != NOBODY).then_some(place.into())
    }

    pub fn primary_for(&self, slot: Slot) -> Option<&Endpoint> {
        self.primaries.get(self.owner(slot)?)
    }

    /// After [`Redirection::Moved`]. A server that was taken to be alone keeps the other slots, until it says more.
    pub fn move_slot(&mut self, slot: Slot, owner: Endpoint) {
        self.owners.resize(SLOTS, 0);
        self.owners[usize::from(slot)] = self.place_for(owner);
    }

    fn place_for(&mut self, primary: Endpoint) -> u16 {
        let place = self.primaries.iter().position(|it| *it == primary).unwrap_or(self.primaries.len());
        self.primaries.extend((place == self.primaries.len()).then_some(primary));
        place as u16
    }
}

impl Redirection {
    pub fn is_one(error: &str) -> bool {
        ["MOVED ", "ASK ", "TRYAGAIN"].iter().any(|kind| error.starts_with(kind))
    }

    /// `from` has given the error.
    pub fn of(error: &str, from: &Endpoint) -> Option<Self> {
        let mut words = error.split(' ');
        let kind = words.next()?;
        if kind == "TRYAGAIN" {
            return Some(Self::TryAgain);
        }
        let slot = words.next()?.parse().ok().filter(|&slot| usize::from(slot) < SLOTS)?;
        let (host, port) = words.next()?.rsplit_once(':')?;
        let owner = from.neighbour(host, port.parse().ok()?);
        match kind {
            "MOVED" => Some(Self::Moved(slot, owner)),
            "ASK" => Some(Self::Ask(owner)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The numbers are those of CLUSTER KEYSLOT.
    #[test]
    fn keys_have_the_slots_that_redis_gives_them() {
        assert_eq!([slot_of(b"123456789"), slot_of(b"foo"), slot_of(b"")], [12739, 12182, 0]);
        assert_eq!([slot_of(b"a{foo}b"), slot_of(b"}{foo}{bar}")], [12182; 2]);
        assert_ne!(slot_of(b"{}{foo}"), 12182);
        assert_eq!([slot_of_tag(&[b"f", b"oo"]), slot_of_tag(&[b"fo", b"o}x", b"y"])], [12182; 2]);
    }

    #[test]
    fn redirections_are_read() {
        let at = |host: &str, port| Endpoint::Tcp(host.into(), port);
        for (error, redirection) in [
            ("MOVED 7 other:2", Some(Redirection::Moved(7, at("other", 2)))),
            ("MOVED 7 :2", Some(Redirection::Moved(7, at("own", 2)))),
            ("ASK 7 ::1:2", Some(Redirection::Ask(at("::1", 2)))),
            ("TRYAGAIN Multiple keys request", Some(Redirection::TryAgain)),
            ("MOVED 16384 other:2", None),
            ("ERR 7 other:2", None),
        ] {
            assert_eq!(Redirection::of(error, &at("own", 1)), redirection, "{error}");
        }
    }
}
