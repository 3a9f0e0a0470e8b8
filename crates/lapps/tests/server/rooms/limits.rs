//! Each limit has a clear refusal, and misuse is blamed on the script's line.

use std::thread;

use super::*;

on_both_reactors!(
    what_cannot_be_kept_or_sent_is_named,
    misuse_is_named,
    each_limit_refuses,
    a_flooded_room_slows_only_its_senders
);

fn misuse_is_named(io: Io) {
    let site = Site::start(io, Shape::OneWorker);
    let mut ann = site.client(0, "ann");
    ann.run_in("strict", "a", "_G.kept = room");
    let outside = [
        ("app.room('late', {})", "works only while the application loads"),
        ("app.room('a/b', {})", "1 to 64 letters"),
        ("app.room('a', { durable = 0 })", "`durable` must be true, false, or a number"),
        ("kinds.plain.get('a')", "call it with a colon"),
        ("kinds.plain:get(7)", "the id must be 1 to 512 bytes of UTF-8, not 7"),
        ("kinds.plain:get(('\\255'):rep(50))", "UTF-8"),
        ("kinds.plain:get('a', { timeout = 0 })", "`timeout` must be"),
        ("kinds.plain:get('a'):call('missing')", "the `calls` of `plain` have no function \"missing\""),
        ("kinds.plain:get('a'):send('run', print)", "an argument cannot be sent"),
        ("table.sort({ 1, 2 }, function() kinds.plain:get('a'):call('run', '') end)", "cannot wait"),
        ("member:join('plain', 'a')", "needs what app.room has returned"),
        ("kept:broadcast('x')", "works only in the room's own handlers"),
        ("kept.store:put('k', 1)", "works only in the room's own handlers"),
    ];
    let inside = [
        ("room.broadcast('x')", "call it with a colon"),
        ("room:broadcast(7)", "must be a string or a table"),
        ("room:broadcast('\\255')", "text must be UTF-8"),
        ("room:broadcast({ print })", "cannot be encoded"),
        ("room:alarm('missing', 0)", "have no function \"missing\""),
        ("room:alarm('run', 0 / 0)", "a time as app.now() gives it"),
        ("room.store:put(1, 1)", "the key must be a string"),
        ("room.store:list('', { limit = 0 })", "`limit` must be"),
        ("app.publish('news', { print })", "cannot be encoded"),
        ("app.disconnect('news', 5)", "a close code is"),
    ];
    let errors = outside.map(|(code, text)| (ann.error_of(code), text));
    for (error, text) in
        errors.into_iter().chain(inside.map(|(code, text)| (ann.error_in("strict", "a", code), text)))
    {
        assert_mentions(&error, &["[string \"local app", text]);
    }
    let early =
        Installation::empty(io).application("app.room('a', { calls = { f = print } }):get('b'):send('f')");
    assert_mentions(&Process::finish(&mut early.verb("check"), 1).stderr(), &["at load time"]);
}

fn each_limit_refuses(io: Io) {
    let site = Site::start(io, Shape::OneWorker);
    let mut ann = site.client(0, "ann");
    let inside = [
        ("room.store:put(('k'):rep(1025), 1)", "a key may have 1024 bytes"),
        ("room.store:put('k', ('v'):rep(2 ^ 22))", "a value may have 4 MiB"),
        ("room:alarm('run', 0, ('d'):rep(2 ^ 16))", "may have 64 KiB"),
        ("room:broadcast(('m'):rep(2 ^ 24 + 1))", "may have 16 MiB"),
        ("kinds.plain:get('b'):send('run', ('a'):rep(2 ^ 24))", "over 16 MiB"),
        ("local m = ('m'):rep(2 ^ 20) while true do room:broadcast(m) end", "32 MiB already"),
        ("while true do app.publish('unheard', 'x') end", "100000 publishes"),
    ];
    for (code, text) in inside {
        assert_mentions(&ann.error_in("strict", "a", code), &[text]);
    }
    assert_eq!(ann.try_in("strict", "a", "room.state.text = ('s'):rep(2 ^ 23)"), Err(500));
    site.wait_for_log("it has over 8 MiB; keep more in room.store");

    // A room's handler does not wait for a room that is behind.
    let flood = "local other = kinds.plain:get('b') while true do other:send('run', '') end";
    assert_mentions(&ann.error_in("plain", "a", flood), &["429", "100000 requests or 64 MiB"]);
    let joins = "for n = 1, 1001 do member:join(kinds.plain, 'many' .. n) end";
    assert_mentions(&ann.error_of(joins), &["429", "in 1000 rooms already"]);
}

fn a_flooded_room_slows_only_its_senders(io: Io) {
    const COUNT: usize = 60_000;
    let site = Site::start(io, Shape::OneWorker);
    let (mut ann, mut flooder) = (site.client(0, "ann"), site.nodes[0].connect("/string/plain/slow"));
    flooder.echo(&Frame::text("joined"));
    ann.run("kinds.plain:get('slow'):send('run', 'print([[stuck]]) repeat app.sleep(0.01) until app.shared:get([[go]])')");
    site.wait_for("stuck");
    let before = site.nodes[0].memory("VmRSS");
    let (frame, mut writer) = (Frame::new(BINARY, [7; 2 * KIB]), flooder.stream().tcp.try_clone().unwrap());
    thread::scope(|scope| {
        let flood = scope.spawn(|| {
            (0..COUNT).for_each(|_| std::io::Write::write_all(&mut writer, &frame.wire()).unwrap())
        });
        (1..=200).for_each(|count| assert_eq!(ann.add("strict", "other", ""), Ok(count)));
        ann.run("app.sleep(0.5)");
        assert!(!flood.is_finished());
        assert!(site.nodes[0].memory("VmRSS") < before + 30 * MIB);
        ann.run("app.shared:set('go', true)");
        (0..COUNT).for_each(|_| _ = flooder.expect(&frame));
    });
}

fn what_cannot_be_kept_or_sent_is_named(io: Io) {
    let mut site = Site::start(io, Shape::OneWorker);
    let mut ann = site.client(0, "ann");
    ann.join("strict", "a");
    let faults = [
        ("room.state.a = { setmetatable({}, {}) }", "`room.state.a[1]` has a metatable"),
        ("room.state.host = member", "`room.state.host` has a metatable"),
        ("room.state.f = print", "`room.state.f` is a function"),
        ("room.state.up = room.state", "or contains itself"),
        ("room.state = nil", "it must be a table, not nil"),
        ("return { [7] = true }", "the result cannot be sent: a table's numeric keys"),
        ("return '\\255'", "UTF-8"),
    ];
    for (code, message) in faults {
        assert_eq!(ann.act("strict", "a", &format!("room.state.gold = 1 {code}")), Err(-32603), "{code}");
        site.nodes[0].wait_for_stderr(message);
        assert_eq!(ann.act("strict", "a", "return room.state"), Ok(json!({})), "{code}");
    }
    ann.run_in("plain", "b", "room.state.deep = { f = print }");
    ann.run_in("plain", "c", "room.state.g = print");
    site.reload();
    site.nodes[0]
        .wait_for_stderr("`room.state.deep.f` is a function, which is not plain data, and the room \"b\"");
    site.nodes[0].wait_for_stderr("`room.state.g` is a function");
}
