//! What a failing callback costs.

use crate::support::*;

on_both_reactors!(
    a_failing_handler_costs_one_connection,
    any_other_result_goes_on,
    a_receiver_that_has_gone_does_not_cost_the_sender,
    an_error_is_logged_with_its_traceback,
    a_failed_operation_in_a_file_is_logged_with_its_line,
    a_failed_operation_is_logged_with_its_line_in_every_callback,
    an_error_text_cannot_forge_the_log,
    errors_in_the_other_callbacks_are_only_logged,
    recursion_through_c_functions_ends_in_a_lua_error,
    the_text_after_false_is_logged,
    a_call_with_a_dot_is_told_to_use_a_colon,
);

fn a_failing_handler_costs_one_connection(io: Io) {
    let server = Installation::new(io).start();
    let mut bystander = server.probe();
    bystander.run("kept = 'state'");
    let failures = [
        "return false",
        "return false, 'why'",
        "return ws:send(handler, 3, 'x')",
        "error('a secret')",
        "error()",
        "error({})",
        "error(setmetatable({}, {__tostring = error}))",
        "error('\\255\\0')",
        "local t = nil; t.field = 1",
        "local function deeper() return 1 + deeper() end deeper()",
        "coroutine.yield()",
        "coroutine.yield(true)",
        "pcall(coroutine.yield)",
        "table.sort({1, 2}, coroutine.yield)",
        "for i = 1, 1e4 do local t = i < 9e3 and {} or nil; t.field = 1 end",
        "loadstring(string.dump(function(t) t.field = 1 end, true), '@stripped.lua')()",
    ];
    // Only code from a file has a place to report.
    let in_a_file = |code| format!("return loadstring([[local handler = ... {code}]], '@file.lua')(handler)");
    for failure in failures.into_iter().flat_map(|code| [code.to_owned(), in_a_file(code)]) {
        case(&failure);
        let before = Frame::text("before");
        let mut client = server.probe();
        client.send_all(&[
            before.clone(),
            Frame::text(&format!("run:{failure}")),
            Frame::text("run:kept = 0"),
        ]);
        let close = client.expect(&before).receive();
        assert_eq!(close.close_code(), Some(1011), "{close:?}");
        assert!(!String::from_utf8_lossy(&close.payload).contains("secret"));
        client.answer_close();
        assert_eq!(bystander.eval("kept"), "state");
    }
}

fn any_other_result_goes_on(io: Io) {
    let server = Installation::new(io).start();
    let mut client = server.probe();
    for result in
        ["", "nil", "0", "'text'", "{}", "true, false", "nil, 'why'", "coroutine.wrap(coroutine.yield)(1)"]
    {
        case(result);
        client.run(&format!("return {result}")).assert_served();
    }
}

fn a_receiver_that_has_gone_does_not_cost_the_sender(io: Io) {
    let server = Installation::new(io).service("other", PROBE, json!({})).start();
    let mut leaver = server.probe();
    let gone = leaver.handler();
    leaver.close();
    drop(leaver);
    server.wait_for_disconnect(&gone);
    for mut sender in [server.probe(), server.connect("/other")] {
        for call in [format!("ws:send({gone}, 1, 'x')"), format!("ws:close({gone}, 1000)")] {
            assert_eq!(sender.eval(&format!("({call})")), "false");
            sender.run(&format!("return {call}")).assert_served();
        }
    }
}

fn an_error_is_logged_with_its_traceback(io: Io) {
    let source = "local function inner() error('on purpose') end
        local function outer() inner() end
        return {onMessage = function(handler)
          ws:send(handler, 1, 'sent first')
          outer()
        end}";
    let server = Installation::empty(io).service("faulty", source, json!({})).start();
    let mut client = server.connect("/faulty");
    client.send(&Frame::text("")).expect(&Frame::text("sent first")).expect_close(1011).answer_close();
    for text in ["faulty.lua:1: on purpose", "stack traceback", "faulty.lua:2:", "faulty.lua:5:"] {
        server.wait_for_stderr(text);
    }
    assert_eq!(server.stdout(), "");
}

/// These differ from `error()`: the innermost frame is the script's own, and LuaJIT gives it no line.
fn a_failed_operation_in_a_file_is_logged_with_its_line(io: Io) {
    let source = "local none, operations = nil, {}
        function operations.index() return none.field end
        function operations.call() operations.absent() end
        function operations.add() return none + 1 end
        function operations.join() return none .. '' end
        function operations.compare() return none < 1 end
        return {onMessage = function(handler, opcode, message)
          operations[opcode == 1 and message or message.method]()
        end}";
    let server = Installation::empty(io)
        .service("plain", source, json!({}))
        .service("documents", source, json!({"protocol": "LAppS"}))
        .start();
    for (line, name) in (2..).zip(["index", "call", "add", "join", "compare"]) {
        case(name);
        let request = cbor(&json!({"lapps": 1, "method": name}));
        for (service, frame) in [("plain", Frame::text(name)), ("documents", request)] {
            server.connect(&format!("/{service}")).send(&frame).expect_close(1011).answer_close();
            let file = server.home.path(&format!("apps/{service}/{service}.lua"));
            server.wait_for_stderr(&format!("error: {}:{line}: attempt to ", file.display()));
        }
    }
}

