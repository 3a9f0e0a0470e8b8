//! The pool of `app.postgres`. It has one connection here, so whatever that is left with, the next statement meets.

use super::*;

on_both_reactors!(the_connection_comes_back_clean);

const SOURCE: &str = r#"
    url = os.getenv("URL") db = app.postgres(url, { pool_size = 1, timeout = 300 })
    function session() return db:query("select pg_backend_pid() as id")[1].id end
    function add(pool) pool:execute("insert into t values (1)") end
    app.get("/hold/:gate", function(req) return db:transaction(function() add(db) gate(req.params.gate) return "done" end) end)
    app.get("/spin", function() db:transaction(function() add(db) while true do end end) end)
    app.get("/sleep", function() return db:transaction(function() add(db) db:query("select pg_sleep(300)") end) end)
"#;

const SLEEPERS: &str = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'";

fn the_connection_comes_back_clean(io: Io) {
    let mut postgres = Postgres::start();
    postgres.sql("create table t (id int)");
    let settings = json!({"workers": {"workers": 2}, "handler_timeout": 0.2, "reload_timeout": 2});
    let mut server = start(io, settings, SOURCE, &[("URL", &postgres.url())]);
    let session = server.evaluate("return session()");
    after_session_state(&server);
    after_the_watchdog(&server, &postgres);
    after_a_disconnect(&server, &postgres);
    after_timeouts(&server, &postgres);
    after_reloads(&mut server, &postgres);
    assert_eq!(
        server.evaluate("return session()"),
        session,
        "one connection has served every worker and version"
    );
    after_the_end_of_a_task(&mut server, &postgres);
    after_restarts(&server, &mut postgres);
}

#[track_caller]
fn assert_clean(server: &Server, postgres: &Postgres) {
    assert_eq!(server.evaluate("return #db:query('select * from t')"), "0");
    postgres.wait_for("select count(*) from pg_locks where relation = 't'::regclass", "0");
}

fn after_session_state(server: &Server) {
    server.evaluate(
        r#"raises("[25000]", db.query, db, "begin; insert into t values (1)")
        raises("[22012]", db.query, db, "begin; select 1 / 0")
        raises("[25000]", db.query, db, "set search_path = nowhere")
        db:transaction(function(tx) tx:execute("set search_path = nowhere") end)
        same(#db:query("select * from t"), 0)"#,
    );
}

fn after_the_watchdog(server: &Server, postgres: &Postgres) {
    server.visit("/spin").is(500);
    server.wait_for_stderr("handler_timeout");
    assert_clean(server, postgres);
}

fn after_a_disconnect(server: &Server, postgres: &Postgres) {
    let mut client = server.dial();
    client.write(get("/hold/gone"));
    server.wait_at_gate("gone");
    client.reset();
    server.evaluate(
        r#"local crowded, served = 0, 0
        for _ = 1, 10005 do
          app.spawn(function()
            local ok, problem = pcall(db.query, db, "")
            if ok then served = served + 1 elseif problem.sqlstate == "53300" then crowded = crowded + 1 end
          end)
        end
        repeat app.sleep(0.01) until crowded == 5
        app.shared:set("gate gone", true)
        repeat app.sleep(0.01) until served == 10000"#,
    );
    assert_eq!(postgres.sql("delete from t returning id"), "1");
}

fn after_timeouts(server: &Server, postgres: &Postgres) {
    server.evaluate(&format!(
        r#"local hasty = app.postgres(url .. "?{}", {{ pool_size = 1, timeout = 0.3 }})
        -- On a busy machine, time may run out at an earlier step.
        local function eventually(part, body)
          repeat until tostring(select(2, pcall(hasty.transaction, hasty, body))):find(part, 1, true)
        end
        eventually("timed out after 0.3 s [57014]", function() add(hasty) hasty:query("select pg_sleep(300)") end)
        eventually("idle for longer", function() add(hasty) app.sleep(0.4) end)"#,
        postgres.add_quick_login()
    ));
    postgres.wait_for(SLEEPERS, "0");
    assert_clean(server, postgres);
}

fn after_reloads(server: &mut Server, postgres: &Postgres) {
    let mut client = server.dial();
    client.write(get("/hold/for-ever"));
    server.wait_at_gate("for-ever");
    assert_mentions(&server.reload_with(&format!("{CHECKS}{SOURCE}")), &["reloaded `"]);
    client.reply().is(503);
    server.open_gate("for-ever");
    assert_clean(server, postgres);
}

fn after_the_end_of_a_task(server: &mut Server, postgres: &Postgres) {
    let task = "app.task('t', function() db:transaction(function() add(db) db:query('select pg_sleep(300)') end) end)";
    server.reload_with(&format!("{CHECKS}{SOURCE}{task}"));
    postgres.wait_for(SLEEPERS, "1");
    server.reload_with(&format!("{CHECKS}{SOURCE}"));
    postgres.wait_for(SLEEPERS, "0");
    assert_clean(server, postgres);
}

fn after_restarts(server: &Server, postgres: &mut Postgres) {
    postgres.restart();
    assert_clean(server, postgres);

    let mut client = server.dial();
    client.write(get("/sleep"));
    postgres.wait_for(SLEEPERS, "1");
    postgres.kill();
    client.reply().is(500);
    server.wait_for_stderr("[08006]");
    server.evaluate("raises('[08001]', session)");
    postgres.restart();
    assert_clean(server, postgres);

    server.evaluate(
        "raises('[57P01]', db.query, db, 'select pg_terminate_backend(pg_backend_pid())') session()",
    );
}
