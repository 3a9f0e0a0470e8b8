//! TLS: versions, certificates, keys, resumption, and records that arrive badly.

use std::fs;
use std::io::{Read, Write};

use rustls::version::{TLS12, TLS13};
use rustls::{ClientConnection, HandshakeKind};

use crate::support::*;

on_both_reactors!(
    the_configured_version_is_a_minimum,
    every_key_format_loads,
    openssl_verifies_the_bundle,
    a_chain_is_whole_however_it_was_joined,
    a_chain_with_a_bad_link_is_refused,
    a_version_1_certificate_is_presented,
    sessions_resume_on_any_worker,
    bad_files_stop_the_start_and_are_named,
    naming_certificates_turns_tls_on,
    a_partial_record_stalls_nobody,
    what_is_not_tls_costs_one_connection,
    large_messages_cross_with_key_updates,
    the_end_is_announced_with_close_notify,
    bench_trusts_a_self_signed_certificate_for_its_name,
);

fn the_configured_version_is_a_minimum(io: Io) {
    for (setting, takes_1_2) in [(None, true), (Some(3), true), (Some(4), false), (Some(7), false)] {
        let home = Installation::new(io).over(Transport::Tls).ws(json!({"tls_server_version": setting}));
        let server = home.start();
        for (version, is_taken) in [(&TLS12, takes_1_2), (&TLS13, true)] {
            case((setting, version));
            let config = server.home.identity.as_ref().unwrap().client(&[version]);
            match Client::dial(server.address).secure(&config) {
                Ok(client) if is_taken => client.upgrade("/probe").assert_served(),
                Ok(_) => panic!("the version was accepted"),
                Err(error) => assert!(!is_taken && error.to_string().contains("alert"), "{error}"),
            }
        }
    }
}

fn every_key_format_loads(io: Io) {
    for (make_key, label) in [
        ("genrsa -traditional 2048", "BEGIN RSA PRIVATE KEY"),
        ("genpkey -algorithm RSA", "BEGIN PRIVATE KEY"),
        ("genpkey -algorithm ed25519", "BEGIN PRIVATE KEY"),
        ("ecparam -genkey -name prime256v1", "BEGIN EC PRIVATE KEY"),
        ("ecparam -genkey -name secp384r1 -noout", "BEGIN EC PRIVATE KEY"),
    ] {
        case(make_key);
        let identity = Identity::new(make_key);
        assert_mentions(&identity.read("leaf.key"), &[label]);
        Installation::new(io).tls(identity).start().probe().assert_served();
    }
}

/// One message through `openssl s_client`, which verifies the server against `roots`.
fn echo_through_openssl(server: &Server, roots: &str) {
    let folder = server.home.identity.as_ref().unwrap().path("");
    for version in ["-tls1_2", "-tls1_3"] {
        let arguments = format!("s_client -quiet {version} -verify_return_error -CAfile {roots} -connect");
        let mut client = Process::spawn(openssl(&folder, &arguments).arg(server.address.to_string()));
        client.write_stdin(&[request("/probe").into_bytes(), Frame::text("by openssl").wire()].concat());
        client.wait_for_stdout("by openssl");
        client.write_stdin(&Frame::close(1000, "").wire());
        client.wait(PATIENCE);
        assert_mentions(&client.stdout(), &["HTTP/1.1 101 "]);
    }
}

fn openssl_verifies_the_bundle(io: Io) {
    let server = Installation::new(io).over(Transport::Tls).start();
    assert_mentions(&server.stderr(), &["listening on wss://"]);
    assert_eq!(server.probe().tls().peer_certificates().unwrap().len(), 2);
    echo_through_openssl(&server, "root.pem");
}

fn a_chain_is_whole_however_it_was_joined(io: Io) {
    let joins: [fn(&str, &str) -> String; 6] = [
        |leaf, middle| format!("{}{}", leaf.trim_end(), middle.trim_end()),
        |leaf, middle| format!("\u{feff}{leaf}\u{feff}{middle}").replace('\n', "\r\n"),
        |leaf, middle| format!("{leaf}{middle}").replace('\n', "\n    "),
        |leaf, middle| format!("{leaf}{middle}").replace('\n', " "),
        |leaf, middle| format!("{leaf}{middle}").replace('\n', "\\n"),
        |leaf, middle| {
            format!(
                "subject=leaf\n{}subject=middle\n{middle}# {}",
                leaf.trim_end(),
                leaf.replace('\n', "\n# ")
            )
        },
    ];
    for join in joins {
        let identity = Identity::new(EC_KEY);
        let (chain, key) =
            (join(&identity.read("leaf.pem"), &identity.read("middle.pem")), identity.read("leaf.key"));
        case(&chain);
        fs::write(identity.path("bundle.pem"), chain).unwrap();
        fs::write(identity.path("leaf.key"), join(&identity.read("leaf.pem"), &key)).unwrap();
        let server = Installation::new(io).tls(identity).start();
        assert_eq!(server.probe().tls().peer_certificates().unwrap().len(), 2);
    }
}

