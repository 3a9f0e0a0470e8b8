//! ws.json, the variables and the flags.

use std::time::Duration;

use lapps_runtime::acl::{Acl, Policy, parse_entry};
use tracing::Level;

use super::*;
use crate::config::Binding;

fn sockets(server: &Server) -> String {
    server.listen.iter().map(|it| it.address.to_string()).collect::<Vec<_>>().join(" ")
}

fn listen(address: &str) -> Vec<Binding> {
    vec![Binding { address: address.parse().unwrap(), is_localhost: false }]
}

#[test]
fn defaults_depend_on_the_command_and_on_whether_there_is_a_file() {
    let home = Home::new();
    let expected = Server {
        listen: listen("0.0.0.0:5083"),
        listeners: 2,
        workers: 4,
        max_connections: 40_000,
        connection_weight: 1.0,
        auto_fragment: false,
        acl: Acl::default(),
        tls: None,
        client: Client {
            ca: home.path("etc/ssl/certs/localhost.ca.pem"),
            own_cert: home.path("etc/ssl/certs/localhost.crt"),
            min_version: TlsVersion::V1_2,
            is_insecure: false,
            send_timeout: Some(Duration::from_secs(120)),
        },
        io: Io::Auto,
        log_level: Level::INFO,
        log_format: crate::logging::LogFormat::Text,
        handshake_timeout: Duration::from_secs(10),
        close_timeout: Duration::from_secs(5),
        shutdown_timeout: Duration::from_secs(5),
        ping_interval: Some(Duration::from_secs(25)),
        deploy_timeout: Duration::from_secs(60),
        auto_save: true,
        handler_timeout: Some(Duration::from_secs(1)),
        memory_limit: None,
        reload_timeout: Duration::from_secs(30),
        watch: false,
        broker: None,
        broker_bcast: false,
        max_history: 128 << 20,
        buffer_budget: None,
        name: None,
        data: None,
        operating: Operating { slow_handler: Some(Duration::from_secs(5)), ..Operating::default() },
    };
    assert_eq!(clean(home.bare(&[])).server, expected);
    assert_eq!(
        clean(home.with("etc/conf/ws.json", "{}").bare(&[])).server,
        Server { max_connections: 400_000, ..expected }
    );

    let server = Home::new().config().server;
    assert_eq!(sockets(&server), "127.0.0.1:5083");
    assert_eq!(server.workers, std::thread::available_parallelism().unwrap().get());
}

