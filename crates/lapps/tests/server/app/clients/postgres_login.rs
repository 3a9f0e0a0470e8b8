//! How `app.postgres` reads its URL, finds a server, and logs in. Where it can, psql is asked the same.

use super::*;

on_both_reactors!(
    logins_and_tls,
    urls_mean_what_they_do_to_psql,
    the_certificates_of_the_manual_work,
    a_failover_is_followed,
    the_recipe_for_a_hosted_database_works,
);

const SOURCE: &str = "app.post('/', function(req) \
    local url, sql = req.body:match('(.*)\\n(.*)') \
    local ok, result = pcall(function() return select(2, next(app.postgres(url):query(sql)[1])) end) \
    return ok and result or 'error: ' .. tostring(result) \
  end) ";

const IS_SECURE: &str = "select ssl::text from pg_stat_ssl where pid = pg_backend_pid()";
const SECURE: Outcome = Ok("true");
const PLAIN: Outcome = Ok("false");

/// The one value of the result, or a part of the error.
type Outcome<'a> = Result<&'a str, &'a str>;

#[track_caller]
fn expect(server: &Server, url: &str, sql: &str, outcome: Outcome) {
    case(url);
    let text = server.dial().ask(post("/", format!("{url}\n{sql}"))).is(200).text();
    assert!(!text.contains("hunter2"), "{text}");
    match outcome {
        Ok(value) => assert_eq!(text, value),
        Err(complaint) => assert_mentions(&text, &["error: ", complaint]),
    }
}

#[track_caller]
fn expect_of_both(server: &Server, postgres: &Postgres, url: &str, sql: &str, outcome: Outcome) {
    expect(server, url, sql, outcome);
    assert_eq!(postgres.sql_at(url, sql).as_deref(), outcome.ok(), "psql differs");
}

fn logins_and_tls(io: Io) {
    let mut postgres = Postgres::start();
    postgres
        .sql("set password_encryption = md5; create user md5 password 'a'; create user plain password 'b'");
    postgres.sql("create user with_tls; create user without_tls; create user leaf");
    let (address, url) = (postgres.address, postgres.url());
    let (identity, stranger) = (identity_for(address.ip(), "sha384"), Identity::new(EC_KEY));
    let [root, other_root] = [("root", &identity), ("other", &stranger)]
        .map(|(name, identity)| postgres.write(name, &identity.read("root.pem")));
    let mut server = start(io, json!({}), SOURCE, &[("SSL_CERT_FILE", &root)]);
    let check = |url: &str, outcome| expect(&server, url, IS_SECURE, outcome);
    check(&format!("postgres://md5:a@{address}/postgres"), PLAIN);
    check(&format!("postgres://plain:b@{address}/postgres?sslmode=prefer"), PLAIN);
    check(&format!("postgres://postgres:hunter2@{address}"), Err("[28P01]"));
    check(&format!("postgres://postgres@{address}"), Err("the URL has none"));
    check(&format!("postgres://postgres:hunter2@{}", private_address(1)), Err("Connection refused"));
    check(&format!("{url}?sslmode=require"), Err("does not offer TLS"));
    check(&format!("{url}?sslmode=no-verify"), Err("does not offer TLS"));
    check(&format!("{url}?require_auth=scram-sha-256"), PLAIN);
    check(&format!("{url}?require_auth=!password,!md5"), PLAIN);
    check(
        &format!("postgres://plain:b@{address}?require_auth=!password"),
        Err("`require_auth` does not allow"),
    );
    check(&format!("{url}?sslrootcert=/none"), Err("/none: cannot read this file"));

    postgres.sql(&format!("alter system set ssl_ca_file = '{other_root}'"));
    postgres.offer_tls(&identity);
    check(&url, PLAIN);
    check(&format!("{url}?sslmode=require&channel_binding=require"), SECURE);
    check(&format!("{url}?ssl=true&ssl_min_protocol_version=TLSv1.3&sslsni=0"), SECURE);
    check(
        &format!("postgres://plain:b@{address}?channel_binding=require"),
        Err("does not offer channel binding"),
    );
    check(&format!("postgres://with_tls@{address}/postgres"), SECURE);
    let [cert, key] = ["bundle.pem", "leaf.key"].map(|name| postgres.write(name, &stranger.read(name)));
    let as_user = |name: &str| format!("postgres://{name}@{address}/postgres");
    for (url, outcome) in [
        (format!("{url}?sslmode=allow"), PLAIN),
        (format!("{url}?sslmode=prefer"), SECURE),
        (format!("{url}?sslmode=prefer&sslrootcert={root}"), SECURE),
        (format!("{url}?sslmode=prefer&sslrootcert={other_root}"), PLAIN),
        (as_user("with_tls") + "?sslmode=allow", SECURE),
        (as_user("with_tls") + "?sslmode=disable", Err("[28000]")),
        (as_user("with_tls") + "?sslmode=prefer&sslrootcert=" + &other_root, Err("; and without TLS: ")),
        (as_user("without_tls") + "?sslmode=prefer", PLAIN),
        (as_user("without_tls") + "?sslmode=require", Err("[28000]")),
        (format!("{}?sslcert={cert}&sslkey={key}", as_user("leaf")), SECURE),
        (as_user("leaf") + "?sslmode=require", Err("client certificate")),
    ] {
        expect_of_both(&server, &postgres, &url, IS_SECURE, outcome);
    }
    server.wait_for_stderr("goes on without TLS");

    postgres.sql("alter system set ssl_max_protocol_version = 'TLSv1.2'");
    postgres.offer_tls(&stranger);
    let url = format!("{url}?sslmode=verify-ca&sslrootcert={other_root}");
    expect_of_both(&server, &postgres, &url, IS_SECURE, SECURE);
    let url = url + "&ssl_min_protocol_version=TLSv1.3";
    expect_of_both(&server, &postgres, &url, IS_SECURE, Err("TLS has failed"));
    assert_keeps_secret(&mut server, "hunter2");
}

