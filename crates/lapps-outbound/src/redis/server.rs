//! One Redis server as a process sees it: where it is, and the connections to it.

use std::io;
use std::sync::Arc;

use lapps_redis::{Endpoint, Target};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::client::TlsStream;

use super::connection::Connection;
use crate::poller::Socket;
use crate::pool::{Lease, Place, Pool};
use crate::side;
use crate::stream::Stream;

const BLOCKED_MAX: usize = 1024;

pub struct Server {
    pub endpoint: Endpoint,
    target: Arc<Target>,
    pub prompt: Arc<Pool<Connection>>,
    /// Apart, so that blocked commands cannot hold up the one that would release them.
    pub blocking: Arc<Pool<Connection>>,
}

impl Server {
    pub fn new(target: Arc<Target>, endpoint: Endpoint, pool_size: usize) -> Arc<Self> {
        Arc::new(Self { endpoint, target, prompt: Pool::new(pool_size), blocking: Pool::new(BLOCKED_MAX) })
    }

    pub async fn lease(self: &Arc<Self>, place: Place<Connection>) -> Result<Lease<Connection>, String> {
        let connection = match place.take_idle() {
            Some((connection, _)) => connection,
            None => (side::run(self.clone().connect()).await.unwrap_or(Err("it has failed".into())))
                .map_err(|reason| format!("cannot connect to {}: {reason}", self.endpoint))?,
        };
        Ok(place.lease(connection))
    }

    async fn connect(self: Arc<Self>) -> Result<Connection, String> {
        let connection = lapps_redis::Connection::<Stream>::open(&self.target, &self.endpoint).await?;
        Ok(Connection::new(connection.into_parts().0))
    }
}

impl lapps_redis::Stream for Stream {
    fn of_tcp(stream: TcpStream) -> io::Result<Self> {
        Ok(Box::new(Socket::new(stream.into_std()?)))
    }

    fn of_unix(stream: UnixStream) -> io::Result<Self> {
        Ok(Box::new(Socket::new(stream.into_std()?)))
    }

    fn of_tls(stream: TlsStream<Self>) -> Self {
        Box::new(stream)
    }
}
