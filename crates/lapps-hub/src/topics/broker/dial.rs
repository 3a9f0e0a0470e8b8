//! The stream to the broker: TCP, TLS or a Unix socket. The library's own would not verify through [`Trust`].

use std::io;
use std::net::SocketAddr;

use futures_util::future::select_ok;
use lapps_tls::Trust;
use redis::ConnectionAddr;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream, lookup_host};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub async fn dial(address: &ConnectionAddr) -> io::Result<Box<dyn Stream>> {
    match address {
        ConnectionAddr::Tcp(host, port) => race(host, *port, None).await,
        ConnectionAddr::TcpTls { host, port, .. } => {
            let config = Trust::system().into_config(None, true).map_err(io::Error::other)?;
            race(host, *port, Some(config.into())).await
        }
        ConnectionAddr::Unix(path) => Ok(Box::new(UnixStream::connect(path).await?)),
        _ => Err(io::Error::other("the URL names no host")),
    }
}

/// Tries all the addresses of the host at once, so that a silent one does not use up the timeout.
async fn race(host: &str, port: u16, tls: Option<TlsConnector>) -> io::Result<Box<dyn Stream>> {
    let addresses = lookup_host((host, port)).await?;
    let attempts = Vec::from_iter(addresses.map(|address| Box::pin(connect(host, address, tls.as_ref()))));
    if attempts.is_empty() {
        return Err(io::Error::other(format!("No address found for host {host}")));
    }
    Ok(select_ok(attempts).await?.0)
}

async fn connect(host: &str, address: SocketAddr, tls: Option<&TlsConnector>) -> io::Result<Box<dyn Stream>> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    let Some(tls) = tls else { return Ok(Box::new(stream)) };
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    Ok(Box::new(tls.connect(name, stream).await?))
}
