//! Finding the files, and files as people save them.

use super::*;
use crate::config::document::{FILE_BYTES_MAX, REPORTS_MAX};

#[test]
fn harmless_habits_load_cleanly() {
    let cases = [
        "\u{feff}{\"port\": 81}",
        "{\r\n\t\"port\": 81\r\n}\r\n",
        "// the port\n{/* of the server */ \"port\": 81}",
        r#"{"port": 81, "acl": {"exclude": [],},}"#,
        "{\u{a0}\"port\":\u{a0}81}",
        r#"{"port": 8.1e1, "ip": null, "workers": null}"#,
    ];
    for text in cases {
        assert_eq!(Home::with_ws_json(text).config().server.listen[0].address.port(), 81, "{text}");
    }
}

#[test]
fn a_broken_file_gets_a_place_a_cause_and_a_remedy() {
    let (deep_list, deep_object) = ("[".repeat(100_000), "{\"a\":".repeat(100_000));
    let cases: &[(&[u8], &str, &str)] = &[
        (b"{\r\n \"port\": 81\r\n \"tls\": false}", "2:12: expected comma", "put a comma"),
        ("\u{feff}{“port”: 81}".as_bytes(), "1:2: this is a curly quote", "straight"),
        ("{\"io\": \"auto”,\n\"port\": 81}".as_bytes(), "1:13: this is a curly quote", "straight"),
        (b"{\"io\": \"auto,\n\"port\": 81}", "1:8: this string does not end", "close it"),
        (b"{'port': 81}", "1:2: single-quoted", "double quotes"),
        (b"{port: 81}", "1:2: expected string", "double quotes"),
        (b"{\"tls\": True}", "1:9: unexpected", "lower case"),
        (b"{\"ip\": 127.0.0.1}", "1:13: leading or trailing", "an address goes in double quotes"),
        (b"# note\n{}", "1:1: unexpected", "//"),
        (b"{\"port\" = 81}", "1:9: unexpected character '='", "remove it"),
        (b"{\"ip\": \"C:\\lapps\"}", "1:11: invalid escape", "backslash"),
        (b"{\"port\": 81", "1:1: unterminated object", "}"),
        (b"{}}", "1:3: text cannot contain more", "one object"),
        (b"[]", "1:1: the file does not hold an object", "write {"),
        (b"{\n// \xc3\xa9 caf\xe9\n}", "2:9: the byte 0xe9 is not UTF-8", "save the file as UTF-8"),
        (b"\xff\xfe{\0}\0", "1:1: the file is UTF-16", "save the file as UTF-8"),
        (b"{\0}\0", "1:2: unexpected", "UTF-16"),
        (deep_list.as_bytes(), "1:513: maximum nesting", "levels deep"),
        (deep_object.as_bytes(), "1:1282: maximum nesting", "levels deep"),
        (&vec![b' '; FILE_BYTES_MAX + 1], " the file is larger than 4 MiB", "right file"),
    ];
    for (bytes, cause, remedy) in cases {
        let (config, report) = Home::with_ws_json(bytes).load();
        assert_eq!(config, None, "{cause}");
        let (message, help) = report.split_once("\n  help: ").unwrap();
        assert_mentions(message, &[&format!("error: ws.json:{cause}")]);
        assert_mentions(help, &[remedy]);
    }
}

