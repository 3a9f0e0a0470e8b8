//! What the server must get from the system before it starts a service: a reactor, its identity and its ports.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use lapps_net::Backend;
use socket2::{Domain, Socket, Type};

use crate::certificate::Certificate;
use crate::config::{self, Io};
use crate::diagnostic::Diagnostic;

/// The kernel lowers it to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;

pub struct Resources {
    pub backend: Backend,
    /// Why `auto` did not choose io_uring.
    pub uring_refusal: Option<io::Error>,
    pub tls: Option<Arc<Certificate>>,
    pub ports: Vec<Port>,
    /// It listens already, so that no other port can share its address.
    pub admin: Option<TcpListener>,
}

/// Bound from the start, but refusing connections until [`Port::listen`].
pub struct Port {
    pub socket: Socket,
    pub address: SocketAddr,
}

impl Resources {
    pub fn acquire(settings: &config::Server) -> Result<Self, Box<Diagnostic>> {
        let (backend, uring_refusal) = choose_backend(settings.io)?;
        let tls = Certificate::load(settings)?;
        let admin = settings.operating.admin.map(open_admin_port).transpose()?;
        let bind = |&address: &SocketAddr| {
            // `[::]` takes IPv4 too, unless IPv4 has a socket of its own on that port.
            let has_twin = |other: &SocketAddr| other.is_ipv4() && other.port() == address.port();
            let only_v6 = address.port() != 0 && settings.listen.iter().any(has_twin);
            Port::bind(address, only_v6).map_err(|error| cannot_listen(address, &error))
        };
        let ports = settings.listen.iter().map(bind).collect::<Result<_, _>>()?;
        Ok(Self { backend, uring_refusal, tls, ports, admin })
    }
}

fn open_admin_port(address: SocketAddr) -> Result<TcpListener, Box<Diagnostic>> {
    let opened =
        Port::bind(address, false).and_then(|port| port.socket.listen(BACKLOG).map(|()| port.socket));
    opened.map(TcpListener::from).map_err(|error| {
        Diagnostic::error(format!("cannot open the admin port on {address}: {error}"))
            .help("give `--admin` a free port on an address of this machine")
            .into()
    })
}

fn choose_backend(io: Io) -> Result<(Backend, Option<io::Error>), Box<Diagnostic>> {
    if io == Io::Epoll {
        return Ok((Backend::Epoll, None));
    }
    match Backend::Uring.probe() {
        Ok(()) => Ok((Backend::Uring, None)),
        Err(error) if io == Io::Auto => Ok((Backend::Epoll, Some(error))),
        Err(error) => Err(Diagnostic::error(format!("io_uring is not available: {error}"))
            .help("use `--io auto` or `--io epoll`; io_uring needs Linux 6.1, and containers refuse it by default")
            .into()),
    }
}

impl Port {
    fn bind(address: SocketAddr, only_v6: bool) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
        if address.is_ipv6() {
            socket.set_only_v6(only_v6)?;
        }
        socket.set_reuse_address(true)?;
        // Accepted sockets inherit it. Writes are batched here, so the kernel has nothing to wait for.
        socket.set_tcp_nodelay(true)?;
        socket.bind(&address.into())?;
        let address = socket.local_addr()?.as_socket().unwrap_or(address);
        Ok(Self { socket, address })
    }

    pub fn listen(&self) -> Result<(), Box<Diagnostic>> {
        self.socket.listen(BACKLOG).map_err(|error| cannot_listen(self.address, &error))
    }
}

fn cannot_listen(address: SocketAddr, error: &io::Error) -> Box<Diagnostic> {
    let help = match error.kind() {
        ErrorKind::AddrInUse => "stop the program that has this port, or choose another with `--listen`",
        ErrorKind::PermissionDenied => "a port below 1024 needs the capability CAP_NET_BIND_SERVICE",
        _ => "choose an address of this machine with `--listen`, or with `ip` in ws.json",
    };
    Diagnostic::error(format!("cannot listen on {address}: {error}")).help(help).into()
}
