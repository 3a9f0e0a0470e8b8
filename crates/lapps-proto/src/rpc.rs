//! The envelope of the LAppS protocol: what clients may send, what services may send, and the server's own replies.

mod envelope;
#[cfg(test)]
mod tests;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lapps_doc::{Limit, Sink, Text, Value, cbor, json};

pub use self::envelope::{Envelope, MessageType, WithParams};
use crate::Kind;

/// The subprotocol under which the same objects travel as JSON text.
pub const JSON_PROTOCOL: &str = "lapps.json";

/// The channels of messages from topics, and of changes in their presence.
const TOPIC_CHANNEL: i64 = -1;
const PRESENCE_CHANNEL: i64 = -2;

/// That of messages to a user.
const USER_CHANNEL: i64 = -3;

/// That of rooms.
const ROOM_CHANNEL: i64 = -5;

/// The method by which a client answers a call from the server.
pub const ANSWER_METHOD: &str = "_answer";

pub const PARSE_ERROR: i64 = -32700;
pub const INVALID_REQUEST: i64 = -32600;

/// How much more than its own length a message to a service may weigh once decoded. One byte can stand for a hundred.
const EXPANSION_MAX: usize = 256 << 20;

/// Why bytes are not a value in their encoding.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error(transparent)]
    Cbor(#[from] cbor::Error),
    #[error(transparent)]
    Json(#[from] json::SyntaxError),
}

/// Why a client's message goes no further.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Rejection {
    Unreadable(String),
    Invalid(&'static str),
}

impl From<Unreadable> for Rejection {
    #[cold]
    fn from(error: Unreadable) -> Self {
        Self::Unreadable(error.to_string())
    }
}

impl Rejection {
    /// The error response that the client gets. It has none of the client's bytes.
    pub fn reply(&self) -> Value {
        self.reply_to(None)
    }

    /// Likewise, for a call that may have an id.
    pub fn reply_to(&self, id: Option<u64>) -> Value {
        let (code, message, detail) = match self {
            Self::Unreadable(error) => (PARSE_ERROR, "Parse error", error.clone()),
            Self::Invalid(rule) => (INVALID_REQUEST, "Invalid Request", (*rule).into()),
        };
        let error =
            object([("code", code.into()), ("data", detail.as_str().into()), ("message", message.into())]);
        let reply = error.and_then(|error| {
            let members = [("cid", 0.into()), ("error", error), ("status", 0.into())].into_iter();
            let members = members.chain(id.map(|id| ("id", Value::Unsigned(id))));
            Value::object(members.map(|(key, value)| (key.into(), value)).collect())
        });
        reply.expect("it is small")
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Cbor,
    Json,
}

impl Encoding {
    #[inline]
    pub fn kind(self) -> Kind {
        if self == Self::Json { Kind::Text } else { Kind::Binary }
    }

    #[inline]
    pub fn feed(self, bytes: &[u8], sink: &mut impl Sink) -> Result<(), Unreadable> {
        match self {
            Self::Cbor => Ok(cbor::feed(bytes, sink)?),
            Self::Json => Ok(json::feed(bytes, sink)?),
        }
    }

    #[inline]
    pub fn write(self, message: &Value, output: &mut Vec<u8>) -> Result<(), json::EncodeError> {
        match self {
            Self::Cbor => cbor::encode(message, output),
            Self::Json => json::encode(message, 0, output)?,
        }
        Ok(())
    }

    /// The response to `_presence` or, with a position, to `_subscribe`. Its `count` users are encoded already, and in
    /// JSON those of one page have their commas.
    pub fn presence_response(
        self,
        position: Option<&str>,
        count: usize,
        pages: &[impl AsRef<[u8]>],
    ) -> Vec<u8> {
        let (before, after) = self.around_result(true);
        let mut output =
            Vec::with_capacity(pages.iter().map(|page| page.as_ref().len() + 1).sum::<usize>() + 128);
        output.extend_from_slice(before);
        let is_json = self == Self::Json;
        if let Some(position) = position {
            output.extend_from_slice(if is_json { br#"{"position":"# } else { b"\xa2\x68position" });
            self.write(&position.into(), &mut output).expect("a position is short text");
            output.extend_from_slice(if is_json { br#","presence":"# } else { b"\x68presence" });
        }
        if is_json {
            output.push(b'[')
        } else {
            cbor::encode_array_head(count, &mut output)
        }
        for (number, page) in pages.iter().enumerate() {
            output.extend((is_json && number > 0).then_some(b','));
            output.extend_from_slice(page.as_ref());
        }
        if is_json {
            output.extend_from_slice(if position.is_some() { b"]}" } else { b"]" });
        }
        output.extend_from_slice(after);
        output
    }

    /// What stands before and behind the result in a response. The result must leave two levels of depth for it.
    #[inline]
    pub fn around_result(self, has_result: bool) -> (&'static [u8], &'static [u8]) {
        match self {
            Self::Cbor if has_result => (b"\xa3\x63cid\x00\x66result\x81", b"\x66status\x01"),
            Self::Cbor => (b"\xa3\x63cid\x00\x66result\x80", b"\x66status\x01"),
            Self::Json => (br#"{"cid":0,"result":["#, br#"],"status":1}"#),
        }
    }
}

/// Decodes and checks a binary message for a service. `spare` is as for [`cbor::decode_over`].
#[inline]
pub fn read_cbor(bytes: &[u8], spare: Value) -> Result<(MessageType, Value), Rejection> {
    let message = cbor::decode_over(spare, bytes, bytes.len() + EXPANSION_MAX).map_err(Unreadable::Cbor)?;
    Ok((check_inbound(&message).map_err(Rejection::Invalid)?, message))
}

pub enum TopicData<'a> {
    Document(Value),
    /// Text is UTF-8.
    Bytes(Kind, &'a [u8]),
}

pub fn topic_message(topic: &str, position: &str, data: TopicData) -> Result<Value, Limit> {
    with_data([("cid", TOPIC_CHANNEL.into()), ("position", position.into()), ("topic", topic.into())], data)
}

pub fn user_message(data: TopicData) -> Result<Value, Limit> {
    with_data([("cid", USER_CHANNEL.into())], data)
}

pub fn room_message(kind: &str, id: &str, data: TopicData) -> Result<Value, Limit> {
    with_data([("cid", ROOM_CHANNEL.into()), ("id", id.into()), ("room", kind.into())], data)
}

/// The client is no member of the room any more.
pub fn room_ending(kind: &str, id: &str, why: &str) -> Result<Value, Limit> {
    object([("cid", ROOM_CHANNEL.into()), ("id", id.into()), ("left", why.into()), ("room", kind.into())])
}

/// The protocol has no byte strings, so binary data travels in base64, and `kind` says so.
fn with_data<const N: usize>(members: [(&str, Value); N], data: TopicData) -> Result<Value, Limit> {
    let (data, kind) = match data {
        TopicData::Document(document) => (document, None),
        TopicData::Bytes(Kind::Text, text) => (Value::String(Text::new(text)), None),
        TopicData::Bytes(Kind::Binary, bytes) => {
            (BASE64_STANDARD.encode(bytes).as_str().into(), Some("binary"))
        }
    };
    let members = members.into_iter().chain([("message", Value::array(vec![data])?)]);
    let members = members.chain(kind.map(|kind| ("kind", kind.into())));
    Value::object(members.map(|(key, value)| (key.into(), value)).collect())
}

pub fn presence_message(topic: &str, changes: Value) -> Result<Value, Limit> {
    object([
        ("cid", PRESENCE_CHANNEL.into()),
        ("message", Value::array(vec![changes])?),
        ("topic", topic.into()),
    ])
}

#[inline]
fn object<const N: usize>(members: [(&str, Value); N]) -> Result<Value, Limit> {
    Value::object(members.map(|(key, value)| (key.into(), value)).into())
}

/// Gives the type of a client's message to a service, or the rule that it breaks.
#[inline]
pub fn check_inbound(message: &Value) -> Result<MessageType, &'static str> {
    Envelope::of(message).check(false)
}

/// Gives the rule that a service's response or notification breaks, if any.
pub fn check_outbound(message: &Value) -> Result<(), &'static str> {
    let cid = number(message, "cid").ok_or("a message must be an object whose `cid` is a number")?;
    // A script cannot assign absence, only null.
    let status = message.get("status").filter(|status| !matches!(status, Value::Null));
    match status.map(Value::as_f64) {
        Some(Some(0.0)) => {
            let error = message.get("error").unwrap_or(&Value::Null);
            require(number(error, "code").is_some(), "`error.code` must be a number")?;
            require(
                matches!(error.get("message"), Some(Value::String(_))),
                "`error.message` must be a string",
            )
        }
        Some(Some(1.0)) if cid == 0.0 => require(has_array(message, "result"), "`result` must be an array"),
        Some(Some(1.0)) | None if cid != 0.0 => {
            require(has_array(message, "message"), "`message` must be an array")
        }
        _ => Err("`status` must be 0 or 1"),
    }
}

/// A broadcast is held to less: any channel will do, and `status` is not looked at.
pub fn check_broadcast(message: &Value) -> Result<(), &'static str> {
    require(number(message, "cid").is_some(), "a message must be an object whose `cid` is a number")?;
    require(has_array(message, "message"), "`message` must be an array")
}

#[inline]
fn number(object: &Value, name: &str) -> Option<f64> {
    object.get(name)?.as_f64()
}

#[inline]
fn has_array(object: &Value, name: &str) -> bool {
    matches!(object.get(name), Some(Value::Array(_)))
}

#[inline]
fn require(holds: bool, rule: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(rule) }
}
