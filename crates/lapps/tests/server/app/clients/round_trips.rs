//! How many round trips calls to databases take, and that the saving costs no right answer.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

use super::*;

on_both_reactors!(
    a_known_statement_takes_one_round_trip,
    a_known_statement_follows_the_schema,
    waiting_selects_share_a_connection_and_keep_their_own_outcomes,
    statements_work_behind_pgbouncer,
    redis_commands_share_a_write_and_keep_their_own_replies,
    workers_share_a_pool_within_its_size,
    a_reply_that_has_come_while_the_worker_was_busy_is_no_timeout,
);

const SOURCE: &str = "db = app.postgres(os.getenv('URL'), { pool_size = 1 }) ";

/// Relays connections, and counts the times that a client speaks after its server has.
fn count_round_trips(upstream: SocketAddr) -> (SocketAddr, Arc<AtomicUsize>) {
    let (listener, count) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<AtomicUsize>::default());
    let (address, counted) = (listener.local_addr().unwrap(), count.clone());
    let relay = move |mut from: TcpStream, mut to: TcpStream, is_answered: Arc<AtomicBool>, is_answer| {
        let (counted, mut bytes) = (counted.clone(), [0; 8192]);
        to.set_nodelay(true).unwrap();
        thread::spawn(move || {
            while let Ok(length @ 1..) = from.read(&mut bytes) {
                counted.fetch_add(usize::from(is_answered.swap(is_answer, SeqCst) && !is_answer), SeqCst);
                let _ = to.write_all(&bytes[..length]);
            }
            let _ = to.shutdown(Shutdown::Write);
        });
    };
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (server, is_answered) =
                (TcpStream::connect(upstream).unwrap(), Arc::new(AtomicBool::new(true)));
            relay(client.try_clone().unwrap(), server.try_clone().unwrap(), is_answered.clone(), false);
            relay(server, client, is_answered, true);
        }
    });
    (address, count)
}

fn a_known_statement_takes_one_round_trip(io: Io) {
    let postgres = Postgres::start();
    let (address, count) = count_round_trips(postgres.address);
    let url = postgres.url().replace(&postgres.address.to_string(), &address.to_string());
    let server = start(io, json!({}), SOURCE, &[("URL", &url)]);
    for (sql, values, expected, trips) in [
        ("select 5 as x", "", "5", 1),
        ("select $1::int + 1 as x", ", 4", "5", 1),
        ("select $1::int + 1 as x", ", '4'", "5", 1),
        ("select $1 || $2 || $3 as x", ", 'a name', 1.5, true", "'a name1.5true'", 1),
        ("select $1::date as x", ", '2024-05-06'", "'2024-05-06'", 1),
        ("select $1::jsonb as x", ", {a = 1}", "{a = 1}", 1),
        ("select 2 = any($1) as x", ", {1, 2}", "true", 1),
        ("select $1::jsonb as x", ", 'word'", "'word'", 2),
        ("select $1::bytea as x", ", 'bytes'", "'bytes'", 2),
    ] {
        case((sql, values));
        let query = format!("same(db:query('{sql}'{values})[1].x, {expected})");
        server.evaluate(&query);
        let before = count.load(SeqCst);
        server.evaluate(&query);
        assert_eq!(count.load(SeqCst) - before, trips);
    }
}

/// After each change of a column's type, a statement that is known must do what a new one does.
const SCHEMA_CHANGES: &str = r#"
    local types = {"text", "int", "bigint", "numeric", "float8", "bool", "jsonb", "json", "bytea", "uuid", "date", "text[]"}
    local values = {7, 1.5, 2^40, true, "7", "007", "1.5", "true", "word", '"quoted"', "{1}", "a\\x41", "\\x41", "\255",
      "2024-05-06", "00000000-0000-0000-0000-000000000000", app.null, app.array()}
    local count = 0
    local function outcome(sql, value)
      local ok, rows = pcall(db.query, db, sql, value)
      return ok and rows or rows.sqlstate
    end
    local function in_transaction(sql, value)
      local ok, rows = pcall(db.transaction, db, function() return db:query(sql, value) end)
      return ok and rows or rows.sqlstate
    end
    local function statement(name) return "insert into t values ($1) returning to_json(x)::text as shown -- " .. name end
    for _, before in ipairs(types) do
      for _, after in ipairs(types) do
        db:execute("drop table if exists t; create table t (x " .. before .. ")")
        for number in ipairs(values) do
          db:query(statement("plain " .. number), nil)
          db:query(statement("plain " .. number), nil)
          db:query(statement("inside " .. number), nil)
        end
        db:execute("alter table t alter x type " .. after .. " using null")
        for number, value in ipairs(values) do
          count = count + 1
          local expected = outcome(statement(count), value)
          local case = before .. " to " .. after .. ", value " .. number
          same({case, outcome(statement("plain " .. number), value)}, {case, expected})
          same({case, in_transaction(statement("inside " .. number), value)}, {case, expected})
        end
      end
    end"#;

