//! Loads a server's certificate chain and key.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use crate::pem;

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
    if let Some(place) = chain.iter().position(|certificate| !is_whole(certificate)) {
        let problem = format!("certificate {} of {} in this file is damaged", place + 1, chain.len());
        return Err(fault(cert, problem, "copy it again from where it was issued"));
    }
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
    read_certificates(file, true)
}

/// A bundle of roots is of use even if some are in a form that is not read.
pub(crate) fn read_roots(file: &Path) -> Result<Vec<CertificateDer<'static>>, IdentityError> {
    read_certificates(file, false).or_else(|_| read_certificates(file, true))
}

fn read_certificates(file: &Path, needs_all: bool) -> Result<Vec<CertificateDer<'static>>, IdentityError> {
    const REMEDY: &str =
        "it must be PEM in ASCII, with a line -----BEGIN CERTIFICATE----- for each certificate";
    let mut chain = Vec::new();
    for section in pem::sections(&read(file)?).map_err(|problem| fault(file, problem, REMEDY))? {
        let remedy = match &*section.label {
            "CERTIFICATE" | "X509 CERTIFICATE" => {
                chain.push(section.decode("CERTIFICATE").map_err(|problem| fault(file, problem, REMEDY))?);
                continue;
            }
            "TRUSTED CERTIFICATE" if needs_all => "convert it: openssl x509 -in FILE",
            "PKCS7" if needs_all => "convert it: openssl pkcs7 -print_certs -in FILE",
            _ => continue,
        };
        let problem = format!("the section at line {} is {}, not CERTIFICATE", section.line, section.label);
        return Err(fault(file, problem, remedy));
    }
    if chain.is_empty() {
        Err(fault(file, "there is no certificate in this file", REMEDY))
    } else {
        Ok(chain)
    }
}

/// Whether it is as long as it says. Base64 that has lost a line still decodes.
fn is_whole(certificate: &[u8]) -> bool {
    let [0x30, form @ 0x81..=0x83, rest @ ..] = certificate else { return false };
    rest.split_at_checked(usize::from(form - 0x80)).is_some_and(|(length, content)| {
        length.iter().fold(0, |sum, &byte| (sum << 8) | usize::from(byte)) == content.len()
    })
}

pub(crate) fn read_key(file: &Path) -> Result<PrivateKeyDer<'static>, IdentityError> {
    const REMEDY: &str = "it must be PEM in ASCII: an unencrypted PKCS#8, PKCS#1 or SEC1 private key";
    const LABELS: [&str; 3] = ["PRIVATE KEY", "RSA PRIVATE KEY", "EC PRIVATE KEY"];
    let text = read(file)?;
    let key = pem::sections(&text).and_then(|sections| {
        let section = sections.iter().find(|section| LABELS.contains(&&*section.label));
        section.ok_or("there is no private key in this file".into()).and_then(|it| it.decode(&it.label))
    });
    key.map_err(|problem| match text.windows(9).any(|word| word == b"ENCRYPTED") {
        true => {
            fault(file, "the key is encrypted", "decrypt it: openssl pkey -in ENCRYPTED.key -out PLAIN.key")
        }
        false => fault(file, problem, REMEDY),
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
        Ok(_) => Ok(bytes),
    }
}

pub(crate) fn fault(file: &Path, problem: impl Into<String>, remedy: &'static str) -> IdentityError {
    IdentityError { file: file.to_owned(), problem: problem.into(), remedy }
}
