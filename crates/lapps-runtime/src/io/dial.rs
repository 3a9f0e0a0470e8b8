//! From a host and a port to a connected socket, for `cws` and `app.connect` alike.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::time::Instant;

use lapps_net::Rules;
use lapps_proto::{Role, Target};
use rustix::io::Errno;
use socket2::{Domain, Socket, Type};

use crate::process::Process;

const MESSAGE_BYTES_MAX: usize = 16 << 20;

/// The sends of `cws` wait long before this. It bounds what cannot wait, such as pongs.
const OUTPUT_BYTES_MAX: usize = 64 << 20;

pub fn client_rules(process: &Process) -> Rules {
    Rules {
        role: Role::Client,
        max_message: MESSAGE_BYTES_MAX,
        max_buffered: OUTPUT_BYTES_MAX,
        ..Rules::clone(&process.handshake_rules)
    }
}

/// For the side thread.
pub async fn dial_aside(target: &Target, deadline: Instant) -> io::Result<(OwnedFd, SocketAddr)> {
    let lookup = within(deadline, tokio::net::lookup_host((&*target.host, target.port)));
    let addresses = lookup.await.map_err(not_looked_up)?.collect();
    let mut outcome = Err(ErrorKind::NotFound.into());
    for (address, deadline) in turns(addresses, deadline) {
        let connecting = async {
            let stream = tokio::net::TcpStream::from_std(begin_connecting(address)?.into())?;
            stream.writable().await?;
            stream.take_error()?.map_or(Ok(()), Err)?;
            Ok((stream.into_std()?.into(), address))
        };
        outcome = within(deadline, connecting).await;
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

async fn within<T>(deadline: Instant, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    tokio::time::timeout_at(deadline.into(), work).await?
}

pub fn not_looked_up(error: io::Error) -> io::Error {
    io::Error::other(format!("looking up the name: {error}"))
}

/// Each address with a deadline of its own, as one that never answers must leave time for the others.
pub fn turns(addresses: Vec<SocketAddr>, deadline: Instant) -> impl Iterator<Item = (SocketAddr, Instant)> {
    (1..=addresses.len() as u32).rev().zip(addresses).map(move |(untried, address)| {
        let now = Instant::now();
        (address, now + deadline.saturating_duration_since(now) / untried)
    })
}

pub fn begin_connecting(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    socket.set_tcp_nodelay(true)?;
    match socket.connect(&address.into()) {
        Err(error) if Errno::from_io_error(&error) != Some(Errno::INPROGRESS) => Err(error),
        _ => Ok(socket),
    }
}
