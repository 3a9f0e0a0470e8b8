//! `lapps test`.

use std::fs;

use crate::support::*;

on_both_reactors!(
    each_file_has_a_fresh_server,
    each_file_has_an_empty_data_folder,
    tests_reach_a_server_with_tls,
    tests_have_a_filter_a_comparison_and_an_rpc_client,
);

const COUNTER: &str = r#"
    app.get("/count", function() return tostring(app.shared:incr("count")) end)
    app.get("/broken", function() error("the handler's fault") end)"#;

fn site(io: Io) -> Installation {
    Installation::empty(io).application(COUNTER)
}

/// Has `app` and `get(path)`, all on its first line.
fn test_file(rest: &str) -> String {
    let get = "return assert(app.fetch(os.getenv('LAPPS_TEST_URL') .. path))";
    format!("local app = require 'lapps' local function get(path) {get} end\n{rest}")
}

fn run(home: &Installation, arguments: &[&str], code: i32) -> String {
    // No test could pass through this proxy.
    let nowhere = format!("http://{}", private_address(1));
    let proxies = [("HTTP_PROXY", &*nowhere), ("HTTPS_PROXY", &*nowhere), ("NO_PROXY", "example.com")];
    let process = Process::finish(home.command().arg("test").args(arguments).envs(proxies), code);
    process.stdout() + &process.stderr()
}

fn tests_have_a_filter_a_comparison_and_an_rpc_client(io: Io) {
    let source = "app.rpc('/api', { methods = { add = function(conn, a, b) conn:notify(1, 'adding') return a + b end } })";
    let failing = "local test = require 'lapps.test'
        return { differs = function() test.equal({ a = { 1, 2 } }, { a = { 1, 3 } }) end }";
    let example = blocks("docs/reference/testing.md", "lua test").concat();
    let home = Installation::empty(io).application(source);
    let home = home.file("site/a_test.lua", example).file("site/b_test.lua", failing);
    let shown = [r#"b_test.lua:2: got {"a":[1,2]}, expected {"a":[1,3]}"#, "at .a[2]: got 2, expected 3"];
    assert_mentions(&run(&home, &["site"], 1), &shown);
    assert_mentions(&run(&home, &["site", "--filter", "add"], 0), &["1 passed, 0 failed"]);
    assert_mentions(&run(&home, &["site", "--filter", "a.d"], 1), &[r#"no test has "a.d" in its name"#]);
}

fn each_file_has_a_fresh_server(io: Io) {
    let counting = test_file(
        "return {
           zebra = function() app.sleep(0.01) assert(get('/count').body == require('one')) end,
           aardvark = function() io.write('unfinished') assert(get('/count').body == '2') end }",
    );
    let home = site(io).file("site/a_test.lua", &counting).file("site/deep/b_test.lua", &counting);
    let mut home = home.file("site/one.lua", "return '1'").file("site/other/app.lua", "");
    for foreign in ["node_modules/x", ".git", "other"] {
        home = home.file(&format!("site/{foreign}/c_test.lua"), "error()");
    }
    for path in ["site", "site/app.lua"] {
        let output = run(&home, &[path], 0);
        assert_mentions(
            &output,
            &["site/a_test.lua\n  ok    zebra", "site/deep/b_test.lua", "4 passed, 0 failed"],
        );
        assert_mentions(&output, &["  | unfinished\n  ok    aardvark"]);
        assert_eq!(output.matches("  | ").count(), 2, "nothing but what the tests print:\n{output}");
    }
    assert_mentions(&run(&home, &["site/deep/b_test.lua"], 0), &["2 passed"]);
}

fn each_file_has_an_empty_data_folder(io: Io) {
    let source = "local Counter = app.room('counter', { durable = true, calls = {
          add = function(room) room.state.count = (room.state.count or 0) + 1 return room.state.count end } })
        app.get('/count', function() return tostring(Counter:get('a'):call('add')) end)";
    let test = test_file("return { first = function() assert(get('/count').body == '1') end }");
    let home = Installation::empty(io).application(source).file("tmp/.keep", "");
    let home = home.file("site/a_test.lua", &test).file("site/b_test.lua", &test);
    let variables = [("TMPDIR", home.path("tmp")), ("LAPPS_DATA", home.path("real"))];
    assert_mentions(&Process::finish(home.verb("test").envs(variables), 0).stdout(), &["2 passed"]);
    assert_eq!(fs::read_dir(home.path("tmp")).unwrap().count(), 1);
    assert!(!home.path("real").exists() && !home.path("site/.lapps").exists());
}

