//! What the log says of a newcomer's likeliest mistakes.

use super::harness::*;

on_both_reactors!(an_error_in_a_tail_call_has_the_handlers_line, a_missing_allow_is_explained_once);

fn an_error_in_a_tail_call_has_the_handlers_line(io: Io) {
    let source = "local app, db = require 'lapps', require('lapps').sqlite(':memory:')
        app.get('/route', function() return db:query('select a') end)
        app.rpc('/rpc', { methods = { fail = function() return db:query('select b') end } })
        local Kind = app.room('kind', { calls = { fail = function() return db:query('select c') end } })
        app.get('/room', function() return Kind:get('id'):call('fail') end)
        app.get('/job', function() app.spawn(function() return db:query('select d') end) return '' end)\n";
    for middleware in ["", "app.use(function(req, next) return next(req) end)"] {
        let server = Installation::empty(io).application(&format!("{source}{middleware}")).start();
        ["/route", "/room", "/job"].iter().for_each(|path| drop(server.visit(path)));
        server.connect("/rpc").exchange(&json!({"lapps": 1, "method": "fail"}));
        for (line, column) in [(2, "a"), (3, "b"), (4, "c"), (6, "d")] {
            let cause = format!("no such column: {column}");
            server.wait_for_stderr(&cause);
            let log = server.stderr();
            assert_mentions(
                log.lines().find(|it| it.contains(&cause)).unwrap(),
                &[&format!("app.lua:{line}: ")],
            );
        }
    }
}

fn a_missing_allow_is_explained_once(io: Io) {
    let source = "app.topic('closed', { allow = function() return false end }) app.room('lot', {}) app.rpc('/rpc', {})";
    let mut server = serve(io, source);
    let mut client = server.connect("/rpc");
    for (method, params) in [
        ("_subscribe", json!(["closed"])),
        ("_subscribe", json!(["ne\nws"])),
        ("_subscribe", json!(["other"])),
        ("_join", json!(["Lot", "a"])),
        ("_join", json!(["lot", "a"])),
        ("_join", json!(["lot", "b"])),
        ("_join", json!(["Other", "a"])),
    ] {
        let response = client.exchange(&json!({"lapps": 1, "method": method, "params": params}));
        assert_eq!(response["error"], json!({"code": 403, "message": "Forbidden"}));
    }
    drop(client);
    server.stop();
    assert_mentions(
        &server.stderr(),
        &[r#"403 for the topic "ne\nws", as it is not declared with an `allow`"#, r#""Lot""#, r#""lot""#],
    );
    assert_eq!(server.stderr().matches("gets 403").count(), 3);
}

#[test]
fn a_bad_name_of_a_method_is_shown() {
    let home = home(Io::Epoll, json!({}), "app.rpc('/', { methods = { ['user.get'] = print } })");
    let refusal = Process::finish(&mut home.verb("check"), 1).stderr();
    assert_mentions(&refusal, &[r#"no dot or leading _, not one with a function at "user.get""#]);
}
