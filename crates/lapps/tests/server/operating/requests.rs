//! What the operator learns of requests: the access log, metrics by route, and profiles.

use super::*;
use crate::app::harness::{Site, Speaker, get, head, home};

on_both_reactors!(
    the_access_log_has_each_request_and_no_secret,
    metrics_follow_the_patterns_of_routes,
    a_profile_names_the_busy_line,
    one_address_has_a_limit_of_its_own,
);

const APP: &str = "app.get('/users/:id', function(req) return req.params.id ~= '0' and req.id or nil end)
    app.get('/late', function() gate('late') end)
    app.ws('/echo', echo)";

fn the_access_log_has_each_request_and_no_secret(io: Io) {
    let server = home(io, json!({}), APP).start_with(|it| it.args(["--access-log", "--log-level=error"]));
    let id = server.dial().ask(head("GET /users/7?token=sesame", "Cookie: a=sesame\r\n")).text();
    server.wait_for_stderr(&format!(" ms {id}\n"));
    server.visit("/no%0Ane").is(404);
    let _socket = server.connect("/echo");
    let mut leaving = server.dial();
    leaving.write(get("/late"));
    server.wait_at_gate("late");
    leaving.reset();
    for line in ["127.0.0.1 GET /users/7 200 ", "GET /no%0Ane 404 ", "GET /echo 101 ", "GET /late 499 "] {
        server.wait_for_stderr(line);
    }
    assert!(!server.stderr().contains("sesame"));

    let (site, address) =
        (home(io, json!({"access_log": true, "log_format": "json"}), APP), private_address(1));
    let server = Process::spawn(site.verb("run").arg(format!("--listen={address}")));
    server.wait_for_stderr("listening on");
    let id = Client::dial(address).ask(get("/users/7")).text();
    server.wait_for_stderr(&id);
    let entry: Value = serde_json::from_str(server.stderr().lines().last().unwrap()).unwrap();
    assert_eq!(json!([entry["id"], entry["path"], entry["status"]]), json!([id, "/users/7", 200]));
}

fn metrics_follow_the_patterns_of_routes(io: Io) {
    let (mut server, admin) = start(home(io, json!({"workers": {"workers": 2}}), APP));
    (0..5).for_each(|id| drop(server.visit(&format!("/users/{id}"))));
    server.reload_with(APP);
    server.visit("/users/9").is(200);
    let labels = r#"service="site",method="GET",route="/users/:id""#;
    admin.expect(&format!(r#"lapps_route_responses_total{{{labels},class="2xx"}}"#), 5);
    admin.expect(&format!(r#"lapps_route_responses_total{{{labels},class="4xx"}}"#), 1);
    admin.expect(&format!("lapps_route_duration_seconds_count{{{labels}}}"), 6);
}

fn a_profile_names_the_busy_line(io: Io) {
    let source = "local function spin()
          local sum = 0 for i = 1, 3e6 do sum = sum + math.sin(i) end return sum end
        app.task('busy', function() while true do spin() app.sleep(0.001) end end) app.ws('/echo', echo)";
    let (server, admin) = start(home(io, json!({}), source));
    let mut client = server.connect("/echo");
    let stacks = admin.run(&server.home, &["profile", "--seconds=1"], 0);
    let busiest = stacks.lines().max_by_key(|it| it.rsplit_once(' ').unwrap().1.parse::<u32>().unwrap());
    assert_mentions(busiest.unwrap(), &["app.lua:3);spin (", "app.lua:2) "]);
    client.assert_served();
    assert_mentions(&admin.run(&server.home, &["profile", "--seconds=301"], 1), &["300 seconds"]);
}

fn one_address_has_a_limit_of_its_own(io: Io) {
    let settings = json!({"max_connections_per_address": 2, "trusted_proxy": "127.0.0.3"});
    let server = home(io, settings, APP).start();
    let from = |last| Client::dial_from(Some([127, 0, 0, last].into()), server.address);
    let (first, _second) = (from(2).upgrade("/echo"), from(2).upgrade("/echo"));
    from(2).ask(get("/users/1")).is(503);
    server.wait_for_stderr("refused 127.0.0.2, which has 2 connections already");
    let _others = [1, 3, 3, 3].map(|last| from(last).upgrade("/echo"));
    drop(first);
    wait_until("a place", || from(2).ask(get("/users/1")).status == 200);
}
