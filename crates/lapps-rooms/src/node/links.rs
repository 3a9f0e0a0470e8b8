//! A stream of bytes to each other node, in order and without loss, over packets that the broker may drop.
//!
//! A link joins two leases, and ends with either. A packet says where its bytes begin, and how many have come the other
//! way. What is not acknowledged in time is sent again.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use bytes::{Buf, BytesMut};
use serde::{Deserialize, Serialize};
use tracing::warn;

use crate::message::Message;
use crate::view::Holder;

/// The first byte of a packet.
const VERSION: u8 = 1;

const PACKET_BYTES_MAX: usize = 256 << 10;

/// Of what is sent and not acknowledged. The broker drops a node for which too much is waiting.
const WINDOW_BYTES: usize = 2 << 20;

/// Longer than the tick that sends an acknowledgement.
const RESEND_AFTER: Duration = Duration::from_millis(1200);

/// A larger buffer is not kept.
const KEPT_BYTES_MAX: usize = 1 << 20;

#[derive(Default)]
pub struct Links {
    all: BTreeMap<u32, Link>,
    last_number: u32,
    has_warned: bool,
}

struct Link {
    peer: Holder,
    /// From the first byte that the peer has not acknowledged.
    output: BytesMut,
    acknowledged: u64,
    /// Of `output`.
    sent_bytes: usize,
    waits_since: Option<Instant>,
    input: BytesMut,
    received: u64,
    /// What the peer was last told of `received`.
    told: u64,
    owes_answer: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Packet<'a> {
    pub from: Holder,
    pub to: Holder,
    offset: u64,
    received: u64,
    bytes: &'a [u8],
}

/// A message on a link, with the workers at both ends.
#[derive(Serialize, Deserialize)]
pub struct Letter {
    pub from: u16,
    pub to: Recipient,
    pub message: Message,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Recipient {
    Worker(u16),
    /// The one that has the room of a `Locate`.
    Host,
    All,
}

impl Links {
    /// It makes the link if there is none.
    pub fn number_of(&mut self, peer: Holder) -> u32 {
        if let Some((&number, _)) = self.all.iter().find(|it| it.1.peer == peer) {
            return number;
        }
        let (output, input) = Default::default();
        let link = Link {
            peer,
            output,
            acknowledged: 0,
            sent_bytes: 0,
            waits_since: None,
            input,
            received: 0,
            told: 0,
            owes_answer: false,
        };
        self.last_number += 1;
        self.all.insert(self.last_number, link);
        self.last_number
    }

    pub fn numbers(&self) -> Vec<u32> {
        self.all.keys().copied().collect()
    }

    /// It is dropped if the link has ended.
    pub fn write(&mut self, number: u32, letter: &Letter) {
        let Some(Link { output, .. }) = self.all.get_mut(&number) else { return };
        let start = output.len();
        output.extend_from_slice(&[0; 4]);
        postcard::to_io(letter, bytes::BufMut::writer(&mut *output)).expect("a buffer takes any letter");
        let length = (output.len() - start - 4) as u32;
        output[start..start + 4].copy_from_slice(&length.to_le_bytes());
    }

    /// What the link has yet to get across.
    pub fn backlog_bytes(&self, number: u32) -> usize {
        self.all.get(&number).map_or(0, |link| link.output.len())
    }

    pub fn are_idle(&self) -> bool {
        self.all.values().all(|link| link.output.is_empty())
    }

    /// Gives the numbers of those that it has ended.
    pub fn end(&mut self, has_ended: impl Fn(Holder) -> bool) -> Vec<u32> {
        let ended = Vec::from_iter(self.all.iter().filter(|it| has_ended(it.1.peer)).map(|it| *it.0));
        ended.iter().for_each(|number| drop(self.all.remove(number)));
        ended
    }

    pub fn parse<'a>(&mut self, packet: &'a [u8]) -> Option<Packet<'a>> {
        let parsed = packet.strip_prefix(&[VERSION]).and_then(|rest| postcard::from_bytes(rest).ok());
        if parsed.is_none() && !std::mem::replace(&mut self.has_warned, true) {
            warn!("another node speaks of rooms in a way that this release does not know, and is ignored");
        }
        parsed
    }

    /// Without `has_room` it takes only the acknowledgement, and the rest comes again. Gives the number of the link.
    pub fn read(&mut self, packet: &Packet, has_room: bool, now: Instant, letters: &mut Vec<Letter>) -> u32 {
        let number = self.number_of(packet.from);
        let link = self.all.get_mut(&number).expect("it has just been made");
        let progress = (packet.received.saturating_sub(link.acknowledged) as usize).min(link.output.len());
        if progress > 0 {
            link.output.advance(progress);
            link.acknowledged += progress as u64;
            link.sent_bytes = link.sent_bytes.saturating_sub(progress);
            link.waits_since = (link.sent_bytes > 0).then_some(now);
        }
        link.owes_answer |= !packet.bytes.is_empty();
        let known = link.received.checked_sub(packet.offset).filter(|_| has_room);
        let fresh = known.and_then(|known| packet.bytes.get(known as usize..)).unwrap_or_default();
        link.input.extend_from_slice(fresh);
        link.received += fresh.len() as u64;
        while let Some((length, rest)) = link.input.split_first_chunk()
            && let Some(bytes) = rest.get(..u32::from_le_bytes(*length) as usize)
        {
            let (letter, length) = (postcard::from_bytes(bytes), bytes.len());
            letters.extend(letter.inspect_err(|it| warn!("a message from another node is unreadable: {it}")));
            link.input.advance(4 + length);
        }
        number
    }

    /// Sends what has room in the windows. At a tick it also sends again what is overdue, and acknowledges the rest.
    pub fn send(&mut self, own: Holder, now: Instant, is_tick: bool, mut send: impl FnMut(u64, Vec<u8>)) {
        for link in self.all.values_mut() {
            if is_tick {
                link.tick(now);
            }
            let must_answer =
                is_tick && link.owes_answer || link.received - link.told > PACKET_BYTES_MAX as u64;
            let end = link.output.len().min(WINDOW_BYTES);
            if must_answer && link.sent_bytes >= end {
                send(link.peer.node, link.packet(own, 0));
            }
            while link.sent_bytes < end {
                send(link.peer.node, link.packet(own, (end - link.sent_bytes).min(PACKET_BYTES_MAX)));
                link.waits_since.get_or_insert(now);
            }
        }
    }
}

impl Link {
    fn tick(&mut self, now: Instant) {
        if self.waits_since.take_if(|since| now > *since + RESEND_AFTER).is_some() {
            self.sent_bytes = 0;
        }
        for buffer in [&mut self.output, &mut self.input] {
            if buffer.is_empty() && buffer.try_reclaim(KEPT_BYTES_MAX) {
                *buffer = BytesMut::new();
            }
        }
    }

    fn packet(&mut self, own: Holder, length: usize) -> Vec<u8> {
        let packet = Packet {
            from: own,
            to: self.peer,
            offset: self.acknowledged + self.sent_bytes as u64,
            received: self.received,
            bytes: &self.output[self.sent_bytes..][..length],
        };
        let mut bytes = Vec::with_capacity(length + 64);
        bytes.push(VERSION);
        postcard::to_io(&packet, &mut bytes).expect("a vector takes any packet");
        (self.sent_bytes, self.told, self.owes_answer) = (self.sent_bytes + length, self.received, false);
        bytes
    }
}
