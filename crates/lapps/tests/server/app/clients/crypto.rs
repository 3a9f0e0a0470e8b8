//! `app.crypto`, `app.password` and the encodings. tests/crypto checks them against libraries of another language.

use super::*;

on_both_reactors!(
    known_answers,
    a_signed_token_is_accepted,
    passwords_are_checked,
    a_rush_of_passwords_is_bounded,
    the_example_of_the_page_works
);

/// From FIPS 180-4, and RFCs 2202, 4231 and 4648.
const VECTORS: &str = r#"
    local crypto, hex, base64, URL = app.crypto, app.hex, app.base64, { url = true }
    same(hex.encode(crypto.hash("sha1", "abc")), "a9993e364706816aba3e25717850c26c9cd0d89d")
    same(hex.encode(crypto.hash("sha256", "abc")), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad")
    same(hex.encode(crypto.hmac("sha1", "Jefe", "what do ya want for nothing?")), "effcdf6ae5eb2fa2d27416d5f184df9c259a7c79")
    same(hex.encode(crypto.hmac("sha256", ("\170"):rep(131), "Test Using Larger Than Block-Size Key - Hash Key First")),
         "60e431591ee0b67f0d8a26aacbf5b77f8e0bc6213728c5140546040f0ee37f54")
    for plain, text in pairs({ [""] = "", f = "Zg==", fo = "Zm8=", foo = "Zm9v", foobar = "Zm9vYmFy", ["\251\255"] = "+/8=" }) do
      local for_url = text:gsub("[+/=]", { ["+"] = "-", ["/"] = "_", ["="] = "" })
      same({ base64.encode(plain), base64.encode(plain, URL) }, { text, for_url })
      same(base64.decode(text), plain) same(base64.decode(for_url, URL), plain)
    end
    same(base64.decode("Zm9v\r\nYg\n"), "foob") same(base64.decode("Zg==", URL), "f") same(hex.decode("00fF"), "\0\255")
    for _, text in ipairs({ "Z", "Zg=a", "Z g", "-_8", "Zh==" }) do same(select(2, base64.decode(text)), "it is not base64") end
    same(base64.decode("+/8", URL), nil) same(hex.decode("abc"), nil) same(hex.decode("zz"), nil)
    same({ crypto.equal("a\0b", "a\0b"), crypto.equal("a\0b", "a\0c"), crypto.equal("a", "ab"), crypto.equal("", "") },
         { true, false, false, true })
    same({ #crypto.random(0), #crypto.random(2 ^ 20) }, { 0, 2 ^ 20 })
    local seen = {}
    for _ = 1, 1000 do
      local id, bytes = crypto.uuid(), crypto.random(16)
      assert(#id == 36 and id:find("^%x+%-%x%x%x%x%-4%x%x%x%-[89ab]%x%x%x%-%x+$") and not seen[id] and not seen[bytes], id)
      seen[id], seen[bytes] = true, true
    end"#;

fn known_answers(io: Io) {
    let server = start(io, json!({}), "", &[]);
    server.evaluate(VECTORS);
    for (statement, complaint) in [
        ("app.crypto.random(-1)", "from 0 to 1048576"),
        ("app.crypto.hash('md5', '')", "must be \"sha256\""),
        ("app.crypto.hmac('sha256', nil, '')", "the key must be a string, not nil"),
        ("app.crypto.equal(nil, nil)", "must be a string"),
        ("app.base64.encode('', { uri = true })", "no option \"uri\""),
        ("app.password.verify(nil, '')", "must be a string"),
    ] {
        assert_mentions(&server.misuse(statement), &[complaint]);
    }
}

fn a_signed_token_is_accepted(io: Io) {
    let source = "secret = ('hush'):rep(8) sign = app.crypto.sign_jwt \
                  app.get('/me', { auth = app.jwt { secret = secret } }, function(req) return req.user end)";
    let mut server = start(io, json!({}), source, &[]);
    let me = |arguments: &str| {
        server.dial().ask(tokens::bearer("GET /me", &server.evaluate(&format!("return sign({arguments})"))))
    };
    let user =
        me("{ sub = 'ann', roles = { 'a' } }, { secret = secret, lifetime = 60, algorithm = 'HS512' }")
            .json();
    assert_eq!((&user["id"], &user["roles"]), (&json!("ann"), &json!(["a"])));
    assert_eq!(user["exp"].as_u64().unwrap() - user["iat"].as_u64().unwrap(), 60);
    assert_eq!(me("{ sub = 9007199254740993LL }, { secret = secret }").json()["id"], "9007199254740993");
    me("{ sub = 'ann', exp = app.now() - 1 }, { secret = secret }").is(401);
    me("{ sub = 'ann' }, { secret = secret .. '!' }").is(401);
    for (statement, complaint) in [
        ("sign({})", "either `secret` or `key`"),
        ("sign({}, secret)", "takes two tables"),
        ("sign({}, { secret = '' })", "is empty"),
        ("sign({}, { secret = secret, algorithm = 'none' })", "is not known"),
        ("sign({}, { secret = secret, algorithm = 'RS256' })", "needs `key`"),
        ("sign({}, { key = secret })", "no unencrypted private key"),
        ("sign({ exp = '1h' }, { secret = secret })", "must be a time"),
        ("sign({ exp = 1 }, { secret = secret, lifetime = 1 })", "not both"),
        ("sign({ a = ('x'):rep(2 ^ 16) }, { secret = secret })", "over 65536 bytes"),
    ] {
        let message = server.misuse(statement);
        assert!(message.contains(complaint) && !message.contains("hush"), "{message}");
    }
    assert_keeps_secret(&mut server, "hush");
}

/// The bcrypt hash was made by the C library's crypt(3).
const PASSWORDS: &str = r#"
    local hash, verify = app.password.hash, app.password.verify
    local stored = hash("pass\0word")
    mentions(stored, "$argon2id$v=19$m=19456,t=2,p=1$")
    same({ verify("pass\0word", stored), verify("pass", stored), stored == hash("pass\0word") }, { true, false, false })
    same({ verify("", nil) }, { false }) same({ verify("", app.null) }, { false })
    local bcrypt = "$05$CCCCCCCCCCCCCCCCCCCCC.E5YPO9kmyuRGyh0XouQYb4YMJKvyOeW"
    same({ verify("U*U", "$2a" .. bcrypt), verify("U*U", "$2y" .. bcrypt .. "  "), verify("U*V", "$2b" .. bcrypt) }, { true, true, false })
    local function refuses(why, text)
      local ok, reason = verify("pass\0word", text)
      same(ok, false) mentions(reason, why)
    end
    for _, costs in ipairs({ "m=4294967295,t=1,p=1", "m=8,t=4294967295,p=1", "m=262144,t=5,p=1", "m=1024,t=1,p=128" }) do
      refuses("costs too much", (stored:gsub("m=19456,t=2,p=1", costs)))
    end
    refuses("costs too much", "$2b$31" .. bcrypt:sub(4))
    refuses("stored hash", (stored:gsub("p=1", "p=1,t=4000000000")))
    for _, text in ipairs({ "", "pass\0word", "\255", "$2b$", "$2b$00" .. bcrypt:sub(4), stored:match("^(.*)%$"), stored:rep(9) }) do
      refuses("stored hash", text)
    end
    refuses("stored hash", (stored:gsub("p=1", "p=4294967295")))
    refuses("stored hash", (stored:gsub("argon2id", "scrypt")))
    same({ verify(("x"):rep(4097), stored) }, { false, "the password is over 4096 bytes" })
    raises("400 the password is over", hash, ("x"):rep(4097))"#;

fn passwords_are_checked(io: Io) {
    start(io, json!({}), "", &[]).evaluate(PASSWORDS);
}

fn a_rush_of_passwords_is_bounded(io: Io) {
    let source = "app.task('rush', function() for _ = 1, 1500 do app.spawn(function() \
                    local ok, problem = pcall(app.password.hash, 'a') \
                    if not ok then print(problem) end end) end end)";
    let mut server = start(io, json!({}), source, &[]);
    server.wait_for_stdout("503 passwords cannot be checked now");
    server.wait_for_stderr("1000 calls are already waiting");
    // The task's calls leave the queue with it, or this one would be refused or wait behind them.
    server.reload_with("");
    assert_eq!(server.evaluate("return app.password.verify('b', app.password.hash('b'))"), "true");
    server.reload_with(source);
    server.stop();
}

fn the_example_of_the_page_works(io: Io) {
    let server = start(io, json!({}), &examples_of("crypto.md"), &[("SECRET", &"s".repeat(32))]);
    let send = |path: &str, password: &str| {
        server.dial().ask(post(path, json!({"name": "ann", "password": password}).to_string()))
    };
    send("/login", "sesame").is(401);
    send("/signup", "sesame").is(201);
    send("/login", "other").is(401);
    let token = send("/login", "sesame").json()["token"].as_str().unwrap().to_owned();
    assert_eq!(server.dial().ask(tokens::bearer("GET /me", &token)).json(), json!({"id": "ann"}));
    let signature =
        server.evaluate("return app.hex.encode(app.crypto.hmac('sha256', os.getenv('SECRET'), ''))");
    server.dial().ask(head("POST /webhook", &format!("X-Signature: {signature}\r\n"))).says("thanks");
    server.dial().ask(post("/webhook", "")).is(401);
}
