//! A transaction is one job of the writer, which takes statements from its caller until it ends.

use std::sync::{Arc, mpsc};

use lapps_doc::Value;
use tokio::sync::Mutex;

use super::database::Database;
use super::session::Session;
use crate::crew::Job;
use crate::sql::Statement;
use crate::sql::error::{CANCELED, ENDED_BY_SQL, Error, FAILED_TRANSACTION, IDLE, NOT_BEGUN, RETURNED};
use crate::sql::text::{self, Dialect::Sqlite};

const CUT_SHORT: &str = "a statement has timed out, or has failed in a way that rolls back";

/// Dropping it rolls back, and so does dropping the future of one of its statements.
pub struct Transaction {
    database: Arc<Database>,
    checks_foreign_keys: bool,
    /// Or why it has ended.
    held: Mutex<Result<Open, &'static str>>,
}

struct Open {
    writer: mpsc::Sender<Job<Session>>,
    /// SQLite itself would go on after a failure, and commit the rest.
    has_failed: bool,
}

impl Transaction {
    pub fn new(database: Arc<Database>, checks_foreign_keys: bool) -> Arc<Self> {
        Arc::new(Self { database, checks_foreign_keys, held: Mutex::new(Err(NOT_BEGUN)) })
    }

    pub async fn begin(&self) -> Result<Value, Error> {
        let (checks_keys, idle_time) = (self.checks_foreign_keys, self.database.limits.timeout);
        // One that took the lock at its first write could find that what it has read is stale.
        let sql = if checks_keys { "BEGIN IMMEDIATE" } else { "PRAGMA foreign_keys = OFF; BEGIN IMMEDIATE" };
        let (begin, pending) =
            self.database.order(false, |session, order| session.run(&Statement::plain(sql), order));
        let (writer, steps) = mpsc::channel::<Job<Session>>();
        let job = move |session: &mut Session| {
            begin(session);
            while session.is_in_transaction()
                && let Ok(step) = steps.recv_timeout(idle_time)
            {
                step(session);
            }
            session.roll_back();
            if !checks_keys {
                session.restore("PRAGMA foreign_keys = ON");
            }
        };
        self.database.submit(Box::new(job), pending).await?;
        *self.held.lock().await = Ok(Open { writer, has_failed: false });
        Ok(Value::Null)
    }

    pub async fn query(&self, statement: Statement) -> Result<Value, Error> {
        let mut held = self.held.lock().await;
        let has_failed = held.as_ref().is_ok_and(|open| open.has_failed);
        if has_failed && !text::starts_with(&statement.sql, Sqlite, &["rollback"]) {
            let message = "a statement in this transaction has failed, so the rest are refused";
            return Err(Error::new(FAILED_TRANSACTION, message));
        }
        let Open { writer, .. } = take(&mut held, CUT_SHORT)?;
        let (answer, is_open) = self.send(&writer, statement).await.inspect_err(|error| {
            *held = Err(if error.sqlstate == CANCELED { CUT_SHORT } else { IDLE });
        })?;
        match &answer {
            Ok(_) if !is_open => {
                *held = Err(ENDED_BY_SQL);
                return Err(Error::ended(ENDED_BY_SQL));
            }
            Err(error) if !is_open || error.sqlstate == CANCELED => {}
            _ => *held = Ok(Open { writer, has_failed: answer.is_err() }),
        }
        answer
    }

    pub async fn commit(&self) -> Result<Value, Error> {
        let Open { writer, has_failed } = take(&mut *self.held.lock().await, RETURNED)?;
        if has_failed {
            return Err(Error::rolled_back());
        }
        self.send(&writer, Statement::plain("COMMIT")).await?.0
    }

    /// The writer does it before anything else, and no reader sees what it has written.
    pub async fn roll_back(&self) {
        let _ = take(&mut *self.held.lock().await, RETURNED);
    }

    /// Says too whether the transaction is still open.
    async fn send(
        &self,
        writer: &mpsc::Sender<Job<Session>>,
        statement: Statement,
    ) -> Result<(Result<Value, Error>, bool), Error> {
        let (job, pending) = self.database.order(false, move |session, order| {
            Ok((session.run(&statement, order), session.is_in_transaction()))
        });
        // If the writer has given up, the job is dropped.
        drop(writer.send(job));
        pending.wait(None).await.unwrap_or_else(|| Err(Error::ended(IDLE)))
    }
}

fn take(held: &mut Result<Open, &'static str>, unless_put_back: &'static str) -> Result<Open, Error> {
    let reason = held.as_ref().err().copied().unwrap_or(unless_put_back);
    std::mem::replace(held, Err(reason)).map_err(Error::ended)
}
