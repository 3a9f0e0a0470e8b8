//! HTTP/1.1 on the wire: persistence, framing, expectations, timeouts and limits.

use std::net::Shutdown;

use super::harness::*;

on_both_reactors!(
    pipelined_responses_keep_their_order,
    requests_may_be_cut_anywhere,
    large_bodies_cross_in_both_framings,
    head_has_the_fields_of_get,
    other_methods_get_405_with_allow,
    an_absolute_target_overrides_host,
    expectations_are_met_or_refused,
    ambiguous_framing_ends_the_connection,
    bodies_have_a_limit,
    what_is_not_utf8_can_go_into_json,
    slow_clients_time_out_and_slow_handlers_do_not,
    http_1_0_gets_no_chunks,
    a_stop_lets_a_running_request_finish,
);

const SOURCE: &str = "
    app.get('/say/:word', function(req) return req.params.word end)
    app.get('/gated/:name', function(req) gate(req.params.name) return req.params.name end)
    app.get('/nap/:seconds', function(req) print('napping') app.sleep(tonumber(req.params.seconds)) return 'awake' end)
    app.post('/echo', function(req) return req.body end)
    app.put('/echo', function(req) return req.body end)
    app.post('/small', {max_body = 10}, function(req) return req.body end)
    app.get('/parts', function() return function(write) write('one') write('') app.sleep(0) write('two') end end)
    app.get('/bye', function() return 'bye', 200, {Connection = 'close'} end)";

const CHUNKED: &str = "Transfer-Encoding: chunked\r\n";

fn pipelined_responses_keep_their_order(io: Io) {
    for transport in TRANSPORTS {
        let server = serve_over(io, transport, SOURCE);
        let mut client = server.dial();
        // More than is read behind a waiting request.
        let later: String = (0..2000).map(|number| get(&format!("/say/{number}"))).collect();
        client.write(
            [get("/gated/a").into(), post("/echo", "body"), get("/parts").into(), later.into()].concat(),
        );
        server.wait_at_gate("a");
        server.visit("/say/meanwhile").says("meanwhile");
        server.open_gate("a");
        for text in ["a", "body", "onetwo"] {
            client.reply().says(text).lacks("Connection");
        }
        (0..2000).for_each(|number| _ = client.reply().says(&number.to_string()));
        client.ask(get("/bye") + &get("/say/unheard")).says("bye").has("Connection", "close");
        client.expect_end();

        let mut client = server.dial();
        client.ask(head("GET /say/last", "Connection: Close\r\n") + &get("/say/unheard")).says("last");
        client.expect_end();
    }
    let server = serve(io, SOURCE);
    let mut client = server.dial();
    client.write(get("/nap/0.01") + &get("/parts")).stream().tcp.shutdown(Shutdown::Write).unwrap();
    client.reply().says("awake");
    client.reply().says("onetwo");
    client.expect_end();
}

fn requests_may_be_cut_anywhere(io: Io) {
    let chunks = "3;name=\"value\"\r\nabc\r\nA\r\n0123456789\r\n0\r\nX-Trailer: 1\r\n\r\n";
    let wire =
        [head("POST /echo", CHUNKED).into(), chunks.into(), post("/echo", "plain"), b"\r\n".into()].concat();
    let wire = [wire, get("/parts").into()].concat();
    for transport in TRANSPORTS {
        let server = serve_over(io, transport, SOURCE);
        let mut clients: Vec<_> = (1..=wire.len()).map(|size| (server.dial(), wire.chunks(size))).collect();
        let mut pacer = server.dial();
        for _ in 0..wire.len() {
            for (client, pieces) in &mut clients {
                client.write(pieces.next().unwrap_or_default());
            }
            // Once the only worker has answered a later request, it has read these pieces by themselves.
            pacer.ask(get("/say/next")).is(200);
        }
        for (client, _) in &mut clients {
            ["abc0123456789", "plain", "onetwo"].into_iter().for_each(|text| _ = client.reply().says(text));
        }
    }
}

fn large_bodies_cross_in_both_framings(io: Io) {
    let body = noise(3 * MIB + 1);
    let mut chunked = head("POST /echo", CHUNKED).into_bytes();
    for chunk in body.chunks(70_001).chain([&[][..]]) {
        chunked.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
    }
    for transport in TRANSPORTS {
        let server = serve_over(io, transport, SOURCE);
        let mut client = server.dial();
        for request in [&post("/echo", &body), &chunked] {
            assert!(client.ask(request).is(200).body == body);
        }
        client.ask(head("POST /echo", "")).says("");
    }
}

