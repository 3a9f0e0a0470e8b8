//! What a URL says: where the servers are, which of them will do, and who logs in.
//!
//! No message here quotes the URL, which holds a password.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use nix::unistd::{Uid, User};

use super::parameters::Parameters;
use super::passfile::Passfile;
use super::security::{Encryption, Security};
use crate::stream::{Address, KEEPALIVE, Liveness};
use crate::values;

const CONNECT_SECONDS: f64 = 10.0;
const PORT: u16 = 5432;

pub struct Target {
    pub hosts: Vec<Host>,
    pub shuffles_hosts: bool,
    /// The hosts are searched for each of these in turn.
    pub kinds: Vec<SessionKind>,
    pub security: Security,
    pub liveness: Liveness,
    /// For each address.
    pub connect_timeout: Duration,
    pub user: String,
    /// For the start-up message, besides the user.
    pub settings: Vec<(&'static str, String)>,
}

pub struct Host {
    /// As messages and its certificate have it.
    pub name: Address,
    pub address: Address,
    pub encryptions: &'static [Encryption],
    pub password: Option<String>,
}

/// A value of `target_session_attrs`.
#[derive(Clone, Copy)]
pub struct SessionKind {
    pub name: &'static str,
    /// In SQL.
    pub condition: Option<&'static str>,
}

const KINDS: [SessionKind; 5] = [
    SessionKind { name: "any", condition: None },
    SessionKind { name: "read-write", condition: Some("current_setting('transaction_read_only') = 'off'") },
    SessionKind { name: "read-only", condition: Some("current_setting('transaction_read_only') = 'on'") },
    SessionKind { name: "primary", condition: Some("not pg_is_in_recovery()") },
    SessionKind { name: "standby", condition: Some("pg_is_in_recovery()") },
];

impl Target {
    pub fn parse(url: &[u8]) -> Result<Self, String> {
        let given = Parameters::parse(url)?;
        let security = Security::new(&given)?;
        let user = given.get("user").map(String::from).or_else(own_user);
        let user = user.ok_or("the URL names no user, as in postgres://user@host/database")?;
        let seconds = given.number("connect_timeout")?.unwrap_or(CONNECT_SECONDS);
        Ok(Self {
            hosts: hosts(&given, &security, &user)?,
            shuffles_hosts: given.choice("load_balance_hosts", &["disable", "random"])? == Some("random"),
            kinds: kinds(&given)?,
            liveness: liveness(&given)?,
            connect_timeout: values::seconds(if seconds > 0.0 { seconds } else { f64::INFINITY }),
            settings: settings(&given)?,
            security,
            user,
        })
    }
}

fn own_user() -> Option<String> {
    Some(User::from_uid(Uid::effective()).ok()??.name)
}

fn hosts(given: &Parameters, security: &Security, user: &str) -> Result<Vec<Host>, String> {
    let [names, addresses, ports] = ["host", "hostaddr", "port"].map(|name| given.list(name));
    let count = names.len().max(addresses.len()).max(1);
    if ![names.len(), addresses.len()].iter().all(|it| [0, count].contains(it))
        || ![0, 1, count].contains(&ports.len())
    {
        return Err("the URL must have a `port` and a `hostaddr` for each `host`, or one port for all".into());
    }
    let passfile = given.get("passfile").map(Passfile::read).transpose()?;
    let host = |place: usize| {
        let [name, address, port] =
            [names.get(place), addresses.get(place), ports.get(place).or(ports.first())]
                .map(|item| item.copied().filter(|it| !it.is_empty()));
        let port = port.map_or(Ok(PORT), str::parse).or(Err("the URL's `port` is no port number"))?;
        if address.is_some_and(|it| it.parse::<IpAddr>().is_err()) {
            return Err("the URL's `hostaddr` is no IP address".into());
        }
        let name = name.or(address).unwrap_or("localhost");
        let address = address.unwrap_or(name);
        let is_local = address == "localhost" || address.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let login = [name, &port.to_string(), given.get("dbname").unwrap_or(user), user];
        Ok(Host {
            name: locate(name, port),
            address: locate(address, port),
            encryptions: if address.starts_with('/') {
                &[Encryption::Off]
            } else {
                security.encryptions(is_local)
            },
            password: given.get("password").map(String::from).or_else(|| passfile.as_ref()?.password(login)),
        })
    };
    (0..count).map(host).collect()
}

fn locate(host: &str, port: u16) -> Address {
    match host.starts_with('/') {
        true => Address::Unix(Path::new(host).join(format!(".s.PGSQL.{port}"))),
        false => Address::Tcp(host.into(), port),
    }
}

fn kinds(given: &Parameters) -> Result<Vec<SessionKind>, String> {
    let choices = [&KINDS.map(|it| it.name)[..], &["prefer-standby"]].concat();
    let names = match given.choice("target_session_attrs", &choices)?.unwrap_or("any") {
        "prefer-standby" => vec!["standby", "any"],
        name => vec![name],
    };
    Ok(names.into_iter().filter_map(|name| KINDS.into_iter().find(|it| it.name == name)).collect())
}

fn liveness(given: &Parameters) -> Result<Liveness, String> {
    let positive = |name| given.number::<i32>(name).map(|it| it.filter(|it| *it > 0).map(i32::unsigned_abs));
    let mut keepalive = KEEPALIVE;
    if let Some(seconds) = positive("keepalives_idle")? {
        keepalive = keepalive.with_time(Duration::from_secs(seconds.into()));
    }
    if let Some(seconds) = positive("keepalives_interval")? {
        keepalive = keepalive.with_interval(Duration::from_secs(seconds.into()));
    }
    if let Some(count) = positive("keepalives_count")? {
        keepalive = keepalive.with_retries(count);
    }
    Ok(Liveness {
        keepalive: (given.number("keepalives")? != Some(0)).then_some(keepalive),
        user_timeout: positive("tcp_user_timeout")?.map(|it| Duration::from_millis(it.into())),
    })
}

fn settings(given: &Parameters) -> Result<Vec<(&'static str, String)>, String> {
    given.choice("client_encoding", &["UTF8", "UTF-8", "unicode", "auto"])?;
    let application = given.get("application_name").or(given.get("fallback_application_name"));
    let settings = [
        ("client_encoding", Some("UTF8")),
        ("DateStyle", Some("ISO")),
        ("application_name", application.or(Some("lapps"))),
        ("database", given.get("dbname")),
        ("options", given.get("options")),
    ];
    Ok(settings.into_iter().filter_map(|(name, value)| Some((name, value?.into()))).collect())
}

#[cfg(test)]
mod tests {
    use socket2::{Domain, Socket, Type};

