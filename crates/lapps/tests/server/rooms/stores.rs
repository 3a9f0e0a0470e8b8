//! What a room keeps, in SQLite and on each kind of broker.

use super::*;
use crate::topics::documented_user;

on_both_reactors!(
    a_store_keeps_any_bytes_in_order,
    values_come_back_as_they_were,
    a_room_that_saves_now_and_then_outlives_a_kill,
    a_call_with_a_key_runs_once,
    one_process_has_a_data_folder,
    rooms_run_on_shards_and_behind_sentinel,
    a_broker_that_may_lose_rooms_is_warned_of,
);

/// A table stands beside the store, and takes the same random writes. The sizes make lists of several pages.
const COMPARISON: &str = "math.randomseed(data) local model = room.state
    local function key() local k = '' for _ = 1, math.random(0, 3) do k = k .. ({ '\\0', 'a', 'b', '\\255' })[math.random(4)] end return k end
    for _ = 1, 30 do
      local k, choice = key(), math.random(5)
      if choice == 1 then room.store:delete(k) model[k] = nil
      elseif choice == 2 then assert((room.store:get(k) and #room.store:get(k)) == model[k])
      elseif choice == 3 then
        local options, wanted = { reverse = math.random(2) == 1, limit = math.random(40), after = math.random(2) == 1 and key() or nil }, {}
        k = k:sub(1, 1)
        for name in pairs(model) do
          local is_after = not options.after or name ~= options.after and (name < options.after) == options.reverse
          wanted[#wanted + 1] = name:sub(1, #k) == k and is_after and name or nil
        end
        table.sort(wanted, function(a, b) return a ~= b and (a > b) == options.reverse end)
        local found = room.store:list(k, options)
        assert(#found == math.min(#wanted, options.limit))
        for i, it in ipairs(found) do assert(it.key == wanted[i] and #it.value == model[it.key]) end
      else model[k] = math.random(0, 40000) room.store:put(k, ('\\255'):rep(model[k])) end
    end";

fn a_store_keeps_any_bytes_in_order(io: Io) {
    alone_and_joined(io, |site| {
        let mut ann = site.client(0, "ann");
        for kind in ["strict", "periodic", "plain"] {
            // Sends run while the commits of those before are under way.
            let sends =
                format!("for seed = 1, 30 do kinds.{kind}:get('a'):send('run', {COMPARISON:?}, seed) end");
            ann.run(&sends);
            for seed in 31..50 {
                assert_eq!(
                    ann.call("call", json!([kind, "a", {}, "run", COMPARISON, seed])),
                    Ok(Value::Null)
                );
            }
        }
        assert!(!site.stderr().contains("error"), "{}", site.stderr());
    });
}

fn a_room_that_saves_now_and_then_outlives_a_kill(io: Io) {
    alone_and_joined(io, |mut site| {
        let mut ann = site.client(0, "ann");
        for count in 1..=3 {
            assert_eq!(ann.add("periodic", "a", &format!("token{count}")), Ok(count));
            ann.run_in("periodic", "a", &format!("room.state.mark = 'mark' .. {count}"));
            let broker = site.broker.as_ref().map(|it| format!("--broker {}", it.url())).unwrap_or_default();
            wait_until("the state to be saved", || {
                let (home, mark) = (&site.nodes[0].home, format!("mark{count}"));
                let _ = fs::remove_file(home.path("seen.rooms"));
                data(home, &format!("export site seen.rooms {broker}"), 0);
                String::from_utf8_lossy(&fs::read(home.path("seen.rooms")).unwrap()).contains(&mark)
            });
        }
        site.restart(Signal::KILL);
        let (mut ann, look) = (site.client(0, "ann"), "return { room.state.mark, #room.store:list('') }");
        wait_until("a new owner", || ann.try_in("periodic", "a", look).is_ok());
        assert_eq!(ann.try_in("periodic", "a", look), Ok(json!(["mark3", 3])));
    });
}

fn values_come_back_as_they_were(io: Io) {
    let value =
        "{ empty = app.array(), object = {}, null = app.null, [1] = 1.5, [true] = '\\0\\255', [7] = 2 ^ 53,
        big = -2LL ^ 62, no = false, inf = math.huge, long = ('x'):rep(3e6) }";
    let check = "for _, it in ipairs({ room.state, room.store:get('k'), data }) do
          assert(app.json.encode({ it.empty, it.object, it.null }) == '[[],{},null]')
          assert(it[1] == 1.5 and it[true] == '\\0\\255' and it[7] == 2 ^ 53 and it.big == -2LL ^ 62)
          assert(it.no == false and it.inf == math.huge and #it.long == 3e6)
        end
        return 1, nil, false";
    alone_and_joined(io, |mut site| {
        for kind in ["strict", "periodic"] {
            site.client(0, "ann").run_in(
                kind,
                "a",
                &format!("room.state = {value} room.store:put('k', {value})"),
            );
        }
        site.restart(Signal::TERM);
        for kind in ["strict", "periodic"] {
            let call = format!("kinds.{kind}:get('a'):call('run', {check:?}, {value})");
            assert_eq!(site.client(0, "ann").run(&format!("return select('#', {call})")), 3);
        }
    });
}

fn a_call_with_a_key_runs_once(io: Io) {
    alone_and_joined(io, |mut site| {
        let add = |site: &Site, key: &str| {
            site.client(1, "ann").call("call", json!(["strict", "a", {"key": key}, "add", key]))
        };
        let ask = |site: &Site| {
            let code = "if room.state.count == 2 then app.fail(409) end";
            site.client(2, "ann").call("call", json!(["strict", "a", {"key": "one"}, "run", code]))
        };
        assert_eq!(["one", "two", "one"].map(|key| add(&site, key).unwrap()), [1, 2, 1]);
        assert_eq!(ask(&site), Err(409));
        site.restart(Signal::TERM);
        assert_eq!(["two", "three"].map(|key| add(&site, key).unwrap()), [2, 3]);
        assert_eq!(ask(&site), Err(409));

        let mut ann = site.client(0, "ann");
        assert_eq!(ann.history("strict", "a"), ["one", "two", "three"]);
        ann.run("for n = 1, 9997 do kinds.strict:get('a', { key = tostring(n) }):send('run', '') end kinds.strict:get('a'):call('run', '')");
        assert_eq!(["two", "one"].map(|key| add(&site, key).unwrap()), [2, 4]);
    });
}

fn one_process_has_a_data_folder(io: Io) {
    let server = home(io, json!({})).start();
    let folder = server.home.path("site/.lapps/data");
    server.wait_for_stderr(&format!("keeps its durable rooms in {}", folder.join("rooms.sqlite").display()));
    let second = Process::finish(server.home.verb("run").arg("--listen=127.0.0.1:0"), 1);
    assert_mentions(
        &second.stderr(),
        &["another process is using the data folder", folder.to_str().unwrap()],
    );
    assert_eq!(second.stderr().matches("help:").count(), 1);
    Process::finish(&mut server.home.verb("check"), 0);

    let blocked = home(io, json!({})).file("site/.lapps", "a file");
    assert_mentions(
        &Process::finish(&mut blocked.verb("run"), 1).stderr(),
        &["cannot use the data folder", "--data"],
    );
    let broken = home(io, json!({})).file("site/.lapps/data/rooms.sqlite", "x".repeat(4096));
    assert_mentions(
        &Process::finish(&mut broken.verb("run"), 1).stderr(),
        &["rooms.sqlite", "not a database"],
    );
}

fn rooms_run_on_shards_and_behind_sentinel(io: Io) {
    let (shards, watched, guarded) =
        (Shards::start("valkey-server", false), Watched::start(&[]), Redis::start(&[]));
    guarded.call(&documented_user());
    for url in [shards.url(), watched.url(), guarded.url().replace("//", "//lapps:PASSWORD@")] {
        case(&url);
        let mut site = Site { nodes: Site::cluster(io, &url, json!({})), broker: None, io };
        let (mut ann, mut bob) = (site.client(0, "ann"), site.client(1, "bob"));
        for id in (0..20).map(|number| format!("{{{number}}}")) {
            ann.join("strict", &id);
            assert_eq!((bob.add("strict", &id, "x"), ann.next_data()), (Ok(1), json!({"count": 1})));
            bob.run_in("strict", &id, "room:alarm('run', app.now() + 2, 'print([[rang]])')");
        }
        drop((ann, bob));
        site.nodes.iter_mut().for_each(Server::stop);
        assert!(!site.stderr().contains("error"), "{}", site.stderr());
        let (early, next) = (site.stdout(), node(home(io, json!({})), 0, &url));
        wait_until("the alarms", || (next.stdout() + &early).matches("rang").count() == 20);
        assert_eq!(Rpc::to(&next, "ann").history("strict", "{7}"), ["x"]);
    }
}

fn a_broker_that_may_lose_rooms_is_warned_of(io: Io) {
    let careless = Redis::start(&["--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru"]);
    let server = node(home(io, json!({})), 0, &careless.url());
    ["appendonly yes", "maxmemory-policy noeviction", "keeps its durable rooms at the broker"]
        .into_iter()
        .for_each(|text| server.wait_for_stderr(text));
    let site = Site::start(io, Shape::ThreeNodes);
    assert!(!site.stderr().contains("warning: the broker"), "{}", site.stderr());
    assert!(!site.nodes[0].home.path("site/.lapps").exists());
}
