//! The two forms of libpq's connection strings, a URL and `name=value` pairs, read into named parameters.
//!
//! No message here quotes a value, nor anything that may be part of a password.

use std::collections::BTreeMap;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

const FORM: &str =
    "the URL must be like postgres://user:password@host:5432/database, with %XX for any / ? # or @";

const PAIRS_FORM: &str = "the URL must be like postgres://user:password@host:5432/database, or like \
                          host=HOST user=USER password='two words'";

const SUPPORTED: &str = "\
    application_name channel_binding client_encoding connect_timeout dbname fallback_application_name gssencmode host \
    hostaddr keepalives keepalives_count keepalives_idle keepalives_interval load_balance_hosts options passfile \
    password port require_auth ssl ssl_max_protocol_version ssl_min_protocol_version sslcert sslcertmode sslkey sslmode \
    sslrootcert sslsni target_session_attrs tcp_user_timeout user";

/// They tune what is not used here, or choose between ways that lead to the same session.
const WITHOUT_EFFECT: &str =
    "gssdelegation gsslib krbsrvname max_protocol_version sslcompression sslnegotiation sslpassword";

/// To pass over one of these would drop a check, or lead to another session than psql gets.
const UNSUPPORTED: &str = "\
    min_protocol_version oauth_client_id oauth_client_secret oauth_issuer oauth_scope replication requirepeer requiressl \
    scram_client_key scram_server_key service sslcrl sslcrldir sslkeylogfile";

