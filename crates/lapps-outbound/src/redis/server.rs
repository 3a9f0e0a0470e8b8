//! One Redis server as a process sees it: where it is, and the connections to it.

use std::sync::Arc;
use std::time::Duration;

use lapps_doc::Value;
use redis::{ConnectionAddr, IntoConnectionInfo};
use tokio::time::{Instant, timeout_at};

use super::commands::pack;
use super::connection::{Connection, Reply};
use crate::pool::{self, Lease, Place, Pool};
use crate::registry::Registry;
use crate::stream::Address;
use crate::{side, tls, values};

const REPLY_BYTES_MAX: usize = 64 << 20;
const BLOCKED_MAX: usize = 1024;

pub struct Redis {
    address: Address,
    is_secure: bool,
    /// What a new connection says first.
    greeting: Vec<Vec<u8>>,
    pub(super) timeout: Duration,
    pub(super) reply_bytes_max: usize,
    pub(super) prompt: Arc<Pool<Connection>>,
    /// Apart, so that blocked commands cannot hold up the one that would release them.
    blocking: Arc<Pool<Connection>>,
}

impl Redis {
    /// The options are those of `app.redis`. It connects at the first call.
    pub fn open(url: &[u8], options: &Value) -> Result<Arc<Self>, String> {
        static OPEN: Registry<(Vec<u8>, Value), Redis> = Registry::new();
        OPEN.share((url.to_vec(), options.clone()), || Self::new(url, options))
    }

    fn new(url: &[u8], options: &Value) -> Result<Self, String> {
        // Part of a password must not pass for the port, and the parser's own words might quote it.
        let is_escaped =
            |url: &&str| !url.contains('#') && !url.split('?').skip(1).any(|it| it.contains('@'));
        let info = str::from_utf8(url).ok().filter(is_escaped);
        let info = info.and_then(|url| url.into_connection_info().ok());
        let info = info
            .ok_or("the URL must be like redis://user:password@host:6379/0, with %XX for any / ? # or @")?;
        let (address, is_secure) = match info.addr().clone() {
            ConnectionAddr::Tcp(host, port) => (Address::Tcp(host, port), false),
            ConnectionAddr::TcpTls { host, port, .. } => (Address::Tcp(host, port), true),
            ConnectionAddr::Unix(path) => (Address::Unix(path), false),
            _ => return Err("the URL names no host".into()),
        };
        let (login, mut greeting) = (info.redis_settings(), Vec::new());
        // A user without a password must log in too, or it would have the rights of `default`.
        if login.username().is_some() || login.password().is_some() {
            let password = login.password().unwrap_or_default();
            greeting
                .push(pack(&Vec::from_iter(["AUTH"].into_iter().chain(login.username()).chain([password]))));
        }
        if login.db() != 0 {
            greeting.push(pack(&["SELECT", &login.db().to_string()]));
        }
        Ok(Self {
            address,
            is_secure,
            greeting,
            timeout: values::timeout(options),
            reply_bytes_max: values::count(options, "max_result", REPLY_BYTES_MAX),
            prompt: Pool::new(pool::size(options)),
            blocking: Pool::new(BLOCKED_MAX),
        })
    }

    /// It has a connection to itself, and the server may hold it for `patience`.
    pub(super) async fn call_blocking(self: &Arc<Self>, command: &[u8], patience: Duration) -> Reply {
        let (deadline, late) = (Instant::now() + self.timeout, |_| values::late(self.timeout));
        let place = self.blocking.enter(deadline).await.map_err(|refusal| refusal.to_string())?;
        let mut lease = timeout_at(deadline, self.lease(place)).await.map_err(late)??;
        timeout_at(deadline + patience, exchange(&mut lease, command, self.reply_bytes_max))
            .await
            .map_err(late)?
    }

    pub(super) async fn lease(
        self: &Arc<Self>,
        place: Place<Connection>,
    ) -> Result<Lease<Connection>, String> {
        let connection = match place.take_idle() {
            Some((connection, _)) => connection,
            None => (side::run(self.clone().connect()).await.unwrap_or(Err("it has failed".into())))
                .map_err(|reason| format!("cannot connect to {}: {reason}", self.address))?,
        };
        Ok(place.lease(connection))
    }

    async fn connect(self: Arc<Self>) -> Result<Connection, String> {
        let mut stream = self.address.dial().await.map_err(|error| error.to_string())?;
        if self.is_secure {
            stream = self.address.secure(stream, tls::system()).await.map_err(|error| error.to_string())?.0;
        }
        let mut connection = Connection::new(stream);
        for command in &self.greeting {
            // A server that does not know AUTH quotes its arguments.
            let without_arguments = |reason: String| reason.split(", with args").take(1).collect::<String>();
            exchange(&mut connection, command, REPLY_BYTES_MAX).await.map_err(without_arguments)?;
        }
        Ok(connection)
    }
}

async fn exchange(connection: &mut Connection, command: &[u8], bytes_max: usize) -> Reply {
    connection.send(command, 1).await?;
    connection.receive(bytes_max).await?
}
