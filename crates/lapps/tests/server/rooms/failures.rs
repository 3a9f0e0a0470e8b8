//! Rooms whose node stops, dies or stalls, and whose store fails.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use super::*;

on_both_reactors!(
    a_stop_hands_rooms_over_without_a_gap,
    members_are_told_of_a_crash,
    a_stalled_owner_neither_writes_nor_answers,
    calls_are_applied_once_through_kills_stalls_and_a_lost_broker,
    calls_are_applied_once_through_kills_of_one_process,
    a_full_store_refuses_and_recovers,
);

/// What each token's call has answered, for a few rooms.
type Answers = BTreeMap<(String, String), Result<u64, i64>>;

const ROOMS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

fn add_until(is_over: &AtomicBool, mut client: Rpc, name: &str, kind: &str) -> Answers {
    let ids = ROOMS.into_iter().cycle().enumerate().take_while(|_| !is_over.load(Relaxed));
    let add = |(number, id): (usize, &str)| {
        let token = format!("{name}-{number}");
        let options =
            if number % 3 == 0 { json!({"timeout": 2, "key": token}) } else { json!({"timeout": 2}) };
        let answer = client.call("call", json!([kind, id, options, "add", token]));
        thread::sleep(Duration::from_millis(if answer.is_ok() { 1 } else { 20 }));
        ((id.into(), token), answer.map(|count| count.as_u64().unwrap()))
    };
    ids.map(add).collect()
}

/// An acknowledged call is in its place, a refused one is nowhere, and none is there twice.
fn assert_applied_once(client: &mut Rpc, kind: &str, answers: &Answers) {
    for id in ROOMS {
        let history = client.history(kind, id);
        let places = BTreeMap::from_iter(history.iter().zip(1..));
        assert_eq!(places.len(), history.len(), "a call has run twice in {id}");
        for ((_, token), answer) in answers.iter().filter(|it| it.0.0 == id) {
            match answer {
                Ok(count) => assert_eq!(places.get(token), Some(count), "{token}"),
                Err(503) => assert_eq!(places.get(token), None, "{token}"),
                Err(code) => assert_eq!(*code, 504),
            }
        }
    }
}

fn wait_for_all_rooms(client: &mut Rpc) {
    ROOMS.iter().for_each(|id| wait_until("the room to answer", || client.try_in("strict", id, "").is_ok()));
}

fn a_stop_hands_rooms_over_without_a_gap(io: Io) {
    for kind in ["plain", "strict"] {
        let mut site = Site::start(io, Shape::ThreeNodes);
        let mut watcher = site.client(0, "ann");
        ROOMS.iter().for_each(|id| drop(watcher.join(kind, id)));
        let timed = watcher.room_on(kind, 2);
        watcher.run_in(kind, &timed, "room:alarm('run', app.now() + 2, 'print([[rang]], EDITION)')");
        let (clients, is_over) =
            (["bob", "cat"].map(|name| (site.client(0, name), name)), &AtomicBool::new(false));
        let answers = thread::scope(|scope| {
            let adders =
                clients.map(|(client, name)| scope.spawn(move || add_until(is_over, client, name, kind)));
            for node in site.nodes[1..].iter_mut().rev() {
                thread::sleep(Duration::from_millis(200));
                node.stop();
            }
            site.wait_for("rang\t1");
            is_over.store(true, Relaxed);
            Answers::from_iter(adders.into_iter().flat_map(|it| it.join().unwrap()))
        });
        assert!(answers.values().all(Result::is_ok), "{:?}", answers.iter().find(|it| it.1.is_err()));
        assert_applied_once(&mut watcher, kind, &answers);
        let mut seen = BTreeMap::new();
        for news in answers.iter().map(|_| watcher.next()) {
            let count = seen.entry(news["id"].to_string()).or_insert(0);
            *count += 1;
            assert_eq!(news["message"][0]["count"], *count);
        }
        assert!(!site.stdout().contains("leave"));
    }
}

fn members_are_told_of_a_crash(io: Io) {
    let mut site = Site::start(io, Shape::ThreeNodes);
    let (mut ann, mut doomed) = (site.client(0, "ann"), site.client(2, "dan"));
    let (lost, kept) = (ann.room_on("strict", 2), ann.room_on("strict", 1));
    ann.add("strict", &lost, "kept").unwrap();
    let mut raw = site.nodes[1].connect(&format!("/string/strict/{lost}"));
    raw.echo(&Frame::text("joined"));
    ann.join("strict", &lost);
    doomed.join("strict", &kept);
    site.nodes[2].signal(Signal::KILL);

    // It waits for the next owner, as it is safe to repeat.
    let keyed = json!(["strict", lost, {"key": "k"}, "run", "return room.state.count"]);
    assert_eq!(ann.call("call", keyed), Ok(json!(2)));
    assert_eq!(ann.next(), json!({"cid": -5, "room": "strict", "id": lost, "left": "gap"}));
    raw.expect(&Frame::close(1013, "messages were missed"));
    assert_eq!(ann.join("strict", &lost)["resumed"], false);
    site.wait_for(&format!("leave strict {kept} dan closed"));
}

