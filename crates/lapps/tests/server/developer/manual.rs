//! The tutorial and the reference.

use crate::app::harness::*;

on_both_reactors!(
    the_tutorial_works,
    the_examples_in_the_reference_load,
    the_examples_of_http_work,
    the_examples_of_jobs_work
);

fn the_tutorial_works(io: Io) {
    let page = "docs/guide/tutorial.md";
    let [steps @ .., test] = &blocks(page, "lua")[..] else { panic!("the tutorial has no code") };
    let mut home = Installation::empty(io);
    Process::finish(home.command().args(["new", "poll"]), 0);
    home = home.file("poll/public/index.html", &blocks(page, "html")[0]).file("poll/app_test.lua", test);
    for count in 1..=steps.len() {
        home = home.file("poll/app.lua", steps[..count].concat());
        Process::finish(home.command().args(["check", "poll"]), 0);
    }
    assert_mentions(&Process::finish(home.command().args(["test", "poll"]), 0).stdout(), &["2 passed"]);

    let mut command = home.command();
    let server = home.launch(command.args(["run", "poll", "--listen=127.0.0.1:0"]).env("POLL_KEY", "sesame"));
    let sessions = blocks(page, "console").concat().replace("127.0.0.1:5083", &server.address.to_string());
    let exchanges = Vec::from_iter(sessions.split("$ ").skip(1).map(|it| it.split_once('\n').unwrap()));
    assert!(exchanges.len() >= 4);
    for (typed, shown) in exchanges {
        let curl = Process::finish(server.home.isolated("sh").args(["-c", typed]).env("no_proxy", "*"), 0);
        let json = |text: &str| serde_json::from_str::<Value>(text).unwrap();
        assert_eq!(json(&curl.stdout()), json(shown), "{typed}");
    }
}

fn the_examples_in_the_reference_load(io: Io) {
    let pages = ["docs/reference/application.md", "docs/reference/websocket.md"];
    let source = pages.map(|page| blocks(page, "lua").concat()).concat();
    let home = Installation::empty(io).application(&source).file("site/public/index.html", "");
    let server = home.start();
    server.connect("/echo").assert_served();
    let call = json!({"lapps": 1, "method": "add", "params": [2, 3]});
    assert_eq!(server.connect("/api").exchange(&call)["result"], json!([5]));
    server.wait_for_stderr("info: alive");
    assert!(!server.stderr().contains("error"));
}

fn the_examples_of_http_work(io: Io) {
    let server =
        Installation::empty(io).application(&blocks("docs/reference/http.md", "lua").concat()).start();
    let curl = |path: &str, arguments: &[&str]| {
        let mut command = server.home.isolated("curl");
        command
            .args(["-sS", "--noproxy", "*"])
            .args(arguments)
            .arg(format!("http://{}{path}", server.address));
        Process::finish(command.current_dir(server.home.root()), 0).stdout()
    };
    assert_mentions(&curl("/admin/users", &["-i"]), &["303", "location: /login", "x-request-id: "]);
    assert_mentions(&curl("/none", &["-i"]), &["404", "Content-Security-Policy", "<h1>Not Found</h1>"]);
    assert_mentions(&curl("/login", &["-id", ""]), &["session=", "Max-Age=86400; Secure; HttpOnly"]);
    std::fs::write(server.home.path("note.txt"), "remember\r\n--").unwrap();
    let saved =
        serde_json::from_str::<Value>(&curl("/attachments", &["-F", "a=b", "-F", "f=@note.txt"])).unwrap();
    assert_eq!((&saved[0]["name"], &saved[0]["bytes"]), (&json!("note.txt"), &json!(12)));
    assert_eq!(curl(&format!("/attachments/{}", saved[0]["id"].as_str().unwrap()), &[]), "remember\r\n--");
}

fn the_examples_of_jobs_work(io: Io) {
    let mut server =
        Installation::empty(io).application(&blocks("docs/reference/jobs.md", "lua").concat()).start();
    assert_eq!(server.visit("/both").json(), json!(["ANN", "BOB"]));
    assert_eq!(server.connect("/countdown").hear(), "10");
    server.stop();
    assert_mentions(&server.stderr(), &["the outbox is in order"]);
}

#[test]
fn the_definitions_the_reference_and_the_module_agree() {
    let home = Installation::empty(Io::Epoll).file("site/app.lua", include_str!("agreement.lua"));
    let mut command = home.verb("run");
    let server =
        home.launch(without_proxy(&mut command).arg("--listen=127.0.0.1:0").env("PROJECT", in_project("")));
    let mut client = server.connect("/agreement/now");
    let verdict = client.send(&Frame::text(&server.address.to_string())).receive().payload;
    assert_eq!(String::from_utf8_lossy(&verdict), "they agree");
}
