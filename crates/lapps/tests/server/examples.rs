//! The installations in examples/, and the services that the docs show.

use std::fs;

use crate::app::harness::*;

on_both_reactors!(
    every_installation_passes_its_check,
    rooms_has_a_login_and_subscriptions,
    clock_ticks,
    pipeline_counts_words,
    echo_echoes,
    the_application_in_the_readme_works,
    the_services_in_the_docs_work,
);

fn start(io: Io, example: &str) -> Server {
    let home = Installation::empty(io);
    let mut command = home.command();
    command.arg("run").arg(in_project("examples").join(example)).args(["--listen", "127.0.0.1:0"]);
    home.launch(&mut command)
}

fn call(method: &str, params: Value) -> Value {
    json!({"lapps": 1, "method": method, "params": params})
}

fn every_installation_passes_its_check(io: Io) {
    let examples = fs::read_dir(in_project("examples")).unwrap().map(|entry| entry.unwrap().path());
    for path in examples.chain([in_project("bench/queue")]) {
        Process::finish(
            Installation::empty(io).command().env("JWT_SECRET", "s".repeat(32)).arg("check").arg(path),
            0,
        );
    }
}

fn rooms_has_a_login_and_subscriptions(io: Io) {
    let server = start(io, "rooms");
    let (mut demo, mut guest) = (server.connect("/rooms"), server.connect("/rooms"));
    let success = json!({"cid": 0, "status": 1, "result": []});
    for (method, params, code) in [
        ("join", json!(["lobby"]), 401.0),
        ("login", json!(["demo", "a guess"]), -32602.0),
        ("login", json!(["nobody"]), -32602.0),
        ("login", json!([]), -32602.0),
        ("dance", json!([]), -32601.0),
    ] {
        assert_eq!(demo.exchange(&call(method, params))["error"]["code"], code);
    }
    assert_eq!(demo.exchange(&call("login", json!(["demo", "change me"]))), success);
    assert_eq!(guest.exchange(&call("login", json!(["guest", "guest"]))), success);
    assert_eq!(guest.exchange(&call("join", json!([{}])))["error"]["message"], "no such room");
    assert_eq!(guest.exchange(&call("join", json!(["lobby"]))), success);
    assert_eq!(demo.exchange(&call("say", json!(["help", "unheard"]))), success);
    assert_eq!(demo.exchange(&call("say", json!(["lobby", "hello"]))), success);
    assert_eq!(guest.receive_document(), json!({"cid": 1, "message": ["lobby", "demo", "hello"]}));
    assert_eq!(guest.exchange(&call("leave", json!(["lobby"]))), success);
    assert_eq!(guest.exchange(&call("say", json!(["lobby", "to nobody"]))), success);
}

fn echo_echoes(io: Io) {
    start(io, "echo").connect("/echo").assert_served();
}

fn clock_ticks(io: Io) {
    let mut server = start(io, "clock");
    let mut client = server.connect("/clock");
    assert_eq!(client.exchange(&call("stop", json!([])))["error"]["code"], -32601);
    assert_eq!(client.exchange(&call("subscribe", json!([])))["status"], 1);
    let [first, second] = [(); 2].map(|()| client.receive_document()["message"][0].as_f64().unwrap());
    assert!(first > 1.7e12 && second > first, "{first} {second}");
    drop(client);
    server.stop();
}

fn pipeline_counts_words(io: Io) {
    let mut server = start(io, "pipeline");
    let mut client = server.connect("/words");
    client.send(&Frame::text("one two  three")).expect(&Frame::text("3 words, 3 in all"));
    client.send(&Frame::text("four five")).expect(&Frame::text("2 words, 5 in all")).close();
    server.stop();
    assert!(!server.stderr().contains("in time"));
}

fn the_application_in_the_readme_works(io: Io) {
    let [source] = &blocks("README.md", "lua")[..] else { panic!("the README's examples have changed") };
    let home = Installation::empty(io).file("app.lua", source);
    let mut command = home.command();
    command.args(["run", "app.lua", "--watch", "--listen", "127.0.0.1:0"]);
    let mut server = home.launch(&mut command);
    let mut watcher = server.connect("/likes/home");
    watcher.expect(&Frame::text(r#"{"likes":0}"#));
    server.dial().ask(post("/likes/home", "")).says(r#"{"likes":1}"#);
    watcher.expect(&Frame::text(r#"{"likes":1}"#));
    server.connect("/likes/other").expect(&Frame::text(r#"{"likes":0}"#));
    server.signal(Signal::KILL);
    server.wait(PATIENCE);
    server.home.launch(&mut command).connect("/likes/home").expect(&Frame::text(r#"{"likes":1}"#));
}

fn the_services_in_the_docs_work(io: Io) {
    let [room, heartbeat] = &blocks("docs/installations/services.md", "lua")[..] else {
        panic!("the page's examples have changed")
    };
    let home = Installation::empty(io).service("room", room, json!({}));
    let mut server = home.standalone("heartbeat", heartbeat, json!({})).start();
    let (mut first, mut second) = (server.connect("/room"), server.connect("/room"));
    first.assert_served();
    second.echo(&Frame::text("hello"));
    first.expect(&Frame::text("hello"));
    drop((first, second));
    server.wait_for_stdout("alive");
    server.stop();
    assert_mentions(&server.stdout(), &["stopped"]);
}
