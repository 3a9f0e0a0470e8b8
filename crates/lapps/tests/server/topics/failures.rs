//! A cluster that loses a node, its broker, or the way to it.

use super::*;

on_both_reactors!(
    a_killed_node_loses_its_users_and_its_clients_resume_elsewhere,
    a_node_that_was_cut_off_catches_up_or_closes,
    a_restarted_broker_leaves_no_silent_gap,
    a_lost_message_that_nobody_had_is_a_gap,
    a_broker_that_hangs_delays_only_those_who_need_it,
    a_full_redis_8_refuses_only_new_subscriptions,
    a_full_broker_refuses_only_messages,
    lost_scripts_and_a_demotion_cost_one_refusal,
    a_user_leaves_although_the_list_was_evicted,
);

fn a_killed_node_loses_its_users_and_its_clients_resume_elsewhere(io: Io) {
    let redis = Redis::start(&[]);
    let [mut first, second, third] = [(); 3].map(|()| node(io, &redis.url()));
    let (mut ann, mut bob, mut feed) =
        (Rpc::to(&first, "ann"), Rpc::to(&second, "bob"), Rpc::to(&third, "feed"));
    ann.subscribe("kept:a");
    feed.publish("kept:a", 1..=3);
    let position = ann.expect(1..=3);
    [&mut ann, &mut bob].into_iter().for_each(|user| drop(user.subscribe("room:a")));
    wait_until("both to be seen", || bob.present("room:a") == ["ann", "bob"]);

    first.signal(Signal::KILL);
    feed.publish("kept:a", 4..=6);
    let restarted = node(io, &redis.url());
    let mut ann = Rpc::to(&restarted, "ann");
    ann.call("_subscribe", json!(["kept:a", {"since": position}])).unwrap();
    feed.publish("kept:a", 7..=8);
    ann.expect(4..=8);
    while bob.next()["message"][0]["left"] != json!(["ann"]) {}
    assert_eq!(feed.present("room:a"), ["bob"]);
}

fn a_node_that_was_cut_off_catches_up_or_closes(io: Io) {
    let redis = Redis::start(&[]);
    redis.call(&["ACL", "SETUSER", "far", "on", ">word", "~lapps:*", "&lapps:*", "+@all"]);
    let (near, far) = (node(io, &redis.url()), node(io, &format!("redis://far:word@{}", redis.address)));
    let [mut kept, mut short, mut plain, mut quiet, mut quote, mut banned, mut room] =
        ["kept:a", "kept:short", "plain:a", "plain:quiet", "quote:a", "kept:ban", "room:a"].map(|topic| {
            let mut client = Rpc::to(&far, "ann");
            client.subscribe(topic);
            client
        });
    let (mut feed, mut leaver) = (Rpc::to(&near, "feed"), Rpc::to(&far, "leaver"));
    leaver.subscribe("room:a");
    wait_until("both to be seen", || feed.present("room:a") == ["ann", "leaver"]);

    redis.call(&["ACL", "SETUSER", "far", "off"]);
    redis.call(&["CLIENT", "KILL", "USER", "far"]);
    far.wait_for_stderr("is without its broker");
    assert_eq!(quiet.call("run", json!(["app.publish('a', 'x')"])), Err(-32603));
    assert_eq!(quiet.call("_subscribe", json!(["plain:new"])), Err(503));
    ["kept:a", "kept:short", "plain:a", "quote:a"].into_iter().for_each(|topic| feed.publish(topic, 1..=5));
    feed.run("app.disconnect('kept:ban') conn:subscribe('room:a')");
    leaver.call("_unsubscribe", json!(["room:a"])).unwrap();

    redis.call(&["ACL", "SETUSER", "far", "on"]);
    wait_for_joins(&far, 2);
    ["kept:a", "plain:quiet"].into_iter().for_each(|topic| quiet.publish(topic, 6..=6));
    kept.expect(1..=6);
    quiet.expect(6..=6);
    quote.expect(5..=5);
    [&mut short, &mut plain, &mut banned].into_iter().for_each(|it| _ = it.client.expect_close(1013));
    wait_until("one list", || {
        [&mut room, &mut feed].into_iter().all(|it| it.present("room:a") == ["ann", "feed"])
    });
}

fn a_restarted_broker_leaves_no_silent_gap(io: Io) {
    for loss in ["nothing", "the latest", "all"] {
        case(loss);
        let mut redis = Redis::start(&[]);
        let nodes = [(); 3].map(|()| node(io, &redis.url()));
        let mut clients = nodes.each_ref().map(|node| Rpc::to(node, "ann"));
        clients.iter_mut().for_each(|client| drop(client.subscribe("kept:a")));
        let mut feed = Rpc::to(&nodes[0], "feed");
        for (numbers, saves) in [(1..=2, loss != "all"), (3..=4, loss == "nothing")] {
            feed.publish("kept:a", numbers);
            saves.then(|| redis.call(&["SAVE"]));
        }
        let [position, ..] = clients.each_mut().map(|client| client.expect(1..=4));
        redis.restart();
        nodes.iter().for_each(|node| wait_for_joins(node, 2));
        feed.publish("kept:a", 5..=9);
        let resumed = Rpc::to(&nodes[1], "bob").call("_subscribe", json!(["kept:a", {"since": position}]));
        assert_eq!(resumed.err(), (loss != "nothing").then_some(410));
        for client in &mut clients {
            if loss == "nothing" { drop(client.expect(5..=9)) } else { _ = client.client.expect_close(1013) }
        }
    }
}

