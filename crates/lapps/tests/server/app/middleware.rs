//! `app.use`, `app.on_error`, `app.headers`, `limit`, and what goes into headers and pages.

use super::harness::*;

on_both_reactors!(
    layers_run_in_order_around_everything,
    a_header_with_capitals_replaces_its_like,
    a_prefix_cannot_be_dodged,
    a_layer_that_fails_or_waits_costs_only_its_request,
    every_response_has_the_headers_of_the_site,
    on_error_writes_what_no_handler_has,
    a_limit_counts_each_address_over_workers_and_reloads,
    a_request_has_an_id_and_all_its_values,
    text_stays_text_in_a_cookie_and_a_page,
);

fn with_files(io: Io, source: &str) -> Server {
    home(io, json!({}), source)
        .file("site/public/a.txt", "file")
        .file("site/public/admin/b.txt", "secret")
        .start()
}

fn upgrade(target: &str) -> String {
    let fields = "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n\
                  Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n";
    head(&format!("GET {target}"), fields)
}

fn layers_run_in_order_around_everything(io: Io) {
    let server = with_files(
        io,
        r#"for _, name in ipairs({ "outer", "inner" }) do
             app.use(function(req, next)
               req.state.way = (req.state.way or "") .. name .. " "
               local body, status, headers = next(req)
               headers.way = (headers.way or status) .. " " .. name
               return body, status, headers
             end)
           end
           local function auth(req) req.state.way = req.state.way .. "auth" return not req.query.no and { id = "a" } end
           app.post("/way", { auth = auth }, function(req) return req.state.way .. #req.body, 200, { WAY = "own" } end)
           app.get("/stream", function() return function(write) write("a") write("b") end end)
           app.static("/", "public")
           app.ws("/ws", { auth = auth, message = echo })"#,
    );
    let mut client = server.dial();
    client.ask(post("/way", "abc")).says("outer inner auth3").has("way", "own inner outer");
    client.ask(post("/way", vec![b'x'; 300_000])).says("outer inner auth300000");
    client.ask(post("/way?no=1", "")).is(401).has("way", "401 inner outer");
    client.ask(get("/way")).is(405).has("way", "405 inner outer").has("Allow", "OPTIONS, POST");
    client.ask(get("/stream")).says("ab").has("way", "200 inner outer");
    client.ask(get("/a.txt")).says("file").has("way", "200 inner outer");
    assert_eq!(client.ask(head("GET /a.txt", "Range: bytes=1-2\r\n")).is(206).text(), "il");
    client.ask(get("/none")).is(404).has("way", "404 inner outer");
    server.dial().ask(upgrade("/ws?no=1")).is(401).has("way", "401 inner outer");
    client.ask(upgrade("/ws")).is(101).has("way", "101 inner outer");
    assert_eq!(client.say("through"), "through");
}

fn a_header_with_capitals_replaces_its_like(io: Io) {
    let server = serve(
        io,
        r#"app.use("/page", function(req, next)
             local body, status, headers = next(req)
             for i = 1, 20 do headers["Name-" .. i] = "outer" end
             headers["Set-Cookie"] = "b=2"
             return body, status, headers
           end)
           app.get("/page", function()
             local headers = { ["Set-Cookie"] = "a=1" }
             for i = 1, 20 do headers["Name-" .. i] = "inner" end
             return "", 200, headers
           end)"#,
    );
    let reply = server.visit("/page");
    (1..=20).for_each(|number| _ = reply.has(&format!("Name-{number}"), "outer"));
    assert_eq!(reply.all("Set-Cookie"), ["a=1", "b=2"]);
}

fn a_prefix_cannot_be_dodged(io: Io) {
    let server = with_files(
        io,
        r#"app.use("/admin", function() return "guarded", 403 end)
           app.static("/", "public")
           app.ws("/admin/ws", echo)
           app.get("/*rest", function() return "open" end)"#,
    );
    let spellings = "/admin /admin/ /admin/b.txt /%61dmin/b.txt //admin/b.txt /./admin /x/../admin/b.txt \
                     /admin%2Fb.txt /admin/../a.txt /x/%2e%2e/admin /admin?x http://localhost/admin/b.txt";
    for target in spellings.split(' ') {
        assert_eq!(server.visit(target).is(403).text(), "guarded", "{target}");
    }
    server.dial().ask(upgrade("/admin/ws")).is(403);
    for target in ["/administrator", "/x/admin"] {
        server.visit(target).says("open");
    }
    assert_mentions(&server.misuse("app.use(print)"), &["only while the application loads"]);
}

fn a_layer_that_fails_or_waits_costs_only_its_request(io: Io) {
    let mut server = with_files(
        io,
        r#"app.use("/raises", function() error("in the layer") end)
           app.use("/admin", function(req, next) gate("layer") return next(req) end)
           app.static("/", "public")"#,
    );
    server.visit("/raises").is(500);
    server.wait_for_stderr("in the layer");
    let mut waiting = server.dial();
    waiting.write(get("/admin/b.txt"));
    server.wait_at_gate("layer");
    server.visit("/a.txt").says("file");
    server.reload_with("");
    server.open_gate("layer");
    waiting.reply().says("secret");
}

