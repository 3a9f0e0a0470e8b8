//! What the tests share: temporary installations, running servers, and clients.

mod brokers;
mod client;
pub mod deflate;
mod documents;
mod frame;
mod http;
mod installation;
pub mod lar;
pub mod peer;
mod pki;
mod postgres;
mod process;
mod project;
mod redis;
mod resolver;
mod rpc;
mod server;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

pub use brokers::*;
pub use client::Client;
pub use documents::cbor;
pub use frame::{BINARY, CLOSE, CONTINUATION, Frame, PING, PONG, TEXT};
pub use http::{Response, request, request_with};
pub use installation::{ECHO_EXAMPLE, Installation, LAPPS, PROBE};
pub use pki::{EC_KEY, Identity, openssl};
pub use postgres::Postgres;
pub use process::Process;
pub use project::{blocks, in_project, page};
pub use redis::Redis;
pub use resolver::with_resolver;
pub use rpc::Rpc;
pub use rustix::process::Signal;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
pub use serde_json::{Value, json};
pub use server::Server;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// How long anything that should happen may take. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Makes the tests `NAME::uring` and `NAME::epoll` of each `fn NAME(io: Io)`.
/// A function that is left off the list is dead code, which the linter refuses.
macro_rules! on_both_reactors {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn uring() {
                super::$name(crate::support::Io::Uring);
            }

            #[test]
            fn epoll() {
                super::$name(crate::support::Io::Epoll);
            }
        }
    )+};
}

#[derive(Debug, Clone, Copy)]
pub enum Io {
    Uring,
    Epoll,
}

impl Io {
    /// The value of `--io`.
    pub fn name(self) -> &'static str {
        match self {
            Io::Uring => "uring",
            Io::Epoll => "epoll",
        }
    }

    /// What the server says when it has chosen this reactor.
    pub fn announcement(self) -> &'static str {
        match self {
            Io::Uring => "using io_uring",
            Io::Epoll => "using epoll",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Transport {
    Plain,
    Tls,
}

pub const TRANSPORTS: [Transport; 2] = [Transport::Plain, Transport::Tls];

#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    wait_within(PATIENCE, what, condition);
}

#[track_caller]
pub fn wait_within(patience: Duration, what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + patience;
    while !condition() {
        assert!(Instant::now() < deadline, "waited {patience:?} for {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

/// Names the row of a table that is being tried. The harness shows it only if the test fails.
pub fn case(name: impl std::fmt::Debug) {
    println!("case: {name:?}");
}

/// The soft limit on the tests' own open files is often 1,024.
pub fn allow_many_sockets() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
}

pub fn without_proxy(command: &mut Command) -> &mut Command {
    for name in ["http_proxy", "https_proxy", "all_proxy"] {
        command.env_remove(name).env_remove(name.to_uppercase());
    }
    command
}

/// Bytes with no period, so that a misplaced or repeated block shows.
pub fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
    bytes
}

/// The first of `count` free ports in a row, on a random loopback address that no other test will take.
pub fn private_address(count: u16) -> SocketAddr {
    let ip = Ipv4Addr::new(127, fastrand::u8(100..200), fastrand::u8(..), fastrand::u8(1..255));
    let is_free = |port| TcpListener::bind((ip, port)).is_ok();
    let first = (20_000..30_000).find(|&first| (first..first + count).all(is_free));
    (ip, first.expect("free ports")).into()
}
