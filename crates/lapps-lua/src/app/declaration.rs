//! The routes that a script declares.

use std::collections::HashMap;
use std::time::Duration;

use mlua::{BString, Lua, Table};

use crate::STRING_BYTES_MAX;

const DEFAULT_MAX_BODY: usize = 16 << 20;
const DEFAULT_MAX_STREAMED_BODY: usize = 1 << 30;

#[derive(Debug, Clone)]
pub struct Declaration {
    pub path: String,
    /// `*` stands for any.
    pub origins: Option<Vec<String>>,
    pub limit: Option<Limit>,
    pub target: Target,
}

#[derive(Debug, Clone)]
pub enum Target {
    /// With no method, it takes any.
    Handler(Option<String>, HandlerOptions),
    Socket(SocketOptions),
    Files(FileOptions),
}

#[derive(Debug, Clone, Copy)]
pub struct HandlerOptions {
    pub max_body: u64,
    pub has_auth: bool,
    pub inflates: bool,
    /// The handler takes the body in pieces.
    pub streams: bool,
    pub compresses: bool,
}

#[derive(Debug, Clone)]
pub struct FileOptions {
    pub folder: String,
    pub cache_control: Option<String>,
    pub compresses: bool,
    /// By extension, in lower case.
    pub types: Vec<(String, String)>,
}

/// So many requests from each client in that time.
#[derive(Debug, Clone, Copy)]
pub struct Limit {
    pub count: u64,
    pub span: Duration,
}

#[derive(Debug, Clone)]
pub struct SocketOptions {
    pub is_rpc: bool,
    pub is_event_stream: bool,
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
        let is_on = |key| Ok::<_, mlua::Error>(table.get::<Option<bool>>(key)?.unwrap_or(true));
        let target = match text("target")?.as_deref() {
            Some("handler") => {
                let streams = table.get("stream")?;
                let max_body = match size("max_body")? {
                    Some(bytes) if streams => bytes,
                    None if streams => DEFAULT_MAX_STREAMED_BODY,
                    bytes => bytes.unwrap_or(DEFAULT_MAX_BODY).min(STRING_BYTES_MAX),
                };
                let (has_auth, inflates) = (table.contains_key("auth")?, is_on("inflate")?);
                let compresses = table.get("compress")?;
                Target::Handler(
                    text("method")?,
                    HandlerOptions { max_body: max_body as u64, has_auth, inflates, streams, compresses },
                )
            }
            Some("files") => {
                let types = table.get::<Option<HashMap<BString, BString>>>("types")?.unwrap_or_default();
                let extension = |name: BString| name.to_string().trim_start_matches('.').to_ascii_lowercase();
                Target::Files(FileOptions {
                    folder: text("folder")?.unwrap_or_default(),
                    cache_control: text("cache_control")?,
                    compresses: is_on("compress")?,
                    types: types
                        .into_iter()
                        .map(|(name, kind)| (extension(name), kind.to_string()))
                        .collect(),
                })
            }
            other => Target::Socket(SocketOptions {
                is_rpc: other == Some("rpc"),
                is_event_stream: other == Some("sse"),
                has_auth: table.contains_key("auth")?,
                protocols: list("protocols")?.unwrap_or_default(),
                compress: table.get("compress")?,
                max_message: size("max_message")?,
                max_buffered: size("max_buffered")?,
                rate: table.get("rate")?,
                idle_timeout: table.get("idle_timeout")?,
            }),
        };
        let limit = size("limit_count")?.zip(table.get::<Option<f64>>("limit_seconds")?);
        let limit = limit
            .map(|(count, seconds)| Limit { count: count as u64, span: Duration::from_secs_f64(seconds) });
        Ok(Self { path: text("path")?.unwrap_or_default(), origins: list("origins")?, limit, target })
    }
}
