//! The simulated kernel, and the clients behind it. Each upgrades, has one echo, and then answers pings.

use std::collections::VecDeque;
use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use lapps_net::{Moved, Reactor, Ready, Waker};

use crate::phases::{Phases, Traffic};

/// As many as epoll reports at once.
const EVENTS_PER_TURN: usize = 1024;

const UPGRADE: &[u8] = b"GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
    Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n";
const PONG: &[u8] = b"\x8a\x80\0\0\0\0";
const MESSAGE_HEAD: &[u8] = b"\x81\xc0\0\0\0\0";
const MESSAGE_BYTES: usize = 64;

#[derive(Clone, Copy)]
enum Input {
    Upgrade,
    Message,
    Pong,
}

pub struct Clients {
    phases: Phases,
    traffic: Traffic,
    waker: Waker,
    is_woken: bool,
    /// What the clients have sent. The first `reported` are the events of this turn.
    inputs: VecDeque<(u32, Input)>,
    reported: usize,
    random: fastrand::Rng,
    skipped: Duration,
}

impl Clients {
    pub fn new(phases: Phases, waker: Waker) -> Self {
        let (traffic, is_woken, inputs, reported, skipped) = Default::default();
        Self {
            phases,
            traffic,
            waker,
            is_woken,
            inputs,
            reported,
            random: fastrand::Rng::with_seed(1),
            skipped,
        }
    }

    fn hear(&mut self, slot: u32, mut bytes: &[u8]) {
        if bytes.starts_with(b"HTTP/1.1 101") {
            self.traffic.upgrades += 1;
            return self.inputs.push_back((slot, Input::Message));
        }
        while let [opcode, length, rest @ ..] = bytes {
            match (opcode, usize::from(*length)) {
                (0x81, MESSAGE_BYTES) => self.traffic.echoes += 1,
                (0x89, 0) => {
                    self.traffic.pings += 1;
                    self.inputs.push_back((slot, Input::Pong));
                }
                _ => panic!("a client got {}", bytes.escape_ascii()),
            }
            bytes = &rest[usize::from(*length)..];
        }
    }
}

impl Reactor for Clients {
    fn add(&mut self, slot: u32, _: BorrowedFd) -> io::Result<()> {
        self.inputs.push_back((slot, Input::Upgrade));
        Ok(())
    }

    fn settle(&mut self, _: u32) {}

    fn remove(&mut self, _: u32) {
        panic!("the server has closed a connection");
    }

    fn hand_over(&mut self, slot: u32, _: BorrowedFd) {
        self.remove(slot);
    }

    fn set_reading(&mut self, _: u32, _: bool) {}

    fn await_writable(&mut self, _: u32) {}

    fn watch(&mut self, _: BorrowedFd, _: u8) -> io::Result<()> {
        Ok(())
    }

    fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.phases.end_turn();
        let now = self.now();
        let (has_message, next_change) = self.phases.advance(now, self.traffic);
        if has_message {
            self.inputs.push_back((self.random.u32(..self.traffic.upgrades as u32), Input::Message));
        }
        self.is_woken = rustix::io::read(&self.waker, &mut [0; 8]).is_ok();
        self.reported = self.inputs.len().min(EVENTS_PER_TURN);
        if self.reported == 0 && !self.is_woken {
            self.skipped += next_change.saturating_duration_since(now).min(timeout.unwrap_or(Duration::MAX));
        }
        self.phases.begin_turn();
        Ok(())
    }

    fn backlog(&self) -> usize {
        self.reported + usize::from(self.is_woken)
    }

    fn next(&mut self) -> Option<Ready> {
        if std::mem::take(&mut self.is_woken) {
            return Some(Ready::Woken);
        }
        self.reported = self.reported.checked_sub(1)?;
        self.inputs.front().map(|(slot, _)| Ready::Readable(*slot))
    }

    fn read(&mut self, _: u32, _: BorrowedFd, into: &mut [u8]) -> Moved {
        let text = &mut [0; MESSAGE_BYTES];
        let [head, body]: [&[u8]; 2] = match self.inputs.pop_front().expect("a read follows its event").1 {
            Input::Upgrade => [UPGRADE, b""],
            Input::Pong => [PONG, b""],
            Input::Message => {
                text.fill_with(|| self.random.alphabetic() as u8);
                [MESSAGE_HEAD, text]
            }
        };
        into[..head.len()].copy_from_slice(head);
        into[head.len()..][..body.len()].copy_from_slice(body);
        Ok(head.len() + body.len())
    }

    fn send(&mut self, batch: &mut dyn Iterator<Item = (u32, BorrowedFd, &[u8])>, results: &mut [Moved]) {
        for ((slot, _, bytes), result) in batch.zip(results) {
            self.hear(slot, bytes);
            *result = Ok(bytes.len());
        }
    }

    fn now(&self) -> Instant {
        Instant::now() + self.skipped
    }
}