fn a_stalled_owner_neither_writes_nor_answers(io: Io) {
    let mut site = Site::start(io, Shape::ThreeNodes);
    let (mut ann, mut writer, mut reader) =
        (site.client(0, "ann"), site.client(2, "bob"), site.client(2, "cat"));
    let ids = ["strict", "plain"].map(|kind| ann.room_on(kind, 2));
    writer.join("strict", &ids[0]);
    let slow = |code: &str| format!("print('waits') app.sleep(1) {code}");
    let request = |kind, id, code| json!({"lapps": 1, "method": "call", "params": [kind, id, {"timeout": 60}, "run", code]});
    writer.client.send(&cbor(&request(
        "strict",
        &ids[0],
        slow("room.state.count = 99 room:broadcast('stale')"),
    )));
    reader.client.send(&cbor(&request("plain", &ids[1], slow("return 'stale'"))));
    wait_until("both handlers", || site.stdout().matches("waits").count() == 2);
    site.nodes[2].signal(Signal::STOP);
    wait_until("a new owner", || {
        ann.call("call", json!(["strict", ids[0], {"key": "k"}, "add", "new"])) == Ok(json!(1))
    });
    wait_until("a new owner", || ann.try_in("plain", &ids[1], "").is_ok());
    site.nodes[2].signal(Signal::CONT);

    assert_eq!(reader.next()["error"]["code"], 504);
    let mut told =
        [writer.next(), writer.next()].map(|it| json!([it["left"], it["error"]["code"]]).to_string());
    told.sort();
    assert_eq!(told, [r#"["gap",null]"#, "[null,504]"]);
    wait_until("the node to be back", || writer.try_in("strict", &ids[0], "").is_ok());
    assert_eq!(writer.history("strict", &ids[0]), ["new"]);
}

fn calls_are_applied_once_through_kills_stalls_and_a_lost_broker(io: Io) {
    let mut broker = Redis::start(&["--appendonly", "yes", "--appendfsync", "always"]);
    let mut site = Site { nodes: Site::cluster(io, &broker.url(), json!({})), broker: None, io };
    let (mut ann, is_over) = (site.client(0, "ann"), &AtomicBool::new(false));
    let clients =
        [(0, "bob"), (0, "cat"), (1, "dan"), (1, "eve")].map(|(node, name)| (site.client(node, name), name));
    let answers = thread::scope(|scope| {
        let adders =
            clients.map(|(client, name)| scope.spawn(move || add_until(is_over, client, name, "strict")));
        let mut recover = || {
            wait_for_all_rooms(&mut ann);
            thread::sleep(Duration::from_millis(300));
        };
        recover();
        site.nodes[2].signal(Signal::KILL);
        recover();
        site.nodes[1].signal(Signal::STOP);
        recover();
        site.nodes[1].signal(Signal::CONT);
        recover();
        broker.call(&["CLIENT", "KILL", "TYPE", "pubsub"]);
        recover();
        broker.kill();
        broker.restart();
        recover();
        is_over.store(true, Relaxed);
        Answers::from_iter(adders.into_iter().flat_map(|it| it.join().unwrap()))
    });
    assert!(answers.values().filter(|it| it.is_ok()).count() > 100 && answers.values().any(Result::is_err));
    assert_applied_once(&mut ann, "strict", &answers);
}

fn calls_are_applied_once_through_kills_of_one_process(io: Io) {
    let (mut site, mut answers) = (Site::start(io, Shape::FourWorkers), Answers::new());
    for round in 0..5 {
        let mut clients = ROOMS.map(|id| (site.client(0, "ann"), id));
        for (client, id) in &mut clients {
            let add = |n| {
                cbor(
                    &json!({"lapps": 1, "method": "call", "params": ["strict", id, {}, "add", format!("{round}-{n}")]}),
                )
            };
            client.client.send_all(&Vec::from_iter((0..60).map(add)));
        }
        // The rest of the calls are under way at the kill.
        for (client, id) in &mut clients {
            let answer = |n| {
                ((id.to_string(), format!("{round}-{n}")), Ok(client.next()["result"][0].as_u64().unwrap()))
            };
            answers.extend((0..5 + round).map(answer));
        }
        site.restart(Signal::KILL);
    }
    assert_applied_once(&mut site.client(0, "ann"), "strict", &answers);
}

fn a_full_store_refuses_and_recovers(io: Io) {
    let (alone, broker) = (home(io, json!({})), Redis::start(&["--maxmemory", "8mb"]));
    // Past this size a write fails, as on a full disk.
    let mut command = alone.in_shell("trap '' XFSZ && ulimit -S -f 8000", &alone.verb("run"));
    for server in [alone.launch(&mut command), node(home(io, json!({})), 0, &broker.url())] {
        let (mut ann, mut bob, mut answers) = (Rpc::to(&server, "ann"), Rpc::to(&server, "bob"), Vec::new());
        bob.join("strict", "a");
        while answers.last().is_none_or(Result::is_ok) {
            answers.push(ann.add("strict", "a", &"x".repeat(200 * KIB)));
        }
        assert!(matches!(answers.pop(), Some(Err(503 | 504))));
        (1..=answers.len()).for_each(|count| assert_eq!(bob.next_data()["count"], count));
        assert_eq!(bob.next()["left"], "gap");
        server.wait_for_stderr("the store of the rooms of `site` fails");

        broker.call(&[
            "CONFIG",
            "SET",
            "maxmemory",
            if server.stderr().contains("cluster") { "0" } else { "8mb" },
        ]);
        let (pid, unlimited) = (
            rustix::process::Pid::from_raw(server.pid() as i32),
            rustix::process::getrlimit(rustix::process::Resource::Fsize),
        );
        rustix::process::prlimit(pid, rustix::process::Resource::Fsize, unlimited).unwrap();
        assert_eq!(ann.add("strict", "a", "again"), Ok(answers.len() as u64 + 1));
    }
}
