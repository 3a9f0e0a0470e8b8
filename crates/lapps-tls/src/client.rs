//! The TLS set-up of a client, as a URL or a connection string asks for it.

use std::path::Path;
use std::sync::Arc;

use rustls::ClientConfig;
use rustls::crypto::aws_lc_rs;
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use crate::identity::{IdentityError, fault, read_chain, read_key};
use crate::trust::{Trust, Verification, public_key};

/// Trusts the certificates in `roots`, or else the system's. Connections resume the sessions of earlier ones.
pub fn client_config(
    roots: Option<&Path>,
    verification: Verification,
) -> Result<Arc<ClientConfig>, IdentityError> {
    Ok(trust(roots, verification)?.into_resuming_config())
}

/// The same, but it refuses TLS 1.2 and resumes no session.
pub fn tls13_client_config(
    roots: Option<&Path>,
    verification: Verification,
) -> Result<Arc<ClientConfig>, IdentityError> {
    Ok(trust(roots, verification)?.into_config(None, false).expect("the usual ciphers serve TLS 1.3"))
}

fn trust(roots: Option<&Path>, verification: Verification) -> Result<Trust, IdentityError> {
    let mut trust = Trust::verifying(verification);
    match roots {
        _ if verification == Verification::Nothing => {}
        Some(file) => trust.add_roots_in(file)?,
        None => _ = trust.add_system_roots(),
    }
    Ok(trust)
}

/// The client presents the chain in `cert` to a server that asks for one. It may be the same file as `key`.
pub fn with_client_certificate(
    config: Arc<ClientConfig>,
    cert: &Path,
    key: &Path,
) -> Result<Arc<ClientConfig>, IdentityError> {
    let chain = read_chain(cert)?;
    let unfit =
        |problem: String| fault(key, problem, "name the certificate's key, in PEM form and not encrypted");
    let secret = read_key(key)?;
    let signer = aws_lc_rs::default_provider().key_provider.load_private_key(secret);
    let signer = signer.map_err(|error| unfit(format!("the key cannot be used: {error}")))?;
    if signer.public_key() != public_key(&chain[0]).ok() {
        return Err(unfit(format!("the key does not match the first certificate in {}", cert.display())));
    }
    let mut config = Arc::unwrap_or_clone(config);
    config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, signer)));
    Ok(Arc::new(config))
}
