//! Joining, leaving, grace, and what members are sent.

use super::*;

on_both_reactors!(
    a_client_reaches_only_what_it_is_allowed,
    members_get_broadcasts_and_their_own_messages,
    each_way_of_leaving_is_told_once,
    a_user_who_is_back_in_time_is_the_same_member,
    a_route_without_a_handler_passes_its_messages_on,
    a_room_ticks_while_it_has_members,
);

fn a_client_reaches_only_what_it_is_allowed(io: Io) {
    let site = Site::start(io, Shape::FourWorkers);
    let mut ann = site.client(0, "ann");
    let refused = [
        ("_join", json!(["strict", "private"]), 403),
        ("_join", json!(["unknown", "a"]), 403),
        ("_join", json!(["strict", ""]), -32602),
        ("_join", json!(["strict", 5]), -32602),
        ("_join", json!(["strict", "x".repeat(513)]), -32602),
        ("_call", json!(["strict", "a", "run", [""]]), 410),
        ("_call", json!(["unknown", "a", "run"]), 410),
    ];
    for (method, params, code) in refused {
        assert_eq!(ann.call(method, params.clone()), Err(code), "{params}");
    }
    assert_eq!(ann.call("_leave", json!(["strict", "a"])), Ok(Value::Null));
    assert_eq!(site.stdout(), "");

    assert_eq!(ann.call("_join", json!(["strict", "a", {"run": "app.fail(423)"}])), Err(423));
    assert_eq!(ann.call("_join", json!(["plain", "a", {"run": "app.fail(423)"}])), Err(423));
    for kind in ["strict", "plain"] {
        assert_eq!(ann.act(kind, "a", ""), Err(410));
        assert_eq!(ann.run_in(kind, "a", "room:broadcast('hello') return #room.members"), 0);
    }
    ann.join("strict", "a");
    assert_eq!(ann.call("_call", json!(["strict", "a", "add", ["x"]])), Err(-32601));
    assert_eq!(ann.call("_call", json!(["strict", "a", "run", {"a": 1}])), Err(-32602));
    ann.expect_silence();

    // The server may join a connection to any room, and its client may then act there.
    assert_eq!(ann.run("return member:join(kinds.strict, 'private').resumed"), false);
    assert_eq!(ann.act("strict", "private", "return member.user.id"), Ok(json!("ann")));
    assert_eq!(ann.join("strict", "private")["resumed"], true);
    assert!(!site.stdout().contains("leave"));
}

