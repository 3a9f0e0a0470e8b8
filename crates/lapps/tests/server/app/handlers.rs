//! What an HTTP handler is given, and what becomes of its results.

use super::harness::*;

on_both_reactors!(
    the_most_specific_route_answers,
    the_request_is_decoded,
    results_become_responses,
    a_failure_costs_one_request_and_shows_nothing,
    auth_comes_before_the_handler,
    cors_covers_preflights_and_errors,
);

/// Returns what the body of the request evaluates to.
const RETURNING: &str =
    "app.post('/return', function(req) return loadstring('local app = ... ' .. req.body)(app) end)";

fn the_most_specific_route_answers(io: Io) {
    let server = serve(
        io,
        "for _, path in ipairs{'/', '/u/me', '/u/:id', '/u/:id/posts/:post', '/u/*rest', '/café'} do
           app.get(path, function(req) return {path, req.params} end)
         end
         for _, verb in ipairs{'post', 'put', 'patch', 'delete', 'any'} do
           app[verb]('/verb', function(req) return verb .. ' ' .. req.method end)
         end",
    );
    for (target, expected) in [
        ("/?a=b", json!(["/", {}])),
        ("/u/me", json!(["/u/me", {}])),
        ("/u/a%2Fb%20c+d", json!(["/u/:id", {"id": "a/b c+d"}])),
        ("/u/me/posts/7", json!(["/u/:id/posts/:post", {"id": "me", "post": "7"}])),
        ("/u/me/other/", json!(["/u/*rest", {"rest": "me/other/"}])),
        ("/caf%C3%A9", json!(["/café", {}])),
        ("http://localhost/u/7", json!(["/u/:id", {"id": "7"}])),
    ] {
        assert_eq!(server.visit(target).json(), expected, "{target}");
    }
    server.visit("/u/%ff").is(400);
    for text in ["post POST", "put PUT", "patch PATCH", "delete DELETE", "any GET", "any PURGE"] {
        server.dial().ask(head(&format!("{} /verb", text.split_once(' ').unwrap().1), "")).says(text);
    }
}

fn the_request_is_decoded(io: Io) {
    let server = serve(
        io,
        "app.any('/show/:x', function(req)
           gate('late')
           return {req.method, req.path, req.query, req.headers['x-many'], req.cookies, req.body, req.ip, req.params}
         end)
         app.post('/json', function(req) return {req:json()} end)
         app.post('/form', function(req) return req:form() end)",
    );
    let fields =
        "X-Many: 1\r\nx-MANY: 2\r\nCookie: a=1; b=\"x%20y\"\r\nCookie: c=d=e\r\nContent-Length: 2\r\n";
    let mut client = server.dial();
    client.write(head("PUT /show/a%20b?q=x+y%26&empty&list[]=1&list[]=2", fields) + "hi");
    // Other requests pass through the worker's buffers before the parts are first used.
    server.wait_at_gate("late");
    server.open_gate("late");
    let query = json!({"q": "x y&", "empty": "", "list[]": ["1", "2"]});
    let cookies = json!({"a": "1", "b": "x y", "c": "d=e"});
    let expected = json!(["PUT", "/show/a b", query, "1, 2", cookies, "hi", "127.0.0.1", {"x": "a b"}]);
    assert_eq!(client.reply().json(), expected);

    for document in [json!({"a": [], "b": {}, "c": null}), json!(false), json!(null)] {
        assert_eq!(client.ask(post("/json", document.to_string())).json(), json!([document]));
    }
    for body in [&b""[..], b"{", b"{} x", b"\"\xff\"", &[b'['; 100_000]] {
        assert_eq!(client.ask(post("/json", body)).is(400).json()["error"]["code"], 400);
    }
    assert_eq!(client.ask(post("/form", "a=1+2&b=%C3%A9")).json(), json!({"a": "1 2", "b": "é"}));
    client.ask(head("POST /form", "Content-Type: multipart/form-data; boundary=x\r\n")).is(400);
}

fn results_become_responses(io: Io) {
    let mut server = serve(io, RETURNING);
    let mut client = server.dial();
    let mut run = |code: &str| client.ask(post("/return", code));
    run("return 'é'").says("é").has("Content-Type", "text/plain; charset=utf-8");
    assert_eq!(run("return {a = {1, 2}}, 201").is(201).json(), json!({"a": [1, 2]}));
    run("return").is(404);
    run("return 'dropped', 204").is(204).lacks("Content-Length");
    run("return 'dropped', 205").is(205).has("Content-Length", "0");
    run("return nil, 303, {Location = '/there'}").is(303).has("Location", "/there");
    run("return '<p>', nil, {['content-type'] = 'text/html'}").says("<p>").has("Content-Type", "text/html");
    run("return 'four', 200, {['Content-Length'] = 2, ['Transfer-Encoding'] = 'chunked'}").says("four");
    run("return '', 200, {A = 1700000000123456, B = 0.5}").has("A", "1700000000123456").has("B", "0.5");
    let cookies = run("return '', 200, {['Set-Cookie'] = {'a=1; Path=/', 'b=2'}, None = {}}");
    assert_eq!(cookies.lacks("None").all("Set-Cookie"), ["a=1; Path=/", "b=2"]);
    let refusal = run("app.fail(422, 'no good', {field = 'name'})");
    let error = json!({"code": 422, "message": "no good", "data": {"field": "name"}});
    assert_eq!(refusal.is(422).json(), json!({"error": error}));
    server.stop();
    assert!(!server.stderr().contains("no good"));
}

