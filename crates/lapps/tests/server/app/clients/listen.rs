//! `db:listen`.

use super::*;

on_both_reactors!(notifications_come_in_order_across_failures, a_pooler_is_refused);

const LISTENERS: &str = "select count(*) from pg_stat_activity where query like 'LISTEN%'";

fn source(version: u32) -> String {
    format!(
        r#"db = app.postgres(os.getenv('URL')) heard = {{}} local tries = 0
        app.task('news', function()
          db:listen('Big "News"', function(payload)
            assert(payload ~= 'bad', 'a bad payload')
            heard[#heard + 1] = db:query('select $1::text as it', payload)[1].it
            print('{version} hears ' .. payload .. '.')
          end, {{ on_connect = function()
            tries = tries + 1
            assert(tries > 1, 'not yet')
            print('{version} connects ' .. tries)
          end }})
        end)"#
    )
}

fn notifications_come_in_order_across_failures(io: Io) {
    let mut postgres = Postgres::start();
    let mut server = start(io, json!({}), &source(1), &[("URL", &postgres.url())]);
    let notify =
        |postgres: &Postgres, rest: &str| postgres.sql(&format!("select pg_notify('Big \"News\"', {rest}"));
    server.wait_for_stdout("1 connects 2");
    notify(&postgres, "'bad')");
    notify(&postgres, "'')");
    notify(&postgres, "n::text) from generate_series(1, 1000) n");
    server.wait_for_stdout("1 hears 1000.");
    server.evaluate("same(heard[1], '') for n = 1, 1000 do same(heard[n + 1], tostring(n)) end");
    server.wait_for_stderr("a bad payload");

    postgres.restart();
    server.wait_for_stdout("1 connects 3");
    server.wait_for_stderr("has no connection, and tries again");
    notify(&postgres, "'again')");
    server.wait_for_stdout("1 hears again.");

    server.reload_with(&source(2));
    server.wait_for_stdout("2 connects 2");
    postgres.wait_for(LISTENERS, "1");
    notify(&postgres, "'new')");
    server.wait_for_stdout("2 hears new.");
    for (statement, complaint) in [
        ("db:listen('a', print)", "inside app.task"),
        ("db:listen(('a'):rep(64), print)", "1 to 63 bytes"),
        ("db:listen('a')", "must be a function"),
    ] {
        assert_mentions(&server.misuse(statement), &[complaint]);
    }
    server.stop();
    assert!(!server.stdout().contains("1 hears new.") && !server.stderr().contains("still waiting"));
}

fn a_pooler_is_refused(io: Io) {
    let postgres = Postgres::start();
    let (_pooler, address) = postgres.start_pooler("");
    let server = start(
        io,
        json!({}),
        &examples_of("postgres.md"),
        &[("DATABASE_URL", &format!("postgres://a@{address}/postgres"))],
    );
    server.wait_for_stderr("a pooler would lose notifications");
    assert_eq!(postgres.sql(LISTENERS), "0");
}
