//! The PostgreSQL client.
//!
//! It drives the protocol itself, over the codecs of `postgres-protocol`, for three things that `tokio-postgres` does
//! not offer: results as text, which every type has; the session's transaction status; and a limit on a message
//! before it is read.

mod connection;
mod decode;
mod encode;
mod error;
mod login;
mod rows;
mod settings;
mod statement;
mod target;
mod transaction;
mod types;
mod wire;

use std::sync::Arc;

use lapps_doc::Value;
use tokio::time::{Instant, timeout_at};

use self::connection::{Connection, Outcome};
pub use self::error::Error;
use self::error::{CANCELED, CANNOT_CONNECT, CONNECTION_FAILURE, INVALID_TRANSACTION_STATE};
use self::settings::Settings;
pub use self::statement::Statement;
pub use self::transaction::Transaction;
use crate::pool::{self, Lease, Pool};
use crate::registry::Registry;
use crate::values;

pub struct Database {
    settings: Arc<Settings>,
    pool: Arc<Pool<Connection>>,
}

impl Database {
    /// The options are those of `app.postgres`. It connects at the first statement.
    pub fn open(url: &[u8], options: &Value) -> Result<Arc<Self>, String> {
        static OPEN: Registry<(Vec<u8>, Value), Database> = Registry::new();
        OPEN.share((url.to_vec(), options.clone()), || {
            let settings = Settings::new(url, options)?;
            Ok(Self { settings: Arc::new(settings), pool: Pool::new(pool::size(options)) })
        })
    }

    pub async fn query(self: Arc<Self>, statement: Statement) -> Result<Value, Error> {
        let deadline = Instant::now() + self.settings.timeout;
        let (mut lease, outcome) = self.start(&statement, deadline).await?;
        if lease.is_in_transaction() || outcome.tag == "SET" {
            let message = "BEGIN and SET are undone at once, as statements share a pool; use db:transaction";
            return Err(Error::new(INVALID_TRANSACTION_STATE, message));
        }
        self.until(deadline, lease.answer(&statement, outcome)).await
    }

    /// Runs the first statement of a lease. An idle connection may turn out to be dead, and is then replaced, but only
    /// while nothing has run.
    async fn start(
        &self,
        statement: &Statement,
        deadline: Instant,
    ) -> Result<(Lease<Connection>, Outcome), Error> {
        let mut place = self.pool.enter(deadline).await?;
        loop {
            let (connection, was_idle) = match place.take_idle() {
                Some(connection) => (connection, true),
                None => (self.connect(deadline).await?, false),
            };
            let mut lease = place.lease(connection);
            match self.until(deadline, lease.prepare(statement, was_idle)).await {
                Err(_) if was_idle && lease.is_broken() => place = lease.discard(),
                prepared => {
                    let outcome = self.until(deadline, lease.execute(prepared?)).await?;
                    return Ok((lease, outcome));
                }
            }
        }
    }

    async fn connect(&self, deadline: Instant) -> Result<Connection, Error> {
        let target = &self.settings.target;
        let deadline = deadline.min(Instant::now() + values::seconds(target.connect_seconds));
        let opened = timeout_at(deadline, Connection::open(self.settings.clone())).await;
        opened.unwrap_or_else(|_| Err(Error::new(CANNOT_CONNECT, "timed out"))).map_err(|error| {
            let sqlstate =
                if error.sqlstate == CONNECTION_FAILURE { CANNOT_CONNECT } else { &error.sqlstate };
            Error::new(sqlstate, format!("cannot connect to {}: {}", target.address, error.message))
        })
    }

    async fn until<T>(
        &self,
        deadline: Instant,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        timeout_at(deadline, work)
            .await
            .map_err(|_| Error::new(CANCELED, values::late(self.settings.timeout)))?
    }
}
