//! However requests are cut into reads, the same heads and bodies come out, within their limits. Routes and ranges
//! are those that a plain reading gives.

use std::time::{Duration, UNIX_EPOCH};

use lapps_proto::handshake::{Offer, Rejection, Upgrade, chosen_protocol};
use lapps_proto::http::{
    BodyInflater, BodyReader, Coding, Framing, HEAD_BYTES_MAX, HeadScanner, LAST_CHUNK, Params, Pattern,
    Refusal, Request, Router, Selection, Terms, Validators, decoded, forwarded, write_chunk,
};
use lapps_proto::proxy_header::ProxyHeader;

use crate::{Property, Settings, cut};

pub const HTTP: Property = Property { name: "http", accepts, seeds };

/// Stands for a run of letters, so that a short input can reach the limits on lines and heads.
const FILLER: u8 = 0xfe;
const PATTERNS: [&str; 8] = ["/", "/*all", "/a/b", "/a/:x", "/:x/b/:y", "/a/*rest", "/caf%C3%A9", "/:x/"];

#[derive(Debug, PartialEq)]
struct Exchange {
    head: Vec<u8>,
    framing: Framing,
    body: Vec<u8>,
    is_complete: bool,
}

fn accepts([filler, cuts, limit]: Settings, bytes: &[u8]) -> bool {
    let (mut wire, max_body) = (Vec::new(), u64::from(limit).pow(2));
    for &byte in bytes {
        match byte {
            FILLER if wire.len() < 2 * HEAD_BYTES_MAX => wire.extend(b"a".repeat(usize::from(filler) * 32)),
            _ => wire.push(byte),
        }
    }
    wire.drain(..skip_proxy_header(&wire));
    let (mut exchanges, mut from_pieces) = (Vec::new(), Vec::new());
    let outcome = receive(&[&wire], max_body, &mut exchanges);
    assert_eq!(receive(&cut(&wire, cuts), max_body, &mut from_pieces), outcome);
    assert_eq!(exchanges, from_pieces);

    for exchange in &exchanges {
        check_body(exchange, max_body, cuts);
        let request = Request::parse(&exchange.head).unwrap();
        let coding = Terms::of(&request).unwrap().coding;
        assert_eq!(
            inflate(coding, &[&exchange.body], max_body).ok(),
            inflate(coding, &cut(&exchange.body, cuts), max_body).ok()
        );
        check_fields(&exchange.head, &request);
        check_routes(&request);
        check_selection(&request);
        check_upgrade(&request);
    }
    // A client reads the same bytes as a response.
    let is_switch = Offer::new([0; 16]).check_response(&wire).is_ok();
    assert!(!is_switch || chosen_protocol(&wire).is_empty(), "no protocol was offered");
    is_switch || outcome.is_ok()
}

/// Its length, or 0 if there is none. No part of a header may be refused, or be taken for all of it.
fn skip_proxy_header(wire: &[u8]) -> usize {
    let Ok(Some(header)) = ProxyHeader::parse(wire) else { return 0 };
    assert!((0..header.length).all(|end| ProxyHeader::parse(&wire[..end]) == Ok(None)));
    assert_eq!(ProxyHeader::parse(&wire[..header.length]), Ok(Some(header)));
    header.length
}

fn inflate(coding: Coding, reads: &[&[u8]], max_body: u64) -> Result<Vec<u8>, Refusal> {
    let Some(mut inflater) = BodyInflater::new(coding, max_body) else { return Ok(reads.concat()) };
    let length = reads.iter().map(|read| read.len() as u64).sum();
    let (mut reader, mut body) = (BodyReader::new(Framing::Length(length), max_body)?, Vec::new());
    for mut input in reads.iter().copied() {
        while !input.is_empty() || inflater.has_work() {
            input = &input[inflater.step(&mut reader, input, &mut body)?..];
        }
    }
    assert!(body.len() as u64 <= max_body);
    Ok(body)
}

