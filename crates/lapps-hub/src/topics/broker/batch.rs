//! Turns orders into one pipeline of commands, and its replies into answers.

use std::collections::HashSet;
use std::time::Duration;

use redis::{Cmd, FromRedisValue, Pipeline, RedisError, Value};

use super::format::{self, Names};
use super::{Broker, LEASE_LIFETIME, Order, RENEWAL_INTERVAL, Reply};
use crate::topics::history::HISTORY_BYTES_MAX;
use crate::topics::mirror::Listening;
use crate::topics::presence::Node;
use crate::topics::{Hub, TopicError, TopicOptions};

/// A broker that is out of memory refuses only this one. A node that it refused anything else would have to reconnect.
pub const PUBLISH_SCRIPT: &str = concat!("#!lua\n", include_str!("scripts/topic.lua"));
pub const TOPIC_SCRIPT: &str = concat!("#!lua flags=allow-oom\n", include_str!("scripts/topic.lua"));
pub const NODE_SCRIPT: &str = concat!("#!lua flags=allow-oom\n", include_str!("scripts/node.lua"));

/// A node that has not said that it lives for this long loses its users.
const NODE_LIFETIME: Duration = Duration::from_secs(15);

/// For how long the position of a topic without history is kept, so that a client may come back to it.
const POSITION_LIFETIME: Duration = Duration::from_secs(60);

const ORDERS_MAX: usize = 4096;
const BYTES_MAX: usize = 4 << 20;
/// Their replies count against what the broker lets a subscriber have waiting.
const LOADS_MAX: usize = 64;
/// A history or a list of users that is larger is left out of its snapshot, and fetched alone.
const BATCHED_HISTORY_BYTES_MAX: usize = 128 << 10;
const BATCHED_USERS_MAX: usize = 256;

/// What lasts from batch to batch on one connection.
pub struct Context {
    pub names: Names,
    /// The digests of the scripts.
    pub publish_script: String,
    pub topic_script: String,
    pub node_script: String,
    /// The tasks that this node has asked for.
    pub claims: HashSet<Box<str>>,
    pub is_enrolled: bool,
    pub has_resigned: bool,
}

pub struct Batch<'a> {
    context: &'a mut Context,
    broker: &'a Broker,
    pub pipeline: Pipeline,
    /// One for each command.
    expected: Vec<Expected>,
    bytes: usize,
    loads: usize,
    /// Some snapshot needs to know which nodes live.
    pub needs_heartbeat: bool,
}

enum Expected {
    Success,
    Answer(Reply),
    Snapshot(Listening),
    /// With the nodes that were known before it was asked.
    LiveNodes(HashSet<Node>),
}

impl<'a> Batch<'a> {
    pub fn new(context: &'a mut Context, broker: &'a Broker) -> Self {
        let (pipeline, expected) = Default::default();
        let mut batch =
            Self { context, broker, pipeline, expected, bytes: 0, loads: 0, needs_heartbeat: false };
        // No user of this node may appear before the node does.
        if !batch.context.is_enrolled {
            batch.add_heartbeat();
            // A Redis user has no channels unless it is given some.
            for command in ["SUBSCRIBE", "UNSUBSCRIBE"] {
                batch.pipeline.cmd(command).arg(batch.context.names.trial_channel());
                batch.expected.push(Expected::Success);
            }
        }
        batch
    }

    pub fn is_full(&self) -> bool {
        self.expected.len() >= ORDERS_MAX || self.bytes >= BYTES_MAX || self.loads >= LOADS_MAX
    }

    pub fn add(&mut self, order: Order, reply: Option<Reply>) {
        self.bytes += order.bytes();
        let mut expected = reply.map_or(Expected::Success, Expected::Answer);
        let node = self.broker.node;
        match order {
            Order::Publish(topic, options, message) => {
                let body = format::message_body(&message);
                self.on_topic("publish", &topic, options)
                    .arg(body)
                    .arg(options.history)
                    .arg(HISTORY_BYTES_MAX)
            }
            Order::Close(topic, options, code, reason) => {
                self.on_topic("close", &topic, options).arg(format!("{code} {reason}"))
            }
            Order::Listen(asked) => {
                self.pipeline.cmd("SUBSCRIBE").arg(self.context.names.channel(&asked.topic));
                self.expected.push(Expected::Success);
                self.loads += 1;
                self.needs_heartbeat = true;
                let (topic, options, head) = (asked.topic.clone(), asked.options, asked.head);
                expected = Expected::Snapshot(asked);
                let head = head.map_or(String::new(), |it| it.to_string());
                self.on_topic("load", &topic, options)
                    .arg(head)
                    .arg(&[BATCHED_HISTORY_BYTES_MAX, BATCHED_USERS_MAX])
            }
            Order::Unlisten(topic) => {
                self.pipeline.cmd("UNSUBSCRIBE").arg(self.context.names.channel(&topic))
            }
            Order::Renew(topic, options) => self.on_topic("renew", &topic, options),
            Order::Join(topic, user) => {
                let (field, json) = (format::presence_field(node, &user.id), format::user_json(&user));
                self.bytes += json.len();
                self.on_topic("join", &topic, TopicOptions::default()).arg(field).arg(json)
            }
            Order::Leave(topic, at, id) => {
                let (field, whose) =
                    (format::presence_field(at, &id), if at == node { "own" } else { "other" });
                self.on_topic("leave", &topic, TopicOptions::default()).arg(field).arg(whose)
            }
            Order::Fence => self.pipeline.cmd("PING"),
            Order::Claim(task) => {
                self.context.claims.insert(task.clone());
                self.on_node("claim", ("lease", &task), LEASE_LIFETIME)
            }
            Order::Resign => {
                self.context.has_resigned = true;
                for task in std::mem::take(&mut self.context.claims) {
                    self.on_node("release", ("lease", &task), LEASE_LIFETIME);
                    self.expected.push(Expected::Success);
                }
                self.on_node("resign", ("nodes", ""), NODE_LIFETIME)
            }
        };
        self.expected.push(expected);
    }

