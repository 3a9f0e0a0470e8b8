//! Each source of work here goes on until another client is served, so an unfair worker never ends it.

use super::*;

on_both_reactors!(
    jobs_that_loop_on_redis_let_sockets_be_read,
    timers_and_topics_let_sockets_be_read,
    a_burst_from_one_client_lets_others_in,
    endless_spawning_fails_at_the_limit,
    timers_that_add_timers_fail_at_the_limit,
);

const SOURCE: &str = "
    function work(seconds) local start = os.clock() repeat until os.clock() - start > seconds end
    app.ws('/echo', echo)
    app.ws('/work', function(conn, data)
      if not is_over then work(0.02) end
      if data == 'first' then print('begun') elseif data == 'last' then conn:send('done') end
    end)
    app.ws('/news', {open = function(conn) conn:subscribe('news') end})";

/// The statements start something that runs until `is_over`.
fn outlast(server: &Server, statements: &str) {
    case(statements);
    let mut bystander = server.connect("/echo");
    server.evaluate(&format!("is_over, rounds = false, 0 {statements}"));
    wait_until("it to get going", || server.evaluate("return rounds > 300") == "true");
    bystander.assert_served();
    server.evaluate("is_over = true");
}

fn jobs_that_loop_on_redis_let_sockets_be_read(io: Io) {
    let redis = Redis::start(&[]);
    let server = serve(io, &format!("redis = app.redis('{}') {SOURCE}", redis.url()));
    let job = "repeat assert(redis:call('PING')) work(0.0005) app.publish('a', 'x') rounds = rounds + 1 until is_over";
    outlast(&server, &format!("for _ = 1, 64 do app.spawn(function() {job} end) end"));
}

fn timers_and_topics_let_sockets_be_read(io: Io) {
    let server = serve(io, SOURCE);
    let _subscriber = server.connect("/news");
    for next in [
        "app.after(0, again)",
        "app.spawn(again)",
        "app.publish('news', 'x') app.history('news') app.spawn(again)",
    ] {
        let again = format!("rounds = rounds + 1 if not is_over then work(0.0005) {next} end");
        outlast(&server, &format!("local function again() {again} end for _ = 1, 64 do again() end"));
    }
}

/// It would take over a minute, and one read has all of it.
fn a_burst_from_one_client_lets_others_in(io: Io) {
    let server = serve(io, SOURCE);
    let mut client = server.connect("/work");
    let burst = ["first"].into_iter().chain([""; 4000]).chain(["last"]);
    client.send_all(&Vec::from_iter(burst.map(Frame::text)));
    server.wait_for_stdout("begun");
    server.evaluate("is_over = true");
    assert_eq!(client.hear(), "done");
}

fn endless_spawning_fails_at_the_limit(io: Io) {
    let server = home(io, json!({"handler_timeout": 60}), SOURCE).start();
    let endless = "started, ended = 0, 0
        while true do app.spawn(function() app.sleep(0.2) ended = ended + 1 end) started = started + 1 end";
    server.dial().ask(post("/eval", endless)).is(500);
    server.wait_for_stderr("test:2: app.spawn: this worker has 100000 spawned functions already");
    server.connect("/echo").assert_served();
    wait_until("the jobs to end", || server.evaluate("return ended") == "100000");
    server.evaluate("app.spawn(print, 'room again')");
    server.wait_for_stdout("room again");
}

fn timers_that_add_timers_fail_at_the_limit(io: Io) {
    let mut server = home(io, json!({"handler_timeout": 60}), SOURCE).start();
    server.evaluate(
        "local function again() for _ = 1, is_over and 0 or 100 do app.after(0, again) end end again()",
    );
    server.wait_for_stderr("app.after: this worker has 1000000 timers already");
    server.connect("/echo").assert_served();
    server.evaluate("is_over = true");
    server.stop();
    assert!(server.stderr().matches("which is the limit").count() < 30);
}
