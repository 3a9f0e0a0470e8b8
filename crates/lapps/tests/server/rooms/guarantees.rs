//! The five guarantees of docs/reference/rooms.md. `failures` has what becomes of them when a process dies.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use super::*;

on_both_reactors!(
    each_id_has_one_owner_and_rooms_spread,
    handlers_run_one_at_a_time_across_waits,
    a_cycle_of_calls_raises,
    a_handler_that_fails_changes_nothing_and_sends_nothing,
    what_is_acknowledged_outlives_a_kill,
    a_call_that_has_timed_out_never_starts,
    reloads_keep_state_members_and_alarms_under_traffic,
);

fn each_id_has_one_owner_and_rooms_spread(io: Io) {
    for (shape, workers) in [(Shape::OneWorker, 1), (Shape::FourWorkers, 4), (Shape::ThreeNodes, 6)] {
        case(shape);
        let site = Site::start(io, shape);
        let ask = |mut client: Rpc| {
            Vec::from_iter(
                (0..100)
                    .map(|id| client.run_in("strict", &id.to_string(), "return WORKER .. ' ' .. room.epoch")),
            )
        };
        let clients = (0..6).map(|number| site.client(number, "ann"));
        let answers = thread::scope(|scope| {
            let askers = Vec::from_iter(clients.map(|client| scope.spawn(|| ask(client))));
            Vec::from_iter(askers.into_iter().map(|it| it.join().unwrap()))
        });
        assert!(answers.iter().all(|it| *it == answers[0]));
        let owners = BTreeSet::from_iter(answers[0].iter().map(|it| it.as_str().unwrap().split(' ').next()));
        assert_eq!(owners.len(), workers);
        assert_eq!(site.stdout().matches("start strict").count(), 100);
    }
}

fn handlers_run_one_at_a_time_across_waits(io: Io) {
    in_each_shape(io, |site| {
        let slow = "local n = room.state.n or 0 app.sleep(0.001) room.state.n = n + 1";
        thread::scope(|scope| {
            for mut client in (0..6).map(|number| site.client(number, "ann")) {
                scope.spawn(move || (0..20).for_each(|_| drop(client.run_in("plain", "a", slow))));
            }
        });
        let mut ann = site.client(0, "ann");
        assert_eq!(ann.run_in("plain", "a", "return room.state.n"), 120);

        // More sends than a room takes without slowing their sender.
        ann.run("local room = kinds.strict:get('b') for n = 1, 2000 do room:send('add', tostring(n)) end");
        assert_eq!(ann.history("strict", "b"), Vec::from_iter((1..=2000).map(|n| n.to_string())));

        let reports = "app.spawn(function() app.sleep(0.01) kinds.strict:get(room.id):send('run', 'print([[back]])') end)";
        ann.run_in("strict", "b", reports);
        site.wait_for("back");
    });
}

fn a_cycle_of_calls_raises(io: Io) {
    in_each_shape(io, |site| {
        let mut ann = site.client(0, "ann");
        assert_mentions(
            &ann.error_in("plain", "a", "kinds.plain:get('a'):call('run', '')"),
            &["a cycle of calls"],
        );
        let back =
            "return select(2, pcall(function() kinds.plain:get('a'):call('run', 'print([[ran]])') end))";
        let there = format!("return kinds.strict:get('b'):call('run', {back:?})");
        assert_mentions(ann.run_in("plain", "a", &there).as_str().unwrap(), &["a cycle of calls"]);

        // Three rooms that each begin by themselves, and then call the next.
        let outcomes = thread::scope(|scope| {
            let ask = |number: usize| {
                let next = (number + 1) % 3;
                let code = format!("app.sleep(0.5) kinds.plain:get('ring{next}'):call('run', '')");
                site.client(number, "ann").error_in("plain", &format!("ring{number}"), &code)
            };
            [0, 1, 2].map(|number| scope.spawn(move || ask(number))).map(|it| it.join().unwrap())
        });
        assert!(outcomes.iter().all(|it| it == "nil" || it.contains("a cycle of calls")), "{outcomes:?}");
        assert!(outcomes.iter().any(|it| it != "nil"));

        // A long wait alone is no cycle.
        assert_eq!(
            ann.run_in("plain", "a", "return kinds.plain:get('c'):call('run', 'app.sleep(0.2) return 1')"),
            1
        );
        assert!(!site.stdout().contains("ran"));
    });
}