fn head_has_the_fields_of_get(io: Io) {
    let server = serve(io, SOURCE);
    let mut client = server.dial();
    for target in ["/say/word", "/parts", "/nowhere", "/echo"] {
        let bare = client.write(head(&format!("HEAD {target}"), "")).reply_head();
        let whole = client.ask(get(target));
        assert_eq!(bare.status, whole.status);
        assert!(bare.header("Date").unwrap().ends_with(" GMT"));
        for name in ["Content-Length", "Content-Type", "Transfer-Encoding", "Allow"] {
            assert_eq!(bare.header(name), whole.header(name), "{name} of {target}");
        }
    }
}

fn other_methods_get_405_with_allow(io: Io) {
    let server = serve(io, SOURCE);
    let mut client = server.dial();
    // A body that nobody wants must not be taken for the next request.
    client.ask(post("/say/x", get("/say/smuggled"))).is(405).has("Allow", "GET, HEAD, OPTIONS");
    client.ask(get("/echo")).is(405).has("Allow", "OPTIONS, POST, PUT");
    client.ask(head("OPTIONS /echo", "")).is(204).has("Allow", "OPTIONS, POST, PUT");
    client.ask(head("OPTIONS *", "")).is(204);
    let missing = client.ask(post("/nowhere", "body"));
    assert_eq!(missing.is(404).json(), json!({"error": {"code": 404, "message": "Not Found"}}));
    client.ask(get("/say/still")).says("still");
}

fn an_absolute_target_overrides_host(io: Io) {
    let server = serve(io, "app.get('/', function(req) return req.headers.host end)");
    for (target, host) in
        [("/?a=http://b/", "localhost"), ("http://a.example:81/", "a.example:81"), ("http://b?c/d", "b")]
    {
        server.visit(target).says(host);
    }
    server.visit("http://user@a.example/").is(400);
    server.dial().ask("GET http://a/ HTTP/1.1\r\nHost: b c\r\n\r\n").is(400);
    for target in ["http:///", "://a/", "a/b://c/"] {
        server.visit(target).is(404);
    }
}

fn expectations_are_met_or_refused(io: Io) {
    let server = serve(io, SOURCE);
    let expecting = |target, length| {
        head(&format!("POST {target}"), &format!("Expect: 100-Continue\r\nContent-Length: {length}\r\n"))
    };
    let mut client = server.dial();
    client.ask(expecting("/echo", 4)).is(100);
    client.ask("body").says("body");
    client.ask(expecting("/echo", 0)).says("");
    let unknown = head("POST /echo", "Expect: miracles\r\n");
    for (request, status) in [(expecting("/small", 11), 413), (expecting("/nowhere", 4), 404), (unknown, 417)]
    {
        let mut client = server.dial();
        client.ask(request).is(status).has("Connection", "close");
        client.expect_end();
    }
}

fn ambiguous_framing_ends_the_connection(io: Io) {
    let server = serve(io, SOURCE);
    let with = |fields: &str| head("POST /echo", &format!("{fields}\r\n")) + "0\r\n\r\n";
    let chunks = |body: &str| head("POST /echo", CHUNKED) + body;
    for (status, request) in [
        (400, with("Content-Length: 5\r\nTransfer-Encoding: chunked")),
        (400, with("Content-Length: 5\r\nContent-Length: 6")),
        (400, with("Content-Length: 5, 5")),
        (400, with("Content-Length: -5")),
        (400, with("Content-Length: 0x5")),
        (400, with("Content-Length : 5")),
        (400, with("Transfer-Encoding: xchunked")),
        (400, with("Transfer-Encoding: chunked, identity")),
        (400, with("Transfer-Encoding:\r\n chunked")),
        (400, with("X: a\rTransfer-Encoding: chunked")),
        (400, with("Host: second")),
        (400, with("Transfer-Encoding: chunked").replace("HTTP/1.1", "HTTP/1.0")),
        (400, "GET /say/x HTTP/1.1\r\n\r\n".into()),
        (400, chunks("1\nx\r\n0\r\n\r\n")),
        (400, chunks("1;a\nb\r\nx\r\n0\r\n\r\n")),
        (400, chunks("1\r\nxx\r\n0\r\n\r\n")),
        (400, chunks("+1\r\nx\r\n0\r\n\r\n")),
        (400, chunks("10000000000000001\r\nx\r\n0\r\n\r\n")),
        (400, chunks("0\r\nGET /say/x HTTP/1.1\r\n\r\n")),
        (400, head("POST /nowhere", CHUNKED) + "z\r\n"),
        (414, get(&format!("/?{}", "q".repeat(32 * KIB)))),
        (431, with(&format!("Cookie: {}", "c".repeat(32 * KIB)))),
        (501, with("Transfer-Encoding: gzip, chunked")),
    ] {
        case(&request[..request.len().min(200)]);
        let mut client = server.dial();
        client.ask(get("/say/first") + &request + &get("/say/smuggled")).says("first");
        client.reply().is(status).has("Connection", "close");
        client.expect_end();
    }
}

