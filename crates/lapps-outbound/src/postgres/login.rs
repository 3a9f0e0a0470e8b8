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

use super::security::{self, Encryption};
use super::target::{Host, Target};
use super::wire::Wire;
use crate::sql::error::{CANNOT_CONNECT, Error, LIMIT_EXCEEDED};
use crate::stream::{self, Address, Stream};

/// Names a session to its server, and says how that was reached.
pub struct CancelKey {
    pub process: i32,
    secret: i32,
    route: Route,
}

#[derive(Clone)]
struct Route {
    /// Its place among the target's.
    host: usize,
    address: Address,
    encryption: Encryption,
}

/// With the settings that the server has reported in [`Wire::reported`].
pub async fn log_in(target: &Target, host: usize, address: Address) -> Result<(Wire, CancelKey), Error> {
    let encryptions = target.hosts[host].encryptions;
    let mut route = Route { host, address, encryption: encryptions[0] };
    let (stream, is_secure) = dial(target, &route).await?;
    let first = match start(target, &route, stream, is_secure).await {
        Ok(session) => return Ok(session),
        Err(error) => error,
    };
    // pg_hba.conf may have other rules for the other encryption.
    let differs = |it: &&Encryption| is_secure != (**it == Encryption::Required);
    let Some(&other) = encryptions.get(1).filter(differs).filter(|_| !first.is_of_the_login()) else {
        return Err(first);
    };
    route.encryption = other;
    let Ok((stream, is_secure)) = dial(target, &route).await else { return Err(first) };
    match start(target, &route, stream, is_secure).await {
        Ok(session) => {
            if !is_secure {
                let (name, reason) = (&target.hosts[host].name, first.message);
                let warn = || {
                    tracing::warn!(
                        "app.postgres goes on without TLS to {name}, as sslmode=prefer allows: {reason}"
                    )
                };
                target.security.downgrade_warning.call_once(warn);
            }
            Ok(session)
        }
        Err(second) if second.message == first.message => Err(second),
        Err(second) => {
            let way = if is_secure { "with" } else { "without" };
            Err(Error::new(&second.sqlstate, format!("{}; and {way} TLS: {}", first.message, second.message)))
        }
    }
}

async fn start(
    target: &Target,
    route: &Route,
    stream: Stream,
    is_secure: bool,
) -> Result<(Wire, CancelKey), Error> {
    let (mut wire, certificate) = secure(target, route, stream, is_secure).await?;
    wire.reported = Some(Vec::new());
    let settings = target.settings.iter().map(|(name, value)| (*name, value.as_str()));
    frontend::startup_message(settings.chain([("user", target.user.as_str())]), &mut wire.output)?;
    authenticate(&mut wire, target, &target.hosts[route.host], certificate).await?;
    let mut key = CancelKey { process: 0, secret: 0, route: route.clone() };
    loop {
        match ask(&mut wire).await? {
            Message::AuthenticationOk => {}
            Message::BackendKeyData(body) => {
                (key.process, key.secret) = (body.process_id(), body.secret_key())
            }
            Message::ReadyForQuery(_) => return Ok((wire, key)),
            _ => return Err(Error::unexpected()),
        }
    }
}

/// Closing a connection would not stop its statement, nor free its locks.
pub async fn cancel(target: &Target, key: &CancelKey) -> Result<(), Error> {
    let (stream, is_secure) = dial(target, &key.route).await?;
    let (mut wire, _) = secure(target, &key.route, stream, is_secure).await?;
    frontend::cancel_request(key.process, key.secret, &mut wire.output);
    wire.flush().await?;
    // The server answers by closing.
    let _ = wire.stream.read_u8().await;
    Ok(())
}

const NO_BINDING: &str = "the server does not offer channel binding, which the URL requires";

/// Says too whether the server has agreed to TLS.
async fn dial(target: &Target, route: &Route) -> Result<(Stream, bool), Error> {
    let mut stream = route.address.dial(&target.liveness).await?;
    if route.encryption == Encryption::Off {
        return Ok((stream, false));
    }
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    stream::send(&mut stream, &request).await?;
    // One byte and no more, so that nothing sent in the clear can pass for part of the session.
    match stream.read_u8().await? {
        b'S' => Ok((stream, true)),
        b'N' if route.encryption == Encryption::IfOffered => Ok((stream, false)),
        b'N' => Err(refuse("the server does not offer TLS, which the URL requires")),
        _ => Err(Error::unexpected()),
    }
}

async fn secure(
    target: &Target,
    route: &Route,
    stream: Stream,
    is_agreed: bool,
) -> Result<(Wire, Option<CertificateDer<'static>>), Error> {
    if !is_agreed {
        return Ok((Wire::new(stream), None));
    }
    let secured = target.hosts[route.host].name.secure(stream, target.security.tls.clone()).await;
    let (stream, certificate) = secured.map_err(|error| refuse(&security::explain(&error)))?;
    Ok((Wire::new(stream), certificate))
}

async fn authenticate(
    wire: &mut Wire,
    target: &Target,
    host: &Host,
    certificate: Option<CertificateDer<'static>>,
) -> Result<(), Error> {
    let request = ask(wire).await?;
    let login = match request {
        Message::AuthenticationOk => "none",
        Message::AuthenticationCleartextPassword => "password",
        Message::AuthenticationMd5Password(_) => "md5",
        Message::AuthenticationSasl(_) => "scram-sha-256",
        _ => return Err(refuse("the server wants a login that is not by password")),
    };
    if !target.security.logins.contains(&login) {
        return Err(refuse(&format!(
            "the server's way to log in is {login}, which `require_auth` does not allow"
        )));
    }
    match request {
        Message::AuthenticationSasl(offer) => scram(wire, target, host, &offer, certificate).await?,
        _ if target.security.binds_channel => return Err(refuse(NO_BINDING)),
        Message::AuthenticationCleartextPassword => {
            frontend::password_message(password(host)?, &mut wire.output)?
        }
        Message::AuthenticationMd5Password(body) => {
            let hash = md5_hash(target.user.as_bytes(), password(host)?, body.salt());
            frontend::password_message(hash.as_bytes(), &mut wire.output)?;
        }
        _ => {}
    }
    Ok(())
}

async fn scram(
    wire: &mut Wire,
    target: &Target,
    host: &Host,
    offer: &AuthenticationSaslBody,
    certificate: Option<CertificateDer<'static>>,
) -> Result<(), Error> {
    let (mechanism, binding) = match certificate {
        _ if !target.security.binds_channel => (SCRAM_SHA_256, ChannelBinding::unsupported()),
        Some(certificate) if offer.mechanisms().any(|name| Ok(name == SCRAM_SHA_256_PLUS))? => {
            (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(end_point_hash(&certificate)))
        }
        _ => return Err(refuse(NO_BINDING)),
    };
    let mut scram = ScramSha256::new(password(host)?, binding);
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

fn password(host: &Host) -> Result<&[u8], Error> {
    let password = host.password.as_deref().map(str::as_bytes);
    password.ok_or_else(|| refuse("the server wants a password, and the URL has none"))
}

fn refuse(reason: &str) -> Error {
    Error::new(CANNOT_CONNECT, reason)
}
