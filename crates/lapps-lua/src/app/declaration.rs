//! The routes that a script declares.

use mlua::{BString, Lua, Table};

#[derive(Debug, Clone)]
pub struct Declaration {
    pub path: String,
    /// `*` stands for any.
    pub origins: Option<Vec<String>>,
    pub target: Target,
}

#[derive(Debug, Clone)]
pub enum Target {
    /// With no method, it takes any.
    Handler {
        method: Option<String>,
        max_body: Option<u64>,
        has_auth: bool,
        inflates: bool,
    },
    Socket(SocketOptions),
    Files {
        folder: String,
        cache_control: Option<String>,
    },
}

#[derive(Debug, Clone)]
pub struct SocketOptions {
    pub is_rpc: bool,
    pub has_auth: bool,
    pub protocols: Vec<String>,
    pub compress: bool,
    pub max_message: Option<usize>,
    pub max_buffered: Option<usize>,
    /// Messages a second.
    pub rate: Option<f64>,
    /// In seconds, and 0 for none.
    pub idle_timeout: Option<f64>,
}

pub struct Declared {
    /// From 1.
    pub number: u32,
    /// Those in its path.
    pub names: Vec<String>,
    /// The bytes of one body or message.
    pub limit: usize,
}

/// Reads what `lua/app/routes.lua` makes.
impl mlua::FromLua for Declaration {
    fn from_lua(value: mlua::Value, lua: &Lua) -> mlua::Result<Self> {
        let table = Table::from_lua(value, lua)?;
        let text = |key| Ok::<_, mlua::Error>(table.get::<Option<BString>>(key)?.map(|it| it.to_string()));
        let list = |key| {
            let texts = table.get::<Option<Vec<BString>>>(key)?;
            Ok::<_, mlua::Error>(texts.map(|texts| texts.iter().map(BString::to_string).collect()))
        };
        let size = |key| Ok::<_, mlua::Error>(table.get::<Option<f64>>(key)?.map(|bytes| bytes as usize));
        let target = match text("target")?.as_deref() {
            Some("handler") => Target::Handler {
                method: text("method")?,
                max_body: size("max_body")?.map(|it| it as u64),
                has_auth: table.contains_key("auth")?,
                inflates: table.get::<Option<bool>>("inflate")?.unwrap_or(true),
            },
            Some("files") => Target::Files {
                folder: text("folder")?.unwrap_or_default(),
                cache_control: text("cache_control")?,
            },
            other => Target::Socket(SocketOptions {
                is_rpc: other == Some("rpc"),
                has_auth: table.contains_key("auth")?,
                protocols: list("protocols")?.unwrap_or_default(),
                compress: table.get("compress")?,
                max_message: size("max_message")?,
                max_buffered: size("max_buffered")?,
                rate: table.get("rate")?,
                idle_timeout: table.get("idle_timeout")?,
            }),
        };
        Ok(Self { path: text("path")?.unwrap_or_default(), origins: list("origins")?, target })
    }
}
