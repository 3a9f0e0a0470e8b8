//! The stream to one server: TCP, TLS or a Unix socket.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures_util::future::select_ok;
use lapps_tls::distrust_in_words;
use rustls::pki_types::ServerName;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream, lookup_host};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::endpoint::Endpoint;
use crate::target::Target;

/// With these, a peer that has vanished shows within a minute.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(15);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(5);

/// Lets each user of this crate keep its sockets on a reactor of its own.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + Sized {
    fn of_tcp(stream: TcpStream) -> io::Result<Self>;

    fn of_unix(stream: UnixStream) -> io::Result<Self>;

    fn of_tls(stream: TlsStream<Self>) -> Self;
}

pub trait Duplex: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Duplex for T {}

/// One that stays with Tokio.
pub type AnyStream = Box<dyn Duplex>;

impl Stream for AnyStream {
    fn of_tcp(stream: TcpStream) -> io::Result<Self> {
        Ok(Box::new(stream))
    }

    fn of_unix(stream: UnixStream) -> io::Result<Self> {
        Ok(Box::new(stream))
    }

    fn of_tls(stream: TlsStream<Self>) -> Self {
        Box::new(stream)
    }
}

pub async fn dial<S: Stream>(target: &Target, endpoint: &Endpoint) -> Result<S, String> {
    let (host, port) = match endpoint {
        Endpoint::Unix(path) => return UnixStream::connect(path).await.and_then(S::of_unix).map_err(explain),
        Endpoint::Tcp(host, port) => (host, *port),
    };
    let outcome = race(target, (host, port), host).await;
    // A hosted cluster may announce its nodes by address, and have a certificate for the name in the URL alone.
    let seed = target.seeds[0].host().filter(|seed| seed != host && host.parse::<IpAddr>().is_ok());
    match (outcome, seed) {
        (Err(error), Some(seed)) if distrust(&error).is_some() => {
            race(target, (host, port), seed).await.map_err(|_| explain(error))
        }
        (outcome, _) => outcome.map_err(explain),
    }
}

/// Tries all the addresses of the host at once, so that a silent one does not use up the timeout.
async fn race<S: Stream>(target: &Target, place: (&str, u16), name: &str) -> io::Result<S> {
    let attempts = Vec::from_iter(lookup_host(place).await?.map(|address| Box::pin(connect(address))));
    if attempts.is_empty() {
        return Err(io::Error::other("the host has no address"));
    }
    let stream = S::of_tcp(select_ok(attempts).await?.0)?;
    let Some(config) = target.tls.clone() else { return Ok(stream) };
    let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
    Ok(S::of_tls(TlsConnector::from(config).connect(name, stream).await?))
}

async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    let keepalive = TcpKeepalive::new().with_time(KEEPALIVE_IDLE).with_interval(KEEPALIVE_INTERVAL);
    SockRef::from(&stream).set_tcp_keepalive(&keepalive)?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

fn distrust(error: &io::Error) -> Option<String> {
    let error @ rustls::Error::InvalidCertificate(_) = error.get_ref()?.downcast_ref()? else { return None };
    Some(distrust_in_words(error).map_or_else(|| error.to_string(), String::from))
}

fn explain(error: io::Error) -> String {
    match distrust(&error) {
        Some(words) => format!(
            "{words}; add ?sslrootcert=FILE with that certificate or its authority, \
             ?sslmode=verify-ca to accept any name in it, or ?sslmode=no-verify to encrypt without verifying"
        ),
        None => error.to_string(),
    }
}