    use super::*;

    #[test]
    fn urls_name_their_hosts() {
        for (url, expected) in [
            ("postgres://u@/d", "localhost:5432 Off"),
            ("postgresql://u@[::1]:6/d?sslmode=require", "[::1]:6 Required"),
            ("postgres://u@db.example/d", "db.example:5432 IfOffered"),
            ("postgres://u@db.example/d?hostaddr=127.0.0.1", "127.0.0.1:5432 Off"),
            ("postgres://u@%2Frun%2Fpg/d?sslmode=require", "/run/pg/.s.PGSQL.5432 Off"),
            ("postgres://u@a:1,b/d", "a:1 IfOffered, b:5432 IfOffered"),
            ("host=/run/pg,b user=u port=7", "/run/pg/.s.PGSQL.7 Off, b:7 IfOffered"),
        ] {
            let hosts = Target::parse(url.as_bytes()).unwrap().hosts;
            let hosts: Vec<_> =
                hosts.iter().map(|it| format!("{} {:?}", it.address, it.encryptions[0])).collect();
            assert_eq!(hosts.join(", "), expected, "{url}");
        }
    }

    #[test]
    fn a_wrong_value_is_refused_by_its_name() {
        for pair in [
            "port=1,2",
            "port=65536",
            "hostaddr=name",
            "keepalives=yes",
            "target_session_attrs=master",
            "client_encoding=LATIN1",
            "gssencmode=require",
            "sslmode=on",
            "require_auth=md5,!password",
        ] {
            let reason = Target::parse(format!("user=u {pair}").as_bytes()).err().unwrap();
            assert!(reason.contains(&format!("`{}`", pair.split('=').next().unwrap())), "{pair}: {reason}");
        }
    }

    #[test]
    fn keepalives_reach_the_socket() {
        let socket_for = |pairs: &str| {
            let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
            Target::parse(format!("user=u {pairs}").as_bytes())
                .unwrap()
                .liveness
                .apply((&socket).into())
                .unwrap();
            socket
        };
        let socket =
            socket_for("keepalives_idle=31 keepalives_interval=7 keepalives_count=3 tcp_user_timeout=9000");
        let times =
            [socket.tcp_keepalive_time(), socket.tcp_keepalive_interval()].map(|it| it.unwrap().as_secs());
        assert_eq!((times, socket.tcp_keepalive_retries().unwrap()), ([31, 7], 3));
        assert_eq!(socket.tcp_user_timeout().unwrap(), Some(Duration::from_secs(9)));
        assert!(socket.keepalive().unwrap() && !socket_for("keepalives=0").keepalive().unwrap());
    }
}
