//! The configuration as the engine uses it: checked, with every default and override applied.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use lapps_hub::BrokerAddress;
use lapps_runtime::acl::Acl;

use super::Operating;
use super::address::Binding;
use super::installation::APPLICATION_FILE;
use crate::diagnostic::Place;
use crate::logging::LogFormat;

#[derive(Debug, Clone, PartialEq)]
pub struct Config {
    pub server: Server,
    /// The installation, absolute.
    pub home: PathBuf,
    /// Absolute. Holds one folder per service.
    pub applications_dir: PathBuf,
    pub services: BTreeMap<String, Service>,
    /// Services whose descriptor has an error.
    pub broken_services: BTreeMap<String, BrokenService>,
    pub deployment: Deployment,
    /// The file of an application that runs by itself, with no installation around it. It is the only service.
    pub sole_application: Option<PathBuf>,
}

impl Config {
    /// That of an application.
    pub fn main_file(&self, name: &str) -> PathBuf {
        let folder = self.applications_dir.join(name);
        let (named, usual) = (folder.join(format!("{name}.lua")), folder.join(APPLICATION_FILE));
        self.sole_application.clone().unwrap_or(if named.exists() { named } else { usual })
    }

    /// Where an application keeps its files, and its durable rooms if there is no broker.
    pub fn data_folder(&self, name: &str) -> PathBuf {
        let folder = self.server.data.clone().unwrap_or_else(|| self.home.join(".lapps/data"));
        if self.sole_application.is_some() { folder } else { folder.join(name) }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Deployment {
    /// Absolute. It need not exist.
    pub folder: PathBuf,
    pub lapps_json: PathBuf,
    /// As it was read, with the deployments since then, saved or not.
    pub lapps_json_text: String,
    pub(super) inherited: Inherited,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Server {
    /// Names resolved and ranges expanded. Empty exactly when `listeners` is 0.
    pub listen: Vec<Binding>,
    pub listeners: usize,
    /// At least 1 unless `listeners` is 0.
    pub workers: usize,
    /// For the whole process.
    pub max_connections: usize,
    /// Finite and not negative.
    pub connection_weight: f64,
    pub auto_fragment: bool,
    pub acl: Acl,
    pub tls: Option<Tls>,
    pub client: Client,
    pub io: Io,
    pub log_level: tracing::Level,
    pub log_format: LogFormat,
    pub handshake_timeout: Duration,
    pub close_timeout: Duration,
    pub shutdown_timeout: Duration,
    pub ping_interval: Option<Duration>,
    /// For each instance that a deployment starts.
    pub deploy_timeout: Duration,
    /// `lapps_config_auto_save`.
    pub auto_save: bool,
    /// The CPU time of an application's handler between two waits.
    pub handler_timeout: Option<Duration>,
    /// Bytes for each Lua state of an application. By default it depends on the memory that the process may use.
    pub memory_limit: Option<usize>,
    /// For new code to load, and again for old handlers to finish.
    pub reload_timeout: Duration,
    pub watch: bool,
    pub broker: Option<BrokerAddress>,
    /// `bcast` goes through the broker too.
    pub broker_bcast: bool,
    /// Bytes of all the histories of one application.
    pub max_history: usize,
    /// Bytes of the buffers of all connections. By default it depends on the memory that the process may use.
    pub buffer_budget: Option<usize>,
    /// That of an application that runs by itself, in place of the one that its path gives.
    pub name: Option<String>,
    /// Absolute. It need not exist.
    pub data: Option<PathBuf>,
    pub operating: Operating,
}

/// The paths are absolute; the files have not been opened.
#[derive(Debug, Clone, PartialEq)]
pub struct Tls {
    pub cert: PathBuf,
    pub key: PathBuf,
    pub min_version: TlsVersion,
}

/// For `cws`. The paths are absolute; the files have not been opened, and need not exist.
#[derive(Debug, Clone, PartialEq)]
pub struct Client {
    pub ca: PathBuf,
    /// The installation's certificate, even if its own sockets are plain.
    pub own_cert: PathBuf,
    pub min_version: TlsVersion,
    pub is_insecure: bool,
    /// How long a server may take nothing of a send.
    pub send_timeout: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TlsVersion {
    V1_2,
    V1_3,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Io {
    Auto,
    Uring,
    Epoll,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Service {
    /// Where the descriptor is.
    pub place: Place,
    /// 0 starts none.
    pub instances: usize,
    pub auto_start: bool,
    pub depends: Vec<String>,
    pub preload: Vec<String>,
    pub kind: Kind,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    Standalone,
    Reactive(Reactive),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Reactive {
    /// `request_target` without its query.
    pub path: String,
    pub protocol: Protocol,
    /// Bytes of one inbound message, fragments summed.
    pub max_message: usize,
    /// Bytes that may wait to be sent to one connection.
    pub max_buffered: usize,
    pub idle_timeout: Option<Duration>,
    pub acl: Acl,
    /// In key order, and safe to write into a response as they are.
    pub extra_headers: Vec<(String, String)>,
    pub proto_alias: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Protocol {
    Raw,
    Lapps,
    /// An application, whose `path` is a prefix.
    App,
}

/// What could be read of a descriptor that has an error.
#[derive(Debug, Clone, PartialEq)]
pub struct BrokenService {
    /// `request_target` without its query.
    pub path: Option<String>,
}

/// What ws.json sets for every service whose descriptor does not.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Inherited {
    pub idle_timeout: Option<Duration>,
    pub max_buffered: usize,
    /// The `instances` of an application.
    pub workers: usize,
}