fn every_response_has_the_headers_of_the_site(io: Io) {
    let server = with_files(
        io,
        r#"app.headers({ ["X-Site"] = "all" })
           app.get("/own", function() return "", 200, { ["x-site"] = "own" } end)
           app.get("/raises", function() error("no") end)
           app.get("/later", function() app.fail(503, nil, nil, { ["Retry-After"] = 7 }) end)
           app.post("/small", { max_body = 2 }, function() return "" end)
           app.static("/", "public")
           app.ws("/ws", echo)"#,
    );
    server.visit("/own").has("X-Site", "own");
    server.visit("/later").has("Retry-After", "7");
    let statuses = [("/a.txt", 200), ("/admin/", 404), ("/small", 405), ("/raises", 500), ("/later", 503)];
    for (target, status) in statuses {
        server.visit(target).is(status).has("X-Site", "all");
    }
    server.dial().ask(post("/small", "abc")).is(413).has("X-Site", "all");
    server.dial().ask(upgrade("/ws")).is(101).has("X-Site", "all");
}

fn on_error_writes_what_no_handler_has(io: Io) {
    let server = serve(
        io,
        r#"app.on_error(function(req, error)
             assert(not req.query.raise, "in on_error")
             return not req.query.usual and error.code .. " " .. error.message .. " " .. tostring(error.data) or nil
           end)
           app.get("/raises", function() error("secret") end)
           app.get("/fails", function() app.fail(409, "taken", 7, { Why = "so" }) end)
           app.get("/own", function() return "mine", 400 end)
           app.post("/small", { max_body = 2 }, function() return "" end)"#,
    );
    assert_eq!(server.visit("/none").is(404).text(), "404 Not Found nil");
    assert_eq!(server.visit("/raises").is(500).text(), "500 Internal Server Error nil");
    assert_eq!(server.visit("/fails").is(409).has("Why", "so").text(), "409 taken 7");
    assert_eq!(server.visit("/own").is(400).text(), "mine");
    assert!(server.visit("/small").is(405).has("Allow", "OPTIONS, POST").text().starts_with("405 "));
    assert!(server.dial().ask(post("/small", "abc")).is(413).text().starts_with("413 "));
    assert_eq!(server.visit("/none?usual=1").is(404).json()["error"]["code"], 404);
    assert_eq!(server.visit("/none?raise=1").is(500).json()["error"]["code"], 500);
    server.wait_for_stderr("in on_error");
}

fn a_limit_counts_each_address_over_workers_and_reloads(io: Io) {
    let source = "app.get('/login', { limit = { 5, 600 } }, function() return 'in' end) \
                  app.ws('/ws', { limit = { count = 1, seconds = 600 } })";
    let mut server = home(io, json!({"workers": {"workers": 3}}), source).start();
    (0..5).for_each(|_| _ = server.visit("/login").says("in"));
    server.reload_with(source);
    let seconds = server.visit("/login").is(429).header("Retry-After").unwrap().parse::<u32>().unwrap();
    assert!((500..=600).contains(&seconds), "{seconds}");
    Client::dial_from(Some([127, 0, 0, 2].into()), server.address).ask(get("/login")).says("in");
    server.dial().ask(upgrade("/ws")).is(101);
    server.dial().ask(upgrade("/ws")).is(429);
}

fn a_request_has_an_id_and_all_its_values(io: Io) {
    let server = serve(
        io,
        "app.any('/values', function(req) return { req.query_string, req:values('t'), req:values('none') } end) \
         app.get('/id', function(req) print('id ' .. req.id .. ';') error('no') end)",
    );
    let form = "Content-Type: application/x-www-form-urlencoded\r\nContent-Length: 5\r\n";
    let reply = server.dial().ask(head("POST /values?t=a%20b&u=1&t=c", form) + "t=d+e");
    assert_eq!(reply.json(), json!(["t=a%20b&u=1&t=c", ["a b", "c", "d e"], []]));
    server.visit("/id").is(500);
    server.wait_for_stdout(";");
    server.wait_for_stderr(&format!("the request {},", &server.stdout().split(';').next().unwrap()[3..]));
}

fn text_stays_text_in_a_cookie_and_a_page(io: Io) {
    let server = serve(io, "app.get('/cookie', function(req) return req.cookies.a end)");
    let cookie = server.evaluate(r#"return app.cookie("a", 'é; Domain=x\r\n"100%"')"#);
    let (pair, attributes) = cookie.split_once(';').unwrap();
    assert_eq!(attributes, " Path=/; HttpOnly; SameSite=Lax");
    server.dial().ask(head("GET /cookie", &format!("Cookie: {pair}\r\n"))).says("é; Domain=x\r\n\"100%\"");
    assert_eq!(
        server.evaluate("return app.cookie('__Host-a', nil, { http_only = false })"),
        "__Host-a=; Path=/; Max-Age=0; Secure; SameSite=Lax"
    );
    assert_mentions(&server.evaluate("return app.cookie('a', '', { expires = 86400 })"), &["02 Jan 1970"]);
    for call in
        ["'a;b', ''", "'a', '', { path = '/;x' }", "'a', ('x'):rep(5000)", "'__Host-a', '', { path = '/x' }"]
    {
        server.misuse(&format!("app.cookie({call})"));
    }
    assert_eq!(
        server.evaluate(r#"return app.html.escape([[<a b="c" d='e'>&]])"#),
        "&lt;a b=&quot;c&quot; d=&#39;e&#39;&gt;&amp;"
    );
}
