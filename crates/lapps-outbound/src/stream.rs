//! A connection to a database: TCP, a Unix socket, or TLS over either.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use futures_util::FutureExt;
use rustls::ClientConfig;
use rustls::pki_types::{CertificateDer, ServerName};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream, lookup_host};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::poller::Socket;

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {
    fn socket(&self) -> &Socket;
}

impl Duplex for Socket {
    fn socket(&self) -> &Socket {
        self
    }
}

impl Duplex for TlsStream<Stream> {
    fn socket(&self) -> &Socket {
        self.get_ref().0.socket()
    }
}

pub type Stream = Box<dyn Duplex>;

/// How TCP finds out that its peer has vanished.
pub struct Liveness {
    pub keepalive: Option<TcpKeepalive>,
    /// For bytes that are not acknowledged. Or the system's.
    pub user_timeout: Option<Duration>,
}

/// With this, it shows within a minute.
pub const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(15)).with_interval(Duration::from_secs(5));

impl Liveness {
    pub fn apply(&self, socket: SockRef) -> io::Result<()> {
        self.keepalive.as_ref().map_or(Ok(()), |it| socket.set_tcp_keepalive(it))?;
        self.user_timeout.map_or(Ok(()), |it| socket.set_tcp_user_timeout(Some(it)))
    }
}

#[derive(Clone)]
pub enum Address {
    Tcp(String, u16),
    Unix(PathBuf),
}

impl Address {
    pub async fn dial(&self, liveness: &Liveness) -> io::Result<Stream> {
        match self {
            Self::Unix(path) => Ok(Box::new(Socket::new(UnixStream::connect(path).await?.into_std()?))),
            Self::Tcp(host, port) => {
                let stream = TcpStream::connect((host.as_str(), *port)).await?;
                liveness.apply(SockRef::from(&stream))?;
                stream.set_nodelay(true)?;
                Ok(Box::new(Socket::new(stream.into_std()?)))
            }
        }
    }

    /// Gives one for each IP address of a host name.
    pub async fn resolve(&self) -> io::Result<Vec<Self>> {
        let Self::Tcp(host, port) = self else { return Ok(vec![self.clone()]) };
        let found = lookup_host((host.as_str(), *port)).await?.map(|address| match address {
            SocketAddr::V6(it) if it.scope_id() != 0 => format!("{}%{}", it.ip(), it.scope_id()),
            _ => address.ip().to_string(),
        });
        Ok(found.map(|ip| Self::Tcp(ip, *port)).collect())
    }

    /// Gives the server's certificate too.
    pub async fn secure(
        &self,
        stream: Stream,
        trust: Arc<ClientConfig>,
    ) -> io::Result<(Stream, Option<CertificateDer<'static>>)> {
        let Self::Tcp(host, _) = self else { return Err(io::Error::other("TLS needs a host name")) };
        let name = ServerName::try_from(host.clone()).map_err(io::Error::other)?;
        let stream = TlsConnector::from(trust).connect(name, stream).await?;
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).cloned();
        Ok((Box::new(stream), certificate))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tcp(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp(host, port) => write!(f, "{host}:{port}"),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}

pub async fn send(stream: &mut Stream, bytes: &[u8]) -> io::Result<()> {
    stream.write_all(bytes).await?;
    stream.flush().await
}

/// An idle connection on which anything has come, its end included, is of no more use.
pub fn is_quiet(stream: &mut Stream) -> bool {
    // A read finds what TLS holds, but asks the kernel only after an event.
    stream.read_u8().now_or_never().is_none() && stream.socket().is_quiet()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_end_shows_before_the_poller_has_seen_it() {
        crate::poller::Poller::new().unwrap().make_current();
        let (ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
        ours.set_nonblocking(true).unwrap();
        let mut stream: Stream = Box::new(Socket::new(ours));
        assert!(is_quiet(&mut stream));
        drop(theirs);
        assert!(!is_quiet(&mut stream));
    }
}
