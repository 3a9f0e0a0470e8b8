//! Lets calls of one quick, plain SELECT share a connection, when they would otherwise wait for one each.
//!
//! Each is still a transaction of its own. As they only read, one that is held up by another simply starts again alone.

use std::collections::{HashMap, VecDeque};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::{Either, select};
use lapps_doc::Value;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout_at};

use super::connection::Connection;
use super::database::{Database, TRUSTED_IDLE_TIME};
use super::known::{BATCH_TIME_MAX, Known};
use crate::gate::{Refusal, Waiter};
use crate::local;
use crate::pool::Lease;
use crate::sql::Statement;
use crate::sql::error::Error;

/// So a whole batch fits the kernel's buffers, and is sent even if the server has stopped reading to write.
const PARAMETERS_WEIGHT_MAX: usize = 512;

/// How long a batch may take before the calls that have yet to begin go by themselves.
const PATIENCE: Duration = BATCH_TIME_MAX.saturating_mul(4);

/// For one thread, whose [`local::Executor`] runs its calls.
pub struct Pipeline {
    pub database: Arc<Database>,
    /// By the number of their statement. For each queue, one helper waits for a connection.
    queues: Mutex<HashMap<u64, VecDeque<(Queued, Waiter)>>>,
}

struct Queued {
    call: Arc<Call>,
    /// Dropping it makes the call go by itself.
    caller: oneshot::Sender<Result<Value, Error>>,
}

struct Call {
    statement: Statement,
    deadline: Instant,
    is_sent: AtomicBool,
}

impl Pipeline {
    pub fn new(database: Arc<Database>) -> Arc<Self> {
        Arc::new(Self { database, queues: Mutex::default() })
    }

    pub async fn query(self: Arc<Self>, statement: Statement) -> Result<Value, Error> {
        let database = &self.database;
        let deadline = Instant::now() + database.settings.timeout;
        let shortcut = database.settings.known.shortcut(&statement, false);
        let is_small = statement.parameters.iter().map(Value::weight).sum::<usize>() <= PARAMETERS_WEIGHT_MAX;
        let shared = shortcut.as_ref().filter(|it| it.may_be_named && it.known.batch_calls() > 1 && is_small);
        let Some(known) = shared.map(|it| &it.known).filter(|_| database.pool.is_full()) else {
            return Box::pin(database.query(&statement, shortcut.as_ref(), deadline)).await;
        };
        let (call, (caller, answer)) =
            (Arc::new(Call { statement, deadline, is_sent: false.into() }), oneshot::channel());
        self.enqueue(known, (Queued { call: call.clone(), caller }, database.pool.admit_waiter()?));
        match timeout_at(deadline, answer).await {
            Ok(Ok(result)) => result,
            Ok(Err(_)) if Instant::now() < deadline => {
                Box::pin(database.query(&call.statement, None, deadline)).await
            }
            _ if call.is_sent.load(Relaxed) => Err(database.late()),
            _ => Err(Refusal::Late.into()),
        }
    }

    fn enqueue(self: &Arc<Self>, known: &Arc<Known>, queued: (Queued, Waiter)) {
        let begin = || {
            local::start_helper(self.clone().run_batch(known.clone()));
            VecDeque::new()
        };
        self.queues.lock().entry(known.number).or_insert_with(begin).push_back(queued);
    }

    async fn run_batch(self: Arc<Self>, known: Arc<Known>) {
        let place =
            self.database.pool.enter_admitted(Instant::now() + self.database.settings.timeout).await.ok();
        let mut batch = self.take_batch(&known, if place.is_some() { known.batch_calls().max(1) } else { 0 });
        let (Some(place), Some(deadline)) = (place, batch.last().map(|it| it.call.deadline)) else { return };
        let idle = place.take_idle().filter(|(_, since)| since.elapsed() <= TRUSTED_IDLE_TIME);
        let Some((connection, _)) = idle else { return };
        let mut lease = place.lease(connection);
        batch.retain(|it| lease.queue_named(&it.call.statement, &known));
        batch.iter().for_each(|it| it.call.is_sent.store(true, Relaxed));
        let (began, calls) = (Instant::now(), batch.len());
        let has_succeeded = timeout_at(deadline, answer_all(&mut lease, &known, batch)).await == Ok(true);
        known.note_run(calls, began.elapsed(), has_succeeded);
    }

    /// A call whose caller has gone is not sent. Another helper is started for what is left.
    fn take_batch(self: &Arc<Self>, known: &Arc<Known>, calls_max: usize) -> Vec<Queued> {
        let (mut queues, mut batch) = (self.queues.lock(), Vec::new());
        let mut queue = queues.remove(&known.number).unwrap_or_default();
        while queue.front().is_some_and(|(next, _)| batch.len() < calls_max || next.caller.is_closed()) {
            batch.extend(queue.pop_front().map(|(next, _)| next).filter(|it| !it.caller.is_closed()));
        }
        if !queue.is_empty() {
            queues.insert(known.number, queue);
            local::start_helper(self.clone().run_batch(known.clone()));
        }
        batch
    }
}

/// Returns whether all have succeeded. If it leaves answers unread, the connection is closed.
async fn answer_all(lease: &mut Lease<Connection>, known: &Known, batch: Vec<Queued>) -> bool {
    let (mut rest, mut has_succeeded) = (VecDeque::from(batch), true);
    let mut patience = pin!(sleep(PATIENCE));
    // Given together, they cost the worker fewer turns and writes.
    let mut answers = Vec::with_capacity(rest.len());
    let give = |(caller, answer): (oneshot::Sender<_>, _)| _ = caller.send(answer);
    while let Some(Queued { call, caller }) = rest.pop_front().filter(|_| lease.is_between_answers()) {
        let outcome = {
            let mut receiving = pin!(lease.receive_named(&call.statement, known));
            match select(receiving.as_mut(), patience.as_mut()).await {
                Either::Left((outcome, _)) => outcome,
                Either::Right(_) => {
                    rest.clear();
                    answers.drain(..).for_each(give);
                    receiving.await
                }
            }
        };
        has_succeeded &= matches!(outcome, Ok(Some(_)));
        match outcome {
            Ok(Some(outcome)) if lease.is_ready() || lease.knows_types_of(&outcome) => {
                answers.push((caller, lease.answer(&call.statement, outcome).await));
            }
            Err(failed) if !failed.has_not_run => answers.push((caller, Err(failed.error))),
            _ => {}
        }
    }
    answers.into_iter().for_each(give);
    has_succeeded
}