fn urls_mean_what_they_do_to_psql(io: Io) {
    let postgres = Postgres::start();
    let own_user = Process::finish(Command::new("id").arg("-un"), 0).stdout().trim().to_owned();
    postgres.sql(&format!("create user odd password 'a?b#c:d e'; create user \"{own_user}\""));
    let server = start(io, json!({}), SOURCE, &[]);
    let (address, url, closed) = (postgres.address, postgres.url(), private_address(1));
    let (ip, port, folder) = (address.ip(), address.port(), postgres.socket_folder().display());
    let lines = format!("# mine\r\n*:*:*:postgres:no\r\n{ip}:{port}:*:odd:a?b#c\\:d e\r\n");
    let passfile = postgres.write("passfile", &lines);
    let odd = format!("postgres://odd:a?b#c:d%20e@{address}/postgres");
    let tuning = "keepalives=1&keepalives_idle=30&keepalives_interval=10&keepalives_count=5&tcp_user_timeout=60000&\
                  gssencmode=disable&sslcompression=0&client_encoding=utf8&target_session_attrs=read-write";
    let who = "select current_user || ' ' || (inet_client_addr() is null)";
    for (url, outcome) in [
        (format!("postgresql://odd:p@/postgres?host={folder}&port={port}"), Ok("odd true")),
        (
            format!("postgresql://odd@{}:{port}/postgres", folder.to_string().replace('/', "%2F")),
            Ok("odd true"),
        ),
        (format!("{odd}?{tuning}"), Ok("odd false")),
        (odd.replace('@', &format!("@{closed},")), Ok("odd false")),
        (format!("host={ip} port = {port} user=odd password='a?b#c:d e' dbname=postgres"), Ok("odd false")),
        (format!("postgres://odd@{address}/postgres?passfile={passfile}"), Ok("odd false")),
        (format!("{url}?sslmod=require"), Err("unknown parameter `sslmod`")),
        (format!("{url}?target_session_attrs=standby"), Err("it is not standby")),
    ] {
        expect_of_both(&server, &postgres, &url, who, outcome);
    }
    let name = "select current_setting('application_name') || current_setting('work_mem')";
    let named = format!("{url}?fallback_application_name=shop&options=-c%20work_mem%3D7MB");
    expect(&server, &named, name, Ok("shop7MB"));
    let nameless = format!("postgres:///postgres?host={folder}&port={port}");
    expect(&server, &nameless, who, Ok(&format!("{own_user} true")));
}

fn the_certificates_of_the_manual_work(io: Io) {
    let (mut postgres, identity) = (Postgres::start(), Identity::new(EC_KEY));
    let other_root = postgres.write("other", &identity.read("middle.pem"));
    let server = start(io, json!({}), SOURCE, &[]);
    let (url, ip) = (postgres.url(), postgres.address.ip());
    let request = "req -new -nodes -text -keyout leaf.key -subj /CN=db.example";
    let self_signed = [format!("{request} -x509 -out bundle.pem")];
    // Before OpenSSL 3.2, it is of version 1.
    let issued = [
        format!("{request} -out csr"),
        "x509 -req -in csr -text -CA root.pem -CAkey root.key -CAcreateserial -out bundle.pem".into(),
    ];
    for (commands, root) in [(&self_signed[..], "bundle.pem"), (&issued, "root.pem")] {
        commands.iter().for_each(|command| _ = identity.openssl(command));
        postgres.offer_tls(&identity);
        // Each round has its own files, or a pool of the last would serve.
        let own = postgres.write(&format!("own-{root}"), &identity.read("bundle.pem"));
        let root = postgres.write(root, &identity.read(root));
        for (query, outcome) in [
            ("sslmode=prefer".into(), SECURE),
            (format!("sslmode=verify-ca&sslrootcert={root}"), SECURE),
            (format!("sslmode=verify-full&sslrootcert={root}&host=db.example&hostaddr={ip}"), SECURE),
            (format!("sslmode=verify-full&sslrootcert={root}"), Err("sslmode=verify-ca")),
            (format!("sslmode=verify-ca&sslrootcert={other_root}"), Err("no trusted issuer")),
            ("sslmode=verify-ca".into(), Err("add sslrootcert=FILE")),
        ] {
            expect_of_both(&server, &postgres, &format!("{url}?{query}"), IS_SECURE, outcome);
        }
        for (query, outcome) in [
            ("sslmode=require".into(), Err("sslmode=no-verify")),
            (format!("sslmode=require&sslrootcert={root}"), Err("not valid for name")),
            ("sslmode=no-verify&channel_binding=require".into(), SECURE),
            (format!("sslmode=verify-ca&sslrootcert={own}"), SECURE),
        ] {
            expect(&server, &format!("{url}?{query}"), IS_SECURE, outcome);
        }
    }
}

