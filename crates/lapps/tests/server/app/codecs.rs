//! `app.json`, `app.cbor` and `app.log`.

use super::harness::*;

on_both_reactors!(
    documents_survive_both_codecs,
    lua_tables_survive_both_codecs,
    lua_values_have_one_encoding,
    an_encoding_shows_nothing_of_the_one_before,
    what_would_be_lost_raises,
    the_log_keeps_text_as_text
);

const SOURCE: &str = "
    app.post('/to-cbor', function(req) return app.cbor.encode(req:json()) end)
    app.post('/to-json', function(req) return app.json.encode(app.cbor.decode(req.body)) end)";

fn random_value(random: &mut fastrand::Rng, depth: u32) -> Value {
    let text = |random: &mut fastrand::Rng| {
        String::from_iter(
            (0..random.usize(..5))
                .map(|_| random.choice("a1\0\"\\\né😀".chars().collect::<Vec<_>>()).unwrap()),
        )
    };
    match random.u32(..if depth == 0 { 6 } else { 10 }) {
        0 => Value::Null,
        1 => random.bool().into(),
        2 => (random.u64(..) >> random.u32(..64)).into(),
        3 => (random.i64(..) >> random.u32(..64)).into(),
        4 => (f64::from(random.i32(..)) + 0.25).into(),
        5 => text(random).into(),
        6 | 7 => (0..random.usize(..5)).map(|_| random_value(random, depth - 1)).collect(),
        _ => (0..random.usize(..5)).map(|_| (text(random), random_value(random, depth - 1))).collect(),
    }
}

fn documents_survive_both_codecs(io: Io) {
    let server = serve(io, SOURCE);
    let (mut client, mut random) = (server.dial(), fastrand::Rng::with_seed(4));
    let edges =
        json!([1u64 << 53, (1u64 << 53) + 1, -(1i64 << 53) - 1, i64::MAX, i64::MIN, u64::MAX, {"1": 1}]);
    for document in (0..300).map(|_| random_value(&mut random, 4)).chain([edges]) {
        let bytes = client.ask(post("/to-cbor", document.to_string())).body;
        assert_eq!(ciborium::from_reader::<Value, _>(&bytes[..]).unwrap(), document);
        let text = client.ask(post("/to-json", cbor(&document).payload)).body;
        assert_eq!(serde_json::from_slice::<Value>(&text).unwrap(), document);
    }
}

fn lua_tables_survive_both_codecs(io: Io) {
    // Under an emulator it takes seconds.
    let server = home(io, json!({"handler_timeout": 30}), "").start();
    assert_eq!(server.evaluate(include_str!("round_trips.lua")), "all alike");
}

fn lua_values_have_one_encoding(io: Io) {
    let server = serve(io, SOURCE);
    for (expression, expected) in [
        ("app.json.encode({{}, app.array(), app.array({1}), app.null})", "[{},[],[1],null]"),
        (
            "app.json.encode({6 / 2, 2^53, 1e15, 0.1, -5LL, 5ULL})",
            "[3,9007199254740992,1000000000000000,0.1,-5,5]",
        ),
        ("app.json.encode({[2] = 'b', [1] = 'a'})", r#"["a","b"]"#),
        ("app.json.decode('9007199254740993')", "9007199254740993LL"),
        ("type(app.json.decode('9007199254740992'))", "number"),
        ("app.json.decode('[null]')[1] == app.null", "true"),
        ("app.cbor.decode(app.cbor.encode(1 / 0))", "inf"),
        ("select(2, app.json.decode('{')):sub(1, 8)", "bad JSON"),
        ("select('#', app.json.decode('{')) .. select('#', app.json.decode('1'))", "21"),
        ("select(2, app.cbor.decode('\\255')):sub(1, 8)", "bad CBOR"),
    ] {
        assert_eq!(server.evaluate(&format!("return {expression}")), expected, "{expression}");
    }
}

fn an_encoding_shows_nothing_of_the_one_before(io: Io) {
    let server = serve(io, "");
    let values = [
        (
            "{a = {1, 2, 3}, b = ('x'):rep(30), c = {d = 1}}",
            r#"{"a":[1,2,3],"b":"xxxxxxxxxxxxxxxxxxxxxxxxxxxxxx","c":{"d":1}}"#,
        ),
        ("{a = {7}, c = {}}", r#"{"a":[7],"c":{}}"#),
        ("{'long', {1}, 3, 4}", r#"["long",[1],3,4]"#),
        ("{[3] = 'c', [2] = 'b', 'a'}", r#"["a","b","c"]"#),
        ("app.array()", "[]"),
    ];
    for (earlier, _) in values.iter().chain(&[("{1, {2}, print}", "")]) {
        for (value, expected) in values {
            let code = format!("pcall(app.json.encode, {earlier}) return app.json.encode({value})");
            assert_eq!(server.evaluate(&code), expected, "after {earlier}");
        }
    }
}

fn what_would_be_lost_raises(io: Io) {
    let server = serve(io, SOURCE);
    for (value, complaint) in [
        ("{1, nil, 3}", "numeric keys"),
        ("{[0] = 1}", "numeric keys"),
        ("{[1.5] = 1}", "numeric keys"),
        ("{a = {{1, b = 2}}}", "at .a[1]"),
        ("app.array({a = 1})", "named members"),
        ("{[true] = 1}", "a key is"),
        ("{print}", "function"),
        ("io.stdout", "userdata"),
        ("'\\255'", "UTF-8"),
        ("(function() local t = {} t.t = t return t end)()", "deep"),
    ] {
        for codec in ["json", "cbor"] {
            assert_mentions(&server.misuse(&format!("app.{codec}.encode({value})")), &[complaint]);
        }
    }
    assert_mentions(&server.misuse("app.json.encode(0 / 0)"), &["NaN"]);
    assert_mentions(&server.misuse("app.json.decode(nil)"), &["must be a string"]);
}

fn the_log_keeps_text_as_text(io: Io) {
    let server = serve(io, SOURCE);
    server.evaluate(
        "app.log.debug('unseen') app.log.info('seen', 1, nil, {a = 1}) app.log.warn('one\\nERROR forged\\27[0m')
         app.log.error('last', {print}, '\\255')",
    );
    server.wait_for_stderr("last table");
    let log = server.stderr();
    assert_mentions(&log, &[r#"seen 1 nil {"a":1}"#, "forged"]);
    assert!(!log.contains("unseen") && !log.contains("\nERROR forged") && !log.contains('\x1b'), "{log}");
    assert_eq!(server.stdout(), "");
}
