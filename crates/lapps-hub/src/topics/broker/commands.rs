//! Writes requests as commands. All the keys and channels of one command are in one slot.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use lapps_redis::Command;

use super::RENEWAL_INTERVAL;
use super::format::{self, Names, Stamp};
use super::lease::{self, LEASE_LIFETIME, NODES_LIFETIME};
use super::order::{Order, Request};
use super::tasks::{RECORD_LIFETIME, RUNS_LIFETIME};
use crate::topics::TopicOptions;
use crate::topics::history::HISTORY_BYTES_MAX;
use crate::topics::presence::Node;

/// For how long the position of a topic without history is kept, so that a client may come back to it.
const POSITION_LIFETIME: Duration = Duration::from_secs(60);

/// A busy topic's keys are renewed this often, or sixteen times in their lifetime.
const PERIOD_MAX: Duration = Duration::from_secs(1);

/// How a node speaks to its broker.
#[derive(Clone)]
pub struct Dialect {
    pub names: Names,
    /// Its channels are those of SPUBLISH, which stay on one shard.
    pub is_sharded: bool,
    pub node: Node,
    /// Those of the attachment.
    attached_scripts: Vec<String>,
    /// Sets this node's periods apart from those of others, whose clocks may differ.
    periods: (RandomState, Instant),
}

/// Those of [`Dialect::scripts`].
pub type Digests = Vec<String>;

/// Those of the attachment come behind them.
const OWN_SCRIPTS: usize = 3;

impl Dialect {
    pub fn new(names: Names, is_sharded: bool, node: Node, attached_scripts: Vec<String>) -> Self {
        Self { names, is_sharded, node, attached_scripts, periods: (RandomState::new(), Instant::now()) }
    }

    /// Of the hub's own, a broker that is out of memory refuses only the first.
    pub fn scripts(&self) -> Vec<String> {
        let (publish, count) =
            if self.is_sharded { ("SPUBLISH", "SHARDNUMSUB") } else { ("PUBLISH", "NUMSUB") };
        let [heard, lease, nodes, record] =
            [3 * RENEWAL_INTERVAL, LEASE_LIFETIME, NODES_LIFETIME, RECORD_LIFETIME].map(|it| it.as_millis());
        let constants = format!(
            "local PUBLISH, NUMSUB, HISTORY_BYTES_MAX, HEARD_MS, LEASE_MS, NODES_MS, TASK_RECORD_MS = \
             '{publish}', '{count}', {HISTORY_BYTES_MAX}, {heard}, {lease}, {nodes}, {record}"
        );
        let own: [_; OWN_SCRIPTS] = [
            ("", include_str!("scripts/publish.lua")),
            (" flags=allow-oom", include_str!("scripts/topic.lua")),
            (" flags=allow-oom", include_str!("scripts/node.lua")),
        ];
        let own = own.map(|(flags, text)| format!("#!lua{flags}\n{constants} {text}"));
        own.into_iter().chain(self.attached_scripts.clone()).collect()
    }

