use std::collections::BTreeSet;

use super::*;

on_both_reactors!(
    the_example_in_the_docs_works,
    a_user_counts_once,
    an_info_that_is_too_deep_is_refused_and_harms_no_other,
    a_storm_of_joins_leaves_everyone_with_the_same_list
);

fn a_user_counts_once(io: Io) {
    alone_and_joined(io, |server| {
        let entry = |id| json!({"id": id, "info": {"tall": true}});
        let change = |joined, left| json!({"cid": -2, "topic": "room:a", "message": [{"joined": joined, "left": left}]});
        let (mut ann, mut raw) = (Rpc::to(server, "ann"), server.connect("/raw"));
        raw.send(&Frame::text("conn:subscribe('room:a') conn:send('in')")).expect(&Frame::text("in"));
        assert_eq!(ann.subscribe("room:a")["presence"], json!([entry("ann")]));
        assert_eq!(ann.next(), change(json!([entry("ann")]), json!([])));

        let mut tabs = [(); 3].map(|()| Rpc::to(server, "bob"));
        tabs.iter_mut().for_each(|tab| drop(tab.subscribe("room:a")));
        assert_eq!(ann.next(), change(json!([entry("bob")]), json!([])));
        assert_eq!(ann.run("return app.presence('room:a')"), json!([entry("ann"), entry("bob")]));
        let [mut first, mut second, third] = tabs;
        for tab in [&mut first, &mut second] {
            tab.call("_unsubscribe", json!(["room:a"])).unwrap();
            assert_eq!(tab.present("room:a"), ["ann", "bob"]);
        }
        drop(third);
        assert_eq!(ann.next(), change(json!([]), json!(["bob"])));
        assert_eq!(ann.present("room:empty"), [""; 0]);
        raw.send(&Frame::text("conn:send('no presence here')")).expect(&Frame::text("no presence here"));
    });
}

fn an_info_that_is_too_deep_is_refused_and_harms_no_other(io: Io) {
    alone_and_joined(io, |server| {
        let [mut ann, mut bob, mut deep] = ["ann", "bob", "deep"].map(|name| Rpc::to(server, name));
        let nest =
            |levels| format!("local t = {{}} for _ = 2, {levels} do t = {{t}} end conn.user.info = t ");
        ann.subscribe("room:a");
        ann.next();
        let refusal = deep.run(&(nest(252) + "return select(2, pcall(conn.subscribe, conn, 'room:a'))"));
        assert_mentions(refusal.as_str().unwrap(), &["251 levels"]);
        assert!(deep.call("_subscribe", json!(["room:a"])).is_err());
        bob.subscribe("room:a");
        assert_eq!(ann.next()["message"][0]["joined"], json!([{"id": "bob", "info": {"tall": true}}]));

        // The test's own CBOR reader does not go that deep.
        let request = cbor(&json!({"lapps": 1, "method": "_subscribe", "params": ["room:a"]}));
        deep.run(&nest(251));
        for frame in [deep.client.send(&request).receive(), ann.client.receive()] {
            assert!(frame.payload.windows(250).any(|it| it == [0x81; 250]), "{frame:?}");
        }
    });
}

fn a_storm_of_joins_leaves_everyone_with_the_same_list(io: Io) {
    const USERS: usize = 300;
    alone_and_joined(io, |server| {
        let mut users = Vec::from_iter((0..USERS).map(|number| Rpc::to(server, &format!("u{number}"))));
        let request = cbor(&json!({"lapps": 1, "method": "_subscribe", "params": ["room:storm"]}));
        users.iter_mut().for_each(|user| _ = user.client.send(&request));
        for user in users.iter_mut().step_by(10) {
            let (mut known, mut messages) = (BTreeSet::new(), 0);
            while known.len() < USERS {
                let news = user.next();
                let list = if news["cid"] == 0 {
                    &news["result"][0]["presence"]
                } else {
                    &news["message"][0]["joined"]
                };
                known.extend(list.as_array().unwrap().iter().map(|entry| entry["id"].to_string()));
                messages += 1;
            }
            assert!(messages < USERS, "changes are gathered");
        }
    });
}

fn the_example_in_the_docs_works(io: Io) {
    let source = &blocks("docs/reference/topics.md", "lua")[0];
    let server = Installation::empty(io).application(source).start();
    let said = Frame::text(r#"{"from":"ann","text":"hello"}"#);
    server.connect("/chat/a?name=ann").send(&Frame::text("hello")).expect(&said).close();
    let mut bob = server.connect("/chat/a?name=bob");
    bob.expect(&said);
    let answer = server.dial().write("GET /who/a HTTP/1.0\r\n\r\n").read_to_end();
    assert_mentions(&String::from_utf8(answer).unwrap(), &[r#"[{"id":"bob"}]"#]);
}
