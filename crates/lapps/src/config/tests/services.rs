//! lapps.json.

use std::time::Duration;

use lapps_runtime::acl::{Acl, Policy};

use super::*;
use crate::config::services::SERVICES_MAX;

const RAW: &str = r#""request_target": "/chat?v=1", "protocol": "raw""#;

fn reactive(config: &Config, name: &str) -> Reactive {
    match &config.services[name].kind {
        Kind::Reactive(reactive) => reactive.clone(),
        Kind::Standalone => panic!("{name} is standalone"),
    }
}

#[test]
fn a_descriptor_takes_what_it_omits_from_the_defaults_and_ws_json() {
    let home = Home::with_services(&format!(
        r#""least": {{{RAW}, "preload": null, "extra_headers": ["time"], "acl": {{"exclude": null}}}},
        "most": {{"internal": false, "instances": 112, "auto_start": false, "depends": ["least"], "name": "most",
            "preload": ["time", "unknown"], "request_target": "/", "protocol": "LAppS", "proto_alias": "chat.v1",
            "max_inbound_message_size": 1639696384, "max_buffered": 7, "idle_timeout": 0,
            "acl": {{"policy": "deny"}}, "extra_headers": {{"X-B": " é ", "X-A": ""}}}}"#
    ));
    let server = ("Server".to_owned(), "LAppS/0.7.0".to_owned());
    let least = Reactive {
        path: "/chat".into(),
        protocol: Protocol::Raw,
        max_message: 16 << 20,
        max_buffered: 64 << 20,
        idle_timeout: Some(Duration::from_secs(120)),
        acl: Acl::default(),
        extra_headers: vec![server.clone()],
        proto_alias: None,
    };
    assert_eq!(reactive(&home.config(), "least"), least);

    let config = home.with("etc/conf/ws.json", r#"{"max_buffered": 9, "idle_timeout": 1.5}"#).config();
    let inheriting = Reactive { max_buffered: 9, idle_timeout: Some(Duration::from_millis(1500)), ..least };
    assert_eq!(reactive(&config, "least"), inheriting);
    let most = Reactive {
        path: "/".into(),
        protocol: Protocol::Lapps,
        max_message: 1_639_696_384,
        max_buffered: 7,
        idle_timeout: None,
        acl: Acl::new(Policy::Deny, Vec::new()),
        extra_headers: vec![server, ("X-A".into(), "".into()), ("X-B".into(), "é".into())],
        proto_alias: Some("chat.v1".into()),
    };
    assert_eq!(reactive(&config, "most"), most);
    let common: Vec<_> = config
        .services
        .values()
        .map(|it| (it.instances, it.auto_start, it.depends.len(), it.place.line))
        .collect();
    assert_eq!(common, [(1, true, 0, Some(1)), (112, false, 1, Some(2))]);
}

#[test]
fn standalone_wins_over_internal() {
    let cases = [
        (r#""internal": true"#, true),
        (r#""standalone": true, "internal": false"#, true),
        (r#""standalone": false, "internal": true"#, false),
    ];
    for (keys, standalone) in cases {
        let config = Home::with_services(&format!(r#""a": {{{RAW}, {keys}}}"#)).config();
        assert_eq!(config.services["a"].kind == Kind::Standalone, standalone, "{keys}");
    }
}

#[test]
fn a_bad_descriptor_breaks_only_its_service() {
    let with_raw = |entry: &str| format!("{{{RAW}, {entry}}}");
    let chat = Some("/chat");
    let cases = [
        (with_raw(r#""instances": "four""#), "`services.bad.instances` is \"four\"", chat),
        (with_raw(r#""instances": 1001"#), "from 0 to 1000", chat),
        (with_raw(r#""depends": "good""#), "a list of names", chat),
        (with_raw(r#""acl": {"exclude": ["nobody"]}"#), "`services.bad.acl.exclude[0]`", chat),
        (with_raw(r#""proto_alias": "a, b""#), "one name", chat),
        (with_raw(r#""extra_headers": {"X A": "1"}"#), "not a header name", chat),
        (with_raw(r#""extra_headers": {"X-A": "1\r\nX-B: 2"}"#), "line break", chat),
        (with_raw(r#""extra_headers": {"X-A": 1}"#), "double quotes", chat),
        (with_raw(&format!(r#""extra_headers": {{"X-A": "{}"}}"#, "a".repeat(8192))), "within 8192", chat),
        (r#"{"request_target": "/chat", "protocol": "lapps"}"#.into(), "exactly that case", chat),
        (r#"{"request_target": "/chat"}"#.into(), "has no `protocol`", chat),
        (r#"{"request_target": "chat", "protocol": "raw"}"#.into(), "starts with /", None),
        (r#"{"protocol": "raw"}"#.into(), "has no `request_target`", None),
        ("true".into(), "`services.bad` is true", None),
    ];
    for (descriptor, expected, path) in cases {
        let (config, report) =
            Home::with_services(&format!(r#""bad": {descriptor}, "good": {{{RAW}}}"#)).load();
        let config = config.unwrap();
        assert_eq!(config.services.keys().collect::<Vec<_>>(), ["good"], "{expected}");
        assert_eq!(config.broken_services["bad"].path.as_deref(), path, "{expected}");
        assert_mentions(&report, &["error: lapps.json:1:", expected]);
    }
}

#[test]
fn a_name_cannot_leave_its_folder() {
    for name in ["", "..", "../a", "/a", "a;b", "a?", "a\\u0000", &"a".repeat(252)] {
        let (config, report) = Home::with_services(&format!(r#""{name}": {{{RAW}}}"#)).load();
        assert!(config.unwrap().services.is_empty(), "{name}");
        assert_mentions(&report, &["not a usable service name"]);
    }
    assert_eq!(Home::with_services(&format!(r#""Échó_2.x-y": {{{RAW}}}"#)).config().services.len(), 1);
}

#[test]
fn headers_of_the_handshake_are_not_passed_on() {
    let headers =
        r#"{"UPGRADE": "h2c", "Content-Length": "1", "Sec-WebSocket-Protocol": "chat", "X-A": "1"}"#;
    let (config, report) =
        Home::with_services(&format!(r#""a": {{{RAW}, "extra_headers": {headers}}}"#)).load();
    let service = reactive(&config.unwrap(), "a");
    assert_eq!(service.extra_headers[1..], [("X-A".into(), "1".into())]);
    assert_eq!(service.proto_alias.as_deref(), Some("chat"));
    assert_eq!(report.matches("warning: ").count(), 3, "{report}");
}

#[test]
fn the_applications_folder_is_in_the_home_unless_it_is_only_elsewhere() {
    for (named, expected) in [("code/", "code"), ("/code", "code"), ("/srv/elsewhere", "/srv/elsewhere")] {
        let text = format!(
            r#"{{"directories": {{"applications": "{named}", "deploy": "deploy", "tmp": "tmp",
            "app_conf_dir": "etc", "workdir": "workdir"}}}}"#
        );
        let home = Home::new().with("code/a/a.lua", "").with("etc/conf/lapps.json", text);
        assert_eq!(home.config().applications_dir, home.path(expected));
    }
}

#[test]
fn only_what_starts_counts_towards_the_thread_limit() {
    let home = Home::with_services(
        r#""a": {"standalone": true, "instances": 998},
        "idle": {"standalone": true, "instances": 998, "auto_start": false}"#,
    );
    clean(home.run("--workers 2", &[]));
    let (config, report) = home.run("--workers 3", &[]);
    assert_eq!(config, None);
    assert_mentions(&report, &["3 workers and 998 instances are more than 1000 threads"]);
}

#[test]
fn the_number_of_services_is_limited() {
    let services: String = (0..=SERVICES_MAX).map(|number| format!(r#""s{number}": {{}},"#)).collect();
    let (config, report) = Home::with_services(&services).load();
    assert_eq!(config, None);
    assert_mentions(&report, &["`services` has 2001 entries"]);
}