const WRITER: &str = r#"
    db = app.postgres(os.getenv("URL"), { pool_size = 4 })
    function write() db:execute("insert into t values ($1)", 1) end
    function fill_pool()
      local inside, done = 0, 0
      for _ = 1, 4 do
        app.spawn(function()
          db:transaction(function() write() inside = inside + 1 repeat app.sleep(0.01) until inside == 4 end)
          done = done + 1
        end)
      end
      repeat app.sleep(0.01) until done == 4
    end "#;

fn a_failover_is_followed(io: Io) {
    let (mut first, second) = (Postgres::start(), Postgres::start());
    for (postgres, name) in [(&first, "first"), (&second, "second")] {
        postgres.sql(&format!("create table t (id int); create table name as select '{name}' as it"));
    }
    let [login, _] = [&first, &second].map(Postgres::add_quick_login);
    let both =
        first.url().replace(&first.address.to_string(), &format!("{},{}", first.address, second.address));
    let url = |kind: &str| format!("{both}?target_session_attrs={kind}");
    let server = start(io, json!({}), &format!("{SOURCE}{WRITER}"), &[("URL", &url("read-write"))]);
    server.evaluate("fill_pool()");

    first.sql("alter system set default_transaction_read_only = on");
    first.sql("select pg_reload_conf()");
    first.wait_for("show default_transaction_read_only", "on");
    server.evaluate("raises('[25006]', write) fill_pool()");
    assert_eq!([&first, &second].map(|it| it.sql("select count(*) from t")), ["4", "4"]);

    // However soon after the last, a session that refuses a write is replaced.
    server.evaluate(&format!(
        "local stuck = app.postgres('{}', {{ pool_size = 1 }})
        local function session() return stuck:query('select pg_backend_pid() as id')[1].id end
        for _ = 1, 2 do
          local before = session()
          raises('[25006]', stuck.transaction, stuck, function() stuck:execute('insert into t values (1)') end)
          assert(session() ~= before)
        end",
        first.url()
    ));

    // A statement is cancelled at the host that runs it.
    server.evaluate(&format!(
        "local hasty = app.postgres(os.getenv('URL') .. '&{login}', {{ timeout = 0.5 }})
        repeat until tostring(select(2, pcall(hasty.query, hasty, 'select pg_sleep(300)'))):find('57014')"
    ));
    second.wait_for("select count(*) from pg_stat_activity where wait_event = 'PgSleep'", "0");

    let check =
        |first: &Postgres, kind, outcome| expect_of_both(&server, first, &url(kind), "table name", outcome);
    check(&first, "prefer-standby", Ok("first"));
    check(&first, "read-only", Ok("first"));
    check(&first, "standby", Err("; nor to "));
    first.write("data/standby.signal", "");
    first.restart();
    check(&first, "primary", Ok("second"));
    check(&first, "standby", Ok("first"));
    server.evaluate(&format!(
        "local seen, count = {{}}, 0
        repeat
          count = count + 1
          local db = app.postgres('{both}?{login}&load_balance_hosts=random', {{ max_rows = count }})
          seen[db:query('table name')[1].it] = true
        until count == 40 or seen.first and seen.second
        same(seen, {{ first = true, second = true }})"
    ));
}

/// The provider's pooler is PgBouncer here, with a certificate from a private authority.
fn the_recipe_for_a_hosted_database_works(io: Io) {
    let page = page("docs/reference/postgres.md");
    let recipe = page.split("DATABASE_URL='").nth(1).unwrap().split('\'').next().unwrap();
    let (postgres, identity) = (Postgres::start(), Identity::new(EC_KEY));
    let [root, cert, key] =
        ["root.pem", "bundle.pem", "leaf.key"].map(|it| postgres.write(it, &identity.read(it)));
    let (_pooler, address) = postgres.start_pooler(&format!(
        "client_tls_sslmode = require\nclient_tls_cert_file = {cert}\nclient_tls_key_file = {key}"
    ));
    let url = recipe
        .replace("db.example.com:5432/shop", &format!("localhost:{}/postgres", address.port()))
        .replace("/etc/lapps/db-ca.pem", &root);
    let server = start(io, json!({}), SOURCE, &[]);
    expect_of_both(&server, &postgres, &format!("{url}&hostaddr={}", address.ip()), "select 'in'", Ok("in"));
}
