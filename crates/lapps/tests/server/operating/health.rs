//! `/healthz` and `/readyz`.

use super::*;

on_both_reactors!(
    readiness_follows_the_broker,
    it_is_alive_but_not_ready_while_it_starts,
    probes_and_reloads_work_when_clients_take_every_descriptor,
    a_stuck_application_fails_and_a_blocked_service_does_not
);

fn it_is_alive_but_not_ready_while_it_starts(io: Io) {
    let home = Installation::empty(io).service("slow", &format!("io.read()\n{PROBE}"), json!({}));
    let process = Process::spawn(home.verb("run").args(ADMIN));
    let admin = Admin::of(&process);
    assert_eq!(admin.get("/healthz"), (200, "ok\n".into()));
    assert_eq!(admin.get("/readyz"), (503, "the server is starting\n".into()));
    assert_mentions(&admin.run(&home, &["service", "stop", "slow"], 1), &["the server is starting"]);
    assert_eq!((admin.ask("OPTIONS /healthz", "").0, admin.ask("OPTIONS /readyz", "").0), (200, 503));
    process.write_stdin(b"\n");
    let server = Server::attach(process, home);
    assert_eq!(admin.get("/readyz"), (200, "ok\n".into()));
    admin.run(&server.home, &["service", "stop", "slow"], 0);
    assert_eq!(admin.get("/readyz"), (503, "no service is running\n".into()));
}

fn a_stuck_application_fails_and_a_blocked_service_does_not(io: Io) {
    let source = "local app = require 'lapps'
        app.get('/', function() return 'fine' end)
        app.ws('/rooms/:name', function(conn, data) io.open(data):read() conn:send('free') end)";
    let home = Installation::new(io).ws(json!({"handler_timeout": 0.2}));
    let home = home.service("chat", source, json!({"protocol": "app", "instances": 2}));
    Process::finish(home.isolated("mkfifo").arg("gate"), 0);
    let (server, admin) = start(home);
    let mut blocked = server.probe();
    server.block(&mut blocked);
    let mut stuck = server.connect("/chat/rooms/7");
    stuck.send(&Frame::text("gate"));

    let complaint = admin.wait_for("/healthz", 503);
    assert_mentions(&complaint, &["of `chat` has been stuck for", "in a message handler of /rooms/:name"]);
    assert_eq!(complaint.lines().count(), 1, "{complaint}");
    assert_eq!(admin.get("/readyz").0, 503);
    assert_eq!(admin.sum("lapps_worker_stuck"), 1.0);
    let status = Process::finish(&mut admin.command(&server.home, &["status"]), 1).stdout();
    assert_mentions(&status, &["not ready", "/rooms/:name"]);
    server.wait_for_stderr("/healthz fails: worker");

    std::fs::write(server.home.path("gate"), "\n").unwrap();
    stuck.expect(&Frame::text("free"));
    admin.wait_for("/healthz", 200);
    assert_eq!(admin.get("/readyz").0, 200);
    server.unblock();
    blocked.assert_served();
}

fn probes_and_reloads_work_when_clients_take_every_descriptor(io: Io) {
    let home = Installation::empty(io).application(ECHO);
    let mut command = home.run_under_ulimit("-n 256");
    let mut server = home.launch(command.args(ADMIN));
    let (admin, mut early) = (Admin::of(&server), server.connect("/echo"));
    let crowd = [(); 300].map(|()| server.dial());
    server.wait_for_stderr("new connections must wait");
    for _ in 0..50 {
        assert_eq!((admin.get("/healthz").0, admin.get("/metrics").0), (200, 200));
    }
    let source = "require('lapps').ws('/echo', function(conn) conn:send('new') end)";
    std::fs::write(server.home.path("site/app.lua"), source).unwrap();
    server.signal(Signal::HUP);
    server.wait_for_stderr("reloaded `");
    early.send(&Frame::text("")).expect(&Frame::text("new"));
    let mut last = server.dial();
    last.write(request("/echo"));
    drop(crowd);
    last.response().assert_upgraded();
}

fn readiness_follows_the_broker(io: Io) {
    let mut redis = Redis::start(&[]);
    let home = Installation::empty(io).ws(json!({"broker": redis.url()}));
    let (server, admin) = start(home.application(ECHO));
    admin.wait_for("/readyz", 200);
    admin.expect(r#"lapps_broker_connected{service="site"}"#, 1);

    redis.kill();
    assert_eq!(admin.wait_for("/readyz", 503), "`site` is not connected to the broker\n");
    assert_eq!(
        (admin.get("/healthz").0, admin.sum("lapps_broker_connected"), admin.sum("lapps_ready")),
        (200, 0.0, 0.0)
    );
    assert_mentions(&admin.get("/api/status").1, &[r#""broker":false"#]);
    server.connect("/echo").assert_served();
    redis.restart();
    admin.wait_for("/readyz", 200);
}
