//! `app.file`, and responses that are compressed.

use std::io::Read;

use flate2::read::GzDecoder;

use super::harness::*;

on_both_reactors!(
    a_handler_answers_with_a_file,
    a_route_compresses_text_for_those_who_take_it,
    a_static_file_is_sent_in_its_best_form,
);

fn taking(codings: &str, target: &str) -> String {
    head(&format!("GET {target}"), &format!("Accept-Encoding: {codings}\r\n"))
}

#[track_caller]
fn gunzip(reply: &Reply) -> String {
    let mut text = String::new();
    let body = &reply.has("Content-Encoding", "gzip").has("Vary", "Accept-Encoding").body;
    GzDecoder::new(&body[..]).read_to_string(&mut text).unwrap();
    text
}

fn a_handler_answers_with_a_file(io: Io) {
    let source = r#"app.get("/file", function(req)
                      return app.file(req.query.path, { root = "kept", download = req.query.as }), nil, { Own = "yes" }
                    end)
                    app.get("/gone", function() return app.file("kept/a.txt", { type = "text/html" }), 410 end)"#;
    let large = "x".repeat(1 << 20);
    let server =
        home(io, json!({}), source).file("site/kept/a.txt", "file").file("site/kept/large", &large).start();
    let mut client = server.dial();
    let reply = client.ask(get("/file?path=a.txt"));
    reply.says("file").has("Content-Type", "text/plain; charset=utf-8").has("Own", "yes");
    let known = format!("If-None-Match: {}\r\n", reply.header("ETag").unwrap());
    client.ask(head("GET /file?path=a.txt", &known)).is(304);
    assert_eq!(client.ask(head("GET /file?path=a.txt", "Range: bytes=2-\r\n")).is(206).text(), "le");
    assert!(client.ask(get("/file?path=large")).text() == large);
    client
        .ask(get("/file?path=a.txt&as=%C3%A9%22%0A.txt"))
        .has("Content-Disposition", "attachment; filename=\"____.txt\"; filename*=UTF-8''%C3%A9%22%0A.txt");
    for path in ["none", "../app.lua", "", "a.txt%00"] {
        client.ask(get(&format!("/file?path={path}"))).is(404);
    }
    assert_eq!(client.ask(get("/gone")).is(410).has("Content-Type", "text/html").text(), "file");
}

fn a_route_compresses_text_for_those_who_take_it(io: Io) {
    let server = serve(
        io,
        "local on = { compress = true } \
         app.get('/text/:n', on, function(req) return ('ab'):rep(req.params.n), 200, { ['Content-Type'] = req.query.type } end) \
         app.get('/json', on, function() return { ('ab'):rep(1000) } end) \
         app.get('/stream', on, function() return function(write) write('ab') gate('stream') write('cd') end end) \
         app.get('/plain', function() return ('ab'):rep(1000) end)",
    );
    let mut client = server.dial();
    for count in [1000, 500_000] {
        assert!(gunzip(&client.ask(taking("br, gzip", &format!("/text/{count}")))) == "ab".repeat(count));
    }
    assert_eq!(gunzip(&client.ask(taking("gzip", "/json"))), json!(["ab".repeat(1000)]).to_string());
    client.ask(taking("gzip;q=0", "/text/1000")).lacks("Content-Encoding").has("Vary", "Accept-Encoding");
    for target in ["/text/1", "/text/1000?type=image/png", "/plain"] {
        client.ask(taking("gzip", target)).is(200).lacks("Content-Encoding");
    }
    let mut reply = client.write(taking("gzip", "/stream")).reply_head();
    reply.body = client.chunk();
    let mut first = [0; 2];
    GzDecoder::new(&reply.body[..]).read_exact(&mut first).unwrap();
    assert_eq!(&first, b"ab");
    server.open_gate("stream");
    while let chunk @ [_, ..] = &client.chunk()[..] {
        reply.body.extend(chunk);
    }
    assert_eq!(gunzip(&reply), "abcd");
}

fn a_static_file_is_sent_in_its_best_form(io: Io) {
    let source = "app.static('/', 'public', { types = { own = 'text/x-own' } }) \
                  app.static('/off', 'public', { compress = false })";
    let text = "ab".repeat(200_000);
    let home =
        home(io, json!({}), source).file("site/public/a.js", &text).file("site/public/b.own", &text[..2000]);
    let server = home.file("site/public/a.js.br", "brotli").start();
    let mut client = server.dial();
    let brotli = client.ask(taking("gzip, br", "/a.js"));
    brotli.says("brotli").has("Content-Encoding", "br").has("Content-Type", "text/javascript; charset=utf-8");
    let (gzip, plain) = (client.ask(taking("gzip", "/a.js")), client.ask(get("/a.js")));
    assert!(gunzip(&gzip) == text && plain.has("Vary", "Accept-Encoding").text() == text);
    assert!(gzip.header("ETag") != plain.header("ETag") && gzip.header("ETag") != brotli.header("ETag"));
    assert_eq!(
        client.ask(head("GET /a.js", "Accept-Encoding: gzip\r\nRange: bytes=0-1\r\n")).is(206).text(),
        "ab"
    );
    assert_eq!(gunzip(client.ask(taking("gzip", "/b.own")).has("Content-Type", "text/x-own")), text[..2000]);
    client.ask(taking("gzip, br", "/off/a.js")).is(200).lacks("Content-Encoding");
}
