//! `app.fetch`.

use std::fs;

use super::upstream::{response, upstream};
use super::*;

on_both_reactors!(
    requests_and_responses_are_whole,
    credentials_stay_with_their_origin,
    a_redirect_keeps_or_drops_the_body,
    gzip_is_read_to_its_end,
    failures_give_a_reason,
    certificates_are_verified
);

fn mirror() -> String {
    upstream(|request| response(200, "", request))
}

fn requests_and_responses_are_whole(io: Io) {
    let elsewhere = mirror();
    let url = upstream(move |request| match request.split([' ', '?']).nth(1).unwrap() {
        "/odd" => response(418, "X-A: 1\r\nx-a: 2\r\nSet-Cookie: a=1, b\r\nSet-Cookie: c=2\r\n", b"\xff\0"),
        "/near" => response(302, "Location: /there\r\n", ""),
        "/far" => response(307, &format!("Location: {elsewhere}/there\r\n"), ""),
        _ => response(200, "", request),
    });
    let source = "url = os.getenv('URL') at_load = app.fetch(url .. '/load').body";
    start(io, json!({}), source, &[("URL", &url)]).evaluate(
        r#"mentions(at_load, "GET /load HTTP/1.1")
        local odd = app.fetch(url .. "/odd")
        same(odd.status, 418) same(odd.body, "\255\0")
        same(odd.headers, { ["x-a"] = "1, 2", ["set-cookie"] = { "a=1, b", "c=2" }, ["content-length"] = "2" })

        local function sent(path, options) return assert(app.fetch(url .. path, options)).body end
        mentions(sent("/?a=1", { query = { b = "x&y=é #", c = { 1, true } } }), "GET /?a=1&b=x%26y%3D%C3%A9+%23&c=1&c=true ")
        local json = sent("/", { body = { a = app.array() } })
        mentions(json, "POST /") mentions(json, "content-type: application/json") mentions(json, '\r\n\r\n{"a":[]}')
        mentions(sent("/", { form = { a = "1 2" } }), "\r\n\r\na=1+2")
        mentions(sent("/", { method = "post" }), "content-length: 0")
        local raw = sent("/", { method = "DELETE", body = "\255\0", headers = { ["Content-Length"] = 1, X = { "1", 2 } } })
        mentions(raw, "x: 1\r\nx: 2\r\n") mentions(raw, "content-length: 2\r\n") mentions(raw, [[\xff\x00]])

        local login = { headers = { authorization = "secret" } }
        mentions(sent("/near", login), "authorization: secret")
        mentions(sent("/far?key=secret", login), "GET /there")
        same(sent("/far?key=secret", login):find("secret"), nil)
        same(app.fetch(url .. "/near", { follow_redirects = false }).status, 302)"#,
    );
}

/// Redirects `/STATUS/LOCATION`, and mirrors any other request.
fn redirector() -> String {
    upstream(|request| {
        let step = request.split(' ').nth(1).unwrap()[1..].split_once('/');
        match step.and_then(|(status, rest)| Some((status.parse().ok()?, rest))) {
            Some((status, url)) if url.contains("://") && !url.starts_with('3') => {
                response(status, &format!("Location: {url}\r\n"), "")
            }
            Some((status, path)) => response(status, &format!("Location: /{path}\r\n"), ""),
            None => response(200, "", request),
        }
    })
}

fn credentials_stay_with_their_origin(io: Io) {
    start(io, json!({}), "", &[("A", &redirector()), ("B", &redirector())]).evaluate(
        r#"local a, b = os.getenv("A"), os.getenv("B")
        local headers = { authorization = "secret", cookie = "secret", ["proxy-authorization"] = "secret", host = "secret", x = "kept" }
        local with_login = a:gsub("//", "//ann:pw@")
        for _, path in ipairs({ "/302/" .. b .. "/end", "/302/" .. b .. "/307/end", "/307/" .. b .. "/302/" .. a .. "/302/end" }) do
          local sent = app.fetch(a .. path, { headers = headers }).body
          mentions(sent, "GET /end ") mentions(sent, "x: kept") same(sent:find("secret"), nil)
          same(app.fetch(with_login .. path).body:find("authorization"), nil)
        end
        for _, path in ipairs({ "/302/307/end", "/302/" .. a .. "/end" }) do
          same(select(2, app.fetch(a .. path, { headers = headers }).body:gsub("secret", "")), 4)
          mentions(app.fetch(with_login .. path).body, "authorization: Basic YW5uOnB3")
        end"#,
    );
}

fn a_redirect_keeps_or_drops_the_body(io: Io) {
    start(io, json!({}), "", &[("URL", &redirector())]).evaluate(
        r#"local url = os.getenv("URL")
        for path, case in pairs({
          ["/301/"] = "POST GET", ["/302/"] = "PUT PUT", ["/303/"] = "PUT GET", ["/307/"] = "POST POST",
          ["/308/"] = "POST POST", ["/302/307/"] = "POST GET",
        }) do
          local first, last = case:match("(.*) (.*)")
          local sent = app.fetch(url .. path .. "end", { method = first, body = { 1 } }).body
          mentions(sent, last .. " /end ")
          for _, part in ipairs({ "content-type", "content-length", "[1]" }) do
            same({ path, part, sent:find(part, 1, true) ~= nil }, { path, part, last ~= "GET" })
          end
        end
        same(app.fetch(url .. ("/302"):rep(10) .. "/end").status, 200)
        same(app.fetch(url .. "/300/end").status, 300)
        mentions(select(2, app.fetch(url .. "/302/file:///end")), "neither http nor https")"#,
    );
}

