//! `app.postgres`: what statements take and give.

use super::*;

on_both_reactors!(statements_and_transactions);

const SOURCE: &str = "url = os.getenv('URL') db = app.postgres(url) \
                      function one(sql, ...) return db:query('select ' .. sql .. ' as it', ...)[1].it end \
                      at_load = one('1') ";

/// Each row has a type, a value in Lua, and the same in SQL. So a fault cannot hide by being made in both directions.
const TYPES: &str = r#"
    db:execute([[create type mood as enum ('sad', 'so, so'); create type pair as (a int, b text);
                 create domain blob as bytea; create domain counts as int[]; create domain settings as jsonb]])
    local null = app.null
    for _, row in ipairs({
      { "bool", false, "false" }, { "int2", -32768, "-32768" }, { "int4", null, "null" },
      { "int8", 2 ^ 53, "9007199254740992" }, { "int8", 9007199254740993LL, "9007199254740993" },
      { "int8", -9223372036854775807LL - 1, "'-9223372036854775808'" },
      { "float8", 0.1 + 0.2, "0.30000000000000004" }, { "float8", -math.huge, "'-Infinity'" }, { "float8", 0 / 0, "'NaN'" },
      { "float8", 5e-324, "'5e-324'" }, { "float4", 0.1, "0.1" },
      { "numeric", "123456789012345678901234567890.10", "123456789012345678901234567890.10" },
      { "text", "'); drop é \\", [['''); drop é \']] }, { "text", "", "''" },
      { "uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "'A0EEBC999C0B4EF8BB6D6BB9BD380A11'" },
      { "jsonb", { a = { 1, null, app.array(), {} }, b = 9007199254740993LL }, [['{"a":[1,null,[],{}],"b":9007199254740993}']] },
      { "json", "12", [['"12"']] }, { "settings", { a = true }, [['{"a":true}']] },
      { "timestamptz", "2024-05-06T07:08:09.123456Z", "'2024-05-06 09:08:09.123456+02'" },
      { "timestamp", "2024-05-06T07:08:09", "'2024-05-06 07:08:09'" }, { "timestamptz", "infinity", "'infinity'" },
      { "timestamp", "0044-03-15 12:00:00 BC", "'0044-03-15 12:00 BC'" }, { "date", "2024-02-29", "'Feb 29, 2024'" },
      { "bytea", "\0\255\\x41", [['\x00ff5c783431']] }, { "blob", "\\x41", [['\x5c783431']] },
      { "int8[]", { { 1, null }, { 3, 9007199254740993LL } }, "'{{1,NULL},{3,9007199254740993}}'" },
      { "text[]", { "NULL", null, "", 'a"b\\c', "{,} " }, [[array['NULL', null, '', 'a"b\c', '{,} '] ]] },
      { "int[]", app.array(), "'{}'" }, { "int[]", "[0:1]={1,2}", "'[0:1]={1,2}'" }, { "counts", { 1 }, "'{1}'" },
      { "jsonb[]", { { 1 }, { a = "\"" }, "x" }, [[array['[1]', '{"a":"\""}', '"x"'] ]] },
      { "blob[]", { "A", "\\" }, [[array['A', '\x5c'] ]] }, { "bool[]", { true, false }, "'{t,f}'" },
      { "mood", "sad", "'sad'" }, { "mood[]", { "so, so" }, "array['so, so']" }, { "pair", '(1,"a b")', "row(1, 'a b')" },
      { "interval", "1 mon 2 days", "'P1M2D'" }, { "int4range", "[1,3)", "'[1,2]'" }, { "inet", "10.0.0.1/8", "'10.0.0.1/8'" },
      { "box[]", "{(1,1),(0,0);(2,2),(1,1)}", "array['0,0,1,1', '1,1,2,2']" }, { "tsvector", "'a' 'b'", "'b a'" },
    }) do
      local kind, value, literal = row[1], row[2], ("(%s)::%s"):format(row[3], row[1])
      same(one(literal), value)
      same(one("$1::" .. kind .. "::text", value), one(literal .. "::text"))
    end
    same(one("$1::int8", 9007199254740993LL) == 9007199254740993LL, true)
    same(one("$1::numeric", 0.1), "0.1") same(one("$1::int", "12"), 12) same(one("$1::int[]", {}), app.array())
    same(one("$1::int", math.ceil(-0.5)), 0) same(one("$1::float8::text", math.ceil(-0.5)), "-0")
    same(db:query("select $1::int as a, $2::int as b", nil, nil), { { a = null, b = null } })
    same(db:query("select 1 where false"), app.array()) same(db:query(""), app.array())
    local bytes = {}
    for byte = 0, 255 do bytes[byte + 1] = string.char(byte) end
    db:transaction(function(tx)
      tx:execute("set bytea_output = escape; set timezone = 'Asia/Tokyo'")
      same(one("$1::bytea", table.concat(bytes)), table.concat(bytes))
      same(one("$1::bytea[]", bytes)[256], "\255")
      same(one("to_timestamp($1)", 0.5), "1970-01-01T09:00:00.5+09:00")
      same(one("'1800-01-01 00:00Z'::timestamptz"), "1800-01-01 09:18:59+09:18:59")
    end)"#;

const ERRORS: &str = r#"
    same(db:execute("create table t (id int primary key); insert into t values (1), (2)"), 2)
    local problem = raises("duplicate key", function() db:query("insert into t values ($1)", 1) end)
    same({ problem.sqlstate, problem.constraint, problem.table, problem.detail }, { "23505", "t_pkey", "t", "Key (id)=(1) already exists." })
    same("" .. problem, "test:3: db:query: " .. problem.message .. " [23505]")
    raises("[42601]", one, "$1 $2", 1, 2)
    raises("[42601]", db.query, db, "select $1; select 2", 1)
    raises("takes 2 parameters, not 1 [22023]", one, "$1::int + $2", 1)
    raises("$1: a table needs", one, "$1", {})
    raises("[22021]", one, "$1::text", "a\0")
    raises("[22003]", one, "$1::int", 2 ^ 40)
    raises("[42701]", db.query, db, "select 1 as a, 2 as a")
    raises("[0A000]", db.query, db, "copy t from stdin")
    raises("[0A000]", db.query, db, "copy t to stdout")
    raises("[0A000]", db.query, db, "listen news")
    local small = app.postgres(url, { max_rows = 3, max_result = 1000 })
    same(#small:query("select generate_series(1, 3)"), 3)
    raises("`max_rows`) [54000]", small.query, small, "select generate_series(1, 4)")
    raises("`max_result`) [54000]", small.query, small, "select repeat('a', $1)", 1001)
    raises("`max_result`) [54000]", small.query, small, "select repeat('a', 5000000)")
    same(small:execute("select generate_series(1, 2000)"), 2000)"#;

const TRANSACTIONS: &str = r#"
    local function add(id) db:execute("insert into t values ($1)", id) end
    local kept
    same({ db:transaction(function(tx) kept = tx add(3) return 1, 2 end) }, { 1, 2 })
    raises("the transaction has ended", kept.query, kept, "select 1")
    local own = {}
    same(select(2, pcall(db.transaction, db, function() add(4) error(own) end)) == own, true)
    same(select(2, db:transaction(function() add(5) return nil, "no" end)), "no")
    raises("[25P02]", db.transaction, db, function() add(6) pcall(add, 1) end)
    raises("[25000]", db.transaction, db, function(tx) add(7) pcall(tx.query, tx, "rollback") add(8) end)
    db:transaction(function(tx)
      add(9)
      raises("[23505]", tx.transaction, tx, function() add(10) db:transaction(function() add(11) end) add(1) end)
      raises("[25P02]", tx.transaction, tx, function() add(12) pcall(add, 1) end)
      tx:transaction(function() add(13) end)
    end)
    db:execute("create table late (id int unique deferrable initially deferred)")
    raises("[23505]", db.transaction, db, function() add(14) db:execute("insert into late values (1), (1)") end)"#;

fn statements_and_transactions(io: Io) {
    let postgres = Postgres::start();
    let server = start(io, json!({}), SOURCE, &[("URL", &postgres.url())]);
    assert_eq!(server.evaluate("return at_load"), "1");
    for statements in [TYPES, ERRORS, TRANSACTIONS] {
        server.evaluate(statements);
    }
    assert_eq!(postgres.sql("select array_agg(id order by id) from t"), "{1,2,3,9,13}");
    for (statement, complaint) in [
        ("db.query('select 1')", "with a colon"),
        ("db:query()", "the SQL must be a string"),
        ("db:query('select $1', print)", "function"),
        ("db:transaction()", "must be a function"),
        ("app.postgres()", "the URL must be a string, not nil"),
        ("app.postgres('mysql://a')", "the URL must be like"),
        ("app.postgres(url .. '?sslmod=require')", "unknown parameter `sslmod`"),
        ("app.postgres(url, { pool_size = 0 })", "from 1 to 10000"),
    ] {
        assert_mentions(&server.misuse(statement), &[complaint]);
    }
}
