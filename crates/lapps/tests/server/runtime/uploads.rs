//! `auth` before a large body, and requests that outlive their connections.

use super::*;

on_both_reactors!(
    a_refusal_comes_at_the_head,
    the_handler_gets_the_body_after_an_auth_that_waits,
    an_auth_that_reads_the_body_gets_it,
    an_upload_outlasts_a_reload,
    a_late_answer_does_not_reach_the_next_client,
);

const SOURCE: &str = "
    local function by_token(req)
      if req.query.gate then gate(req.query.gate) end
      return req.headers.authorization and {id = req.headers.authorization}
    end
    local function describe(req) return req.user.id .. ' ' .. #req.body end
    app.post('/private', {auth = by_token}, describe)
    app.post('/hook', {max_body = 200000, auth = function(req) return req.body:find('signed$') and {id = 'hook'} end}, describe)
    app.get('/late/:name', function(req) gate(req.params.name) print('answers ' .. req.params.name) return req.params.name end)";

const EXPECT: &str = "Expect: 100-continue\r\n";
const CHUNKED: &str = "Transfer-Encoding: chunked\r\n";

fn length(bytes: usize) -> String {
    format!("Content-Length: {bytes}\r\n")
}

fn chunks(body: &str) -> String {
    format!("{:x}\r\n{body}\r\n0\r\n\r\n", body.len())
}

fn a_refusal_comes_at_the_head(io: Io) {
    let server = serve(io, SOURCE);
    for fields in [length(10 * MIB), length(10 * MIB) + EXPECT, length(5) + EXPECT, CHUNKED.into()] {
        case(&fields);
        server.dial().ask(head("POST /private", &fields)).is(401);
    }
    // A client that sends its body regardless still hears why, and a short one keeps its connection.
    server.dial().ask(post("/private", vec![b'x'; 10 * MIB])).is(401);
    let mut client = server.dial();
    client.ask(post("/private", vec![b'x'; 60 * KIB])).is(401);
    client.ask(post("/eval", "return 'next'")).says("next");
}

fn the_handler_gets_the_body_after_an_auth_that_waits(io: Io) {
    let server = serve(io, SOURCE);
    let (mut client, body) = (server.dial(), "x".repeat(100_000));
    let as_ann = |target: &str, fields: &str| {
        head(&format!("POST {target}"), &format!("Authorization: ann\r\n{fields}"))
    };
    client.write(as_ann("/private?gate=a", &(length(body.len()) + EXPECT)));
    server.wait_at_gate("a");
    server.open_gate("a");
    client.reply().is(100);
    client.ask(&body).says("ann 100000");

    client.write(
        as_ann("/private?gate=b", CHUNKED) + &chunks("short") + &as_ann("/private", &length(2)) + "hi",
    );
    server.wait_at_gate("b");
    server.open_gate("b");
    client.reply().says("ann 5");
    client.reply().says("ann 2");
}

fn an_auth_that_reads_the_body_gets_it(io: Io) {
    let server = serve(io, SOURCE);
    let (mut client, signed) = (server.dial(), "x".repeat(100_000) + "signed");
    client.ask(post("/hook", &signed)).says("hook 100006");
    client.ask(post("/hook", "x".repeat(100_000))).is(401);
    client.ask(head("POST /hook", &(length(signed.len()) + EXPECT))).is(100);
    client.ask(&signed).says("hook 100006");
    client.ask(head("POST /hook", CHUNKED) + &chunks(&signed)).says("hook 100006");
    client.ask(head("POST /hook", CHUNKED) + &chunks(&signed.repeat(3))).is(413);

    let mut leaver = server.dial();
    leaver.ask(head("POST /hook", &(length(signed.len()) + EXPECT))).is(100);
    leaver.reset();
    let mut server = server;
    server.stop();
    assert!(!server.stderr().contains("error") && !server.stderr().contains("are ended"));
}

fn an_upload_outlasts_a_reload(io: Io) {
    let mut server = home(io, json!({"reload_timeout": 2}), SOURCE).start();
    let mut client = server.dial();
    client.ask(head("POST /private", &format!("Authorization: ann\r\n{}{EXPECT}", length(4)))).is(100);
    client.write("ab");
    server.reload_with(&SOURCE.replace("#req.body", "req.body"));
    server.wait_for_stderr("after a reload");
    client.ask("cd").says("ann abcd");
}

/// Enough clients come and go for the first one's slot to be used again.
fn a_late_answer_does_not_reach_the_next_client(io: Io) {
    allow_many_sockets();
    let server = serve(io, SOURCE);
    let mut first = server.dial();
    first.write(get("/late/first"));
    server.wait_at_gate("first");
    first.reset();
    (0..1100).for_each(|_| _ = server.visit("/missing").is(404));
    let mut waiting = Vec::from_iter((0..1100).map(|_| server.dial()));
    waiting.iter_mut().for_each(|client| _ = client.write(get("/late/later")));
    server.wait_at_gate("later");
    server.open_gate("first");
    server.wait_for_stdout("answers first");
    server.open_gate("later");
    waiting.iter_mut().for_each(|client| _ = client.reply().says("later"));
}
