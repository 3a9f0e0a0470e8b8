//! `app.postgres` behind PgBouncer in transaction mode, where a session serves other clients after each transaction.

use super::*;

on_both_reactors!(no_state_outlives_its_transaction, a_reset_keeps_what_the_pooler_has_set);

const SOURCE: &str = r#"
    db = app.postgres(os.getenv("URL") .. "?application_name=it's%5C")
    STATE = [[select concat_ws(' ', current_user, current_setting('work_mem'),
      (select count(*) from pg_prepared_statements), (select count(*) from pg_cursors where is_holdable),
      (select count(*) from pg_locks where locktype = 'advisory' and pid = pg_backend_pid()),
      (select count(*) from pg_listening_channels()), (select count(*) from pg_class where relnamespace = pg_my_temp_schema()),
      current_setting('application_name'), '2024-05-06'::date, length('é')) as it]]
    function check() same(db:query(STATE)[1].it, [[postgres 4MB 0 0 0 0 0 it's\ 2024-05-06 1]]) end
    function in_transaction(...)
      local statements = { ... }
      return db:transaction(function() for _, sql in ipairs(statements) do db:execute(sql) end end)
    end
    cases = {
      function() db:transaction(function() db:execute("set role guest") same(db:query("select user")[1].user, "guest") end) end,
      function() in_transaction("set session authorization guest", "set work_mem = '9MB'", "set datestyle = German") end,
      function() in_transaction("prepare p as select 1", "declare c cursor with hold for select 1") end,
      function() in_transaction("select pg_advisory_lock_shared(1)", "create temp table scratch ()") end,
      function() in_transaction("do $$ begin set role guest; end $$") end,
      function() in_transaction("set local role guest") end,
      function() in_transaction("reset all") end,
      function() db:transaction(function() db:query("select set_config('role', $1, false)", "guest") end) end,
      function() db:transaction(function() db:execute("set role guest") pcall(in_transaction, "select 1 / 0") end) end,
      function() raises("[22012]", in_transaction, "prepare p as select 1", "select 1 / 0") end,
      function() raises("[23505]", in_transaction, "prepare p as select 1", "insert into late values (1), (1)") end,
      function() raises("[25000]", in_transaction, "set role guest", "commit") end,
      function() raises("[25000]", db.query, db, "set role guest") end,
      function() raises("[25000]", db.query, db, "begin; prepare p as select 1") end,
      function() raises("[22012]", db.query, db, "begin; set role guest; commit; select 1 / 0") end,
      function() same(db:query("set role guest; select user"), { { user = "guest" } }) end,
      function() same(db:query("select set_config('role', $1, false) as it", "guest"), { { it = "guest" } }) end,
    } "#;

fn no_state_outlives_its_transaction(io: Io) {
    let postgres = Postgres::start();
    postgres.sql(
        "create role guest; create table late (id int unique deferrable initially deferred);
         alter database postgres set datestyle = 'SQL, DMY'; alter database postgres set client_encoding = LATIN1;
         create table audit (who text); grant all on audit, late to guest;
         create function note() returns trigger language plpgsql as 'begin insert into audit values (user); return null; end';
         create constraint trigger noted after insert on late initially deferred for each row execute function note()",
    );
    let (_pooler, address) = postgres.start_pooler("");
    let server = start(io, json!({}), SOURCE, &[("URL", &format!("postgres://postgres@{address}/postgres"))]);
    server.evaluate(
        r#"local unfinished, problem = #cases, nil
        for _, case in ipairs(cases) do
          app.spawn(function()
            local ok, reason = pcall(function() for _ = 1, 10 do case() check() end end)
            unfinished, problem = unfinished - 1, problem or not ok and reason
          end)
        end
        repeat check() until unfinished == 0
        assert(not problem, problem)
        raises("[0A000]", db.query, db, "listen news") check() check()
        in_transaction("set role guest", "insert into late values (2)")"#,
    );
    assert_eq!(postgres.sql("table audit"), "guest", "a deferred trigger runs before the reset");
}

fn a_reset_keeps_what_the_pooler_has_set(io: Io) {
    let postgres = Postgres::start();
    postgres.sql("create role guest");
    let (_pooler, address) =
        postgres.start_pooler_with("connect_query='set search_path = shop; set role guest'", "");
    let server = start(io, json!({}), SOURCE, &[("URL", &format!("postgres://postgres@{address}/postgres"))]);
    server.evaluate(
        r#"for _, sql in ipairs({ "do $$ begin null; end $$", "set search_path = other; reset role" }) do
          db:execute(sql)
          same(db:query("select user, current_setting('search_path') as path"), { { user = "guest", path = "shop" } })
        end"#,
    );
}
