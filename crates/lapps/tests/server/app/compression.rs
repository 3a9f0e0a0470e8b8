//! permessage-deflate (RFC 7692), and the Autobahn suite against an application.

use super::harness::deflate::{OFFER, deflated, receive_inflated};
use super::harness::*;
use crate::autobahn::{CORE, run_cases};

on_both_reactors!(it_is_agreed_only_where_asked_for, inflated_size_counts, core_cases, compression_cases);

const SOURCE: &str = "
    app.ws('/plain', echo)
    app.ws('/echo', {compress = true, message = echo})
    app.ws('/short', {compress = true, max_message = 10000, message = echo})";

fn it_is_agreed_only_where_asked_for(io: Io) {
    let mut server = serve(io, SOURCE);
    let text = "again ".repeat(300).into_bytes();
    for (target, offer) in [("/plain", OFFER), ("/echo", "")] {
        let mut client = server.dial();
        client.ask(request_with(target, offer)).is(101).lacks("Sec-WebSocket-Extensions");
        client.echo(&Frame::new(TEXT, &*text));
        client.send(&deflated(&text)).expect_close(1002);
    }
    let mut client = server.dial();
    let reply = client.ask(request_with("/echo", OFFER));
    let agreement = reply.header("Sec-WebSocket-Extensions").unwrap();
    assert_mentions(agreement, &["server_no_context_takeover", "client_no_context_takeover"]);
    for frame in [deflated(&text), Frame::new(TEXT, &*text)] {
        assert_eq!(receive_inflated(client.send(&frame)), text);
    }
    // The agreement holds for the life of the connection.
    server.reload_with("app.ws('/echo', function(conn, text) conn:send(tostring(#text)) end)");
    client.send(&deflated(&text)).expect(&Frame::text("1800"));
}

fn inflated_size_counts(io: Io) {
    let server = serve(io, SOURCE);
    let connect = || {
        let mut client = server.dial();
        client.ask(request_with("/short", OFFER)).is(101);
        client
    };
    assert_eq!(receive_inflated(connect().send(&deflated(&[b'a'; 10_000]))), [b'a'; 10_000]);
    connect().send(&deflated(&[b'a'; 10_001])).expect_close(1009);
    connect().send(&deflated(&vec![b'a'; 8 * MIB])).expect_close(1009);
    connect().send(&deflated(b"\xff")).expect_close(1007);
}

fn core_cases(io: Io) {
    run_cases(serve(io, SOURCE), &CORE, 247);
}

/// Of the 216, which take a quarter of an hour: each kind of data and each offer, in whole messages and in fragments.
fn compression_cases(io: Io) {
    let groups = (1..=5).map(|group| format!("12.{group}")).chain((1..=7).map(|group| format!("13.{group}")));
    let cases = Vec::from_iter(groups.flat_map(|group| [3, 11].map(|case| format!("{group}.{case}"))));
    run_cases(serve(io, SOURCE), &Vec::from_iter(cases.iter().map(String::as_str)), 24);
}
