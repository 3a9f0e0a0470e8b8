//! Whom a client trusts. Every client of the process verifies its server through a [`Trust`].

use std::path::Path;
use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms, aws_lc_rs};
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use crate::identity::{IdentityError, fault, read_chain, versions};

/// The system's roots, or those that `SSL_CERT_FILE` and `SSL_CERT_DIR` name.
static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let found = rustls_native_certs::load_native_certs();
    for error in found.errors {
        tracing::warn!("some trusted certificates cannot be read: {error}");
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    roots
});

/// Starts out trusting nobody.
#[derive(Debug)]
pub struct Trust {
    /// Checks no signature either: that would prove nothing.
    is_blind: bool,
    roots: RootCertStore,
    pinned: Option<(CertificateDer<'static>, SubjectPublicKeyInfoDer<'static>)>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Default for Trust {
    fn default() -> Self {
        let algorithms = aws_lc_rs::default_provider().signature_verification_algorithms;
        Self { is_blind: false, roots: RootCertStore::empty(), pinned: None, algorithms }
    }
}

impl Trust {
    /// Trusts the system's roots alone.
    pub fn system() -> Self {
        Self { roots: SYSTEM_ROOTS.clone(), ..Self::default() }
    }

    pub fn add_anyone(&mut self) {
        self.is_blind = true;
    }

    /// Returns how many there are. The process reads them once.
    pub fn add_system_roots(&mut self) -> usize {
        self.roots.extend(SYSTEM_ROOTS.roots.iter().cloned());
        SYSTEM_ROOTS.len()
    }

    /// Returns how many of the certificates are fit to be roots.
    pub fn add_roots(&mut self, certificates: Vec<CertificateDer<'static>>) -> usize {
        self.roots.add_parsable_certificates(certificates).0
    }

    pub fn add_roots_in(&mut self, file: &Path) -> Result<(), IdentityError> {
        match self.add_roots(read_chain(file)?) {
            0 => Err(damaged(file)),
            _ => Ok(()),
        }
    }

    /// Trusts whoever presents the file's first certificate and has its key, whatever its names, dates and version.
    pub fn pin_leaf_in(&mut self, file: &Path) -> Result<(), IdentityError> {
        let leaf = read_chain(file)?.swap_remove(0);
        // The one parser here that reads version 1.
        let anchor = webpki::anchor_from_trusted_cert(&leaf).map_err(|_| damaged(file))?;
        let key = webpki::spki_for_anchor(&anchor);
        self.pinned = Some((leaf, key));
        Ok(())
    }

    /// Each connection makes a full handshake. Without a `provider`, the client offers the usual ciphers.
    pub fn into_config(
        self,
        provider: Option<CryptoProvider>,
        allow_tls12: bool,
    ) -> Result<Arc<ClientConfig>, Error> {
        let mut config = self.configure(provider.unwrap_or_else(aws_lc_rs::default_provider), allow_tls12)?;
        config.resumption = Resumption::disabled();
        Ok(Arc::new(config))
    }

    /// Connections resume the sessions of earlier ones, with TLS 1.2 or 1.3 and the usual ciphers.
    pub fn into_resuming_config(self) -> Arc<ClientConfig> {
        Arc::new(
            self.configure(aws_lc_rs::default_provider(), true)
                .expect("the usual ciphers serve both versions"),
        )
    }

    fn configure(self, provider: CryptoProvider, allow_tls12: bool) -> Result<ClientConfig, Error> {
        Ok(ClientConfig::builder_with_provider(Arc::new(provider))
            .with_protocol_versions(versions(allow_tls12))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self))
            .with_no_client_auth())
    }

    fn pinned_key(&self, presented: &CertificateDer) -> Option<&SubjectPublicKeyInfoDer<'static>> {
        self.pinned.as_ref().filter(|(leaf, _)| leaf == presented).map(|(_, key)| key)
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if !self.is_blind && self.pinned_key(leaf).is_none() {
            let (leaf, algorithms) = (ParsedCertificate::try_from(leaf)?, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&leaf, &self.roots, intermediates, now, algorithms)?;
            verify_server_name(&leaf, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = match self.pinned_key(leaf) {
            _ if self.is_blind => return Ok(HandshakeSignatureValid::assertion()),
            None => return crypto::verify_tls12_signature(message, leaf, signed, &self.algorithms),
            Some(key) => webpki::RawPublicKeyEntity::try_from(key).or(Err(CertificateError::BadEncoding))?,
        };
        // rustls has this for a bare key only in TLS 1.3, where a scheme stands for one algorithm.
        (self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme))
            .flat_map(|(_, algorithms)| *algorithms)
            .any(|algorithm| key.verify_signature(*algorithm, message, signed.signature()).is_ok())
            .then(HandshakeSignatureValid::assertion)
            .ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.pinned_key(leaf) {
            _ if self.is_blind => Ok(HandshakeSignatureValid::assertion()),
            None => crypto::verify_tls13_signature(message, leaf, signed, &self.algorithms),
            Some(key) => crypto::verify_tls13_signature_with_raw_key(message, key, signed, &self.algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// Words for the refusals that more trust would cure, and of which rustls shows only the names.
pub fn distrust_in_words(error: &Error) -> Option<&'static str> {
    let Error::InvalidCertificate(error) = error else { return None };
    Some(match error {
        CertificateError::UnknownIssuer => "the server's certificate has no trusted issuer",
        CertificateError::BadSignature => "a signature of the server, or on its certificate, is wrong",
        CertificateError::Other(other) => match other.0.downcast_ref()? {
            webpki::Error::UnsupportedCertVersion => {
                "the server's certificate is of version 1, with no names"
            }
            webpki::Error::CaUsedAsEndEntity => "the server presents an authority's certificate as its own",
            _ => return None,
        },
        _ => return None,
    })
}

fn damaged(file: &Path) -> IdentityError {
    fault(file, "the certificate in this file is damaged", "copy it again from where it was issued")
}
