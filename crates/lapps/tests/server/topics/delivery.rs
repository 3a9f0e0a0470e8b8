use super::*;

on_both_reactors!(
    all_workers_see_one_order,
    each_format_gets_its_own_form,
    sends_publishes_and_closes_keep_their_order,
    a_slow_reader_of_latest_gets_the_newest,
    a_slow_reliable_reader_is_closed_without_a_gap,
    misuse_is_blamed_on_the_caller,
);

fn all_workers_see_one_order(io: Io) {
    assert_one_order(&[&home(io).start()]);
}

fn each_format_gets_its_own_form(io: Io) {
    alone_and_joined(io, |server| {
        let (mut rpc, mut raw, mut json) = (Rpc::to(server, "ann"), server.connect("/raw"), server.dial());
        json.write(request_with("/rpc", "Sec-WebSocket-Protocol: lapps.json\r\n"))
            .response()
            .assert_upgraded();
        json.send(&Frame::text(r#"{"lapps": 1, "method": "_subscribe", "params": ["plain:é {}"]}"#))
            .receive();
        raw.send(&Frame::text("conn:subscribe('plain:é {}') conn:send('in')")).expect(&Frame::text("in"));
        rpc.subscribe("plain:é {}");
        rpc.run(
            "local topic = 'plain:é {}'
            app.publish(topic, 'a b')
            app.publish(topic, '\\255', {kind = 'binary'})
            app.publish(topic, {big = 9007199254740993LL, none = app.array(), null = app.null})
            app.publish(topic, '', {except = conn.id})",
        );
        let document = json!({"big": 9_007_199_254_740_993u64, "none": [], "null": null});
        raw.expect(&Frame::text("a b")).expect(&Frame::new(BINARY, [255]));
        raw.expect(&Frame::text(&document.to_string())).expect(&Frame::text(""));
        for (data, kind) in
            [(json!("a b"), Value::Null), (json!("/w=="), json!("binary")), (document, Value::Null)]
        {
            let news = rpc.next();
            assert_eq!([&news["cid"], &news["topic"]], [&json!(-1), &json!("plain:é {}")]);
            assert_eq!([&news["message"][0], &news["kind"]], [&data, &kind]);
            assert_eq!(serde_json::from_slice::<Value>(&json.receive().payload).unwrap(), news);
        }
        rpc.expect_silence();
    });
}

fn sends_publishes_and_closes_keep_their_order(io: Io) {
    alone_and_joined(io, |server| {
        let (mut client, mut other) = (server.connect("/raw"), server.connect("/raw"));
        other.send(&Frame::text("conn:subscribe('b') conn:send('in')")).expect(&Frame::text("in"));
        client.send(&Frame::text(
            "conn:subscribe('a') conn:subscribe('b')
            conn:send('1') app.publish('a', '2') app.publish('a', '3') conn:send('4') app.publish('b', '5')
            app.publish('a', '6') conn:unsubscribe('a') app.publish('a', 'unheard') conn:send('7')
            app.publish('b', '8') app.disconnect('b', 4001, 'out') conn:send('too late')",
        ));
        (1..=8).for_each(|number| _ = client.expect(&Frame::text(&number.to_string())));
        other.expect(&Frame::text("5")).expect(&Frame::text("8")).expect(&Frame::close(4001, "out"));
        client.expect(&Frame::close(4001, "out"));
    });
    let last_words = [Frame::text("conn:subscribe('a') app.publish('a', 'bye')"), Frame::close(1000, "")];
    home(io).start().connect("/raw").send_all(&last_words).expect(&Frame::text("bye")).expect_close(1000);
}

fn a_slow_reader_of_latest_gets_the_newest(io: Io) {
    const COUNT: u64 = 3000;
    // A second worker might still be delivering when the reader has begun to read.
    let server = home_with(io, json!({"max_buffered": MIB, "workers": {"workers": 1}})).start();
    let (mut slow, mut feed) = (Rpc::to(&server, "ann"), Rpc::to(&server, "feed"));
    let topics = ["quote:a", "quote:b"];
    topics.iter().for_each(|topic| drop(slow.subscribe(topic)));
    feed.run(&format!(
        "for n = 1, {COUNT} do
          for _, name in ipairs{{'a', 'b'}} do app.publish('quote:' .. name, {{n, ('x'):rep(4000)}}) end
          if n % 10 == 0 then app.sleep(0) end
        end"
    ));
    let (mut newest, mut count) = ([0, 0], 0);
    while newest != [COUNT; 2] {
        let news = slow.next();
        let (place, number) =
            (usize::from(news["topic"] == topics[1]), news["message"][0][0].as_u64().unwrap());
        assert!(number > newest[place]);
        (newest[place], count) = (number, count + 1);
    }
    assert!(count < COUNT, "{count}");
    slow.expect_silence();
}

fn a_slow_reliable_reader_is_closed_without_a_gap(io: Io) {
    let server = home_with(io, json!({"max_buffered": MIB})).start();
    let mut slow = server.connect("/raw");
    slow.send(&Frame::text("conn:subscribe('a') conn:send('in')")).expect(&Frame::text("in"));
    Rpc::to(&server, "feed")
        .run("for n = 1, 6000 do app.publish('a', ('%6d'):format(n) .. (' '):rep(4090)) end");
    server.wait_for_stderr("max_buffered");
    let frames = slow.read_to_end();
    let numbers =
        frames.chunks_exact(4100).map(|frame| str::from_utf8(&frame[4..]).unwrap().trim().parse().unwrap());
    assert!(
        frames.len() < 6000 * 4100 && numbers.zip(1..).all(|(got, expected): (u32, u32)| got == expected)
    );
}

fn misuse_is_blamed_on_the_caller(io: Io) {
    let server = home(io).start();
    let mut rpc = Rpc::to(&server, "ann");
    for (call, complaint) in [
        ("app.publish('', 'x')", "1 to 1024 bytes"),
        ("app.publish(1, 'x')", "the topic must be a string"),
        ("app.publish('a', '\\255')", "UTF-8"),
        ("app.publish('a', {print})", "a function"),
        ("app.publish('a', 'x', {except = 'a b'})", "must be a conn.id"),
        ("conn:subscribe('a', {latest = 1})", "no option \"latest\""),
        ("conn:subscribe('a', {last = 1, since = ''})", "not both"),
        ("app.history('a', {last = -1})", "a whole number"),
        ("app.presence('a')", "presence = true"),
        ("app.disconnect('a', 1005)", "a close code"),
        ("app.topic('a', {})", "only while the application loads"),
        ("conn.user.info = ('x'):rep(20000) conn:subscribe('room:a')", "16 KiB"),
    ] {
        let message = rpc.run(&format!("return select(2, pcall(function() {call} end))"));
        assert_mentions(message.as_str().unwrap(), &["[string ", complaint]);
    }
    for (source, complaint) in [
        ("app.topic('a*b')", "can only end"),
        ("app.topic('a*') app.topic('a*')", "already rules"),
        ("app.topic('a', {delivery = 'fast'})", "\"latest\""),
    ] {
        let home = Installation::empty(io).application(source);
        assert_mentions(&Process::finish(&mut home.verb("check"), 1).stderr(), &["app.lua:1", complaint]);
    }
}
