//! Dials on the thread of the service, which waits, but no longer than a stop allows.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use lapps_proto::Target;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::patience::Patience;
use crate::io::dial::{begin_connecting, not_looked_up, turns};

const ABANDONED_LOOKUPS_MAX: usize = 8;

#[derive(Default)]
pub struct Dialer {
    /// The system's resolver cannot be interrupted, so each lookup has a thread, which may outlast our wait.
    abandoned_lookups: Vec<JoinHandle<()>>,
}

impl Dialer {
    pub fn dial(
        &mut self,
        target: &Target,
        patience: &mut Patience,
        deadline: Instant,
    ) -> io::Result<OwnedFd> {
        let addresses = match target.host.parse::<IpAddr>() {
            Ok(ip) => vec![(ip, target.port).into()],
            Err(_) => self.look_up(target, patience, deadline).map_err(not_looked_up)?,
        };
        let mut outcome = Err(ErrorKind::NotFound.into());
        for (address, deadline) in turns(addresses, deadline) {
            outcome = connect(address, patience, deadline);
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    fn look_up(
        &mut self,
        target: &Target,
        patience: &mut Patience,
        deadline: Instant,
    ) -> io::Result<Vec<SocketAddr>> {
        self.abandoned_lookups.retain(|lookup| !lookup.is_finished());
        if self.abandoned_lookups.len() >= ABANDONED_LOOKUPS_MAX {
            return Err(io::Error::other(format!("{ABANDONED_LOOKUPS_MAX} earlier lookups still hang")));
        }
        let ((sender, answer), name) = (mpsc::channel(), (target.host.clone(), target.port));
        let lookup = thread::Builder::new()
            .name("lookup".into())
            .spawn(move || drop(sender.send(name.to_socket_addrs().map(Iterator::collect))))?;
        loop {
            match patience.slice(Some(deadline)).map(|slice| answer.recv_timeout(slice)) {
                Ok(Ok(addresses)) => return addresses,
                Ok(Err(_)) => {}
                Err(error) => {
                    self.abandoned_lookups.push(lookup);
                    return Err(error);
                }
            }
        }
    }
}

fn connect(address: SocketAddr, patience: &mut Patience, deadline: Instant) -> io::Result<OwnedFd> {
    let socket = begin_connecting(address)?;
    loop {
        let slice = patience.slice(Some(deadline))?.try_into().unwrap_or_default();
        match poll(&mut [PollFd::new(&socket, PollFlags::OUT)], Some(&slice)) {
            Ok(0) | Err(Errno::INTR) => {}
            Ok(_) => return socket.take_error()?.map_or(Ok(socket.into()), Err),
            Err(error) => return Err(error.into()),
        }
    }
}
