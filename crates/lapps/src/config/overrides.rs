//! The flags and variables that take precedence over ws.json.

use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use lapps_runtime::proxies::parse_network;
use tracing::Level;

use super::address::{Address, Binding};
use super::field::SECONDS;
use super::installation::Variables;
use super::token::{TOKEN_VARIABLE, Token};
use super::{Io, THREADS_MAX};
use crate::diagnostic::Diagnostic;
use crate::logging::LogFormat;

// `load` reads the variables, not clap: they must apply to bare `lapps` too, an empty one counts as unset,
// and a bad one is reported under its own name.
#[derive(Debug, Clone, Default, PartialEq, clap::Args)]
pub struct Overrides {
    /// HOST:PORT, [IPV6]:PORT, HOST:FIRST-LAST or a port; port 0 picks one; repeatable [env: LAPPS_LISTEN]
    #[arg(long, value_name = "ADDR", value_delimiter = ',')]
    pub(super) listen: Vec<Address>,
    /// Number of I/O threads [env: LAPPS_WORKERS]
    #[arg(long, value_name = "N", value_parser = parse_workers)]
    pub(super) workers: Option<usize>,
    /// How sockets are driven: auto, uring or epoll [env: LAPPS_IO]
    #[arg(long, value_name = "KIND", value_parser = parse_io)]
    pub(super) io: Option<Io>,
    /// PEM certificate chain, leaf first; turns TLS on [env: LAPPS_TLS_CERT]
    #[arg(long, value_name = "FILE")]
    pub(super) tls_cert: Option<PathBuf>,
    /// PEM private key; turns TLS on [env: LAPPS_TLS_KEY]
    #[arg(long, value_name = "FILE")]
    pub(super) tls_key: Option<PathBuf>,
    /// Peers whose X-Forwarded-For, X-Forwarded-Host and Forwarded count; repeatable [env: LAPPS_TRUSTED_PROXY]
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = parse_network)]
    pub(super) trusted_proxy: Vec<IpNet>,
    /// Trusted proxies begin each connection with a PROXY header, version 1 or 2 [env: LAPPS_PROXY_PROTOCOL]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = parse_switch)]
    pub(super) proxy_protocol: Option<bool>,
    /// Serve /healthz, /readyz, /metrics, the dashboard and control; a port alone is on loopback [env: LAPPS_ADMIN]
    #[arg(long, value_name = "ADDR", value_parser = parse_admin)]
    pub(super) admin: Option<Binding>,
    /// It has no flag, as any user can read a command line.
    #[arg(skip)]
    pub(super) admin_token: Option<Token>,
    /// How long SIGTERM spreads its closes [env: LAPPS_DRAIN]
    #[arg(long, value_name = "SECONDS", value_parser = parse_drain)]
    pub(super) drain: Option<Duration>,
    /// error, warn, info, debug or trace [env: LAPPS_LOG_LEVEL]
    #[arg(long, value_name = "LEVEL", value_parser = parse_log_level)]
    pub(super) log_level: Option<Level>,
    /// text, or json for one object a line on stderr [env: LAPPS_LOG_FORMAT]
    #[arg(long, value_name = "FORMAT", value_parser = parse_log_format)]
    pub(super) log_format: Option<LogFormat>,
    /// Log each HTTP request, without its query and its headers [env: LAPPS_ACCESS_LOG]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = parse_switch)]
    pub(super) access_log: Option<bool>,
    /// Share the ports with another process, such as the next release [env: LAPPS_REUSE_PORT]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = parse_switch)]
    pub(super) reuse_port: Option<bool>,
    /// Reload an application when its code changes; SIGHUP always does [env: LAPPS_WATCH]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = parse_switch)]
    pub(super) watch: Option<bool>,
    /// Join other nodes through Redis or Valkey: redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], rediss:// or redis+sentinel:// [env: LAPPS_BROKER]
    // Parsed later, as a refusal must not repeat the password.
    #[arg(long, value_name = "URL")]
    pub(super) broker: Option<String>,
    /// What the application is called in logs and at the broker; by default its folder or file [env: LAPPS_NAME]
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    pub(super) name: Option<String>,
    /// The folder for durable rooms and `app.data_path`; by default PATH/.lapps/data [env: LAPPS_DATA]
    #[arg(long, value_name = "DIR")]
    pub(super) data: Option<PathBuf>,
}

// Those of the above that say where an application's rooms are.
#[derive(Debug, clap::Args)]
pub struct DataFlags {
    /// The folder for durable rooms, if there is no broker; by default PATH/.lapps/data [env: LAPPS_DATA]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The broker that has the rooms, as for `lapps run` [env: LAPPS_BROKER]
    #[arg(long, value_name = "URL")]
    broker: Option<String>,
    /// What the application is called at the broker, or in its installation [env: LAPPS_NAME]
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    name: Option<String>,
}

impl DataFlags {
    pub fn overrides(&self) -> Overrides {
        let Self { data, broker, name } = self;
        Overrides { data: data.clone(), broker: broker.clone(), name: name.clone(), ..Overrides::default() }
    }
}

impl Overrides {
    /// For reporting a configuration that does not load.
    pub fn log_format(&self) -> LogFormat {
        self.or_variables(&|name| std::env::var_os(name), &mut Vec::new()).log_format.unwrap_or_default()
    }

