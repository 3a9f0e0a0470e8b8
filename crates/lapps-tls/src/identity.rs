//! Loads a server's certificate chain and key.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

const FILE_BYTES_MAX: u64 = 4 << 20;

#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub struct IdentityError {
    pub file: PathBuf,
    pub problem: String,
    pub remedy: &'static str,
}

/// `cert` holds the chain, leaf first. It may be the same file as `key`.
pub fn server_config(cert: &Path, key: &Path, allow_tls12: bool) -> Result<Arc<ServerConfig>, IdentityError> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let chain = read_chain(cert)?;
    let unusable = |error: rustls::Error| {
        fault(
            key,
            format!("the key cannot be used: {error}"),
            "use RSA of 2048 bits or more, P-256, P-384, P-521 or Ed25519",
        )
    };
    let signer = provider.key_provider.load_private_key(read_key(key)?).map_err(unusable)?;
    // rustls compares the two only for version 3 certificates. Any version holds the public key verbatim.
    if signer
        .public_key()
        .is_some_and(|public| !chain[0].windows(public.len()).any(|bytes| *bytes == *public))
    {
        let problem = format!("the key does not match the first certificate in {}", cert.display());
        return Err(fault(
            key,
            problem,
            "name the key that the certificate was made for, and put the leaf first in a bundle",
        ));
    }
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(versions(allow_tls12))
        .map_err(unusable)?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, signer))));
    // Tickets let any worker resume a session, and keep nothing per client.
    config.ticketer = aws_lc_rs::Ticketer::new().map_err(unusable)?;
    Ok(Arc::new(config))
}

pub(crate) fn versions(allow_tls12: bool) -> &'static [&'static rustls::SupportedProtocolVersion] {
    static NEWEST: [&rustls::SupportedProtocolVersion; 1] = [&rustls::version::TLS13];
    if allow_tls12 { rustls::ALL_VERSIONS } else { &NEWEST }
}

/// The chain is never empty.
pub(crate) fn read_chain(file: &Path) -> Result<Vec<CertificateDer<'static>>, IdentityError> {
    const REMEDY: &str = "it must be PEM, with a line -----BEGIN CERTIFICATE----- for each certificate";
    match CertificateDer::pem_slice_iter(&read(file)?).collect::<Result<Vec<_>, _>>() {
        Ok(chain) if chain.is_empty() => Err(fault(file, "there is no certificate in this file", REMEDY)),
        Ok(chain) => Ok(chain),
        Err(error) => Err(fault(file, describe(error), REMEDY)),
    }
}

fn read_key(file: &Path) -> Result<PrivateKeyDer<'static>, IdentityError> {
    const REMEDY: &str = "it must be PEM: an unencrypted PKCS#8, PKCS#1 or SEC1 private key";
    let text = read(file)?;
    PrivateKeyDer::from_pem_slice(&text).map_err(|error| match error {
        _ if text.windows(9).any(|word| word == b"ENCRYPTED") => {
            fault(file, "the key is encrypted", "decrypt it: openssl pkey -in ENCRYPTED.key -out PLAIN.key")
        }
        pem::Error::NoItemsFound => fault(file, "there is no private key in this file", REMEDY),
        error => fault(file, describe(error), REMEDY),
    })
}

fn read(file: &Path) -> Result<Vec<u8>, IdentityError> {
    let mut bytes = Vec::new();
    match std::fs::File::open(file).and_then(|file| file.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes)) {
        Err(error) => {
            Err(fault(file, format!("cannot read this file: {error}"), "check the path and its permissions"))
        }
        Ok(length) if length as u64 > FILE_BYTES_MAX => {
            Err(fault(file, "this file is over 4 MiB", "name a PEM file"))
        }
        // Windows editors put a byte order mark in front of the first BEGIN line.
        Ok(_) => Ok(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes).to_vec()),
    }
}

/// The library's own texts quote the file, which may be a secret.
fn describe(error: pem::Error) -> &'static str {
    match error {
        pem::Error::MissingSectionEnd { .. } => "a BEGIN line has no END line: the file is cut short",
        pem::Error::IllegalSectionStart { .. } => "a BEGIN line is damaged",
        _ => "the text between a BEGIN line and its END line is damaged",
    }
}

pub(crate) fn fault(file: &Path, problem: impl Into<String>, remedy: &'static str) -> IdentityError {
    IdentityError { file: file.to_owned(), problem: problem.into(), remedy }
}