fn a_known_statement_follows_the_schema(io: Io) {
    let postgres = Postgres::start();
    let server = start(io, json!({}), SOURCE, &[("URL", &postgres.url())]);
    server.evaluate(SCHEMA_CHANGES);
    server.evaluate(
        r#"local function time() return db:query("select $1::int, 'now'::timestamp as time", 1)[1].time end
        assert(time() ~= time() and time() ~= time())"#,
    );
    server.evaluate(
        r#"db:execute("create table u (id int primary key); insert into u values (1)")
        local function find() return db:query("select * from u where id = $1", "1") end
        same(find(), {{id = 1}})
        db:execute("alter table u add name text default 'Ann'") same(find(), {{id = 1, name = "Ann"}})
        db:execute("alter table u alter id type text") same(find(), {{id = "1", name = "Ann"}})
        db:execute("drop table u") raises("[42P01]", find)"#,
    );
}

fn waiting_selects_share_a_connection_and_keep_their_own_outcomes(io: Io) {
    let postgres = Postgres::start();
    postgres
        .sql("create table t as select 1 as one; create table series as select generate_series(1, 500) as n");
    postgres.sql("create view naps as select n, pg_sleep((n = 7)::int * 300)::text as nap from series");
    let (address, count) = count_round_trips(postgres.address);
    let url = postgres.url().replace(&postgres.address.to_string(), &address.to_string());
    let source = r#"
        db = app.postgres(os.getenv('URL'), { pool_size = 1, max_rows = 3 })
        function ask(number, rows) return db:query("select $1::int / ($1 % 1000 * n) as n, t.* from series, t where n <= $2", number, rows) end
        function together(count, job)
          local unfinished, problem = count, nil
          for number = 1, count do
            app.spawn(function()
              local ok, reason = pcall(job, number)
              unfinished, problem = unfinished - 1, problem or not ok and reason
            end)
          end
          repeat app.sleep(0.001) until unfinished == 0
          assert(not problem, problem)
        end "#;
    let server = start(io, json!({}), source, &[("URL", &url)]);
    let ordinary = "together(200, function(n) same(ask(n * 1000 + 1, 1), {{n = n * 1000 + 1, one = 1}}) end)";
    // A busy machine makes the statement look slow for a while.
    let share = || {
        wait_until("calls to share round trips", || {
            let before = count.load(SeqCst);
            server.evaluate(ordinary);
            count.load(SeqCst) - before < 50
        })
    };
    share();
    server.evaluate(
        r#"together(40, function(n)
          if n == 5 then raises("[22012]", ask, 1000, 1)
          elseif n == 10 then raises("[22003]", ask, 2 ^ 40, 1)
          elseif n == 15 then raises("`max_rows`", ask, 1, 500)
          else same(ask(n * 1000 + 1, 1)[1].n, n * 1000 + 1) end
        end)"#,
    );
    share();
    postgres.sql("alter table t add two int default 2");
    server.evaluate("together(200, function(n) same(ask(1, 1), {{n = 1, one = 1, two = 2}}) end)");
    server.evaluate("db:execute('deallocate all') together(200, function(n) same(#ask(1, 2), 2) end)");

    // One that is stuck costs the others nothing but a moment.
    server.evaluate(
        r#"local pair = app.postgres(os.getenv('URL'), { pool_size = 2, timeout = 300 })
        local function nap(n) return pair:query("select n, nap from naps where n = $1", n)[1].n end
        for _ = 1, 5 do together(100, function() nap(1) end) end
        together(60, function(n)
          if n == 30 then app.spawn(nap, 7) end
          app.sleep(0)
          same(nap(n + 10), n + 10)
        end)"#,
    );
}

