//! Behind a real HAProxy.

use std::fs;

use super::*;

on_both_reactors!(both_versions_of_the_proxy_protocol_name_the_client, the_default_probe_follows_readiness);

const CLIENT: &str = "127.0.0.3";

/// `check` follows `option httpchk`, and `options` the server's address.
fn haproxy(server: &Server, check: &str, options: &str) -> (Process, SocketAddr) {
    let (address, file) = (private_address(1), server.home.path("haproxy.cfg"));
    let lines = [
        "global\n maxconn 50\n nbthread 1",
        "defaults\n mode tcp\n timeout connect 30s\n timeout client 30s\n timeout server 30s\n timeout check 30s",
        &format!("listen lapps\n bind {address}\n option log-health-checks\n option httpchk {check}"),
        &format!(" server node {} check inter 200ms fall 1000 {options}\n", server.address),
    ];
    fs::write(&file, lines.join("\n")).unwrap();
    (start_proxy(Command::new("haproxy").args(["-db", "-f"]).arg(file), address), address)
}

fn both_versions_of_the_proxy_protocol_name_the_client(io: Io) {
    for transport in TRANSPORTS {
        let home = Installation::empty(io).over(transport).application(WHO);
        let server =
            home.start_with(|command| command.args(["--trusted-proxy=127.0.0.1", "--proxy-protocol"]));
        let check = if transport == Transport::Tls { "check-ssl verify none" } else { "" };
        for version in ["send-proxy", "send-proxy-v2", "send-proxy-v2 proxy-v2-options crc32c"] {
            case((transport, version));
            let (proxy, address) =
                haproxy(&server, "GET /ip", &format!("{version} check-send-proxy {check}"));
            let dial = || {
                let client = Client::dial_from(Some(CLIENT.parse().unwrap()), address);
                server.tls.iter().fold(client, |client, config| client.secure(config).unwrap())
            };
            assert_eq!(exchange(dial(), "GET /ip", "X-Forwarded-For: 192.0.2.7\r\n"), (200, CLIENT.into()));
            dial().upgrade("/ip/ws").expect(&Frame::text(&format!("{CLIENT} {CLIENT}")));
            proxy.wait_for_stderr("Layer7 check passed, code: 200");
        }
        assert!(!server.stderr().contains("warning"));
    }
}

fn the_default_probe_follows_readiness(io: Io) {
    let (server, admin) = start(Installation::new(io));
    let (proxy, _) = haproxy(&server, "/readyz", &format!("port {}", admin.0.port()));
    proxy.wait_for_stderr("Layer7 check passed, code: 200");
    admin.run(&server.home, &["service", "stop", "probe"], 0);
    proxy.wait_for_stderr("Layer7 wrong status, code: 503");
}
