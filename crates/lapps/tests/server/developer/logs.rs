use std::fs;

use crate::support::*;

const TALKER: &str =
    r#"app.task("talk", function() app.log.warn('a "b"\nc\27') app.log.info("the end") end)"#;

fn entries(stderr: &str) -> Vec<(String, String)> {
    let entry = |line| {
        let entry: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        let text = |key: &str| entry[key].as_str().unwrap().to_owned();
        let time: jiff::Timestamp = text("time").parse().unwrap();
        assert!(jiff::Timestamp::now().duration_since(time).as_secs().abs() < 3600, "{line}");
        (text("level"), text("message"))
    };
    stderr.lines().map(entry).collect()
}

#[test]
fn json_can_be_asked_for_in_three_ways() {
    for (key, variable, flag) in [("json", "", None), ("text", "json", None), ("text", "text", Some("json"))]
    {
        let home = Installation::empty(Io::Epoll).ws(json!({"log_format": key})).application(TALKER);
        let flag = flag.map(|format| format!("--log-format={format}"));
        let mut server = Process::spawn(home.verb("run").env("LAPPS_LOG_FORMAT", variable).args(flag));
        server.wait_for_stderr("the end");
        server.wait_for_stderr("listening on ws://");
        server.signal(Signal::TERM);
        server.expect_exit(0);
        let entries = entries(&server.stderr());
        assert!(entries.contains(&("warn".into(), "a \"b\"\nc\\u{1b}".into())), "{entries:?}");
    }
}

#[test]
fn a_configuration_that_does_not_load_is_reported_in_json_too() {
    let home = Installation::empty(Io::Epoll).ws(json!({"port": "many"})).application(TALKER);
    let stderr = Process::finish(home.verb("run").env("LAPPS_LOG_FORMAT", "json"), 1).stderr();
    let [(level, message)] = &entries(&stderr)[..] else { panic!("{stderr}") };
    assert_eq!(level, "error");
    assert_mentions(message, &["ws.json:", "`port`", "\nhelp: "]);

    let stderr = Process::finish(home.verb("run").env("LAPPS_LOG_FORMAT", "xml"), 1).stderr();
    assert_mentions(&stderr, &["error: LAPPS_LOG_FORMAT is \"xml\"", r#""text" or "json""#]);
}

#[test]
fn the_file_of_an_installation_keeps_its_format() {
    let home = Installation::new(Io::Epoll).ws(json!({"log_format": "json"}));
    let mut server = Process::spawn(home.command().env("LAPPS_HOME", home.root()));
    server.wait_for_stderr("listening on ws://");
    server.signal(Signal::TERM);
    server.expect_exit(0);
    assert!(!entries(&server.stderr()).is_empty());
    let log = fs::read_to_string(home.path("lapps.log")).unwrap();
    assert_mentions(&log, &["listening on ws://"]);
    assert!(log.lines().all(|line| line[18..].starts_with("Z [INFO:")), "{log}");
}

#[test]
fn a_terminal_gets_times_and_colours() {
    let home = Installation::empty(Io::Epoll).application("error('oops')");
    let run = format!("'{}' run site", *LAPPS);
    for (no_color, terminal, expected) in [
        ("", "xterm", "\x1b[2m00:00:00\x1b[0m \x1b[00merror\x1b[0m: the application has not started"),
        ("1", "xterm", "00:00:00 error: the application has not started"),
        ("", "dumb", "00:00:00 error: the application has not started"),
    ] {
        // `script` gives it a pseudo-terminal.
        let mut script = home.isolated("script");
        script.args(["-qec", &run, "/dev/null"]).env("NO_COLOR", no_color).env("TERM", terminal);
        let screen = Process::finish(&mut script, 1).stdout();
        let without_digits = |line: &str| line.replace(|it: char| it.is_ascii_digit(), "0");
        assert_eq!(screen.lines().last().map(without_digits), Some(without_digits(expected)), "{screen}");
    }
}

#[test]
fn one_table_gives_fields_in_json() {
    let cases = [
        ("{id = 'x'}", json!({"message": "", "id": "x"})),
        (
            "'paid', {sum = 1.5, user = {tags = {'a'}}}, 2",
            json!({"message": "paid 2", "sum": 1.5, "user": {"tags": ["a"]}}),
        ),
        (
            "{message = 'paid', big = 9007199254740993LL}",
            json!({"message": "paid", "big": 9_007_199_254_740_993_u64}),
        ),
        (
            "'a', {level = 'error', time = 1, _time = 2, message = 'b'}",
            json!({"message": "a", "_level": "error", "__time": 1, "_time": 2, "_message": "b"}),
        ),
        (r#"{['a"\n'] = '\27\u{2028}'}"#, json!({"message": "", "a\"\n": "\u{1b}\u{2028}"})),
        ("{1, 2}, {}", json!({"message": "[1,2] {}"})),
        ("{a = 1}, {a = 2}", json!({"message": r#"{"a":1} {"a":2}"#})),
    ];
    let calls = String::from_iter(cases.iter().flat_map(|(arguments, _)| ["app.log.info(", arguments, ") "]));
    let home = Installation::empty(Io::Epoll)
        .application(&format!("app.task('talk', function() {calls} app.log.warn('end') end)"));
    let server = Process::spawn(home.verb("run").args(["--log-format=json", "--log-level=info"]));
    server.wait_for_stderr("\"end\"");
    let log = server.stderr();
    assert!(!log.contains(['\u{1b}', '\u{2028}']), "{log}");
    let entries = Vec::from_iter(log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).map(
        |mut entry| {
            entry["time"].take().as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
            entry
        },
    ));
    for (arguments, mut expected) in cases {
        (expected["level"], expected["time"]) = ("info".into(), Value::Null);
        assert!(entries.contains(&expected), "{arguments} in {log}");
    }
    home.start().wait_for_stderr("info: {\"id\":\"x\"}\n");
}
