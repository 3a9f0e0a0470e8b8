//! The TLS set-up that all clients of the process share. Its files are read at the first `wss://`.

use std::io;
use std::sync::{Arc, OnceLock};

use lapps_net::tls::{self, ClientConfig, IdentityError, ServerName, Session, Trust};
use tracing::warn;

use crate::settings::ClientSettings;

pub struct ClientTls {
    settings: ClientSettings,
    loaded: OnceLock<Loaded>,
}

struct Loaded {
    config: Result<Arc<ClientConfig>, tls::Error>,
    /// What could not be loaded. A missing file is no fault until a server is refused.
    gaps: String,
}

impl ClientTls {
    pub fn new(settings: &ClientSettings) -> Self {
        if settings.is_insecure {
            warn!(
                "`tls_client_insecure` is on: cws and app.connect verify no server, so whoever is in between \
                 can read and change their messages\n\
                 help: remove it from ws.json, and name the issuer in `tls_certificates.ca`"
            );
        }
        Self { settings: settings.clone(), loaded: OnceLock::new() }
    }

    pub fn session(&self, host: &str) -> io::Result<Box<Session>> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        self.loaded()
            .config
            .clone()
            .and_then(|config| Session::client(config, name))
            .map_err(io::Error::other)
    }

    pub fn explain(&self, error: &tls::Error) -> String {
        match tls::distrust_in_words(error) {
            Some(words) => format!("TLS: {words}{}", self.loaded().gaps),
            None => format!("TLS: {error}"),
        }
    }

    fn loaded(&self) -> &Loaded {
        self.loaded.get_or_init(|| {
            let (settings, mut trust, mut gaps) = (&self.settings, Trust::default(), String::new());
            let mut note = |key: &str, outcome: Result<(), IdentityError>| {
                if let Err(IdentityError { file, problem, .. }) = outcome {
                    gaps += &format!("; `tls_certificates.{key}` is not used: {}: {problem}", file.display());
                }
            };
            if settings.is_insecure {
                trust.add_anyone();
            } else {
                note("ca", trust.add_roots_in(&settings.ca));
                note("cert", trust.pin_leaf_in(&settings.own_cert));
                if trust.add_system_roots() == 0 {
                    gaps += "; the system has no root certificates";
                }
            }
            Loaded { config: trust.into_config(None, settings.allows_tls12), gaps }
        })
    }
}
