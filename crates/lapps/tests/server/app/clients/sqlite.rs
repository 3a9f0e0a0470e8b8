//! `app.sqlite`.

use super::*;

on_both_reactors!(
    one_program_runs_on_either_database,
    what_is_sqlites_own,
    nothing_holds_the_writer_for_good,
    an_answered_write_survives_a_kill,
    a_storm_goes_through_a_reload_and_a_stop,
    the_example_of_the_page_works
);

const SOURCE: &str = "db = os.getenv('URL') and app.postgres(os.getenv('URL')) or app.sqlite('shop.db') \
    function one(sql, ...) return select(2, next(db:query('select ' .. sql, ...)[1])) end \
    forever = 'with recursive n(i) as (select 1 union all select i + 1 from n) ' ";

const PORTABLE: &str = r#"
    db:execute([[create table p (id bigint primary key);
      create table t (id bigint primary key, name text not null unique, yes boolean, doc jsonb, raw bytea, x double precision,
                      parent bigint references p on delete restrict, constraint small check (x < 10));
      insert into p values (1); -- the end;]])
    local null = app.null
    for _, row in ipairs({
      { id = 9007199254740993LL, name = "é'; --", yes = false, doc = { a = { 1, null, app.array() } }, raw = "\0\255", x = 0.1, parent = 1 },
      { id = -9223372036854775807LL - 1, name = "", yes = true, doc = "12", raw = "text", x = -math.huge, parent = null },
      { id = 1, name = "007", yes = null, doc = true, raw = "", x = 2, parent = null },
    }) do
      same(db:query("insert into t values ($7, $1, $2, $3::jsonb, $4::bytea, $5, $6) returning *",
                    row.name, row.yes, row.doc, row.raw, row.x, row.parent, row.id), { row })
      same(db:query("select * from t where id = $1 and id = $1", row.id), { row })
    end
    same(db:query("update t set doc = $1 where yes = $2 returning doc", { 1, "a" }, true), { { doc = { 1, "a" } } })
    same(db:query("select 1 as a where false"), app.array()) same(db:query(""), app.array())
    same({ db:execute("update t set x = 1"), db:execute("create table u (id int)"), db:execute("select * from t") }, { 3, 0, 3 })
    same(db:execute("with n as (select 1) insert into u select * from n"), 1)

    local function fails(sqlstate, ...) return raises("[" .. sqlstate .. "]", db.query, db, ...) end
    same(fails("23505", "insert into t (id, name) values (2, $1)", "007").table, "t")
    same(fails("23502", "insert into t (id, name) values (2, $1)", nil).column, "name")
    same(fails("23514", "update t set x = 11").constraint, "small")
    fails("23505", "insert into p values (1)") fails("23503", "update t set parent = 2")
    fails("42P01", "select * from none") fails("42703", "select none from t") fails("42601", "selec 1")
    fails("42601", "select $1; select 2", 1) fails("42701", "select 1 as a, 2 as a") fails("25000", "begin")
    fails("22023", "select * from t where id = $1", 1, 2) fails("22003", "select * from t where id = $1", 0xffffffffffffffffULL)
    fails("23505", "insert into p values (2); insert into p values (1)")

    local function add(id) db:execute("insert into p values ($1)", id) end
    local kept
    same({ db:transaction(function(tx) kept = tx add(3) return one("max(id) from p"), 2 end) }, { 3, 2 })
    raises("the transaction has ended", kept.query, kept, "select 1")
    raises("mine", db.transaction, db, function() add(4) error("mine") end)
    same(select(2, db:transaction(function() add(5) return nil, "no" end)), "no")
    raises("[25P02]", db.transaction, db, function() add(6) pcall(add, 1) end)
    raises("[25000]", db.transaction, db, function(tx) add(7) pcall(tx.query, tx, "rollback") add(8) end)
    db:transaction(function(tx)
      add(9)
      raises("[23505]", tx.transaction, tx, function() add(10) db:transaction(function() add(11) end) add(1) end)
      raises("[25P02]", tx.transaction, tx, function() add(12) pcall(add, 1) end)
      tx:transaction(function() add(13) end)
    end)
    db:execute("create table late (id bigint references p deferrable initially deferred)")
    raises("[23503]", db.transaction, db, function() add(14) db:execute("insert into late values (99)") end)
    same(db:query("select id from p order by id"), { { id = 1 }, { id = 3 }, { id = 9 }, { id = 13 } })"#;

