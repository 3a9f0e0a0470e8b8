//! Runs an application: a file that uses `require "lapps"`.
//!
//! Its handlers can wait, and its time and memory are guarded. The server is behind [`Host`].

mod binder;
mod bindings;
mod clients;
mod crypto;
mod data_folder;
mod declaration;
mod decode;
mod description;
mod dial;
mod encode;
mod event;
mod forms;
mod guard;
mod host;
mod interrupt;
mod native;
mod profile;
mod request;
mod rooms;
mod rpc;
mod script;
mod stopwatch;
mod tables;
mod tasks;
mod topics;
mod watchdog;

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

use mlua::{Function, Lua, Table};

use self::binder::{Binder, Context, TopicFault};
pub use self::declaration::{
    Declaration, Declared, FileOptions, HandlerOptions, Limit, SocketOptions, Target,
};
pub use self::description::Description;
pub use self::dial::Dial;
pub use self::event::{Event, EventKind};
use self::guard::Guard;
pub use self::host::*;
use self::native::{BodyForm, Sent};
pub use self::profile::Profile;
use self::rooms::{RoomAct, RoomEnding};
pub use self::rooms::{RoomTask, page_answer};
pub use self::script::Script;
use self::tables::Tables;
use crate::prelude::{Files, lua_files, run_files};
use crate::{Failure, codes, warning};

/// The collector does the work for this much new memory in one step, which takes well under a millisecond.
const STEP_KIBIBYTES: i32 = 64;

/// These need nothing of the host.
const BASICS: Files =
    lua_files!["encoding", "failure", "paths", "detour", "printing", "shell", "app/checks", "app/values"];

const PRELUDE: Files = lua_files![
    "native",
    "app/views",
    "app/codecs",
    "app/errors",
    "app/timers",
    "app/slow",
    "app/jobs",
    "app/answers",
    "app/effects",
    "app/background",
    "app/tasks",
    "app/loading",
    "app/routes",
    "app/uploads",
    "app/request",
    "app/files",
    "app/response",
    "app/middleware",
    "app/parts",
    "app/markup",
    "app/conn",
    "app/spawned",
    "app/connect",
    "app/plain",
    "app/sockets",
    "app/messages",
    "app/topics",
    "app/feeds",
    "app/users",
    "app/extensions",
    "app/rpc",
    "app/questions",
    "app/shared",
    "app/log",
    "app/clients",
    "app/rooms/packing",
    "app/rooms/turn",
    "app/rooms/members",
    "app/rooms/alarms",
    "app/rooms/store",
    "app/rooms/room",
    "app/rooms/kinds",
    "app/rooms/handlers",
    "app/rooms/requests",
    "app/rooms/life",
    "app/rooms/callers",
    "app/fetch",
    "app/tcp",
    "app/sql",
    "app/listen",
    "app/redis",
    "app/jwt",
    "app/crypto",
    "app/password",
    "app/dispatch",
];

/// One Lua state with one version of the code. Its first event must be [`EventKind::Load`].
pub struct State {
    run: Function,
    collect: Function,
    guard: Guard,
}

impl State {
    /// `on_stuck` is called from another thread, when code is past its time and cannot be stopped.
    pub fn new<H: Host>(
        script: &Script,
        data: Option<&Path>,
        host: Rc<RefCell<H>>,
        on_stuck: impl Fn() + Send + Sync + 'static,
    ) -> Result<Self, Failure> {
        let stopwatch = watchdog::watch(script.handler_timeout, on_stuck);
        let context = Rc::new(Context { host, stopwatch, fields: RefCell::default() });
        let lua = crate::native::new_state();
        let guard = Guard::install(&lua, context.stopwatch.clone(), script)?;
        let prelude = lua.create_table()?;
        prelude.set("app", lua.create_table()?)?;
        prelude.set("file", script.file.as_path())?;
        prelude.set("folder", script.file.parent().unwrap_or(Path::new("/")))?;
        prelude.set("open_data_folder", data_folder::opener(&lua, data)?)?;
        prelude.set("other_folders", lua.create_table()?)?;
        prelude.set("codes", export_codes(&lua)?)?;
        prelude.set("locate", script.detour.open(&lua)?)?;
        prelude.set("run_shell", crate::shell::open(&lua)?)?;
        let host = context.host.clone();
        prelude
            .set("check_encoding", warning::encoding_check(&lua, move |it| host.borrow_mut().warn(it))?)?;
        run_files(&lua, &prelude, BASICS)?;
        prelude.set("calls", bind_calls(&lua, &context, &prelude.get("values")?, script.memory_limit)?)?;
        prelude.set("exports", native::exports(&lua, context)?)?;
        run_files(&lua, &prelude, PRELUDE)?;
        let dispatch: Table = prelude.get("dispatch")?;
        Ok(Self { run: dispatch.get("run")?, collect: dispatch.get("collect")?, guard })
    }

    /// Handles events until [`EventKind::Leave`]. After a failure, the state is of no more use.
    pub fn run(&self) -> Result<(), Failure> {
        Ok(self.guard.during(|| self.run.call(()))?)
    }

    /// Takes a step of the garbage collector. Returns whether that has ended a cycle.
    pub fn collect_some(&self) -> Result<bool, Failure> {
        Ok(self.collect.call(STEP_KIBIBYTES)?)
    }
}

fn export_codes(lua: &Lua) -> mlua::Result<Table> {
    let table = lua.create_table()?;
    for export in [
        codes::export::<EventKind>,
        codes::export::<Flow>,
        codes::export::<Level>,
        codes::export::<Sent>,
        codes::export::<BodyForm>,
        codes::export::<TopicFault>,
        codes::export::<RoomTask>,
        codes::export::<RoomAct>,
        codes::export::<RoomEnding>,
    ] {
        export(lua, &table)?;
    }
    Ok(table)
}

fn bind_calls<H: Host>(
    lua: &Lua,
    context: &Rc<Context<H>>,
    values: &Table,
    memory_limit: usize,
) -> mlua::Result<Table> {
    let tables = Tables::new(lua, values)?;
    let binder = Binder { lua, context, tables, calls: lua.create_table()? };
    bindings::bind(&binder)?;
    topics::bind(&binder)?;
    tasks::bind(&binder)?;
    rooms::bind(&binder)?;
    forms::bind(&binder)?;
    decode::bind(&binder, memory_limit)?;
    rpc::bind(&binder, memory_limit)?;
    encode::bind(&binder)?;
    clients::export(lua, &binder.calls, &context.host, tables)?;
    crypto::export(lua, &binder.calls)?;
    request::export(lua, &binder.calls, tables)?;
    binder.calls.set("is_memory_hopeless", guard::hopelessness(lua)?)?;
    Ok(binder.calls)
}
