//! A broker that is a cluster, or that sentinels watch.

use super::cluster::assert_all_is_shared;
use super::traffic::{Tally, under_traffic};
use super::*;

on_both_reactors!(
    three_shards_serve_as_one_broker,
    a_handler_keeps_its_order_across_shards,
    slots_move_under_traffic,
    a_shard_fails_over_and_costs_only_its_own_topics,
    a_primary_that_is_replaced_alive_leaves_no_silent_gap,
    a_cluster_grows_from_one_shard,
    sentinels_name_the_primary_and_then_its_successor,
    sentinels_may_want_tls,
);

fn three_shards_serve_as_one_broker(io: Io) {
    for program in ["redis-server", "valkey-server"] {
        case(program);
        let shards = Shards::start(program, false);
        assert_all_is_shared(io, &shards.url());

        shards.0.iter().for_each(|server| assert_eq!(server.call(&documented_user()), "OK"));
        let source = format!("{} app.task('one', function() print('leading') end)", include_str!("app.lua"));
        let url = format!("redis://lapps:PASSWORD@{},{}", private_address(1), shards.0[2].address);
        let mut server = join(Installation::empty(io).application(&source), &url);
        let mut ann = Rpc::to(&server, "ann");
        for (topic, shard) in shards.topics("room:").iter().zip(&shards.0) {
            ann.subscribe(topic);
            assert_mentions(&shard.call(&["PUBSUB", "SHARDCHANNELS"]), &[&format!("{{site/{topic}}}")]);
        }
        let mut bob = Rpc::to(&server, "bob");
        bob.subscribe("plain:a}{b");
        bob.publish("plain:a}{b", 1..=1);
        bob.expect(1..=1);
        server.wait_for_stdout("leading");
        drop((ann, bob));
        server.stop();
        shards.0.iter().for_each(|server| assert_eq!(server.call(&["ACL", "LOG"]), ""));
    }
}

/// The subscriber's node is stopped meanwhile, and then finds each shard's messages on another connection.
fn a_handler_keeps_its_order_across_shards(io: Io) {
    let shards = Shards::start("redis-server", false);
    let [near, mut far] = [(); 2].map(|()| node(io, &shards.url()));
    let (topics, mut feed, mut ann) = (shards.topics("plain:"), Rpc::to(&near, "feed"), Rpc::to(&far, "ann"));
    topics[..2].iter().for_each(|topic| drop(ann.subscribe(topic)));
    let [a, b, unheard] = &topics;
    far.signal(Signal::STOP);
    feed.run(&format!(
        "for n = 1, 30 do app.publish(n % 3 == 0 and '{a}' or '{b}', {{n = n}}) app.publish('{unheard}', '') end"
    ));
    far.signal(Signal::CONT);
    ann.expect(1..=30);
}

fn slots_move_under_traffic(io: Io) {
    for program in ["redis-server", "valkey-server"] {
        case(program);
        let shards = Shards::start(program, false);
        let (nodes, mut topics) =
            ([(); 2].map(|()| node(io, &shards.url())), shards.topics("kept:").to_vec());
        let (mut bob, mut hasty) = (Rpc::to(&nodes[0], "bob"), Rpc::to(&nodes[1], "hasty"));
        bob.subscribe("room:a");
        hasty.subscribe("kept:hasty");
        topics.push("plain:a".into());
        let tallies = under_traffic(&nodes, &topics, |traffic| {
            Rpc::to(&nodes[0], "feed").run(
                "app.spawn(function() for n = 1, 900 do
                  app.publish('kept:hasty', {n = n}, {wait = false})
                  if n % 3 == 0 then app.sleep(0.005) end
                end end)",
            );
            for round in 0..2 {
                for topic in ["kept:hasty", "room:a", ""].into_iter().chain(topics.iter().map(String::as_str))
                {
                    let from = shards.place(topic) + round;
                    shards.move_slot(shards.slot(topic), from % 3, (from + 1) % 3);
                }
                traffic.flows(0..topics.len());
            }
        });
        assert_eq!(tallies[..3], <[Tally; 3]>::default(), "a history makes up for the move");
        assert_eq!(tallies[3].refusals, 0);
        hasty.expect(1..=900);
        assert_eq!(hasty.present("room:a"), ["bob"]);
        assert!(nodes.iter().all(|node| !node.stderr().contains("is without")));
    }
}

