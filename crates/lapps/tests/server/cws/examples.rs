//! examples/load-generator, and the example in docs/installations/cws.md.

use super::*;

on_both_reactors!(the_load_generator_prints_its_rate, the_example_in_the_docs_runs);

const LOAD_GENERATOR: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/load-generator");

fn echo_example(io: Io) -> Server {
    let home = Installation::empty(io);
    let mut command = home.command();
    home.launch(command.args(["run", ECHO_EXAMPLE, "--listen", "127.0.0.1:0"]))
}

fn the_load_generator_prints_its_rate(io: Io) {
    let server = echo_example(io);
    let load = |path: &str, seconds: &str, code| {
        let mut command = server.home.command();
        command.args(["run", LOAD_GENERATOR]).env("LOAD_URL", format!("ws://{}{path}", server.address));
        Process::finish(command.env("LOAD_SECONDS", seconds).env_remove("LOAD_CONNECTIONS"), code)
    };
    let output = load("/echo", "0.5", 0).stdout();
    let (rate, _) = output.split_once(" echoes a second, on 100 connections").expect(&output);
    assert!(rate.parse::<u64>().unwrap() > 0);
    assert_mentions(&load("/nothing", "0.5", 1).stderr(), &["status 404"]);
    assert_mentions(&load("/echo", "soon", 1).stderr(), &["LOAD_SECONDS must be"]);
}

fn the_example_in_the_docs_runs(io: Io) {
    let server = echo_example(io);
    let example = &blocks("docs/installations/cws.md", "lua")[0];
    let (before, after) = example.split_once("127.0.0.1:5083").unwrap();
    let source = format!("{before}{}{after}", server.address);
    Installation::empty(io).standalone("asker", &source, json!({})).start().wait_for_stdout("anyone there?");
}