fn a_chain_with_a_bad_link_is_refused(io: Io) {
    let home = Installation::new(io).over(Transport::Tls);
    let identity = home.identity.as_ref().unwrap();
    let (leaf, middle) = (identity.read("leaf.pem"), identity.read("middle.pem"));
    identity.openssl("x509 -in middle.pem -outform DER -out middle.der");
    let line = format!("line {}", leaf.lines().count() + 1);
    for (link, complaint) in [
        (middle[1..].into(), &*line),
        (middle[..200].into(), &line),
        (middle.replace("-----\nM", "-----\n?").into(), &line),
        (middle.replace(&format!("{}\n", middle.lines().nth(3).unwrap()), "").into(), "certificate 2 of 2"),
        (middle.encode_utf16().flat_map(u16::to_le_bytes).collect(), "UTF-16"),
        (fs::read(identity.path("middle.der")).unwrap(), "DER"),
        (identity.openssl("x509 -in middle.pem -trustout").into(), "openssl x509"),
        (identity.openssl("crl2pkcs7 -nocrl -certfile middle.pem").into(), "openssl pkcs7"),
    ] {
        case(complaint);
        fs::write(identity.path("bundle.pem"), [leaf.as_bytes().to_vec(), link].concat()).unwrap();
        assert_mentions(&Process::finish(&mut home.verb("check"), 1).stderr(), &["bundle.pem", complaint]);
    }
}

fn a_version_1_certificate_is_presented(io: Io) {
    let identity = Identity::version_1("genrsa 2048");
    echo_through_openssl(&Installation::new(io).tls(identity).start(), "bundle.pem");
}

fn sessions_resume_on_any_worker(io: Io) {
    let mut server =
        Installation::new(io).over(Transport::Tls).ws(json!({"workers": {"workers": 3}})).start();
    for version in [&TLS12, &TLS13] {
        server.tls = Some(server.home.identity.as_ref().unwrap().client(&[version]));
        for earlier in 0..7 {
            let mut client = server.probe();
            client.assert_served();
            let resumed = client.tls().handshake_kind() == Some(HandshakeKind::Resumed);
            assert_eq!(resumed, earlier > 0, "{version:?} after {earlier} connections");
        }
    }
}

fn bad_files_stop_the_start_and_are_named(io: Io) {
    let other = Identity::new(EC_KEY);
    let pem = |label: &str| Some(format!("-----BEGIN {label}-----\nAAAA\n-----END {label}-----\n"));
    for (name, file, content) in [
        ("missing", "leaf.key", None),
        ("empty", "leaf.key", Some(String::new())),
        ("damaged", "leaf.key", pem("PRIVATE KEY")),
        ("cut short", "leaf.key", Some(other.read("leaf.key")[..100].to_owned())),
        ("encrypted", "leaf.key", Some(other.openssl("pkey -in leaf.key -aes128 -passout pass:secret"))),
        ("of another certificate", "leaf.key", Some(other.read("leaf.key"))),
        ("of another algorithm", "leaf.key", Some(other.openssl("genpkey -algorithm ed25519"))),
        ("a certificate", "leaf.key", Some(other.read("leaf.pem"))),
        ("missing", "bundle.pem", None),
        ("not PEM", "bundle.pem", Some("hello".to_owned())),
        ("damaged", "bundle.pem", pem("CERTIFICATE")),
    ] {
        case((file, name));
        let identity = Identity::new(EC_KEY);
        match content {
            Some(content) => fs::write(identity.path(file), content).unwrap(),
            None => fs::remove_file(identity.path(file)).unwrap(),
        }
        let home = Installation::new(io).tls(identity);
        for verb in ["run", "check"] {
            let process = Process::finish(&mut home.verb(verb), 1);
            assert_mentions(&process.stderr(), &[file, "help:"]);
            assert_eq!(process.stdout(), "", "a service was started");
        }
    }
}

