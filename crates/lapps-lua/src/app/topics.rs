//! The host's calls on topics, as Lua functions.
//!
//! Each takes a topic and its three options first. It gives a ticket, or 0 and the answer, or nil and a misuse.

use std::time::Duration;

use lapps_doc::{Value, is_utf8, json};
use lapps_hub::{Format, Message, Recall, Sender, Subscription, TopicOptions, USER_TOPIC_PREFIX, User};
use lapps_proto::rpc::Encoding;

use super::binder::{Binder, Context, close_code, push_answer};
use super::encode::with_encoded;
use super::host::{Host, Outcome};
use super::tables::{Tables, conclude};
use crate::call::{Call, Content, Slot};
use crate::native::whole;

const TOPIC_BYTES_MAX: usize = 1024;

/// Of a user's `id` and `info`, as JSON. Every subscriber gets a copy.
const USER_BYTES_MAX: usize = 16 * 1024;

/// Longer than any `conn.id`.
const ID_BYTES_MAX: usize = 64;

/// The arguments of a call.
struct Given<'a> {
    call: &'a Call,
    topic: &'a str,
    options: TopicOptions,
}

pub fn bind<H: Host>(binder: &Binder<H>) -> mlua::Result<()> {
    let tables = binder.tables;
    add(binder, "subscribe", |context, given| {
        let [handle, can_wait, recall, user, count_max] = given.rest();
        let wish = Subscription {
            options: given.options,
            recall: recall_in(recall),
            user: user.with_string(present_user).transpose()?,
            count_max: count_max.number().map_or(Subscription::COUNT_MAX, |count| count as usize),
            // Only `_subscribe` has a limit of its own.
            is_by_client: count_max.number().is_some(),
            may_wait: true,
        };
        Ok(context.host.borrow_mut().subscribe(handle_in(handle), given.topic, wish, can_wait.is_true()))
    })?;
    add(binder, "unsubscribe", |context, given| {
        let [handle, can_wait] = given.rest();
        Ok(context.host.borrow_mut().unsubscribe(handle_in(handle), given.topic, can_wait.is_true()))
    })?;
    add(binder, "publish", move |context, given| {
        let [can_wait, data, is_binary, except, handler, is_json] = given.rest();
        let mut message = message(given.call, context, tables, [data, is_binary, except])?;
        message.format = if is_json.is_true() { Format::Json } else { message.format };
        context.stopwatch.excuse_copy(message.payload.len());
        Ok(context.host.borrow_mut().publish(
            (given.topic, given.options),
            message,
            sender_in(handler),
            can_wait.is_true(),
        ))
    })?;
    // It gives the bytes of the message, for a later `publish`.
    binder.add_direct("check_message", move |call, context| {
        let message = Given::of(call).and_then(|given| message(call, context, tables, given.rest()));
        conclude(call, message.map(|it| call.push_string(&it.payload)))
    })?;
    add(binder, "disconnect", |context, given| {
        let [can_wait, code, reason, handler] = given.rest();
        let (code, reason) = (close_code(code.number().unwrap_or(0.0))?, text_in(reason).unwrap_or_default());
        Ok(context.host.borrow_mut().disconnect(
            (given.topic, given.options),
            (code, &reason),
            sender_in(handler),
            can_wait.is_true(),
        ))
    })?;
    add(binder, "history", |context, given| {
        let [recall] = given.rest();
        let recall = recall_in(recall).unwrap_or(Recall::Last(usize::MAX));
        Ok(context.host.borrow_mut().history(given.topic, given.options, recall))
    })?;
    add(binder, "presence", |context, given| {
        Ok(context.host.borrow_mut().presence(given.topic, given.options))
    })?;
    add(binder, "send_presence", |context, given| {
        let [handle, position] = given.rest();
        let (handle, position) = (handle_in(handle), text_in(position));
        Ok(context.host.borrow_mut().send_presence(handle, given.topic, given.options, position))
    })?;
    add(binder, "wait_in_crowd", |context, given| {
        Ok(context
            .host
            .borrow_mut()
            .wait_in_crowd(given.topic)
            .map_or(Outcome::Now(Ok(Value::Null)), Outcome::Later))
    })?;
    add(binder, "set_presence", |context, given| {
        let [handle, user] = given.rest();
        let user = user.with_string(present_user).ok_or("for presence, conn.user must be a table")??;
        let is_set = context.host.borrow_mut().set_presence(handle_in(handle), given.topic, &user);
        Ok(Outcome::Now(Ok(Value::Bool(is_set))))
    })?;
    add(binder, "open_feed", |context, given| {
        let [recall] = given.rest();
        let (options, recall) = (given.options, recall_in(recall));
        let wish = Subscription { options, recall, may_wait: true, ..Subscription::default() };
        Ok(context.host.borrow_mut().open_feed(given.topic, wish))
    })?;
    binder.add("read_feed", |host, (feed, handle): (f64, f64)| host.read_feed(whole(feed), whole(handle)))?;
    binder.add("stop_addressing", |host, handle: f64| host.stop_addressing(whole(handle)))?;
    binder.add("end_feed", |host, feed: f64| host.end_feed(whole(feed)))?;
    add(binder, "hold", |context, given| Ok(context.host.borrow_mut().hold(given.topic)))?;
    binder.add("address", |host, (topic, handle): (String, Option<f64>)| {
        host.address(handle.map(whole), &topic)
    })?;
    // An id may be any bytes, and a topic is text.
    binder.add("user_topic", |_, id: mlua::BString| format!("{USER_TOPIC_PREFIX}{}", id.escape_ascii()))?;
    binder.add("ask", |host, handle: f64| {
        host.ask(whole(handle)).map_or_else(|reason| (None, Some(reason)), |ticket| (Some(ticket), None))
    })?;
    binder.add("has_broker", |host, ()| host.hub().has_broker())?;
    binder.add_direct("subscriptions", move |call, context| {
        let answer = context.host.borrow_mut().subscriptions(handle_in(call.argument(1)));
        Ok(push_answer(call, tables, answer))
    })
}

