//! A node that has more to load than the broker lets wait for it.

use super::*;

on_both_reactors!(
    a_node_catches_up_on_more_than_may_wait_for_it,
    large_users_are_announced_and_loaded_in_small_steps,
    what_cannot_be_loaded_is_refused_in_words,
);

fn a_node_catches_up_on_more_than_may_wait_for_it(io: Io) {
    let redis = Redis::start(&["--client-output-buffer-limit", "pubsub", "2mb", "0", "0"]);
    redis.call(&["ACL", "SETUSER", "far", "on", ">word", "~lapps:*", "&lapps:*", "+@all"]);
    let (near, far) = (node(io, &redis.url()), node(io, &format!("redis://far:word@{}", redis.address)));
    let topics = Vec::from_iter((0..8).map(|n| format!("kept:{n}")));
    let mut feed = Rpc::to(&near, "feed");
    let mut clients = Vec::from_iter(topics.iter().map(|topic| {
        feed.run(&format!("app.publish('{topic}', ('x'):rep(600000))"));
        let mut client = Rpc::to(&far, "ann");
        client.subscribe(topic);
        client
    }));
    redis.call(&["ACL", "SETUSER", "far", "off"]);
    redis.call(&["CLIENT", "KILL", "USER", "far"]);
    topics.iter().for_each(|topic| feed.publish(topic, 1..=2));
    redis.call(&["ACL", "SETUSER", "far", "on"]);
    // These race with the snapshots.
    topics.iter().for_each(|topic| feed.publish(topic, 3..=50));
    for client in &mut clients {
        client.expect(1..=50);
        client.expect_silence();
    }
    wait_for_joins(&far, 2);
}

fn large_users_are_announced_and_loaded_in_small_steps(io: Io) {
    let mut redis = Redis::start(&["--client-output-buffer-limit", "pubsub", "2mb", "0", "0"]);
    let server = node(io, &redis.url());
    let mut ann = Rpc::to(&server, "ann");
    // Twenty users of 16 KB are in each of fifty rooms.
    let mut crowd = Vec::from_iter((0..20).map(|n| {
        let mut client = server.connect("/raw");
        client.send(&Frame::text(&format!(
            "conn.user = {{id = '{n}', info = ('x'):rep(16000)}}
            for room = 1, 50 do conn:subscribe('room:' .. room) end conn:send('in')"
        )));
        client
    }));
    crowd.iter_mut().for_each(|client| while client.receive() != Frame::text("in") {});
    let count =
        "local count = 0 for room = 1, 50 do count = count + #app.presence('room:' .. room) end return count";
    redis.call(&["CLIENT", "KILL", "TYPE", "pubsub"]);
    wait_for_joins(&server, 2);
    ann.publish("room:50", 1..=1);
    let other = node(io, &redis.url());
    wait_until("all users", || Rpc::to(&other, "bob").run(count) == 1000);
    assert_eq!(server.stderr().matches("has joined").count(), 2);

    // A broker that has lost them must be told of them all.
    redis.restart();
    [(&server, 3), (&other, 2)].into_iter().for_each(|(node, joins)| wait_for_joins(node, joins));
    wait_until("all users again", || Rpc::to(&other, "bob").run(count) == 1000);
    assert_eq!(server.stderr().matches("has joined").count(), 3);
}

fn what_cannot_be_loaded_is_refused_in_words(io: Io) {
    let redis = Redis::start(&["--client-output-buffer-limit", "pubsub", "2mb", "0", "0"]);
    redis.call(&["ZADD", "lapps:1:nodes:{site/}", "99999999999999", "abc"]);
    let fill = r#"for n = 1, 4200 do
      redis.call('HSET', KEYS[1], 'abc ' .. n, '{"id":"' .. n .. '","info":"' .. ('x'):rep(16000) .. '"}')
    end"#;
    redis.call(&["EVAL", fill, "1", "lapps:1:presence:{site/room:a}"]);
    let server = node(io, &redis.url());
    let mut ann = Rpc::to(&server, "ann");
    ann.run("app.publish('kept:a', ('x'):rep(12e6))");
    let mut refusal = |call: &str| ann.run(&format!("return select(2, pcall({call}))")).to_string();
    assert_mentions(&refusal("app.presence, 'room:a'"), &["list of users has over 64 MiB"]);
    wait_until("a refusal in words", || {
        refusal("app.history, 'kept:a'").contains("client-output-buffer-limit")
    });
    let joins = server.stderr().matches("has joined").count();
    assert_mentions(&refusal("app.history, 'kept:a'"), &["client-output-buffer-limit"]);
    ann.publish("kept:b", 1..=1);
    assert_eq!(server.stderr().matches("has joined").count(), joins);
}
