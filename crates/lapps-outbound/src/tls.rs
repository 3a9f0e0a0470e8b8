//! The TLS configurations of the clients. Each resumes sessions, as a pool connects to the same server many times.

use std::sync::{Arc, LazyLock};

use lapps_tls::Trust;
use rustls::ClientConfig;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// Trusts the system's roots.
pub fn system() -> Arc<ClientConfig> {
    static SYSTEM: LazyLock<Arc<ClientConfig>> = LazyLock::new(|| Trust::system().into_resuming_config());
    SYSTEM.clone()
}

pub fn roots_in(file: &str) -> Result<Arc<ClientConfig>, String> {
    match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(roots) if roots.is_empty() => Err(format!("{file} holds no certificate in PEM form")),
        Ok(roots) => {
            let mut trust = Trust::default();
            trust.add_roots(roots);
            Ok(trust.into_resuming_config())
        }
        Err(error) => Err(format!("cannot read {file}: {error}")),
    }
}
