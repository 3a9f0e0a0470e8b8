//! Whom a client trusts. Every client of the process verifies its server through a [`Trust`].

use std::path::Path;
use std::sync::{Arc, LazyLock};

use rustls::client::Resumption;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms, aws_lc_rs};
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use crate::identity::{IdentityError, fault, read_chain, read_roots, versions};
use crate::leaf::Check;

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

/// What a client asks of the server's certificate. In each case, the server must prove that it has its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verification {
    /// It is one of the roots or leads to one, and it names the host.
    Full,
    /// The same, whichever host it names.
    Chain,
    Nothing,
}

/// Starts out trusting nobody.
#[derive(Debug)]
pub struct Trust {
    /// Checks no signature either: that would prove nothing.
    is_blind: bool,
    verification: Verification,
    roots: RootCertStore,
    pinned: Option<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Default for Trust {
    fn default() -> Self {
        Self::verifying(Verification::Full)
    }
}

impl Trust {
    pub(crate) fn verifying(verification: Verification) -> Self {
        let algorithms = aws_lc_rs::default_provider().signature_verification_algorithms;
        Self { is_blind: false, verification, roots: RootCertStore::empty(), pinned: None, algorithms }
    }

    /// Trusts the system's roots alone.
    pub fn system() -> Self {
        Self { roots: SYSTEM_ROOTS.clone(), ..Self::default() }
    }

    pub fn add_anyone(&mut self) {
        (self.is_blind, self.verification) = (true, Verification::Nothing);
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
        match self.add_roots(read_roots(file)?) {
            0 => Err(damaged(file)),
            _ => Ok(()),
        }
    }

    /// Trusts whoever presents the file's first certificate and has its key, whatever its names, dates and version.
    pub fn pin_leaf_in(&mut self, file: &Path) -> Result<(), IdentityError> {
        let leaf = read_chain(file)?.swap_remove(0);
        public_key(&leaf).map_err(|_| damaged(file))?;
        self.pinned = Some(leaf);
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
        if self.verification != Verification::Nothing && self.pinned.as_ref() != Some(leaf) {
            let name = (self.verification == Verification::Full).then_some(name);
            Check { roots: &self.roots, intermediates, name, now, algorithms: self.algorithms.all }
                .verify(leaf)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if self.is_blind {
            return Ok(HandshakeSignatureValid::assertion());
        }
        let key = public_key(leaf)?;
        let key = webpki::RawPublicKeyEntity::try_from(&key).or(Err(CertificateError::BadEncoding))?;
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
        if self.is_blind {
            return Ok(HandshakeSignatureValid::assertion());
        }
        crypto::verify_tls13_signature_with_raw_key(message, &public_key(leaf)?, signed, &self.algorithms)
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
        _ => return None,
    })
}

pub(crate) fn public_key(
    leaf: &CertificateDer,
) -> Result<SubjectPublicKeyInfoDer<'static>, CertificateError> {
    // The one parser of webpki that reads version 1.
    let anchor = webpki::anchor_from_trusted_cert(leaf).or(Err(CertificateError::BadEncoding))?;
    Ok(webpki::spki_for_anchor(&anchor))
}

fn damaged(file: &Path) -> IdentityError {
    fault(file, "the certificate in this file is damaged", "copy it again from where it was issued")
}
