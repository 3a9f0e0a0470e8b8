//! `--trusted-proxy`. The proxy is 127.0.0.2, and any other peer is a stranger.

use super::*;

on_both_reactors!(
    the_client_is_the_last_hop_that_is_not_trusted,
    acls_judge_the_client_and_not_the_proxy,
    forwarded_names_the_client_too,
    a_trusted_proxy_may_name_the_host,
    a_foreign_origin_is_logged_with_its_remedy
);

const PROXY: &str = "127.0.0.2";

fn from(peer: &str, server: &Server) -> Client {
    Client::dial_from(Some(peer.parse().unwrap()), server.address)
}

fn forwarded(hops: &[&str]) -> String {
    hops.iter().map(|hop| format!("X-Forwarded-For: {hop}\r\n")).collect()
}

fn the_client_is_the_last_hop_that_is_not_trusted(io: Io) {
    let flags = ["--trusted-proxy", PROXY, "--trusted-proxy", "10.1.0.0/16,10.2.0.0"];
    let server = Installation::empty(io).application(WHO).start_with(|command| command.args(flags));
    let cases: &[(&[&str], &str)] = &[
        (&["192.0.2.7"], "192.0.2.7"),
        (&[], PROXY),
        (&["203.0.113.9, 192.0.2.7, 10.1.3.4"], "192.0.2.7"),
        (&["203.0.113.9", "192.0.2.8,", "10.1.3.4 ,10.2.0.0"], "192.0.2.8"),
        (&["192.0.2.7, 10.2.0.1"], "10.2.0.1"),
        (&["10.1.0.1, 10.1.0.2"], "10.1.0.1"),
        (&["192.0.2.7, unknown, 10.1.0.2"], "10.1.0.2"),
        (&["192.0.2.7:4711"], "192.0.2.7"),
        (&["[2001:DB8::7]:4711"], "2001:db8::7"),
        (&["::ffff:192.0.2.7"], "192.0.2.7"),
    ];
    // One connection carries them all, as a proxy's does.
    let (mut proxy, mut requests) = (from(PROXY, &server), String::new());
    for (hops, client) in cases {
        case(hops);
        let headers = forwarded(hops);
        requests += &format!("GET /ip HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n");
        for (peer, ip) in [(PROXY, *client), ("127.0.0.3", "127.0.0.3")] {
            assert_eq!(exchange(from(peer, &server), "GET /ip", &headers).1, ip);
            let mut socket = from(peer, &server);
            socket.write(request_with("/ip/ws", &headers)).response().assert_upgraded();
            socket.expect(&Frame::text(&format!("{ip} {ip}")));
        }
    }
    let answers = proxy.write(requests).write("GET /ip HTTP/1.0\r\n\r\n").read_to_end();
    let answers = String::from_utf8(answers).unwrap();
    let bodies = answers.split("\r\n\r\n").skip(1).map(|rest| rest.split("HTTP/").next().unwrap());
    assert_eq!(Vec::from_iter(bodies), Vec::from_iter(cases.iter().map(|case| case.1).chain([PROXY])));

    let server = Installation::empty(io).application(WHO).start();
    assert_eq!(exchange(from(PROXY, &server), "GET /ip", &forwarded(&["192.0.2.7"])).1, PROXY);
}

fn acls_judge_the_client_and_not_the_proxy(io: Io) {
    let server_acl = json!({"acl": {"policy": "deny", "exclude": ["192.0.2.0/24", "127.0.0.4"]}});
    let acl = json!({"policy": "allow", "exclude": ["192.0.2.66", "127.0.0.4"]});
    let home = Installation::new(io).ws(server_acl.clone()).ws(json!({"trusted_proxy": [PROXY]}));
    let source = format!("local app = require 'lapps' {WHO}");
    let server = home
        .probe(json!({"acl": acl}))
        .service("new", &source, json!({"protocol": "app", "acl": acl}))
        .start();
    let alone = Installation::empty(io).ws(server_acl).application(WHO);
    let alone = alone.start_with(|command| command.env("LAPPS_TRUSTED_PROXY", PROXY));
    for (server, path, has_own_acl) in
        [(&server, "/probe", true), (&server, "/new/ip/ws", true), (&alone, "/ip/ws", false)]
    {
        for (peer, hops, is_admitted) in [
            (PROXY, &["192.0.2.7"][..], true),
            (PROXY, &["192.0.2.66"], !has_own_acl),
            (PROXY, &["192.0.2.7, 203.0.113.9"], false),
            (PROXY, &[], false),
            ("127.0.0.4", &["192.0.2.7"], !has_own_acl),
        ] {
            let status = from(peer, server).write(request_with(path, &forwarded(hops))).response().status;
            assert_eq!(status, if is_admitted { 101 } else { 403 }, "{path} {peer} {hops:?}");
        }
        from("127.0.0.3", server).expect_end();
    }

    // An earlier client of the same connection opens no door.
    for refused in ["192.0.2.66", "203.0.113.9"] {
        let get = |client| format!("GET /new/ip HTTP/1.1\r\nHost: localhost\r\n{}\r\n", forwarded(&[client]));
        let answers = from(PROXY, &server).write(get("192.0.2.7") + &get(refused)).read_to_end();
        assert_mentions(&String::from_utf8(answers).unwrap(), &["192.0.2.7HTTP/1.1 403"]);
    }
}

