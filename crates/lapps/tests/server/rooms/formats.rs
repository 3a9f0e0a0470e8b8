//! What earlier releases have stored still opens, and what a later one has stored is refused.

use super::*;

on_both_reactors!(each_stored_format_opens_whole, a_later_version_of_each_is_refused);

const DATABASE: &[u8] = include_bytes!("../fixtures/rooms-1/rooms.sqlite");
const EXPORT: &[u8] = include_bytes!("../fixtures/rooms-1/export.rooms");
const COMMANDS: &str = include_str!("../fixtures/rooms-1/broker.txt");

const DATABASE_FILE: &str = "site/.lapps/data/rooms.sqlite";
const ID: &str = "é {1}";

/// Against fixtures/rooms-1/writer.lua.
const CHECK: &str = r#"local entries = room.store:list('')
    assert(#entries == 2 and entries[1].key == '' and entries[1].value == 'empty' and entries[2].key == '\0\255\r\n')
    for _, it in ipairs({ room.state, entries[2].value }) do
      assert(app.json.encode({ it.list, it.null, it.nested }) == '[[],null,[1.5,true]]')
      assert(type(it.big) == 'cdata' and it.big == -9007199254740993LL and it.text == '\0\255\r\n')
    end
    return room.state.again"#;

fn broker_with_fixture(home: &Installation) -> Redis {
    let broker = Redis::start(&[]);
    let [host, port] = broker.host_and_port();
    let script = r#"printf %s "$1" | redis-cli -h "$2" -p "$3""#;
    let load = Process::finish(home.isolated("sh").args(["-c", script, "sh", COMMANDS, &host, &port]), 0);
    assert!(load.stdout().lines().all(|reply| ["1", "OK"].contains(&reply)), "{}", load.stdout());
    broker
}

fn assert_whole(server: &Server) {
    // Before any call has woken the rooms.
    ["rang strict", "rang periodic"].into_iter().for_each(|line| server.wait_for_stdout(line));
    let mut ann = Rpc::to(server, "ann");
    for kind in ["strict", "periodic"] {
        assert_eq!(ann.run_in(kind, ID, CHECK), json!([1.5, true]));
    }
    assert_eq!(ann.call("call", json!(["strict", ID, {"key": "once"}, "run", ""])), Err(409));
    assert!(!server.stdout().contains("too early") && !server.stderr().contains("error"));
}

fn each_stored_format_opens_whole(io: Io) {
    let site = || home(io, json!({})).file("backup", EXPORT);
    case("a data folder");
    assert_whole(&site().file(DATABASE_FILE, DATABASE).start());

    case("a broker");
    let broker = broker_with_fixture(&site());
    assert_whole(&node(site(), 0, &broker.url()));

    case("an export file, in a data folder");
    let alone = site();
    data(&alone, "import site backup", 0);
    data(&alone, "export site again", 0);
    assert_eq!(fs::read(alone.path("again")).unwrap(), EXPORT);
    assert_whole(&alone.start());

    case("an export file, at a broker");
    let (joined, broker) = (site(), Redis::start(&[]));
    data(&joined, &format!("import site backup --broker {}", broker.url()), 0);
    assert_whole(&node(joined, 0, &broker.url()));
}

fn a_later_version_of_each_is_refused(io: Io) {
    let refusal = "has the format 2, which a later release of lapps has written";
    let (mut database, mut export) = (DATABASE.to_vec(), EXPORT.to_vec());
    // The last byte of SQLite's `user_version`, and the number in the first line.
    (database[63], export[12]) = (2, b'2');
    let site =
        home(io, json!({})).file(DATABASE_FILE, &database).file("later", export).file("backup", EXPORT);
    assert_mentions(&Process::finish(&mut site.verb("run"), 1).stderr(), &["rooms.sqlite", refusal]);
    for words in ["export site new", "import site backup --replace"] {
        assert_mentions(&data(&site, words, 1), &["rooms.sqlite", refusal]);
    }
    assert_eq!(fs::read(site.path(DATABASE_FILE)).unwrap(), database);
    assert_mentions(&data(&site, "import site later --data elsewhere", 1), &["error: later: ", refusal]);

    let broker = broker_with_fixture(&site);
    let record = broker.call(&["KEYS", "lapps:rooms:record:*strict*"]);
    broker.call(&["HSET", &record, "format", "2"]);
    let fields = || broker.call(&["HMGET", &record, "format", "epoch", "holder", "state", "alarms"]);
    let before = fields();
    for words in ["export site new", "import site backup --replace"] {
        assert_mentions(
            &data(&site, &format!("{words} --broker {}", broker.url()), 1),
            &["`strict`", refusal],
        );
    }
    let server = node(site, 0, &broker.url());
    assert_eq!(
        Rpc::to(&server, "ann").call("call", json!(["strict", ID, {"timeout": 0.5}, "run", ""])),
        Err(503)
    );
    server.wait_for_stderr(refusal);
    assert_eq!(fields(), before);
}
