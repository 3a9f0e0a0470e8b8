//! `--proxy-protocol`, with what a sound load balancer seldom does. It is 127.0.0.2, and any other peer is a stranger.

use rustls::ClientConnection;

use super::*;
use crate::app::harness::{Speaker, get};

on_both_reactors!(
    a_header_may_be_cut_anywhere_or_share_a_packet,
    acls_judge_the_client_of_a_header,
    a_missing_header_is_explained,
    a_stranger_cannot_name_a_client,
);

const PROXY: &str = "127.0.0.2";
const VERSION_2: &[u8] = b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c\xc0\0\x02\x07\x0a\0\0\x01\x12\x67\0\x50";

fn version_1(client: &str) -> Vec<u8> {
    format!("PROXY TCP4 {client} 10.0.0.1 4711 80\r\n").into()
}

fn behind_proxy(home: Installation) -> Installation {
    home.ws(json!({"trusted_proxy": PROXY, "proxy_protocol": true, "workers": {"workers": 1}}))
}

fn from(peer: &str, server: &Server) -> Client {
    Client::dial_from(Some(peer.parse().unwrap()), server.address)
}

fn a_header_may_be_cut_anywhere_or_share_a_packet(io: Io) {
    // A header with this many bytes of options is longer than the input that is copied between reads.
    let long = [&VERSION_2[..14], &[0x10, 0x0f], &VERSION_2[16..], &[4, 0x10, 0], &[0; 0x1000]].concat();
    for transport in TRANSPORTS {
        let server = behind_proxy(Installation::empty(io).over(transport)).application(WHO).start();
        let mut pacer = server.dial();
        for header in [version_1("192.0.2.7"), VERSION_2.into(), long.clone()] {
            let length = header.len();
            for cut in [0, 1, 5, 15, length - 1, length, length + 3] {
                case((transport, length, cut));
                let name = "localhost".try_into().unwrap();
                let mut tls = server.tls.clone().map(|config| ClientConnection::new(config, name).unwrap());
                let mut wire = header.clone();
                match &mut tls {
                    Some(tls) => _ = tls.write_tls(&mut wire).unwrap(),
                    None => wire.extend(get("/ip").bytes()),
                }
                let mut client = from(PROXY, &server);
                client.write(&wire[..cut]);
                // Once the only worker has answered later requests, it has read that piece by itself.
                (0..2).for_each(|_| _ = pacer.ask(get("/ip")).says("127.0.0.1"));
                client.write(&wire[cut..]);
                if let Some(mut tls) = tls {
                    tls.complete_io(&mut client.stream().tcp).unwrap();
                    client.stream().tls = Some(Box::new(tls));
                    client.write(get("/ip"));
                }
                client.reply().says("192.0.2.7");
                client.ask(get("/ip")).says("192.0.2.7");
            }
        }
    }
}

fn acls_judge_the_client_of_a_header(io: Io) {
    let home = behind_proxy(Installation::new(io)).ws(json!({"acl": {"exclude": ["203.0.113.9"]}}));
    let home = home.probe(json!({"acl": {"exclude": ["192.0.2.66"]}}));
    let server = home
        .service("new", &format!("local app = require 'lapps' {WHO}"), json!({"protocol": "app"}))
        .start();
    let after = |header: &[u8]| {
        let mut client = from(PROXY, &server);
        client.write(header);
        client
    };
    after(VERSION_2).upgrade("/probe").assert_served();
    after(VERSION_2).ask(get("/new/ip")).says("192.0.2.7");
    after(b"PROXY UNKNOWN\r\n").ask(get("/new/ip")).says(PROXY);
    after(&version_1("192.0.2.66")).write(request("/probe")).expect_refusal(403);
    after(&version_1("203.0.113.9")).expect_end();
}

fn a_missing_header_is_explained(io: Io) {
    let home = behind_proxy(Installation::empty(io)).ws(json!({"handshake_timeout": 2}));
    let mut server = home.application(WHO).start();
    let mut stalled = from(PROXY, &server);
    stalled.write("PROXY TCP4 ");
    for start in [get("/ip"), "PROXY TCP4 nobody\r\n".into(), format!("PROXY {}", "x".repeat(200))] {
        from(PROXY, &server).write(start).expect_end();
    }
    stalled.expect_end();
    server.stop();
    assert_eq!(server.stderr().matches("no valid header of the PROXY protocol").count(), 1);

    let home = Installation::new(io);
    let report = Process::finish(home.verb("check").env("LAPPS_PROXY_PROTOCOL", "true"), 1).stderr();
    assert_mentions(&report, &["no proxy is trusted", "--trusted-proxy"]);
}

fn a_stranger_cannot_name_a_client(io: Io) {
    for transport in TRANSPORTS {
        for header in [version_1("192.0.2.7"), VERSION_2.into()] {
            let server = behind_proxy(Installation::empty(io).over(transport)).application(WHO).start();
            let mut stranger = from("127.0.0.3", &server);
            stranger.write([header, get("/ip").into()].concat());
            match transport {
                Transport::Plain => drop(stranger.expect_refusal(400)),
                Transport::Tls => stranger.expect_end(),
            }
            server.wait_for_stderr("give `--proxy-protocol`, and name it in `--trusted-proxy`");
        }
    }
}