    pub fn subscribe_command(&self) -> &'static str {
        if self.is_sharded { "SSUBSCRIBE" } else { "SUBSCRIBE" }
    }

    /// Several requests are messages to one topic.
    pub fn write(&self, digests: &Digests, requests: &[Request], now: Instant, output: &mut Vec<u8>) {
        let [request @ Request { name, order, .. }, ..] = requests else { return };
        let (names, unset) = (&self.names, TopicOptions::default());
        let on_topic = |output, operation, options, words| {
            self.on_topic(digests, output, (operation, name, options), words)
        };
        let on_node = |output, operation, node: Node, word: &str| {
            let mut command = script(output, &digests[2], 3, 3);
            ["nodes", "epochs", "hosts"]
                .into_iter()
                .for_each(|kind| _ = command.joined(&names.key(kind, "")));
            command.word(operation).word(format!("{node:x}")).word(word);
        };
        let on_task = |output, operation, record: &str, replaceable: &str| {
            let mut command = script(output, &digests[2], 1, 3);
            command.joined(&names.key("lease", name)).word(operation).word(record).word(replaceable);
        };
        match order {
            Order::Publish(options, ..) => self.publish(&digests[0], requests, *options, now, output),
            Order::Close(options, code, reason, _) => {
                let mut command = on_topic(output, "close", *options, 2);
                command.word(Stamp::text(request.stamp)).word(format!("{code} {reason}"));
            }
            Order::Renew(options) => _ = on_topic(output, "renew", *options, 0),
            Order::Join(user, is_told) => {
                let mut command = on_topic(output, "join", unset, 3);
                command.word(format::presence_field(self.node, &user.id)).word(format::user_json(user));
                command.number((*is_told).into());
            }
            Order::Leave(node, id, is_told) => {
                let mut command = on_topic(output, "leave", unset, 2);
                command.word(format::presence_field(*node, id)).number((*is_told).into());
            }
            Order::Load(page) => {
                let since =
                    page.since.map_or("done".into(), |it| it.map(|it| it.to_string()).unwrap_or_default());
                let mut command = on_topic(output, "load", page.options, 3);
                command
                    .word(since)
                    .word(page.cursor.as_deref().unwrap_or("done"))
                    .number(page.bytes_max as u64);
            }
            Order::Audit(options, position, is_suspect) => {
                on_topic(output, "audit", *options, 2)
                    .word(position.to_string())
                    .number((*is_suspect).into());
            }
            Order::Subscribe(_) => {
                Command::new(output, 2).word(self.subscribe_command()).joined(&names.channel(name));
            }
            Order::Attend => {
                Command::new(output, 2).word(self.subscribe_command()).word(names.node_channel(self.node));
            }
            // The confirmation looks like the notice that a slot has moved, so the PING stands in for it.
            Order::Unsubscribe => {
                let command = if self.is_sharded { "SUNSUBSCRIBE" } else { "UNSUBSCRIBE" };
                Command::new(output, 2).word(command).joined(&names.channel(name));
                Command::new(output, 1).word("PING");
            }
            Order::Script(call) => {
                let (digest, keys) = (&digests[OWN_SCRIPTS + call.script], call.key_count);
                let mut command = script(output, digest, keys, call.words.len() - keys);
                call.words.iter().for_each(|word| _ = command.word(word));
            }
            Order::Packet(node, packet) => {
                let command = if self.is_sharded { "SPUBLISH" } else { "PUBLISH" };
                Command::new(output, 3).word(command).word(names.node_channel(*node)).word(packet);
            }
            Order::Beat(is_host) => {
                on_node(output, if *is_host { "host" } else { "beat" }, self.node, &lease::own_process());
            }
            Order::Evict(node) => on_node(output, "evict", *node, &names.node_channel(*node)),
            Order::Resign => on_node(output, "resign", self.node, ""),
            Order::Claim(record, replaceable) => on_task(output, "claim", record, replaceable),
            Order::Release(record) => on_task(output, "release", record, ""),
            Order::NoteRun(time, is_due, _) => {
                let mut command = script(output, &digests[2], 1, 3);
                command.joined(&names.key("runs", name)).word(if *is_due { "due" } else { "begin" });
                command.number(*time).number(RUNS_LIFETIME.as_secs());
            }
            Order::Fence
            | Order::Barrier(_)
            | Order::Ping
            | Order::Listen
            | Order::Unlisten
            | Order::WantBeat => {
                Command::new(output, 1).word("PING");
            }
        }
    }

    fn publish(
        &self,
        digest: &str,
        requests: &[Request],
        options: TopicOptions,
        now: Instant,
        output: &mut Vec<u8>,
    ) {
        let (names, topic, (idle_ms, period_ms)) = (&self.names, &requests[0].name, lifetime(options));
        let periods = now.saturating_duration_since(self.periods.1).as_millis() as u64 / period_ms;
        let mut command = script(output, digest, 2, 6 + requests.len());
        command.joined(&names.key("head", topic)).joined(&names.key("history", topic));
        command
            .joined(&names.channel(topic))
            .word(tag())
            .number(self.periods.0.hash_one((periods, idle_ms)) >> 32);
        command.number(idle_ms).number(options.history as u64).word(Stamp::text(requests[0].stamp));
        for request in requests {
            if let Order::Publish(_, message, _) = &request.order {
                command.joined(&format::message_body(message));
            }
        }
    }

    fn on_topic<'a>(
        &self,
        digests: &Digests,
        output: &'a mut Vec<u8>,
        (operation, topic, options): (&str, &str, TopicOptions),
        words: usize,
    ) -> Command<'a> {
        let mut command = script(output, &digests[1], 3, 4 + words);
        for kind in ["head", "history", "presence"] {
            command.joined(&self.names.key(kind, topic));
        }
        command.word(operation).joined(&self.names.channel(topic)).word(tag()).number(lifetime(options).0);
        command
    }
}

fn script<'a>(output: &'a mut Vec<u8>, digest: &str, keys: usize, arguments: usize) -> Command<'a> {
    let mut command = Command::new(output, 3 + keys + arguments);
    command.word("EVALSHA").word(digest).number(keys as u64);
    command
}

/// Of a topic that nobody hears, with room for one period, and that period. Both are in milliseconds.
fn lifetime(options: TopicOptions) -> (u64, u64) {
    let idle = if options.history > 0 { options.expire } else { POSITION_LIFETIME };
    let period_ms = (idle / 16).min(PERIOD_MAX).as_millis().max(1) as u64;
    (idle.as_millis() as u64 + period_ms, period_ms)
}

/// For a position. It begins with no zero, as a position is compared as a text too.
fn tag() -> String {
    format!("{:x}", fastrand::u64(..))
}
