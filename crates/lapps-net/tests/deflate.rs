//! permessage-deflate over loopback, against a client that does its own framing.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use flate2::write::{DeflateDecoder, DeflateEncoder};
use lapps_net::{Backend, Connections, Event, Rules, Waker};
use lapps_proto::handshake::Upgrade;
use lapps_proto::http::Request;
use lapps_proto::{Broadcast, Kind, Role};

const PATIENCE: Duration = Duration::from_secs(30);
const MAX_MESSAGE: usize = 1 << 20;
const DEFLATE: &str = "permessage-deflate; client_max_window_bits";
const SMALL_WINDOW: &str = "permessage-deflate; server_max_window_bits=9";

macro_rules! on_both_reactors {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn uring() {
                super::$name(lapps_net::Backend::Uring);
            }

            #[test]
            fn epoll() {
                super::$name(lapps_net::Backend::Epoll);
            }
        }
    )+};
}

on_both_reactors!(
    replies_are_compressed_where_that_gains,
    only_the_first_fragment_is_marked,
    a_broadcast_suits_each_connection,
    a_bad_message_closes_only_its_own_connection,
);

/// Runs `test` with one client for each offer. The server echoes texts and broadcasts binary messages.
fn with_clients<const N: usize>(
    backend: Backend,
    fragment_bytes: Option<usize>,
    offers: [&str; N],
    test: impl FnOnce([Client; N]),
) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let streams = offers.map(|offer| (TcpStream::connect(listener.local_addr().unwrap()).unwrap(), offer));
    let sockets = offers.map(|_| listener.accept().unwrap().0);
    thread::scope(|scope| {
        scope.spawn(|| serve(backend, fragment_bytes, sockets.into()));
        test(streams.map(|(stream, offer)| Client::open(stream, offer)));
    });
}

fn serve(backend: Backend, fragment_bytes: Option<usize>, sockets: Vec<TcpStream>) {
    let rules = Rules {
        role: Role::Server,
        max_message: MAX_MESSAGE,
        max_buffered: 16 << 20,
        fragment_bytes,
        deflate: None,
        handshake_timeout: PATIENCE,
        close_timeout: PATIENCE,
        ping_interval: None,
        idle_timeout: None,
    };
    let mut connections = Connections::new(backend, &Waker::new().unwrap()).unwrap();
    let (mut open, deadline) = (sockets.len(), Instant::now() + PATIENCE);
    for socket in sockets {
        socket.set_nonblocking(true).unwrap();
        connections.accept(socket.into(), None, Arc::new(rules.clone()), ()).unwrap();
    }
    while open > 0 {
        assert!(Instant::now() < deadline);
        match connections.next_event() {
            Some(Event::Request(id)) => {
                let request = Request::parse(connections.payload()).unwrap();
                let upgrade = Upgrade::check(&request).unwrap();
                let deflate = upgrade.deflate();
                let response = upgrade.accept(None, deflate.map(|it| it.header()).as_slice());
                let parcel = connections.upgrade_and_detach(id, &response).unwrap();
                connections.attach(parcel, Arc::new(Rules { deflate, ..rules.clone() })).unwrap();
            }
            Some(Event::Message(id, Kind::Text)) => {
                let payload = connections.payload().to_vec();
                connections.send(id, Kind::Text, &payload).unwrap();
            }
            Some(Event::Message(_, Kind::Binary)) => {
                let broadcast = Arc::new(Broadcast::new(Kind::Binary, connections.payload()));
                connections.send_to_all(connections.ids().into_iter(), &[broadcast]);
            }
            Some(Event::Closed(..)) => open -= 1,
            Some(other) => panic!("{other:?}"),
            None => _ = connections.poll(Some(PATIENCE)).unwrap(),
        }
    }
    // The last close frame is queued when the next event is asked for.
    while connections.next_event().is_some() {}
    connections.flush();
}

struct Client(BufReader<TcpStream>);

