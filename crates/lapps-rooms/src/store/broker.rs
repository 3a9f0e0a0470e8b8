//! The store of a cluster: each operation is one call of `rooms.lua` at the broker.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use lapps_hub::{Hub, ScriptCall, ScriptError};
use lapps_redis::Frame;
use tracing::{info, warn};

use super::operation::*;
use crate::job::{Image, Page};
use crate::key::{BUCKETS, RoomKey};
use crate::view::Holder;

/// The places in [`scripts`]. A broker that is out of memory refuses only the first.
const GROWING: usize = 0;
const HARMLESS: usize = 1;

/// The broker drops a node for which too much is waiting. So a reply larger than this is asked for again, with room.
const USUAL_REPLY_BYTES: usize = 4096;

const ABSENT: Bytes = Bytes::from_static(b"-");

pub struct BrokerStore(Arc<Shared>);

struct Shared {
    application: String,
    hub: Weak<Hub>,
    has_durable_kinds: AtomicBool,
    /// For each bucket, whether its shard's settings have been asked for.
    is_inspected: [AtomicBool; BUCKETS as usize],
    has_warned: [AtomicBool; 2],
}

pub fn scripts() -> Vec<String> {
    let constants =
        format!("local DUE_COUNT_MAX, POSTPONE_MS, CHECK_MS = {DUE_COUNT_MAX}, {POSTPONE_MS}, {CHECK_MS}");
    let text = include_str!("rooms.lua");
    ["", " flags=allow-oom"].map(|flags| format!("#!lua{flags}\n{constants} {text}")).into()
}

pub fn key_name(application: &str, kind: &str, bucket: u8, room: &str) -> String {
    format!("lapps:rooms:{kind}:{{{application}/{bucket}}}{room}")
}

impl BrokerStore {
    pub fn new(application: &str, hub: &Arc<Hub>) -> Self {
        Self(Arc::new(Shared {
            application: application.into(),
            hub: Arc::downgrade(hub),
            has_durable_kinds: false.into(),
            is_inspected: std::array::from_fn(|_| false.into()),
            has_warned: Default::default(),
        }))
    }
}

impl Store for BrokerStore {
    fn submit(&self, operations: Vec<Operation>, recipient: Arc<dyn Recipient>) {
        let Some(hub) = self.0.hub.upgrade() else { return };
        for operation in operations {
            let reply_bytes = match &operation {
                Operation::Read(read) if read.range.count > 1 => PAGE_BYTES_MAX,
                _ => USUAL_REPLY_BYTES,
            };
            self.0.ask(&hub, operation, reply_bytes, recipient.clone());
        }
        hub.flush();
    }

    fn prepare(&self, _: Option<&Path>, is_durable: bool) -> Result<(), String> {
        if is_durable && !self.0.has_durable_kinds.swap(true, Ordering::Relaxed) {
            info!("`{}` keeps its durable rooms at the broker", self.0.application);
            let hub = self.0.hub.upgrade();
            hub.iter().for_each(|hub| (0..BUCKETS).step_by(8).for_each(|bucket| self.0.inspect(hub, bucket)));
        }
        Ok(())
    }

    fn has_buckets(&self) -> bool {
        true
    }
}

impl Shared {
    fn ask(self: &Arc<Self>, hub: &Hub, operation: Operation, reply_bytes: usize, to: Arc<dyn Recipient>) {
        let (bucket, room) = match &operation {
            Operation::Claim(Claim { key, .. }) | Operation::Read(Read { key, .. }) => {
                (key.bucket(), Some(key))
            }
            Operation::Commit(commit) => (commit.key.bucket(), Some(&commit.key)),
            Operation::Due(bucket, _) => (*bucket, None),
        };
        let mut words = vec![self.key("due", bucket, ""), self.key("epoch", bucket, "")];
        if let Some(room) = room {
            words.extend(["record", "values", "names"].map(|kind| self.key(kind, bucket, room.as_str())));
        }
        let key_count = words.len();
        self.push_arguments(&mut words, &operation, reply_bytes);
        let script = if grows(&operation) { GROWING } else { HARMLESS };
        let shared = self.clone();
        let done = Box::new(move |reply| shared.take_reply(operation, reply, to));
        hub.call_script(&bucket.to_string(), ScriptCall { script, words, key_count, reply_bytes, done });
    }

    fn key(&self, kind: &str, bucket: u8, room: &str) -> Bytes {
        key_name(&self.application, kind, bucket, room).into()
    }

    fn push_arguments(&self, words: &mut Vec<Bytes>, operation: &Operation, reply_bytes: usize) {
        let text = |value: &dyn ToString| Bytes::from(value.to_string());
        let flag = |is_set| Bytes::from_static(if is_set { b"1" } else { b"0" });
        let holder = |it: Holder| Bytes::from(format!("{:x} {}", it.node, it.lease));
        let optional = |it: &Option<Bytes>| it.as_ref().map_or(ABSENT, |it| [b"+", &it[..]].concat().into());
        match operation {
            Operation::Claim(it) => words.extend([
                "claim".into(),
                text(&it.key.as_str()),
                holder(it.holder),
                text(&it.token),
                it.replaces.map_or(ABSENT, holder),
                flag(it.is_durable),
                text(&it.now_ms),
                text(&reply_bytes),
            ]),
            Operation::Read(Read { key, epoch, range, .. }) => words.extend([
                "read".into(),
                text(&key.as_str()),
                text(epoch),
                range.start.clone(),
                range.end.clone(),
                text(&range.count),
                flag(range.is_reversed),
                text(&reply_bytes),
            ]),
            Operation::Commit(it) => {
                let changes = &it.changes;
                words.extend([
                    "commit".into(),
                    text(&it.key.as_str()),
                    text(&it.epoch),
                    text(&it.serial),
                    holder(it.holder),
                    flag(it.is_durable),
                    flag(changes.clears),
                    optional(&changes.state),
                    optional(&changes.alarms),
                    changes.due_ms.map_or(ABSENT, |due| due.map_or("never".into(), |time| text(&time))),
                    optional(&changes.release),
                ]);
                words
                    .extend(changes.entries.iter().flat_map(|(name, value)| [name.clone(), optional(value)]));
            }
            Operation::Due(bucket, by_ms) => {
                words.extend(["due".into(), text(by_ms), self.key("record", *bucket, "")]);
            }
        }
    }

