//! The host's calls on rooms, as Lua functions.
//!
//! One that sends a request gives a ticket, or 0 if there is nothing to wait for, or nil, a reason and a status.

use std::time::Duration;

use bytes::Bytes;
use lapps_doc::{Text, Value, is_utf8};
use lapps_proto::rpc::Encoding;
use lapps_rooms::store::Range;
use lapps_rooms::{
    Act, Durability, Effect, Ending, Fault, Format, Joining, Kind, MESSAGE_BYTES_MAX, Outcome, Page, Post,
    RoomNumber, STATE_BYTES_MAX, Sending, TaskKind,
};
use mlua::Either;

use super::binder::{Binder, Context, close_code, push_answer, push_fault};
use super::encode::with_encoded;
use super::host::{Host, Reason, Ticket};
use super::tables::{Tables, conclude};
use crate::call::{self, Call, Content, Slot};
use crate::codes::codes;
use crate::native::whole;

codes! {
    /// The code of an `EventKind::Room`.
    pub enum RoomTask {
        Start,
        Request,
        Tick,
        Wake,
        Save,
        Stop,
        Forget,
        Effects,
    }
}

codes! {
    /// In the order of [`ACTS`].
    pub enum RoomAct {
        Call,
        Send,
        Join,
        Method,
        Text,
        Binary,
        Value,
        Leave,
        Disconnect,
    }
}

const ACTS: [Act; 9] = [
    Act::Call,
    Act::Send,
    Act::Join,
    Act::Method,
    Act::Text,
    Act::Binary,
    Act::Value,
    Act::Leave,
    Act::Disconnect,
];

codes! {
    pub enum RoomEnding {
        Silent,
        Replaced,
    }
}

impl RoomTask {
    pub fn of(kind: &TaskKind) -> Self {
        match kind {
            TaskKind::Start(..) => Self::Start,
            TaskKind::Request(..) => Self::Request,
            TaskKind::Tick(_) => Self::Tick,
            TaskKind::Wake => Self::Wake,
            TaskKind::Save(_) => Self::Save,
            TaskKind::Stop(..) => Self::Stop,
            TaskKind::Forget => Self::Forget,
            TaskKind::Effects(_) => Self::Effects,
        }
    }
}

/// The key up to which it has been read or false, and then keys and values in turn.
pub fn page_answer(page: Result<Page, String>) -> Result<Value, Reason> {
    let (Page { entries, last }, text) =
        (page.map_err(Reason::Text)?, |bytes: Bytes| Value::String(Text::new(&bytes)));
    let entries = entries.into_iter().flat_map(|(key, value)| [text(key), text(value)]);
    let items = std::iter::once(last.map_or(Value::Bool(false), text)).chain(entries);
    Value::array(items.collect()).map_err(|_| Reason::Text("the entries are too large".into()))
}

pub fn bind<H: Host>(binder: &Binder<H>) -> mlua::Result<()> {
    binder.add("room_limits", |_, ()| (STATE_BYTES_MAX, MESSAGE_BYTES_MAX))?;
    binder.add_direct("is_utf8", |call, _| {
        call.push_boolean(call.argument(1).with_string(is_utf8) == Some(true));
        Ok(1)
    })?;
    binder.add(
        "declare_room",
        // The number is tried first, as any value passes for a boolean.
        |host, (name, durable, tick, idle): (String, Either<f64, bool>, Option<f64>, f64)| {
            let durability = match durable {
                Either::Right(false) => Durability::None,
                Either::Right(true) => Durability::Strict,
                Either::Left(seconds) => Durability::Periodic(Duration::from_secs_f64(seconds)),
            };
            let (tick, idle) = (tick.map(Duration::from_secs_f64), Duration::from_secs_f64(idle));
            host.declare_room(Kind { name, durability, tick, idle }).map(|()| true)
        },
    )?;
    bind_tasks(binder)?;
    bind_handlers(binder, binder.tables)?;
    bind_requests(binder)
}

fn bind_tasks<H: Host>(binder: &Binder<H>) -> mlua::Result<()> {
    binder.add_direct("take_room_task", |call, context| {
        let task = context.host.borrow_mut().take_room_task();
        Ok(task.map_or(0, |task| push_task(call, task)))
    })?;
    binder.add_direct("room_finish", |call, context| {
        let [room, answer, member_count, wake_ms, state, alarms, members, effects, destroys] =
            arguments(call);
        let outcome = Outcome {
            answer: bytes_in(answer).unwrap_or_default(),
            member_count: number_in(member_count) as usize,
            wake_ms: wake_ms.number().map(whole),
            state: bytes_in(state),
            alarms: bytes_in(alarms),
            members: bytes_in(members),
            effects: effects.number().map(|number| number as u32),
            destroys: destroys.is_true(),
            has_failed: false,
        };
        context.host.borrow_mut().with_rooms(|rooms, _, now| rooms.finish(room_in(room), outcome, now));
        Ok(0)
    })?;
    binder.add("room_fail_start", |host, (room, answer): (RoomNumber, mlua::BString)| {
        let outcome = Outcome { answer: Vec::from(answer).into(), has_failed: true, ..Outcome::default() };
        host.with_rooms(|rooms, _, now| rooms.finish(room, outcome, now));
    })?;
    binder
        .add("room_give_up", |host, room: RoomNumber| host.with_rooms(|rooms, _, _| rooms.give_up(room)))?;
    binder.add("room_discard", |host, room: RoomNumber| host.with_rooms(|rooms, _, _| rooms.discard(room)))
}

