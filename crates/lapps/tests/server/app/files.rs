//! `app.static`.

use std::fs;
use std::os::unix::fs::symlink;

use super::harness::*;

on_both_reactors!(
    files_have_their_types_and_folders_their_index,
    validators_give_304,
    ranges_select_bytes,
    changes_are_noticed,
    large_files_wait_for_their_readers,
    a_file_that_shrinks_breaks_its_response,
    nothing_hidden_or_outside_is_served,
);

const SOURCE: &str = "
    app.static('/', 'public')
    app.static('/assets', 'public/sub', {cache_control = 'max-age=60'})
    app.get('/assets/*rest', function() return 'fallback' end)";

fn site(io: Io) -> Installation {
    home(io, json!({}), SOURCE)
        .file("site/public/index.html", "home")
        .file("site/public/sub/index.html", "sub")
        .file("site/public/digits.txt", "0123456789")
}

fn files_have_their_types_and_folders_their_index(io: Io) {
    let types = [
        ("a.css", "text/css; charset=utf-8"),
        ("a.js", "text/javascript; charset=utf-8"),
        ("a.mjs", "text/javascript; charset=utf-8"),
        ("a.CJS", "text/javascript; charset=utf-8"),
        ("a.js.map", "application/json"),
        ("a.jsonl", "application/x-ndjson"),
        ("a.m4s", "video/iso.segment"),
        ("a.otf", "font/otf"),
        ("a.woff", "font/woff"),
        ("a.json", "application/json"),
        ("a.svg", "image/svg+xml"),
        ("a.wasm", "application/wasm"),
        ("a.woff2", "font/woff2"),
        ("A.PNG", "image/png"),
        ("plain", "application/octet-stream"),
    ];
    let home = types.iter().fold(site(io), |home, (name, _)| home.file(&format!("site/public/{name}"), name));
    let server = home.file("site/public/é #1.txt", "").file("site/public/bare/a", "").start();
    let wrong = types.iter().filter_map(|&(name, expected)| {
        let found = server.visit(&format!("/{name}")).says(name).header("Content-Type").unwrap().to_owned();
        (found != expected).then_some((name, found))
    });
    assert_eq!(Vec::from_iter(wrong), []);
    server.visit("/%C3%A9%20%231.txt?v=2").says("");
    server
        .visit("/")
        .says("home")
        .has("Content-Type", "text/html; charset=utf-8")
        .has("Cache-Control", "no-cache");
    server.visit("/sub?a=1").is(301).has("Location", "./sub/?a=1");
    server.visit("/assets").is(301).has("Location", "./assets/");
    server.visit("/assets/").says("sub").has("Cache-Control", "max-age=60");
    server.visit("/assets/absent").says("fallback");
    // Or it would lead past a route for /sub/*, and its `auth`.
    for target in ["/sub%2Findex.html", "/sub%2f"] {
        server.visit(target).is(404);
    }
    for target in ["/bare", "/bare/", "/absent", "/digits.txt/", &format!("/{}", "n".repeat(5000))] {
        server.visit(target).is(404);
    }
    let mut client = server.dial();
    client.write(head("HEAD /digits.txt", "")).reply_head().is(200).has("Content-Length", "10");
    client.ask(post("/digits.txt", "body")).is(405).has("Allow", "GET, HEAD, OPTIONS");
    client.ask(post("/missing.txt", "body")).is(404);
}

fn validators_give_304(io: Io) {
    let server = site(io).start();
    let mut client = server.dial();
    let first = client.ask(get("/digits.txt"));
    let [etag, date] = ["ETag", "Last-Modified"].map(|name| first.header(name).unwrap());
    let past = "Sat, 01 Jan 2000 00:00:00 GMT";
    for (fields, status) in [
        (format!("If-None-Match: {etag}"), 304),
        (format!("If-None-Match: \"other\", W/{etag}"), 304),
        (format!("If-Modified-Since: {date}"), 304),
        (format!("If-Modified-Since: {past}"), 200),
        ("If-Modified-Since: lately".into(), 200),
        (format!("If-None-Match: \"other\"\r\nIf-Modified-Since: {date}"), 200),
        (format!("If-Range: {etag}\r\nRange: bytes=1-2"), 206),
        ("If-Range: \"other\"\r\nRange: bytes=1-2".into(), 200),
    ] {
        case(&fields);
        client.ask(head("GET /digits.txt", &(fields + "\r\n"))).is(status).has("ETag", etag);
    }
    client.ask(head("GET /digits.txt", "If-Match: \"other\"\r\n")).is(412);
}

