//! `app.fetch` with `stream = true`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::upstream::{response, upstream};
use super::*;

on_both_reactors!(bodies_and_events_are_whole, the_upstream_is_closed, a_slow_reader_holds_the_upstream_back);

const SOURCE: &str = "url = os.getenv('URL') \
    function open(path, options) \
      options = options or {} options.stream = true \
      return assert(app.fetch(url .. path, options)) \
    end \
    function drain(res) \
      local pieces = {} \
      while true do \
        local piece, reason = res:read() \
        if not piece then return table.concat(pieces), reason end \
        pieces[#pieces + 1] = piece \
      end \
    end \
    function events(path) local all = {} for event in open(path):events() do all[#all + 1] = event end return all end ";

const EVENTS: &[u8] =
    b"\xef\xbb\xbfdata: a\r\ndata:b\r\n\r\n: ping\n\nevent: lost\n\nid: 7\revent: x\rdata:  \xc3\xa9\xff\r\r\
                        data\nretry: 1\n\nid\ndata: z\n\ndata: cut";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn bodies_and_events_are_whole(io: Io) {
    let url = upstream(|request| match request.split(' ').nth(1).unwrap() {
        "/events" => response(200, "", EVENTS),
        "/bytewise" => {
            let chunks = EVENTS.iter().flat_map(|byte| [b'1', b'\r', b'\n', *byte, b'\r', b'\n']);
            [
                b"HTTP/1.1 200 X\r\nTransfer-Encoding: chunked\r\n\r\n",
                &Vec::from_iter(chunks)[..],
                b"0\r\n\r\n",
            ]
            .concat()
        }
        "/gzip" => {
            response(200, "Content-Encoding: gzip\r\n", [gzip(&vec![b'a'; 3 * MIB]), gzip(b"b")].concat())
        }
        "/cut" => response(200, "Content-Encoding: gzip\r\n", &gzip(b"abc")[..15]),
        "/long" => response(200, "", vec![b'a'; 17 * MIB]),
        "/stalled" => b"HTTP/1.1 200 X\r\nContent-Length: 9\r\n\r\nabc".to_vec(),
        "/moved" => response(302, "Location: /there\r\n", ""),
        _ => response(418, "X-A: 1\r\n", request),
    });
    let server = start(io, json!({}), SOURCE, &[("URL", &url)]);
    server.evaluate(
        r#"local res = open("/moved")
        same({ res.status, res.headers["x-a"], res.body == nil }, { 418, "1", true })
        mentions(drain(res), "GET /there") same(select(2, res:read()), nil) same(res:close(), false)
        for _, path in ipairs({ "/events", "/bytewise" }) do
          same(events(path), {
            { event = "message", data = "a\nb" }, { event = "x", data = " é\239\191\189", id = "7" },
            { event = "message", data = "", id = "7" }, { event = "message", data = "z" } })
        end
        local body, reason = drain(open("/gzip"))
        assert(body == ("a"):rep(3 * 2 ^ 20) .. "b" and not reason, reason)
        same({ drain(open("/gzip", { method = "HEAD" })) }, { "" })
        same(#drain(open("/long")), 17 * 2 ^ 20)
        mentions(select(2, drain(open("/cut"))), "damaged or cut short")
        mentions(select(2, drain(open("/gzip", { max_body = 2 ^ 20 }))), "`max_body`")
        raises("an event is over 16777216 bytes", events, "/long")
        body, reason = drain(open("/stalled", { timeout = 1 }))
        same(body, "abc") mentions(reason, "timed out after 1 s")
        mentions(select(2, app.fetch("ftp://a", { stream = true })), "must start with http")"#,
    );
    assert_mentions(&server.misuse("open('/').read()"), &["with a colon"]);
    assert_mentions(&server.misuse("for _ in open('/cut'):events() do end"), &["res:events: http://"]);
}

/// Gives its URL. `serve` gets each connection after the head of an endless response.
fn endless(serve: impl Fn(TcpStream) + Send + Sync + 'static) -> String {
    let (listener, serve) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(serve));
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming() {
            let (mut stream, serve) = (stream.unwrap(), serve.clone());
            thread::spawn(move || {
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                let _ = stream.write_all(b"HTTP/1.1 200 X\r\n\r\ndata: one\n\n");
                serve(stream);
            });
        }
    });
    url
}

fn the_upstream_is_closed(io: Io) {
    let closed = Arc::new(AtomicUsize::new(0));
    let counter = closed.clone();
    let url = endless(move |mut stream| {
        let _ = stream.read(&mut [0]);
        counter.fetch_add(1, SeqCst);
    });
    let mut server = start(io, json!({}), &format!("collectgarbage('stop') {SOURCE}"), &[("URL", &url)]);
    let expect = |count| wait_until("the upstream to close", || closed.swap(0, SeqCst) == count);
    for statements in [
        "kept = open('/', { timeout = 99 }) same(kept:close(), true) same(select(2, kept:read()), 'closed')",
        "kept = open('/', { timeout = 99 }) for _ in kept:events() do break end",
        "open('/', { timeout = 99 }) app.sleep(0) collectgarbage() collectgarbage() collectgarbage('stop')",
        "kept = open('/', { timeout = 1 })",
        "kept = open('/', { timeout = 99 }) for _ in kept:events() do app.after(0.01, function() kept:close() end) end",
    ] {
        case(statements);
        server.evaluate(statements);
        expect(1);
    }

    server.evaluate("kept = open('/') app.spawn(function() gate('late') print(kept:read()) end)");
    server.open_gate("late");
    server.wait_for_stdout("data: one");
    expect(1);
    assert_mentions(
        &server.evaluate("return select(2, kept:read())"),
        &["at the end of the job that had it"],
    );

    // A stop ends the function of a response before it has read, while another job keeps the process alive.
    let relay = "app.get('/relay', function() app.spawn(app.sleep, 60) return function(write) \
                   kept = open('/', { timeout = 99 }) write('fetched') app.sleep(99) end end)";
    let mut other =
        start(io, json!({"shutdown_timeout": 90}), &format!("{SOURCE} {relay}"), &[("URL", &url)]);
    let mut client = other.dial();
    client.write(get("/relay")).reply_head().is(200);
    assert_eq!(client.chunk(), b"fetched");
    other.signal(Signal::TERM);
    expect(1);
    assert_eq!(other.status(), None);

    let storm = |round| {
        format!(
            "{SOURCE} local count = 0 app.task('storm', function() for _ = 1, 100 do app.spawn(function() \
               for _ in open('/', {{ timeout = 99 }}):events() do count = count + 1 print('round {round}: ' .. count) end \
             end) end end)"
        )
    };
    server.reload_with(&storm(1));
    server.wait_for_stdout("round 1: 100");
    server.reload_with(&storm(2));
    server.wait_for_stdout("round 2: 100");
    wait_until("the old task's streams to close", || closed.load(SeqCst) == 100);
    server.stop();
    assert!(!server.stderr().contains("still waiting"));
}

fn a_slow_reader_holds_the_upstream_back(io: Io) {
    let url = endless(|mut stream| (0..300).for_each(|_| stream.write_all(&vec![b'a'; MIB]).unwrap()));
    let server = start(io, json!({}), SOURCE, &[("URL", &url)]);
    let before = server.memory("VmHWM");
    let bytes = server.evaluate(
        "local res = open('/') local bytes = #res:read() app.sleep(0.5) \
         for piece in res.read, res do bytes = bytes + #piece end return bytes",
    );
    assert_eq!(bytes, (300 * MIB + "data: one\n\n".len()).to_string());
    assert!(server.memory("VmHWM") - before < 60 * MIB);
}
