//! Publishing with `wait = false`.

use super::*;

on_both_reactors!(order_holds_and_a_stop_loses_nothing, a_failure_is_logged_and_a_backlog_makes_it_wait);

fn order_holds_and_a_stop_loses_nothing(io: Io) {
    let burst =
        "for n = 1, 5000 do app.publish(n % 7 < 5 and 'kept:a' or 'plain:a', {n = n}, {wait = n == 99}) end";
    alone_and_joined(io, |server| {
        let mut ann = Rpc::to(server, "ann");
        ["kept:a", "plain:a"].into_iter().for_each(|topic| drop(ann.subscribe(topic)));
        ann.run(burst);
        ann.expect(1..=5000);
        assert_eq!(ann.run("return #app.history('kept:a')"), 1000);
    });

    let redis = Redis::start(&[]);
    let [mut leaving, staying] = [(); 2].map(|()| node(io, &redis.url()));
    let mut ann = Rpc::to(&staying, "ann");
    ["kept:a", "plain:a"].into_iter().for_each(|topic| drop(ann.subscribe(topic)));
    Rpc::to(&leaving, "feed").run(burst);
    leaving.stop();
    ann.expect(1..=5000);
}

fn a_failure_is_logged_and_a_backlog_makes_it_wait(io: Io) {
    let mut redis = Redis::start(&[]);
    let server = node(io, &redis.url());
    let (mut ann, mut raw) = (Rpc::to(&server, "ann"), server.connect("/raw"));
    redis.signal(Signal::STOP);
    raw.send(&Frame::text(
        "for n = 1, 100 do app.publish('a', ('x'):rep(2 ^ 20), {wait = false}) app.shared:set('sent', n) end
        conn:send('done')",
    ));
    wait_until("the first to go without waiting", || {
        ann.run("return app.shared:get('sent')").as_u64() >= Some(8)
    });
    assert!(ann.run("app.sleep(0.1) return app.shared:get('sent')").as_u64() < Some(20));
    redis.kill();
    raw.expect(&Frame::text("done"));
    server.wait_for_stderr("with `wait = false` have failed");
    let misuse = ann.run("return select(2, pcall(app.publish, 'a', ('x'):rep(2 ^ 24 + 1), {wait = false}))");
    assert_mentions(misuse.as_str().unwrap(), &["16 MiB"]);
}