fn tests_reach_a_server_with_tls(io: Io) {
    let identity = Identity::new(EC_KEY);
    let authority = json!({"tls_certificates": {"ca": identity.path("root.pem")}});
    let test = "return { secure = function()
        assert(os.getenv('LAPPS_TEST_URL'):find('^https://'))
        assert(get('/count').body == '1') end }";
    let home = Installation::empty(io).tls(identity).ws(authority).application(COUNTER);
    assert_mentions(&run(&home.file("site/a_test.lua", test_file(test)), &["site"], 0), &["1 passed"]);
}

#[test]
fn a_failure_has_its_place_and_the_log_of_the_server() {
    let tests = test_file(
        "local tests = {}
         function tests.asserts()
           assert(get('/broken').status == 200)
         end
         function tests.indexes() return tests.no.such end
         function tests.raises_data() error({code = 7}) end
         function tests.in_a_helper() require('helper')() end
         function tests.returns_false() return 1 == 2 end
         function tests.returns_a_reason() return nil, 'why' end
         function tests.spawns() app.spawn(function() error('later\\27[2J\\255') end) end
         function tests.misuses() app.after('soon', print) end
         function tests.exits() os.exit(0) end
         function tests.passes() end
         return tests",
    );
    let home = site(Io::Epoll).file("site/helper.lua", "return function() error('deep') end");
    assert_mentions(
        &run(&home.file("site/a_test.lua", tests), &["site"], 1),
        &[
            "FAIL  asserts\n        site/a_test.lua:4: assertion failed!\n        4 | assert(get('/broken')",
            "a_test.lua:6: attempt to index field 'no'",
            "a_test.lua:7: {\"code\":7}",
            "helper.lua:1: deep",
            "at site/a_test.lua:8",
            "a_test.lua:9: it returned false",
            "a_test.lua:10: it returned nil, why",
            "a_test.lua:11: later\\u{1b}[2J",
            "a_test.lua:12: app.after: the delay",
            "a_test.lua:13: it ended the process",
            "ok    passes",
            "the server's log:",
            "app.lua:3: the handler's fault",
            "1 passed, 9 failed",
        ],
    );
}

#[test]
fn a_test_that_hangs_is_ended_and_the_next_one_runs() {
    let tests = "return {\n spins = function() while true do end end,\n next = function() end }";
    let output = run(&site(Io::Epoll).file("site/a_test.lua", tests), &["site", "--timeout=2"], 1);
    assert_mentions(&output, &["a_test.lua:2: it was still running after 2 s", "1 passed, 1 failed"]);
}

#[test]
fn having_nothing_to_run_is_a_failure() {
    assert_mentions(&run(&site(Io::Epoll), &["site"], 1), &["error: site: there are no tests"]);
    assert_mentions(&run(&site(Io::Epoll), &["absent"], 1), &["error: absent: cannot open it"]);
    for (source, cause) in [
        ("", "a_test.lua: it has no tests"),
        ("return {}", "a_test.lua: it has no tests"),
        ("return { function() end }", "`1` in the table that it returns is not a function with a name"),
        ("\nreturn {,}", "a_test.lua:2: unexpected symbol"),
        ("\nerror('early')", "a_test.lua:2: early"),
        ("os.exit(0)", "it ended the process"),
    ] {
        let output = run(&site(Io::Epoll).file("site/a_test.lua", source), &["site"], 1);
        assert_mentions(&output, &["FAIL  loading the file", cause, "0 passed, 1 failed"]);
    }
    let home = Installation::empty(Io::Epoll).application("error('at load')").file("site/a_test.lua", "");
    assert_mentions(&run(&home, &["site"], 1), &["app.lua:1: at load", "the server has not started"]);
}

#[test]
fn nothing_is_left_running() {
    // Prints the id of its process and, if asked, that of a program which it leaves behind.
    let note = |has_program| {
        let program = if has_program { "sleep 100 & echo $! >> pids;" } else { "" };
        format!("os.execute('{program} echo $PPID >> pids')")
    };
    for signal in [None, Some(Signal::INT), Some(Signal::KILL)] {
        case(signal);
        let note = note(signal != Some(Signal::KILL));
        let rest = if signal.is_some() { "require('lapps').sleep(100)" } else { "" };
        let home = Installation::empty(Io::Epoll).application(&format!("{note} {COUNTER}")).file(
            "site/a_test.lua",
            format!("return {{ it = function() {note} print('noted') {rest} end }}"),
        );
        let mut process = Process::spawn(home.verb("test").env("TMPDIR", home.root()));
        process.wait_for_stdout("noted");
        signal.into_iter().for_each(|signal| process.signal(signal));
        assert_eq!(process.wait(PATIENCE).success(), signal.is_none());
        let pids = fs::read_to_string(home.path("pids")).unwrap();
        assert!(pids.lines().count() >= 3, "{pids}");
        for pid in pids.lines() {
            let state = || fs::read_to_string(format!("/proc/{pid}/stat"));
            wait_until("a child to end", || state().ok().is_none_or(|it| it.contains(") Z ")));
        }
    }
}