fn statements_work_behind_pgbouncer(io: Io) {
    let postgres = Postgres::start();
    let (_pooler, address) = postgres.start_pooler("");
    let url = format!("postgres://postgres@{address}/postgres");
    let server = start(io, json!({}), "db = app.postgres(os.getenv('URL')) ", &[("URL", &url)]);
    server.evaluate(
        r#"local unfinished, problem = 30, nil
        for job = 1, unfinished do
          app.spawn(function()
            local ok, reason = pcall(function()
              for round = 1, 20 do
                same(db:query("select $1::int + " .. job % 5 .. " as n", round)[1].n, round + job % 5)
                same(db:query("select $1::jsonb as j", "job " .. job)[1].j, "job " .. job)
                raises("[22P02]", db.query, db, "select $1::int", "word")
                same(db:transaction(function() return db:query("select $1::int as n", job)[1].n end), job)
              end
            end)
            unfinished, problem = unfinished - 1, problem or not ok and reason
          end)
        end
        repeat app.sleep(0.01) until unfinished == 0
        assert(not problem, problem)"#,
    );
}

fn redis_commands_share_a_write_and_keep_their_own_replies(io: Io) {
    let redis = Redis::start(&[]);
    let (address, count) = count_round_trips(redis.address);
    let source = "redis = app.redis(os.getenv('URL'), { pool_size = 1, max_result = 1000 }) ";
    let server = start(io, json!({}), source, &[("URL", &format!("redis://{address}"))]);
    server.evaluate(
        r#"redis:call("SET", "large", ("x"):rep(300000)) redis:call("RPUSH", "list", unpack({("y"):rep(900):byte(1, -1)}))"#,
    );
    let before = count.load(SeqCst);
    server.evaluate(
        r#"local finished = 0
        local deep = "local t = {} for _ = 1, 300 do t = {t} end return t"
        for number = 1, 600 do
          app.spawn(function()
            local call, kind = redis.call, number % 100
            if kind == 1 then raises("`max_result`", call, redis, "GET", "large")
            elseif kind == 2 then raises("`max_result`", call, redis, "LRANGE", "list", 0, -1)
            elseif kind == 3 then raises("WRONGTYPE", call, redis, "LPOP", "large")
            elseif kind == 4 then raises("inner", call, redis, "EVAL", "return {1, {redis.error_reply('inner'), 2}, 3}", 0)
            elseif kind == 5 then raises("redis:call", call, redis, "EVAL", deep, 0)
            else same(call(redis, "ECHO", number), tostring(number)) end
            finished = finished + 1
          end)
        end
        repeat app.sleep(0.01) until finished == 600"#,
    );
    assert!(count.load(SeqCst) - before < 150, "{} round trips", count.load(SeqCst) - before);
}

fn workers_share_a_pool_within_its_size(io: Io) {
    let (postgres, redis) = (Postgres::start(), Redis::start(&[]));
    let source = "
        local db, redis = app.postgres(os.getenv('URL'), {pool_size = 2}), app.redis(os.getenv('REDIS'), {pool_size = 2})
        app.ws('/', function(conn, data)
          local row = db:query('select pg_backend_pid() as id, $1::text as data', data)[1]
          conn:send({row.data, redis:call('ECHO', data), row.id, redis:call('CLIENT', 'ID')})
        end)";
    let server = start(
        io,
        json!({"workers": {"workers": 4}}),
        source,
        &[("URL", &postgres.url()), ("REDIS", &redis.url())],
    );
    let mut clients = [(); 16].map(|()| server.connect("/"));
    let mut sessions = [(); 2].map(|()| std::collections::BTreeSet::new());
    for round in 0..50 {
        let text = |number| format!("client {number}, round {round}");
        clients
            .iter_mut()
            .enumerate()
            .for_each(|(number, client)| _ = client.send(&Frame::text(&text(number))));
        for (number, client) in clients.iter_mut().enumerate() {
            let (first, second, session, connection): (String, String, u64, u64) =
                serde_json::from_str(&client.hear()).unwrap();
            assert_eq!([first, second], [text(number), text(number)]);
            sessions[0].insert(session);
            sessions[1].insert(connection);
        }
    }
    assert!(sessions.iter().all(|it| it.len() <= 2), "{sessions:?}");
}

fn a_reply_that_has_come_while_the_worker_was_busy_is_no_timeout(io: Io) {
    let redis = Redis::start(&[]);
    let source = "redis = app.redis(os.getenv('URL'), { timeout = 1 }) ";
    let server = start(io, json!({"handler_timeout": 60}), source, &[("URL", &redis.url())]);
    server.evaluate(
        "app.after(0.05, function() local start = app.now() repeat until app.now() > start + 1.6 end)
        same(redis:call('BLPOP', 'nothing', 0.2), nil)",
    );
}
