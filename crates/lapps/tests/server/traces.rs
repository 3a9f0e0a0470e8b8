//! The hot paths of messages and requests run as compiled code.
//!
//! A call hook fires only in the interpreter. So once a path is warm, the hook should not see its handler.

use crate::app::harness::*;

on_both_reactors!(
    echo_is_compiled,
    decoded_messages_and_views_are_compiled,
    http_is_compiled,
    rpc_is_compiled,
    a_service_s_echo_is_compiled
);

const SOURCE: &str = "
    local function hello(req) return 'Hello ' .. req.params.name end
    local function add(conn, a, b) return a + b end
    app.ws('/echo', echo) app.get('/hello/:name', hello) app.rpc('/api', {methods = {add = add}})
    app.ws('/json', {receive = 'json', message = echo}) app.ws('/view', {receive = 'view', message = echo})
    handlers = {[echo] = true, [hello] = true, [add] = true}";

const SERVICE: &str = "
    local function on_message(handler, opcode, message)
      if opcode == 1 then message = tostring((loadstring(message)())) end
      ws:send(handler, opcode, message)
    end
    handlers = {[on_message] = true}
    return {onMessage = on_message}";

const COUNT_INTERPRETED_CALLS: &str = "
    interpreted = 0
    debug.sethook(function()
      if handlers[debug.getinfo(2, 'f').func] then interpreted = interpreted + 1 end
    end, 'c')";

const CALLS: usize = 500;

/// `own_calls` is how often `evaluate` itself calls a handler.
fn assert_compiled(own_calls: usize, mut evaluate: impl FnMut(&str) -> String, mut call: impl FnMut()) {
    let mut count_after = |preparation: &str, warm_up: usize| {
        evaluate(&format!("debug.sethook() {preparation}"));
        (0..warm_up).for_each(|_| call());
        evaluate(COUNT_INTERPRETED_CALLS);
        (0..CALLS).for_each(|_| call());
        evaluate("return interpreted").parse::<usize>().unwrap()
    };
    let interpreted = count_after("", 4 * CALLS);
    assert!(interpreted < CALLS / 10, "{interpreted} of {CALLS} calls were interpreted");
    assert_eq!(
        count_after("jit.off() jit.flush()", 0),
        CALLS + own_calls,
        "the hook must see the interpreter"
    );
}

/// After a wait, which moves the dispatcher to another coroutine.
fn application(io: Io) -> Server {
    let server = serve(io, SOURCE);
    server.evaluate("app.sleep(0)");
    server
}

fn echo_is_compiled(io: Io) {
    let server = application(io);
    let mut client = server.connect("/echo");
    assert_compiled(0, |code| server.evaluate(code), || client.assert_served());
}

fn decoded_messages_and_views_are_compiled(io: Io) {
    for path in ["/json", "/view"] {
        let server = application(io);
        let mut client = server.connect(path);
        assert_compiled(0, |code| server.evaluate(code), || client.echo(&Frame::text("[1]")));
    }
}

fn http_is_compiled(io: Io) {
    let server = application(io);
    let mut client = server.dial();
    assert_compiled(0, |code| server.evaluate(code), || _ = client.ask(get("/hello/you")).says("Hello you"));
}

fn rpc_is_compiled(io: Io) {
    let server = application(io);
    let (mut client, request) =
        (server.connect("/api"), json!({"lapps": 1, "method": "add", "params": [1, 2]}));
    assert_compiled(
        0,
        |code| server.evaluate(code),
        || assert_eq!(client.exchange(&request)["result"], json!([3])),
    );
}

fn a_service_s_echo_is_compiled(io: Io) {
    let server = Installation::new(io).service("hot", SERVICE, json!({"instances": 1})).start();
    let (mut console, mut client) = (server.connect("/hot"), server.connect("/hot"));
    let evaluate =
        |code: &str| String::from_utf8(console.send(&Frame::text(code)).receive().payload).unwrap();
    assert_compiled(1, evaluate, || client.echo(&Frame::new(BINARY, noise(20))));
}
