//! The names and the bytes at the broker: format 1, as docs/reference/broker-format.md has it. Released nodes and
//! stored histories depend on it, so a change needs a new version and a migration.

use std::sync::Arc;

use lapps_doc::json;
use lapps_redis::{Slot, slot_of_tag};

use crate::topics::mirror::Entry;
use crate::topics::presence::Node;
use crate::topics::{Format, Message, Position, TopicOptions, User};

const PREFIX: &str = "lapps:1";

/// Whatever is in braces decides a key's hash slot, so all of a topic is in one.
#[derive(Clone)]
pub struct Names {
    /// `{APP/`.
    opening: String,
    /// Channels belong to no database, so their names have it.
    channel_prefix: String,
}

/// One step of reading a topic.
pub struct Page {
    pub attempt: u64,
    pub is_first: bool,
    pub options: TopicOptions,
    /// Whether messages are wanted, and the position of the last one that the node has.
    pub since: Option<Option<Position>>,
    /// Whether users are wanted, and where their list goes on.
    pub cursor: Option<String>,
    /// The reply has no more than this of messages and users.
    pub bytes_max: usize,
}

/// Goes before an entry on a sharded channel, and lets a node restore a handler's order across shards.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp {
    pub handler: u64,
    pub number: u64,
    /// The handler has just used another shard.
    pub follows: bool,
}

impl Names {
    /// The name of an application has no `/`.
    pub fn new(application: &str, database: u32) -> Self {
        let opening = format!("{{{application}/");
        Self { channel_prefix: format!("{PREFIX}:{database}:{opening}"), opening }
    }

    pub fn key<'a>(&'a self, kind: &'a str, name: &'a str) -> [&'a [u8]; 7] {
        [PREFIX, ":", kind, ":", &self.opening, name, "}"].map(str::as_bytes)
    }

    pub fn channel<'a>(&'a self, topic: &'a str) -> [&'a [u8]; 3] {
        [&self.channel_prefix, topic, "}"].map(str::as_bytes)
    }

    pub fn node_channel(&self, node: Node) -> String {
        format!("{}}}{node:x}", self.channel_prefix)
    }

    pub fn is_node_channel(&self, channel: &[u8], node: Node) -> bool {
        !channel.ends_with(b"}") && channel == self.node_channel(node).as_bytes()
    }

    /// That of no topic and no node.
    pub fn trial_channel(&self) -> String {
        format!("{}}}trial", self.channel_prefix)
    }

    pub fn topic_of<'a>(&self, channel: &'a [u8]) -> Option<&'a str> {
        str::from_utf8(channel).ok()?.strip_prefix(&self.channel_prefix)?.strip_suffix('}')
    }

    pub fn slot(&self, name: &str) -> Slot {
        slot_of_tag(&[&self.opening.as_bytes()[1..], name.as_bytes()])
    }
}

impl Stamp {
    pub fn text(stamp: Option<Self>) -> String {
        let text = |it: Self| format!("o {:x} {} {} ", it.handler, it.number, u8::from(it.follows));
        stamp.map(text).unwrap_or_default()
    }

    /// Takes one from the front of an entry.
    pub fn take(entry: &mut &[u8]) -> Option<Self> {
        let mut rest = entry.strip_prefix(b"o ")?;
        let (handler, number) = (node(word(&mut rest)?)?, word(&mut rest)?.parse().ok()?);
        let follows = word(&mut rest)? == "1";
        *entry = rest;
        Some(Self { handler, number, follows })
    }
}

/// The part of an entry that follows its position.
pub fn message_body(message: &Message) -> [&[u8]; 4] {
    let format = match message.format {
        Format::Text => b" t ",
        Format::Binary => b" b ",
        Format::Json => b" j ",
    };
    [format, message.except.as_deref().unwrap_or("-").as_bytes(), b" ", &message.payload]
}

pub fn presence_field(node: Node, id: &str) -> String {
    format!("{node:x} {id}")
}

pub fn user_json(user: &User) -> Vec<u8> {
    let mut text = Vec::new();
    // An entry has been made from JSON, or checked for it.
    let _ = json::encode(&user.entry, 0, &mut text);
    text
}

pub fn node(text: &str) -> Option<Node> {
    Node::from_str_radix(text, 16).ok()
}

/// Checks whatever workers rely on, as anybody may write to the broker.
pub fn entry(mut rest: &[u8]) -> Option<Entry> {
    let (kind, first) = (word(&mut rest)?, word(&mut rest)?);
    Some(match kind {
        "m" => {
            let format = match word(&mut rest)? {
                "t" => Format::Text,
                "j" => Format::Json,
                other => (other == "b").then_some(Format::Binary)?,
            };
            let except = Some(word(&mut rest)?).filter(|&id| id != "-").map(Box::from);
            (format == Format::Binary || str::from_utf8(rest).is_ok()).then_some(())?;
            Entry::Message(first.parse().ok()?, Message { format, payload: rest.into(), except })
        }
        "x" => Entry::Close {
            count: first.parse().ok()?,
            code: word(&mut rest)?.parse().ok()?,
            reason: text(rest)?,
        },
        "j" => Entry::Join(node(first)?, user(rest)?),
        "l" => Entry::Leave(node(first)?, text(rest)?),
        _ => return None,
    })
}

/// From a field of a topic's presence, and its value.
pub fn present_user(mut field: &[u8], value: &[u8]) -> Option<(Node, User)> {
    Some((node(word(&mut field)?)?, user(value)?))
}

fn word<'a>(rest: &mut &'a [u8]) -> Option<&'a str> {
    let (word, after) = rest.split_at(rest.iter().position(|&byte| byte == b' ')?);
    *rest = &after[1..];
    str::from_utf8(word).ok()
}

fn text(bytes: &[u8]) -> Option<Arc<str>> {
    str::from_utf8(bytes).ok().map(Arc::from)
}

fn user(text: &[u8]) -> Option<User> {
    let user = User::of(json::decode(text).ok()?)?;
    if user.fits() {
        return Some(user);
    }
    tracing::warn!("the `info` of a user on another node is nested too deep, and is left out");
    user.without_info()
}