    /// Fills in from the variables what no flag gave.
    pub(super) fn or_variables(&self, variables: Variables, diagnostics: &mut Vec<Diagnostic>) -> Self {
        let admin_token = variables(TOKEN_VARIABLE)
            .and_then(|text| Token::parse(&text.to_string_lossy()).map_err(|it| diagnostics.push(*it)).ok());
        let mut reader = VariableReader { variables, diagnostics };
        let listen = Some(self.listen.clone()).filter(|listen| !listen.is_empty());
        let parse_listen = |list: &str| list.split(',').map(str::parse).collect();
        let proxies = Some(self.trusted_proxy.clone()).filter(|networks| !networks.is_empty());
        let parse_proxies = |list: &str| list.split(',').map(parse_network).collect();
        Self {
            listen: listen.or_else(|| reader.parse("LAPPS_LISTEN", parse_listen)).unwrap_or_default(),
            workers: self.workers.or_else(|| reader.parse("LAPPS_WORKERS", parse_workers)),
            io: self.io.or_else(|| reader.parse("LAPPS_IO", parse_io)),
            tls_cert: self.tls_cert.clone().or_else(|| variables("LAPPS_TLS_CERT").map(PathBuf::from)),
            tls_key: self.tls_key.clone().or_else(|| variables("LAPPS_TLS_KEY").map(PathBuf::from)),
            trusted_proxy: proxies
                .or_else(|| reader.parse("LAPPS_TRUSTED_PROXY", parse_proxies))
                .unwrap_or_default(),
            proxy_protocol: self
                .proxy_protocol
                .or_else(|| reader.parse("LAPPS_PROXY_PROTOCOL", parse_switch)),
            admin: self.admin.or_else(|| reader.parse("LAPPS_ADMIN", parse_admin)),
            admin_token,
            drain: self.drain.or_else(|| reader.parse("LAPPS_DRAIN", parse_drain)),
            log_level: self.log_level.or_else(|| reader.parse("LAPPS_LOG_LEVEL", parse_log_level)),
            log_format: self.log_format.or_else(|| reader.parse("LAPPS_LOG_FORMAT", parse_log_format)),
            access_log: self.access_log.or_else(|| reader.parse("LAPPS_ACCESS_LOG", parse_switch)),
            reuse_port: self.reuse_port.or_else(|| reader.parse("LAPPS_REUSE_PORT", parse_switch)),
            watch: self.watch.or_else(|| reader.parse("LAPPS_WATCH", parse_switch)),
            broker: self.broker.clone().or_else(|| reader.parse("LAPPS_BROKER", |url| Ok(url.into()))),
            name: self.name.clone().or_else(|| reader.parse("LAPPS_NAME", parse_name)),
            data: self.data.clone().or_else(|| variables("LAPPS_DATA").map(PathBuf::from)),
        }
    }
}

struct VariableReader<'a> {
    variables: Variables<'a>,
    diagnostics: &'a mut Vec<Diagnostic>,
}

impl VariableReader<'_> {
    fn parse<T>(&mut self, name: &str, parse: impl Fn(&str) -> Result<T, String>) -> Option<T> {
        let value = (self.variables)(name)?;
        parse(value.to_string_lossy().trim())
            .map_err(|help| {
                self.diagnostics.push(Diagnostic::error(format!("{name} is {value:?}")).help(help))
            })
            .ok()
    }
}

pub fn parse_io(text: &str) -> Result<Io, String> {
    match text {
        "auto" => Ok(Io::Auto),
        "uring" => Ok(Io::Uring),
        "epoll" => Ok(Io::Epoll),
        _ => Err(r#"it takes "auto", "uring" or "epoll""#.into()),
    }
}

pub fn parse_log_level(text: &str) -> Result<Level, String> {
    match text.to_ascii_lowercase().as_str() {
        "error" => Ok(Level::ERROR),
        "warn" | "warning" => Ok(Level::WARN),
        "info" => Ok(Level::INFO),
        "debug" => Ok(Level::DEBUG),
        "trace" => Ok(Level::TRACE),
        _ => Err(r#"it takes "error", "warn", "info", "debug" or "trace""#.into()),
    }
}

pub fn parse_name(text: &str) -> Result<String, String> {
    super::services::is_service_name(text).then(|| text.into()).ok_or_else(super::services::name_rule)
}

pub fn parse_log_format(text: &str) -> Result<LogFormat, String> {
    match text.to_ascii_lowercase().as_str() {
        "text" => Ok(LogFormat::Text),
        "json" => Ok(LogFormat::Json),
        _ => Err(r#"it takes "text" or "json""#.into()),
    }
}

/// A port alone is on loopback, whatever `ip` says.
pub fn parse_admin(text: &str) -> Result<Binding, String> {
    let address = text.parse::<Address>().ok().filter(|address| address.ports.len() == 1);
    let address = address.ok_or("it takes HOST:PORT, [IPV6]:PORT or a port alone, such as 127.0.0.1:5084")?;
    Ok(address.resolve("127.0.0.1")?[0])
}

fn parse_drain(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().filter(|seconds| *seconds == 0.0 || SECONDS.contains(seconds));
    let help = || format!("it takes 0 for off, or seconds from {} to {}", SECONDS.start(), SECONDS.end());
    seconds.map(Duration::from_secs_f64).ok_or_else(help)
}

fn parse_switch(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" => Ok(false),
        _ => Err(r#"it takes "true" or "false""#.into()),
    }
}

fn parse_workers(text: &str) -> Result<usize, String> {
    let workers = text.parse().ok().filter(|workers| (1..=THREADS_MAX).contains(workers));
    workers.ok_or_else(|| format!("it takes a whole number from 1 to {THREADS_MAX}"))
}
