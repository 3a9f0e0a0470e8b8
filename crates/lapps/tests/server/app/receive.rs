//! The option `receive` of `app.ws`.

use super::harness::deflate::{OFFER, deflated};
use super::harness::*;

on_both_reactors!(
    documents_come_decoded,
    a_message_that_is_no_document_closes,
    a_view_reads_as_its_string_does,
    a_view_is_sent_published_and_decoded,
    a_view_and_its_pointer_outlast_waits,
    a_kept_view_never_reads_another_message,
);

const SOURCE: &str = "
    local function same(conn, value, kind) conn:send({value, kind}) end
    app.ws('/json', {receive = 'json', message = same})
    app.ws('/cbor', {receive = 'cbor', message = same})
    app.ws('/limited', {receive = 'json', rate = 1000, message = same})
    app.ws('/echo', {receive = 'view', compress = true, message = echo})
    app.ws('/news', {open = function(conn) conn:subscribe('news') conn:send('in') end})
    app.ws('/view', {receive = 'view', message = function(conn, data, kind)
      conn:send(tostring((handle(conn, data, kind))))
    end})";

/// The statements become the handler of `/view`, whose result is sent as text.
fn handle_with(server: &Server, statements: &str) -> Client {
    server.evaluate(&format!("function handle(conn, data, kind) {statements} end"));
    server.connect("/view")
}

