//! Where the data folder is, and what leaves it alone.

use super::*;

on_both_reactors!(
    a_flag_beats_a_variable_which_beats_the_key,
    an_installation_keeps_each_applications_rooms_through_a_deployment,
    data_is_neither_watched_nor_served,
);

fn a_flag_beats_a_variable_which_beats_the_key(io: Io) {
    let cases = [
        (None, "", "site/key"),
        (None, "variable", "variable"),
        (Some("--data=a/flag"), "variable", "a/flag"),
    ];
    for (flag, variable, folder) in cases {
        case(folder);
        let server =
            home(io, json!({"data": "key"})).start_with(|it| it.args(flag).env("LAPPS_DATA", variable));
        let file = server.home.path(folder).join("rooms.sqlite");
        server.wait_for_stderr(&format!("keeps its durable rooms in {}", file.display()));
        assert!(file.exists() && !server.home.path("site/.lapps").exists());
    }
    let refusal = Process::finish(&mut home(io, json!({"data": 7})).verb("check"), 1).stderr();
    assert_mentions(&refusal, &["`data`", "it takes a path"]);
}

fn an_installation_keeps_each_applications_rooms_through_a_deployment(io: Io) {
    let descriptor = json!({"name": "shop", "protocol": "app", "request_target": "/"});
    for (settings, folder) in [(json!({}), ".lapps/data/shop"), (json!({"data": "var"}), "var/shop")] {
        case(folder);
        let home = Installation::empty(io).ws(settings).service("shop", APP, descriptor.clone());
        let home = home.file("new/shop/shop.lua", APP.replace("EDITION = 1", "EDITION = 2"));
        let server = home.file("new/shop/shop.json", descriptor.to_string()).file("deploy/.keep", "").start();
        assert_eq!(Rpc::to(&server, "ann").add("strict", "a", "before"), Ok(1));
        let mut pack = server.home.command();
        Process::finish(pack.current_dir(server.home.path("deploy")).args(["pack", "../new/shop"]), 0);
        server.wait_for_stderr("is deployed");
        let mut ann = Rpc::to(&server, "ann");
        assert_eq!(ann.run_in("strict", "a", "return EDITION"), 2);
        assert_eq!(ann.history("strict", "a"), ["before"]);
        assert!(server.home.path(folder).join("rooms.sqlite").exists());

        for doomed in ["--data=apps", "--data=apps/shop/data"] {
            let refusal = Process::finish(server.home.verb("check").arg(doomed), 1).stderr();
            assert_mentions(&refusal, &["would delete the data"]);
        }
    }
}

fn data_is_neither_watched_nor_served(io: Io) {
    let code = format!("app.static('/', 'public') app.static('/inner', 'public/.lapps') {APP}");
    let home = Installation::empty(io).application(&code).file("site/public/open.txt", "open");
    let home = home.file("site/public/.lapps/.gitignore", "*");
    let server = home.start_with(|it| it.args(["--watch", "--data=site/public/.lapps/data"]));
    assert_eq!(Rpc::to(&server, "ann").add("strict", "a", "secret"), Ok(1));
    std::os::unix::fs::symlink(".lapps/data", server.home.path("site/public/link")).unwrap();
    let status = |path: &str| {
        server.dial().write(format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n")).response().status
    };
    assert_eq!(status("/open.txt"), 200);
    for folder in ["/.lapps/data", "/%2Elapps/data", "/link", "/inner/data"] {
        for file in ["rooms.sqlite", "rooms.sqlite-wal"] {
            assert_eq!(status(&format!("{folder}/{file}")), 404, "{folder}/{file}");
        }
    }

    // A reload for the commit would have come no later than this one.
    fs::write(
        server.home.path("site/app.lua"),
        format!("print('edited') local app = require 'lapps' {code}"),
    )
    .unwrap();
    server.wait_for_stdout("edited");
    server.wait_for_stderr("reloaded `");
    assert_eq!(Rpc::to(&server, "ann").history("strict", "a"), ["secret"]);
    assert_eq!(server.stderr().matches("reloaded `").count(), 1);

    let whole = Installation::empty(io).application("app.static('/', '.')");
    assert_mentions(&Process::finish(&mut whole.verb("check"), 1).stderr(), &["app.lua:1"]);
}
