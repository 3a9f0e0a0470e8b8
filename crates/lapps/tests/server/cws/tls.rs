//! Which servers are trusted.

use rustls::version::{TLS12, TLS13};
use rustls::{StreamOwned, SupportedProtocolVersion};

use super::*;

on_both_reactors!(
    a_stranger_is_verified_in_full,
    the_own_leaf_is_trusted_with_proof_of_its_key,
    a_refusal_names_the_file_that_could_not_be_read,
    the_opt_out_trusts_anyone_and_is_warned_of,
    the_configured_version_is_a_minimum,
    an_installation_reaches_itself,
);

const ECHOED: &str = "onmessage over TLS 1\n";

/// A rustls server for one connection.
#[derive(Clone, Copy)]
struct Host<'a> {
    name: &'a str,
    bundle_of: &'a Identity,
    key_of: &'a Identity,
    version: &'static SupportedProtocolVersion,
}

impl<'a> Host<'a> {
    fn new(name: &'a str, identity: &'a Identity) -> Self {
        Host { name, bundle_of: identity, key_of: identity, version: &TLS13 }
    }

    /// Returns the event that a message came to, and the log. The system's roots are those of `system`.
    fn meet(&self, io: Io, settings: Value, system: &Identity) -> (String, String) {
        let peer = Peer::new();
        let script = "local it = dial(url, {onopen = function(handler) cws:send(handler, 'over TLS', 1) end})
            local event = it:next() print(event == 'onopen' and it:next() or event) it.socket:close()";
        let (home, url) =
            (Installation::empty(io).ws(settings), format!("wss://{}:{}", self.name, peer.port));
        let mut script = Script::run_in(home, &url, script, |command| {
            command.env("SSL_CERT_FILE", system.path("root.pem")).env_remove("SSL_CERT_DIR")
        });
        if let Ok(mut socket) = tungstenite::accept(StreamOwned::new(
            self.bundle_of.session(self.key_of, self.version),
            peer.accept_tcp(),
        )) {
            assert_eq!(socket.get_ref().conn.server_name(), Some(self.name).filter(|it| *it == "localhost"));
            assert_eq!(echo_until_close(&mut socket), 1001);
        }
        (script.finish(), script.process.stderr())
    }
}

fn a_stranger_is_verified_in_full(io: Io) {
    let [named, system, unknown] = [(); 3].map(|()| Identity::new(EC_KEY));
    let settings = json!({"tls_certificates": {"ca": named.path("root.pem")}});
    for version in [&TLS12, &TLS13] {
        for (host, expected) in [
            (Host::new("localhost", &named), ECHOED),
            (Host::new("localhost", &system), ECHOED),
            (Host::new("127.0.0.1", &named), "not valid for name \"127.0.0.1\""),
            (Host::new("localhost", &unknown), "onerror TLS"),
            (Host { key_of: &unknown, ..Host::new("localhost", &named) }, "a signature of the server"),
        ] {
            case((version, expected));
            assert_mentions(&Host { version, ..host }.meet(io, settings.clone(), &system).0, &[expected]);
        }
    }
}

fn the_own_leaf_is_trusted_with_proof_of_its_key(io: Io) {
    let system = Identity::new(EC_KEY);
    for (make, key) in [(Identity::new as fn(_) -> _, EC_KEY), (Identity::version_1, "genrsa 2048")] {
        let (own, other) = (make(key), make(key));
        let settings = json!({"tls_certificates": {"cert": own.path("bundle.pem")}});
        for version in [&TLS12, &TLS13] {
            for (host, expected) in [
                (Host::new("127.0.0.1", &own), ECHOED),
                (Host { key_of: &other, ..Host::new("127.0.0.1", &own) }, "a signature of the server"),
                (Host::new("localhost", &other), "onerror TLS"),
            ] {
                case((key, version, expected));
                assert_mentions(&Host { version, ..host }.meet(io, settings.clone(), &system).0, &[expected]);
            }
        }
    }
}

fn a_refusal_names_the_file_that_could_not_be_read(io: Io) {
    let (system, stranger) = (Identity::new(EC_KEY), Identity::version_1(EC_KEY));
    for (file, problem) in [("absent.pem", "No such file"), ("leaf.key", "there is no certificate")] {
        let settings = json!({"tls_certificates": {"ca": system.path(file)}});
        let (event, log) = Host::new("localhost", &system).meet(io, settings.clone(), &system);
        assert!(event == ECHOED && !log.contains(file), "{event} {log}");
        let (event, _) = Host::new("localhost", &stranger).meet(io, settings, &system);
        assert_mentions(
            &event,
            &["onerror", "no trusted issuer", "`tls_certificates.ca` is not used", file, problem],
        );
    }
}

fn the_opt_out_trusts_anyone_and_is_warned_of(io: Io) {
    let (system, stranger) = (Identity::new(EC_KEY), Identity::version_1(EC_KEY));
    for version in [&TLS12, &TLS13] {
        let host = Host { version, ..Host::new("127.0.0.1", &stranger) };
        let (event, log) = host.meet(io, json!({"tls_client_insecure": true}), &system);
        assert_eq!(event, ECHOED);
        assert_mentions(&log, &["`tls_client_insecure` is on"]);
    }
}

fn the_configured_version_is_a_minimum(io: Io) {
    let system = Identity::new(EC_KEY);
    for (setting, version, expected) in
        [(3, &TLS12, ECHOED), (3, &TLS13, ECHOED), (4, &TLS12, "onerror TLS"), (4, &TLS13, ECHOED)]
    {
        let host = Host { version, ..Host::new("localhost", &system) };
        assert_mentions(&host.meet(io, json!({"tls_client_version": setting}), &system).0, &[expected]);
    }
}

fn an_installation_reaches_itself(io: Io) {
    let script = "local it, pad = open(io.read()), ('x'):rep(5 * 2^20)
        for i = 1, 8 do it:send(i .. pad) end
        for i = 1, 8 do it:expect('onmessage ' .. i .. pad .. ' 1') end
        print('echoed') it:expect('onclose \\3\\233')";
    let home = with_script(Installation::new(io).tls(Identity::version_1("genrsa 2048")), "", script);
    let mut server = home.start();
    server.write_stdin(format!("wss://{}/probe\n", server.address).as_bytes());
    server.wait_for_stdout("echoed");
    server.stop();
    assert_mentions(&server.stdout(), &["done"]);
}
