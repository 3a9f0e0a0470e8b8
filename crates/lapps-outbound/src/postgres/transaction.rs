//! A connection that one caller keeps from BEGIN to its end.

use std::sync::{Arc, OnceLock, Weak};

use lapps_doc::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use super::connection::Connection;
use super::database::Database;
use crate::pool::Lease;
use crate::side::{self, Task};
use crate::sql::Statement;
use crate::sql::error::{ENDED_BY_SQL, Error, IDLE, NOT_BEGUN, RETURNED};

/// Dropping it rolls back, and so does dropping the future of one of its statements.
pub struct Transaction {
    database: Arc<Database>,
    /// With the time at which it will have been idle for too long; or why it has ended.
    held: Mutex<Result<(Lease<Connection>, Instant), &'static str>>,
    watcher: OnceLock<Task>,
}

impl Transaction {
    pub fn new(database: Arc<Database>) -> Arc<Self> {
        Arc::new(Self { database, held: Mutex::new(Err(NOT_BEGUN)), watcher: OnceLock::new() })
    }

    pub async fn begin(self: Arc<Self>) -> Result<Value, Error> {
        let (lease, _) = self.database.start(&Statement::plain("BEGIN"), None, self.deadline()).await?;
        *self.held.lock().await = Ok((lease, self.deadline()));
        self.watcher
            .get_or_init(|| side::spawn(Self::watch_idleness(Arc::downgrade(&self), self.deadline())));
        Ok(Value::Null)
    }

    pub async fn query(self: Arc<Self>, statement: Statement) -> Result<Value, Error> {
        let mut held = self.held.lock().await;
        let mut lease = take(&mut held, "a statement has timed out, passed a limit or lost the connection")?;
        let run = async {
            let shortcut = self.database.settings.known.shortcut(&statement, true);
            let outcome =
                lease.submit(&statement, shortcut.as_ref(), false).await.map_err(|failed| failed.error)?;
            lease.answer(&statement, outcome).await
        };
        let answer = self.database.until(self.deadline(), run).await;
        if lease.is_ready() && !lease.is_in_transaction() {
            *held = Err(ENDED_BY_SQL);
            return answer.and(Err(Error::ended(ENDED_BY_SQL)));
        } else if lease.is_ready() {
            *held = Ok((lease, self.deadline()));
        }
        answer
    }

    pub async fn commit(self: Arc<Self>) -> Result<Value, Error> {
        // The server answers the COMMIT of a failed transaction with a rollback, and no error.
        match self.end("COMMIT").await?.as_str() {
            "COMMIT" => Ok(Value::Null),
            _ => Err(Error::rolled_back()),
        }
    }

    /// If this fails the connection closes, which has the same effect.
    pub async fn roll_back(self: Arc<Self>) {
        let _ = self.end("ROLLBACK").await;
    }

    async fn end(&self, sql: &str) -> Result<String, Error> {
        let mut lease = take(&mut *self.held.lock().await, RETURNED)?;
        Ok(self.database.until(self.deadline(), lease.run(sql, false)).await?.tag)
    }

    fn deadline(&self) -> Instant {
        Instant::now() + self.database.settings.timeout
    }

    /// Its caller may wait for ever, or be a coroutine that nobody resumes.
    async fn watch_idleness(transaction: Weak<Self>, mut deadline: Instant) {
        loop {
            sleep_until(deadline).await;
            let Some(transaction) = transaction.upgrade() else { return };
            match &mut *transaction.held.lock().await {
                Ok((_, later)) if *later > deadline => deadline = *later,
                held @ Ok(_) => return *held = Err(IDLE),
                Err(_) => return,
            }
        }
    }
}

fn take(
    held: &mut Result<(Lease<Connection>, Instant), &'static str>,
    unless_put_back: &'static str,
) -> Result<Lease<Connection>, Error> {
    if let Err(reason) = held {
        return Err(Error::ended(reason));
    }
    std::mem::replace(held, Err(unless_put_back)).map(|(lease, _)| lease).map_err(Error::ended)
}
