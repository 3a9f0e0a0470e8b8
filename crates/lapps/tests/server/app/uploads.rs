//! Routes with `stream`, and forms with files.

use std::fs;

use super::harness::*;

on_both_reactors!(
    a_handler_reads_the_body_as_it_comes,
    a_form_gives_its_parts_streamed_or_not,
    a_large_upload_takes_little_memory,
    an_aborted_upload_leaves_no_file,
);

const SAVING: &str = "app.post('/save', { stream = true }, function(req) \
                        for part in req:parts() do return tostring(part:save('up/file')) end end)";
const OPENING: &str = "--b\r\nContent-Disposition: form-data; name=\"f\"; filename=\"f\"\r\n\r\n";
const CLOSING: &str = "\r\n--b--\r\n";

fn form_head(target: &str, length: usize) -> String {
    let fields = format!("Content-Type: multipart/form-data; boundary=b\r\nContent-Length: {length}\r\n");
    head(&format!("POST {target}"), &fields)
}

fn a_handler_reads_the_body_as_it_comes(io: Io) {
    let server = serve(
        io,
        "app.post('/pieces', { stream = true, max_body = 100 }, function(req) \
           local all = '' \
           for piece in req.read, req do all = all .. piece print('has ' .. all .. '.') end \
           return all end) \
         app.post('/unread', { stream = true }, function() return 'early' end) \
         app.post('/late', { stream = true }, function(req) return function() req:read() end end) \
         app.post('/whole', { stream = true }, function(req) return req:json() end)",
    );
    let (mut client, chunked) = (server.dial(), head("POST /pieces", "Transfer-Encoding: chunked\r\n"));
    client.write(format!("{chunked}2\r\nab\r\n"));
    server.wait_for_stdout("has ab.");
    client.ask("1\r\nc\r\n0\r\n\r\n").says("abc");
    client.ask(post("/pieces", "")).says("");
    server.dial().ask(post("/unread", "abc")).says("early").has("Connection", "close");
    server.dial().write(post("/late", "abc")).read_to_end();
    server.wait_for_stderr("its body was never read; read it first");
    assert_eq!(client.ask(post("/whole", "[1]")).json(), json!([1]));
    client.ask(head("POST /pieces", "Content-Length: 1\r\nExpect: 100-continue\r\n")).is(100);
    client.ask("x").says("x");
    client.ask(format!("{chunked}65\r\n{}\r\n", "x".repeat(101))).is(413);
}

fn a_form_gives_its_parts_streamed_or_not(io: Io) {
    let server = serve(
        io,
        "local function list(req) \
           local all = {} \
           for part in req:parts() do \
             all[#all + 1] = { part.name, part.filename or false, part.type or false, part.name ~= 'skip' and part:read() } \
           end \
           return all end \
         app.post('/whole', list) app.post('/streamed', { stream = true }, list)",
    );
    let body = "--b\r\nContent-Disposition: form-data; name=\"empty\"\r\n\r\n\r\n\
                --b\r\nContent-Disposition: form-data; name=\"skip\"\r\n\r\nunread\r\n\
                --b\r\nContent-Disposition: form-data; name=\"f\"; filename=\"../../é.txt\"\r\n\
                Content-Type: text/plain\r\n\r\na\r\n--c\r\n--b--\r\n";
    let parts = json!([
        ["empty", false, false, ""],
        ["skip", false, false, false],
        ["f", "é.txt", "text/plain", "a\r\n--c"]
    ]);
    for target in ["/whole", "/streamed"] {
        let mut client = server.dial();
        assert_eq!(client.ask(form_head(target, body.len()) + body).json(), parts);
        client.ask(form_head(target, 70) + &body[..70]).is(400);
        server.dial().ask(post(target, "a=b")).is(400);
        for (sent, name) in
            [(&b""[..], json!(false)), (b"caf\xe9", json!("caf\u{fffd}")), (b"a%22b", json!("a\"b"))]
        {
            let opening = OPENING.split_at(OPENING.len() - 6);
            let body = [opening.0.as_bytes(), sent, &opening.1.as_bytes()[1..], CLOSING.as_bytes()].concat();
            assert_eq!(server.dial().write(form_head(target, body.len())).ask(body).json()[0][1], name);
        }
    }
}

fn a_large_upload_takes_little_memory(io: Io) {
    let (server, piece) = (serve(io, SAVING), vec![b'x'; 1_000_000]);
    let mut client = server.dial();
    client.write(form_head("/save", OPENING.len() + 500 * piece.len() + CLOSING.len()) + OPENING);
    (0..500).for_each(|_| _ = client.write(&piece));
    client.ask(CLOSING).says("500000000");
    assert_eq!(fs::metadata(server.home.path("site/up/file")).unwrap().len(), 500_000_000);
    assert!(server.memory("VmHWM") < 80_000_000, "{}", server.memory("VmHWM"));
}

fn an_aborted_upload_leaves_no_file(io: Io) {
    let mut server = home(io, json!({"shutdown_timeout": 0.5}), SAVING).start();
    let folder = server.home.path("site/up");
    let files = || fs::read_dir(&folder).map_or(0, Iterator::count);
    let begin = |server: &Server| {
        let mut client = server.dial();
        client.write(form_head("/save", 50_000_000) + OPENING).write(vec![b'x'; 3_000_000]);
        wait_until("the first piece is on the disk", || files() == 1);
        assert!(!folder.join("file").exists());
        client
    };
    drop(begin(&server));
    wait_until("the file is gone", || files() == 0);
    let _client = begin(&server);
    server.stop();
    assert_eq!(files(), 0);
}