/// An empty value counts as none.
#[derive(Default)]
pub struct Parameters(BTreeMap<&'static str, String>);

impl Parameters {
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        let (text, mut parameters) = (str::from_utf8(text).or(Err(FORM))?, Self::default());
        let text = text.trim_start_matches('\u{feff}').trim();
        let is_ours = |scheme: &str| ["postgres", "postgresql"].contains(&&*scheme.to_ascii_lowercase());
        match text.split_once("://") {
            Some((scheme, rest)) if is_ours(scheme) => parameters.read_url(rest)?,
            _ if text.is_empty() => return Err(FORM.into()),
            _ => parameters.read_pairs(text)?,
        }
        Ok(parameters)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        debug_assert!(find(SUPPORTED, name).is_some());
        self.0.get(name).map(String::as_str)
    }

    /// Its items may be empty.
    pub fn list(&self, name: &str) -> Vec<&str> {
        self.get(name).into_iter().flat_map(|it| it.split(',')).map(str::trim).collect()
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>, String> {
        let number = self.get(name).map(|it| it.trim().parse()).transpose();
        number.map_err(|_| format!("the URL's `{name}` must be a number"))
    }

    pub fn choice(&self, name: &str, choices: &[&'static str]) -> Result<Option<&'static str>, String> {
        let unknown = || format!("the URL's `{name}` must be one of: {}", choices.join(", "));
        let pick = |value| choices.iter().copied().find(|it| it.eq_ignore_ascii_case(value));
        self.get(name).map(|value| pick(value).ok_or_else(unknown)).transpose()
    }

    fn read_url(&mut self, url: &str) -> Result<(), String> {
        let (login, rest) = split_login(url);
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        // An @ after a slash means that part of a password would pass for something else, and show in messages.
        if place.contains('@') {
            return Err(FORM.into());
        }
        let (hosts, database) = place.split_once('/').unwrap_or((place, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) =
            hosts.split(',').map(split_port).collect::<Option<_>>().ok_or(FORM)?;
        for (name, value) in [
            ("user", user),
            ("password", password),
            ("host", &hosts.join(",")),
            ("port", &ports.join(",")),
            ("dbname", database),
        ] {
            self.set(name, decode(value)?)?;
        }
        let mut rest = query;
        while !rest.is_empty() {
            let (pair, next) = rest.split_once('&').unwrap_or((rest, ""));
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let name = decode(name)?;
            match pair.contains('=') {
                _ if pair.is_empty() => {}
                // So it may be in the middle of a password.
                _ if !is_known(&name) && rest.contains('@') => return Err(FORM.into()),
                true => self.set(&name, decode(value)?)?,
                false if is_known(&name) => return Err(format!("the URL's `{name}` has no = and no value")),
                false => return Err(FORM.into()),
            }
            rest = next;
        }
        Ok(())
    }

    fn read_pairs(&mut self, mut rest: &str) -> Result<(), String> {
        while !rest.is_empty() {
            let (name, after) = rest.split_once('=').filter(|it| is_name(it.0.trim())).ok_or(PAIRS_FORM)?;
            let (value, next) = split_value(after.trim_start()).ok_or(PAIRS_FORM)?;
            self.set(name.trim(), value)?;
            rest = next.trim_start();
        }
        Ok(())
    }

    fn set(&mut self, name: &str, value: String) -> Result<(), String> {
        match find(SUPPORTED, name) {
            Some(name) if !value.is_empty() => _ = self.0.insert(name, value),
            _ if !is_name(name) => return Err(FORM.into()),
            _ if !is_known(name) => return Err(format!("the URL has the unknown parameter `{name}`")),
            _ if find(UNSUPPORTED, name).is_some() && !value.is_empty() => {
                return Err(format!("the URL's parameter `{name}` is not supported"));
            }
            _ => {}
        }
        Ok(())
    }
}

fn find(names: &'static str, name: &str) -> Option<&'static str> {
    names.split(' ').find(|it| *it == name)
}

fn is_known(name: &str) -> bool {
    [SUPPORTED, WITHOUT_EFFECT, UNSUPPORTED].iter().any(|names| find(names, name).is_some())
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-.".contains(&it))
}

fn decode(text: &str) -> Result<String, &'static str> {
    percent_decode_str(text).decode_utf8().map(Into::into).or(Err(FORM))
}

/// Into the user and password, and what follows them. A password may have a bare ? or @, and so may a parameter.
fn split_login(url: &str) -> (&str, &str) {
    let starts_query = |&place: &usize| url[place + 1..].split_once('=').is_some_and(|it| is_known(it.0));
    let query = url.match_indices('?').map(|it| it.0).find(starts_query).unwrap_or(url.len());
    let head = url[..query].split('/').next().unwrap_or_default();
    let Some(first) = head.find('@') else { return ("", url) };
    let last = first + head[first..].split('?').next().and_then(|it| it.rfind('@')).unwrap_or(0);
    (&url[..last], &url[last + 1..])
}

fn split_port(host: &str) -> Option<(&str, &str)> {
    let Some(bracketed) = host.strip_prefix('[') else { return host.split_once(':').or(Some((host, ""))) };
    let (address, rest) = bracketed.split_once(']')?;
    Some((address, if rest.is_empty() { rest } else { rest.strip_prefix(':')? }))
}

/// A value ends at a space, unless it is in single quotes. A backslash keeps the next character as it is.
fn split_value(text: &str) -> Option<(String, &str)> {
    let quoted = text.strip_prefix('\'');
    let (mut rest, mut value) = (quoted.unwrap_or(text).chars(), String::new());
    loop {
        match (rest.next(), quoted) {
            (None, Some(_)) => return None,
            (None, None) | (Some('\''), Some(_)) => break,
            (Some(next), None) if next.is_ascii_whitespace() => break,
            (Some('\\'), _) => value.extend(rest.next()),
            (Some(next), _) => value.push(next),
        }
    }
    Some((value, rest.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_give_their_parameters() {
        for (text, expected) in [
            ("postgresql://u:p@/db?host=/run/x", "dbname=db|host=/run/x|password=p|user=u"),
            ("postgres://u@a:1,[::1]:2,%2Ftmp/", "host=a,::1,/tmp|port=1,2,|user=u"),
            ("postgres://:7", "port=7"),
            ("postgres://u:a?b#c:d[%zz@h/my%20db", "dbname=my db|host=h|password=a?b#c:d[%zz|user=u"),
            (
                "postgres://u@azure:p@ss@h?options=-c%20a=b+c",
                "host=h|options=-c a=b+c|password=p@ss|user=u@azure",
            ),
            ("postgres://h:5?user=a@b&password=c#d", "host=h|password=c#d|port=5|user=a@b"),
            ("\u{feff} POSTGRES://u@h/d?port=&&%75ser=v&gsslib=x&sslcrl=\r\n", "dbname=d|host=h|user=v"),
            (r"host = h  password='a \'b\' c://' user=x\ y dbname=''", "host=h|password=a 'b' c://|user=x y"),
        ] {
            let pairs = Parameters::parse(text.as_bytes()).unwrap().0.into_iter();
            let pairs: Vec<_> = pairs.map(|(name, value)| format!("{name}={value}")).collect();
            assert_eq!(pairs.join("|"), expected, "{text}");
        }
    }

    #[test]
    fn a_refusal_names_the_parameter() {
        for (text, expected) in [
            ("postgres://u@h/d?sslmod=require", "unknown parameter `sslmod`"),
            ("host=h pgbouncer=true", "unknown parameter `pgbouncer`"),
            ("postgres://u@h/d?sslcrl=file", "`sslcrl` is not supported"),
            ("postgres://u@h/d?sslmode", "`sslmode` has no ="),
        ] {
            let reason = Parameters::parse(text.as_bytes()).err().unwrap();
            assert!(reason.contains(expected), "{text}: {reason}");
        }
    }

    #[test]
    fn a_password_that_was_not_escaped_is_refused_and_not_shown() {
        let passwords = ["1/secret", "secret/", "1/?secret", "1/?secret=", "1/?secret=&", "a@b?secret="];
        let others = [
            "mysql://u:secret@h/d?a=b",
            "password=my secret",
            "password=my secret user=u",
            "password='secret",
        ];
        let urls = passwords.map(|it| format!("postgres://u:{it}@host/d"));
        for text in urls.iter().map(String::as_str).chain(others) {
            let reason = Parameters::parse(text.as_bytes()).err().unwrap();
            assert!(reason.starts_with("the URL must") && !reason.contains("secret"), "{text}: {reason}");
        }
    }
}