/// As a connection does. Gives the bytes that wait for more.
fn receive(reads: &[&[u8]], max_body: u64, exchanges: &mut Vec<Exchange>) -> Result<Vec<u8>, Refusal> {
    let (mut input, mut scanner, mut reader) = (Vec::new(), HeadScanner::default(), None::<BodyReader>);
    for read in reads {
        input.extend_from_slice(read);
        loop {
            if let (Some(reader), Some(exchange)) = (&mut reader, exchanges.last_mut()) {
                input.drain(..reader.read(&input, &mut exchange.body)?);
                exchange.is_complete = reader.is_complete();
                if !exchange.is_complete {
                    break;
                }
            }
            let Some(length) = scanner.scan(&input)? else { break };
            assert!(length <= HEAD_BYTES_MAX);
            let head: Vec<_> = input.drain(..length).collect();
            let framing = Terms::of(&Request::parse(&head)?)?.framing;
            (scanner, reader) = (HeadScanner::default(), Some(BodyReader::new(framing, max_body)?));
            exchanges.push(Exchange { head, framing, body: Vec::new(), is_complete: false });
        }
        assert!(input.len() < HEAD_BYTES_MAX);
    }
    Ok(input)
}

fn check_body(Exchange { framing, body, is_complete, .. }: &Exchange, max_body: u64, cuts: u8) {
    assert!(body.len() as u64 <= max_body);
    if let Framing::Length(length) = *framing {
        assert_eq!(body.len() as u64 == length, *is_complete);
    }
    let (mut wire, mut read) = (Vec::new(), Vec::new());
    for piece in cut(body, cuts) {
        write_chunk(piece, |bytes| wire.extend_from_slice(bytes));
    }
    wire.extend_from_slice(LAST_CHUNK);
    let mut reader = BodyReader::new(Framing::Chunked, body.len() as u64).unwrap();
    assert_eq!(reader.read(&wire, &mut read), Ok(wire.len()));
    assert!(reader.is_complete() && read == *body);
}

fn check_fields(head: &[u8], request: &Request) {
    // If the scanner and httparse disagreed on the end of a head, a request could hide in between.
    let mut room = vec![httparse::EMPTY_HEADER; request.headers.iter().count()];
    assert_eq!(httparse::Request::new(&mut room).parse(head), Ok(httparse::Status::Complete(head.len())));

    let joined = decoded::headers(&request.headers);
    assert!(request.headers.iter().all(|(name, _)| joined.contains_key(&name.to_ascii_lowercase())));
    assert!(joined.values().flatten().all(|byte| !b"\r\n\0".contains(byte)));
    assert!(decoded::cookies(&request.headers).keys().all(|name| !name.contains([';', '='])));
    assert!(forwarded::hops(&request.headers).iter().all(|hop| !hop.contains(&b',')));
    assert!(forwarded::hosts(&request.headers).iter().all(|host| !host.contains(',')));
    assert!(decoded::form(request.query().as_bytes()).count() <= request.query().split('&').count());
}

/// Each `Route` field of the request adds a pattern.
fn check_routes(request: &Request) {
    let own = request.headers.all("route").filter_map(|text| str::from_utf8(text).ok());
    let (mut router, mut expected, mut offered) = (Router::<Vec<&str>>::default(), Vec::new(), Vec::new());
    for text in PATTERNS.into_iter().chain(own) {
        let Ok(pattern) = Pattern::parse(text) else { continue };
        router.entry(&pattern).push(text);
        expected.extend(match_plainly(text, request.path()).map(|(rank, values)| (rank, (text, values))));
    }
    router.find(request.path(), &mut Params::default(), |texts, params| {
        offered
            .extend(texts.iter().map(|text| (*text, params.iter().map(<[u8]>::to_vec).collect::<Vec<_>>())));
        None::<()>
    });
    expected.sort_by(|(first, _), (second, _)| first.cmp(second));
    assert_eq!(offered, expected.into_iter().map(|(_, found)| found).collect::<Vec<_>>());
}

/// The pattern's rank, in which lower is better, and the values of its names.
fn match_plainly(pattern: &str, path: &str) -> Option<(Vec<u8>, Vec<Vec<u8>>)> {
    let (mut segments, mut rank, mut values) = (path.strip_prefix('/')?.split('/'), Vec::new(), Vec::new());
    for part in pattern[1..].split('/') {
        let segment = segments.next()?;
        if part.starts_with('*') {
            let rest: Vec<_> = [segment].into_iter().chain(&mut segments).collect();
            values.push(decoded::path(&rest.join("/")).into_owned());
            rank.push(2);
        } else if part.starts_with(':') {
            values.push((!segment.is_empty()).then(|| decoded::path(segment).into_owned())?);
            rank.push(1);
        } else {
            rank.push((decoded::path(part) == decoded::path(segment)).then_some(0)?);
        }
    }
    segments.next().is_none().then_some((rank, values))
}

