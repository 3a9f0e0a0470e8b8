//! The RPC methods whose names start with `_`.

use super::*;

on_both_reactors!(
    only_allow_admits_a_client,
    a_login_expires_unless_it_is_refreshed,
    subscriptions_are_listed_with_their_starts,
    subscriptions_survive_a_reload
);

fn only_allow_admits_a_client(io: Io) {
    let server = home(io).start();
    let mut ann = Rpc::to(&server, "ann");
    ann.run("conn:subscribe('private')");
    for (method, params, code) in [
        ("_subscribe", json!(["private"]), 403),
        ("_subscribe", json!(["kept:brief"]), 403),
        ("_subscribe", json!(["own:bob"]), 403),
        ("_unsubscribe", json!(["private"]), 403),
        ("_presence", json!(["private"]), 403),
        ("_presence", json!(["own:ann"]), -32602),
        ("_subscribe", json!([]), -32602),
        ("_subscribe", json!([""]), -32602),
        ("_subscribe", json!(["plain:".repeat(200)]), -32602),
        ("_subscribe", json!(["plain:a", 5]), -32602),
        ("_subscribe", json!(["plain:a", {"last": 0.5}]), -32602),
        ("_subscribe", json!(["plain:a", {"last": 1, "since": "1-1"}]), -32602),
        ("_refresh", json!([5]), -32602),
        ("_publish", json!(["plain:a"]), -32601),
    ] {
        assert_eq!(ann.call(method, params.clone()), Err(code), "{method} {params}");
    }
    ann.call("_subscribe", json!(["own:ann", null])).unwrap();
    ann.publish("own:ann", 1..=1);
    ann.call("_unsubscribe", json!(["own:ann"])).unwrap();
    ann.publish("own:ann", 9..=9);
    ann.publish("private", 2..=2);
    ann.expect(1..=2);
    ann.run("for n = 2, 10000 do conn:subscribe('plain:' .. n) end");
    assert_eq!(ann.call("_subscribe", json!(["plain:more"])), Err(429));
    assert!(!server.stderr().contains("error"), "{}", server.stderr());
}

fn a_login_expires_unless_it_is_refreshed(io: Io) {
    let server = home(io).start();
    let mut ann = Rpc::to(&server, "ann.1000");
    for (token, code) in [("-", 401), ("ann.-1", 401), ("bob", 403)] {
        assert_eq!(ann.call("_refresh", json!([token])), Err(code));
    }
    assert_eq!(ann.call("_refresh", json!(["ann"])), Ok(json!({})));
    let expires_in = ann.call("_refresh", json!(["ann.1000"])).unwrap()["expires_in"].as_f64().unwrap();
    assert!((900.0..1001.0).contains(&expires_in), "{expires_in}");
    ann.run("conn.user.exp = app.now() + 0.1");
    assert!(ann.call("_refresh", json!(["ann.0.2"])).unwrap()["exp"].is_number());
    ann.client.expect_close(4401);
}

fn subscriptions_are_listed_with_their_starts(io: Io) {
    alone_and_joined(io, |server| {
        let mut ann = Rpc::to(server, "ann");
        assert_eq!(ann.call("_subscriptions", json!([])), Ok(json!([])));
        let start = ann.run("conn:subscribe('other') return select(2, conn:subscribe('private'))");
        ann.run("conn:unsubscribe('other')");
        ann.subscribe("plain:own");
        ann.publish("private", 1..=1);
        assert_eq!(
            ann.call("_subscriptions", json!([])),
            Ok(json!([{"topic": "private", "position": start}]))
        );
        assert_eq!(Rpc::to(server, "bob").call("_subscriptions", json!([])), Ok(json!([])));
    });
}

fn subscriptions_survive_a_reload(io: Io) {
    let mut server = home(io).start();
    let mut ann = Rpc::to(&server, "ann");
    ann.subscribe("kept:a");
    ann.publish("kept:a", 1..=1);
    server.signal(Signal::HUP);
    server.wait_for_stderr("reloaded");
    ann.publish("kept:a", 2..=2);
    ann.expect(1..=2);
    assert_eq!(ann.run("return #app.history('kept:a')"), 2);
}
