//! One database as a process sees it: its pool, and how a statement gets a connection.

use std::sync::Arc;
use std::time::Duration;

use lapps_doc::Value;
use tokio::time::{Instant, timeout_at};

use super::connection::{Connection, Failed, Outcome};
use super::hosts;
use super::known::Shortcut;
use super::settings::Settings;
use crate::pool::{self, Lease, Pool};
use crate::registry::Registry;
use crate::sql::Statement;
use crate::sql::error::{CANCELED, CANNOT_CONNECT, Error, INVALID_TRANSACTION_STATE};
use crate::{side, values};

/// A connection that was idle for longer may have been cut without a word, so it is tried before a statement runs.
pub(super) const TRUSTED_IDLE_TIME: Duration = Duration::from_secs(10);

pub struct Database {
    pub(super) settings: Arc<Settings>,
    pub(super) pool: Arc<Pool<Connection>>,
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

    /// It has a connection to itself.
    pub(super) async fn query(
        &self,
        statement: &Statement,
        shortcut: Option<&Shortcut>,
        deadline: Instant,
    ) -> Result<Value, Error> {
        let (mut lease, outcome) = self.start(statement, shortcut, deadline).await?;
        if lease.is_in_transaction() || outcome.tag == "SET" {
            let message = "BEGIN and SET are undone at once, as statements share a pool; use db:transaction";
            return Err(Error::new(INVALID_TRANSACTION_STATE, message));
        }
        self.until(deadline, lease.answer(statement, outcome)).await
    }

    /// Runs the first statement of a lease. An idle connection may turn out to be dead, and is then replaced, but only
    /// while nothing has run.
    pub(super) async fn start(
        &self,
        statement: &Statement,
        shortcut: Option<&Shortcut>,
        deadline: Instant,
    ) -> Result<(Lease<Connection>, Outcome), Error> {
        let mut place = self.pool.enter(deadline).await?;
        loop {
            let (connection, idle_time) = match place.take_idle() {
                Some((connection, since)) => (connection, Some(since.elapsed())),
                None => (self.connect(deadline).await?, None),
            };
            let (mut lease, must_ask) = (place.lease(connection), idle_time > Some(TRUSTED_IDLE_TIME));
            let attempt = async { Ok(lease.submit(statement, shortcut, must_ask).await) };
            match self.until(deadline, attempt).await? {
                Err(Failed { has_not_run: true, .. }) if idle_time.is_some() && lease.is_broken() => {
                    place = lease.discard()
                }
                outcome => return Ok((lease, outcome.map_err(|failed| failed.error)?)),
            }
        }
    }

    pub(super) async fn connect(&self, deadline: Instant) -> Result<Connection, Error> {
        // A login computes for milliseconds.
        let opened = side::run(hosts::connect(self.settings.clone(), deadline)).await;
        opened.unwrap_or_else(|| Err(Error::new(CANNOT_CONNECT, "cannot connect")))
    }

    pub(super) async fn until<T>(
        &self,
        deadline: Instant,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        timeout_at(deadline, work).await.map_err(|_| self.late())?
    }

    pub(super) fn late(&self) -> Error {
        Error::new(CANCELED, values::late(self.settings.timeout))
    }
}
