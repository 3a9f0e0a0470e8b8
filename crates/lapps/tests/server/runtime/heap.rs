//! Large Lua heaps: whose time they cost, and when their memory goes back.

use super::*;

on_both_reactors!(
    the_collectors_pauses_are_not_charged_to_a_handler,
    a_large_body_is_not_charged_and_its_memory_goes_back,
    garbage_goes_back_while_the_worker_is_quiet,
    the_memory_limit_follows_that_of_the_process,
);

const SOURCE: &str = "app.post('/length', {max_body = 2^30}, function(req) return tostring(#req.body) end)";

fn hasty(io: Io) -> Server {
    home(io, json!({"handler_timeout": 0.05}), SOURCE).start()
}

/// The collector marks a table in one piece, and each of these misses the cache.
fn the_collectors_pauses_are_not_charged_to_a_handler(io: Io) {
    let server = hasty(io);
    server.evaluate(
        "live = require('table.new')(4e6, 0)
        for i = 0, 4e6 - 1 do
          live[i * 1000003 % 4e6 + 1] = {}
          if i % 1000 == 0 then app.sleep(0) end
        end",
    );
    let mut client = server.dial();
    for _ in 0..600 {
        client.ask(post("/eval", "return #('x'):rep(2^20 + math.random(1e5)) > 0")).says("true");
    }
}

fn a_large_body_is_not_charged_and_its_memory_goes_back(io: Io) {
    let server = hasty(io);
    let before = server.memory("VmRSS");
    server.dial().ask(post("/length", vec![b'x'; 250 * MIB])).says(&(250 * MIB).to_string());
    wait_until("the memory to go back", || server.memory("VmRSS") < before + 50 * MIB);
}

fn garbage_goes_back_while_the_worker_is_quiet(io: Io) {
    let server = home(io, json!({"handler_timeout": 60}), SOURCE).start();
    let before = server.memory("VmRSS");
    server.evaluate("hoard = {} for i = 1, 1e6 do hoard[i] = {('x'):rep(60) .. i} end");
    assert!(server.memory("VmRSS") > before + 150 * MIB);
    server.evaluate("hoard = nil");
    wait_until("the memory to go back", || server.memory("VmRSS") < before + 50 * MIB);
}

fn the_memory_limit_follows_that_of_the_process(io: Io) {
    let server = start_capped(home(io, json!({"handler_timeout": 60}), SOURCE), 512 * MIB);
    let hoard =
        |mebibytes| format!("local t = {{}} for i = 1, {mebibytes} do t[i] = ('x'):rep(2^20) .. i end");
    server.evaluate(&hoard(100));
    server.dial().ask(post("/eval", hoard(300))).is(500);
    server.wait_for_stderr("`memory_limit`");
    server.evaluate(&hoard(100));
}
