//! The TLS configuration that the clients share. It resumes sessions, as a pool connects to the same server many times.

use std::sync::{Arc, LazyLock};

use lapps_tls::Trust;
use rustls::ClientConfig;

/// Trusts the system's roots.
pub fn system() -> Arc<ClientConfig> {
    static SYSTEM: LazyLock<Arc<ClientConfig>> = LazyLock::new(|| Trust::system().into_resuming_config());
    SYSTEM.clone()
}
