//! `/metrics`: each figure against traffic that the test has counted itself.

use std::collections::BTreeSet;

use super::*;

on_both_reactors!(
    traffic_is_counted_exactly,
    a_broadcast_counts_for_each_receiver,
    closes_are_counted_by_cause,
    handlers_are_timed_with_their_waits,
    memory_and_buffers_rise_and_fall,
    errors_are_counted_and_kept,
    counters_outlive_a_restart,
    the_page_lists_every_metric,
    workers_follow_the_cpus_that_may_be_used,
);

fn traffic_is_counted_exactly(io: Io) {
    for (home, path) in
        [(Installation::new(io), "/probe"), (Installation::empty(io).application(ECHO), "/echo")]
    {
        let (server, admin) = start(home);
        let mut client = server.connect(path);
        admin.expect("lapps_received_bytes_total", request(path).len() as u32);
        admin.expect("lapps_websockets{", 1);
        client.assert_served();
        admin.expect("lapps_messages_sent_total", 1);
        wait_until("the 101 to be counted", || admin.sum("lapps_sent_bytes_total") > 100.0);
        let before = ["lapps_received_bytes_total", "lapps_sent_bytes_total"].map(|name| admin.sum(name));

        let mut frames = vec![Frame::text("tiny"); 500];
        frames.push(Frame::new(BINARY, noise(1000)));
        client.send_all(&frames);
        frames.iter().for_each(|frame| _ = client.expect(frame));
        client
            .send_all(&[Frame::partial(TEXT, "a"), Frame::new(CONTINUATION, "b")])
            .expect(&Frame::text("ab"));
        admin.expect("lapps_messages_received_total", 503);
        admin.expect("lapps_messages_sent_total", 503);
        admin.expect("lapps_received_bytes_total", before[0] + 500.0 * 10.0 + 1008.0 + 14.0);
        admin.expect("lapps_sent_bytes_total", before[1] + 500.0 * 6.0 + 1004.0 + 4.0);
        admin.expect("lapps_connections{", 1);
        assert!((1.0..100.0).contains(&admin.sum("lapps_handler_duration_seconds_count")));

        client.close();
        drop(client);
        admin.expect("lapps_connections{", 0);
        admin.expect("lapps_websockets{", 0);
        admin.expect("lapps_websockets_opened_total", 1);
    }
}

fn a_broadcast_counts_for_each_receiver(io: Io) {
    let source = "app.ws('/', {
        open = function(conn) conn:subscribe('all') conn:send('in') end,
        message = function() for _ = 1, 10 do app.publish('all', 'news') end end,
    })";
    let (server, admin) = start(Installation::empty(io).application(source));
    let mut clients = [(); 3].map(|()| server.connect("/"));
    clients.iter_mut().for_each(|client| _ = client.expect(&Frame::text("in")));
    clients[0].send(&Frame::text("go"));
    admin.expect("lapps_messages_sent_total", 3 + 30);
}

