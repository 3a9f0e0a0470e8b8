//! What the runtime is told, with every default applied.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use lapps_hub::BrokerAddress;
use lapps_net::tls::ServerConfig;
use parking_lot::RwLock;

use crate::process::acl::Acl;
use crate::process::proxies::Proxies;

pub struct Settings {
    /// Each new connection takes the configuration that is there at its start.
    pub tls: Option<Arc<RwLock<Arc<ServerConfig>>>>,
    pub client: ClientSettings,
    pub acl: Acl,
    pub proxies: Proxies,
    pub max_connections: usize,
    pub max_connections_per_address: Option<usize>,
    /// What a connection counts in a worker's load, where a waiting event counts 1.
    pub connection_weight: f64,
    pub auto_fragment: bool,
    /// Bytes of the buffers of all connections.
    pub buffer_budget: usize,
    /// Bytes of all the histories of one application.
    pub max_history: usize,
    pub handshake_timeout: Duration,
    pub close_timeout: Duration,
    pub shutdown_timeout: Duration,
    /// For new code to load, and again for old handlers to finish.
    pub reload_timeout: Duration,
    pub ping_interval: Option<Duration>,
    pub broker: Option<BrokerAddress>,
    /// `bcast` goes through the broker too.
    pub broker_bcast: bool,
    /// Whether anybody reads the meters.
    pub is_metered: bool,
    pub logs_access: bool,
    /// The time after which a handler that waits is warned of.
    pub slow_handler: Option<Duration>,
}

impl Settings {
    /// A proxy always may, as its clients are judged one by one.
    pub fn may_connect(&self, peer: IpAddr) -> bool {
        self.acl.admits(peer) || self.proxies.trusts(peer)
    }
}

/// For `cws` and `app.connect`. The files need not exist.
#[derive(Debug, Clone, PartialEq)]
pub struct ClientSettings {
    pub ca: PathBuf,
    /// The installation's certificate, even if its own sockets are plain.
    pub own_cert: PathBuf,
    pub allows_tls12: bool,
    pub is_insecure: bool,
    /// How long a server may take nothing of a send.
    pub send_timeout: Option<Duration>,
}

/// Where a service or an application takes connections, and on what terms.
#[derive(Debug, Clone, PartialEq)]
pub struct Endpoint {
    /// For an application it is a prefix.
    pub path: String,
    /// Bytes of one inbound message, fragments summed.
    pub max_message: usize,
    /// Bytes that may wait to be sent to one connection.
    pub max_buffered: usize,
    pub idle_timeout: Option<Duration>,
    pub acl: Acl,
    /// They must be safe to write into a response as they are.
    pub extra_headers: Vec<(String, String)>,
    pub proto_alias: Option<String>,
}