fn add<H: Host>(
    binder: &Binder<H>,
    name: &str,
    body: impl Fn(&Context<H>, &Given) -> Result<Outcome, String> + 'static,
) -> mlua::Result<()> {
    let tables = binder.tables;
    binder.add_direct(name, move |call, context| {
        match Given::of(call).and_then(|given| body(context, &given)) {
            Ok(outcome) => Ok(push_outcome(call, tables, outcome)),
            Err(misuse) => conclude(call, Err(misuse)),
        }
    })
}

fn push_outcome(call: &Call, tables: Tables, outcome: Outcome) -> i32 {
    call.push_number(if let Outcome::Later(ticket) = outcome { ticket.into() } else { 0.0 });
    1 + if let Outcome::Now(answer) = outcome { push_answer(call, tables, answer) } else { 0 }
}

impl<'a> Given<'a> {
    fn of(call: &'a Call) -> Result<Self, String> {
        let name = if let Content::String(name) = call.argument(1).content() { name } else { b"" };
        let fits =
            |name: &&str| (1..=TOPIC_BYTES_MAX).contains(&name.len()) || name.starts_with(USER_TOPIC_PREFIX);
        let topic = str::from_utf8(name).ok().filter(fits);
        let topic = topic.ok_or_else(|| format!("a topic is 1 to {TOPIC_BYTES_MAX} bytes of UTF-8"))?;
        let [history, expire] = [2, 3].map(|number| call.argument(number).number().unwrap_or(0.0));
        let expire = Duration::from_millis(((expire * 1000.0) as u64).min(u32::MAX as u64 * 1000));
        let options =
            TopicOptions { history: history as usize, expire, is_latest: call.argument(4).is_true() };
        Ok(Self { call, topic, options })
    }

    fn rest<const N: usize>(&self) -> [Slot<'a>; N] {
        std::array::from_fn(|place| self.call.argument(5 + place as u8))
    }
}

/// From the data, whether a string is binary, and the id to leave out.
fn message<H: Host>(
    call: &Call,
    context: &Context<H>,
    tables: Tables,
    [data, is_binary, except]: [Slot; 3],
) -> Result<Message, String> {
    let (format, payload) = match context.with_bytes(data, |bytes| Box::<[u8]>::from(bytes)) {
        Some(bytes) if is_binary.is_true() => (Format::Binary, bytes),
        Some(bytes) if is_utf8(&bytes) => (Format::Text, bytes),
        Some(_) => return Err(r#"text must be UTF-8; for other bytes give kind = "binary""#.into()),
        None => (Format::Json, with_encoded(call, tables, data, Encoding::Json, |text| text.into())?),
    };
    let except = match except.content() {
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

fn present_user(text: &[u8]) -> Result<User, String> {
    if text.len() > USER_BYTES_MAX {
        return Err("for presence, conn.user.id and conn.user.info may have 16 KiB of JSON".into());
    }
    let user =
        json::decode(text).ok().and_then(User::of).ok_or("for presence, conn.user.id must be a string")?;
    let too_deep =
        || format!("for presence, conn.user.info may be nested {} levels deep", User::INFO_LEVELS_MAX);
    Some(user).filter(User::fits).ok_or_else(too_deep)
}

/// A count, or a position.
fn recall_in(slot: Slot) -> Option<Recall> {
    match slot.content() {
        Content::Number(count) => Some(Recall::Last(count as usize)),
        Content::String(text) => {
            Some(Recall::Since(str::from_utf8(text).ok().and_then(|text| text.parse().ok())))
        }
        _ => None,
    }
}

/// The coroutine of a handler that waits, or false.
fn sender_in(slot: Slot) -> Sender {
    match slot.content() {
        Content::Boolean(false) => Sender::Detached,
        _ => Sender::Handler(slot.address() as u64),
    }
}

fn handle_in(slot: Slot) -> u64 {
    whole(slot.number().unwrap_or(0.0))
}

fn text_in(slot: Slot) -> Option<String> {
    slot.with_string(|bytes| String::from_utf8_lossy(bytes).into())
}
