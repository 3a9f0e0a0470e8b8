//! Why a run has no result.

use std::io;
use std::time::Duration;

use lapps_net::tls::IdentityError;
use lapps_net::{Backend, Cause};

use crate::payload::Mismatch;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Options(&'static str),
    #[error("cannot find the host {host}: {source}")]
    Resolve { host: String, source: io::Error },
    #[error("{}: {}\n  help: --ca takes a PEM file of certificates", .0.file.display(), .0.problem)]
    Authorities(IdentityError),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
    #[error(
        "{connections} connections need {needed} open files, and this process may have {allowed}\n  \
         help: use fewer connections, or raise the hard limit (ulimit -Hn)"
    )]
    OpenFiles { connections: u32, needed: u64, allowed: u64 },
    #[error("cannot use {backend}: {source}\n  help: --io chooses between io_uring and epoll")]
    Reactor { backend: Backend, source: io::Error },
    #[error(
        "cannot measure process {pid}: {source}\n  help: --pid takes the id of a running server on this machine"
    )]
    Process { pid: i32, source: io::Error },
    #[error("connection {connection} could not be opened: {cause}{}", opening_help(cause))]
    NotOpened { connection: u32, cause: Box<Cause> },
    #[error("connection {connection} ended after {received} {what}: {cause}")]
    Ended { connection: u32, received: u64, what: &'static str, cause: Box<Cause> },
    #[error("the publisher's connection failed: {cause}{}", opening_help(cause))]
    Publisher { cause: Box<Cause> },
    #[error("{what} {sequence} on connection {connection} is wrong: {mismatch}")]
    Wrong { connection: u32, what: &'static str, sequence: u64, mismatch: Mismatch },
    #[error("connection {connection} got a message while no {what} was due")]
    Unasked { connection: u32, what: &'static str },
    #[error(
        "{missing} of the subscribers got nothing that was published, for {timeout:?}\n  \
         help: --subscribe sends the server a message first, and --wrapped allows it to add to a payload"
    )]
    NotRelayed { missing: u64, timeout: Duration },
    #[error(
        "the server stalled: nothing came for {timeout:?}, and {missing} of the deliveries are missing\n  \
         help: if it is only slow, raise --timeout"
    )]
    Undelivered { missing: u64, timeout: Duration },
    #[error(
        "the run fell behind: a message arrived over {timeout:?} after it was due\n  \
         help: send fewer a second, or raise --timeout"
    )]
    Behind { timeout: Duration },
    #[error(
        "the server stalled: no echo came for {timeout:?}, and {waiting} of the connections still wait\n  \
         help: if it is only slow, raise --timeout"
    )]
    Stalled { waiting: u32, timeout: Duration },
    #[error(transparent)]
    System(#[from] io::Error),
}

fn opening_help(cause: &Cause) -> &'static str {
    match cause {
        Cause::Tls(rustls::Error::InvalidCertificate(_)) => {
            "\n  help: name the certificate's issuer with --ca FILE, or skip the check with --insecure"
        }
        Cause::Socket(error) if error.kind() == io::ErrorKind::AddrNotAvailable => {
            "\n  help: the local ports may be used up; --sources adds more"
        }
        Cause::Socket(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
            "\n  help: start the server, and check the port"
        }
        Cause::TimedOut => {
            "\n  help: check the server's limits on connections and open files, or raise --timeout"
        }
        _ => "",
    }
}