fn a_shard_fails_over_and_costs_only_its_own_topics(io: Io) {
    let mut shards = Shards::start("redis-server", true);
    let (nodes, topics) = ([(); 2].map(|()| node(io, &shards.url())), shards.topics("kept:"));
    // The one with the leases.
    let lost = shards.place("");
    let room = &shards.topics("room:")[(lost + 1) % 3];
    let mut bob = Rpc::to(&nodes[0], "bob");
    bob.subscribe(room);
    let tallies = under_traffic(&nodes, &topics, |traffic| {
        shards.0[lost + 3].call(&["CONFIG", "SET", "cluster-replica-no-failover", "yes"]);
        shards.0[lost].kill();
        nodes.iter().for_each(|node| node.wait_for_stderr("is without a shard"));
        traffic.flows((0..3).filter(|&place| place != lost));
        let mut ann = Rpc::to(&nodes[1], "ann");
        assert_eq!(ann.present(room), ["bob"]);
        assert_eq!(ann.call("run", json!([format!("app.history('{}')", topics[lost])])), Err(-32603));
        shards.0[lost + 3].call(&["CONFIG", "SET", "cluster-replica-no-failover", "no"]);
    });
    for (place, tally) in tallies.iter().enumerate() {
        assert_eq!(*tally == Tally::default(), place != lost, "{tally:?}");
    }
    assert_eq!(Rpc::to(&nodes[1], "ann").present(room), ["bob"]);
}

/// The replica is cut off from its primary first, so the messages that follow are sure to be lost.
fn a_primary_that_is_replaced_alive_leaves_no_silent_gap(io: Io) {
    let shards = Shards::start("redis-server", true);
    let (server, topic) = (node(io, &shards.url()), &shards.topics("kept:")[0]);
    let (mut feed, [primary, replica]) = (Rpc::to(&server, "feed"), [&shards.0[0], &shards.0[3]]);
    feed.publish(topic, 1..=1);
    let position = feed.run(&format!("return app.history('{topic}')[1].position"));
    wait_until("the replica to have it", || replica.call(&["DBSIZE"]) == primary.call(&["DBSIZE"]));
    primary.call(&["ACL", "SETUSER", "default", "-psync", "-sync"]);
    primary.call(&["CLIENT", "KILL", "TYPE", "replica"]);
    feed.publish(topic, 2..=2);
    feed.run(&format!(
        "app.spawn(function() while true do pcall(app.publish, '{topic}', '') app.sleep(0.01) end end)"
    ));
    assert_eq!(replica.call(&["CLUSTER", "FAILOVER", "TAKEOVER"]), "OK");
    wait_until("a gap", || {
        Rpc::to(&server, "ann").try_call("_subscribe", json!([topic, {"since": position}])) == Some(Err(410))
    });
    assert_eq!(feed.run(&format!("return app.history('{topic}')[1].data.n")), 1, "and not for its age");
}

/// With one shard the channels are the plain ones, which nodes of the first release hear too.
fn a_cluster_grows_from_one_shard(io: Io) {
    let shards = Shards(vec![Shards::server("redis-server"), Shards::server("redis-server")]);
    shards.0[0].call(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
    shards.meet();
    let (nodes, topics) = ([(); 2].map(|()| node(io, &shards.url())), ["kept:a", "kept:b"].map(String::from));
    let tallies = under_traffic(&nodes, &topics, |_| {
        assert_mentions(&shards.0[0].call(&["PUBSUB", "CHANNELS"]), &["{site/kept:a}"]);
        shards.move_slot(shards.slot("kept:a"), 0, 1);
        wait_until("sharded channels", || shards.0[1].call(&["PUBSUB", "SHARDCHANNELS"]).contains("kept:a"));
    });
    assert!(tallies.iter().all(|tally| tally.gaps == 0), "{tallies:?}");
}

fn sentinels_name_the_primary_and_then_its_successor(io: Io) {
    let mut watched = Watched::start(&[]);
    assert_all_is_shared(io, &watched.url());
    let (nodes, topics) =
        ([(); 2].map(|()| node(io, &watched.url())), ["kept:a", "plain:a"].map(String::from));
    let tallies = under_traffic(&nodes, &topics, |_| {
        watched.servers[0].kill();
        nodes.iter().for_each(|node| wait_for_joins(node, 2));
    });
    assert!(tallies.iter().all(|tally| tally.refusals > 0), "{tallies:?}");
    assert_eq!(watched.servers[1].call(&["-n", "2", "EXISTS", "lapps:1:head:{site/kept:a}"]), "1");

    let sentinel = watched.sentinels[0].address;
    for (url, words) in [
        (format!("redis://{sentinel}"), "it is a sentinel"),
        (format!("redis+sentinel://{sentinel}/other"), "knows no primary named `other`"),
    ] {
        home(io).start_with(|command| command.args(["--broker", &url])).wait_for_stderr(words);
    }
}

fn sentinels_may_want_tls(io: Io) {
    let folder = tempfile::TempDir::new().unwrap();
    let arguments = self_signed(folder.path());
    let watched = Watched::start(&Vec::from_iter(arguments.iter().map(String::as_str)));
    let root = folder.path().join("cert.pem");
    let url = format!(
        "{}?sslmode=verify-ca&sslrootcert={}",
        watched.url().replace("redis+", "rediss+"),
        root.display()
    );
    let server = node(io, &url);
    let mut ann = Rpc::to(&server, "ann");
    ann.subscribe("kept:a");
    ann.publish("kept:a", 1..=2);
    ann.expect(1..=2);
    assert_eq!(
        ann.run(&format!("return app.redis('{url}'):call('EXISTS', 'lapps:1:head:{{site/kept:a}}')")),
        1
    );
}
