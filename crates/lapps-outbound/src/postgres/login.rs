//! Opening a connection: TLS, the start-up message and the password. And cancelling, which takes one of its own.

use aws_lc_rs::digest::{SHA256, SHA384, SHA512, digest};
use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{
    ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256,
};
use postgres_protocol::message::backend::{AuthenticationSaslBody, Message};
use postgres_protocol::message::frontend;
use rustls::pki_types::{AlgorithmIdentifier, CertificateDer, alg_id};
use tokio::io::AsyncReadExt;

use super::error::{CANNOT_CONNECT, Error, LIMIT_EXCEEDED};
use super::target::{Security, Target};
use super::wire::Wire;
use crate::{stream, tls};

/// Names a session to the server: its process, and a secret.
#[derive(Clone, Copy, Default)]
pub struct CancelKey(i32, i32);

impl CancelKey {
    pub fn process(self) -> i32 {
        self.0
    }
}

pub async fn log_in(target: &Target) -> Result<(Wire, CancelKey), Error> {
    let (mut wire, certificate) = dial(target).await?;
    let settings = target.settings.iter().map(|(name, value)| (*name, value.as_str()));
    frontend::startup_message(settings.chain([("user", target.user.as_str())]), &mut wire.output)?;
    match ask(&mut wire).await? {
        Message::AuthenticationSasl(offer) => scram(&mut wire, target, &offer, certificate).await?,
        _ if target.binds_channel => return Err(refuse(NO_BINDING)),
        Message::AuthenticationOk => {}
        Message::AuthenticationCleartextPassword => {
            frontend::password_message(password(target)?, &mut wire.output)?
        }
        Message::AuthenticationMd5Password(body) => {
            let hash = md5_hash(target.user.as_bytes(), password(target)?, body.salt());
            frontend::password_message(hash.as_bytes(), &mut wire.output)?;
        }
        _ => return Err(refuse("the server wants a login that is not by password")),
    }
    let mut key = CancelKey::default();
    loop {
        match ask(&mut wire).await? {
            Message::AuthenticationOk => {}
            Message::BackendKeyData(body) => key = CancelKey(body.process_id(), body.secret_key()),
            Message::ReadyForQuery(_) => return Ok((wire, key)),
            _ => return Err(Error::unexpected()),
        }
    }
}

/// Closing a connection would not stop its statement, nor free its locks.
pub async fn cancel(target: &Target, CancelKey(process, secret): CancelKey) -> Result<(), Error> {
    let (mut wire, _) = dial(target).await?;
    frontend::cancel_request(process, secret, &mut wire.output);
    wire.flush().await?;
    // The server answers by closing.
    let _ = wire.stream.read_u8().await;
    Ok(())
}

const NO_BINDING: &str = "the server does not offer channel binding, which the URL requires";

async fn dial(target: &Target) -> Result<(Wire, Option<CertificateDer<'static>>), Error> {
    let mut stream = target.address.dial().await?;
    if target.security == Security::Plain {
        return Ok((Wire::new(stream), None));
    }
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    stream::send(&mut stream, &request).await?;
    // One byte and no more, so that nothing sent in the clear can pass for part of the session.
    match stream.read_u8().await? {
        b'S' => {
            let trust = target.trust.clone().unwrap_or_else(tls::system);
            let (stream, certificate) = target.address.secure(stream, trust).await.map_err(|error| {
                refuse(&format!("{error}; for a private authority, add sslrootcert=FILE to the URL"))
            })?;
            Ok((Wire::new(stream), certificate))
        }
        b'N' if target.security == Security::IfOffered => Ok((Wire::new(stream), None)),
        b'N' => Err(refuse("the server does not offer TLS, which the URL requires")),
        _ => Err(Error::unexpected()),
    }
}

async fn scram(
    wire: &mut Wire,
    target: &Target,
    offer: &AuthenticationSaslBody,
    certificate: Option<CertificateDer<'static>>,
) -> Result<(), Error> {
    let (mechanism, binding) = match certificate {
        _ if !target.binds_channel => (SCRAM_SHA_256, ChannelBinding::unsupported()),
        Some(certificate) if offer.mechanisms().any(|name| Ok(name == SCRAM_SHA_256_PLUS))? => {
            (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(end_point_hash(&certificate)))
        }
        _ => return Err(refuse(NO_BINDING)),
    };
    let mut scram = ScramSha256::new(password(target)?, binding);
    frontend::sasl_initial_response(mechanism, scram.message(), &mut wire.output)?;
    let Message::AuthenticationSaslContinue(body) = ask(wire).await? else { return Err(Error::unexpected()) };
    scram.update(body.data())?;
    frontend::sasl_response(scram.message(), &mut wire.output)?;
    let Message::AuthenticationSaslFinal(body) = ask(wire).await? else { return Err(Error::unexpected()) };
    Ok(scram.finish(body.data())?)
}

/// With the hash of the certificate's own signature, and at least SHA-256 (RFC 5929, section 4.1).
fn end_point_hash(certificate: &[u8]) -> Vec<u8> {
    let names = |id: &AlgorithmIdentifier| certificate.windows(id.len()).any(|bytes| bytes == &**id);
    let algorithm = if [alg_id::RSA_PKCS1_SHA384, alg_id::ECDSA_SHA384].iter().any(names) {
        &SHA384
    } else if [alg_id::RSA_PKCS1_SHA512, alg_id::ECDSA_SHA512].iter().any(names) {
        &SHA512
    } else {
        &SHA256
    };
    digest(algorithm, certificate).as_ref().to_vec()
}

async fn ask(wire: &mut Wire) -> Result<Message, Error> {
    wire.flush().await?;
    match wire.receive(0).await {
        Ok(Message::ErrorResponse(body)) => Err(body.into()),
        // Another protocol's text, read as a length.
        Err(error) if error.sqlstate == LIMIT_EXCEEDED => Err(Error::unexpected()),
        outcome => outcome,
    }
}

fn password(target: &Target) -> Result<&[u8], Error> {
    let password = target.password.as_deref().map(str::as_bytes);
    password.ok_or_else(|| refuse("the server wants a password, and the URL has none"))
}

fn refuse(reason: &str) -> Error {
    Error::new(CANNOT_CONNECT, reason)
}
