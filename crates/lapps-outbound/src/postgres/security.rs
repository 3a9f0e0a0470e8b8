//! What a URL asks of TLS and of the login.

use std::io;
use std::path::Path;
use std::sync::{Arc, Once};

use lapps_tls::{IdentityError, Verification};
use rustls::{CertificateError, ClientConfig};

use super::parameters::Parameters;

const MODES: [&str; 7] = ["disable", "allow", "prefer", "no-verify", "require", "verify-ca", "verify-full"];
const VERSIONS: [&str; 4] = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];
const LOGINS: [&str; 7] = ["none", "password", "md5", "scram-sha-256", "gss", "sspi", "oauth"];

pub struct Security {
    /// `None` leaves it to the host.
    mode: Option<&'static str>,
    pub tls: Arc<ClientConfig>,
    pub binds_channel: bool,
    /// The ways to log in that a server may ask for, by their names in `require_auth`.
    pub logins: Vec<&'static str>,
    pub downgrade_warning: Once,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Encryption {
    Off,
    IfOffered,
    Required,
}

impl Security {
    pub fn new(given: &Parameters) -> Result<Self, String> {
        given.choice("gssencmode", &["disable", "prefer"])?;
        let binds_channel =
            given.choice("channel_binding", &["disable", "prefer", "require"])? == Some("require");
        let mode = mode(given, binds_channel)?;
        Ok(Self {
            mode,
            tls: tls(given, verification(given, mode))?,
            binds_channel,
            logins: logins(given)?,
            downgrade_warning: Once::new(),
        })
    }

    /// For TCP. The second, if there is one, is for a server that refuses the first.
    pub fn encryptions(&self, is_local: bool) -> &'static [Encryption] {
        // On one machine there is no network to guard against.
        match self.mode.unwrap_or(if is_local { "allow" } else { "prefer" }) {
            "disable" => &[Encryption::Off],
            "allow" => &[Encryption::Off, Encryption::Required],
            "prefer" => &[Encryption::IfOffered, Encryption::Off],
            _ => &[Encryption::Required],
        }
    }
}

/// Says why a handshake has failed, and what the URL can do about it.
pub fn explain(error: &io::Error) -> String {
    const UNVERIFIED: &str = "or use sslmode=no-verify to encrypt without knowing who answers";
    let Some(error @ rustls::Error::InvalidCertificate(fault)) =
        error.get_ref().and_then(|it| it.downcast_ref())
    else {
        return format!("TLS has failed: {error}");
    };
    let remedy = match fault {
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
            "connect by a name that it has, or use sslmode=verify-ca with sslrootcert=FILE to accept any name"
        }
        CertificateError::Expired | CertificateError::ExpiredContext { .. } => "renew it",
        _ => "add sslrootcert=FILE to the URL, with the certificate of the server or of its authority",
    };
    let cause = lapps_tls::distrust_in_words(error).map_or_else(|| error.to_string(), String::from);
    format!("{cause}; {remedy}, {UNVERIFIED}")
}

fn mode(given: &Parameters, binds_channel: bool) -> Result<Option<&'static str>, String> {
    let is_required = given.choice("ssl", &["true"])?.is_some() || given.get("sslrootcert").is_some();
    let implied =
        if is_required || binds_channel { Some("require") } else { given.get("sslcert").and(Some("prefer")) };
    Ok(given.choice("sslmode", &MODES)?.or(implied))
}

fn verification(given: &Parameters, mode: Option<&str>) -> Verification {
    match (mode, given.get("sslrootcert")) {
        (None | Some("disable" | "no-verify"), _) | (Some("allow" | "prefer"), None) => Verification::Nothing,
        // Anybody can have a certificate from one of the system's roots, so there only the name proves something.
        (Some("allow" | "prefer" | "verify-ca"), Some(roots)) if roots != "system" => Verification::Chain,
        _ => Verification::Full,
    }
}

fn tls(given: &Parameters, verification: Verification) -> Result<Arc<ClientConfig>, String> {
    let in_words = |it: IdentityError| format!("{}: {}; {}", it.file.display(), it.problem, it.remedy);
    given.choice("ssl_max_protocol_version", &["TLSv1.3"])?;
    let configure = match given.choice("ssl_min_protocol_version", &VERSIONS)? {
        Some("TLSv1.3") => lapps_tls::tls13_client_config,
        _ => lapps_tls::client_config,
    };
    let roots = given.get("sslrootcert").filter(|it| *it != "system").map(Path::new);
    let mut config = configure(roots, verification).map_err(in_words)?;
    Arc::make_mut(&mut config).enable_sni = given.choice("sslsni", &["0", "1"])? != Some("0");
    let is_withheld = given.choice("sslcertmode", &["disable", "allow"])? == Some("disable");
    let Some(cert) = given.get("sslcert").filter(|_| !is_withheld) else { return Ok(config) };
    let key = given.get("sslkey").unwrap_or(cert);
    lapps_tls::with_client_certificate(config, cert.as_ref(), key.as_ref()).map_err(in_words)
}

/// `require_auth` lists those that are allowed, or each with a `!` those that are not.
fn logins(given: &Parameters) -> Result<Vec<&'static str>, String> {
    let listed = given.list("require_auth");
    let negated: Option<Vec<_>> = listed.iter().map(|it| it.strip_prefix('!')).collect();
    let names = negated.as_ref().unwrap_or(&listed);
    if !names.iter().all(|it| LOGINS.contains(it)) {
        return Err(format!(
            "the URL's `require_auth` must list, all or none with a !, some of: {}",
            LOGINS.join(", ")
        ));
    }
    Ok(LOGINS.into_iter().filter(|it| names.contains(it) != negated.is_some()).collect())
}

#[cfg(test)]
mod tests {
    use super::Encryption::{IfOffered, Off, Required};
    use super::*;

    #[test]
    fn a_url_without_a_mode_implies_one() {
        for (query, is_local, encryptions, expected) in [
            ("", true, &[Off, Required][..], Verification::Nothing),
            ("", false, &[IfOffered, Off], Verification::Nothing),
            ("ssl=true", true, &[Required], Verification::Full),
            ("sslrootcert=system", true, &[Required], Verification::Full),
            ("channel_binding=require", true, &[Required], Verification::Full),
            ("sslmode=verify-ca&sslrootcert=system", false, &[Required], Verification::Full),
        ] {
            let given = Parameters::parse(format!("postgres://?{query}").as_bytes()).unwrap();
            let security = Security::new(&given).unwrap();
            assert_eq!(security.encryptions(is_local), encryptions, "{query}");
            assert_eq!(verification(&given, security.mode), expected, "{query}");
        }
    }
}
