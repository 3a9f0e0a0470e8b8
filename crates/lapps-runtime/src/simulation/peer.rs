//! A simulated client, which checks all that it receives.

use std::collections::VecDeque;
use std::io::Cursor;
use std::time::Duration;

use fastrand::Rng;
use tungstenite::protocol::frame::coding::{Control, Data, OpCode};
use tungstenite::protocol::frame::{Frame, FrameHeader};

use super::network::{Wire, World};

const UPGRADE: &str = "HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
    Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n";

/// How long the application sleeps when it is told to.
pub const SLEEP: Duration = Duration::from_millis(50);

pub struct Peer {
    /// Also that of its wire.
    number: usize,
    pub is_of_application: bool,
    pub state: State,
    /// The number of the last message of the topic that it has heard.
    pub last_news: Option<u64>,
    statuses_due: VecDeque<&'static str>,
    /// Each with the earliest time at which it may come.
    echoes_due: VecDeque<(Vec<u8>, Duration)>,
    pongs_due: usize,
    messages_sent: usize,
    input: Vec<u8>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum State {
    Healthy,
    /// Awaits a close frame with this code.
    Leaving(u16),
    /// Awaits the server's FIN.
    Left,
    /// Neither reads nor writes.
    Stalled,
    Gone,
}

impl Peer {
    /// On the world's last wire.
    pub fn new(world: &mut World) -> Self {
        let (number, World { random, wires, .. }) = (world.wires.len() - 1, world);
        let (is_of_application, pages) = (random.u8(..3) > 0, random.usize(..3));
        let pages = if is_of_application { pages } else { 0 };
        let path = if is_of_application { format!("/application/{number}") } else { "/service".into() };
        let requests =
            "GET /application HTTP/1.1\r\nHost: a\r\n\r\n".repeat(pages) + &format!("GET {path} {UPGRADE}");
        let is_cut = random.u8(..20) == 0;
        let sent = if is_cut { random.usize(..requests.len()) } else { requests.len() };
        wires[number].to_server.extend(&requests.as_bytes()[..sent]);
        wires[number].is_stalled = is_cut;
        Self {
            number,
            is_of_application,
            state: if is_cut { State::Stalled } else { State::Healthy },
            last_news: None,
            statuses_due: std::iter::repeat_n("204", pages).chain(["101"]).collect(),
            echoes_due: VecDeque::new(),
            pongs_due: 0,
            messages_sent: 0,
            input: Vec::new(),
        }
    }

    pub fn is_answered(&self) -> bool {
        self.statuses_due.is_empty() && self.echoes_due.is_empty() && self.pongs_due == 0
    }

    /// For a healthy peer.
    pub fn act(&mut self, World { random, wires, elapsed, .. }: &mut World) {
        let wire = &mut wires[self.number];
        match random.u8(..100) {
            0 => self.leave_by("close", 4000, wire, random),
            1 => self.leave_by("raise", 1011, wire, random),
            2..=4 if self.is_answered() => {
                write(wire, OpCode::Control(Control::Close), true, &1000u16.to_be_bytes());
                self.state = State::Leaving(1000);
            }
            5 if self.is_answered() => {
                write(wire, OpCode::Data(Data::Reserved(3)), true, b"");
                self.state = State::Leaving(1002);
            }
            fault @ 6..=8 => {
                self.say("echo", wire, random);
                wire.to_server.truncate(random.usize(..=wire.to_server.len()));
                (wire.has_client_fin, wire.is_reset, wire.is_stalled) = (fault == 6, fault == 7, true);
                self.state = if wire.is_reset { State::Gone } else { State::Stalled };
            }
            kind => {
                let (orders, count): (&[_], _) = match kind {
                    9 => (&["storm"], 1),
                    10 => (&["work"], 200),
                    _ => (
                        &["echo", "echo", "echo", "wait", "sleep", "call", "publish", "publish"],
                        random.usize(1..6),
                    ),
                };
                for _ in 0..count {
                    let order = orders[random.usize(..orders.len())];
                    let delay =
                        if order == "sleep" && self.is_of_application { SLEEP } else { Duration::ZERO };
                    let message = self.say(order, wire, random);
                    self.echoes_due.push_back((message, *elapsed + delay));
                }
            }
        }
    }

