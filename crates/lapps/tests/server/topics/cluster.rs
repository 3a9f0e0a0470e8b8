//! Three nodes and a broker, all in good health.

use std::process::Command;

use super::*;

on_both_reactors!(
    nodes_share_order_history_presence_and_disconnects,
    a_node_hears_only_its_own_topics,
    a_long_list_of_users_is_loaded_whole,
    applications_and_databases_are_apart,
    the_broker_may_want_tls_and_a_password,
    urls_are_taken_as_redis_cli_takes_them,
    what_is_no_broker_is_named,
    a_broker_without_a_name_is_a_warning,
    the_documented_user_has_enough_rights,
    format_1_is_read_and_written,
    format_1_of_nodes_presence_and_disconnects,
    bcast_crosses_nodes_only_on_request,
);

fn nodes_share_order_history_presence_and_disconnects(io: Io) {
    for program in ["redis-server", "valkey-server"] {
        case(program);
        assert_all_is_shared(io, &Redis::start_program(program, &[]).url());
    }
}

pub fn assert_all_is_shared(io: Io, broker: &str) {
    let nodes = [(); 3].map(|()| node(io, broker));
    assert_one_order(&nodes.each_ref());

    let [mut ann, mut bob, mut tab] =
        [(0, "ann"), (1, "bob"), (2, "bob")].map(|(at, id)| Rpc::to(&nodes[at], id));
    ann.subscribe("kept:a");
    bob.publish("kept:a", 1..=5);
    let position = ann.expect(1..=2);
    tab.call("_subscribe", json!(["kept:a", {"since": position}])).unwrap();
    bob.publish("kept:a", 6..=6);
    assert_eq!(tab.expect(3..=6), ann.expect(3..=6));
    assert_eq!(bob.run("return #app.history('kept:a')"), 6);

    [&mut bob, &mut tab].into_iter().for_each(|user| drop(user.subscribe("room:a")));
    wait_until("bob to be seen", || ann.present("room:a") == ["bob"]);
    assert_eq!(ann.subscribe("room:a")["presence"].as_array().unwrap().len(), 2);
    bob.call("_unsubscribe", json!(["room:a"])).unwrap();
    bob.run("app.disconnect('kept:a', 4002, 'banned')");
    for mut user in [ann, tab] {
        while user.client.receive() != Frame::close(4002, "banned") {}
    }
    wait_until("the room to empty", || bob.present("room:a").is_empty());
}

fn a_node_hears_only_its_own_topics(io: Io) {
    let redis = Redis::start(&[]);
    let server = node(io, &redis.url());
    let mut ann = Rpc::to(&server, "ann");
    ann.subscribe("room:a");
    ann.run("app.publish('kept:b', 'x') app.history('kept:b') app.presence('room:c')");
    wait_until("one channel", || redis.call(&["PUBSUB", "CHANNELS", "*}"]) == "lapps:1:0:{site/room:a}");
    for key in redis.call(&["KEYS", "*"]).lines() {
        assert!(key.starts_with("lapps:1:") && redis.call(&["PTTL", key]) != "-1", "{key}");
    }
    drop(ann);
    wait_until("no channel", || redis.call(&["PUBSUB", "CHANNELS", "*}"]).is_empty());
}

fn a_long_list_of_users_is_loaded_whole(io: Io) {
    let redis = Redis::start(&[]);
    redis.call(&["ZADD", "lapps:1:nodes:{site/}", "99999999999999", "abc"]);
    let fill = r#"for n = 1, 1000 do redis.call('HSET', KEYS[1], 'abc ' .. n, '{"id":"' .. n .. '"}') end"#;
    redis.call(&["EVAL", fill, "1", "lapps:1:presence:{site/room:a}"]);
    let server = node(io, &redis.url());
    assert_eq!(Rpc::to(&server, "ann").present("room:a").len(), 1000);
}

fn applications_and_databases_are_apart(io: Io) {
    let redis = Redis::start(&[]);
    let nodes = [
        node(io, &redis.url()),
        node(io, &format!("{}/1", redis.url())),
        join(home_with(io, json!({"name": "other"})), &redis.url()),
    ];
    let mut clients = nodes.each_ref().map(|node| Rpc::to(node, "ann"));
    clients.iter_mut().for_each(|client| drop(client.subscribe("kept:a")));
    (1..).zip(&mut clients).for_each(|(n, client)| client.publish("kept:a", n..=n));
    for (n, client) in (1..).zip(&mut clients) {
        assert_eq!(client.run("return #app.history('kept:a')"), 1);
        client.expect(n..=n);
        client.expect_silence();
    }
}

