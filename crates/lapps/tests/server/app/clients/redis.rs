//! `app.redis`.

use super::*;

on_both_reactors!(
    replies_and_errors,
    nothing_poisons_the_pool,
    logins_and_tls,
    a_cluster_is_one_database,
    sentinels_name_the_primary
);

const SOURCE: &str = "url = os.getenv('URL') redis = app.redis(url, { pool_size = 1 }) \
                      function call(...) return redis:call(...) end ";

fn replies_and_errors(io: Io) {
    let redis = Redis::start(&[]);
    let server =
        start(io, json!({}), &format!("{SOURCE} call('SET', 'loaded', 0.1)"), &[("URL", &redis.url())]);
    assert_eq!(redis.call(&["GET", "loaded"]), "0.1");
    server.evaluate(
        r#"same(call("SET", "a\0", "\255\r\n"), "OK") same(call("get", "a\0"), "\255\r\n")
        same(call("GET", "none"), nil) same(call("PING"), "PONG")
        same(call("MGET", "none", "loaded"), { app.null, "0.1" }) same(call("KEYS", "none"), app.array())
        same(call("INCRBY", "n", 9007199254740993LL), 9007199254740993LL) same(call("DECRBY", "m", 1e15), -1e15)
        same(call("INCRBY", "zero", math.ceil(-0.5)), 0)
        same(call("EVAL", "return {1, {ARGV[1]}}", 0, "x"), { 1, { "x" } })
        raises("WRONGTYPE Operation", call, "LPOP", "n")
        raises("ERR unknown command", call, "GET a\r\nFLUSHALL")
        call("SET", "large", ("x"):rep(2 ^ 20)) same(#call("GET", "large"), 2 ^ 20)
        local small = app.redis(url, { pool_size = 1, max_result = 1000 })
        raises("`max_result`", small.call, small, "GET", "large")
        same(small:call("PING"), "PONG")"#,
    );
    for (statement, complaint) in [
        ("redis.call('PING')", "with a colon"),
        ("redis:call('SET', 'a', nil)", "argument 3 must be a string or a number"),
        ("redis:call('SET', 'a', {})", "argument 3 must be a string or a number"),
        ("redis:call('multi')", "use EVAL"),
        ("redis:call('SUBSCRIBE', 'a')", "calls share a pool"),
        ("app.redis('redis://user:secret')", "host or port"),
        ("app.redis('localhost')", "the URL must be like"),
    ] {
        assert_mentions(&server.misuse(statement), &[complaint]);
    }
}

fn nothing_poisons_the_pool(io: Io) {
    let mut redis = Redis::start(&[]);
    let task = "app.task('t', function() call('BLPOP', 'jobs', 0) end)";
    let mut server = start(io, json!({}), &format!("{SOURCE}{task}"), &[("URL", &redis.url())]);
    let wait_for_blocked = |count: usize| {
        let line = format!("\nblocked_clients:{count}\r");
        wait_until("blocked clients", || redis.call(&["INFO", "clients"]).contains(&line));
    };
    wait_for_blocked(1);
    server.reload_with(&format!("{CHECKS}{SOURCE}"));
    wait_for_blocked(0);

    let mut waiting = server.dial();
    waiting.write(post("/eval", "return call('BLPOP', 'jobs', 0)[2]"));
    wait_for_blocked(1);
    server.evaluate("call('RPUSH', 'jobs', 'first')");
    waiting.reply().says("first");

    let hasty = "local hasty = app.redis(url, { pool_size = 1, timeout = 0.2 })";
    redis.call(&["CLIENT", "PAUSE", "60000", "WRITE"]);
    server.evaluate(&format!(
        "{hasty} repeat until select(2, pcall(hasty.call, hasty, 'INCR', 'late')):find('call: timed out after 0.2 s')"
    ));
    redis.call(&["CLIENT", "UNPAUSE"]);
    server.evaluate(&format!(
        "{hasty} local ok, reply repeat ok, reply = pcall(hasty.call, hasty, 'ECHO', 'own') until ok same(reply, 'own') \
         repeat ok, reply = pcall(hasty.call, hasty, 'BLPOP', 'jobs', 0.3) until ok same(reply, nil)"
    ));

    redis.restart();
    server.evaluate("same(call('INCR', 'n'), 1)");
    redis.kill();
    server.evaluate("raises('cannot connect', call, 'PING')");
    redis.restart();
    server.evaluate("same(call('INCR', 'n'), 1)");
}

fn logins_and_tls(io: Io) {
    let redis = Redis::start(&[]);
    let (ip, port) = (redis.address.ip(), redis.address.port());
    let (identity, tls_port) = (identity_for(ip, "sha256"), (port + 1).to_string());
    let [root, chain, key] =
        ["root.pem", "bundle.pem", "leaf.key"].map(|it| identity.path(it).display().to_string());
    let tls =
        ["tls-cert-file", &chain, "tls-key-file", &key, "tls-auth-clients", "no", "tls-port", &tls_port];
    assert_eq!(redis.call(&[&["CONFIG", "SET"], &tls[..]].concat()), "OK");
    assert_eq!(redis.call(&["ACL", "SETUSER", "ann", "on", ">hunter2/", "+@all", "~*"]), "OK");
    let source = "app.post('/', function(req) return app.redis(req.body):call('CLIENT', 'INFO') end)";
    let url = format!("rediss://ann:hunter2%2F@{ip}:{tls_port}/3");

    let mut server = start(io, json!({}), source, &[("SSL_CERT_FILE", &root)]);
    assert_mentions(&server.dial().ask(post("/", &url)).text(), &["user=ann", "db=3"]);
    assert_eq!(redis.call(&["ACL", "SETUSER", "bob", "on", "nopass", "+client"]), "OK");
    assert_mentions(&server.dial().ask(post("/", format!("redis://bob@{ip}:{port}"))).text(), &["user=bob"]);
    server.dial().ask(post("/", format!("redis://ann@{ip}:{port}"))).is(500);
    server.dial().ask(post("/", format!("redis://ann:hunter2@{ip}:{port}"))).is(500);
    server.wait_for_stderr("WRONGPASS");
    assert_mentions(
        &server.dial().ask(post("/", format!("redis://ann:hunter2/@{ip}:{port}"))).text(),
        &["user=ann"],
    );
    assert_keeps_secret(&mut server, "hunter2");

    let distrustful = serve(io, source);
    distrustful.dial().ask(post("/", &url)).is(500);
    distrustful.wait_for_stderr("sslmode=no-verify");
}

fn a_cluster_is_one_database(io: Io) {
    let mut shards = Shards::start("redis-server", true);
    let server = start(io, json!({}), SOURCE, &[("URL", &shards.url())]);
    server.evaluate(
        r#"digest = call("SCRIPT", "LOAD", "return redis.call('INCR', KEYS[1])")
        for n = 1, 100 do same(call("EVALSHA", digest, 1, "k" .. n), 1) same(call("GET", "k" .. n), "1") end
        same(call("DBSIZE"), 100) same(#call("KEYS", "k*"), 100)
        local cursor, count = "0", 0
        repeat
          local reply = call("SCAN", cursor, "COUNT", 7)
          cursor, count = reply[1], count + #reply[2]
        until cursor == "0"
        same(count, 100)
        call("RPUSH", "jobs", "a") same(call("BLPOP", "jobs", 1), { "jobs", "a" })
        raises("CROSSSLOT", call, "MGET", "k1", "k2")"#,
    );
    let (from, mut counting) = (shards.place("n"), server.dial());
    counting.write(post(
        "/eval",
        "for n = 1, 500 do same(call('INCR', '{site/n}'), n) app.sleep(0.001) end return 'all'",
    ));
    shards.move_slot(shards.slot("n"), from, (from + 1) % 3);
    counting.reply().says("all");

    shards.0[0].kill();
    server.evaluate("for n = 1, 100 do while not pcall(call, 'SET', 'k' .. n, 2) do app.sleep(0.1) end end");
}

fn sentinels_name_the_primary(io: Io) {
    let mut watched = Watched::start(&[]);
    let server = start(io, json!({}), SOURCE, &[("URL", &watched.url())]);
    server.evaluate("call('SET', 'a', 'first')");
    watched.servers[0].kill();
    server.evaluate("while not pcall(call, 'SET', 'a', 'second') do app.sleep(0.1) end");
    assert_eq!(watched.servers[1].call(&["-n", "2", "GET", "a"]), "second");
}
