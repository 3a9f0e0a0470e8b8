//! When rooms start and stop: idleness, alarms, reloads that go wrong, and the end of a process.

use super::*;

on_both_reactors!(
    an_idle_room_ends_or_is_unloaded,
    an_alarm_wakes_an_unloaded_room,
    an_alarm_is_replaced_cancelled_and_tried_again,
    a_start_that_fails_loses_nothing,
    a_reload_may_change_or_remove_a_kind,
    a_handler_that_outlasts_a_reload_is_taken_back,
    a_stop_saves_rooms_and_their_grace,
    a_handler_that_outlasts_a_stop_is_taken_back,
);

fn an_idle_room_ends_or_is_unloaded(io: Io) {
    alone_and_joined(io, |site| {
        let mut ann = site.client(0, "ann");
        for (kind, next) in [("brief", 1), ("sleepy", 2)] {
            assert_eq!(ann.add(kind, "a", "first"), Ok(1));
            site.wait_for(&format!("stop {kind} a idle"));
            assert_eq!(ann.add(kind, "a", "second"), Ok(next));
            assert_eq!(ann.history(kind, "a").len() as u64 % next, 0);
        }
        // A call may meet the room at any point of its stop.
        for count in 1..=40 {
            assert_eq!(ann.add("sleepy", "b", ""), Ok(count));
            ann.run(&format!("app.sleep({})", 0.046 + count as f64 / 5000.0));
        }
        ann.join("brief", "c");
        ann.run_in("brief", "d", "room:alarm('run', app.now() + 0.3, 'print([[kept]])')");
        site.wait_for("kept");
        site.wait_for("stop brief d idle");
        assert!(!site.stdout().contains("stop brief c"));
    });
}

fn an_alarm_wakes_an_unloaded_room(io: Io) {
    let sites = [Shape::OneWorker, Shape::ThreeNodes].map(|shape| Site::start(io, shape));
    for site in &sites {
        let set = "local at = app.now() + 8 room:alarm('run', at, ('assert(app.now() >= %f) print([[rang]])'):format(at - 1e-6))";
        site.client(0, "ann")
            .run(&format!("for n = 1, 600 do kinds.sleepy:get(tostring(n)):send('run', {set:?}) end"));
    }
    for site in &sites {
        wait_until("the rooms to unload", || site.stdout().matches("stop sleepy").count() >= 600);
        assert!(!site.stdout().contains("rang"));
    }
    for site in &sites {
        wait_until("the alarms", || site.stdout().matches("rang").count() == 600);
        assert!(!site.stderr().contains("error"));
    }
}

fn an_alarm_is_replaced_cancelled_and_tried_again(io: Io) {
    let site = Site::start(io, Shape::OneWorker);
    let mut ann = site.client(0, "ann");
    for kind in ["strict", "plain"] {
        let code = "room:alarm('run', 0, 'print([[replaced]])') room:alarm('run', app.now() + 0.05, 'print([[second]])')
            room:alarm('other', 0, 'print([[cancelled]])') room:alarm('other', nil)";
        ann.run_in(kind, "a", code);
        let flaky = format!("assert(app.shared:incr('{kind}') > 1, 'flaky') print('{kind} at last')");
        ann.run_in(kind, "b", &format!("room:alarm('run', 0, {flaky:?})"));
        site.wait_for(&format!("{kind} at last"));
    }
    let stdout = site.stdout();
    assert_eq!(
        ["second", "replaced", "cancelled", "at last"].map(|it| stdout.matches(it).count()),
        [2, 0, 0, 2]
    );
    site.wait_for_log("the alarm `run` of the room \"b\" of `strict`");
    site.wait_for_log("flaky");
}

fn a_start_that_fails_loses_nothing(io: Io) {
    for kind in ["strict", "plain"] {
        let mut site = Site::start(io, Shape::FourWorkers);
        let mut ann = site.client(0, "ann");
        ann.join(kind, "a");
        ann.run_in(
            kind,
            "a",
            "room.state.on_start = 'room.state.n = room.state.n + 1 assert(EDITION ~= 2)' room.state.n = 0",
        );
        site.reload_with(|code| code.replace("EDITION = 1", "EDITION = 2"));
        assert_eq!(ann.try_in(kind, "a", ""), Err(500));
        assert_eq!(ann.act(kind, "a", ""), Err(-32603));
        site.wait_for_log(&format!("`start` of the room \"a\" of `{kind}`"));
        site.reload_with(|code| code.replace("EDITION = 2", "EDITION = 3"));
        assert_eq!(ann.act(kind, "a", "return { room.state.n, #room.members }"), Ok(json!([1, 1])));
    }
}