fn naming_certificates_turns_tls_on(io: Io) {
    Installation::new(io).over(Transport::Tls).ws(json!({"tls": null})).start().probe().assert_served();

    let identity = Identity::new(EC_KEY);
    let files =
        json!({"cert": identity.path("bundle.pem"), "key": identity.path("leaf.key"), "ca": "none.pem"});
    let earliest_name = json!({"tls": null, "tls_certificates": null, "tls_server": files});
    Installation::new(io).tls(identity).ws(earliest_name).start().probe().assert_served();

    let unused = json!({"tls": false, "tls_certificates": {"cert": "none.pem", "key": "none.key"}});
    Installation::new(io).ws(unused).start().probe().assert_served();
}

/// The records that `tls` wants to send.
fn records(tls: &mut ClientConnection) -> Vec<u8> {
    let mut records = Vec::new();
    while tls.wants_write() {
        tls.write_tls(&mut records).unwrap();
    }
    records
}

fn sealed(client: &mut Client, frame: &Frame) -> Vec<u8> {
    client.tls().writer().write_all(&frame.wire()).unwrap();
    records(client.tls())
}

fn a_partial_record_stalls_nobody(io: Io) {
    let server = Installation::new(io).over(Transport::Tls).ws(json!({"workers": {"workers": 1}})).start();
    let config = server.tls.clone().unwrap();
    let mut tls = ClientConnection::new(config, "localhost".try_into().unwrap()).unwrap();
    let (mut greeting, hello) = (Client::dial(server.address), records(&mut tls));
    for piece in hello.chunks(hello.len() / 4) {
        greeting.write(piece);
        server.probe().assert_served();
    }
    greeting.stream().tls = Some(Box::new(tls));
    while greeting.tls().is_handshaking() {
        let stream = greeting.stream();
        stream.tls.as_mut().unwrap().complete_io(&mut stream.tcp).unwrap();
    }

    let (mut slow, mut other) = (greeting.upgrade("/probe"), server.probe());
    for (len, step) in [(40, 1), (40 * KIB, 3001)] {
        let message = Frame::new(BINARY, noise(len));
        for piece in sealed(&mut slow, &message).chunks(step) {
            slow.stream().tcp.write_all(piece).unwrap();
            other.assert_served();
        }
        slow.expect(&message);
    }
}

fn what_is_not_tls_costs_one_connection(io: Io) {
    let server = Installation::new(io).over(Transport::Tls).start();
    let (mut bystander, mut damaged) = (server.probe(), server.probe());
    let answer = Client::dial(server.address).write(request("/probe")).read_to_end();
    assert!(!answer.starts_with(b"HTTP/1.1 101"), "a plain request was upgraded");

    let handler = damaged.handler();
    let mut record = sealed(&mut damaged, &Frame::text("hello"));
    *record.last_mut().unwrap() ^= 1;
    damaged.stream().tcp.write_all(&record).unwrap();
    server.wait_for_disconnect(&handler);
    bystander.assert_served();
}

fn large_messages_cross_with_key_updates(io: Io) {
    let home =
        Installation::new(io).over(Transport::Tls).probe(json!({"max_inbound_message_size": 32 * MIB}));
    let mut server = home.start();
    for version in [&TLS12, &TLS13] {
        server.tls = Some(server.home.identity.as_ref().unwrap().client(&[version]));
        let mut client = server.probe();
        for len in [24 * MIB, 1, MIB + 1] {
            case((version, len));
            client.echo(&Frame::new(BINARY, noise(len)));
            if version == &TLS13 {
                client.tls().refresh_traffic_keys().unwrap();
            }
        }
    }
}

fn the_end_is_announced_with_close_notify(io: Io) {
    let server = Installation::new(io).over(Transport::Tls).start();
    let mut client = server.probe();
    client.send(&Frame::close(1000, "")).expect_close(1000);
    assert_eq!(client.stream().read(&mut [0]).expect("close_notify"), 0);

    let mut client = server.probe();
    let handler = client.handler();
    client.tls().send_close_notify();
    client.stream().flush().unwrap();
    server.wait_for_disconnect(&handler);
}

fn bench_trusts_a_self_signed_certificate_for_its_name(io: Io) {
    let make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout k.pem -out c.pem";
    for (name, code, mentions) in [("a", 1, &["not valid for name", "--insecure"][..]), ("127.0.0.1", 0, &[])]
    {
        let home = Installation::new(io).ws(json!({"tls": true}));
        Process::finish(&mut openssl(home.root(), &format!("{make} -subj /CN={name}")), 0);
        let server = home.start_with(|command| command.args(["--tls-cert", "c.pem", "--tls-key", "k.pem"]));
        let line = format!("bench scale wss://{}/probe -c 1 --hold 0 --ca c.pem", server.address);
        assert_mentions(
            &Process::finish(server.home.command().args(line.split(' ')), code).stderr(),
            mentions,
        );
    }
}