fn forwarded_names_the_client_too(io: Io) {
    let server =
        Installation::empty(io).ws(json!({"trusted_proxy": [PROXY, "10.0.0.0/8"]})).application(WHO).start();
    for (headers, client) in [
        ("Forwarded: for=192.0.2.7;proto=https", "192.0.2.7"),
        ("Forwarded: host=a; For=\"[2001:db8::7]:4711\"", "2001:db8::7"),
        ("Forwarded: for=203.0.113.9, for=192.0.2.7\r\nForwarded: for=10.0.0.1", "192.0.2.7"),
        ("Forwarded: for=\"203.0.113.9, for=192.0.2.7", "192.0.2.7"),
        ("Forwarded: for=203.0.113.9, proto=https", PROXY),
        ("Forwarded: for=_hidden", PROXY),
        ("Forwarded: for=203.0.113.9\r\nX-Forwarded-For: 192.0.2.7", "192.0.2.7"),
    ] {
        for (peer, ip) in [(PROXY, client), ("127.0.0.3", "127.0.0.3")] {
            assert_eq!(
                exchange(from(peer, &server), "GET /ip", &format!("{headers}\r\n")).1,
                ip,
                "{headers}"
            );
        }
    }
}

fn a_trusted_proxy_may_name_the_host(io: Io) {
    let server = Installation::empty(io).ws(json!({"trusted_proxy": PROXY})).application(ECHO).start();
    for (origin, headers, status) in [
        ("https://a.example", "X-Forwarded-Host: A.example", 101),
        ("https://a.example", "X-Forwarded-Host: a.example:443, inner", 101),
        ("http://a.example:81", "X-Forwarded-Host: a.example\r\nX-Forwarded-Port: 81", 101),
        ("http://[::1]:81", "Forwarded: for=192.0.2.7;host=\"[::1]:81\"", 101),
        ("http://a.example:81", "X-Forwarded-Host: a.example", 403),
        ("https://b.example", "X-Forwarded-Host: a.example\r\nForwarded: host=a.example", 403),
        ("null", "X-Forwarded-Host: null", 403),
    ] {
        let upgrade = upgrade_from(origin, "node:5083", "/echo", &format!("{headers}\r\n"));
        for (peer, status) in [(PROXY, status), ("127.0.0.3", 403)] {
            assert_eq!(from(peer, &server).write(&upgrade).response().status, status, "{peer} {upgrade}");
        }
    }
}

fn a_foreign_origin_is_logged_with_its_remedy(io: Io) {
    let source = format!("{ECHO} app.ws('/listed', {{origins = 'https://c.example'}})");
    let forwarded = "X-Forwarded-Host: b.example\r\n";
    for (peer, target, headers, mentions) in [
        (PROXY, "/echo", "", ["Host \"node:5083\"", "proxy_set_header Host $http_host"]),
        (PROXY, "/echo", forwarded, ["nor the forwarded \"b.example\"", "with its port"]),
        ("127.0.0.3", "/echo", forwarded, ["\"b.example\" is not trusted", "--trusted-proxy 127.0.0.3"]),
        (PROXY, "/listed", "", ["/listed", "not among the route's `origins`"]),
    ] {
        let mut server =
            Installation::empty(io).ws(json!({"trusted_proxy": PROXY})).application(&source).start();
        for _ in 0..20 {
            let upgrade = upgrade_from("https://a.example", "node:5083", target, headers);
            from(peer, &server).write(upgrade).expect_refusal(403);
        }
        server.stop();
        assert_mentions(&server.stderr(), &mentions);
        assert_eq!(server.stderr().matches("Origin \"https://a.example\"").count(), 1);
    }
}
