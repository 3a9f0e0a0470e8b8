//! The host's other calls, as Lua functions. The prelude has checked the types of their arguments.

use std::path::PathBuf;
use std::time::{Duration, Instant, UNIX_EPOCH};

use lapps_hub::{StoreError, Stored};
use lapps_proto::{Kind, http};
use mlua::{BString, Either, IntoLuaMulti};

use super::binder::{Binder, close_code, push_answer};
use super::declaration::{Declaration, Declared};
use super::description::Description;
use super::dial::Given;
use super::encode::handle_of;
use super::host::{FileWish, Host, Level, Reason, UpstreamEvent};
use crate::Failure;

pub fn bind<H: Host>(binder: &Binder<H>) -> mlua::Result<()> {
    bind_runtime(binder)?;
    bind_loader(binder)?;
    bind_connections(binder)?;
    bind_requests(binder)?;
    bind_descriptions(binder)?;
    bind_store(binder)?;
    bind_upstreams(binder)
}

fn bind_runtime<H: Host>(binder: &Binder<H>) -> mlua::Result<()> {
    binder.add("report", |host, (activity, failure, request): (BString, Failure, Option<u64>)| {
        host.report(&activity.to_string(), failure, request);
    })?;
    binder.add(
        "log",
        |host, (code, text, fields, message): (u8, BString, Option<String>, Option<BString>)| {
            let level =
                [Level::Debug, Level::Info, Level::Warn].into_iter().find(|level| *level as u8 == code);
            let message = message.map(|message| message.to_string());
            host.log(
                level.unwrap_or(Level::Error),
                &text.to_string(),
                fields.as_deref().zip(message.as_deref()),
            );
        },
    )?;
    binder.add("slow_handler", |host, ()| host.slow_handler().map(|it| it.as_secs_f64()))?;
    binder.add("set_aside", |host, handle| host.set_aside(handle))?;
    binder.add("end_aside", |host, (handle, has_crashed)| host.end_aside(handle, has_crashed))?;
    binder.add("cancel", |host, ticket| host.cancel(ticket))?;
    let tables = binder.tables;
    binder.add_direct("take_answer", move |call, context| {
        let ticket = call.argument(1).number().unwrap_or(0.0) as u32;
        let answer = context.host.borrow_mut().take_answer(ticket);
        let answer = answer.unwrap_or_else(|| Err(Reason::Text("no answer has come".into())));
        context.stopwatch.excuse_copy(answer.as_ref().map_or(0, |value| value.weight()));
        Ok(push_answer(call, tables, answer))
    })
}

fn bind_loader<H: Host>(binder: &Binder<H>) -> mlua::Result<()> {
    binder.add("declare", |host, declaration: Declaration| match host.declare(declaration) {
        Ok(Declared { number, names, limit }) => (Some(number), Either::Left(names), limit),
        Err(reason) => (None, Either::Right(reason), 0),
    })?;
    binder.add("note_file", |host, file: PathBuf| host.note_file(&file))?;
    binder.add("keep_code", |host, (name, code): (BString, BString)| host.keep_code(&name, &code))?;
    binder.add("recovered_code", |host, name: BString| {
        host.recovered_code(&name).map(|it| BString::from(&*it))
    })?;
    let stopwatch = binder.context.stopwatch.clone();
    binder.add("finish_loading", move |host, failure: Option<Failure>| {
        stopwatch.finish_loading();
        host.finish_loading(failure.map(Failure::in_view_of_its_file));
    })?;
    binder.add("ask_for_recovery", |host, ()| host.ask_for_recovery())
}

fn bind_connections<H: Host>(binder: &Binder<H>) -> mlua::Result<()> {
    binder.add("end_stream", |host, (handle, is_complete)| host.end_stream(handle, is_complete))?;
    binder.add("accept", |host, handle| host.accept(handle))?;
    binder.add("close", |host, (handle, code, reason): (u64, f64, BString)| {
        Ok::<_, &str>(host.close(handle, close_code(code)?, &reason.to_string()))
    })?;
    binder
        .add("is_raw", |host, handle| host.encoding(handle).is_none() && host.describe(handle).is_some())?;
    binder.add("is_open", |host, handle| host.member(handle, true).is_some())?;
    binder.add("reason_phrase", |_, status| http::reason(status))?;
    binder.add("receive_body", |host, handle| host.receive_body(handle))?;
    binder.add("socket_count", |host, ()| host.socket_count())?;
    binder.add("keep_packed", |host, (handle, bytes): (u64, BString)| host.keep_packed(handle, &bytes))
}

