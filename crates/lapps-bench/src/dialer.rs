//! Makes the sockets, and starts their handshakes.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use lapps_net::tls::{ClientConfig, ServerName, Session};
use lapps_net::{Cause, Connections, Id, Rules};
use lapps_proto::{Role, Target};
use nix::sys::socket::{setsockopt, sockopt::IpBindAddressNoPort};
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{Domain, Socket, Type};

use crate::error::Error;
use crate::groups::Groups;
use crate::options::Common;
use crate::tls;

/// Linux has 28,232 ports for an address, and searches long for a free one once half of them are taken.
const CONNECTIONS_PER_SOURCE: u32 = 10_000;

/// The standard streams and what is read from /proc, with room to spare.
const OTHER_FILES: u64 = 16;
/// A reactor and its waker.
const FILES_PER_THREAD: u64 = 2;

/// An echo that is a little too long is reported as that. One far too long is refused before it is stored.
const SURPLUS_BYTES_MAX: usize = 64 * 1024;

/// The figures are known by then, so a server that does not answer a close is not waited for.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Dialer {
    target: Target,
    address: SocketAddr,
    /// With `None` the kernel chooses the address.
    sources: Option<u32>,
    tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
    rules: Arc<Rules>,
    groups: Groups,
}

impl Dialer {
    pub fn new(options: &Common, target: &Target) -> Result<Self, Error> {
        let target = target.clone();
        let tls = if target.is_tls {
            let name = ServerName::try_from(target.host.clone())
                .map_err(|_| Error::Options("the URL's host is not a name that TLS allows"))?;
            Some((tls::client_config(options)?, name))
        } else {
            None
        };
        let address = resolve(&target)?;
        let sources = match (options.sources, address.is_ipv4() && address.ip().is_loopback()) {
            (Some(sources), true) => Some(sources.into()),
            (Some(_), false) => return Err(Error::Options("--sources needs a server in 127.0.0.0/8")),
            (None, true) => Some(options.connections.div_ceil(CONNECTIONS_PER_SOURCE)).filter(|it| *it > 1),
            (None, false) => None,
        };
        make_room_for_files(options)?;
        let rules = Arc::new(Rules {
            role: Role::Client,
            max_message: options.size + SURPLUS_BYTES_MAX,
            max_buffered: usize::MAX,
            fragment_bytes: None,
            deflate: None,
            handshake_timeout: options.timeout,
            close_timeout: CLOSE_TIMEOUT,
            ping_interval: None,
            idle_timeout: None,
        });
        Ok(Self { target, address, sources, tls, rules, groups: options.groups() })
    }

    pub fn is_tls(&self) -> bool {
        self.tls.is_some()
    }

    pub fn dial<T>(&self, connections: &mut Connections<T>, connection: u32, data: T) -> Result<Id, Error> {
        let not_opened = |error| Error::NotOpened { connection, cause: Box::new(Cause::Socket(error)) };
        let socket = self.connecting_socket(connection).map_err(not_opened)?;
        let session = self.tls.clone().map(|(config, name)| Session::client(config, name)).transpose()?;
        let in_group = (self.groups.size > 1).then(|| {
            let resource =
                self.target.resource.replace(":group", &self.groups.writer_of(connection).to_string());
            Target { resource, ..self.target.clone() }
        });
        let request = (in_group.as_ref().unwrap_or(&self.target), &[][..]);
        connections.connect(socket.into(), session, request, self.rules.clone(), data).map_err(not_opened)
    }

    fn connecting_socket(&self, connection: u32) -> io::Result<Socket> {
        let socket = Socket::new(Domain::for_address(self.address), Type::STREAM.nonblocking(), None)?;
        socket.set_tcp_nodelay(true)?;
        // Ending with a reset leaves no port in TIME_WAIT to slow down the next run.
        socket.set_linger(Some(Duration::ZERO))?;
        if let Some(sources) = self.sources {
            // Leaves the port to `connect`, which may pick one that is in use towards another server.
            setsockopt(&socket, IpBindAddressNoPort, &true)?;
            let source = Ipv4Addr::from_bits(Ipv4Addr::LOCALHOST.to_bits() + connection % sources);
            socket.bind(&SocketAddr::from((source, 0)).into())?;
        }
        match socket.connect(&self.address.into()) {
            Err(error) if Errno::from_io_error(&error) != Some(Errno::INPROGRESS) => Err(error),
            _ => Ok(socket),
        }
    }
}

/// A name stands for its first address, IPv4 if it has one.
fn resolve(target: &Target) -> Result<SocketAddr, Error> {
    (target.host.as_str(), target.port)
        .to_socket_addrs()
        .and_then(|found| found.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::NotFound.into()))
        .map_err(|source| Error::Resolve { host: target.host.clone(), source })
}

fn make_room_for_files(options: &Common) -> Result<(), Error> {
    let (connections, hard_limit) = (options.connections, getrlimit(Resource::Nofile).maximum);
    let needed = u64::from(connections) + u64::from(options.threads) * FILES_PER_THREAD + OTHER_FILES;
    if let Some(allowed) = hard_limit.filter(|allowed| *allowed < needed) {
        return Err(Error::OpenFiles { connections, needed, allowed });
    }
    setrlimit(Resource::Nofile, Rlimit { current: hard_limit, maximum: hard_limit })
        .map_err(io::Error::from)?;
    Ok(())
}