    fn take_reply(
        self: Arc<Self>,
        operation: Operation,
        reply: Result<Frame, ScriptError>,
        to: Arc<dyn Recipient>,
    ) {
        let Some(hub) = self.hub.upgrade() else { return };
        let result = match (&operation, reply) {
            (_, Err(error)) => Err(StoreError { reason: error.reason, may_have_written: error.may_have_run }),
            (&Operation::Due(bucket, _), Ok(reply)) => {
                self.inspect(&hub, bucket);
                Ok(Response::Due(reply.items().iter().filter_map(Frame::text).map(RoomKey::new).collect()))
            }
            (_, Ok(reply)) => match reply.items() {
                [word, size] if word.text() == Some("large") => {
                    self.ask(&hub, operation, size.number().unwrap_or(usize::MAX / 2), to);
                    return hub.flush();
                }
                [word, format] if word.text() == Some("format") => Err(StoreError {
                    reason: format!(
                        "a room at the broker has the format {}, which a later release of lapps has written",
                        format.text().unwrap_or_default()
                    ),
                    may_have_written: false,
                }),
                items => response(items).ok_or_else(|| StoreError {
                    reason: "the room's record at the broker is not of format 1".into(),
                    may_have_written: false,
                }),
            },
        };
        to.take_all(vec![Done { operation, result }]);
    }

    /// A broker that was away at the start is asked once it has answered for the bucket.
    fn inspect(self: &Arc<Self>, hub: &Hub, bucket: u8) {
        let is_inspected = &self.is_inspected[usize::from(bucket)];
        if !self.has_durable_kinds.load(Ordering::Relaxed) || is_inspected.swap(true, Ordering::Relaxed) {
            return;
        }
        let shared = self.clone();
        let done = Box::new(move |reply: Result<Frame, _>| match reply {
            Ok(reply) => shared.warn_of(reply.text().unwrap_or_default()),
            Err(_) => shared.is_inspected[usize::from(bucket)].store(false, Ordering::Relaxed),
        });
        let words = vec![self.key("due", bucket, ""), "inspect".into()];
        let call = ScriptCall { script: HARMLESS, words, key_count: 1, reply_bytes: USUAL_REPLY_BYTES, done };
        hub.call_script(&bucket.to_string(), call);
        hub.flush();
    }

    fn warn_of(&self, info: &str) {
        let field = |name: &str| info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        let (name, is_first) =
            (&self.application, |place: usize| !self.has_warned[place].swap(true, Ordering::Relaxed));
        if field("aof_enabled") == Some("0") && is_first(0) {
            warn!(
                "the broker does not write each change to disk, so its restart loses durable rooms of `{name}`\n\
                 help: give it `appendonly yes`, and `appendfsync always` to lose nothing when its machine fails"
            );
        }
        if let Some(policy) = field("maxmemory_policy").filter(|it| it.starts_with("allkeys"))
            && field("maxmemory") != Some("0")
            && is_first(1)
        {
            warn!(
                "the broker evicts any key when it is full ({policy}), and so may lose durable rooms of `{name}`\n\
                 help: give it `maxmemory-policy noeviction`"
            );
        }
    }
}

/// A full broker still lets rooms be read, emptied and handed over.
fn grows(operation: &Operation) -> bool {
    let Operation::Commit(commit) = operation else { return false };
    let changes = &commit.changes;
    let has_state = [&changes.state, &changes.alarms].into_iter().flatten().any(|it| !it.is_empty());
    changes.release.is_none() && (has_state || changes.entries.values().any(Option::is_some))
}

fn response(items: &[Frame]) -> Option<Response> {
    let bytes = |frame: &Frame| frame.bytes().map(Bytes::copy_from_slice);
    Some(match (items.first()?.text()?, &items[1..]) {
        ("deposed", []) => Response::Deposed,
        ("committed", [size]) => Response::Committed(size.number()?),
        ("held", [holder]) => {
            let (node, lease) = holder.text()?.split_once(' ')?;
            Response::Held(Holder { node: u64::from_str_radix(node, 16).ok()?, lease: lease.parse().ok()? })
        }
        ("claimed", [epoch, durable, size, state, alarms, members]) => Response::Claimed(Record {
            epoch: epoch.number()?,
            is_durable: durable.text()? == "1",
            entry_bytes: size.number()?,
            image: Image { state: bytes(state)?, alarms: bytes(alarms)?, members: bytes(members)? },
        }),
        ("page", [has_more, pairs @ ..]) => {
            let entries = pairs.chunks_exact(2).map(|pair| bytes(&pair[0]).zip(bytes(&pair[1])));
            let entries = entries.collect::<Option<Vec<_>>>()?;
            let last = entries.last().filter(|_| has_more.number() == Some(1)).map(|it| it.0.clone());
            Response::Page(Page { entries, last })
        }
        _ => return None,
    })
}