fn ranges_select_bytes(io: Io) {
    let large = noise(MIB);
    let server = site(io).file("site/public/large", &large).start();
    let mut client = server.dial();
    let mut ask =
        |name, range| client.ask(head(&format!("GET /{name}"), &format!("Range: bytes={range}\r\n")));
    for (range, extent, text) in
        [("0-0", "0-0", "0"), ("7-", "7-9", "789"), ("-2", "8-9", "89"), ("8-99", "8-9", "89")]
    {
        let reply = ask("digits.txt", range);
        assert_eq!(reply.is(206).has("Content-Range", &format!("bytes {extent}/10")).text(), text);
    }
    ask("digits.txt", "10-").is(416).has("Content-Range", "bytes */10");
    ask("digits.txt", "5-2").says("0123456789").has("Accept-Ranges", "bytes");
    ask("digits.txt", "0-1,4-5").says("0123456789");
    assert!(ask("large", "100-700000").is(206).body == large[100..=700_000]);
    assert!(ask("large", "-1").is(206).body == large[MIB - 1..]);
}

fn changes_are_noticed(io: Io) {
    let server = site(io).start();
    let (file, look) = (server.home.path("site/public/new.txt"), || server.visit("/new.txt"));
    look().is(404);
    fs::write(&file, "one").unwrap();
    wait_until("the new file", || look().body == b"one");
    let condition = format!("If-None-Match: {}\r\n", look().header("ETag").unwrap());
    // Another file with the same size and time, as archives and reproducible builds make them.
    let draft = server.home.path("draft");
    fs::write(&draft, "two").unwrap();
    fs::File::open(&draft).unwrap().set_modified(file.metadata().unwrap().modified().unwrap()).unwrap();
    fs::rename(draft, &file).unwrap();
    wait_until("the change", || look().body == b"two");
    server.dial().ask(head("GET /new.txt", &condition)).says("two");
    fs::remove_file(&file).unwrap();
    wait_until("the removal", || look().status == 404);
}

fn large_files_wait_for_their_readers(io: Io) {
    let large = noise(48 * MIB + 1);
    for transport in TRANSPORTS {
        let home = Installation::empty(io).over(transport).ws(json!({"workers": {"workers": 1}}));
        let server = home.application(SOURCE).file("site/public/sub/large", &large).start();
        server.visit("/absent").is(404);
        let (memory, descriptors) = (server.memory("VmRSS"), server.descriptors());
        let mut readers = [(); 6].map(|()| server.dial());
        for reader in &mut readers[1..] {
            reader.write(get("/sub/large")).reply_head().is(200);
        }
        assert!(readers[0].ask(get("/sub/large") + &get("/absent")).body == large);
        readers[0].reply().is(404);
        assert!(server.memory("VmRSS") < memory + 40 * MIB);
        drop(readers);
        wait_until("the files to be closed", || server.descriptors() <= descriptors);
    }
}

fn a_file_that_shrinks_breaks_its_response(io: Io) {
    let server = site(io).start();
    let file = fs::File::create(server.home.path("site/public/large")).unwrap();
    file.set_len(1 << 33).unwrap();
    let mut client = server.dial();
    client.write(get("/large")).reply_head().has("Content-Length", "8589934592");
    file.set_len(0).unwrap();
    assert!(client.read_to_end().len() < 64 * MIB);
    server.wait_for_stderr("shrank");
}

fn nothing_hidden_or_outside_is_served(io: Io) {
    let secrets = ["secret", "public-2/secret", "public/.env", "public/.git/config", "public/sub/.secret"];
    let home = secrets.iter().fold(site(io), |home, name| home.file(&format!("site/{name}"), "secret"));
    let home = home.file("site/public/..2026_01_01/mounted", "mounted");
    for (link, target) in [
        ("out", "../secret"),
        ("up", ".."),
        ("sibling", "../public-2"),
        ("env", ".env"),
        ("git", ".git"),
        ("loop", "loop"),
        ("inside", "digits.txt"),
        // As Kubernetes mounts a ConfigMap.
        ("..data", "..2026_01_01"),
        ("mounted", "..data/mounted"),
    ] {
        symlink(target, home.path("site/public").join(link)).unwrap();
    }
    Process::finish(home.isolated("mkfifo").arg("site/public/pipe"), 0);
    let server = home.start();
    let absolute = format!("/{}", server.home.path("site/secret").display());
    let targets = "/../secret /sub/../../secret /%2e%2e/secret /..%2fsecret /sub%2f..%2f..%2fsecret /..\\secret \
        /%252e%252e/secret /digits.txt%00 /.env /%2eenv /.git/config /sub/.secret /..data/mounted \
        /out /up/secret /up/app.lua /sibling/secret /env /git/config /loop /pipe";
    for target in targets.split(' ').chain([&*absolute]) {
        case(target);
        server.visit(target).is(404);
    }
    server.visit("/assets/../digits.txt").says("fallback");
    server.visit("/inside").says("0123456789");
    server.visit("/mounted").says("mounted");
}
