//! What a URL says: where to start, how to log in, and whom to trust.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use lapps_tls::{Verification, client_config, with_client_certificate};
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;

use crate::endpoint::Endpoint;

const PORT: u16 = 6379;
const SENTINEL_PORT: u16 = 26379;

const FORMS: &str = "the URL must be like redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], \
                     or rediss:// for TLS, or redis+sentinel://[[USER]:PASSWORD@]HOST:PORT[,HOST:PORT]/NAME[/DATABASE]";

/// It shows no password, however it is printed.
#[derive(Clone, Default)]
pub struct Target {
    /// The server, some nodes of a cluster, or the sentinels. There is at least one.
    pub(crate) seeds: Vec<Endpoint>,
    /// What the sentinels call the primary.
    pub(crate) primary_name: Option<String>,
    pub(crate) login: Login,
    pub(crate) sentinel_login: Login,
    pub(crate) tls: Option<Arc<ClientConfig>>,
    database: u32,
    ignored: Vec<String>,
}

#[derive(Clone, Default)]
pub(crate) struct Login {
    pub user: Option<Vec<u8>>,
    pub password: Option<Vec<u8>>,
    /// The URL has one word before its `@`. That is a user to most libraries, and a password to redis-cli.
    pub user_may_be_password: bool,
}

#[derive(Default)]
struct TlsOptions {
    verification: Option<Verification>,
    roots: Option<PathBuf>,
    cert: Option<PathBuf>,
    key: Option<PathBuf>,
}

impl Target {
    pub fn database(&self) -> u32 {
        self.database
    }

    /// The server to ask first, unless sentinels must name it.
    pub fn seeds(&self) -> Option<&[Endpoint]> {
        self.primary_name.is_none().then_some(&self.seeds)
    }

    /// What to tell the user of parameters that mean nothing here. URLs for other clients often have some.
    pub fn warning(&self) -> Option<String> {
        let names = (!self.ignored.is_empty()).then(|| self.ignored.join("`, `"))?;
        Some(format!("the URL of {self} has parameters that are unknown, and are ignored: `{names}`"))
    }

    fn read_hosts(&mut self, place: &str, has_sentinels: bool) -> Result<(), String> {
        let (hosts, path) = place.split_once('/').unwrap_or((place, ""));
        let port = if has_sentinels { SENTINEL_PORT } else { PORT };
        let seeds = hosts.split(',').map(|it| Endpoint::parse(it, port)).collect::<Option<_>>();
        self.seeds = seeds.ok_or(format!("its host or port is not valid; {FORMS}"))?;
        let mut path = path.trim_matches('/');
        if has_sentinels {
            let name;
            (name, path) = path.split_once('/').unwrap_or((path, ""));
            let name = Some(text(name)).filter(|name| !name.is_empty());
            self.primary_name = Some(name.ok_or(format!("it does not name the primary; {FORMS}"))?);
        }
        self.read_database(path)
    }

    fn read_database(&mut self, number: &str) -> Result<(), String> {
        let number = if number.is_empty() { Ok(0) } else { number.parse() };
        self.database = number.map_err(|_| format!("its database is not a number; {FORMS}"))?;
        Ok(())
    }

    fn read_query(&mut self, query: &str, is_unix: bool) -> Result<TlsOptions, String> {
        let mut tls = TlsOptions::default();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let value = &value.replace('+', " ");
            match name {
                "db" if is_unix => self.read_database(value)?,
                "user" if is_unix => self.login.user = Some(bytes(value)),
                "pass" if is_unix => self.login.password = Some(bytes(value)),
                "sentinel_user" => self.sentinel_login.user = Some(bytes(value)),
                "sentinel_password" => self.sentinel_login.password = Some(bytes(value)),
                "sslrootcert" => tls.roots = Some(text(value).into()),
                "sslcert" => tls.cert = Some(text(value).into()),
                "sslkey" => tls.key = Some(text(value).into()),
                "sslmode" => tls.verification = Some(verification(value)?),
                // Each use has its own.
                "protocol" => {}
                _ => self.ignored.push(name.into()),
            }
        }
        Ok(tls)
    }
}

impl FromStr for Target {
    type Err = String;

    /// The login ends at the last `@`, so that a password may hold anything but a `%`.
    fn from_str(url: &str) -> Result<Self, String> {
        let (scheme, rest) = url.trim().split_once(':').ok_or(FORMS)?;
        let scheme = scheme.to_ascii_lowercase().replace("valkey", "redis");
        let mut target = Self::default();
        if matches!(&*scheme, "unix" | "redis+unix") {
            let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
            let path = path.strip_prefix("//localhost").or(path.strip_prefix("//")).unwrap_or(path);
            target.seeds.push(Endpoint::Unix(text(path).into()));
            return target.read_query(query, true).map(|_| target);
        }
        let (is_secure, has_sentinels) = match &*scheme {
            "redis" => (false, false),
            "rediss" => (true, false),
            "redis+sentinel" => (false, true),
            "rediss+sentinel" => (true, true),
            _ => return Err(FORMS.into()),
        };
        let rest = rest.strip_prefix("//").ok_or(FORMS)?;
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (rest, fragment) = rest.split_once('#').unwrap_or((rest, ""));
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        target.login = Login::parse(login);
        target.read_hosts(place, has_sentinels)?;
        let tls = target.read_query(query, false)?;
        if is_secure && !fragment.is_empty() {
            return Err("it ends in a `#` part; to encrypt without verifying, add ?sslmode=no-verify".into());
        } else if is_secure {
            target.tls = Some(tls.into_config()?);
        } else if tls.verification.is_some() || tls.roots.is_some() || tls.cert.is_some() {
            return Err("it has options for TLS, so it must begin with rediss".into());
        }
        Ok(target)
    }
}

