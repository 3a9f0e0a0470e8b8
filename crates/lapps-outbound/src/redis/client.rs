//! A worker's calls to one `app.redis`: each goes to the server that has its key, and follows a redirection.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use lapps_doc::{Text, Value};
use lapps_redis::{Redirection, pack};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout_at};

use super::commands::{Command, Manner};
use super::connection::Reply;
use super::database::Redis;
use super::pipeline::Pipeline;
use super::reach::Reach;
use super::server::Server;
use crate::values;

/// Between two tries of a slot that is moving.
const RETRY_PAUSE: Duration = Duration::from_millis(10);

/// A cursor of SCAN in a cluster is that of one shard, times this, plus the shard's place.
const SHARDS_MAX: u128 = 1024;

/// For one thread, whose `local::Executor` runs its calls.
pub struct Client {
    redis: Arc<Redis>,
    pipelines: Mutex<Vec<Arc<Pipeline>>>,
}

impl Client {
    pub fn new(redis: Arc<Redis>) -> Arc<Self> {
        Arc::new(Self { redis, pipelines: Mutex::default() })
    }

    /// A command is sent again only if it is sure not to have run.
    pub async fn call(self: Arc<Self>, command: Command) -> Reply {
        let (timeout, patience) = (self.redis.timeout, command.manner.patience());
        let reply = timeout_at(Instant::now() + timeout + patience, async {
            match &command.reach {
                Reach::Key(slot) => self.call_owner(&command, *slot).await,
                Reach::All => Box::pin(self.call_all(&command)).await,
                Reach::Scan(words) => Box::pin(self.scan(&command, words)).await,
            }
        });
        reply.await.unwrap_or_else(|_| Err(values::late(timeout)))
    }

    async fn call_owner(&self, command: &Command, mut slot: Option<lapps_redis::Slot>) -> Reply {
        let (mut server, mut is_asking, mut tries) = (self.redis.server(slot).await?, false, 0);
        loop {
            let reason = match self.send(&server, &command.bytes, &command.manner, is_asking).await {
                Ok(value) => return Ok(value),
                Err(reason) => reason,
            };
            (is_asking, tries) = (false, tries + 1);
            match Redirection::of(&reason, &server.endpoint) {
                Some(Redirection::Moved(moved, owner)) => {
                    slot = Some(moved);
                    server = self.redis.server_at(&owner);
                    self.redis.move_slot(moved, owner);
                }
                Some(Redirection::Ask(owner)) => (server, is_asking) = (self.redis.server_at(&owner), true),
                Some(Redirection::TryAgain) => server = self.redis.server(slot).await?,
                None if reason.starts_with("cannot connect") || reason.starts_with("READONLY") => {
                    let has_searched = Box::pin(self.redis.search_after_failure()).await;
                    let next = self.redis.server(slot).await?;
                    if !has_searched || next.endpoint == server.endpoint || reason.contains("script") {
                        return Err(reason);
                    }
                    server = next;
                }
                None => return Err(reason),
            }
            if tries > 2 {
                sleep(RETRY_PAUSE).await;
            }
        }
    }

    /// Counts add up, lists are joined, and of anything else the first reply stands for all.
    async fn call_all(&self, command: &Command) -> Reply {
        let mut whole = None;
        for server in self.redis.shards().await? {
            let part = self.send(&server, &command.bytes, &command.manner, false).await?;
            whole = Some(match (whole, &part) {
                (None, _) => part,
                (Some(Value::Unsigned(sum)), Value::Unsigned(count)) => Value::Unsigned(sum + count),
                (Some(Value::Array(items)), Value::Array(more)) => {
                    values::list(items.iter().chain(more.iter()).cloned().collect())?
                }
                (Some(first), _) => first,
            });
        }
        Ok(whole.unwrap_or_default())
    }

    async fn scan(&self, command: &Command, words: &[Vec<u8>]) -> Reply {
        let shards = self.redis.shards().await?;
        if let [server] = &shards[..] {
            return self.send(server, &command.bytes, &command.manner, false).await;
        }
        let number = |bytes: &[u8]| str::from_utf8(bytes).ok()?.parse::<u128>().ok();
        let cursor = words.get(1).and_then(|word| number(word)).ok_or("ERR invalid cursor")?;
        let (place, mut words) = (cursor % SHARDS_MAX, words.to_vec());
        words[1] = (cursor / SHARDS_MAX).to_string().into();
        let server = shards.get(place as usize).ok_or("ERR invalid cursor")?;
        let reply = self.send(server, &pack(&words).into(), &command.manner, false).await?;
        let [Value::String(next), keys] = values::items(&reply) else { return Ok(reply) };
        let next = match number(next).unwrap_or(0) {
            0 => (place + 1) % shards.len() as u128,
            next => next.saturating_mul(SHARDS_MAX).saturating_add(place),
        };
        values::list(vec![Value::String(Text::new(next.to_string().as_bytes())), keys.clone()])
    }

    async fn send(&self, server: &Arc<Server>, bytes: &Bytes, manner: &Manner, is_asking: bool) -> Reply {
        if *manner == Manner::Prompt && !is_asking {
            return self.pipeline(server).call(bytes.clone()).await;
        }
        Box::pin(self.send_alone(server, bytes, is_asking)).await
    }

    async fn send_alone(&self, server: &Arc<Server>, command: &[u8], is_asking: bool) -> Reply {
        let (timeout, bytes_max) = (self.redis.timeout, self.redis.reply_bytes_max);
        let deadline = Instant::now() + timeout;
        let place = server.blocking.enter(deadline).await.map_err(|refusal| refusal.to_string())?;
        let mut lease =
            timeout_at(deadline, server.lease(place)).await.map_err(|_| values::late(timeout))??;
        if is_asking {
            lease.send(&pack(&["ASKING"]), 1).await?;
            lease.receive(bytes_max).await??;
        }
        lease.send(command, 1).await?;
        lease.receive(bytes_max).await?
    }

    fn pipeline(&self, server: &Arc<Server>) -> Arc<Pipeline> {
        let mut pipelines = self.pipelines.lock();
        pipelines.iter().find(|it| Arc::ptr_eq(&it.server, server)).cloned().unwrap_or_else(|| {
            let pipeline = Pipeline::new(server.clone(), self.redis.timeout, self.redis.reply_bytes_max);
            pipelines.retain(|it| self.redis.has_server(&it.server));
            pipelines.push(pipeline.clone());
            pipeline
        })
    }
}
