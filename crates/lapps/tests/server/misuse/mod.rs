//! Every Lua function of both interfaces, with wrong types, stale objects, huge values and cycles, also from coroutines
//! and finalizers. A call may fail, but the server goes on.

use std::fs;

use crate::app::harness::*;

on_both_reactors!(a_service_cannot_crash_the_server, an_application_cannot_crash_the_server);

const SWEEP: &str = include_str!("sweep.lua");

/// The files for editors declare every function, so a new one cannot be forgotten here.
fn assert_covers(tried: &str, is_for_this_interface: impl Fn(&str) -> bool) {
    let tried = Vec::from_iter(tried.split(' '));
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../lapps-lua/types")).unwrap();
    let files =
        files.map(Result::unwrap).filter(|it| is_for_this_interface(it.file_name().to_str().unwrap()));
    let types = String::from_iter(files.map(|it| fs::read_to_string(it.path()).unwrap()));
    let declared = types.lines().filter_map(|line| Some(line.strip_prefix("function ")?.split_once('(')?.0));
    let (covered, forgotten): (Vec<_>, Vec<_>) = declared.partition(|name| tried.contains(name));
    assert!(!covered.is_empty() && forgotten.is_empty(), "not tried: {forgotten:?}");
}

fn a_service_cannot_crash_the_server(io: Io) {
    let mut server = Installation::new(io)
        .service("other", PROBE, json!({"instances": 1}))
        .file("etc/pam.d/closed", "auth required pam_deny.so\n")
        .file("sweep.lua", SWEEP)
        .file("cases.lua", include_str!("service.lua"))
        .start();
    let (mut steering, mut open) = (server.probe(), server.connect("/other"));
    let closed = server.probe().eval("handler");
    server.wait_for_disconnect(&closed);

    let arguments = format!("{}, {closed}, 'ws://{}/other'", open.eval("handler"), server.address);
    assert_covers(&steering.eval(&format!("loadfile('cases.lua')({arguments})")), |file| file != "lapps.lua");
    server.probe().assert_served();
    drop((steering, open));
    server.stop();
}

fn an_application_cannot_crash_the_server(io: Io) {
    let (postgres, redis) = (Postgres::start(), Redis::start(&[]));
    let mut server = Installation::empty(io)
        .ws(json!({"workers": {"workers": 1}, "handler_timeout": 60}))
        .application("require('cases')")
        .file("site/public/index.html", "")
        .file("site/sweep.lua", SWEEP)
        .file("site/cases.lua", include_str!("application.lua"))
        .start_with(|command| {
            without_proxy(command).envs([("POSTGRES", postgres.url()), ("REDIS", redis.url())])
        });
    let open = ["ws", "rpc"].map(|kind| {
        drop(server.connect(&format!("/kept/{kind}/closed")));
        server.wait_for_stdout(&format!("closed {kind} closed"));
        server.connect(&format!("/kept/{kind}/open"))
    });

    assert_eq!(server.connect("/view").say("some bytes"), "tried");
    let request =
        format!("POST /sweep HTTP/1.1\r\nHost: {}\r\nContent-Length: 2\r\n\r\n{{}}", server.address);
    assert_covers(&server.dial().ask(request).is(200).text(), |file| file == "lapps.lua");
    server.connect("/echo").assert_served();
    drop(open);
    server.stop();
}