fn members_get_broadcasts_and_their_own_messages(io: Io) {
    alone_and_joined(io, |site| {
        let [mut ann, mut bob] = [(0, "ann"), (1, "bob")].map(|(number, user)| site.client(number, user));
        let mut raw = site.nodes[2 % site.nodes.len()].connect("/string/plain/a%2Fb");
        raw.echo(&Frame::text("joined"));
        let (_, bob_id) = (ann.join("plain", "a/b"), bob.join("plain", "a/b")["id"].clone());
        let code = format!(
            "room:broadcast({{ n = 1 }}) room:broadcast('\\0\\255', {{ kind = 'binary', except = member }})
             room:broadcast('not bob', {{ except = {bob_id} }}) room.members[{bob_id}]:send('only bob')"
        );
        ann.act("plain", "a/b", &code).unwrap();
        assert_eq!(bob.next(), json!({"cid": -5, "room": "plain", "id": "a/b", "message": [{"n": 1}]}));
        assert_eq!(
            bob.next(),
            json!({"cid": -5, "room": "plain", "id": "a/b", "message": ["AP8="], "kind": "binary"})
        );
        assert_eq!(bob.next_data(), "only bob");
        assert_eq!([ann.next_data(), ann.next_data()], [json!({"n": 1}), json!("not bob")]);
        raw.expect(&Frame::text(r#"{"n":1}"#))
            .expect(&Frame::new(BINARY, [0, 255]))
            .expect(&Frame::text("not bob"));
        [ann, bob].iter_mut().for_each(Rpc::expect_silence);
    });
}

fn each_way_of_leaving_is_told_once(io: Io) {
    alone_and_joined(io, |site| {
        let names = ["ann", "bob", "cat", "dan", "eve"];
        let [mut ann, mut bob, mut cat, mut dan, mut eve] =
            std::array::from_fn(|it| site.client(it, names[it]));
        [&mut ann, &mut bob, &mut cat, &mut dan, &mut eve]
            .into_iter()
            .for_each(|it| drop(it.join("strict", "a")));
        ann.call("_leave", json!(["strict", "a"])).unwrap();
        assert_eq!(
            bob.run("return { member:leave(kinds.strict, 'a'), member:leave(kinds.strict, 'a') }"),
            json!([true, false])
        );
        assert_eq!(bob.next(), json!({"cid": -5, "room": "strict", "id": "a", "left": "left"}));
        cat.client.reset();
        site.wait_for("leave strict a cat closed");
        let kick =
            "for _, it in ipairs(room.members) do if it.user.id == 'dan' then it:close(4001, 'out') end end";
        eve.act("strict", "a", kick).unwrap();
        dan.client.expect(&Frame::close(4001, "out"));
        assert_eq!(
            eve.act("strict", "a", "room.store:put('k', 1) room.state.n = 1 return #room.members"),
            Ok(json!(1))
        );
        eve.act("strict", "a", "room:broadcast('the end') room:destroy()").unwrap();
        assert_eq!((eve.next_data(), eve.next()["left"].clone()), (json!("the end"), json!("destroyed")));
        assert_eq!(eve.act("strict", "a", ""), Err(410));
        assert_eq!(ann.run_in("strict", "a", "return { room.state, room.store:list() }"), json!([{}, []]));
        ann.expect_silence();
        site.wait_for("stop strict a destroy");
        let stdout = site.stdout();
        let leaves = Vec::from_iter(stdout.lines().filter_map(|line| line.strip_prefix("leave strict a ")));
        assert_eq!(leaves, ["ann left", "bob left", "cat closed", "dan kicked"]);
    });
}

fn a_user_who_is_back_in_time_is_the_same_member(io: Io) {
    alone_and_joined(io, |mut site| {
        let (mut first, mut bob) = (site.client(0, "ann"), site.client(0, "bob"));
        let id = first.join("patient", "a")["id"].clone();
        first.act("patient", "a", "member.state.score = 3").unwrap();
        first.client.reset();
        wait_until("the member to be away", || {
            bob.run_in("patient", "a", "return room.members[1].connected") == false
        });
        site.reload();

        let mut second = site.client(1, "ann");
        assert_eq!(second.call("_join", json!(["patient", "a", {"run": "app.fail(423)"}])), Err(423));
        assert_eq!(bob.run_in("patient", "a", "return room.members[1].connected"), false);
        assert_eq!(second.join("patient", "a"), json!({"id": id, "resumed": true, "count": 0}));

        // The old connection may be one whose end the server has not noticed.
        let mut third = site.client(2, "ann");
        assert_eq!(third.join("patient", "a")["id"], id);
        assert_eq!(second.next()["left"], "replaced");
        second.client.reset();
        let look = "return { member.state.score, member.connected, #room.members }";
        assert_eq!(third.act("patient", "a", look), Ok(json!([3, true, 1])));
        assert!(!site.stdout().contains("leave"));

        third.join("hasty", "a");
        third.client.reset();
        site.wait_for("leave hasty a ann closed");
        assert_eq!(site.client(0, "ann").join("hasty", "a")["resumed"], false);
    });
}

fn a_route_without_a_handler_passes_its_messages_on(io: Io) {
    alone_and_joined(io, |site| {
        for form in ["string", "view"] {
            let mut client = site.nodes[0].connect(&format!("/{form}/strict/{form}"));
            let frames = Vec::from_iter((0..1000).map(|n| Frame::new([TEXT, BINARY][n % 2], n.to_string())));
            client.send_all(&frames);
            frames.iter().for_each(|frame| _ = client.expect(frame));
            // What a client has sent before it leaves still counts.
            client.send_all(&frames).send(&Frame::close(1000, ""));
            site.wait_for(&format!("leave strict {form} guest closed"));
            assert_eq!(site.client(0, "ann").run_in("strict", form, "return room.state.count"), 2000);
        }
        let mut client = site.nodes[0].connect("/json/plain/a");
        client.send(&Frame::text(r#"{ "a": [], "b": null }"#)).expect(&Frame::text(r#"{"a":[],"b":null}"#));
        client.send(&Frame::text(r#""fail""#)).expect(&Frame::close(4409, "no"));

        let mut client = site.nodes[0].connect("/string/plain/b");
        client.echo(&Frame::text("joined"));
        site.client(0, "ann").run_in("plain", "b", "room:destroy()");
        client.expect(&Frame::close(1000, "destroyed"));
    });
}

fn a_room_ticks_while_it_has_members(io: Io) {
    let mut site = Site::start(io, Shape::FourWorkers);
    let mut ann = site.client(0, "ann");
    assert_eq!(ann.run_in("ticking", "a", "app.sleep(0.05) return room.state"), json!({}));
    let began = std::time::Instant::now();
    ann.join("ticking", "a");
    for count in 1..=40 {
        assert_eq!(ann.next_data()["count"], count);
        if count == 20 {
            site.reload();
        }
    }
    ann.call("_leave", json!(["ticking", "a"])).unwrap();
    let (state, seconds) = (ann.run_in("ticking", "a", "return room.state"), began.elapsed().as_secs_f64());
    assert!((0.38..seconds).contains(&state["time"].as_f64().unwrap()), "{state} in {seconds} s");
    ann.run("app.sleep(0.05)");
    assert_eq!(ann.run_in("ticking", "a", "return room.state"), state);
}