impl Client {
    fn open(mut stream: TcpStream, offer: &str) -> Self {
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let fields =
            "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: k";
        write!(stream, "GET / HTTP/1.1\r\n{fields}\r\nSec-WebSocket-Extensions: {offer}\r\n\r\n").unwrap();
        let (mut reader, mut head) = (BufReader::new(stream), String::new());
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(reader.read_line(&mut head).unwrap(), 0);
        }
        assert_eq!(
            head.contains("Sec-WebSocket-Extensions: permessage-deflate;"),
            !offer.is_empty(),
            "{head}"
        );
        Self(reader)
    }

    fn send(&mut self, first: u8, payload: &[u8]) {
        let length = match payload.len() {
            short @ ..126 => vec![0x80 | short as u8],
            long => [&[0xff][..], &(long as u64).to_be_bytes()].concat(),
        };
        let mut frame = [&[first][..], &length, &[0x55; 4]].concat();
        frame.extend(payload.iter().map(|byte| byte ^ 0x55));
        self.0.get_mut().write_all(&frame).unwrap();
    }

    fn bytes<const N: usize>(&mut self) -> [u8; N] {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }

    /// The first byte and the payload.
    fn frame(&mut self) -> (u8, Vec<u8>) {
        let [first, length] = self.bytes();
        let length = match length {
            126 => u16::from_be_bytes(self.bytes()).into(),
            127 => u64::from_be_bytes(self.bytes()) as usize,
            _ => length.into(),
        };
        let mut payload = vec![0; length];
        self.0.read_exact(&mut payload).unwrap();
        (first, payload)
    }

    #[track_caller]
    fn expect(&mut self, first: u8, message: &[u8]) {
        let (got, payload) = self.frame();
        assert_eq!(got, first);
        assert!(message == if first & 0x40 == 0 { payload } else { inflate(&payload) });
    }
}

fn deflate(message: &[u8]) -> Vec<u8> {
    let mut encoder = DeflateEncoder::new(Vec::new(), flate2::Compression::best());
    encoder.write_all(message).and_then(|()| encoder.flush()).unwrap();
    encoder.get_ref().strip_suffix(b"\0\0\xff\xff").unwrap().to_vec()
}

fn inflate(payload: &[u8]) -> Vec<u8> {
    let mut decoder = DeflateDecoder::new(Vec::new());
    decoder.write_all(&[payload, b"\0\0\xff\xff\x03\0"].concat()).unwrap();
    decoder.finish().unwrap()
}

fn text(bytes: usize) -> Vec<u8> {
    (0u64..).flat_map(|number| format!("{} ", number * number).into_bytes()).take(bytes).collect()
}

fn replies_are_compressed_where_that_gains(backend: Backend) {
    with_clients(backend, None, [DEFLATE, SMALL_WINDOW], |clients| {
        for mut client in clients {
            for (bytes, first) in [(0, 0x81), (125, 0x81), (126, 0xc1), (MAX_MESSAGE, 0xc1), (5000, 0xc1)] {
                let text = text(bytes);
                client.send(0xc1, &deflate(&text));
                client.expect(first, &text);
                client.send(0x81, &text);
                client.expect(first, &text);
            }
        }
    });
}

fn only_the_first_fragment_is_marked(backend: Backend) {
    with_clients(backend, Some(100), [DEFLATE], |[mut client]| {
        // The second reply is queued behind the first.
        client.send(0x41, &deflate(&text(5000)));
        client.send(0x80, b"");
        client.send(0x81, &text(5000));
        for _ in 0..2 {
            let (mut firsts, mut payload) = (Vec::new(), Vec::new());
            while firsts.last().is_none_or(|first| first & 0x80 == 0) {
                let (first, fragment) = client.frame();
                firsts.push(first);
                payload.extend(fragment);
            }
            assert_eq!(firsts, [vec![0x41], vec![0; payload.len() / 100 - 2], vec![0x80]].concat());
            assert_eq!(inflate(&payload), text(5000));
        }
    });
}

fn a_broadcast_suits_each_connection(backend: Backend) {
    with_clients(backend, None, ["", DEFLATE, SMALL_WINDOW], |[mut plain, mut large, mut small]| {
        // Only the large window reaches the repetition.
        let noise = deflate(&text(5000));
        for (message, firsts) in [
            (text(5000), [0x82, 0xc2, 0xc2]),
            (text(10), [0x82, 0x82, 0x82]),
            (noise[200..1200].repeat(2), [0x82, 0xc2, 0x82]),
        ] {
            plain.send(0x82, &message);
            for (client, first) in [&mut plain, &mut large, &mut small].into_iter().zip(firsts) {
                client.expect(first, &message);
            }
        }
    });
}

fn a_bad_message_closes_only_its_own_connection(backend: Backend) {
    with_clients(backend, None, [DEFLATE, "", DEFLATE, DEFLATE, DEFLATE], |[mut good, bad @ ..]| {
        let hello = deflate(&text(5000));
        good.send(0x41, &hello[..1000]);
        good.send(0x89, b"held");
        good.expect(0x8a, b"held");
        let cases = [
            (hello.clone(), 1002u16),
            (hello[..1000].to_vec(), 1007),
            (deflate(b"\xff"), 1007),
            (deflate(&vec![b'x'; MAX_MESSAGE + 1]), 1009),
        ];
        for (mut client, (payload, code)) in bad.into_iter().zip(cases) {
            client.send(0xc1, &payload);
            let (first, payload) = client.frame();
            assert_eq!((first, &payload[..2]), (0x88, &code.to_be_bytes()[..]));
        }
        good.send(0x80, &hello[1000..]);
        good.expect(0xc1, &text(5000));
    });
}
