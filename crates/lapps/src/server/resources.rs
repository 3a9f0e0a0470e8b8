//! What the server must get from the system before it starts a service: a reactor, its identity and its ports.

use std::io::{self, ErrorKind};
use std::net::{Ipv6Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use lapps_net::Backend;
use listenfd::ListenFd;
use socket2::{Domain, Socket, Type};

use crate::certificate::Certificate;
use crate::config::{self, Binding, Io};
use crate::diagnostic::Diagnostic;

/// The kernel lowers it to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;

pub struct Resources {
    pub backend: Backend,
    /// Why `auto` did not choose io_uring.
    pub uring_refusal: Option<io::Error>,
    pub tls: Option<Arc<Certificate>>,
    pub ports: Vec<Port>,
    /// The ports are systemd's, and stay open for the next process.
    pub are_inherited: bool,
    /// They listen already, so that no other port can share their addresses.
    pub admin: Vec<TcpListener>,
}

/// Bound from the start, but refusing connections until [`Port::listen`].
pub struct Port {
    pub socket: Socket,
    pub address: SocketAddr,
    /// It is the IPv6 half of `localhost`, whose clients count as 127.0.0.1. An ACL may name only that.
    pub is_twin: bool,
}

impl Resources {
    pub fn acquire(
        settings: &config::Server,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Self, Box<Diagnostic>> {
        let (backend, uring_refusal) = choose_backend(settings.io)?;
        let tls = Certificate::load(settings)?;
        let (mut ports, is_shared) = (inherit_ports()?, settings.operating.reuses_port);
        let admin =
            settings.operating.admin.map(|it| open_admin_port(it, is_shared, warnings)).transpose()?;
        let are_inherited = !ports.is_empty();
        for &Binding { address, is_localhost } in settings.listen.iter().filter(|_| !are_inherited) {
            let same_port = || {
                let all = settings.listen.iter().map(|other| other.address);
                all.filter(|other| address.port() != 0 && other.port() == address.port())
            };
            // `[::]` takes IPv4 too, unless IPv4 has a socket of its own on that port.
            let only_v6 = same_port().any(|other| other.is_ipv4());
            let port =
                Port::bind(address, only_v6, is_shared).map_err(|error| cannot_listen(address, &error))?;
            let has_ipv6 =
                same_port().any(|it| it.ip() == Ipv6Addr::LOCALHOST || it.ip() == Ipv6Addr::UNSPECIFIED);
            let twin = (is_localhost && !has_ipv6).then(|| port.bind_ipv6_loopback(warnings)).flatten();
            ports.extend([port].into_iter().chain(twin));
        }
        Ok(Self { backend, uring_refusal, tls, ports, are_inherited, admin: admin.unwrap_or_default() })
    }
}

/// Socket activation, as in sd_listen_fds(3). Reading its variables removes them, so no other thread may exist yet.
fn inherit_ports() -> Result<Vec<Port>, Box<Diagnostic>> {
    let mut given = ListenFd::from_env();
    let count = given.len();
    let mut take = |index| {
        let socket = Socket::from(given.take_tcp_listener(index)?.ok_or(ErrorKind::NotFound)?);
        socket.set_nonblocking(true)?;
        socket.set_tcp_nodelay(true)?;
        let address = socket.local_addr()?.as_socket().ok_or(ErrorKind::InvalidInput)?;
        Ok(Port { socket, address, is_twin: false })
    };
    (0..count).map(&mut take).collect::<io::Result<_>>().map_err(|error| {
        Diagnostic::error(format!("cannot use a socket of LISTEN_FDS: {error}"))
            .help("give the socket unit only TCP ports in `ListenStream`, and `Accept=no`")
            .into()
    })
}

fn open_admin_port(
    binding: Binding,
    is_shared: bool,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<TcpListener>, Box<Diagnostic>> {
    let opened = Port::bind(binding.address, false, is_shared).and_then(|port| {
        let twin = binding.is_localhost.then(|| port.bind_ipv6_loopback(warnings)).flatten();
        let listen = |port: Port| port.socket.listen(BACKLOG).map(|()| port.socket.into());
        [port].into_iter().chain(twin).map(listen).collect()
    });
    opened.map_err(|error| {
        Diagnostic::error(format!("cannot open the admin port on {}: {error}", binding.address))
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
    fn bind(address: SocketAddr, only_v6: bool, is_shared: bool) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
        if address.is_ipv6() {
            socket.set_only_v6(only_v6)?;
        }
        socket.set_reuse_address(true)?;
        socket.set_reuse_port(is_shared)?;
        // Accepted sockets inherit it. Writes are batched here, so the kernel has nothing to wait for.
        socket.set_tcp_nodelay(true)?;
        socket.bind(&address.into())?;
        let address = socket.local_addr()?.as_socket().unwrap_or(address);
        Ok(Self { socket, address, is_twin: false })
    }

    /// The other half of `localhost`, which many containers lack.
    fn bind_ipv6_loopback(&self, warnings: &mut Vec<Diagnostic>) -> Option<Self> {
        let address = SocketAddr::from((Ipv6Addr::LOCALHOST, self.address.port()));
        let warn = |error: &io::Error| {
            if !matches!(error.raw_os_error(), Some(libc::EADDRNOTAVAIL | libc::EAFNOSUPPORT)) {
                let message =
                    format!("cannot listen on {address}, where some clients look for localhost: {error}");
                warnings.push(Diagnostic::warning(message).help("free that port, or choose another"));
            }
        };
        Self::bind(address, true, self.socket.reuse_port().unwrap_or(false))
            .inspect_err(warn)
            .ok()
            .map(|port| Self { is_twin: true, ..port })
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