fn the_broker_may_want_tls_and_a_password(io: Io) {
    let identity = Identity::new(EC_KEY);
    let [cert, key] = ["bundle.pem", "leaf.key"].map(|name| identity.path(name).display().to_string());
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let tls =
        ["--tls-port", &port, "--tls-cert-file", &cert, "--tls-key-file", &key, "--tls-auth-clients", "no"];
    let _redis = Redis::start(
        &[&tls[..], &["--bind", "127.0.0.1", "--port", "0", "--requirepass", "se/cret"]].concat(),
    );
    let (own, foreign) = (|name| identity.path(name), Identity::new(EC_KEY));
    for (password, root, outcome) in [
        ("se%2Fcret", own("root.pem"), "has joined"),
        ("mistaken", own("root.pem"), "is without its broker"),
        ("se%2Fcret", own("leaf.pem"), "has joined"),
        ("se%2Fcret", foreign.path("root.pem"), "sslrootcert"),
    ] {
        let url = format!("rediss://:{password}@localhost:{port}");
        let mut server = home(io).start_with(|it| it.env("LAPPS_BROKER", url).env("SSL_CERT_FILE", root));
        server.wait_for_stderr(outcome);
        let published = Rpc::to(&server, "ann").call("run", json!(["app.publish('a', 'x')"]));
        assert_eq!(published.is_ok(), outcome == "has joined");
        server.stop();
        assert!(!server.stderr().contains(password));
    }
    let home = home(io);
    let refusal =
        Process::finish(home.verb("run").args(["--broker", "http://:secret@localhost"]), 1).stderr();
    assert!(refusal.contains("redis://") && !refusal.contains("secret"), "{refusal}");
}

fn urls_are_taken_as_redis_cli_takes_them(io: Io) {
    let folder = tempfile::TempDir::new().unwrap();
    let arguments = self_signed(folder.path());
    let redis =
        Redis::start(&Vec::from_iter(arguments.iter().map(String::as_str).chain(["--requirepass", "a/b"])));
    let root = format!("sslrootcert={}", folder.path().join("cert.pem").display());
    for (login, query, outcome) in [
        ("a%2Fb@", "sslmode=no-verify", "has joined"),
        ("default:a/b@", &format!("sslmode=verify-ca&{root}"), "has joined"),
        ("a%2Fb@", "sslmode=no-verify&family=4", "are ignored: `family`"),
        ("a%2Fb@", &root, "sslmode=verify-ca"),
        ("a%2Fb@", "", "sslmode=no-verify"),
        ("", "sslmode=no-verify", "it wants a password"),
    ] {
        case((login, query));
        let url = format!("rediss://{login}{}?{query}", redis.address);
        home(io).start_with(|it| it.env("LAPPS_BROKER", url)).wait_for_stderr(outcome);
    }
}

fn what_is_no_broker_is_named(io: Io) {
    let (old, web) = (Redis::start_program("redis-server-6.2", &[]), home(io).start());
    for (url, words) in [
        (old.url(), "and a broker must be Redis 7 or later, or Valkey"),
        (format!("redis://{}", web.addresses(1)[0]), "is not Redis or Valkey; check the port"),
    ] {
        home(io).start_with(|it| it.args(["--broker", &url])).wait_for_stderr(words);
    }
}

fn a_broker_without_a_name_is_a_warning(io: Io) {
    let redis = Redis::start(&[]);
    assert_mentions(&node(io, &redis.url()).stderr(), &["no name", "`site`", "--name"]);
    assert!(!join(home_with(io, json!({"name": "site"})), &redis.url()).stderr().contains("no name"));
}

fn the_documented_user_has_enough_rights(io: Io) {
    for program in ["redis-server", "valkey-server"] {
        case(program);
        let redis = Redis::start_program(program, &[]);
        assert_eq!(redis.call(&documented_user()), "OK");
        let url = format!("redis://lapps:PASSWORD@{}/2", redis.address);
        let source = format!("{} app.task('one', function() print('leading') end)", include_str!("app.lua"));
        let mut server = join(Installation::empty(io).application(&source), &url);
        let mut ann = Rpc::to(&server, "ann");
        ann.subscribe("room:a");
        ann.publish("kept:short", 1..=5);
        assert_eq!(ann.run("app.disconnect('kept:a') return #app.history('kept:short')"), 3);
        ann.call("_unsubscribe", json!(["room:a"])).unwrap();
        server.wait_for_stdout("leading");
        drop(ann);
        server.stop();
        assert_eq!(redis.call(&["ACL", "LOG"]), "");

        // Without a password it is still that user, and not `default`, who may do anything.
        redis.call(&["ACL", "SETUSER", "lapps", "resetchannels", "nopass"]);
        let url = url.replace(":PASSWORD", "");
        let mut server = home(io).start_with(|command| command.args(["--broker", &url]));
        server.wait_for_stderr("permissions to access");
        server.stop();
        assert!(!server.stderr().contains("has joined"));
    }
}

