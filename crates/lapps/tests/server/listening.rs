//! The addresses that the server listens on, and when.

use std::io::ErrorKind;
use std::net::{Ipv6Addr, SocketAddr, TcpStream};

use crate::operating::Admin;
use crate::support::*;

on_both_reactors!(
    every_form_of_address_is_served,
    localhost_is_both_addresses,
    a_range_opens_each_port,
    a_bad_address_is_explained,
    a_taken_port_stops_the_start_before_any_service,
    the_port_opens_after_the_services_have_started,
    the_port_can_be_taken_again_at_once,
    no_listeners_runs_the_services_alone,
);

fn every_form_of_address_is_served(io: Io) {
    let flags = ["--listen=[::1]:0", "--listen=127.0.0.2:0", "--listen=0"];
    let server = Installation::new(io).ws(json!({"listeners": 3})).start_with(|command| command.args(flags));
    let addresses = server.addresses(3);
    let ips: Vec<_> = addresses.iter().map(|address| address.ip().to_string()).collect();
    assert_eq!(ips, ["::1", "127.0.0.2", "127.0.0.1"]);
    for &address in addresses.iter().cycle().take(30) {
        Client::dial(address).upgrade("/probe").assert_served();
    }
    for ip in ["::1", "localhost"] {
        Installation::new(io).ws(json!({"ip": ip})).start().probe().assert_served();
    }
}

fn localhost_is_both_addresses(io: Io) {
    let twin = |address: SocketAddr| SocketAddr::from((Ipv6Addr::LOCALHOST, address.port()));
    for (ip, listen) in [("127.0.0.2", "localhost:0"), ("LocalHost", "0")] {
        let home =
            Installation::new(io).ws(json!({"ip": ip, "acl": {"policy": "deny", "exclude": ["127.0.0.1"]}}));
        let server = home.start_with(|command| command.args(["--listen", listen, "--admin=localhost:0"]));
        assert_eq!(server.address.ip().to_string(), "127.0.0.1");
        assert_eq!(server.addresses(2), [server.address, twin(server.address)]);
        for address in server.addresses(2) {
            Client::dial(address).upgrade("/probe").assert_served();
        }
        let admin = Admin::of(&server).0;
        for address in [admin, twin(admin)] {
            assert_eq!(
                Client::dial(address).write("GET /readyz HTTP/1.0\r\n\r\n").read_to_end()[9..12],
                *b"200"
            );
        }
    }
}

fn a_range_opens_each_port(io: Io) {
    let first = private_address(4);
    let range = format!("{first}-{}", first.port() + 3);
    let server = Installation::new(io).start_with(|command| command.args(["--listen", &range]));
    let expected = [0, 1, 2, 3].map(|i| SocketAddr::new(first.ip(), first.port() + i));
    assert_eq!(server.addresses(4), expected);
    for address in expected {
        Client::dial(address).upgrade("/probe").assert_served();
    }
}

fn a_bad_address_is_explained(io: Io) {
    let home = Installation::new(io);
    for address in ["127.0.0.1:65536", "127.0.0.1:9-8", "127.0.0.1:http", "127.0.0.1:", "[::1"] {
        case(address);
        let mut process = Process::spawn(home.verb("run").args(["--listen", address]));
        assert!(matches!(process.wait(PATIENCE).code(), Some(1 | 2)));
        assert_mentions(&process.stderr(), &[address]);
    }
}

fn a_taken_port_stops_the_start_before_any_service(io: Io) {
    let running = Installation::new(io).start();
    let home = Installation::new(io).ws(json!({"port": running.address.port()}));
    let second = Process::finish(&mut home.verb("run"), 1);
    assert_mentions(&second.stderr(), &[&running.address.to_string(), "in use", "help:"]);
    assert_eq!(second.stdout(), "");
    running.probe().assert_served();
}

fn the_port_opens_after_the_services_have_started(io: Io) {
    let address = private_address(1);
    let slow = "return {onMessage = print, onStart = function() print('waiting') io.read() end}";
    let home = Installation::new(io).service("slow", slow, json!({}));
    let process = Process::spawn(home.verb("run").args(["--listen", &address.to_string()]));
    process.wait_for_stdout("waiting");
    assert_eq!(TcpStream::connect(address).unwrap_err().kind(), ErrorKind::ConnectionRefused);
    assert!(!process.stderr().contains("listening"));
    process.write_stdin(b"\n");
    Server::attach(process, home).probe().assert_served();
}

fn the_port_can_be_taken_again_at_once(io: Io) {
    let address = private_address(1).to_string();
    for _ in 0..3 {
        let mut server = Installation::new(io).start_with(|command| command.args(["--listen", &address]));
        server.probe().close();
        server.stop();
    }
}

fn no_listeners_runs_the_services_alone(io: Io) {
    let home = Installation::new(io).ws(json!({"listeners": 0, "workers": {"workers": 0}}));
    let mut process = Process::spawn(&mut home.verb("run"));
    process.wait_for_stdout("started probe");
    process.signal(Signal::TERM);
    process.expect_exit(0);
    assert_eq!(process.stdout(), "started probe\nstopped probe\n");
    assert!(!process.stderr().contains("listening on"));
}
