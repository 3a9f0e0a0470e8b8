//! `app.user`, and `conn:set_presence`.

use super::*;

on_both_reactors!(
    a_user_is_reached_on_every_node_from_the_upgrade_on,
    an_addressable_route_needs_its_broker_and_survives_a_reload,
    the_newest_info_reaches_everyone,
);

fn addressed(server: &Server, user: &str) -> Rpc {
    Rpc { client: server.connect(&format!("/addressed/rpc?access_token={user}")), news: Default::default() }
}

fn a_user_is_reached_on_every_node_from_the_upgrade_on(io: Io) {
    let redis = Redis::start(&[]);
    let (alone, nodes) = (home(io).start(), [(); 2].map(|()| node(io, &redis.url())));
    for (here, there) in [(&alone, &alone), (&nodes[0], &nodes[1])] {
        let (mut admin, mut unaddressed, mut bob) =
            (Rpc::to(here, "admin"), Rpc::to(there, "ann"), addressed(there, "bob"));
        let (mut ann, mut raw) = (addressed(there, "ann"), there.connect("/addressed/raw?access_token=ann"));
        admin.run(r#"app.user("ann"):send({n = 1}) app.user("ann"):send("\255", "binary")"#);
        raw.expect(&Frame::text(r#"{"n":1}"#)).expect(&Frame::new(BINARY, b"\xff"));
        assert_eq!(ann.next(), json!({"cid": -3, "message": [{"n": 1}]}));
        assert_eq!(ann.next(), json!({"cid": -3, "message": ["/w=="], "kind": "binary"}));

        // Neither a client nor a script can name the topic behind it.
        assert_eq!(ann.call("_subscriptions", json!([])), Ok(json!([])));
        assert_eq!(ann.call("_unsubscribe", json!(["\0user:ann"])), Err(403));
        assert_eq!(bob.run(r#"return (pcall(conn.subscribe, conn, "\0user:ann"))"#), false);

        let mut slow = addressed(there, "slow");
        admin.run("app.user('ann'):close(4003, 'banned') app.user('slow'):close(4003, 'banned')");
        for client in [&mut ann.client, &mut raw, &mut slow.client] {
            client.expect(&Frame::close(4003, "banned"));
        }
        [&mut unaddressed, &mut bob].into_iter().for_each(Rpc::expect_silence);
    }
}

fn an_addressable_route_needs_its_broker_and_survives_a_reload(io: Io) {
    let mut redis = Redis::start(&[]);
    let mut server = node(io, &redis.url());
    let mut ann = addressed(&server, "ann");
    ann.run("old = true conn.user = {id = 'bob'}");
    server.signal(Signal::HUP);
    wait_until("the new code", || ann.run("return old") != true);
    ann.run("app.user('bob'):send('never') app.user('ann'):send('once')");
    assert_eq!(ann.take(1).0, ["once"]);
    ann.expect_silence();

    redis.kill();
    server.wait_for_stderr("is without its broker");
    server.dial().write(request("/addressed/raw?access_token=bob")).expect_refusal(503);
}

fn the_newest_info_reaches_everyone(io: Io) {
    let redis = Redis::start(&[]);
    let (alone, nodes) = (home(io).start(), [(); 2].map(|()| node(io, &redis.url())));
    for (here, there) in [(&alone, &alone), (&nodes[0], &nodes[1])] {
        let (mut ann, mut bob) = (Rpc::to(here, "ann"), Rpc::to(there, "bob"));
        assert_eq!(ann.run("return conn:set_presence('room:a', 1)"), false);
        [&mut bob, &mut ann].into_iter().for_each(|user| drop(user.subscribe("room:a")));
        ann.run("for x = 1, 1000 do assert(conn:set_presence('room:a', {x = x})) end");
        let newest = json!({"id": "ann", "info": {"x": 1000}});
        let changes =
            (0..).find(|_| bob.next()["message"][0]["joined"].as_array().unwrap().contains(&newest));
        assert!(changes < Some(100), "{changes:?}");
        assert_eq!(bob.call("_presence", json!(["room:a"])).unwrap()[0], newest);
        let refusal = ann.run("return select(2, pcall(conn.set_presence, conn, 'room:a', ('x'):rep(17000)))");
        assert_mentions(refusal.as_str().unwrap(), &["16 KiB"]);
    }

    // A node that reads the list later finds one `info` in the entries of both others.
    let mut tabs = nodes.each_ref().map(|node| Rpc::to(node, "eve"));
    tabs.iter_mut().for_each(|tab| drop(tab.subscribe("room:b")));
    tabs[1].run("conn:set_presence('room:b', 'new')");
    wait_until("both entries", || {
        redis.call(&["HVALS", "lapps:1:presence:{site/room:b}"]).matches("new").count() == 2
    });
}