/// Each takes the number of a room first. It gives true, or nil and a reason.
fn bind_handlers<H: Host>(binder: &Binder<H>, tables: Tables) -> mlua::Result<()> {
    // The seat is 0 for all members.
    binder.add_direct("room_send", move |call, context| {
        let [_, seat, data, is_binary, except] = arguments(call);
        let effect =
            output(call, context, tables, (data, is_binary.is_true())).map(
                |(format, payload)| match number_in(seat) {
                    0 => Effect::Broadcast(Post {
                        format,
                        payload,
                        except: number_in(except),
                        attachment: Default::default(),
                    }),
                    seat => Effect::Send(seat, format, payload),
                },
            );
        add_effect(call, context, effect)
    })?;
    binder.add_direct("room_close", |call, context| {
        let [_, seat, code, reason] = arguments(call);
        let reason = reason.with_string(|it| String::from_utf8_lossy(it).into()).unwrap_or_default();
        let effect =
            close_code(code.number().unwrap_or(0.0)).map(|code| Effect::Close(number_in(seat), code, reason));
        add_effect(call, context, effect.map_err(String::from))
    })?;
    binder.add_direct("room_unseat", |call, context| {
        let [_, seat, ending] = arguments(call);
        let is_replaced = number_in(ending) == RoomEnding::Replaced as u64;
        let ending = if is_replaced { Ending::Replaced } else { Ending::Silent };
        add_effect(call, context, Ok(Effect::Unseat(number_in(seat), ending)))
    })?;
    binder.add_direct("room_write", |call, context| {
        let [room, key, value] = arguments(call);
        let (key, value) = (bytes_in(key).unwrap_or_default(), bytes_in(value));
        let written =
            context.host.borrow_mut().with_rooms(|rooms, _, _| rooms.write(room_in(room), key, value));
        conclude(call, written.map(|()| call.push_boolean(true)).map_err(String::from))
    })?;
    // It gives a ticket, or 0 and the page.
    binder.add_direct("room_read", move |call, context| {
        let [room, start, end, count, is_reversed] = arguments(call);
        let [start, end] = [start, end].map(|it| bytes_in(it).unwrap_or_default());
        let range =
            Range { start, end, count: number_in(count) as usize, is_reversed: is_reversed.is_true() };
        let read =
            context.host.borrow_mut().with_rooms(|rooms, issue, _| rooms.read(room_in(room), range, issue));
        match read {
            Ok(Ok(page)) => {
                call.push_number(0.0);
                Ok(1 + push_answer(call, tables, page_answer(Ok(page))))
            }
            Ok(Err(ticket)) => {
                call.push_number(ticket.into());
                Ok(1)
            }
            Err(reason) => conclude(call, Err(reason.into())),
        }
    })
}

fn bind_requests<H: Host>(binder: &Binder<H>) -> mlua::Result<()> {
    binder.add_direct("room_call", |call, context| {
        let [key, act, body, timeout, can_wait, is_repeatable, caller] = arguments(call);
        let (can_wait, is_repeatable) = (can_wait.is_true(), is_repeatable.is_true());
        let sending = Sending { can_wait, is_repeatable, ..sending(context, act, body, timeout) };
        let (key, caller) = (key_in(key).unwrap_or_default(), caller.number().map(|it| it as RoomNumber));
        let sent = context
            .host
            .borrow_mut()
            .with_rooms(|rooms, issue, now| rooms.call(key, sending, caller, issue, now));
        Ok(push_sent(call, sent))
    })?;
    binder.add_direct("room_member", |call, context| {
        let [handle, key, act, body, timeout] = arguments(call);
        let sent = send_as_member(context, handle, key_in(key), sending(context, act, body, timeout));
        Ok(push_sent(call, sent))
    })?;
    binder.add_direct("room_leave", |call, context| {
        let [handle, key, is_by_client, timeout] = arguments(call);
        let mut host = context.host.borrow_mut();
        if let Some((connection, key)) =
            host.member(number_in(handle), false).zip(key_in(key)).filter(|_| is_by_client.is_true())
        {
            host.with_rooms(|rooms, _, _| rooms.keep_quiet(connection, key));
        }
        drop(host);
        let (act, body, timeout) = (Act::Leave, Bytes::new(), span_in(timeout));
        let sending = Sending { act, body, timeout, can_wait: true, is_repeatable: false };
        let sent = send_as_member(context, handle, key_in(key), sending);
        Ok(push_sent(call, sent))
    })?;
    binder.add_direct("room_join", |call, context| {
        let [handle, key, body, is_by_client, timeout] = arguments(call);
        let mut host = context.host.borrow_mut();
        let sent = host.member(number_in(handle), true).ok_or(Fault::Closed).and_then(|connection| {
            let (body, timeout) = (bytes_in(body).unwrap_or_default(), span_in(timeout).unwrap_or_default());
            let joining = Joining { connection, is_by_client: is_by_client.is_true(), body, timeout };
            host.with_rooms(|rooms, issue, now| {
                rooms.join(key_in(key).unwrap_or_default(), joining, issue, now)
            })
        });
        drop(host);
        Ok(push_sent(call, sent))
    })?;
    binder.add("room_is_joined", |host, (handle, key): (u64, String)| {
        host.member(handle, false).is_some_and(|it| host.with_rooms(|rooms, _, _| rooms.is_joined(it, &key)))
    })
}

