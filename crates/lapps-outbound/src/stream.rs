//! A connection to a database: TCP, a Unix socket, or TLS over either.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use futures_util::FutureExt;
use rustls::ClientConfig;
use rustls::pki_types::{CertificateDer, ServerName};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::poller::Socket;

/// With these, a peer that has vanished shows within a minute.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(15);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(5);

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

pub enum Address {
    Tcp(String, u16),
    Unix(PathBuf),
}

impl Address {
    pub async fn dial(&self) -> io::Result<Stream> {
        match self {
            Self::Unix(path) => Ok(Box::new(Socket::new(UnixStream::connect(path).await?.into_std()?))),
            Self::Tcp(host, port) => {
                let stream = TcpStream::connect((host.as_str(), *port)).await?;
                let keepalive =
                    TcpKeepalive::new().with_time(KEEPALIVE_IDLE).with_interval(KEEPALIVE_INTERVAL);
                SockRef::from(&stream).set_tcp_keepalive(&keepalive)?;
                stream.set_nodelay(true)?;
                Ok(Box::new(Socket::new(stream.into_std()?)))
            }
        }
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
