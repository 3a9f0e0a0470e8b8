//! `db:migrate`, on both databases.

use std::thread;

use tempfile::TempDir;

use super::*;

on_both_reactors!(files_are_taken_as_people_save_them, nodes_that_start_together_apply_each_once);

const SOURCE: &str = "local place = os.getenv('PLACE') \
                      db = place:find('^postgres:') and app.postgres(place) or app.sqlite(place) ";

const FILES: [(&str, &str); 11] = [
    (
        "1_first.sql",
        "\u{feff}-- é\r\ncreate table t (n int primary key,\r\n note text);\r\ninsert into t values (1, 'a;b')",
    ),
    ("02 second.SQL", "BEGIN;\ninsert into t select max(n) + 1, 'c' from t;\nCOMMIT;\n-- no line end"),
    ("3.sql", ""),
    (
        "10_tenth.up.sql",
        "-- migrate:up\ninsert into t select max(n) * 10, 'd' from t;\n-- migrate:down\ndrop table t;",
    ),
    ("10_tenth.down.sql", "drop table t"),
    ("1_first.sql~", "wrong"),
    ("._1_first.sql", "\0"),
    ("README.md", "wrong"),
    ("seed.sql", "wrong"),
    ("4.sql/5.sql", "wrong"),
    ("1_first.sql.orig", "wrong"),
];

fn files_are_taken_as_people_save_them(io: Io) {
    let postgres = Postgres::start();
    for place in [&postgres.url(), "shop.db"] {
        case(place);
        let server = start(io, json!({}), SOURCE, &[("PLACE", place)]);
        let path = |name: &str| server.home.path(&format!("site/sql/{name}"));
        fs::create_dir_all(path("4.sql")).unwrap();
        FILES.iter().for_each(|(name, text)| fs::write(path(name), text).unwrap());
        server.evaluate(
            "same(db:migrate('sql'), { '1_first.sql', '02 second.SQL', '3.sql', '10_tenth.up.sql' }) \
             same(db:migrate('sql/'), app.array()) \
             raises('cannot read the folder', db.migrate, db, 'none') \
             raises('outside db:transaction', db.transaction, db, function() db:migrate('sql') end)",
        );
        server.wait_for_stderr("seed.sql, as its name does not start with a number");

        let faults: [(&str, &[u8], &str); 7] = [
            (
                "11.sql",
                "delete from t;\r\n\r\nselect 'é',\r\n  'é' from from t".as_bytes(),
                "sql/11.sql:4:12: ",
            ),
            (
                "11.sql",
                b"delete from t where n = 2;\n-- again\n insert into t values (1, '')",
                "sql/11.sql:3:2: ",
            ),
            ("11.sql", b"delete from t;\nrollback;", "11.sql:2:1: a migration cannot roll itself back"),
            ("11.sql", b"select 1;\n-- caf\xe9", "11.sql:2:7: this is not UTF-8"),
            ("11.sql", b"\xff\xfes\0", "11.sql:1:1: this is not UTF-8"),
            ("001_other.sql", b"", "001_other.sql and 1_first.sql have the same number"),
            ("99999999999999999999.sql", b"", "its number is too large"),
        ];
        for (name, bytes, complaint) in faults {
            fs::write(path(name), bytes).unwrap();
            assert_mentions(
                &server.evaluate("return select(2, pcall(db.migrate, db, 'sql'))"),
                &["test:1: ", complaint],
            );
            fs::remove_file(path(name)).unwrap();
        }
        fs::rename(path("3.sql"), path("3_other.sql")).unwrap();
        server.evaluate("raises('its number was applied as 3.sql', db.migrate, db, 'sql')");
        fs::remove_file(path("3_other.sql")).unwrap();

        let own = if place == "shop.db" {
            "create table child (n int references t on delete cascade); insert into child values (1);
             create table new (n int primary key, note text); insert into new select * from t;
             drop table t; alter table new rename to t;"
        } else {
            "create table child (n int references t on delete cascade); insert into child values (1);
             create function a() returns int as $b$ begin return 1; end $b$ language plpgsql;
             create function b() returns int begin atomic select case when true then 1 end; end;
             select pg_catalog.set_config('search_path', '', false);"
        };
        fs::write(path("5_late.sql"), own).unwrap();
        server.evaluate(
            "same(db:migrate('sql'), { '5_late.sql' }) same(db:execute('select * from child'), 1) \
             same(db:query('select * from t order by n'), \
                  { { n = 1, note = 'a;b' }, { n = 2, note = 'c' }, { n = 20, note = 'd' } })",
        );
        fs::write(path("12.sql"), "insert into child values (7)").unwrap();
        server.evaluate(
            "mentions(raises('[23503]', db.migrate, db, 'sql'), '12.sql') \
             raises('[23503]', db.execute, db, 'insert into child values (7)')",
        );
    }
}

fn nodes_that_start_together_apply_each_once(io: Io) {
    let (postgres, folder) = (Postgres::start(), TempDir::new().unwrap());
    fs::write(folder.path().join("0.sql"), "create table t (n int)").unwrap();
    for number in 1..=20 {
        fs::write(folder.path().join(format!("{number}.sql")), "insert into t select count(*) from t")
            .unwrap();
    }
    let source =
        format!("{SOURCE} for _, name in ipairs(db:migrate(os.getenv('FOLDER'))) do print(name) end");
    for place in [postgres.url(), folder.path().join("shop.db").display().to_string()] {
        case(&place);
        let variables = [("PLACE", &*place), ("FOLDER", folder.path().to_str().unwrap())];
        let nodes = thread::scope(|scope| {
            let node = || start(io, json!({"workers": {"workers": 2}}), &source, &variables);
            [(); 3].map(|()| scope.spawn(node)).map(|it| it.join().unwrap())
        });
        assert_eq!(nodes.iter().map(|it| it.stdout().lines().count()).sum::<usize>(), 21);
        nodes[0]
            .evaluate("same(db:query('select count(*) as a, max(n) as b from t'), { { a = 20, b = 19 } })");
    }
}