    /// Ends the batch. Some brokers send a node's own message behind the reply to its publish, but none behind the
    /// reply to the next command.
    pub fn close(&mut self) {
        if self.needs_heartbeat && !self.context.has_resigned {
            self.add_heartbeat();
        } else {
            self.add(Order::Fence, None);
        }
    }

    /// What fetches the rest, if the reply at `place` is a snapshot that has left something out.
    pub fn rest_of(&self, place: usize, reply: &Value) -> Option<Cmd> {
        let Expected::Snapshot(_) = self.expected.get(place)? else { return None };
        format::is_partial(reply).then_some(())?;
        let mut command = self.pipeline.cmd_iter().nth(place)?.clone();
        command.arg("whole");
        Some(command)
    }

    /// Returns how many topics had a gap. After an error, the connection must be given up.
    pub fn conclude(self, hub: &Hub, replies: Vec<Value>) -> Result<usize, String> {
        let (mut snapshots, mut answers, mut live_nodes) = (Vec::new(), Vec::new(), HashSet::new());
        for (expected, reply) in self.expected.into_iter().zip(replies) {
            match (expected, reply.extract_error()) {
                (Expected::Answer(answer), reply) => answers.push((answer, reply)),
                (_, Err(error)) => return Err(error.to_string()),
                (Expected::Success, Ok(_)) => {}
                (Expected::Snapshot(asked), Ok(reply)) => {
                    let snapshot =
                        format::snapshot(reply).ok_or(format!("its topic {:?} is damaged", asked.topic))?;
                    snapshots.push((asked, snapshot));
                }
                (Expected::LiveNodes(known), Ok(reply)) => {
                    let (is_new, nodes) =
                        <(bool, Vec<String>)>::from_redis_value(reply).map_err(|it| it.to_string())?;
                    if std::mem::replace(&mut self.context.is_enrolled, true) && is_new {
                        return Err("it has forgotten this node".into());
                    }
                    live_nodes = nodes.iter().filter_map(|node| format::node(node)).collect();
                    let dead = &known - &live_nodes;
                    let mut known_nodes = self.broker.known_nodes.lock();
                    known_nodes.retain(|node| !dead.contains(node));
                    known_nodes.extend(&live_nodes);
                    drop(known_nodes);
                    if !dead.is_empty() {
                        hub.drop_users_of(self.broker, &dead);
                    }
                }
            }
        }
        let gaps = snapshots
            .into_iter()
            .map(|(asked, it)| usize::from(hub.load(self.broker, &asked, it, &live_nodes)));
        let gaps = gaps.sum();
        let mut errors = answers.iter().filter_map(|(_, reply)| reply.as_ref().err());
        let outcome = errors.find(|it| needs_new_connection(it)).map_or(Ok(gaps), |it| Err(it.to_string()));
        for (answer, reply) in answers {
            let reply =
                reply.map_err(|error| TopicError::Broker(format!("the broker has refused it: {error}")));
            let _ = answer.send(reply.map(|value| value != Value::Int(0)));
        }
        outcome
    }

    fn add_heartbeat(&mut self) {
        self.on_node("beat", ("nodes", ""), NODE_LIFETIME);
        self.expected.push(Expected::LiveNodes(self.broker.known_nodes.lock().clone()));
    }

    fn on_topic(&mut self, operation: &str, topic: &str, options: TopicOptions) -> &mut Pipeline {
        let Context { names, publish_script, topic_script, .. } = &*self.context;
        let script = if operation == "publish" { publish_script } else { topic_script };
        let idle = if options.history > 0 { options.expire } else { POSITION_LIFETIME };
        let lifetimes = [idle, idle.max(3 * RENEWAL_INTERVAL)].map(|it| it.as_millis().max(1) as u64);
        let keys = ["head", "history", "presence"].map(|kind| names.key(kind, topic));
        let command = self.pipeline.cmd("EVALSHA").arg(script).arg(keys.len()).arg(&keys[..]);
        command
            .arg(operation)
            .arg(names.channel(topic))
            .arg(format!("{:x}", fastrand::u64(..)))
            .arg(&lifetimes[..])
    }

    fn on_node(&mut self, operation: &str, (kind, name): (&str, &str), lifetime: Duration) -> &mut Pipeline {
        let command = self.pipeline.cmd("EVALSHA").arg(&self.context.node_script).arg(1);
        let command = command.arg(self.context.names.key(kind, name)).arg(operation);
        command.arg(format!("{:x}", self.broker.node)).arg(lifetime.as_millis() as u64)
    }
}

/// The broker has dropped its scripts, or a failover has made it a replica.
fn needs_new_connection(error: &RedisError) -> bool {
    matches!(error.code(), Some("NOSCRIPT" | "READONLY"))
}