fn a_reload_may_change_or_remove_a_kind(io: Io) {
    // No kind is durable at first, so the rooms move from memory to a file.
    let fleeting =
        APP.replace("durable = true", "durable = false").replace("durable = 0.05", "durable = false");
    let server = Installation::empty(io).application(&fleeting).start();
    assert!(!server.home.path("site/.lapps").exists());
    let mut site = Site { nodes: vec![server], broker: None, io };
    let mut ann = site.client(0, "ann");
    ann.run_in("strict", "shared", "local t = { n = 1 } room.state.a, room.state.b, t.self = t, t, t");
    site.reload();
    assert_eq!(
        ann.run_in(
            "strict",
            "shared",
            "local is = room.state.a == room.state.b.self room:destroy() return is"
        ),
        true
    );
    ann.add("strict", "a", "before").unwrap();
    ann.run("app.sleep(1.1)");
    site.reload_with(|code| code.replace("\"strict\", { durable = false", "\"strict\", { durable = true"));
    ann.add("strict", "a", "after").unwrap();

    ann.join("strict", "a");
    site.reload_with(|code| code.replace("declare(\"strict\"", "declare(\"renamed\""));
    assert_eq!(ann.next()["left"], "removed");

    // Code that forgets `durable` by mistake deletes nothing.
    site.reload_with(|code| code.replace("\"renamed\", { durable = true", "\"strict\", { idle = 0.05"));
    ann.add("strict", "a", "last").unwrap();
    site.wait_for("stop strict a idle");
    site.reload_with(|code| code.replace("\"strict\", { idle = 0.05", "\"strict\", { durable = true"));
    ann.add("strict", "a", "again").unwrap();
    site.restart(Signal::KILL);
    assert_eq!(site.client(0, "ann").history("strict", "a"), ["before", "after", "last", "again"]);
}

fn a_handler_that_outlasts_a_reload_is_taken_back(io: Io) {
    let mut site = Site::start_with(io, Shape::OneWorker, json!({"reload_timeout": 0.3}));
    let mut ann = site.client(0, "ann");
    ann.join("strict", "a");
    ann.add("strict", "a", "kept").unwrap();
    ann.run("kinds.strict:get('a'):send('run', 'room.state.count = 99 room:broadcast([[no]]) print([[waits]]) app.sleep(60)')");
    site.wait_for("waits");
    site.reload();
    assert_eq!(ann.add("strict", "a", "next"), Ok(2));
    assert_eq!([ann.next_data(), ann.next_data()], [json!({"count": 1}), json!({"count": 2})]);
}

fn a_stop_saves_rooms_and_their_grace(io: Io) {
    alone_and_joined(io, |mut site| {
        let lasting = |code: String| code.replace("{ durable = 0.05 }", "{ durable = 3600, grace = 30 }");
        site.reload_with(lasting);
        let mut ann = site.client(0, "ann");
        let id = ann.join("periodic", "a")["id"].clone();
        ann.join("strict", "a");
        ann.add("periodic", "a", "unsaved").unwrap();
        ann.run("app.spawn(function() app.sleep(0.2) kinds.strict:get('b'):send('add', 'from a job') end)");
        ann.next();
        site.nodes[0].signal(Signal::TERM);
        ann.client.expect_close(1001).answer_close();
        site.nodes[0].expect_exit(0);
        site.nodes[1..].iter_mut().for_each(Server::stop);
        assert_mentions(&site.stdout(), &["leave strict a ann closed", "stop periodic a stop"]);
        assert!(!site.stderr().contains("error"), "{}", site.stderr());
        let old = site.nodes.remove(0).home;
        site.nodes = vec![match &site.broker {
            Some(broker) => node(old, 0, &broker.url()),
            None => old.start(),
        }];
        let mut ann = site.client(0, "ann");
        assert_eq!(ann.join("periodic", "a"), json!({"id": id, "resumed": true, "count": 1}));
        assert_eq!(ann.history("strict", "b"), ["from a job"]);
    });
}

fn a_handler_that_outlasts_a_stop_is_taken_back(io: Io) {
    let mut site = Site::start_with(io, Shape::FourWorkers, json!({"shutdown_timeout": 2}));
    site.reload_with(|code| code.replace("durable = 0.05", "durable = 3600"));
    let mut ann = site.client(0, "ann");
    for kind in ["strict", "periodic"] {
        ann.add(kind, "a", "kept").unwrap();
        ann.run(&format!(
            "kinds.{kind}:get('a'):send('run', 'room.state.n = 1 print([[{kind}]]) app.sleep(60)')"
        ));
        site.wait_for(kind);
    }
    drop(ann);
    site.restart(Signal::TERM);
    let mut ann = site.client(0, "ann");
    assert_eq!(ann.run_in("strict", "a", "return room.state"), json!({"count": 1}));
    assert_eq!(ann.run_in("periodic", "a", "return room.state"), json!({"count": 1, "n": 1}));
}
