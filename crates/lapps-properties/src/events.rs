//! Server-sent events are read alike however they are cut. Any data that is written comes back as one event.

use bytes::Bytes;
use lapps_proto::event_stream::{Event, Parser, write_event};

use crate::{Property, Settings, cut};

pub const EVENTS: Property = Property { name: "events", accepts, seeds };

fn accepts([cuts, ..]: Settings, bytes: &[u8]) -> bool {
    let events = read(&[bytes]);
    assert_eq!(read(&cut(bytes, cuts)), events);

    let mut written = Vec::new();
    write_event(Some("name"), bytes, &mut written);
    let data = String::from_utf8_lossy(bytes).replace("\r\n", "\n").replace('\r', "\n");
    assert_eq!(read(&cut(&written, cuts)), [Event { name: "name".into(), data, id: None }]);
    !events.is_empty()
}

fn read(pieces: &[&[u8]]) -> Vec<Event> {
    let (mut parser, mut events) = (Parser::default(), Vec::new());
    for piece in pieces {
        let mut input = Bytes::copy_from_slice(piece);
        events.extend(std::iter::from_fn(|| parser.next(&mut input).unwrap()));
        assert!(input.is_empty());
    }
    events
}

fn seeds() -> Vec<(Settings, Vec<u8>)> {
    let streams = [
        "data: one\n\n",
        "\u{feff}id: 7\r\nevent: named\r\ndata: é\r\ndata\r\n\r\n",
        ": a comment\rretry: 5\rdata:two\r\rdata: unfinished",
    ];
    streams.map(|stream| ([2, 0, 0], stream.into())).into()
}
