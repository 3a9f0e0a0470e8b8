//! The ways in which a socket ends.

use std::io::Write;

use tungstenite::protocol::CloseFrame;

use super::*;

on_both_reactors!(
    the_end_comes_after_the_last_message_and_says_why,
    closing_follows_the_sends_and_wakes_the_receiver,
    a_silent_server_is_pinged_and_then_given_up,
    a_socket_ends_when_it_is_collected_but_not_while_it_is_awaited,
    a_socket_ends_with_its_task,
    a_socket_ends_with_its_state,
    a_stop_lets_a_request_finish_with_its_socket,
);

fn the_end_comes_after_the_last_message_and_says_why(io: Io) {
    let (_server, peer, mut console) = setup(io);
    type Ending = fn(&mut WebSocket<TcpStream>);
    let endings: [(Ending, &str); 4] = [
        (
            |it| it.close(Some(CloseFrame { code: 4001.into(), reason: "bye".into() })).unwrap(),
            "the peer closed with 4001 \"bye\" | 4001",
        ),
        (|it| it.send(Message::text("too long!")).unwrap(), "message too big | 1009"),
        (|it| it.get_mut().write_all(b"\x83\x00").unwrap(), "reserved opcode | 1002"),
        (
            |it| it.get_ref().shutdown(std::net::Shutdown::Write).unwrap(),
            "the peer left without a close frame | 1006",
        ),
    ];
    for (end, expected) in endings {
        let mut upstream = open(&mut console, &peer, "{max_message = 8}");
        upstream.send(Message::text("the last")).unwrap();
        end(&mut upstream);
        while upstream.read().is_ok() {}
        assert_eq!(console.eval("socket:send('x'), socket:receive()"), "false | the last | text");
        (0..2).for_each(|_| assert_eq!(console.eval("socket:receive()"), format!("nil | {expected}")));
        assert_eq!(console.eval("socket:send('x'), socket:close(), socket:buffered()"), "false | false | 0");
    }
}

fn closing_follows_the_sends_and_wakes_the_receiver(io: Io) {
    let (server, peer, mut console) = setup(io);
    let mut upstream = open(&mut console, &peer, "nil");
    begin(&mut console, "socket:send('waiting') return socket:receive(100)");
    assert_eq!(upstream.read().unwrap(), Message::text("waiting"));
    let closed =
        server.connect("/console").eval("socket:send('last'), socket:close(4000, 'done'), socket:close()");
    assert_eq!(closed, "true | true | false");
    assert_eq!(outcome(&mut console), "nil | the application has closed the socket | 4000");
    assert_eq!(upstream.read().unwrap(), Message::text("last"));
    let frame = CloseFrame { code: 4000.into(), reason: "done".into() };
    assert_eq!(upstream.read().unwrap(), Message::Close(Some(frame)));
}

fn a_silent_server_is_pinged_and_then_given_up(io: Io) {
    let (_server, peer, mut console) = setup(io);
    let _silent = open(&mut console, &peer, "{idle_timeout = 0.4}");
    assert_eq!(console.eval("socket:receive()"), "nil | the peer was silent for too long | 1006");

    let mut upstream = open(&mut console, &peer, "{idle_timeout = 2}");
    assert_eq!(upstream.read().unwrap(), Message::Ping("".into()));
}

fn a_socket_ends_when_it_is_collected_but_not_while_it_is_awaited(io: Io) {
    let (server, peer, mut console) = setup(io);
    begin(&mut console, "local it = app.connect(url) it:send('waiting') return it:receive()");
    let (mut upstream, mut other) = (peer.accept(), server.connect("/console"));
    assert_eq!(upstream.read().unwrap(), Message::text("waiting"));
    other.eval("collectgarbage(), collectgarbage()");
    upstream.send(Message::text("kept")).unwrap();
    assert_eq!(outcome(&mut console), "kept | text");
    other.eval("collectgarbage(), collectgarbage()");
    expect_close(&mut upstream, 1001);
}

fn a_socket_ends_with_its_task(io: Io) {
    let peer = Peer::new();
    let task = "kept = {} app.task('feed', function()
          local socket = assert(app.connect(url))
          table.insert(kept, socket)
          error((socket:receive()))
        end)";
    let mut server = home(io, &peer, task).start();
    let mut first = peer.accept();
    first.send(Message::text("a bad message")).unwrap();
    expect_close(&mut first, 1001);

    let mut second = peer.accept();
    second.send(Message::Ping("".into())).unwrap();
    second.read().unwrap();
    server.signal(Signal::HUP);
    expect_close(&mut second, 1001);

    let mut third = peer.accept();
    third.send(Message::Ping("".into())).unwrap();
    third.read().unwrap();
    server.stop();
    expect_close(&mut third, 1001);
    assert_eq!(server.stderr().matches("in the task `feed`").count(), 1, "{}", server.stderr());
    assert_mentions(&server.stderr(), &["the stop ends the task `feed`"]);
}

fn a_socket_ends_with_its_state(io: Io) {
    let (mut server, peer, mut console) = setup(io);
    let mut upstream = open(&mut console, &peer, "nil");
    begin(&mut console, "socket:send('waiting') return socket:receive()");
    assert_eq!(upstream.read().unwrap(), Message::text("waiting"));
    server.signal(Signal::HUP);
    server.wait_for_stderr("reloaded");
    upstream.send(Message::text("for the old code")).unwrap();
    assert_eq!(outcome(&mut console), "for the old code | text");
    expect_close(&mut upstream, 1001);
    assert_eq!(console.eval("socket"), "nil");
}

fn a_stop_lets_a_request_finish_with_its_socket(io: Io) {
    let peer = Peer::new();
    let route = "app.get('/', function() socket = app.connect(url) return (assert(socket:receive())) end)";
    let mut server = home(io, &peer, route).start();
    let (mut client, mut witness) = (server.dial(), server.connect("/console"));
    client.write("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n");
    let mut upstream = peer.accept();
    server.signal(Signal::TERM);
    witness.expect_close(1001).answer_close();
    upstream.send(Message::text("in time")).unwrap();
    assert_eq!(client.response().status, 200);
    assert_eq!(client.read_to_end(), b"in time");
    expect_close(&mut upstream, 1001);
    server.expect_exit(0);
}
