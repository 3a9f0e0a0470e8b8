//! What a stop waits for, and what it says about the rest.

use super::*;

on_both_reactors!(
    running_handlers_and_jobs_finish,
    a_drain_lets_a_method_answer,
    what_is_cut_is_logged,
    a_job_that_would_sleep_too_long_is_cut_at_once,
    no_stream_holds_it_up
);

const SOURCE: &str = "
    function await_file(name)
      print('at ' .. name .. '.')
      repeat app.sleep(0.002) until io.open(name)
      return name
    end
    app.rpc('/api', {methods = {await = function(_, name) return await_file(name) end}})
    app.get('/await/:name', function(req) return await_file(req.params.name) end)
    app.ws('/tick', {open = function(conn) while conn:send('tick') do app.sleep(3600) end end})
    app.get('/events/:name', function(req)
      await_file(req.params.name)
      return function(write) while true do write('.') app.sleep(1) end end
    end)
    app.ws('/echo', echo)";

/// The idle client's close shows that the stop has reached the worker.
fn begin_stop(server: &mut Server, code: u16) {
    let mut idle = server.connect("/echo");
    server.signal(Signal::TERM);
    idle.expect_close(code).answer_close();
    wait_until("the port to close", || std::net::TcpStream::connect(server.address).is_err());
}

fn create(server: &Server, name: &str) {
    std::fs::write(server.home.path(name), "").unwrap();
}

fn running_handlers_and_jobs_finish(io: Io) {
    let mut server = serve(io, SOURCE);
    let (mut caller, mut visitor) = (server.connect("/api"), server.dial());
    caller.send(&cbor(&call("await", json!(["method"]))));
    visitor.write(get("/await/request"));
    server.evaluate("app.spawn(function() await_file('job') app.sleep(0.05) print('the job is done') end)");
    ["method", "request", "job"].into_iter().for_each(|name| server.wait_at_gate(name));
    begin_stop(&mut server, 1001);

    create(&server, "method");
    assert_eq!(caller.receive_document()["result"], json!(["method"]));
    caller.expect_close(1001).answer_close();
    create(&server, "request");
    visitor.reply().says("request").has("Connection", "close");
    drop(visitor);
    create(&server, "job");
    server.expect_exit(0);
    assert_mentions(&server.stdout(), &["the job is done"]);
    assert!(!server.stderr().contains("are ended"));
}

fn a_drain_lets_a_method_answer(io: Io) {
    let mut server = home(io, json!({"drain": 0.05}), SOURCE).start();
    let mut caller = server.connect("/api");
    caller.send(&cbor(&call("await", json!(["method"]))));
    server.wait_at_gate("method");
    begin_stop(&mut server, 1012);
    create(&server, "method");
    assert_eq!(caller.receive_document()["result"], json!(["method"]));
    caller.expect_close(1012).answer_close();
    server.expect_exit(0);
}

fn what_is_cut_is_logged(io: Io) {
    let mut server = home(io, json!({"shutdown_timeout": 3}), SOURCE).start();
    let (mut caller, mut visitor) = (server.connect("/api"), server.dial());
    caller.send(&cbor(&call("await", json!(["method"]))));
    visitor.write(get("/await/request"));
    server.evaluate("app.spawn(await_file, 'job') app.after(100, print)");
    ["method", "request", "job"].into_iter().for_each(|name| server.wait_at_gate(name));
    server.signal(Signal::TERM);
    caller.expect_close(1001).answer_close();
    visitor.reply().is(503);
    drop(visitor);
    server.expect_exit(0);
    let lines = ["still waiting at its stop, and are ended: 3", "timers of app.after before their time: 1"];
    assert_mentions(&server.stderr(), &lines);
}

fn a_job_that_would_sleep_too_long_is_cut_at_once(io: Io) {
    let mut server = serve(io, SOURCE);
    server.evaluate("app.spawn(app.sleep, 3600)");
    server.connect("/tick").expect(&Frame::text("tick")).close();
    server.stop();
    assert_mentions(&server.stderr(), &["still waiting at its stop, and are ended: 2"]);
}

fn no_stream_holds_it_up(io: Io) {
    let mut server = serve(io, SOURCE);
    let (mut early, mut late) = (server.dial(), server.dial());
    create(&server, "early");
    early.write(get("/events/early")).reply_head().is(200);
    server.reload_with(SOURCE);
    late.write(get("/events/late"));
    server.wait_at_gate("late");
    begin_stop(&mut server, 1001);
    create(&server, "late");
    late.reply_head().is(200);
    [early, late].into_iter().for_each(|mut client| _ = client.read_to_end());
    server.expect_exit(0);
    assert!(!server.stderr().contains("are ended"));
}