fn push_task(call: &Call, task: TaskKind) -> i32 {
    match task {
        TaskKind::Start(key, epoch, image) => {
            [key.kind(), key.id()].iter().for_each(|name| call.push_string(name.as_bytes()));
            call.push_number(epoch as f64);
            [image.state, image.alarms, image.members].iter().for_each(|part| call.push_string(part));
            6
        }
        TaskKind::Request(act, seat, body) => {
            call.push_number(ACTS.iter().position(|&it| it == act).unwrap_or(0) as f64);
            call.push_number(seat as f64);
            call.push_string(&body);
            3
        }
        TaskKind::Tick(seconds) => {
            call.push_number(seconds);
            1
        }
        TaskKind::Save(flag) | TaskKind::Effects(flag) => {
            call.push_boolean(flag);
            1
        }
        TaskKind::Stop(why, is_forced) => {
            call.push_string(why.name().as_bytes());
            call.push_boolean(is_forced);
            2
        }
        TaskKind::Wake | TaskKind::Forget => 0,
    }
}

fn output<H: Host>(
    call: &Call,
    context: &Context<H>,
    tables: Tables,
    (data, is_binary): (Slot, bool),
) -> Result<(Format, Bytes), String> {
    let (format, payload) = match context.with_bytes(data, Bytes::copy_from_slice) {
        Some(bytes) if is_binary || is_utf8(&bytes) => (Format::Text, bytes),
        Some(_) => return Err(r#"text must be UTF-8; for other bytes give the kind "binary""#.into()),
        None => (Format::Json, with_encoded(call, tables, data, Encoding::Json, Bytes::copy_from_slice)?),
    };
    context.stopwatch.excuse_copy(payload.len());
    if payload.len() > MESSAGE_BYTES_MAX {
        return Err("a message from a room may have 16 MiB".into());
    }
    Ok((if is_binary { Format::Binary } else { format }, payload))
}

fn add_effect<H: Host>(call: &Call, context: &Context<H>, effect: Result<Effect, String>) -> call::Outcome {
    let room = room_in(call.argument(1));
    let added = effect.and_then(|effect| {
        Ok(context.host.borrow_mut().with_rooms(|rooms, _, now| rooms.add_effect(room, effect, now))?)
    });
    conclude(call, added.map(|()| call.push_boolean(true)))
}

fn sending<H: Host>(context: &Context<H>, act: Slot, body: Slot, timeout: Slot) -> Sending {
    Sending {
        act: ACTS[number_in(act) as usize % ACTS.len()],
        body: context.with_bytes(body, Bytes::copy_from_slice).unwrap_or_default(),
        timeout: span_in(timeout),
        can_wait: true,
        is_repeatable: false,
    }
}

fn send_as_member<H: Host>(
    context: &Context<H>,
    handle: Slot,
    key: Option<&str>,
    sending: Sending,
) -> Result<Option<Ticket>, Fault> {
    let mut host = context.host.borrow_mut();
    let connection = host.member(number_in(handle), false).ok_or(Fault::NotMember)?;
    host.with_rooms(|rooms, issue, now| rooms.send_as_member((connection, key), sending, issue, now))
}

fn push_sent(call: &Call, sent: Result<Option<Ticket>, Fault>) -> i32 {
    match sent {
        Ok(ticket) => {
            call.push_number(ticket.unwrap_or(0).into());
            1
        }
        Err(fault) => push_fault(call, fault),
    }
}

fn arguments<const N: usize>(call: &Call) -> [Slot<'_>; N] {
    std::array::from_fn(|place| call.argument(1 + place as u8))
}

fn number_in(slot: Slot) -> u64 {
    whole(slot.number().unwrap_or(0.0))
}

fn room_in(slot: Slot) -> RoomNumber {
    number_in(slot) as RoomNumber
}

fn span_in(slot: Slot) -> Option<Duration> {
    Duration::try_from_secs_f64(slot.number()?).ok()
}

fn bytes_in(slot: Slot) -> Option<Bytes> {
    if let Content::String(bytes) = slot.content() { Some(Bytes::copy_from_slice(bytes)) } else { None }
}

fn key_in(slot: Slot<'_>) -> Option<&str> {
    if let Content::String(bytes) = slot.content() { str::from_utf8(bytes).ok() } else { None }
}