#[test]
fn doubtful_files_load_with_a_warning() {
    let cases = [
        ("", "ws.json: the file is empty", 5083),
        ("// nothing\n", "ws.json: the file is empty", 5083),
        (r#"{"port": 80, "port": 81}"#, "1:2: `port` appears again", 81),
        (r#"{"prot": 81}"#, "1:2: unknown key `prot` is ignored\n  help: did you mean `port`?", 5083),
        (r#"{"PORT": 81}"#, "did you mean `port`?", 5083),
        (
            r#"{"workers": {"port": 81}}"#,
            "`workers.port` is ignored\n  help: `port` belongs at the top",
            5083,
        ),
        (r#"{"max_connections": 1}"#, "belongs inside `workers` in ws.json", 5083),
        (r#"{"max_conections": 1}"#, "`max_connections`? It belongs inside `workers`", 5083),
        (r#"{"services": {}}"#, "belongs at the top of lapps.json", 5083),
        (r#"{"zzz\u001b": 1}"#, "`zzz\\u{1b}` is ignored\n  help: the nearest known key is", 5083),
    ];
    for (text, warning, port) in cases {
        let (config, report) = Home::with_ws_json(text).load();
        assert_eq!(config.unwrap().server.listen[0].address.port(), port, "{text}");
        assert_mentions(&report, &["warning: ", warning]);
    }
}

#[test]
fn one_run_reports_every_fault() {
    let home = Home::with_ws_json("{\"tls\": 1,\n \"port\": \"81\"}")
        .with("etc/conf/lapps.json", r#"{"services": []}"#);
    let expected = r#"error: LAPPS_IO is "fast"
  help: it takes "auto", "uring" or "epoll"
error: ws.json:1:9: `tls` is 1
  help: it takes true or false, without quotes
error: ws.json:2:10: `port` is "81"
  help: it takes a whole number from 0 to 65535, without quotes
error: lapps.json:1:14: `services` is a list
  help: it takes an object: {"NAME": {"request_target": ...}}
"#;
    assert_eq!(home.run("", &[("LAPPS_IO", "fast")]), (None, expected.to_owned()));
}

#[test]
fn a_flood_of_warnings_is_cut_short_and_hides_no_error() {
    let unknown: String = (0..REPORTS_MAX + 7).map(|number| format!("\"key{number}\": 1,")).collect();
    let (config, report) = Home::with_ws_json(format!("{{{unknown} \"port\": -1}}")).load();
    assert_eq!((config, report.matches("unknown key").count()), (None, REPORTS_MAX));
    assert_mentions(&report, &["`port` is -1", "7 more problems"]);
}

#[test]
fn an_unreadable_file_is_not_taken_for_a_missing_one() {
    let home = Home::new().with("etc/conf/ws.json/inner", "");
    std::os::unix::fs::symlink("gone", home.path("etc/conf/lapps.json")).unwrap();
    let (config, report) = home.load();
    assert_eq!(config, None);
    assert_mentions(&report, &["error: ws.json: cannot read it", "error: lapps.json: cannot read it"]);
}

#[test]
fn variables_locate_the_files_of_bare_lapps() {
    let home = Home::with_ws_json(r#"{"port": 81}"#)
        .with("other/ws.json", r#"{"port": 82}"#)
        .with("other/b.json", r#"{"port": 83}"#)
        .with("other/c.json", r#"{"directories": {"applications": "code"}}"#);
    let other = home.path("other");
    let conf_dir = ("LAPPS_CONF_DIR", other.to_str().unwrap());
    let cases: [(&[_], _, _); 4] = [
        (&[], 81, "apps"),
        (&[("LAPPS_CONF_DIR", ""), ("WS_CONFIG", ""), ("LAPPS_PORT", "tcp://10.0.0.1:80")], 81, "apps"),
        (&[conf_dir], 82, "apps"),
        (&[conf_dir, ("WS_CONFIG", "b.json"), ("LAPPS_CONFIG", "c.json")], 83, "code"),
    ];
    for (variables, port, applications) in cases {
        let config = clean(home.bare(variables));
        assert_eq!(
            (config.server.listen[0].address.port(), config.applications_dir),
            (port, home.path(applications))
        );
    }
    assert_mentions(
        &home.bare(&[("WS_CONFIG", "typo.json")]).1,
        &["warning: typo.json: this does not exist"],
    );
}

#[test]
fn a_path_that_is_no_installation_is_explained() {
    let home = Home::new().with("chat/app.txt", "");
    let cases = [
        ("gone", "cannot open it"),
        ("etc", "neither app.lua nor etc/conf"),
        ("chat/app.txt", "not a .lua file"),
    ];
    for (path, cause) in cases {
        let (config, report) = home.load_from(&Source::Folder(home.path(path)), "", &[]);
        assert_eq!(config, None);
        assert_mentions(&report, &[path, cause, "help: "]);
    }
}

/// `listeners` is 0, so that no damaged value is looked up as a host name.
const WS_JSON: &str = r#"{"listeners": 0, "workers": {"workers": 2, "max_connections": 5}, "ping_interval": 0.5,
    "acl": {"policy": "deny", "exclude": ["10.0.0.0/8", "::1"]}, "tls_certificates": {"cert": "é", "key": "b"}}"#;
const LAPPS_JSON: &str = r#"{"directories": {"applications": "apps"}, "services": {
    "a": {"standalone": true, "instances": 2, "depends": ["b"]}, // café
    "b": {"request_target": "/b?x", "protocol": "raw", "extra_headers": {"X-A": "1"}, "idle_timeout": 3}}}"#;

#[test]
fn a_damaged_file_gives_a_configuration_or_a_placed_error() {
    let splices =
        ["\"", "\\", "\\u", "\\ud800", "{", "}", "[", "]", ",", ":", "\n", "/*", "é", "”", "-", "e999", "\0"];
    for seed in 0..3000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (file, original) = random.choice([("ws.json", WS_JSON), ("lapps.json", LAPPS_JSON)]).unwrap();
        let mut bytes = original.as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            let start = random.usize(..bytes.len());
            let end = bytes.len().min(start + random.usize(..4));
            bytes.splice(start..end, random.choice(splices).unwrap().bytes());
        }
        let home = Home::new().with(&format!("etc/conf/{file}"), bytes);
        let (config, report) =
            std::panic::catch_unwind(|| home.load()).unwrap_or_else(|_| panic!("seed {seed}"));
        let is_sound = config.is_some_and(|config| config.broken_services.is_empty());
        let errors = report.lines().filter(|line| line.starts_with("error: ")).collect::<Vec<_>>();
        assert_eq!(is_sound, errors.is_empty(), "seed {seed}: {report}");
        assert!(
            errors.iter().all(|line| line.starts_with(&format!("error: {file}:"))),
            "seed {seed}: {report}"
        );
    }
}
