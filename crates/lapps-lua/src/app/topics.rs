//! The host's calls on topics, as Lua functions. Each gives a ticket, 0 for none, or nil and a reason.

use std::time::Duration;

use lapps_doc::{Value, json};
use lapps_hub::{Format, LEASE_LIFETIME, Message, Recall, Subscription, TopicError, TopicOptions, User};
use mlua::{BString, FromLua, Lua, Table};

use super::bindings::{Binder, close_code};
use super::tables::{Tables, conclude, is_utf8};
use super::{Host, Ticket};
use crate::call::{self, Call, Content, Outcome};

const TOPIC_BYTES_MAX: usize = 1024;

/// Of a user's `id` and `info`, as JSON. Every subscriber gets a copy.
const USER_BYTES_MAX: usize = 16 * 1024;

/// Longer than any `conn.id`.
const ID_BYTES_MAX: usize = 64;

/// As `lua/app/topics.lua` has them.
struct GivenOptions(TopicOptions);

/// A count, or a position.
struct GivenRecall(Recall);

pub fn bind<H: Host>(binder: &Binder<H>, tables: Tables) -> mlua::Result<()> {
    type Wish = (u64, BString, GivenOptions, Option<GivenRecall>, Option<BString>, Option<usize>);
    binder.add("subscribe", |host, (handle, name, options, recall, user, count_max): Wish| {
        let wish = Subscription {
            options: options.0,
            recall: recall.map(|it| it.0),
            user: user.map(|text| present_user(&text)).transpose()?,
            count_max: count_max.unwrap_or(Subscription::COUNT_MAX),
            may_wait: true,
        };
        ticket(Ok(host.subscribe(handle, topic(&name)?, wish)))
    })?;
    binder.add("unsubscribe", |host, (handle, name): (u64, BString)| {
        topic(&name).map(|topic| host.unsubscribe(handle, topic))
    })?;
    binder.add(
        "disconnect",
        |host, (name, options, code, reason): (BString, GivenOptions, f64, BString)| {
            ticket(host.disconnect(topic(&name)?, options.0, close_code(code)?, &reason.to_string()))
        },
    )?;
    binder.add("history", |host, (name, options, recall): (BString, GivenOptions, GivenRecall)| {
        ticket(Ok(host.history(topic(&name)?, options.0, recall.0)))
    })?;
    binder.add("presence", |host, (name, options): (BString, GivenOptions)| {
        ticket(Ok(host.presence(topic(&name)?, options.0)))
    })?;
    binder.add("claim", |host, task: BString| ticket(host.claim(&task.to_string())))?;
    binder
        .calls
        .set("lease_seconds", binder.lua.create_function(|_, ()| Ok(LEASE_LIFETIME.as_secs_f64()))?)?;
    let host = binder.context.host.clone();
    let publish = move |call: &Call| -> Outcome {
        let Content::String(name) = call.argument(1).content() else { return Err("no topic".into()) };
        let [history, expire] = [5, 6].map(|number| call.argument(number).number().unwrap_or(0.0));
        let options = options(history, expire, matches!(call.argument(7).content(), Content::Boolean(true)));
        let published =
            message(call, tables).and_then(|it| ticket(host.borrow_mut().publish(topic(name)?, options, it)));
        conclude(call, published.map(|ticket| call.push_number(ticket.into())))
    };
    binder.calls.set("publish", call::function(binder.lua, publish)?)
}

/// From the arguments after the topic: the data, whether a string is binary, and the id to leave out.
fn message(call: &Call, tables: Tables) -> Result<Message, String> {
    let [data, is_binary, except] = [2, 3, 4].map(|number| call.argument(number).content());
    let (format, payload) = match (data, is_binary) {
        (Content::String(bytes), Content::Boolean(true)) => (Format::Binary, bytes.into()),
        (Content::String(bytes), _) if is_utf8(bytes) => (Format::Text, bytes.into()),
        (Content::String(_), _) => {
            return Err(r#"text must be UTF-8; for other bytes give kind = "binary""#.into());
        }
        _ => {
            let (document, mut text) =
                (tables.read(call, call.argument(2), true, Value::Null), Vec::with_capacity(256));
            json::encode(&document.map_err(|it| it.to_string())?, 0, &mut text)
                .map_err(|it| it.to_string())?;
            (Format::Json, text.into())
        }
    };
    let except = match except {
        Content::String(id)
            if (1..=ID_BYTES_MAX).contains(&id.len()) && id.iter().all(u8::is_ascii_hexdigit) =>
        {
            Some(String::from_utf8_lossy(id).into())
        }
        Content::String(_) => return Err("`except` must be a conn.id".into()),
        _ => None,
    };
    Ok(Message { format, payload, except })
}

fn ticket(outcome: Result<Option<Ticket>, TopicError>) -> Result<Ticket, String> {
    outcome.map(|ticket| ticket.unwrap_or(0)).map_err(|error| error.to_string())
}

fn topic(name: &[u8]) -> Result<&str, String> {
    let name = str::from_utf8(name).ok().filter(|name| (1..=TOPIC_BYTES_MAX).contains(&name.len()));
    name.ok_or_else(|| format!("a topic is 1 to {TOPIC_BYTES_MAX} bytes of UTF-8"))
}

fn present_user(text: &[u8]) -> Result<User, String> {
    if text.len() > USER_BYTES_MAX {
        return Err("for presence, conn.user.id and conn.user.info may have 16 KiB of JSON".into());
    }
    json::decode(text)
        .ok()
        .and_then(User::of)
        .ok_or_else(|| "for presence, conn.user.id must be a string".into())
}

fn options(history: f64, expire: f64, is_latest: bool) -> TopicOptions {
    let expire = Duration::from_millis(((expire * 1000.0) as u64).min(u32::MAX as u64 * 1000));
    TopicOptions { history: history as usize, expire, is_latest }
}

impl FromLua for GivenOptions {
    fn from_lua(value: mlua::Value, lua: &Lua) -> mlua::Result<Self> {
        let table = Table::from_lua(value, lua)?;
        Ok(Self(options(table.get("history")?, table.get("expire")?, table.get("is_latest")?)))
    }
}

impl FromLua for GivenRecall {
    fn from_lua(value: mlua::Value, lua: &Lua) -> mlua::Result<Self> {
        Ok(Self(match value {
            mlua::Value::String(text) => Recall::Since(text.to_str().ok().and_then(|text| text.parse().ok())),
            count => Recall::Last(f64::from_lua(count, lua)? as usize),
        }))
    }
}
