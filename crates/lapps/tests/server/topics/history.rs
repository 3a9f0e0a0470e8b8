use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::*;

on_both_reactors!(
    last_and_since_recall_what_is_kept,
    a_second_subscription_hides_no_gap,
    a_latest_topic_resumes_with_its_newest_message,
    kept_and_live_messages_join_without_a_seam,
    a_position_from_before_a_restart_is_a_gap,
    an_idle_history_expires,
    a_million_short_lived_topics_leave_memory_flat,
);

fn last_and_since_recall_what_is_kept(io: Io) {
    alone_and_joined(io, |server| {
        let mut first = Rpc::to(server, "ann");
        let start = first.subscribe("kept:short")["position"].clone();
        first.publish("kept:short", 1..=5);
        let (second, newest) = (first.expect(1..=2), first.expect(3..=5));
        for (options, kept) in
            [(json!({"last": 2}), 4..=5), (json!({"last": 9}), 3..=5), (json!({"since": second}), 3..=5)]
        {
            let mut late = Rpc::to(server, "bob");
            assert_eq!(
                late.call("_subscribe", json!(["kept:short", options])),
                Ok(json!({"position": newest}))
            );
            late.expect(kept);
            late.call("_subscribe", json!(["kept:short", options])).unwrap();
            late.expect_silence();
        }
        let mut late = Rpc::to(server, "bob");
        for position in [start, json!("nonsense"), json!("")] {
            assert_eq!(late.call("_subscribe", json!(["kept:short", {"since": position}])), Err(410));
            let code = format!("return {{conn:subscribe('kept:short', {{since = {position}}})}}");
            assert_eq!(late.run(&code), json!([false, "gap"]));
        }
        assert_eq!(
            late.run("return app.history('kept:short', {last = 1})"),
            json!([{"data": {"n": 5}, "position": newest}])
        );
        assert_eq!(late.run(&format!("return #app.history('kept:short', {{since = {second}}})")), 3);
        assert_eq!(
            late.run("return {app.history('kept:none'), app.history('a', {since = '1-1'})}"),
            json!([[], false, "gap"])
        );
        late.publish("kept:short", 6..=6);
        late.expect_silence();
        assert_eq!(late.run("return #app.history('kept:short')"), 3);
    });
}

/// As when `open` subscribes a client that then resumes the same topic.
fn a_second_subscription_hides_no_gap(io: Io) {
    alone_and_joined(io, |server| {
        let mut first = Rpc::to(server, "ann");
        let since = json!(["kept:a", {"since": first.subscribe("kept:a")["position"]}]);
        first.publish("kept:a", 1..=2);
        let [mut prompt, mut late] = [(); 2].map(|()| Rpc::to(server, "ann"));
        for rpc in [&mut prompt, &mut late] {
            rpc.run("conn:subscribe('kept:a')");
        }
        assert_eq!(prompt.call("_subscribe", json!(["kept:a", {"since": "1-2"}])), Err(410));
        for _ in 0..2 {
            prompt.call("_subscribe", since.clone()).unwrap();
        }
        first.publish("kept:a", 3..=3);
        prompt.expect(1..=3);
        assert_eq!(late.call("_subscribe", since), Err(410));
        first.publish("kept:a", 4..=4);
        late.expect(3..=4);
    });
}

fn a_latest_topic_resumes_with_its_newest_message(io: Io) {
    alone_and_joined(io, |server| {
        let mut first = Rpc::to(server, "ann");
        let start = first.subscribe("quote:a")["position"].clone();
        let lost = json!(["quote:a", {"since": "1-7"}]);
        assert_eq!(Rpc::to(server, "bob").call("_subscribe", lost.clone()), Err(410), "nothing is kept");
        first.publish("quote:a", 1..=3);
        for params in [json!(["quote:a", {"since": start}]), lost] {
            for code in ["", "conn:subscribe('quote:a')", "conn:subscribe('quote:a', {last = 1})"] {
                let mut late = Rpc::to(server, "bob");
                late.run(code);
                late.call("_subscribe", params.clone()).expect(code);
                late.expect(3..=3);
                late.expect_silence();
            }
        }
        let mut late = Rpc::to(server, "bob");
        assert_eq!(late.run(&format!("return (conn:subscribe('quote:a', {{since = {start}}}))")), true);
        late.expect(3..=3);
    });
}

fn kept_and_live_messages_join_without_a_seam(io: Io) {
    alone_and_joined(io, |server| {
        let is_done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut feed = Rpc::to(server, "feed");
                let batches = (0..5000).take_while(|_| !is_done.load(Relaxed));
                batches.for_each(|batch| feed.publish("kept:a", batch * 10 + 1..=batch * 10 + 10));
            });
            for _ in 0..20 {
                let mut late = Rpc::to(server, "bob");
                late.call("_subscribe", json!(["kept:a", {"last": 5}])).unwrap();
                let first = late.next()["message"][0]["n"].as_u64().unwrap() as u32;
                late.expect(first + 1..=first + 15);
            }
            is_done.store(true, Relaxed);
        });
    });
}

fn a_position_from_before_a_restart_is_a_gap(io: Io) {
    let positions = [(); 2].map(|()| {
        let server = home(io).start();
        let mut rpc = Rpc::to(&server, "ann");
        rpc.publish("kept:a", 1..=2);
        (rpc.run("return app.history('kept:a')[1].position"), rpc, server)
    });
    let [(old, ..), (new, mut rpc, _server)] = positions;
    assert_eq!(rpc.call("_subscribe", json!(["kept:a", {"since": old}])), Err(410));
    rpc.call("_subscribe", json!(["kept:a", {"since": new}])).unwrap();
    rpc.expect(2..=2);
}

fn an_idle_history_expires(io: Io) {
    alone_and_joined(io, |server| {
        let mut rpc = Rpc::to(server, "ann");
        let code = "conn:subscribe('kept:brief') app.publish('kept:brief', 'x') app.sleep(0.3)
            local count = #app.history('kept:brief') conn:unsubscribe('kept:brief')
            app.sleep(0.5) -- A read at this moment would pass for a subscriber, and keep the history for longer.
            return count";
        assert_eq!(rpc.run(code), 1);
        wait_until("the history to expire", || rpc.run("return #app.history('kept:brief')") == 0);
    });
}

fn a_million_short_lived_topics_leave_memory_flat(io: Io) {
    let server = home_with(io, json!({"max_history": 4 * MIB, "handler_timeout": 0})).start();
    let mut rpc = Rpc::to(&server, "ann");
    let memories = Vec::from_iter((0..10).map(|round| {
        rpc.run(&format!(
            "for n = {round}e5, {round}e5 + 1e5 - 1 do
              if n % 4 == 0 then
                conn:subscribe('room:' .. n) conn:unsubscribe('room:' .. n)
              else
                app.publish('kept:' .. n, 'x')
              end
            end"
        ));
        server.memory("VmRSS")
    }));
    assert!(memories[9] < memories[1] + 16 * MIB, "{memories:?}");
    assert_mentions(&server.stderr(), &["max_history"]);
}