/// What a release has stored must open in every later one.
fn format_1_is_read_and_written(io: Io) {
    let redis = Redis::start(&[]);
    let (head, history) = ("lapps:1:head:{site/kept:a}", "lapps:1:history:{site/kept:a}");
    let entries = ["m a1-8 t - two words", "m b2-9 j 1f {\"n\":1}", "m c3-10 b - \u{1}"];
    redis.call(&["HSET", head, "position", "c3-10", "base", "ff-7", "bytes", "51", "closes", "2"]);
    redis.call(&[&["RPUSH", history][..], &entries].concat());
    let server = node(io, &redis.url());
    let mut ann = Rpc::to(&server, "ann");
    let expected = json!([
        {"data": "two words", "position": "a1-8"},
        {"data": {"n": 1}, "position": "b2-9"},
        {"data": "\u{1}", "position": "c3-10", "kind": "binary"},
    ]);
    assert_eq!(ann.run("return app.history('kept:a', {since = 'ff-7'})"), expected);
    ann.publish("kept:a", 2..=2);
    let position = redis.call(&["HGET", head, "position"]);
    assert!(position.ends_with("-11"));
    assert_eq!(redis.call(&["LINDEX", history, "3"]), format!("m {position} j - {{\"n\":2}}"));

    ann.subscribe("kept:a");
    redis.call(&["PUBLISH", "lapps:1:0:{site/kept:a}", "nonsense"]);
    server.wait_for_stderr("no node has published");
    ann.expect_silence();
}

/// The test plays the node `abc`, as one of another release would during an upgrade.
fn format_1_of_nodes_presence_and_disconnects(io: Io) {
    let redis = Redis::start(&[]);
    let (nodes, presence) = ("lapps:1:nodes:{site/}", "lapps:1:presence:{site/room:a}");
    let say = |entry| redis.call(&["PUBLISH", "lapps:1:0:{site/room:a}", entry]);
    redis.call(&["ZADD", nodes, "99999999999999", "abc"]);
    redis.call(&["HSET", presence, "abc old one", r#"{"id":"old one"}"#, "dead x", r#"{"id":"x"}"#]);
    let server = node(io, &redis.url());
    let own = redis.call(&["ZRANGE", nodes, "0", "0"]);
    let mut listener = Command::new("redis-cli");
    listener.args(["-u", &redis.url(), "SUBSCRIBE", "lapps:1:0:{site/room:a}"]);
    let listener = Process::spawn(&mut listener);
    listener.wait_for_stdout("subscribe");

    let mut ann = Rpc::to(&server, "ann");
    ann.subscribe("room:a");
    assert_eq!(ann.present("room:a"), ["ann", "old one"]);
    let entry = r#"{"id":"ann","info":{"tall":true}}"#;
    listener.wait_for_stdout(&format!("\nj {own} {entry}\n"));
    assert_eq!(redis.call(&["HGET", presence, &format!("{own} ann")]), entry);
    say(r#"j abc {"id":"new","info":1}"#);
    say("l abc old one");
    wait_until("the changes", || ann.present("room:a") == ["ann", "new"]);

    say("x 1 4002 two words");
    while ann.client.receive() != Frame::close(4002, "two words") {}
    drop(ann);
    listener.wait_for_stdout(&format!("\nl {own} ann\n"));
    Rpc::to(&server, "bob").run("app.disconnect('room:a', 4003, 'once more')");
    listener.wait_for_stdout("\nx 1 4003 once more\n");
}

fn bcast_crosses_nodes_only_on_request(io: Io) {
    let redis = Redis::start(&[]);
    let nodes = [true, true, false].map(|shares| {
        Installation::new(io).ws(json!({"broker": redis.url(), "broker_bcast": shares})).start()
    });
    let mut clients = nodes.each_ref().map(Server::probe);
    clients
        .iter_mut()
        .for_each(|it| assert_eq!(it.eval("bcast:create(7) and bcast:subscribe(7, handler)"), "true"));
    wait_until("two nodes to listen", || {
        redis.call(&["PUBSUB", "NUMSUB", "lapps:1:0:{.bcast/7}"]).ends_with('2')
    });
    let [first, second, local] = &mut clients;
    for (cid, sender) in [(1, &mut *local), (2, &mut *first)] {
        sender.run(&format!("bcast:send(7, nljson.decode('{{\"cid\": {cid}, \"message\": []}}'))"));
        assert_eq!(sender.receive_document()["cid"], cid);
    }
    assert_eq!(second.receive_document()["cid"], 2);
    local.assert_served();
}
