//! What `app.connect` is asked to connect to.

use std::time::Duration;

use lapps_proto::Target;
use lapps_proto::http::Fields;
use mlua::{BString, Table};

pub struct Dial {
    pub target: Target,
    /// They are safe to send.
    pub headers: Vec<(String, String)>,
    pub timeout: Duration,
    pub max_message: Option<usize>,
    pub max_buffered: Option<usize>,
    pub idle_timeout: Option<Duration>,
}

/// Longer ones would overflow a clock.
const SECONDS_MAX: f64 = 1e9;

/// They belong to the upgrade, as do all that start with `sec-websocket-`.
const OWN_HEADERS: [&str; 5] = ["connection", "content-length", "host", "transfer-encoding", "upgrade"];

const USER_AGENT: &str = concat!("lapps/", env!("CARGO_PKG_VERSION"));

/// What `lua/app/connect.lua` has made of the script's arguments.
pub struct Given {
    url: BString,
    headers: Vec<(BString, BString)>,
    protocols: Vec<BString>,
    timeout: f64,
    max_message: Option<f64>,
    max_buffered: Option<f64>,
    idle_timeout: f64,
}

impl Given {
    /// No error repeats the URL or a header's value, which may hold secrets.
    pub fn into_dial(self) -> Result<Dial, String> {
        let target = str::from_utf8(&self.url).map_err(|_| "the URL must be UTF-8")?.parse()?;
        let (mut headers, mut fields) = (Vec::new(), Fields::default());
        for (name, value) in self.headers {
            let refusal = |problem| format!("the header {name:?} cannot be sent: {problem}");
            fields.push(&name, &value).map_err(refusal)?;
            let lower = name.to_string().to_ascii_lowercase();
            if OWN_HEADERS.contains(&&*lower) || lower.starts_with("sec-websocket-") {
                return Err(refusal("it belongs to the upgrade"));
            }
            let value = str::from_utf8(&value).map_err(|_| refusal("its value is not UTF-8"))?;
            headers.push((name.to_string(), value.into()));
        }
        if !headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("user-agent")) {
            headers.push(("User-Agent".into(), USER_AGENT.into()));
        }
        let protocols = Vec::from_iter(self.protocols.iter().map(BString::to_string));
        lapps_proto::handshake::check_protocols(&protocols)?;
        if !protocols.is_empty() {
            headers.push(("Sec-WebSocket-Protocol".into(), protocols.join(", ")));
        }
        let span = |seconds: f64| Duration::try_from_secs_f64(seconds.min(SECONDS_MAX)).unwrap_or_default();
        Ok(Dial {
            target,
            headers,
            timeout: span(self.timeout),
            max_message: self.max_message.map(|bytes| bytes as usize),
            max_buffered: self.max_buffered.map(|bytes| bytes as usize),
            idle_timeout: Some(span(self.idle_timeout)).filter(|it| !it.is_zero()),
        })
    }
}

impl mlua::FromLua for Given {
    fn from_lua(value: mlua::Value, lua: &mlua::Lua) -> mlua::Result<Self> {
        let table = Table::from_lua(value, lua)?;
        let headers = table.get::<Option<Table>>("headers")?;
        Ok(Self {
            url: table.get("url")?,
            headers: headers.iter().flat_map(Table::pairs).collect::<mlua::Result<_>>()?,
            protocols: table.get::<Option<_>>("protocols")?.unwrap_or_default(),
            timeout: table.get("timeout")?,
            max_message: table.get("max_message")?,
            max_buffered: table.get("max_buffered")?,
            idle_timeout: table.get("idle_timeout")?,
        })
    }
}