impl Login {
    fn parse(text: &str) -> Self {
        let (user, password) = text.split_once(':').map_or((text, None), |(user, it)| (user, Some(it)));
        let part = |text: &str| Some(bytes(text)).filter(|it| !it.is_empty());
        Self { user: part(user), password: password.and_then(part), user_may_be_password: password.is_none() }
    }

    pub fn is_given(&self) -> bool {
        self.user.is_some() || self.password.is_some()
    }
}

impl TlsOptions {
    fn into_config(self) -> Result<Arc<ClientConfig>, String> {
        let config = client_config(self.roots.as_deref(), self.verification.unwrap_or(Verification::Full));
        let config = config.and_then(|config| match &self.cert {
            Some(cert) => with_client_certificate(config, cert, self.key.as_ref().unwrap_or(cert)),
            None => Ok(config),
        });
        config.map_err(|error| format!("{}: {error}", error.file.display()))
    }
}

fn verification(mode: &str) -> Result<Verification, String> {
    match mode {
        "verify-full" | "require" => Ok(Verification::Full),
        "verify-ca" => Ok(Verification::Chain),
        "no-verify" => Ok(Verification::Nothing),
        _ => Err("`sslmode` must be verify-full, verify-ca or no-verify".into()),
    }
}

fn bytes(encoded: &str) -> Vec<u8> {
    percent_decode_str(encoded).collect()
}

fn text(encoded: &str) -> String {
    percent_decode_str(encoded).decode_utf8_lossy().into()
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.seeds.iter().map(Endpoint::to_string)).join(","))?;
        self.primary_name.iter().try_for_each(|name| write!(f, "/{name}"))
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self}/{}", self.database)
    }
}

impl PartialEq for Target {
    fn eq(&self, other: &Self) -> bool {
        (&self.seeds, &self.primary_name, self.database)
            == (&other.seeds, &other.primary_name, other.database)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_read_as_people_write_them() {
        for (url, place, user, password) in [
            ("redis://", "127.0.0.1:6379/0", "", ""),
            (" REDIS://:7000/3/\r\n", "127.0.0.1:7000/3", "", ""),
            ("valkey://ann:a%2Fb@[::1]", "[::1]:6379/0", "ann", "a/b"),
            ("redis://:p/a?s#s@w+rd@cache_1.example:1?protocol=3", "cache_1.example:1/0", "", "p/a?s#s@w+rd"),
            ("redis://a:1,b", "a:1,b:6379/0", "", ""),
            ("redis+sentinel://:word@a,b:2/my%20primary/4", "a:26379,b:2/my primary/4", "", "word"),
            ("unix:///run/r.sock?db=2&user=ann&pass=a+b%40", "/run/r.sock/2", "ann", "a b@"),
            ("redis+unix:/run/r.sock", "/run/r.sock/0", "", ""),
        ] {
            let target: Target = url.parse().unwrap();
            let Login { user: found_user, password: found_password, .. } = target.login.clone();
            assert_eq!(format!("{target:?}"), place);
            assert_eq!(
                [found_user, found_password].map(Option::unwrap_or_default),
                [user, password].map(bytes)
            );
            assert_eq!(target.warning(), None);
        }
    }

    #[test]
    fn a_fault_is_named_and_a_password_is_not() {
        for (url, words) in [
            ("localhost:6379", "must be like"),
            ("http://:secret@host", "must be like"),
            ("redis://user:secret", "host or port"),
            ("redis://:secret@host:99999", "host or port"),
            ("redis://:secret@host/one", "database"),
            ("redis+sentinel://:secret@host", "name the primary"),
            ("rediss://:secret@host#insecure", "sslmode=no-verify"),
            ("rediss://:secret@host?sslmode=off", "`sslmode` must be"),
            ("redis://:secret@host?sslmode=no-verify", "rediss"),
            ("rediss://:secret@host?sslrootcert=/none/ca.pem", "/none/ca.pem"),
        ] {
            let reason = url.parse::<Target>().unwrap_err();
            assert!(reason.contains(words) && !reason.contains("secret"), "{url}: {reason}");
        }
        let warning = "redis://host?family=6&password=secret".parse::<Target>().unwrap().warning().unwrap();
        assert!(warning.ends_with("ignored: `family`, `password`"), "{warning}");
    }
}