    /// Takes some of what has come. Returns whether anything has changed.
    pub fn listen(&mut self, world: &mut World) -> bool {
        if matches!(self.state, State::Stalled | State::Gone) {
            return false;
        }
        let bytes = world.part_of(world.wires[self.number].to_client.len());
        let wire = &mut world.wires[self.number];
        if bytes == 0 && wire.has_server_fin() {
            assert_eq!(self.state, State::Left, "peer {} has lost its connection", self.number);
            (wire.has_client_fin, self.state) = (true, State::Gone);
            return true;
        }
        self.input.extend(wire.to_client.drain(..bytes));
        while let Some(used) =
            if self.statuses_due.is_empty() { self.take_frame(wire, world.elapsed) } else { self.take_head() }
        {
            self.input.drain(..used);
        }
        bytes > 0
    }

    fn leave_by(&mut self, order: &str, code: u16, wire: &mut Wire, random: &mut Rng) {
        self.say(order, wire, random);
        self.state = State::Leaving(code);
    }

    fn say(&mut self, order: &str, wire: &mut Wire, random: &mut Rng) -> Vec<u8> {
        self.messages_sent += 1;
        let mut message = format!("{order} {} ", self.messages_sent).into_bytes();
        let padding_bytes_max = match random.u8(..) {
            0 => 600_000,
            1..8 => 80_000,
            _ => 200,
        };
        message.resize(message.len() + random.usize(..padding_bytes_max), random.alphabetic() as u8);
        if random.u8(..10) > 0 {
            write(wire, OpCode::Data(Data::Text), true, &message);
        } else {
            let (first, last) = message.split_at(random.usize(..message.len()));
            write(wire, OpCode::Data(Data::Text), false, first);
            write(wire, OpCode::Control(Control::Ping), true, b"");
            write(wire, OpCode::Data(Data::Continue), true, last);
            self.pongs_due += 1;
        }
        message
    }

    fn take_head(&mut self) -> Option<usize> {
        let length = self.input.windows(4).position(|it| it == b"\r\n\r\n")?;
        let head = String::from_utf8_lossy(&self.input[..length]);
        assert_eq!(head.split(' ').nth(1), self.statuses_due.pop_front(), "peer {}: {head}", self.number);
        Some(length + 4)
    }

    fn take_frame(&mut self, wire: &mut Wire, now: Duration) -> Option<usize> {
        let (number, mut cursor) = (self.number, Cursor::new(&self.input));
        let (header, length) = FrameHeader::parse(&mut cursor).unwrap()?;
        let end = (cursor.position() + length) as usize;
        let payload = self.input.get(cursor.position() as usize..end)?;
        assert_ne!(self.state, State::Left, "peer {number} got a frame behind the close frame");
        match (header.opcode, payload.strip_prefix(b"news ")) {
            (OpCode::Control(Control::Ping), _) => write(wire, OpCode::Control(Control::Pong), true, payload),
            (OpCode::Control(Control::Pong), _) => self.pongs_due -= 1,
            (OpCode::Control(_), _) => {
                let code = u16::from_be_bytes([payload[0], payload[1]]);
                assert_eq!((self.state, self.echoes_due.len()), (State::Leaving(code), 0), "peer {number}");
                write(wire, header.opcode, true, payload);
                self.state = State::Left;
            }
            (_, Some(digits)) => {
                let news = str::from_utf8(digits).unwrap().parse().unwrap();
                assert_eq!(self.last_news.replace(news).map_or(news, |last| last + 1), news, "peer {number}");
            }
            _ => {
                let (echo, earliest) = self.echoes_due.pop_front().expect("an echo is due");
                assert!(echo == payload, "peer {number}: a wrong echo");
                assert!(now >= earliest, "peer {number}: a sleep has ended early");
            }
        }
        Some(end)
    }
}

fn write(wire: &mut Wire, opcode: OpCode, is_final: bool, payload: &[u8]) {
    let header = FrameHeader { is_final, opcode, mask: Some([1, 2, 3, 4]), ..FrameHeader::default() };
    Frame::from_payload(header, payload.to_vec().into()).format(&mut wire.to_server).unwrap();
}
