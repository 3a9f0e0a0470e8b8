//! One file as a process sees it, and how a statement gets to one of its threads and back.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use lapps_doc::Value;
use tokio::sync::oneshot;
use tokio::time::{timeout, timeout_at};

use super::session::{Limits, Order, Session};
use crate::crew::{Crew, Job, Place};
use crate::registry::Registry;
use crate::sql::Statement;
use crate::sql::error::{CANCELED, Error, INTERNAL, TOO_MANY_CONNECTIONS};
use crate::sql::limits::{RESULT_BYTES_MAX, ROWS_MAX};
use crate::sql::text::{self, Dialect::Sqlite};
use crate::values;

const READERS_MAX: usize = 4;
const WAITING_MAX: usize = 10_000;

/// A thread stops at the deadline by itself, and then knows whether its statement has taken effect.
const STOPPING_TIME: Duration = Duration::from_secs(1);

pub struct Database {
    file: Arc<File>,
    pub(super) limits: Limits,
}

struct File {
    /// `None` in memory, where the writer reads too.
    path: Option<Arc<Path>>,
    writer: Crew<Session>,
    readers: Crew<Session>,
}

/// Dropping it interrupts the work.
pub(super) struct Pending<T> {
    order: Arc<Order>,
    answer: oneshot::Receiver<Result<T, Error>>,
}

impl Database {
    /// The path is absolute, and the options are those of `app.sqlite`. The first statement opens the file.
    pub fn open(path: &Path, options: &Value) -> Result<Arc<Self>, String> {
        static OPEN: Registry<Arc<Path>, File> = Registry::new();
        let path = Arc::<Path>::from(path);
        let file = OPEN.share(path.clone(), || {
            Ok(File {
                path: Some(path).filter(|it| !it.ends_with(":memory:")),
                writer: Crew::new("sqlite-writer", 1, WAITING_MAX),
                readers: Crew::new("sqlite-reader", READERS_MAX, WAITING_MAX),
            })
        })?;
        let limits = Limits {
            timeout: values::timeout(options),
            rows_max: values::count(options, "max_rows", ROWS_MAX),
            result_bytes_max: values::count(options, "max_result", RESULT_BYTES_MAX),
        };
        Ok(Arc::new(Self { file, limits }))
    }

    pub async fn query(&self, statement: Statement) -> Result<Value, Error> {
        let only_reads = self.file.path.is_some() && only_reads(&statement.sql);
        let (job, pending) =
            self.order(only_reads, move |session, order| session.run_alone(&statement, order));
        self.submit(job, pending).await
    }

    pub(super) fn order<T: Send + 'static>(
        &self,
        only_reads: bool,
        work: impl FnOnce(&mut Session, &Arc<Order>) -> Result<T, Error> + Send + 'static,
    ) -> (Job<Session>, Pending<T>) {
        let (path, limits, deadline) =
            (self.file.path.clone(), self.limits, Instant::now() + self.limits.timeout);
        let order = Arc::new(Order { path, only_reads, limits, deadline, is_cancelled: false.into() });
        let (sender, answer) = oneshot::channel();
        let pending = Pending { order: order.clone(), answer };
        (Box::new(move |session| _ = sender.send(work(session, &order))), pending)
    }

    pub(super) async fn submit<T>(&self, job: Job<Session>, pending: Pending<T>) -> Result<T, Error> {
        let crew = if pending.order.only_reads { &self.file.readers } else { &self.file.writer };
        let place = crew.submit(job).map_err(|reason| Error::new(TOO_MANY_CONNECTIONS, reason))?;
        pending
            .wait(Some(place))
            .await
            .unwrap_or_else(|| Err(Error::new(INTERNAL, "SQLite's thread has failed")))
    }
}

impl<T> Pending<T> {
    /// `None` if the job has been dropped.
    pub async fn wait(mut self, place: Option<Place<Session>>) -> Option<Result<T, Error>> {
        if let Ok(answer) = timeout_at(self.order.deadline.into(), &mut self.answer).await {
            return answer.ok();
        }
        let late = values::late(self.order.limits.timeout);
        if place.is_some_and(|it| it.withdraw()) {
            let busy = if self.order.only_reads { "other reads" } else { "other writes or a transaction" };
            return Some(Err(Error::new(TOO_MANY_CONNECTIONS, format!("{late}, waiting behind {busy}"))));
        }
        timeout(STOPPING_TIME, &mut self.answer).await.unwrap_or(Ok(Err(Error::new(CANCELED, late)))).ok()
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        self.order.is_cancelled.store(true, Relaxed);
    }
}

/// In doubt the answer is no, as the writer can run anything.
fn only_reads(sql: &str) -> bool {
    let mut tokens = text::tokens(sql, Sqlite);
    let Some(first) = tokens.next().filter(|it| text::is(it, &["select", "values", "with"])) else {
        return false;
    };
    let may_write = |it| text::is(first, &["with"]) && text::is(it, &["insert", "update", "delete", "into"]);
    !tokens.by_ref().take_while(|it| *it != ";").any(may_write) && tokens.all(|it| it == ";")
}