fn gzip_is_read_to_its_end(io: Io) {
    let home = Installation::empty(io).file("a", "one ").file("b", "").file("c", "two".repeat(50_000));
    Process::finish(home.isolated("gzip").args(["a", "b", "c"]), 0);
    let packed = ["a.gz", "b.gz", "c.gz"].map(|name| fs::read(home.path(name)).unwrap()).concat();
    let url = upstream(move |request| {
        let (coding, body) = match request.split(' ').nth(1).unwrap() {
            "/members" => ("gzip", packed.clone()),
            "/old-name" => ("X-GZip", packed.clone()),
            "/padded" => ("gzip", [&packed[..], b"\0\0\r\n"].concat()),
            "/cut" => ("gzip", packed[..packed.len() - 1].to_vec()),
            "/more" => ("gzip", [&packed[..], b"and some plain text"].concat()),
            "/empty" => ("gzip", Vec::new()),
            _ => ("other", request.into()),
        };
        response(200, &format!("Content-Encoding: {coding}\r\n"), body)
    });
    start(io, json!({}), "", &[("URL", &url)]).evaluate(
        r#"local function get(path, options) return app.fetch(os.getenv("URL") .. path, options) end
        for _, path in ipairs({ "/members", "/old-name", "/padded", "/more" }) do
          same(get(path), { status = 200, headers = {}, body = "one " .. ("two"):rep(50000) })
        end
        mentions(select(2, get("/members", { max_body = 150003 })), "`max_body`")
        mentions(select(2, get("/cut")), "damaged or cut short")
        same(get("/empty").body, "")
        same(get("/").headers["content-encoding"], "other")
        mentions(get("/").body, "accept-encoding: gzip")
        mentions(get("/", { headers = { range = "bytes=1-" } }).body, "accept-encoding: identity")"#,
    );
}

fn failures_give_a_reason(io: Io) {
    let home = Installation::empty(io).file("zeros", vec![0; MIB]);
    Process::finish(home.isolated("gzip").arg("zeros"), 0);
    let packed = fs::read(home.path("zeros.gz")).unwrap();
    let url = upstream(move |request| match request.split([' ', '?']).nth(1).unwrap() {
        "/silent" => Vec::new(),
        "/stalled" => b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n1".into(),
        "/packed" => response(200, "Content-Encoding: gzip\r\n", &packed),
        "/loop" => response(302, "Location: /loop\r\n", ""),
        _ => b"nonsense\r\n\r\n".into(),
    });
    let closed = format!("http://user:secret@{}/secret?secret", private_address(1));
    let server = start(io, json!({}), "url = os.getenv('URL')", &[("URL", &url), ("CLOSED", &closed)]);
    let mut waiting = server.dial();
    waiting.write(post("/eval", "print('fetching') app.fetch(url .. '/silent', { timeout = 1e300 })"));
    server.wait_for_stdout("fetching");
    server.evaluate(
        r#"local function reason(...)
          local response, text = app.fetch(...)
          same(response, nil) same(text:find("secret"), nil)
          return text
        end
        mentions(reason(os.getenv("CLOSED")), "Connection refused")
        mentions(reason(url .. "/silent?secret", { timeout = 0.05 }), "timed out after 0.05 s")
        mentions(reason(url .. "/stalled", { timeout = 0.05 }), "timed out")
        mentions(reason(url .. "/nonsense"), "invalid HTTP")
        mentions(reason(url .. "/loop"), "over 10 redirects")
        same(#app.fetch(url .. "/packed", { max_body = 2 ^ 20 }).body, 2 ^ 20)
        mentions(reason(url .. "/packed", { max_body = 2 ^ 20 - 1 }), "`max_body`")
        mentions(reason("file:///secret"), "must start with http")
        mentions(reason("secret"), "not valid")"#,
    );
    for (statement, complaint) in [
        ("app.fetch()", "the URL must be a string, not nil"),
        ("app.fetch(url, { timout = 1 })", "no option \"timout\""),
        (r"app.fetch(url, { headers = { a = 'b\r\nc: d' } })", "control character"),
        ("app.fetch(url, { headers = { 'a: b' } })", "not lists"),
        ("app.fetch(url, { method = 'GET /' })", "no method"),
        ("app.fetch(url, { body = { print } })", "function"),
        ("app.fetch(url, { body = '', form = {} })", "not both"),
        ("string.gsub('a', '.', function() app.fetch(url) end)", "cannot wait"),
    ] {
        assert_mentions(&server.misuse(statement), &[complaint]);
    }
}

fn certificates_are_verified(io: Io) {
    let source = format!("app.get('/down', function() return '', 302, {{ location = '{}' }} end)", mirror());
    let secure = serve_over(io, Transport::Tls, &source);
    let (port, root) = (secure.address.port(), secure.home.identity.as_ref().unwrap().path("root.pem"));
    let fetch = |server: &Server, host: &str, path: &str| {
        server.evaluate(&format!(
            "local r, why = app.fetch('https://{host}:{port}{path}') return why or r.body"
        ))
    };
    let trusting = start(io, json!({}), "", &[("SSL_CERT_FILE", root.to_str().unwrap())]);
    assert_eq!(fetch(&trusting, "localhost", "/gates/a"), "open");
    assert_mentions(&fetch(&trusting, "127.0.0.1", "/gates/a"), &["not valid for name"]);
    assert_mentions(&fetch(&trusting, "localhost", "/down"), &["from https to http"]);
    assert_mentions(&fetch(&start(io, json!({}), "", &[]), "localhost", "/gates/a"), &["UnknownIssuer"]);
}
