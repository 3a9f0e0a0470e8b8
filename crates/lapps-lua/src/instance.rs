//! One running copy of a service: a Lua state, the prelude, and the service's code.

use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use mlua::{Function, Lua, Table};

use crate::allocator::Allocator;
use crate::cws::PassEvent;
use crate::native::ServiceEvent;
use crate::prelude::{Files, lua_files, run_files};
use crate::{
    Detour, Failure, Fault, Host, Refused, bcast, codes, cws, mqr, murmur, native, nljson, pam, rpc, shell,
    warning,
};

const PRELUDE: Files = lua_files![
    "native",
    "aliases",
    "printing",
    "shell",
    "encoding",
    "failure",
    "paths",
    "loader",
    "nljson",
    "ws",
    "time",
    "nap",
    "murmur",
    "cws",
    "bcast",
    "mqr",
    "modules",
    "detour",
    "reactive",
    "standalone",
];

/// A service's code, and how to run it.
#[derive(Debug, Clone)]
pub struct Program {
    /// The name of its file, its module and its global.
    pub name: String,
    pub style: Style,
    /// Where `require` looks first. Then come `LUA_PATH`, the other folders, and the default path.
    pub folder: PathBuf,
    pub other_folders: Vec<PathBuf>,
    /// Built-in modules that `require` prefers to the service's files.
    pub preload: Vec<String>,
    /// The installation's own PAM service files.
    pub pam_folder: PathBuf,
    pub detour: Detour,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Style {
    Raw,
    Lapps,
    Standalone,
}

pub struct Instance {
    /// The file of the prelude that calls the service.
    driver: Table,
    /// It keeps the state open.
    _allocator: Allocator<()>,
}

impl Instance {
    /// Runs the top level of the service's file.
    pub fn load<H: Host>(program: &Program, host: Rc<RefCell<H>>) -> Result<Self, Failure> {
        let lua = native::new_state();
        let allocator = Allocator::unlimited(&lua)?;
        let driver = if program.style == Style::Standalone { "standalone" } else { "reactive" };
        let driver = load_prelude(&lua, program, &host)?.get(driver)?;
        let instance = Self { driver, _allocator: allocator };
        instance.call("load").map_err(Failure::in_view_of_its_file)?;
        Ok(instance)
    }

    /// Calls a reactive service's `onStart`.
    pub fn start(&self) -> Result<(), Failure> {
        self.call("start")
    }

    /// Hands events to a reactive service until [`crate::Event::Stop`], then calls `onShutdown`; or calls `init` and
    /// `run` of a standalone one. The failures of callbacks go to [`Host::report`].
    pub fn serve(&self) -> Result<(), Failure> {
        self.call("serve")
    }

    fn call(&self, stage: &str) -> Result<(), Failure> {
        self.driver.get::<Function>(stage)?.call::<Option<Failure>>(())?.map_or(Ok(()), Err)
    }
}

/// Checks the syntax of a file, and runs none of it. The failure names no file.
pub fn compile(source: &[u8]) -> Result<(), Failure> {
    let lua = native::new_state();
    let _allocator = Allocator::unlimited(&lua)?;
    match lua.load(source).set_name("=").into_function() {
        Err(mlua::Error::SyntaxError { message, .. }) => {
            let located = message.strip_prefix(':').and_then(|rest| rest.split_once(": "));
            let (line, message) = located.map_or((None, &*message), |(line, rest)| (line.parse().ok(), rest));
            Err(Failure { fault: Fault::Syntax, message: message.into(), file: None, line, traceback: None }
                .in_view_of(source))
        }
        result => Ok(result.map(drop)?),
    }
}

fn load_prelude<H: Host>(lua: &Lua, program: &Program, host: &Rc<RefCell<H>>) -> mlua::Result<Table> {
    let prelude = lua.create_table()?;
    prelude.set("name", program.name.as_str())?;
    prelude.set("folder", program.folder.as_path())?;
    prelude.set("other_folders", program.other_folders.as_slice())?;
    prelude.set("preload", program.preload.as_slice())?;
    prelude.set("instance_id", new_instance_id().to_string())?;
    prelude.set("exports", native::exports(lua, host.clone(), &cws::exports::<H>())?)?;
    let codes = lua.create_table()?;
    for export in [codes::export::<ServiceEvent>, codes::export::<PassEvent>, codes::export::<Refused>] {
        export(lua, &codes)?;
    }
    prelude.set("codes", codes)?;
    prelude.set("refusals", lua.create_table_from(Refused::TEXTS.map(|(it, text)| (it as u8, text)))?)?;
    prelude.set("report", reporter(lua, host.clone())?)?;
    let warner = || {
        let host = host.clone();
        move |warning| host.borrow_mut().warn(warning)
    };
    prelude.set("check_encoding", warning::encoding_check(lua, warner())?)?;
    prelude.set("check_spelling", warning::spelling_check(lua, warner())?)?;
    prelude.set("speaks_lapps", program.style == Style::Lapps)?;
    prelude.set("documents", nljson::open(lua)?)?;
    prelude.set("rpc", rpc::open(lua, host.clone())?)?;
    prelude.set("channels", bcast::open(lua, host)?)?;
    prelude.set("queues", mqr::open(lua, host.clone(), program.style == Style::Standalone)?)?;
    prelude.set("locate", program.detour.open(lua)?)?;
    prelude.set("run_shell", shell::open(lua)?)?;
    prelude.set("hashes", murmur::open(lua)?)?;
    prelude.set("pam_auth", pam::open(lua, host.clone(), program.pam_folder.clone())?)?;
    run_files(lua, &prelude, PRELUDE)?;
    Ok(prelude)
}

fn reporter<H: Host>(lua: &Lua, host: Rc<RefCell<H>>) -> mlua::Result<Function> {
    lua.create_function(move |_, (callback, failure): (String, Failure)| {
        host.borrow_mut().report(&callback, failure);
        Ok(())
    })
}

/// Steps by a large odd number from a random start, so ids differ even after `tonumber` has rounded them.
fn new_instance_id() -> u64 {
    static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| RandomState::new().hash_one(()).into());
    NEXT.fetch_add(0x9e37_79b9_7f4a_7c15, Ordering::Relaxed)
}
