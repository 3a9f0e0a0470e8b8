//! Sends the commands that a worker's handlers give in one turn together, on one connection.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::connection::{Connection, Reply};
use super::server::Server;
use crate::gate::Waiter;
use crate::pool::Place;
use crate::{local, values};

/// What is past either goes on another connection.
const BATCH_COMMANDS_MAX: usize = 512;
const BATCH_BYTES_MAX: usize = 256 << 10;

/// For one thread, whose [`local::Executor`] runs its calls.
pub struct Pipeline {
    pub server: Arc<Server>,
    timeout: Duration,
    reply_bytes_max: usize,
    /// While there are any, one helper waits for a connection.
    queue: Mutex<VecDeque<Queued>>,
}

struct Queued {
    bytes: Bytes,
    caller: oneshot::Sender<Reply>,
    _waiter: Waiter,
}

impl Pipeline {
    pub fn new(server: Arc<Server>, timeout: Duration, reply_bytes_max: usize) -> Arc<Self> {
        Arc::new(Self { server, timeout, reply_bytes_max, queue: Mutex::default() })
    }

    /// The caller keeps the time.
    pub async fn call(self: Arc<Self>, bytes: Bytes) -> Reply {
        let _waiter = self.server.prompt.admit_waiter().map_err(|refusal| refusal.to_string())?;
        let (caller, reply) = oneshot::channel();
        self.enqueue(Queued { bytes, caller, _waiter });
        reply.await.unwrap_or_else(|_| Err(values::late(self.timeout)))
    }

    fn enqueue(self: &Arc<Self>, command: Queued) {
        let mut queue = self.queue.lock();
        if queue.is_empty() {
            local::start_helper(self.clone().send_batch());
        }
        queue.push_back(command);
    }

    /// Each caller keeps its own time, and has stopped listening by the end of this one.
    fn deadline(&self) -> Instant {
        Instant::now() + self.timeout
    }

    async fn send_batch(self: Arc<Self>) {
        let place = self.server.prompt.enter_admitted(self.deadline()).await.ok();
        let (commands, callers) = self.take_batch(place.is_some());
        let (Some(place), false) = (place, callers.is_empty()) else { return };
        let mut callers = callers.into_iter();
        let exchange = self.exchange(place, &commands, &mut callers);
        if let Ok(Err(reason)) = timeout_at(self.deadline(), exchange).await {
            callers.for_each(|caller| _ = caller.send(Err(reason.clone())));
        }
    }

    /// A command whose caller has gone is not sent. Another helper is started for what is left.
    fn take_batch(self: &Arc<Self>, has_place: bool) -> (Vec<u8>, Vec<oneshot::Sender<Reply>>) {
        let (mut queue, mut commands, mut callers) = (self.queue.lock(), Vec::new(), Vec::new());
        while let Some(next) = queue.pop_front() {
            if next.caller.is_closed() {
                continue;
            } else if !has_place || callers.len() == BATCH_COMMANDS_MAX || commands.len() >= BATCH_BYTES_MAX {
                queue.push_front(next);
                break;
            }
            commands.extend_from_slice(&next.bytes);
            callers.push(next.caller);
        }
        if !queue.is_empty() {
            local::start_helper(self.clone().send_batch());
        }
        (commands, callers)
    }

    async fn exchange(
        &self,
        place: Place<Connection>,
        commands: &[u8],
        callers: &mut std::vec::IntoIter<oneshot::Sender<Reply>>,
    ) -> Result<(), String> {
        let mut lease = self.server.lease(place).await?;
        lease.send(commands, callers.len()).await?;
        while callers.len() > 0 {
            let reply = lease.receive(self.reply_bytes_max).await?;
            callers.next().map(|caller| caller.send(reply));
        }
        Ok(())
    }
}