#[test]
fn every_key_is_read_and_those_of_lapps_are_silent() {
    let home = Home::with_ws_json(
        r#"{"ip": "::1", "port": 81, "listeners": 224, "connection_weight": 0.7, "lapps_config_auto_save": true,
        "workers": {"workers": 3, "max_connections": 4294967295, "auto_fragment": true, "max_poll_events": 300,
            "max_poll_wait_ms": 10, "max_inbounds_skip": 50, "input_buffer_size": 2048, "preads": 4},
        "acl": {"policy": "deny", "exclude": ["10.0.0.0"]}, "cinq_depth": 5, "network_latency_tolerance": 1,
        "tls": true, "tls_server_version": 4, "tls_client_version": 4, "tls_client_insecure": true,
        "tls_certificates": {"ca": "/no/ca.pem", "cert": "/no/a.crt", "key": "ssl/a.key"},
        "io": "epoll", "log_level": "debug", "log_format": "json", "idle_timeout": 0,
        "handshake_timeout": 0.25, "close_timeout": 1, "shutdown_timeout": 2, "ping_interval": 0}"#,
    );
    let expected = Server {
        listen: listen("[::1]:81"),
        listeners: 224,
        workers: 3,
        max_connections: 3 * 4_294_967_295,
        connection_weight: 0.7,
        auto_fragment: true,
        acl: Acl::new(Policy::Deny, vec![parse_entry("10.0.0.0/8").unwrap()]),
        tls: Some(Tls {
            cert: "/no/a.crt".into(),
            key: home.path("ssl/a.key"),
            min_version: TlsVersion::V1_3,
        }),
        client: Client {
            ca: "/no/ca.pem".into(),
            own_cert: "/no/a.crt".into(),
            min_version: TlsVersion::V1_3,
            is_insecure: true,
            send_timeout: None,
        },
        io: Io::Epoll,
        log_level: Level::DEBUG,
        log_format: crate::logging::LogFormat::Json,
        handshake_timeout: Duration::from_millis(250),
        close_timeout: Duration::from_secs(1),
        shutdown_timeout: Duration::from_secs(2),
        ping_interval: None,
        deploy_timeout: Duration::from_secs(60),
        auto_save: true,
        handler_timeout: Some(Duration::from_secs(1)),
        memory_limit: None,
        reload_timeout: Duration::from_secs(30),
        watch: false,
        broker: None,
        broker_bcast: false,
        max_history: 128 << 20,
        buffer_budget: None,
        name: None,
        data: None,
        operating: Operating { slow_handler: Some(Duration::from_secs(5)), ..Operating::default() },
    };
    assert_eq!(home.config().server, expected);
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let home =
        Home::with_ws_json(r#"{"listen": 1, "workers": {"workers": 1}, "io": "auto", "log_level": "warn"}"#);
    let names = ["LAPPS_LISTEN", "LAPPS_WORKERS", "LAPPS_IO", "LAPPS_LOG_LEVEL"];
    let variables = |values: [&'static str; 4]| names.into_iter().zip(values).collect::<Vec<_>>();
    let (empty, set) = (variables([""; 4]), variables(["2", "2", "uring", "ERROR"]));
    let flags = "--listen 3 --workers 3 --io epoll --log-level trace";
    let cases = [
        (home.run("", &empty), (1, 1, Io::Auto, Level::WARN)),
        (home.run("", &set), (2, 2, Io::Uring, Level::ERROR)),
        (home.bare(&set), (2, 2, Io::Uring, Level::ERROR)),
        (home.run(flags, &set), (3, 3, Io::Epoll, Level::TRACE)),
    ];
    for (loaded, expected) in cases {
        let server = clean(loaded).server;
        assert_eq!((server.listen[0].address.port(), server.workers, server.io, server.log_level), expected);
    }
}

#[test]
fn the_sockets_come_from_listen_or_else_from_ip_and_port() {
    let cases = [
        (r#"{"ip": "localhost", "port": 0}"#, "", "127.0.0.1:0"),
        (r#"{"port": 81, "listen": "[::1]:82-83"}"#, "", "[::1]:82 [::1]:83"),
        (r#"{"ip": "127.0.0.2", "listen": [81, "81", "127.0.0.3:82"]}"#, "", "127.0.0.2:81 127.0.0.3:82"),
        (r#"{"listen": 81}"#, "--listen 0 --listen 0,82", "127.0.0.1:0 127.0.0.1:0 127.0.0.1:82"),
        (r#"{"listeners": 0, "workers": {"workers": 0}}"#, "", ""),
        (r#"{"listeners": 0, "workers": {"workers": 0}}"#, "--listen 81", "127.0.0.1:81"),
    ];
    for (text, flags, expected) in cases {
        let server = clean(Home::with_ws_json(text).run(flags, &[])).server;
        assert_eq!(sockets(&server), expected);
        assert_eq!((server.listeners == 0, server.workers == 0), (expected.is_empty(), expected.is_empty()));
    }
}

#[test]
fn listeners_without_workers_get_one() {
    let (config, report) = Home::with_ws_json(r#"{"workers": {"workers": 0}}"#).load();
    assert_eq!(config.unwrap().server.workers, 1);
    assert_mentions(&report, &["warning: ws.json:1:14: `workers.workers` is 0"]);
}

#[test]
fn tls_is_on_when_asked_for_or_implied() {
    use TlsVersion::*;
    let (named, default) = (r#"{"cert": "/c", "key": "/k"}"#, "etc/ssl/certs/localhost.crt");
    let cases = [
        (format!(r#"{{"tls_certificates": {named}}}"#), "", Some(("/c", V1_2))),
        (format!(r#"{{"tls_server": {named}, "tls_server_version": 3}}"#), "", Some(("/c", V1_2))),
        (format!(r#"{{"tls_certificates": {named}, "tls": false}}"#), "", None),
        (format!(r#"{{"tls_certificates": {named}, "tls": false}}"#), "--tls-cert /f", Some(("/f", V1_2))),
        (r#"{"tls_certificates": {"ca": "/ca"}}"#.into(), "", None),
        (r#"{"tls": true, "tls_server_version": 9}"#.into(), "", Some((default, V1_3))),
    ];
    for (text, flags, expected) in cases {
        let home = Home::with_ws_json(&text);
        let tls = clean(home.run(flags, &[])).server.tls.map(|tls| (tls.cert, tls.min_version));
        assert_eq!(tls, expected.map(|(cert, version)| (home.path(cert), version)), "{text}");
    }
    assert!(Home::new().with(default, "").config().server.tls.is_some());

    let tls =
        clean(Home::new().bare(&[("LAPPS_TLS_CERT", "c"), ("LAPPS_TLS_KEY", "/k")])).server.tls.unwrap();
    assert_eq!((tls.cert, tls.key), (std::env::current_dir().unwrap().join("c"), "/k".into()));
    assert_mentions(&Home::new().run("--tls-cert c", &[]).1, &["error: TLS needs both", "--tls-key"]);
}

#[test]
fn a_bad_value_stops_the_server() {
    let cases = [
        (r#""port": 65536"#, "`port` is 65536"),
        (r#""port": 80.5"#, "`port` is 80.5"),
        (r#""ip": "127.0.0.1:80""#, "with no port"),
        (r#""ip": "127.0.0.256""#, "`ip` is"),
        (r#""listen": []"#, "`listen` is empty"),
        (r#""listen": [80, true]"#, "`listen[1]` is true"),
        (r#""listen": ["1-1024", 2000]"#, "1025 sockets"),
        (r#""listeners": 1001"#, "from 0 to 1000"),
        (r#""workers": 4"#, "`workers` is 4\n  help: it takes an object"),
        (r#""workers": {"max_connections": 1e999}"#, "`workers.max_connections` is 1e999"),
        (r#""max_buffered": 99999999999999999999999"#, "`max_buffered` is 9"),
        (r#""max_buffered": 0"#, "from 1 to"),
        (r#""connection_weight": -1"#, "0 or more"),
        (r#""handshake_timeout": 0"#, "from 0.001"),
        (r#""idle_timeout": 1e300"#, "0 for off"),
        (r#""ping_interval": -1"#, "0 for off"),
        (r#""tls_server_version": 1.2"#, "3 for TLS 1.2"),
        (r#""tls_certificates": {"key": "a\u0000"}"#, "`tls_certificates.key` is"),
        (r#""io": "iouring""#, r#""uring""#),
        (r#""acl": {"policy": "Deny"}"#, "`acl.policy` is"),
        (r#""acl": {"polcy": "deny", "exclude": ["::1"]}"#, "no `policy`"),
        (r#""acl": {"exclude": ["::1", "10.0.0.0/33"]}"#, "`acl.exclude[1]` is"),
        (r#""acl": {"exclude": "::1"}"#, "it takes a list"),
    ];
    for (entry, expected) in cases {
        let (config, report) = Home::with_ws_json(format!("{{{entry}}}")).load();
        assert_eq!(config, None, "{entry}");
        assert_mentions(&report, &["error: ws.json:1:", expected]);
    }
}