fn a_failure_costs_one_request_and_shows_nothing(io: Io) {
    let server = serve(io, &format!("{RETURNING}\napp.get('/raise', function()\nerror('secret') end)"));
    let mut client = server.dial();
    client.ask(get("/raise")).is(500);
    server.wait_for_stderr("stack traceback");
    assert_mentions(&server.stderr(), &["app.lua:3", "secret", "app.get(\"/raise\")"]);
    for (code, logged) in [
        ("app.sleep(0) error('after a wait')", "after a wait"),
        ("error({code = 7})", r#"the table {"code":7}"#),
        ("return nil, {code = 8}", r#"the table {"code":8}"#),
        ("error({print})", "table: 0x"),
        ("return nil, 'a reason'", "a reason"),
        ("local function f() return 1 + f() end f()", "stack overflow"),
        ("return 5", "returns a string, a table"),
        ("return '', 101", "from 200 to 599"),
        ("return {1, x = 2}", "both items and named members"),
        ("app.fail(200, 'fine')", "from 400 to 599"),
        ("return '', 200, {Good = 'a', Bad = 'a\\r\\nInjected: 1'}", "\"Bad\""),
        ("return '', 200, {Good = 'a', List = {'a', 'b\\nInjected: 1'}}", "\"List\""),
        ("return '', 200, {Good = 'a', Nul = 'a\\0'}", "\"Nul\""),
        ("return '', 200, {Good = 'a', ['Injected: 1\\r\\nX'] = 'a'}", "bad name"),
        ("return '', 200, {Good = 'a', Flag = true}", "\"Flag\""),
        ("return '', 200, {Good = 'a', Mixed = {'a', b = 'c'}}", "\"Mixed\""),
        ("return '', 200, {Good = 'a', Holed = {'a', [3] = 'c'}}", "\"Holed\""),
    ] {
        case(code);
        let reply = client.ask(post("/return", code));
        reply.is(500).lacks("Good").lacks("Injected");
        assert_eq!(reply.json(), json!({"error": {"code": 500, "message": "Internal Server Error"}}));
        server.wait_for_stderr(logged);
        client.ask(post("/return", "return 'next'")).says("next").lacks("Good");
    }
}

fn auth_comes_before_the_handler(io: Io) {
    let server = serve(
        io,
        "local function auth(req) app.sleep(0) return loadstring('local app = ... ' .. req.body)(app) end
         app.post('/me', {auth = auth}, function(req) print('handled') return req.user.id end)",
    );
    let mut client = server.dial();
    for (code, status) in [
        ("return nil", 401),
        ("return false", 401),
        ("return {id = 'ann', exp = app.now() - 1}", 401),
        ("app.fail(403, 'not you')", 403),
        ("return true", 500),
        ("return {id = 7}", 500),
        ("return nil, 'no database'", 500),
    ] {
        case(code);
        client.ask(post("/me", code)).is(status);
    }
    client.ask(post("/me", "return {id = 'ann'}")).says("ann");
    assert_eq!(server.stdout(), "handled\n");
}

fn cors_covers_preflights_and_errors(io: Io) {
    const ALLOW: &str = "Access-Control-Allow-Origin";
    let server = serve(
        io,
        "local function auth(req) return req.headers.authorization and {id = 'ann'} end
         app.put('/own', {origins = {'https://a.example'}, auth = auth, max_body = 1}, function() error('no') end)
         app.get('/public', {origins = '*'}, function() return 'all' end)
         app.get('/private', function() return 'none' end)",
    );
    let from = |origin: &str, line: &str, fields: &str| {
        server.dial().ask(head(line, &format!("Origin: {origin}\r\n{fields}")))
    };
    let asking = "Access-Control-Request-Method: PUT\r\nAccess-Control-Request-Headers: authorization\r\n";
    from("https://a.example", "OPTIONS /own", asking)
        .is(204)
        .has(ALLOW, "https://a.example")
        .has("Access-Control-Allow-Methods", "PUT")
        .has("Access-Control-Allow-Headers", "authorization")
        .has("Access-Control-Allow-Credentials", "true");
    for (line, fields, status) in [
        ("PUT /own", "", 401),
        ("PUT /own", "Authorization: x\r\n", 500),
        ("PUT /own", "Content-Length: 2\r\n", 413),
        ("GET /own", "", 405),
    ] {
        from("https://a.example", line, fields)
            .is(status)
            .has(ALLOW, "https://a.example")
            .has("Vary", "Origin");
    }
    for origin in ["https://a.example.org", "http://a.example", "https://a.example:8443", "null"] {
        from(origin, "OPTIONS /own", asking).is(403).lacks(ALLOW);
        from(origin, "PUT /own", "").lacks(ALLOW).has("Vary", "Origin");
        from(origin, "GET /public", "").says("all").has(ALLOW, "*").lacks("Access-Control-Allow-Credentials");
        from(origin, "GET /private", "").says("none").lacks(ALLOW);
    }
}