fn bodies_have_a_limit(io: Io) {
    let server = serve(io, SOURCE);
    server.dial().ask(post("/small", "0123456789")).says("0123456789");
    for request in [
        post("/small", "0123456789a"),
        post("/small", noise(2 * MIB)),
        (head("POST /small", CHUNKED) + "6\r\n012345\r\n5\r\n").into(),
        head("POST /echo", &format!("Content-Length: {}\r\n", 16 * MIB + 1)).into(),
        head("POST /echo", "Content-Length: 99999999999999999999999\r\n").into(),
    ] {
        let mut client = server.dial();
        client.ask(request).is(413).has("Connection", "close");
        client.expect_end();
    }
}

fn what_is_not_utf8_can_go_into_json(io: Io) {
    let source =
        "app.get('/', function(req) return {req.query, req.cookies, req.headers['x-name']:byte(4)} end)";
    let request = b"GET /?old=caf%E9 HTTP/1.0\r\nX-Name: caf\xe9\r\n\
        Cookie: old=caf%E9; raw=caf\xe9; caf\xe9=1; new=caf%C3%A9\r\n\r\n";
    let mended = "caf\u{fffd}";
    let cookies = json!({"old": mended, "raw": mended, mended: "1", "new": "café"});
    assert_eq!(serve(io, source).dial().ask(request).json(), json!([{"old": mended}, cookies, 0xe9]));
}

fn slow_clients_time_out_and_slow_handlers_do_not(io: Io) {
    let server = home(io, json!({"handshake_timeout": 1.5, "idle_timeout": 1.5}), SOURCE).start();
    let mut patient = server.dial();
    patient.write(get("/nap/3.2"));
    let mut resting = server.dial();
    resting.ask(get("/say/once")).is(200);
    let mut second_head = server.dial();
    second_head.ask(get("/say/once") + "GET /say").is(200);
    let stalled =
        ["", "GET /say/x HTTP/1.1\r\n", &head("POST /echo", "Content-Length: 9\r\n")].map(|start| {
            let mut client = server.dial();
            client.write(start);
            client
        });
    for mut client in stalled.into_iter().chain([second_head]) {
        client.expect_refusal(408);
    }
    resting.expect_end();
    patient.reply().says("awake");
}

fn http_1_0_gets_no_chunks(io: Io) {
    let server = serve(io, SOURCE);
    let mut client = server.dial();
    client.ask("GET /say/old HTTP/1.0\r\n\r\n").says("old");
    client.expect_end();
    let mut client = server.dial();
    let kept = |target| format!("GET {target} HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n");
    client.ask(kept("/say/kept")).says("kept").has("Connection", "keep-alive");
    client.ask(kept("/parts")).says("onetwo").lacks("Transfer-Encoding").has("Connection", "close");
}

fn a_stop_lets_a_running_request_finish(io: Io) {
    let mut server = serve(io, SOURCE);
    let (mut resting, mut running) = (server.dial(), server.dial());
    resting.ask(get("/say/once")).is(200);
    running.write(get("/nap/0.3"));
    server.wait_for_stdout("napping");
    server.signal(Signal::TERM);
    resting.expect_end();
    running.reply().says("awake");
    running.expect_end();
    drop((resting, running));
    server.expect_exit(0);
}
