//! Loading that is not a reload: after a leak, and after a task has failed.

use std::fs;

use super::*;

on_both_reactors!(a_recovery_loads_the_code_that_was_running, a_module_loads_after_its_loader_was_stopped);

fn a_recovery_loads_the_code_that_was_running(io: Io) {
    let source = |main: &str| {
        format!(
            "local function found_later() package.path = 'site/vendor/?.lua;' .. package.path return true end
            local words = {{'{main}', (pcall(require, 'early') or found_later()) and require 'early', dofile 'site/done.lua'}}
            app.get('/', function() return table.concat(words, ' ') .. ' ' .. require 'late' end)"
        )
    };
    let files = ["site/vendor/early.lua", "site/done.lua", "site/late.lua"];
    let home = home(io, json!({"memory_limit": 8 * MIB, "handler_timeout": 20}), &source("old"));
    let mut server = files.iter().fold(home, |home, file| home.file(file, "return 'old'")).start();
    server.visit("/").says("old old old old");
    server.rewrite(&source("new"));
    files.iter().for_each(|file| fs::write(server.home.path(file), "return 'new'").unwrap());

    let leak = post("/eval", "while true do hoard = {hoard, ('x'):rep(1000) .. math.random()} end");
    for count in 1..=2 {
        while server.stderr().matches("reloaded `").count() < count {
            server.dial().ask(&leak).is(500);
        }
        server.visit("/").says("old old old old");
    }
    server.signal(Signal::HUP);
    wait_until("the new code", || server.visit("/").text() == "new new new new");
}

fn a_module_loads_after_its_loader_was_stopped(io: Io) {
    let source = "
        app.task('once', function()
          if app.shared:incr('runs') > 1 then return print('again') end
          app.spawn(require, 'slow')
          repeat app.sleep(0.001) until is_loading
          error('it fails')
        end)";
    let module = "is_loading = true require('lapps').sleep(0.05) return 'loaded'";
    let server = home(io, json!({}), source).file("site/slow.lua", module).start();
    server.wait_for_stdout("again");
    assert_eq!(server.evaluate("return require 'slow'"), "loaded");
}