fn bind_requests<H: Host>(binder: &Binder<H>) -> mlua::Result<()> {
    binder.add("declare_middleware", |host, prefix: BString| {
        host.declare_middleware(&prefix.to_string()).map(|()| true)
    })?;
    binder.add("declare_on_error", |host, ()| host.declare_on_error())?;
    // These two use up the fields that have been added.
    binder.add_direct("declare_fields", |_, context| {
        context.host.borrow_mut().declare_fields(&context.fields.take());
        Ok(0)
    })?;
    binder.add_direct("keep_fields", |call, context| {
        context.host.borrow_mut().keep_fields(handle_of(call), &context.fields.take());
        Ok(0)
    })?;
    binder.add("middleware", |host, ()| host.middleware().to_vec())?;
    binder.add("request_id", |host, handle| host.request_id(handle))?;
    type Wish = (u64, Option<BString>, BString, Option<PathBuf>, Option<BString>, Option<String>);
    binder.add("find_file", |host, (handle, head, path, root, content_type, disposition): Wish| {
        let content_type = content_type.map(|it| it.to_string());
        host.find_file(
            handle,
            head.map(Vec::from),
            FileWish { path: path.into(), root, content_type, disposition },
        )
    })?;
    binder.add("send_gap", |host, (handle, topic): (u64, BString)| host.send_gap(handle, &topic))?;
    binder.add("http_date", |_, seconds: f64| {
        httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_secs(seconds as u64))
    })
}

fn bind_store<H: Host>(binder: &Binder<H>) -> mlua::Result<()> {
    let life = |seconds: Option<f64>| seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let explain = |error| match error {
        StoreError::Full => "app.shared is full: it holds 1 GiB",
        StoreError::NotANumber => "the value under this key is not a number",
    };
    binder.add("store_get", |host, key: BString| match host.store().get(&key, Instant::now()) {
        Some(Stored::Number(number)) => (Some(number), None),
        Some(Stored::Bytes(bytes)) => (None, Some(BString::from(&*bytes))),
        None => (None, None),
    })?;
    binder.add(
        "store_set",
        move |host, (key, number, bytes, seconds): (BString, Option<f64>, BString, _)| {
            let value = number.map_or_else(|| Stored::Bytes(bytes.as_slice().into()), Stored::Number);
            host.store().set(&key, value, life(seconds), Instant::now()).map(|()| true).map_err(explain)
        },
    )?;
    binder.add("store_add", move |host, (key, amount, seconds): (BString, f64, _)| {
        host.store().add(&key, amount, life(seconds), Instant::now()).map_err(explain)
    })?;
    binder.add("store_delete", |host, key: BString| host.store().delete(&key, Instant::now()))
}

fn bind_descriptions<H: Host>(binder: &Binder<H>) -> mlua::Result<()> {
    binder.add("sketch", |host, handle| host.describe(handle)?.sketch().map(BString::from))?;
    let host = binder.context.host.clone();
    let describe = binder.lua.create_function(move |lua, source: Either<u64, BString>| {
        let description = match source {
            Either::Left(handle) => host.borrow().describe(handle),
            Either::Right(sketch) => Description::from_sketch(&sketch),
        };
        let Some(Description { id, ip, protocol, params }) = description else {
            return ().into_lua_multi(lua);
        };
        (format!("{id:032x}"), ip.to_string(), protocol, lua.create_table_from(params)?).into_lua_multi(lua)
    });
    binder.calls.set("describe", describe?)
}

fn bind_upstreams<H: Host>(binder: &Binder<H>) -> mlua::Result<()> {
    binder.add("dial", |host, given: Given| given.into_dial().map(|dial| host.dial(dial)))?;
    binder.add("listen", |host, handle| host.listen(handle))?;
    binder.add("take_event", |host, handle| {
        let (what, bytes, code) = match host.take_event(handle) {
            Some(UpstreamEvent::Message(Kind::Text, bytes)) => ("text", bytes, None),
            Some(UpstreamEvent::Message(Kind::Binary, bytes)) => ("binary", bytes, None),
            Some(UpstreamEvent::Opened(protocol)) => ("opened", protocol, None),
            Some(UpstreamEvent::Ended(code, reason)) => ("ended", reason.into(), Some(code)),
            None => return (None, None, None),
        };
        (Some(what), Some(BString::from(bytes)), code)
    })?;
    binder.add("hang_up", |host, (handle, code, reason): (u64, f64, BString)| {
        Ok::<_, &str>(host.hang_up(handle, close_code(code)?, &reason.to_string()))
    })
}