fn one_program_runs_on_either_database(io: Io) {
    start(io, json!({}), SOURCE, &[]).evaluate(PORTABLE);
    let postgres = Postgres::start();
    start(io, json!({}), SOURCE, &[("URL", &postgres.url())]).evaluate(PORTABLE);
}

fn what_is_sqlites_own(io: Io) {
    let server = start(io, json!({}), SOURCE, &[]);
    fs::write(server.home.path("site/text.db"), "This is no database. ".repeat(50)).unwrap();
    server.evaluate(
        r#"same(one("1 = 1"), 1) same(db:query("pragma journal_mode"), { { journal_mode = "wal" } })
        same(db:query("select typeof(?) as a, typeof(?) as b, typeof($3::bytea) as c", "a", "\255", "a"), { { a = "text", b = "blob", c = "blob" } })
        db:execute([[create table t (a json); create table [l;og] (a); /* ; /* */
          create trigger note after insert on t begin insert into `l;og` values (case when 1 then ';' end); select 1; end;
          insert into t values ('no JSON')]])
        same(db:query("select t.a, l.a as b from t, [l;og] l"), { { a = "no JSON", b = ";" } })
        db:execute("alter table t add b boolean default true") same(db:query("select * from t")[1].b, true)
        db:execute("vacuum into $1", db:query("pragma database_list")[1].file .. ".copy")
        same(#app.sqlite("shop.db.copy"):query("select * from t"), 1)
        raises("NaN", one, "$1", 0 / 0) raises("not :name", one, ":name", 1) raises("not $0", one, "$0", 1)
        raises("[54000]", one, "zeroblob(1e9)")
        local small = app.sqlite("./shop.db", { max_rows = 3, max_result = 1000 })
        raises("`max_rows`) [54000]", small.query, small, forever .. "select i from n")
        raises("`max_result`) [54000]", small.query, small, "select zeroblob(1001)")
        for path, reason in pairs({ ["none/a.db"] = "its folder does not exist", ["."] = "it is a folder", ["text.db"] = "not a database" }) do
          mentions(raises(reason, db.query, app.sqlite(path), "select 1"), "[08001]")
        end
        local memory = app.sqlite(":memory:")
        memory:execute("create table m (a); insert into m values (1)") same(memory:query("select a from m"), { { a = 1 } })"#,
    );
    assert!(server.home.path("site/shop.db").exists() && !server.home.path("site/:memory:").exists());
    for (statement, complaint) in [
        ("app.sqlite()", "must be a path"),
        ("app.sqlite('postgres://a:b@c')", "no URL"),
        ("db:listen('a', print)", "SQLite has no notifications"),
    ] {
        assert_mentions(&server.misuse(statement), &[complaint]);
    }
}

fn nothing_holds_the_writer_for_good(io: Io) {
    let mut server = start(io, json!({}), SOURCE, &[]);
    server.evaluate(
        r#"db:execute("create table t (id integer)")
        hasty = app.sqlite("shop.db", { timeout = 0.3 })
        raises("[57014]", hasty.query, hasty, forever .. "select count(*) from n")
        raises("[57014]", hasty.query, hasty, forever .. "insert into t select i from n where i < 5")
        raises("idle for longer than `timeout`", hasty.transaction, hasty, function(tx)
          tx:execute("insert into t values (1)")
          db:execute("delete from t where false")
        end)
        app.spawn(db.transaction, db, function() db:execute("insert into t values (2)") gate("open") end)"#,
    );
    server.wait_at_gate("open");
    server.evaluate(
        "same(one('count(*) from t'), 0) raises('[53300]', hasty.execute, hasty, 'insert into t values (3)')",
    );
    let path = server.home.path("site/shop.db");
    let other = start(io, json!({}), "", &[("FILE", path.to_str().unwrap())]);
    other.evaluate(
        "local db = app.sqlite(os.getenv('FILE'), { timeout = 0.3 }) \
         mentions(raises('[55P03]', db.execute, db, 'insert into t values (4)'), 'another process')",
    );
    let mut patient = other.dial();
    patient.write(post("/eval", "return app.sqlite(os.getenv('FILE')):execute('insert into t values (5)')"));
    server.open_gate("open");
    patient.reply().says("1");

    let stuck = "app.task('stuck', function() local slow = app.sqlite('shop.db', { timeout = 999 }) \
                   for _ = 1, 4 do app.spawn(slow.query, slow, forever .. 'select count(*) from n') end \
                   slow:transaction(function(tx) tx:execute('insert into t values (6)') print('stuck') \
                     tx:query(forever .. 'select count(*) from n') end) end)";
    server.reload_with(&format!("{SOURCE} {stuck}"));
    server.wait_for_stdout("stuck");
    server.reload_with(SOURCE);
    let ids = "db:execute('insert into t values (7)') return one('group_concat(id) from t')";
    assert_eq!(server.evaluate(ids), "2,5,7");
}

fn an_answered_write_survives_a_kill(io: Io) {
    let folder = tempfile::TempDir::new().unwrap();
    let path = folder.path().join("shop.db");
    let source = "db = app.sqlite(os.getenv('FILE')) db:execute('create table if not exists t (id integer primary key)') \
        app.task('write', function() for _ = 1, 8 do app.spawn(function() while true do \
          print(db:query('insert into t default values returning id')[1].id .. ' is answered') end end) end end)";
    let mut answered = Vec::new();
    for _ in 0..3 {
        let mut server = start(io, json!({}), source, &[("FILE", path.to_str().unwrap())]);
        wait_until("some writes", || server.stdout().lines().count() > 30);
        server.signal(Signal::KILL);
        server.wait(PATIENCE);
        answered.extend(
            server.stdout().lines().filter_map(|it| Some(it.strip_suffix(" is answered")?.to_owned())),
        );
    }
    start(io, json!({}), "db = app.sqlite(os.getenv('FILE'))", &[("FILE", path.to_str().unwrap())]).evaluate(
        &format!(
            "same(db:execute('select id from t where id in ({})'), {}) \
         same(db:query('pragma integrity_check')[1].integrity_check, 'ok')",
            answered.join(","),
            answered.len()
        ),
    );
}

fn a_storm_goes_through_a_reload_and_a_stop(io: Io) {
    let source = "db = app.sqlite('shop.db') db:execute('create table if not exists t (n integer primary key)') \
        app.post('/count', function() return db:transaction(function() \
          local n = db:query('select count(*) as n from t')[1].n + 1 \
          db:execute('insert into t values ($1)', n) return tostring(n) end) end)";
    let mut server = start(io, json!({"workers": {"workers": 2}}), source, &[]);
    let rush = |server: &Server| {
        let mut clients = Vec::from_iter((0..60).map(|_| server.dial()));
        clients.iter_mut().for_each(|it| _ = it.ask(get("/none")).is(404));
        clients.iter_mut().for_each(|it| _ = it.write(post("/count", "")));
        clients
    };
    let mut clients = rush(&server);
    server.reload_with(source);
    clients.extend(rush(&server));
    let mut counts =
        Vec::from_iter(clients.iter_mut().map(|it| it.reply().is(200).text().parse::<u32>().unwrap()));
    counts.sort();
    assert_eq!(counts, Vec::from_iter(1..=120));

    server.evaluate(
        "app.spawn(db.transaction, db, function() gate('full') end) \
         for _ = 1, 10050 do app.spawn(function() \
           local ok, problem = pcall(db.execute, db, 'delete from t where false') if not ok then print(problem) end \
         end) end",
    );
    server.wait_for_stdout("10000 calls are already waiting for their turn [53300]");
    server.open_gate("full");
    server.stop();
}

fn the_example_of_the_page_works(io: Io) {
    let schema = &blocks("docs/reference/sqlite.md", "sql")[0];
    let server =
        home(io, json!({}), &examples_of("sqlite.md")).file("site/migrations/001_notes.sql", schema).start();
    let note = server.dial().ask(post("/notes", r#"{"text": "a", "tags": ["b"]}"#)).is(201).json();
    assert_eq!(note, json!({"id": 1, "text": "a", "tags": ["b"], "done": false}));
}
