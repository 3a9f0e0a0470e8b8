//! `lapps data export` and `lapps data import`.

use super::*;
use crate::topics::documented_user;

on_both_reactors!(
    rooms_move_to_each_kind_of_broker_and_back,
    a_busy_room_is_exported_as_of_one_commit,
    rooms_that_exist_are_kept_unless_replaced,
    a_stalled_owner_is_fenced,
);

const BACKUP: &[u8] = include_bytes!("../fixtures/rooms-1/export.rooms");

/// A window of 3,000 entries, which each step moves on by one. The last entry agrees with the state.
const FILL: &str = "for n = 1, 3000 do room.store:put(('%08d'):format(n), ('x'):rep(2000)) end
    room.state.step = 0 room.store:put('last', 0)";
const STEP: &str = "local step = room.state.step + 1 room.state.step = step room.store:put('last', step)
    room.store:delete(('%08d'):format(step)) room.store:put(('%08d'):format(step + 3000), ('x'):rep(2000))
    local ahead = ('%08d'):format(step + 2000) room.store:put(ahead, ahead)";
const CHECK: &str = "local step, entries = room.state.step, room.store:list('', { limit = 10000 })
    assert(#entries == 3001 and entries[3001].value == step)
    for n = 1, 3000 do
      local key = ('%08d'):format(step + n)
      assert(entries[n].key == key and entries[n].value == (n <= 2000 and step + n > 2000 and key or ('x'):rep(2000)))
    end
    return step";

/// Gives the file, which is in the folder of `home`.
#[track_caller]
fn export(home: &Installation, flags: &str) -> Vec<u8> {
    data(home, &format!("export site backup {flags}"), 0);
    fs::read(home.path("backup")).unwrap()
}

fn restored(io: Io, backup: &[u8]) -> Server {
    let site = home(io, json!({})).file("backup", backup);
    data(&site, "import site backup", 0);
    site.start()
}

fn rooms_move_to_each_kind_of_broker_and_back(io: Io) {
    let first = home(io, json!({})).start();
    let mut ann = Rpc::to(&first, "ann");
    ann.run("for n = 1, 600 do kinds.strict:get('{' .. n .. '}'):call('add', tostring(n)) end");
    ann.run_in("strict", "large", FILL);
    ann.run_in("plain", "a", "room.state.count = 1");
    ann.join("strict", "{7}");
    let epoch = ann.run_in("strict", "{7}", "return room.epoch").as_u64().unwrap();
    assert_mentions(&data(&first.home, "export site backup", 0), &["rooms: 601, entries: 3601"]);
    let backup = fs::read(first.home.path("backup")).unwrap();

    let (shards, watched, guarded) =
        (Shards::start("valkey-server", false), Watched::start(&[]), Redis::start(&[]));
    guarded.call(&documented_user());
    for url in [shards.url(), watched.url(), guarded.url().replace("//", "//lapps:PASSWORD@")] {
        case(&url);
        // SCAN must not take the name for a pattern.
        let site = home(io, json!({"name": "s[i]te*"})).file("backup", &backup);
        let report = data(&site, &format!("import site backup --broker {url}"), 0);
        assert!(report.contains("rooms: 601, entries: 3601") && !report.contains("PASSWORD"), "{report}");
        let server = node(site, 0, &url);
        let mut bob = Rpc::to(&server, "bob");
        assert_eq!(bob.add("strict", "{7}", "at the broker"), Ok(2));
        assert_eq!(bob.run_in("strict", "{7}", &format!("return room.epoch > {epoch} and #room.members")), 0);
        assert_eq!(bob.run_in("plain", "a", "return room.state.count"), Value::Null);
        let report = data(&server.home, &format!("export site backup --broker {url}"), 0);
        assert_mentions(&report, &["rooms: 601, entries: 3602"]);

        let last = restored(io, &fs::read(server.home.path("backup")).unwrap());
        let mut eve = Rpc::to(&last, "eve");
        assert_eq!(eve.history("strict", "{7}"), ["7", "at the broker"]);
        assert_eq!(eve.run_in("strict", "large", CHECK), 0);
    }
    for kind in ["kept", "queue", "new-*"] {
        assert_eq!(guarded.call(&["KEYS", &format!("lapps:rooms:{kind}:*")]), "");
    }
    assert_eq!(guarded.call(&["TTL", &guarded.call(&["KEYS", "lapps:rooms:values:*large"])]), "-1");
}

fn a_busy_room_is_exported_as_of_one_commit(io: Io) {
    let broker = Redis::start(&[]);
    for flags in [String::new(), format!("--broker={}", broker.url())] {
        case(&flags);
        let server = home(io, json!({})).start_with(|it| it.args(flags.split_whitespace()));
        let mut ann = Rpc::to(&server, "ann");
        ann.run_in("strict", "a", FILL);
        ann.run(&format!(
            "app.spawn(function() for _ = 1, 1e5 do kinds.strict:get('a'):call('run', [[{STEP}]]) end end)"
        ));
        let mut steps = Vec::new();
        for _ in 0..3 {
            // Two at once must not take each other's place.
            let mut command = server.home.command();
            let mut other = Process::spawn(
                command.args(["data", "export", "site", "other"]).args(flags.split_whitespace()),
            );
            let backup = export(&server.home, &flags);
            other.expect_exit(0);
            for backup in [fs::read(server.home.path("other")).unwrap(), backup] {
                steps.push(Rpc::to(&restored(io, &backup), "bob").run_in("strict", "a", CHECK).as_u64());
            }
        }
        assert!(steps[0] < steps[5], "the room was busy: {steps:?}");
    }
}

fn rooms_that_exist_are_kept_unless_replaced(io: Io) {
    let broker = Redis::start(&[]);
    let joined = format!("--broker={}", broker.url());
    for (flags, obstacle) in [("", "another process is using"), (&*joined, "is awake on a running node")] {
        case(flags);
        let start = |site: Installation| site.start_with(|it| it.args(flags.split_whitespace()));
        let import = |site: &Installation, mode: &str, code| {
            data(site, &format!("import site backup {flags} {mode}"), code)
        };
        let mut server = start(home(io, json!({})));
        let mut ann = Rpc::to(&server, "ann");
        assert_eq!([ann.add("strict", "a", "old"), ann.add("strict", "b", "old")], [Ok(1), Ok(1)]);
        export(&server.home, flags);
        ann.run_in("strict", "a", "room:destroy()");
        assert_eq!(ann.add("strict", "b", "new"), Ok(2));
        assert_mentions(&import(&server.home, "--replace", 1), &[obstacle, "nothing was imported"]);
        drop(ann);
        server.stop();

        assert_mentions(
            &import(&server.home, "", 1),
            &[r#""b" of `strict` exists already"#, "nothing was imported"],
        );
        assert_mentions(&import(&server.home, "--skip-existing", 0), &["rooms: 1, entries: 1, skipped: 1"]);
        let mut server = start(server.home);
        let mut ann = Rpc::to(&server, "ann");
        assert_eq!(ann.history("strict", "a"), ["old"]);
        assert_eq!(ann.history("strict", "b"), ["old", "new"]);
        let epoch = ann.run_in("strict", "b", "return room.epoch").as_u64();
        drop(ann);
        server.stop();

        assert_mentions(&import(&server.home, "--replace", 0), &["rooms: 2, entries: 2"]);
        let server = start(server.home);
        let mut ann = Rpc::to(&server, "ann");
        assert_eq!(ann.history("strict", "b"), ["old"]);
        assert!(ann.run_in("strict", "b", "return room.epoch").as_u64() > epoch);
    }
}

fn a_stalled_owner_is_fenced(io: Io) {
    let broker = Redis::start(&[]);
    let (mut server, flag) =
        (node(home(io, json!({})), 0, &broker.url()), format!("--broker={}", broker.url()));
    let mut ann = Rpc::to(&server, "ann");
    assert_eq!(ann.add("strict", "a", "old"), Ok(1));
    export(&server.home, &flag);
    assert_eq!(ann.add("strict", "a", "undone"), Ok(2));
    server.signal(Signal::STOP);
    wait_until("the lease to end", || {
        let mut command = server.home.command();
        Process::spawn(command.args(["data", "import", "site", "backup", "--replace", &flag]))
            .wait(PATIENCE)
            .success()
    });
    server.signal(Signal::CONT);
    server.wait_for_stderr("has another owner now");
    assert_eq!(Rpc::to(&server, "ann").history("strict", "a"), ["old"]);
}

#[test]
fn an_export_misses_no_room_while_slots_move() {
    let (site, shards) =
        (home(Io::Epoll, json!({})).file("backup", BACKUP), Shards::start("valkey-server", false));
    let flag = format!("--broker={}", shards.url());
    data(&site, &format!("import site backup {flag}"), 0);
    // The bucket of one of the two rooms.
    let (slot, first, before) = (shards.slot("50"), shards.place("50"), export(&site, &flag));
    std::thread::scope(|scope| {
        let mover =
            scope.spawn(|| (first..first + 4).for_each(|it| shards.move_slot(slot, it % 3, (it + 1) % 3)));
        while !mover.is_finished() {
            assert_eq!(export(&site, &flag), before);
        }
    });
    assert_eq!(export(&site, &flag), before);
}

#[test]
fn a_bad_file_changes_nothing() {
    let (mut flipped, broker) = (BACKUP.to_vec(), Redis::start(&[]));
    flipped[BACKUP.len() - 7] ^= 1;
    for (bytes, cause) in [
        (&BACKUP[..BACKUP.len() - 1], "it is cut off"),
        (&flipped, "its checksum is wrong"),
        (&[BACKUP, BACKUP].concat(), "it goes on after its end"),
        (b"", "not a file that `lapps data export` has written"),
    ] {
        let site = home(Io::Epoll, json!({})).file("backup", bytes);
        for flags in [String::new(), format!("--broker={}", broker.url())] {
            let refusal = data(&site, &format!("import site backup {flags}"), 1);
            assert_mentions(&refusal, &["error: backup: ", cause, "nothing was imported"]);
        }
        assert!(!site.path("site/.lapps").exists() && broker.call(&["DBSIZE"]) == "0");
    }
}

#[test]
fn a_failed_export_leaves_every_file_as_it_was() {
    let site = home(Io::Epoll, json!({})).file("backup", BACKUP);
    for (words, cause) in [
        ("export site backup", "site/.lapps/data/rooms.sqlite: there is no such file"),
        (&format!("export site backup --broker redis://{}", private_address(1)), "`site` at the broker 127."),
        ("export site site/app.lua", "site/app.lua: this exists, and is not an earlier export"),
        ("export site nowhere/backup", "nowhere/backup: cannot write it"),
        ("import site nothing", "nothing: cannot read it"),
    ] {
        assert_mentions(&data(&site, words, 1), &[cause]);
    }
    assert_eq!(fs::read(site.path("backup")).unwrap(), BACKUP);
    assert_eq!(fs::read_dir(site.root()).unwrap().count(), 3);
}

#[test]
fn a_full_broker_is_told_of_and_can_still_be_exported() {
    let (site, broker) = (home(Io::Epoll, json!({})).file("backup", BACKUP), Redis::start(&[]));
    let flag = format!("--broker={}", broker.url());
    data(&site, &format!("import site backup {flag}"), 0);
    broker.call(&["CONFIG", "SET", "maxmemory", "1"]);
    assert_mentions(
        &data(&site, &format!("import site backup --replace {flag}"), 1),
        &["OOM", "nothing was imported"],
    );
    assert_eq!(export(&site, &flag).len(), BACKUP.len());
}

#[test]
fn an_installation_names_its_application() {
    let home = Installation::new(Io::Epoll).file("backup", BACKUP);
    assert_mentions(&data(&home, "import . backup", 1), &["has no application"]);
    let home = home.service("shop", APP, json!({"protocol": "app"}));
    assert_mentions(&data(&home, "import . backup", 0), &[".lapps/data/shop/rooms.sqlite"]);
    let home = home.service("game", APP, json!({"protocol": "app"}));
    assert_mentions(&data(&home, "import . backup", 1), &["give --name one of `game`, `shop`"]);
    assert_mentions(&data(&home, "import . backup --name game --data var", 0), &["var/game/rooms.sqlite"]);
}