fn closes_are_counted_by_cause(io: Io) {
    let source = "app.ws('/', function(conn, data) assert(loadstring('local conn = ... ' .. data))(conn) end)
        app.ws('/idle', {idle_timeout = 0.05, message = print})
        app.ws('/rate', {rate = 1, message = function() end})
        app.ws('/slow', {max_buffered = 1000, open = function(conn) while conn:send(('x'):rep(1e5)) do end end})";
    let (server, admin) = start(Installation::empty(io).application(source));
    let mut total = 0;
    let mut expect = |cause: &str| {
        total += 1;
        admin.expect(&format!(r#"lapps_websockets_closed_total{{service="site",cause="{cause}"}}"#), 1);
        admin.expect("lapps_websockets_closed_total", total);
    };
    server.connect("/").close();
    expect("client");
    server.connect("/").reset();
    expect("dropped");
    server.connect("/").send(&Frame::new(TEXT, [0xff])).expect_close(1007);
    expect("protocol");
    server.connect("/idle").expect_close(1001);
    expect("idle");
    let mut slow = server.dial();
    slow.write(request("/slow"));
    expect("slow");
    server.connect("/rate").send_all(&vec![Frame::text("x"); 50]).expect_close(1008);
    expect("policy");
    for (code, statement, cause) in [
        (1011, "error()", "error"),
        (1012, "conn:close(1012)", "shutdown"),
        (4000, "conn:close(4000)", "service"),
    ] {
        server.connect("/").send(&Frame::text(statement)).expect_close(code).answer_close();
        expect(cause);
    }
    admin.expect("lapps_websockets{", 0);
}

fn handlers_are_timed_with_their_waits(io: Io) {
    let source = "app.get('/nap', function() app.sleep(0.04) return 'up' end)";
    let (server, admin) = start(Installation::empty(io).application(source));
    assert_eq!(exchange(server.dial(), "GET /nap", ""), (200, "up".into()));
    assert_eq!(exchange(server.dial(), "GET /nowhere", "").0, 404);
    admin.expect("lapps_handler_duration_seconds_count", 1);
    admin.expect(r#"lapps_handler_duration_seconds_bucket{service="site",le="0.03"}"#, 0);
    admin.expect(r#"lapps_http_responses_total{service="site",class="2xx"}"#, 1);
    admin.expect(r#"lapps_http_responses_total{service="site",class="4xx"}"#, 1);

    // The handler ahead of a burst is timed, and none of those behind it with it.
    let (server, admin) = start(Installation::new(io));
    let mut client = server.probe();
    let burst = [Frame::text("quick"), Frame::text("run:print('blocked') io.read()")];
    client.send_all(&burst);
    server.wait_for_stdout("blocked");
    let blocked = std::time::Instant::now();
    wait_until("the block to be seen", || admin.get("/api/status").1.contains("a message handler"));
    let seconds = blocked.elapsed().as_secs_f64();
    server.unblock();
    wait_until("the turn to count", || {
        admin.sum(r#"lapps_loop_lag_seconds_sum{service="probe"}"#) >= seconds
    });
    assert!(admin.sum(r#"lapps_worker_busy_seconds_total{service="probe""#) >= seconds);
    let [handlers, turns] =
        ["handler_duration", "loop_lag"].map(|it| admin.sum(&format!("lapps_{it}_seconds_sum")));
    assert!(handlers > 0.0 && turns - handlers >= seconds, "{handlers} {turns} {seconds}");
}

fn memory_and_buffers_rise_and_fall(io: Io) {
    let keeper = "kept = ('x'):rep(2^23) while not must_stop() do nap:sleep(1) end";
    let source = "kept = ('x'):rep(2^23) require 'lapps'.get('/', print)";
    let home =
        Installation::new(io).running("keeper", keeper).service("site", source, json!({"protocol": "app"}));
    let (server, admin) = start(home);
    let lua = |name: &str| admin.sum(&format!(r#"lapps_lua_memory_bytes{{service="{name}""#)) as usize;
    wait_until("what is kept to count", || lua("keeper") > 8 * MIB && lua("site") > 8 * MIB);

    let mut client = server.probe();
    client.run("kept = ('x'):rep(2^25) ws:send(handler, 2, kept)");
    wait_until("both to rise", || lua("probe") > 32 * MIB && admin.sum("lapps_buffered_bytes") > MIB as f64);
    assert_eq!(client.receive().payload.len(), 32 * MIB);
    admin.expect("lapps_buffered_bytes", 0);
    client.run("kept = nil for _ = 1, 8 do collectgarbage() end");
    wait_until("the memory to fall", || lua("probe") < 8 * MIB);
}

fn errors_are_counted_and_kept(io: Io) {
    let source = "require 'lapps'.get('/:n', function(req) error('fault ' .. req.params.n) end)";
    let home = Installation::new(io).running("loner", "error('alone')").service(
        "site",
        source,
        json!({"protocol": "app"}),
    );
    let (server, admin) = start(home);
    server.probe().run("error('old style')").expect_close(1011);
    admin.expect(r#"lapps_lua_errors_total{service="probe"}"#, 1);
    admin.expect(r#"lapps_lua_errors_total{service="loner"}"#, 1);
    for n in (0..60).chain([30, 30]) {
        assert_eq!(exchange(server.dial(), &format!("GET /site/{n}"), "").0, 500);
    }
    admin.expect(r#"lapps_lua_errors_total{service="site"}"#, 62);
    let status: Value = serde_json::from_str(&admin.get("/api/status").1).unwrap();
    let recent = status["recent_errors"].as_array().unwrap();
    assert_eq!((recent.len(), &recent[0]["count"]), (50, &json!(3)));
    assert_mentions(recent[0]["text"].as_str().unwrap(), &["site.lua:1", "fault 30", "traceback"]);
}

fn counters_outlive_a_restart(io: Io) {
    let name = r#"a "b""#;
    let (server, admin) = start(Installation::empty(io).service(name, PROBE, json!({"request_target": "/"})));
    for round in 1..=2 {
        let mut client = server.connect("/");
        client.assert_served();
        let mut restart = Process::spawn(&mut admin.command(&server.home, &["service", "restart", name]));
        client.expect_close(1012).answer_close();
        restart.expect_exit(0);
        admin.expect(r#"lapps_messages_received_total{service="a \"b\""}"#, round);
        admin.expect(r#"lapps_websockets_closed_total{service="a \"b\"",cause="shutdown"}"#, round);
        assert_eq!(admin.series(r#"lapps_websockets{service="a \"b\"""#), [0.0]);
    }
}

fn the_page_lists_every_metric(io: Io) {
    let rooms = "require 'lapps'.room('lobby', {}) require 'lapps'.get('/', print)";
    let home = Installation::new(io).over(Transport::Tls).service("site", rooms, json!({"protocol": "app"}));
    let (_server, admin) = start(home);
    let (text, page) = (admin.get("/metrics").1, page("docs/running/metrics.md"));
    let mut served =
        BTreeSet::from_iter(text.lines().filter_map(|it| it.strip_prefix("# TYPE ")?.split(' ').next()));
    // They have no series without a broker.
    served.extend(["lapps_broker_connected", "lapps_broker_backlog_bytes", "lapps_lost_publishes_total"]);
    let cells = page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    assert_eq!(BTreeSet::from_iter(cells.filter(|name| name.starts_with("lapps_"))), served);
}

fn workers_follow_the_cpus_that_may_be_used(io: Io) {
    let home = Installation::empty(io).ws(json!({"workers": null})).application(ECHO);
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.split_once("Cpus_allowed_list:").unwrap().1.trim_start();
    let first = allowed.split(|it: char| !it.is_ascii_digit()).next().unwrap();
    let mut command = home.isolated("taskset");
    command.args(["-c", first, &LAPPS, "run", "site"]).args(ADMIN);
    let server = home.launch(&mut command);
    assert_eq!(Admin::of(&server).series("lapps_connections{").len(), 1);
}
