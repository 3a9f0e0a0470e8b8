//! `app.sse`.

use std::io::BufRead;

use super::harness::*;

on_both_reactors!(
    a_stream_carries_what_is_sent_and_published,
    a_client_resumes_or_is_told_of_a_gap,
    a_quiet_stream_is_pinged_and_outlives_a_reload,
);

const APP: &str = "app.topic('news', { history = 2 }) \
    app.sse('/news', { auth = function(req) return not req.query.no and { id = 'ann' } end, addressable = true, \
      open = function(conn) _G.conn = conn conn:subscribe('news') end, \
      close = function(_, code) print('closed ' .. code) end })";

fn listen(server: &Server, fields: &str) -> Client {
    let mut client = server.dial();
    let reply = client.write(head("GET /news", fields)).reply_head();
    reply.is(200).has("Content-Type", "text/event-stream").has("X-Accel-Buffering", "no");
    client
}

/// The lines up to the next empty one.
#[track_caller]
fn block(client: &mut Client) -> String {
    let mut block = String::new();
    while !block.ends_with("\n\n") {
        assert!(client.input().read_line(&mut block).unwrap() > 0, "the stream has ended after {block:?}");
    }
    block.trim_end().into()
}

/// The id, and the other lines.
#[track_caller]
fn event(client: &mut Client) -> (String, String) {
    let block = block(client);
    let (id, rest) = block.split_once('\n').unwrap_or((&block, ""));
    (id.strip_prefix("id: ").expect(&block).into(), rest.into())
}

fn a_stream_carries_what_is_sent_and_published(io: Io) {
    let server = serve(io, APP);
    server.visit("/news?no=1").is(401);
    server.dial().ask(post("/news", "")).is(405);
    let mut client = listen(&server, "");
    event(&mut client);
    server.evaluate(r"app.publish('news', 'a\n\nevent: b\r\nid: c\rd')");
    assert_eq!(event(&mut client).1, "data: a\ndata: \ndata: event: b\ndata: id: c\ndata: d");
    server.evaluate(r"conn:send({ a = 1 }) conn:send('\255', 'binary') app.user('ann'):send('yours')");
    for expected in [r#"data: {"a":1}"#, "event: binary\ndata: /w==", "data: yours"] {
        assert_eq!(block(&mut client), expected);
    }
    server.evaluate("conn:close(4000, 'bye')");
    assert_eq!(block(&mut client), "event: close\ndata: 4000 bye");
    client.expect_end();
    drop(client);
    server.wait_for_stdout("closed 4000");
    drop(listen(&server, ""));
    server.wait_for_stdout("closed 1006");
}

fn a_client_resumes_or_is_told_of_a_gap(io: Io) {
    let server = serve(io, APP);
    let resume = |id: &str| listen(&server, &format!("Last-Event-ID: {id}\r\n"));
    let (start, _) = event(&mut listen(&server, ""));
    server.evaluate("app.publish('news', '1') app.publish('news', '2')");
    let mut client = resume(&start);
    let (first, second) = (event(&mut client), event(&mut client));
    assert_eq!((&*first.1, &*second.1), ("data: 1", "data: 2"));
    server.evaluate("app.publish('news', '3')");
    assert_eq!(event(&mut resume(&first.0)), second);
    for id in [&*start, "nonsense"] {
        let mut client = resume(id);
        assert_eq!(block(&mut client), "event: gap\ndata: news");
        event(&mut client);
        server.evaluate("app.publish('news', 'live')");
        assert_eq!(event(&mut client).1, "data: live");
    }
}

fn a_quiet_stream_is_pinged_and_outlives_a_reload(io: Io) {
    let mut server = home(io, json!({"ping_interval": 0.2, "idle_timeout": 0.5}), APP).start();
    let mut client = listen(&server, "");
    event(&mut client);
    (0..5).for_each(|_| assert_eq!(block(&mut client), ":"));
    server.reload_with(APP);
    server.evaluate("app.publish('news', 'after')");
    let mut next = || std::iter::repeat_with(|| block(&mut client)).find(|it| it != ":").unwrap();
    assert!(next().ends_with("data: after"));
    server.signal(Signal::TERM);
    assert!(next().starts_with("event: close\ndata: 1001"));
}
