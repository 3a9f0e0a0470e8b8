//! The names and the bytes at the broker: format 1, as docs/cluster.md has it. Released nodes and stored histories
//! depend on it, so a change needs a new version and a migration.

use std::sync::Arc;

use lapps_doc::json;
use redis::{FromRedisValue, Value};

use crate::topics::mirror::{Entry, Snapshot};
use crate::topics::presence::Node;
use crate::topics::{Format, Message, Position, User};

const PREFIX: &str = "lapps:1";

/// Whatever is in braces decides a key's hash slot, so all of a topic is in one.
#[derive(Clone)]
pub struct Names {
    application: String,
    /// Channels belong to no database, so their names have it.
    channel_prefix: String,
}

impl Names {
    /// The name of an application has no `/`.
    pub fn new(application: &str, database: i64) -> Self {
        Self {
            application: application.into(),
            channel_prefix: format!("{PREFIX}:{database}:{{{application}/"),
        }
    }

    pub fn key(&self, kind: &str, name: &str) -> String {
        format!("{PREFIX}:{kind}:{{{}/{name}}}", self.application)
    }

    pub fn channel(&self, topic: &str) -> String {
        format!("{}{topic}}}", self.channel_prefix)
    }

    /// That of no topic.
    pub fn trial_channel(&self) -> String {
        format!("{}}}trial", self.channel_prefix)
    }

    pub fn topic_of<'a>(&self, channel: &'a [u8]) -> Option<&'a str> {
        str::from_utf8(channel).ok()?.strip_prefix(&self.channel_prefix)?.strip_suffix('}')
    }
}

/// The part of an entry that follows its position.
pub fn message_body(message: &Message) -> Vec<u8> {
    let format = match message.format {
        Format::Text => "t",
        Format::Binary => "b",
        Format::Json => "j",
    };
    [format!("{format} {} ", message.except.as_deref().unwrap_or("-")).as_bytes(), &message.payload].concat()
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

/// Reads the reply of `load` in scripts/topic.lua. It leaves out what is damaged, which makes a gap.
pub fn snapshot(reply: Value) -> Option<Snapshot> {
    type Reply = (String, String, u64, Vec<Vec<u8>>, Vec<Vec<u8>>);
    let (head, base, closes, entries, presence) = Reply::from_redis_value(reply).ok()?;
    let message = |bytes: &Vec<u8>| -> Option<(Position, Message)> {
        if let Entry::Message(position, message) = entry(bytes)? { Some((position, message)) } else { None }
    };
    let users =
        presence.chunks_exact(2).filter_map(|it| Some((node(word(&mut &it[0][..])?)?, user(&it[1])?)));
    let head: Position = head.parse().ok()?;
    // A history that was fetched apart may be ahead. The channel brings those messages too.
    let messages = entries.iter().filter_map(message).filter(|it| it.0.number <= head.number).collect();
    Some(Snapshot { head, base: base.parse().ok()?, messages, closes, users: users.collect() })
}

/// Whether a reply of `load` has a size in place of its messages or its users.
pub fn is_partial(reply: &Value) -> bool {
    matches!(reply.as_sequence(), Some([_, _, _, Value::Int(_), _] | [_, _, _, _, Value::Int(_)]))
}

/// Fills such a reply from a later one. It keeps its head, as the channel has brought all that came after that.
pub fn complete(reply: &mut Value, later: Value) {
    if let (Value::Array(parts), Value::Array(later)) = (reply, later)
        && let ([_, base, _, entries, users], Ok([_, later_base, _, later_entries, later_users])) =
            (&mut parts[..], <[Value; 5]>::try_from(later))
    {
        if let Value::Int(_) = entries {
            (*base, *entries) = (later_base, later_entries);
        }
        if let Value::Int(_) = users {
            *users = later_users;
        }
    }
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