/// The subscriber's node sleeps through it all, and so finds the topic just as it had left it.
fn a_lost_message_that_nobody_had_is_a_gap(io: Io) {
    let mut redis = Redis::start(&["--user", "far", "on", ">word", "~*", "&*", "+@all"]);
    let (near, mut far) = (node(io, &redis.url()), node(io, &format!("redis://far:word@{}", redis.address)));
    let (mut feed, mut ann) = (Rpc::to(&near, "feed"), Rpc::to(&far, "ann"));
    ann.subscribe("kept:a");
    feed.publish("kept:a", 1..=2);
    let position = ann.expect(1..=2);
    redis.call(&["SAVE"]);
    far.signal(Signal::STOP);
    redis.call(&["CLIENT", "KILL", "USER", "far"]);
    feed.publish("kept:a", 3..=3);
    redis.restart();
    far.signal(Signal::CONT);
    ann.client.expect_close(1013);
    wait_for_joins(&near, 2);
    assert_eq!(feed.run("return #app.history('kept:a')"), 2);
    assert_eq!(Rpc::to(&far, "ann").call("_subscribe", json!(["kept:a", {"since": position}])), Err(410));
}

fn a_broker_that_hangs_delays_only_those_who_need_it(io: Io) {
    let mut redis = Redis::start(&[]);
    let server = node(io, &redis.url());
    let (mut ann, mut publisher) = (Rpc::to(&server, "ann"), server.connect("/raw"));
    ann.subscribe("kept:a");
    redis.signal(Signal::STOP);
    publisher.send(&Frame::text("conn:send('asking') conn:send(select(2, pcall(app.publish, 'a', 'x')))"));
    publisher.expect(&Frame::text("asking"));
    assert_eq!(ann.run("return 1 + 1"), 2);
    assert_mentions(&String::from_utf8(publisher.receive().payload).unwrap(), &["the broker"]);
    redis.signal(Signal::CONT);
    wait_for_joins(&server, 2);
    ann.publish("kept:a", 1..=1);
    ann.expect(1..=1);
}

fn a_full_broker_refuses_only_messages(io: Io) {
    for program in ["redis-server", "valkey-server"] {
        case(program);
        let redis = Redis::start_program(program, &["--maxmemory", "1", "--maxmemory-policy", "noeviction"]);
        let nodes = [(); 2].map(|()| node(io, &redis.url()));
        let [mut ann, mut bob] = [(0, "ann"), (1, "bob")].map(|(at, id)| Rpc::to(&nodes[at], id));
        let refusal = ann.run("return select(2, pcall(app.publish, 'kept:new', 'x'))");
        assert_mentions(refusal.as_str().unwrap(), &["the broker has refused it", "maxmemory"]);
        ann.subscribe("room:a");
        wait_until("ann to be seen", || bob.present("room:a") == ["ann"]);
        bob.subscribe("kept:new");
        redis.call(&["CONFIG", "SET", "maxmemory", "0"]);
        ann.publish("kept:new", 1..=1);
        bob.expect(1..=1);
        assert!(nodes.iter().all(|node| !node.stderr().contains("is without its broker")));
    }
}

fn a_full_redis_8_refuses_only_new_subscriptions(io: Io) {
    let redis = Redis::start_program("redis-server-8.8", &["--maxmemory-policy", "noeviction"]);
    let server = node(io, &redis.url());
    let mut ann = Rpc::to(&server, "ann");
    ann.subscribe("kept:a");
    redis.call(&["CONFIG", "SET", "maxmemory", "1"]);
    assert_eq!(ann.call("_subscribe", json!(["kept:new"])), Err(503));
    server.wait_for_stderr("does not hear the topic \"kept:new\"");
    let late = node(io, &redis.url());
    assert!(!server.stderr().contains("is without its broker"));

    redis.call(&["CLIENT", "KILL", "TYPE", "pubsub"]);
    wait_for_joins(&server, 2);
    redis.call(&["CONFIG", "SET", "maxmemory", "0"]);
    Rpc::to(&late, "feed").publish("kept:a", 1..=2);
    ann.expect(1..=2);
    ann.subscribe("kept:new");
}

fn lost_scripts_and_a_demotion_cost_one_refusal(io: Io) {
    // The password keeps the replica from following, and so from dropping its data.
    let (redis, successor) = (Redis::start(&[]), Redis::start(&["--requirepass", "unknown"]));
    let server = node(io, &redis.url());
    let mut ann = Rpc::to(&server, "ann");
    ann.subscribe("kept:a");
    let (host, port) = (successor.address.ip().to_string(), successor.address.port().to_string());
    for (joins, command) in [(2, &["SCRIPT", "FLUSH"][..]), (3, &["REPLICAOF", &host, &port])] {
        case(command);
        redis.call(command);
        let refusals = ann.run(
            "local count = 0
            for _ = 1, 20 do
              local _, why = pcall(app.publish, 'plain:a', 'x')
              count = count + (tostring(why):find('has refused') and 1 or 0)
            end
            return count",
        );
        assert!(refusals.as_u64().unwrap() <= 1, "{refusals}");
        redis.call(&["REPLICAOF", "NO", "ONE"]);
        wait_for_joins(&server, joins);
        ann.publish("kept:a", 1..=1);
        ann.expect(1..=1);
    }
}

fn a_user_leaves_although_the_list_was_evicted(io: Io) {
    let redis = Redis::start(&[]);
    let nodes = [(); 2].map(|()| node(io, &redis.url()));
    let [mut ann, mut bob] = [(0, "ann"), (1, "bob")].map(|(at, id)| Rpc::to(&nodes[at], id));
    [&mut bob, &mut ann].into_iter().for_each(|user| drop(user.subscribe("room:a")));
    wait_until("both to be seen", || bob.present("room:a") == ["ann", "bob"]);
    assert_eq!(redis.call(&["DEL", "lapps:1:presence:{site/room:a}"]), "1");
    drop(ann);
    wait_until("ann to leave", || bob.present("room:a") == ["bob"]);
}