fn a_handler_that_fails_changes_nothing_and_sends_nothing(io: Io) {
    let changes = "room.state.n = 2 room.state.list[1] = 'x' member.state.n = 2
        room.store:put('k', 2) room.store:put('new', 2) room.store:delete('old')
        room:alarm('run', 0, 'print([[alarm]])') room:alarm('other', nil)
        room:broadcast('broadcast') member:send('send') app.publish('news', { 'publish' })
        kinds.plain:get('b'):send('run', 'print([[sent]])') app.spawn(print, 'spawned')";
    let look = "return { room.state, member.state, room.store:list(), room._alarm_at }";
    in_each_shape(io, |site| {
        let mut ann = site.client(1, "ann");
        ann.join("strict", "a");
        ann.call("_subscribe", json!(["news"])).unwrap();
        let prepare = "room.state = { n = 1, list = app.array() } member.state.n = 1
            room.store:put('k', 1) room.store:put('old', 1) room:alarm('other', 2 ^ 32, '')";
        ann.act("strict", "a", prepare).unwrap();
        let before = ann.act("strict", "a", look);
        let endings = [
            ("member:close() room:destroy() app.sleep(0.01) app.fail(409, 'no')", 409),
            ("error('broken')", -32603),
            ("return nil, 'a reason'", -32603),
            ("return print", -32603),
            ("room.state.f = print", -32603),
        ];
        for (ending, code) in endings {
            case(ending);
            assert_eq!(ann.act("strict", "a", &format!("{changes} {ending}")), Err(code));
            assert_eq!(ann.act("strict", "a", look), before);
        }
        ann.run_in("plain", "b", "");
        ann.expect_silence();
        assert!(["alarm", "sent", "spawned"].iter().all(|word| !site.stdout().contains(word)));
        assert_mentions(
            &site.stderr(),
            &["the method `run` of the room \"a\" of `strict`", "room.state cannot be saved"],
        );

        ann.act("strict", "a", changes).unwrap();
        let mut news = [(); 3].map(|()| ann.next_data());
        news.sort_by_key(Value::is_array);
        assert_eq!(news, [json!("broadcast"), json!("send"), json!(["publish"])]);
        ["alarm", "sent", "spawned"].into_iter().for_each(|line| site.wait_for(line));
    });
}

fn what_is_acknowledged_outlives_a_kill(io: Io) {
    in_each_shape(io, |mut site| {
        let mut clients = Vec::from_iter((0..3).map(|number| site.client(number, "ann")));
        let tokens = Vec::from_iter((0..30).map(|number| number.to_string()));
        for (number, token) in tokens.iter().enumerate() {
            assert_eq!(clients[number % 3].add("strict", "a", token), Ok(number as u64 + 1));
        }
        let epoch = clients[0].run_in(
            "strict",
            "a",
            "room:alarm('run', app.now() + 1, 'print([[rang]])') return room.epoch",
        );
        clients[0].add("plain", "a", "lost").unwrap();
        site.restart(Signal::KILL);
        site.wait_for("rang");
        let mut ann = site.client(0, "ann");
        assert_eq!(ann.history("strict", "a"), tokens);
        assert!(ann.run_in("strict", "a", "return room.epoch").as_u64() > epoch.as_u64());
        assert_eq!(ann.history("plain", "a"), [""; 0]);
    });
}

fn a_call_that_has_timed_out_never_starts(io: Io) {
    in_each_shape(io, |site| {
        for number in 0..3 {
            let (mut ann, id) = (site.client(number, "ann"), format!("room{number}"));
            ann.run(&format!("kinds.strict:get('{id}'):send('run', 'print([[busy {id}]]) app.sleep(0.5)')"));
            site.wait_for(&format!("busy {id}"));
            assert_eq!(ann.call("call", json!(["strict", id, {"timeout": 0.05}, "add", "late"])), Err(504));
            assert_eq!(ann.add("strict", &id, "next"), Ok(1));
        }
    });
}

fn reloads_keep_state_members_and_alarms_under_traffic(io: Io) {
    for kind in ["strict", "periodic", "plain"] {
        case(kind);
        in_each_shape(io, |mut site| {
            let mut watchers = [0, 1, 2].map(|number| site.client(number, "ann"));
            let ids = watchers.each_mut().map(|watcher| watcher.join(kind, "a")["id"].clone());
            watchers[0].act(kind, "a", "member.state.mark = 7 room:alarm('run', 2 ^ 32, '')").unwrap();
            let (clients, is_over) =
                ([0, 1, 2].map(|number| site.client(number, "bob")), &AtomicBool::new(false));
            let counts = thread::scope(|scope| {
                let add = |mut client: Rpc| {
                    Vec::from_iter(
                        (0..)
                            .take_while(|_| !is_over.load(Relaxed))
                            .map(|_| client.add(kind, "a", "").unwrap()),
                    )
                };
                let adders = clients.map(|client| scope.spawn(move || add(client)));
                (1..5).for_each(|n| {
                    site.reload_with(|it| {
                        it.replace(&format!("EDITION = {n}"), &format!("EDITION = {}", n + 1))
                    })
                });
                is_over.store(true, Relaxed);
                adders.map(|it| it.join().unwrap())
            });
            let mut all = counts.concat();
            all.sort();
            assert!(all.iter().copied().eq(1..=all.len() as u64));
            for watcher in &mut watchers {
                all.iter().for_each(|count| assert_eq!(watcher.next_data()["count"], *count));
            }
            let look = "return { EDITION, member.id, member.state.mark, #room.members, room._alarm_at }";
            assert_eq!(watchers[0].act(kind, "a", look), Ok(json!([5, ids[0], 7, 3, 1u64 << 32])));
            assert_eq!(watchers[0].history(kind, "a").len(), all.len());
            assert_mentions(&site.stdout(), &[&format!("stop {kind} a reload")]);
            assert!(!site.stdout().contains("leave"));
        });
    }
}
