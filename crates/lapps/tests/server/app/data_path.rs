//! `app.data_path`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::harness::*;

on_both_reactors!(files_and_databases_are_in_the_data_folder, a_check_and_a_test_leave_the_data_folder_alone);

const APP: &str = r#"local db = app.sqlite(app.data_path("notes.db"))
    db:execute("create table if not exists notes (text)")
    app.post("/notes", function() return { db:execute("insert into notes values ('')") } end)
    app.get("/notes", function() return { #db:query("select * from notes") } end)
    app.post("/file", function(req) return { req:parts()():save(app.data_path("kept/a")) } end)
    app.get("/file", function() return app.file("a", { root = app.data_path("kept") }) end)
    app.get("/path", function(req) return app.data_path(req.query.name) end)"#;

fn files_and_databases_are_in_the_data_folder(io: Io) {
    for (flags, folder) in [(&[][..], "site/.lapps/data/files"), (&["--data=else where"], "else where/files")]
    {
        let server = home(io, json!({}), APP).start_with(|it| it.args(flags));
        let folder = server.home.path(folder);
        assert!(folder.join("notes.db").exists());
        assert_eq!(fs::metadata(&folder).unwrap().permissions().mode() & 0o777, 0o700);

        let form = "--b\r\nContent-Disposition: form-data; name=a\r\n\r\nhello\r\n--b--";
        let fields =
            format!("Content-Type: multipart/form-data; boundary=b\r\nContent-Length: {}\r\n", form.len());
        server.dial().ask(head("POST /file", &fields) + form).says("[5]");
        server.visit("/file").says("hello");
        assert_eq!(server.evaluate("assert(os.remove(app.data_path('kept/a'))) return 'gone'"), "gone");
        server.visit("/file").is(404);
        fs::remove_dir_all(&folder).unwrap();
        assert_eq!(server.evaluate("assert(io.open(app.data_path('new'), 'w')) return 'made'"), "made");

        server.visit("/path?name=a..b/..c").says(folder.join("a..b/..c").to_str().unwrap());
        for name in ["", "..", "../a", "a/../../b", "a/..", "/etc", "..%00"] {
            case(name);
            server.visit(&format!("/path?name={name}")).is(500);
        }
        server.wait_for_stderr("app.data_path: the name must be a relative path");
    }
}

fn a_check_and_a_test_leave_the_data_folder_alone(io: Io) {
    let test = "local app, url = require 'lapps', os.getenv('LAPPS_TEST_URL') .. '/notes'
        return { fresh = function() app.fetch(url, { method = 'POST' }) assert(app.fetch(url).body == '[1]') end }";
    let home = home(io, json!({}), APP).file("site/a_test.lua", test).file("site/b_test.lua", test);
    Process::finish(&mut home.verb("check"), 0);
    assert_mentions(&Process::finish(&mut home.verb("test"), 0).stdout(), &["2 passed"]);
    Process::finish(home.verb("check").env("TMPDIR", home.path("none")), 1);
    assert!(!home.path("site/.lapps").exists());

    let home = home.file("taken", "");
    let refusal =
        Process::finish(home.verb("run").args(["--listen=127.0.0.1:0", "--data=taken"]), 1).stderr();
    assert_mentions(&refusal, &["app.lua:", "app.data_path: cannot create", "help: give --data"]);
}
