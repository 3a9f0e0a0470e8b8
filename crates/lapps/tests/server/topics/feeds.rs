//! `app.subscribe`.

use super::*;

on_both_reactors!(
    a_loop_gets_kept_and_live_messages,
    a_gap_raises,
    a_handler_stops_hearing_when_its_client_leaves,
    a_loop_ends_with_its_job_or_its_code
);

fn a_loop_gets_kept_and_live_messages(io: Io) {
    alone_and_joined(io, |server| {
        let (mut reader, mut feed) = (server.connect("/raw"), Rpc::to(server, "feed"));
        feed.publish("kept:a", 1..=3);
        reader.send(&Frame::text(
            "for data, position, kind in app.subscribe('kept:a', {last = 2}) do
              assert(position:find('^%x+%-%d+$'))
              conn:send(data, kind)
            end
            conn:send('over')",
        ));
        reader.expect(&Frame::text(r#"{"n":2}"#));
        feed.publish("kept:a", 4..=500);
        feed.run(r#"app.publish("kept:a", "\255", {kind = "binary"}) app.disconnect("kept:a")"#);
        (3..=500).for_each(|n| _ = reader.expect(&Frame::text(&format!(r#"{{"n":{n}}}"#))));
        reader.expect(&Frame::new(BINARY, b"\xff")).expect(&Frame::text("over"));

        let latest = "local take = app.subscribe('quote:a') for n = 1, 9 do app.publish('quote:a', {n = n}) end return take()";
        assert_eq!(feed.run(latest), json!({"n": 9}));
    });
}

fn a_gap_raises(io: Io) {
    let mut redis = Redis::start(&[]);
    let server = node(io, &redis.url());
    let mut ann = Rpc::to(&server, "ann");
    let mut failure =
        |code: &str| ann.run(&format!("return select(2, pcall(function() {code} end))")).to_string();
    assert_mentions(&failure("app.subscribe('kept:a', {since = 'ff-7'})"), &["app.subscribe: gap"]);
    let flood =
        "local take = app.subscribe('a') for _ = 1, 40 do app.publish('a', ('x'):rep(2 ^ 20)) end take()";
    assert_mentions(&failure(flood), &["gap", "too far behind"]);

    let mut reader = server.connect("/raw");
    reader.send(&Frame::text(
        "local take = app.subscribe('a') conn:send('in') conn:send(select(2, pcall(take)))",
    ));
    reader.expect(&Frame::text("in"));
    redis.restart();
    assert_mentions(&String::from_utf8(reader.receive().payload).unwrap(), &["gap", "at the broker"]);
}

fn a_loop_ends_with_its_job_or_its_code(io: Io) {
    let redis = Redis::start(&[]);
    let mut server = node(io, &redis.url());
    let heard = || redis.call(&["PUBSUB", "CHANNELS", "*}"]);
    let mut ann = Rpc::to(&server, "ann");
    ann.run("kept = app.subscribe('a') app.publish('a', 'x') for _ in kept do break end");
    wait_until("the job's end to end it", || heard().is_empty());
    ann.run("app.subscribe('a')");
    wait_until("the collector to end it", || ann.run("collectgarbage()").is_null() && heard().is_empty());

    let spawn = "app.spawn(function() for _ in app.subscribe('a') do end print('over') end)";
    for (count, signal) in [(1, Signal::HUP), (2, Signal::TERM)] {
        Rpc::to(&server, "bob").run(spawn);
        wait_until("the loop to begin", || !heard().is_empty());
        server.signal(signal);
        wait_until("the loop to end", || {
            server.stdout().matches("over").count() == count && heard().is_empty()
        });
    }
    drop(ann);
    server.expect_exit(0);
    assert!(!server.stderr().contains("still waiting"));
}

fn a_handler_stops_hearing_when_its_client_leaves(io: Io) {
    let source =
        "local function hear(what) print('in') for _ in app.subscribe('a') do end print('over', what) end
        app.ws('/', {open = function() hear('open') hear('again') end})
        app.get('/poll', function() hear('poll') return 'nothing' end)
        app.get('/retry', function() app.spawn(function() while true do hear('retry') end end) end)";
    let mut server =
        Installation::empty(io).ws(json!({"shutdown_timeout": 3600})).application(source).start();
    let wait_for =
        |server: &Server, text, count| wait_until(text, || server.stdout().matches(text).count() >= count);
    let (socket, mut poll) = (server.connect("/"), server.dial());
    poll.write("GET /poll HTTP/1.1\r\nHost: a\r\n\r\n");
    wait_for(&server, "in\n", 2);
    poll.reset();
    drop(socket);
    ["open", "again", "poll"].into_iter().for_each(|what| wait_for(&server, what, 1));

    let mut poll = server.dial();
    poll.write("GET /poll HTTP/1.0\r\n\r\n");
    wait_until("the last to begin", || server.stdout().lines().filter(|it| *it == "in").count() == 4);
    server.signal(Signal::TERM);
    assert!(poll.read_to_end().ends_with(b"nothing"));
    server.expect_exit(0);

    let mut server = Installation::empty(io).application(source).start();
    server.dial().write("GET /retry HTTP/1.0\r\n\r\n").read_to_end();
    wait_for(&server, "in\n", 1);
    server.signal(Signal::HUP);
    wait_for(&server, "retry", 3);
    assert!(!server.stderr().contains("computed for"));
}