fn documents_come_decoded(io: Io) {
    let server = serve(io, SOURCE);
    let [mut text, mut binary, mut limited] = ["/json", "/cbor", "/limited"].map(|path| server.connect(path));
    for value in [json!({"a": [1, 2.5, {}], "b": [], "é": "\n"}), json!(null), json!(false), json!(u64::MAX)]
    {
        for client in [&mut text, &mut limited] {
            assert_eq!(client.say(&value.to_string()), json!([value, "text"]).to_string());
        }
        assert_eq!(binary.send(&cbor(&value)).hear(), json!([value, "binary"]).to_string());
    }
    assert_eq!(text.send(&Frame::new(BINARY, "[1]")).hear(), r#"[[1],"binary"]"#);
    assert_mentions(&server.misuse("app.ws('/', {receive = 'bytes'})"), &[r#""cbor" or "view""#]);
}

fn a_message_that_is_no_document_closes(io: Io) {
    let mut server = serve(io, SOURCE);
    let mut client = server.connect("/json");
    client.send_all(&["1", "{\"a\":\n]", "2"].map(Frame::text));
    assert_eq!(client.hear(), r#"[1,"text"]"#);
    client.expect(&Frame::close(1007, "bad JSON at line 2, column 1: expected value")).answer_close();
    drop(client);
    server.connect("/json").send(&Frame::text("")).expect_close(1007);
    server.connect("/json").send(&Frame::new(BINARY, *b"\"\xff\"")).expect_close(1007);
    server.connect("/cbor").send(&Frame::text("{}")).expect_close(1007);
    server.connect("/json").send(&Frame::text(&format!("[{}0]", "[],".repeat(3_000_000)))).expect_close(1009);
    server.stop();
    assert!(!server.stderr().contains("error"));
}

fn a_view_reads_as_its_string_does(io: Io) {
    let compare = "
        local text = tostring(data)
        for _, prepare in ipairs({type, data.pointer}) do
          prepare(data)
          assert(#data == #text and data .. '.' == text .. '.' and 1 .. data == 1 .. text and data:byte() == text:byte())
          for i = -7, 7 do
            assert(data:byte(i) == (text:byte(i)) and data:sub(i) == text:sub(i), i)
            for j = -7, 7 do assert(data:sub(i, j) == text:sub(i, j), i .. ' ' .. j) end
          end
          assert(data:sub(-1 / 0, 1 / 0) == text and data:byte(2^60) == nil and string.char(data:byte(1, 3)) == text:sub(1, 3))
          assert(select(2, pcall(function() local _ = data:find('a') end)):find('^test:.*use tostring'))
          assert(select(2, pcall(function() local _ = data .. {} end)):find('^test:.*concatenate'))
          for _, wrong in ipairs({0 / 0, 1.5, '1', {}}) do
            assert(not pcall(data.byte, data, wrong) and not pcall(data.sub, data, 1, wrong))
          end
          assert(not pcall(data.sub, 1) and not pcall(function() data.serial = 1 end))
        end
        return kind .. #data";
    let server = serve(io, SOURCE);
    let mut client = handle_with(&server, compare);
    assert_eq!([client.say(""), client.say("a"), client.say("hello")], ["text0", "text1", "text5"]);
    assert_eq!(client.send(&Frame::new(BINARY, [255, 0, 128])).hear(), "binary3");
}

fn a_view_is_sent_published_and_decoded(io: Io) {
    for transport in TRANSPORTS {
        let server = serve_over(io, transport, SOURCE);
        let mut client = server.connect("/echo");
        let burst = Vec::from_iter([0, 1, 125, 126, 70_000, 3].map(|bytes| Frame::new(BINARY, noise(bytes))));
        client.send_all(&burst);
        burst.iter().for_each(|frame| _ = client.expect(frame));
        client.echo(&Frame::new(BINARY, noise(3 * MIB)));
    }
    let server = serve(io, SOURCE);
    let mut client = server.dial();
    client.ask(request_with("/echo", OFFER)).is(101);
    client.send(&deflated(b"inflated")).expect(&Frame::text("inflated"));

    let mut subscriber = server.connect("/news");
    assert_eq!(subscriber.hear(), "in");
    let twice = "local sum = 0
        for _ = 1, 2 do app.publish('news', data) sum = sum + app.json.decode(data) + app.cbor.decode(data) app.sleep(0) end
        return sum";
    assert_eq!(handle_with(&server, twice).say("7"), "-34");
    assert_eq!([subscriber.hear(), subscriber.hear()], ["7", "7"]);
    let mut client = handle_with(&server, "return select(2, pcall(conn.send, conn, data))");
    assert_mentions(&client.send(&Frame::new(BINARY, [255])).hear(), &["must be UTF-8"]);
}

fn a_view_and_its_pointer_outlast_waits(io: Io) {
    let waiting = "local pointer = data:byte() % 2 == 0 and data:pointer()
        coroutine.wrap(function() gate(data:sub(1, 1)) end)()
        collectgarbage()
        conn:send(data)
        return require('ffi').string(pointer or data:pointer(), #data)";
    let server = serve(io, SOURCE);
    let texts = ["a", "b", "c", "d"].map(|letter| letter.repeat(if letter < "c" { 20 } else { 100_000 }));
    let mut clients = texts.each_ref().map(|_| handle_with(&server, waiting));
    for (client, text) in clients.iter_mut().zip(&texts) {
        client.send_all(&[Frame::text(text), Frame::text(&text[..5])]);
        server.wait_at_gate(&text[..1]);
        server.connect("/echo").echo(&Frame::text(&"z".repeat(text.len())));
    }
    for (client, text) in clients.iter_mut().zip(&texts).rev() {
        server.open_gate(&text[..1]);
        assert!([(); 4].map(|()| client.hear()) == [text, text, &text[..5], &text[..5]]);
    }
}

fn a_kept_view_never_reads_another_message(io: Io) {
    let keeping = "
        local uses = {tostring, app.json.decode, data.byte, data.pointer, function(it) return #it end,
          function(it) return it:sub(1) end, function(it) conn:send(it) end, function(it) app.publish('news', it) end}
        local function check(view)
          for _, use in ipairs(uses) do
            local ok, problem = pcall(use, view)
            refusals = refusals + ((not ok and problem:find('handler has returned')) and 1 or 1e6)
          end
        end
        refusals, earlier, kept = 0, kept, data
        if earlier then
          check(earlier)
          local view = earlier
          getmetatable(newproxy(true)).__gc = function() check(view) end
          collectgarbage()
        end
        if tostring(data) == 'wait' then app.sleep(0) elseif tostring(data) == 'fail' then error('on purpose') end
        return refusals";
    let server = serve(io, SOURCE);
    let mut client = handle_with(&server, keeping);
    assert_eq!([client.say("first"), client.say("wait"), client.say("third")], ["0", "16", "16"]);
    server.connect("/view").send(&Frame::text("fail")).expect_close(1011);
    assert_mentions(&server.misuse("return #kept"), &["handler has returned"]);
    assert_eq!(client.say("last"), "16");
}
