//! The connection to the broker, and the next one when that fails.

use std::collections::HashSet;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, PushInfo, PushKind, RedisError, Value};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{error, info, warn};

use super::batch::{Batch, Context, NODE_SCRIPT, PUBLISH_SCRIPT, TOPIC_SCRIPT};
use super::dial::dial;
use super::format::{self, Names};
use super::{Broker, Link, Order};
use crate::topics::{Hub, TopicError};

/// For connecting, and for each batch.
const TIMEOUT: Duration = Duration::from_secs(5);

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LAST_PAUSE: Duration = Duration::from_secs(1);

/// It returns only for a hub without a broker.
pub async fn stay_connected(hub: &Arc<Hub>) {
    let Some(broker) = &hub.broker else { return };
    let (mut pause, mut last_reason) = (FIRST_PAUSE, String::new());
    loop {
        let started = Instant::now();
        let Err(reason) = serve(hub, broker).await;
        if broker.go_down(&reason) || reason != last_reason {
            let (name, address) = (&hub.name, &broker.address);
            error!("`{name}` is without its broker {address}, and keeps trying: {reason}");
        }
        pause = if started.elapsed() > 2 * TIMEOUT { FIRST_PAUSE } else { LAST_PAUSE.min(pause * 2) };
        last_reason = reason;
        sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
    }
}

async fn serve(hub: &Arc<Hub>, broker: &Broker) -> Result<Infallible, String> {
    let (names, has_ended) = (Names::new(&hub.name, broker.address.database()), Arc::new(Notify::new()));
    // Dropping the set ends the task that reads and writes the socket.
    let mut tasks = JoinSet::new();
    let (mut connection, mut context) =
        connect(hub, broker, names, &has_ended, &mut tasks).await.map_err(|it| it.to_string())?;
    // A broker that takes no writes, or allows no channels, fails here, before anybody counts on it.
    run(hub, &mut connection, Batch::new(&mut context, broker)).await?;
    broker.come_up(hub);
    info!("`{}` has joined the cluster at {}", hub.name, broker.address);

    let mut heartbeat_due = Instant::now() + HEARTBEAT_INTERVAL;
    loop {
        let mut batch = Batch::new(&mut context, broker);
        let is_empty = broker.fill(&mut batch)?;
        batch.needs_heartbeat |= heartbeat_due <= Instant::now();
        if batch.needs_heartbeat {
            heartbeat_due = Instant::now() + HEARTBEAT_INTERVAL;
        } else if is_empty {
            tokio::select! {
                () = broker.has_orders.notified() => continue,
                () = sleep_until(heartbeat_due) => continue,
                () = has_ended.notified() => return Err("the connection has closed".into()),
            }
        }
        batch.close();
        run(hub, &mut connection, batch).await?;
    }
}

async fn run(hub: &Hub, connection: &mut MultiplexedConnection, batch: Batch<'_>) -> Result<(), String> {
    let replies = connection.send_packed_commands(&batch.pipeline, 0, batch.pipeline.len()).await;
    let mut replies = replies.map_err(|error| error.to_string())?;
    // One at a time, as together they could pass what the broker lets wait for a node, on each new connection.
    for (place, reply) in replies.iter_mut().enumerate() {
        if let Some(fetch) = batch.rest_of(place, reply) {
            format::complete(reply, fetch.query_async(connection).await.map_err(|it| it.to_string())?);
        }
    }
    let gaps = batch.conclude(hub, replies)?;
    if gaps > 0 {
        warn!(
            "topics of `{}` may have missed messages, so their subscribers are closed with 1013: {gaps}",
            hub.name
        );
    }
    Ok(())
}

async fn connect(
    hub: &Arc<Hub>,
    broker: &Broker,
    names: Names,
    has_ended: &Arc<Notify>,
    tasks: &mut JoinSet<()>,
) -> Result<(MultiplexedConnection, Context), RedisError> {
    let (hub, channels, has_ended) = (hub.clone(), names.clone(), has_ended.clone());
    // The library calls this as it reads, so a message has been handled before any later reply is.
    let on_push = move |push: PushInfo| {
        match (push.kind, &push.data[..], &hub.broker) {
            (PushKind::Message, [Value::BulkString(channel), Value::BulkString(bytes)], Some(broker)) => {
                match channels.topic_of(channel).zip(format::entry(bytes)) {
                    Some((topic, entry)) => hub.receive(broker, topic, entry),
                    None => {
                        warn!("`{}` ignores something at the broker that no node has published", hub.name)
                    }
                }
            }
            (PushKind::Disconnection, ..) => has_ended.notify_one(),
            _ => {}
        }
        Ok::<_, Infallible>(())
    };
    let config = AsyncConnectionConfig::new().set_push_sender(on_push).set_response_timeout(Some(TIMEOUT));
    let info = &broker.address.0;
    let log_in = async {
        MultiplexedConnection::new_with_config(info.redis_settings(), dial(info.addr()).await?, config).await
    };
    let (mut connection, driver) =
        timeout(TIMEOUT, log_in).await.map_err(|_| io::Error::from(io::ErrorKind::TimedOut))??;
    tasks.spawn(driver);
    let mut loads = redis::pipe();
    for script in [PUBLISH_SCRIPT, TOPIC_SCRIPT, NODE_SCRIPT] {
        loads.cmd("SCRIPT").arg("LOAD").arg(script);
    }
    let (publish_script, topic_script, node_script) = loads.query_async(&mut connection).await?;
    let claims = Default::default();
    Ok((
        connection,
        Context {
            names,
            publish_script,
            topic_script,
            node_script,
            claims,
            is_enrolled: false,
            has_resigned: false,
        },
    ))
}

impl Broker {
    /// The snapshots go ahead of whatever is ordered from now on.
    fn come_up(&self, hub: &Hub) {
        self.queue.lock().link = Link::Up;
        let reloads = hub.reload_all();
        let mut queue = self.queue.lock();
        let asked = queue
            .orders
            .iter()
            .filter_map(|it| if let Order::Listen(it) = &it.0 { Some(it.topic.clone()) } else { None });
        let asked: HashSet<_> = asked.collect();
        for reload in reloads.into_iter().filter(|it| !asked.contains(&it.topic)) {
            queue.orders.push_front((Order::Listen(reload), None));
        }
    }

    /// Returns whether it was up.
    fn go_down(&self, reason: &str) -> bool {
        let mut queue = self.queue.lock();
        queue.bytes = 0;
        for reply in std::mem::take(&mut queue.orders).into_iter().filter_map(|(_, reply)| reply) {
            let _ = reply.send(Err(TopicError::Broker(format!("the broker is not available: {reason}"))));
        }
        std::mem::replace(&mut queue.link, Link::Down(reason.into())) == Link::Up
    }

    /// Returns whether there was no order.
    fn fill(&self, batch: &mut Batch) -> Result<bool, String> {
        let mut is_empty = true;
        while !batch.is_full() {
            let mut queue = self.queue.lock();
            if let Link::Down(reason) = &queue.link {
                return Err(reason.clone());
            }
            let Some((order, reply)) = queue.orders.pop_front() else { break };
            // Reloads were not counted.
            queue.bytes = queue.bytes.saturating_sub(order.bytes());
            drop(queue);
            batch.add(order, reply);
            is_empty = false;
        }
        Ok(is_empty)
    }
}