fn a_failed_operation_is_logged_with_its_line_in_every_callback(io: Io) {
    let source = "return {onMessage = function(...) ws:send(...) end,
        onDisconnect = function() nope() end,
        onShutdown = function() return nope.field end}";
    let mut server = Installation::empty(io)
        .service("plain", source, json!({}))
        .service("early", "return {onMessage = print,\nonStart = function() nope() end}", json!({}))
        .standalone("initial", "return {run = print,\ninit = function() nope() end}", json!({}))
        .running("indexer", "\n\nreturn nope.field")
        .running("adder", "\nreturn nope + 1")
        .start();
    for _ in 0..2 {
        server.connect("/plain").assert_served();
    }
    for place in ["plain.lua:2", "early.lua:2", "initial.lua:2", "indexer.lua:3", "adder.lua:2"] {
        server.wait_for_stderr(&format!("/{place}: attempt to "));
    }
    server.stop();
    assert_mentions(&server.stderr(), &["/plain.lua:3: attempt to index"]);
}

fn an_error_text_cannot_forge_the_log(io: Io) {
    let server = Installation::new(io).start();
    server.probe().run(r"error('one\nforged\r\27[2Jend of text')").expect_close(1011);
    server.wait_for_stderr("end of text");
    let stderr = server.stderr();
    assert!(!stderr.contains("\nforged") && !stderr.contains(['\r', '\x1b']), "{stderr:?}");
}

fn errors_in_the_other_callbacks_are_only_logged(io: Io) {
    let mut server = Installation::new(io).start();
    let mut client = server.probe();
    client.run("function probe.onDisconnect() error('in leaving') end").assert_served();
    client.run("function probe.onShutdown() error('in stopping') end").assert_served();
    server.probe().close();
    server.wait_for_stderr("in leaving");
    server.wait_for_stderr("stack traceback");
    client.assert_served();
    drop(client);
    server.stop();
    assert_mentions(&server.stderr(), &["in stopping"]);
}

fn recursion_through_c_functions_ends_in_a_lua_error(io: Io) {
    let server = Installation::new(io).start();
    let mut bystander = server.probe();
    bystander.run("function peel(text) return (text:sub(2, -2):gsub('%b()', peel)) end");
    assert_eq!(bystander.eval("peel(('('):rep(3000) .. 'core' .. (')'):rep(3000))"), "core");
    for endless in [
        "local function f() return ('x'):gsub('x', f) end f()",
        "local t = {} setmetatable(t, {__index = function() return ('x'):gsub('x', t) end}) return t.x",
        "local function f() return table.sort({1, 2}, f) end f()",
        "local t = setmetatable({}, {__tostring = function(t) return ('%s'):format(t) end}) tostring(t)",
    ] {
        case(endless);
        let mut client = server.probe();
        // LuaJIT's time to unwind grows with the square of the depth.
        client.stream().tcp.set_read_timeout(Some(10 * PATIENCE)).unwrap();
        client.run(endless).expect_close(1011);
        bystander.assert_served();
    }
    server.wait_for_stderr("stack overflow");
}

fn the_text_after_false_is_logged(io: Io) {
    let source = "return {onMessage = function() return false, 'no stock' end}";
    let server = Installation::empty(io)
        .service("plain", source, json!({}))
        .service("documents", source, json!({"protocol": "LAppS"}))
        .start();
    for service in ["plain", "documents"] {
        let request = cbor(&json!({"lapps": 1, "method": "buy"}));
        server.connect(&format!("/{service}")).send(&request).expect_close(1011);
        server.wait_for_stderr(&format!("in onMessage of service `{service}`"));
    }
    assert_eq!(server.stderr().matches("it returned false: no stock").count(), 2);
}

fn a_call_with_a_dot_is_told_to_use_a_colon(io: Io) {
    let server = Installation::new(io).start();
    let mut client = server.probe();
    for call in [
        "send(handler, 1, 'x')",
        "send(handler, 1, 2)",
        "send(handler, nljson.decode('{}'))",
        "close(handler, 1000)",
        "close(handler, 1000, 'bye')",
    ] {
        assert_mentions(&client.eval(&format!("ws.{call}")), &["false call it with a colon"]);
    }
    client.run("ws.send(nil, handler, 1, 'sent')").expect(&Frame::text("sent"));
}

#[test]
fn a_doubtful_service_starts_with_a_warning() {
    let source = b"local service = {onMessage = function(...) return ws:send(...) end, onState = print}\n\
        function service.onDisconect() end\n\
        function service.on_start() end -- caf\xe9\n\
        function service.onShutdown() end service.onshutdown = service.onShutdown\n\
        return service";
    let home = Installation::empty(Io::Epoll)
        .service("chat", "", json!({"instances": 2}))
        .file("apps/chat/chat.lua", source);
    let report = Process::finish(&mut home.verb("check"), 1).stderr();
    let mut server = home.start();
    server.connect("/chat").assert_served();
    server.stop();
    for log in [report, server.stderr()] {
        assert_mentions(
            &log,
            &["chat.lua:2: `onDisconect` is not a callback", "did you mean `onDisconnect`?"],
        );
        assert_mentions(&log, &["chat.lua:3: `on_start`", "chat.lua:3: the byte 0xE9"]);
        assert_eq!(log.matches("warning: ").count(), 3, "{log}");
    }
}