fn check_selection(request: &Request) {
    let has = |names: &[&str]| names.iter().any(|name| request.headers.all(name).next().is_some());
    let modified = UNIX_EPOCH + Duration::from_secs(784_111_777);
    for length in [0, 1, 10, u64::MAX] {
        let selection = Validators { etag: r#""a""#.into(), modified, length }.select(request);
        let is_sound = match &selection {
            Selection::Whole => true,
            Selection::Part(part) => has(&["range"]) && part.start < part.end && part.end <= length,
            Selection::Unsatisfiable => has(&["range"]),
            Selection::NotModified => has(&["if-none-match", "if-modified-since"]),
            Selection::PreconditionFailed => has(&["if-match", "if-unmodified-since"]),
        };
        assert!(is_sound, "{selection:?} of {length} bytes");
    }
}

fn check_upgrade(request: &Request) {
    let Ok(upgrade) = Upgrade::check(request) else { return };
    assert!(!Terms::of(request).unwrap().has_body());
    let extension = Vec::from_iter(upgrade.deflate().map(|agreement| agreement.header()));
    let response = upgrade.accept(Some("chat"), &extension);
    assert_eq!(HeadScanner::default().scan(&response), Ok(Some(response.len())));
    assert_eq!(chosen_protocol(&response) == b"chat", upgrade.offers("chat"));
    assert!(!matches!(Offer::new([0; 16]).check_response(&response), Err(Rejection::Status(_))));
}

fn seeds() -> Vec<(Settings, Vec<u8>)> {
    let requests: [&[u8]; 9] = [
        b"PROXY TCP4 192.0.2.7 10.0.0.1 4711 80\r\nGET / HTTP/1.0\r\nForwarded: for=\"[::1]:1\";host=a, for=b\r\n\
          X-Forwarded-Host: c, d:1\r\nX-Forwarded-Port: 2\r\n\r\n",
        b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c\xc0\0\x02\x07\x0a\0\0\x01\x12\x67\0\x50\
          POST / HTTP/1.0\r\nContent-Encoding: deflate\r\nContent-Length: 13\r\n\r\n\
          \x78\x9c\xcb\x48\xcd\xc9\xc9\x07\0\x06\x2c\x02\x15",
        b"GET /a/b/c%2Fd?x=1&y=%C3+z HTTP/1.1\r\nHost: h\r\nRoute: /:p/b/*q\r\nCookie: a=1; b=\"%20\"\r\n\r\n",
        b"\r\nPOST http://h/a/ HTTP/1.0\nConnection: keep-alive\nContent-Length: 5\n\nhelloHEAD / HTTP/1.0\n\n",
        b"PUT /a HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n\
          2\r\nhe\r\n00A ;a=\"\xfe\"\r\n0123\r\n6789\r\n0\r\nA: \xfe\r\n\r\nGET / HTTP/1.0\r\nA: \xfe\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost: h\r\nRange: bytes=2-18446744073709551615\r\nIf-Range: \"a\"\r\n\
          If-Match: \"b\", *\r\nIf-None-Match: W/\"c\"\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost: h\r\nRange: bytes=-3\r\nIf-Modified-Since: Sun, 06 Nov 1994 08:49:36 GMT\r\n\
          If-Unmodified-Since: Sunday, 06-Nov-94 08:49:37 GMT\r\nIf-Range: Sun Nov  6 08:49:37 1994\r\n\r\n",
        b"GET /a/x HTTP/1.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n\
          Sec-WebSocket-Key: k\r\nSec-WebSocket-Protocol: a, chat\r\nSec-WebSocket-Extensions: x; y=\"\\\",\", \
          permessage-deflate; client_max_window_bits; server_max_window_bits=\"10\"; server_no_context_takeover\r\n\r\n",
        b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
          Sec-WebSocket-Accept: ICX+Yqv66kxgM0FcWaLWlFLwTAI=\r\n\r\n",
    ];
    requests.map(|request| ([1, 0, 10], request.into())).into()
}
