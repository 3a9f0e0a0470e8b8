//! A new process on the same port, under traffic.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

use super::*;

on_both_reactors!(a_shared_port_refuses_nobody, a_socket_of_systemd_loses_no_request);

const CLIENTS: usize = 2;

fn site(io: Io, workers: usize) -> Installation {
    Installation::empty(io)
        .ws(json!({"workers": {"workers": workers}}))
        .application("app.get('/', function() return 'here' end)")
}

fn visit(address: SocketAddr) -> io::Result<()> {
    let (mut stream, mut text) = (TcpStream::connect(address)?, String::new());
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")?;
    stream.read_to_string(&mut text)?;
    if text.ends_with("here") { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) }
}

/// Gives the failures of the clients, who are served before and after.
fn under_traffic(address: SocketAddr, replace: impl FnOnce() -> Server) -> Vec<ErrorKind> {
    let (is_over, served) = (AtomicBool::new(false), AtomicUsize::new(0));
    let client = || {
        let visits = (0..20_000).take_while(|_| !is_over.load(Relaxed)).map(|_| {
            thread::sleep(std::time::Duration::from_millis(1));
            visit(address).map(|()| served.fetch_add(1, Relaxed))
        });
        Vec::from_iter(visits.filter_map(|it| it.err().map(|error| error.kind())))
    };
    let wait_for_some = || {
        let before = served.load(Relaxed);
        wait_until("some requests", || served.load(Relaxed) > before + 50);
    };
    thread::scope(|scope| {
        let clients = [(); CLIENTS].map(|()| scope.spawn(client));
        wait_for_some();
        let _new = replace();
        wait_for_some();
        is_over.store(true, Relaxed);
        clients.into_iter().flat_map(|it| it.join().unwrap()).collect()
    })
}

/// With many workers, threads of their own accept.
fn a_shared_port_refuses_nobody(io: Io) {
    for workers in [1, 5] {
        let address = private_address(1);
        let start =
            || site(io, workers).start_with(|it| it.arg("--reuse-port").arg(format!("--listen={address}")));
        let mut old = start();
        let failures = under_traffic(address, || {
            let new = start();
            old.stop();
            new
        });
        // Without `tcp_migrate_req`, the kernel resets one that comes just as the port closes.
        assert!(
            failures.len() <= CLIENTS && !failures.contains(&ErrorKind::ConnectionRefused),
            "{failures:?}"
        );
    }
}

fn a_socket_of_systemd_loses_no_request(io: Io) {
    for workers in [1, 5] {
        let port = TcpListener::bind("127.0.0.1:0").unwrap();
        let start = || {
            let home = site(io, workers);
            let setup = "exec 3<&0 0</dev/null && export LISTEN_FDS=1 LISTEN_PID=$$";
            let mut command = home.in_shell(setup, &home.verb("run"));
            let socket = OwnedFd::from(port.try_clone().unwrap());
            Server::attach(Process::spawn_reading(&mut command, socket.into()), home)
        };
        let mut old = start();
        assert_eq!(old.address, port.local_addr().unwrap());
        let failures = under_traffic(old.address, || {
            old.stop();
            start()
        });
        assert_eq!(failures, []);
    }
}
