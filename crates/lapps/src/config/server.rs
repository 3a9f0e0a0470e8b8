//! Reads ws.json and lays the overrides over it.

use std::net::IpAddr;
use std::num::NonZero;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use jsonc_parser::ast::Value;
use lapps_hub::BrokerAddress;
use tracing::Level;

use super::address::{self, Address, Binding, SOCKETS_MAX};
use super::field::{Field, Table};
use super::installation::{Installation, Source, absolute};
use super::overrides::{Overrides, parse_io, parse_log_format, parse_log_level, parse_name};
use super::{Client, Inherited, Io, QUANTITY_MAX, Server, THREADS_MAX, Tls, TlsVersion, keys, operating};
use crate::diagnostic::Diagnostic;

const DEFAULT_CA: &str = "etc/ssl/certs/localhost.ca.pem";
const DEFAULT_CERT: &str = "etc/ssl/certs/localhost.crt";
const DEFAULT_KEY: &str = "etc/ssl/certs/localhost.key";

/// An empty state takes about a tenth of it.
const MEMORY_LIMIT_MIN: usize = 4 << 20;

/// A few reads fill less. It also catches a number that was meant as megabytes.
const BUFFER_BUDGET_MIN: usize = 1 << 20;

pub fn read(root: &Table, installation: &Installation, overrides: &Overrides) -> (Server, Inherited) {
    let (default_host, default_workers) = match installation.source {
        Source::Environment => ("0.0.0.0", 4),
        // The cap leaves threads for the instances on the largest machines.
        Source::Folder(_) => {
            ("127.0.0.1", thread::available_parallelism().map_or(1, NonZero::get).min(THREADS_MAX / 2))
        }
    };
    let thread_count = |field: &Field| field.whole(0..=THREADS_MAX);
    let listeners_in_file = root.read("listeners", thread_count).unwrap_or(2);
    let listeners = listeners_in_file.max(usize::from(!overrides.listen.is_empty()));

    let pool = root.table("workers", &keys::WORKERS);
    let workers = overrides.workers.or(pool.read("workers", thread_count)).unwrap_or(default_workers);
    if let (0, 1.., Some(field)) = (workers, listeners_in_file, pool.get("workers")) {
        field.warning(
            "is 0, but connections need a worker, so 1 is used",
            "raise it, or set `listeners` to 0",
        );
    }
    let workers = workers.max(usize::from(listeners > 0));
    let connections_per_worker = pool
        .read("max_connections", |field| field.whole(0..=QUANTITY_MAX))
        .unwrap_or(match (&installation.application, root.document.exists()) {
            (Some(_), _) => 4_000_000,
            (None, true) => 100_000,
            (None, false) => 10_000,
        });

    let seconds = |key, default| root.read(key, Field::seconds).unwrap_or(Duration::from_secs(default));
    let seconds_or_off =
        |key, default| root.read(key, Field::seconds_or_off).unwrap_or(Some(Duration::from_secs(default)));
    let weight =
        |field: &Field| field.number(|weight| weight >= 0.0, "it takes a number of 0 or more, such as 0.7");
    let idle_timeout = seconds_or_off("idle_timeout", 120);
    let files = TlsFiles::read(root, installation, overrides);
    let server = Server {
        listen: sockets(root, overrides, default_host, listeners),
        listeners,
        workers,
        max_connections: workers.saturating_mul(connections_per_worker),
        connection_weight: root.read("connection_weight", weight).unwrap_or(1.0),
        auto_fragment: pool.read("auto_fragment", Field::boolean).unwrap_or(false),
        acl: root.read("acl", Field::acl).unwrap_or_default(),
        client: Client {
            ca: files.ca.clone().unwrap_or_else(|| installation.default_path(DEFAULT_CA)),
            own_cert: files.cert.clone().unwrap_or_else(|| installation.default_path(DEFAULT_CERT)),
            min_version: root.read("tls_client_version", tls_version).unwrap_or(TlsVersion::V1_2),
            is_insecure: root.read("tls_client_insecure", Field::boolean).unwrap_or(false),
            send_timeout: idle_timeout,
        },
        tls: tls(root, files, installation, overrides),
        io: overrides.io.or(root.read("io", |field| field.parsed(parse_io))).unwrap_or(Io::Auto),
        log_level: (overrides.log_level)
            .or(root.read("log_level", |field| field.parsed(parse_log_level)))
            .unwrap_or(Level::INFO),
        log_format: (overrides.log_format)
            .or(root.read("log_format", |field| field.parsed(parse_log_format)))
            .unwrap_or_default(),
        handshake_timeout: seconds("handshake_timeout", 10),
        close_timeout: seconds("close_timeout", 5),
        shutdown_timeout: seconds("shutdown_timeout", 5),
        ping_interval: seconds_or_off("ping_interval", 25),
        deploy_timeout: seconds("deploy_timeout", 60),
        auto_save: root.read("lapps_config_auto_save", Field::boolean).unwrap_or(true),
        handler_timeout: seconds_or_off("handler_timeout", 1),
        memory_limit: root.read("memory_limit", |field| field.whole(MEMORY_LIMIT_MIN..=QUANTITY_MAX)),
        reload_timeout: seconds("reload_timeout", 30),
        watch: overrides.watch.or(root.read("watch", Field::boolean)).unwrap_or(false),
        broker: broker(root, overrides),
        broker_bcast: root.read("broker_bcast", Field::boolean).unwrap_or(false),
        max_history: root.read("max_history", |field| field.whole(1..=QUANTITY_MAX)).unwrap_or(128 << 20),
        buffer_budget: root.read("buffer_budget", |field| field.whole(BUFFER_BUDGET_MIN..=QUANTITY_MAX)),
        name: overrides.name.clone().or(root.read("name", |field| field.parsed(parse_name))),
        data: data(root, installation, overrides),
        operating: operating::read(root, overrides),
    };
    let inherited = Inherited {
        idle_timeout,
        workers: workers.max(1),
        max_buffered: root.read("max_buffered", |field| field.whole(1..=QUANTITY_MAX)).unwrap_or(64 << 20),
    };
    (server, inherited)
}

fn sockets(root: &Table, overrides: &Overrides, default_host: &str, listeners: usize) -> Vec<Binding> {
    let parse_host = |host| match address::is_host(host) || host.parse::<IpAddr>().is_ok() {
        true => Ok(host),
        false => Err("it takes an IPv4 or IPv6 address or a host name, with no port".to_owned()),
    };
    let host = root.read("ip", |field| field.parsed(parse_host)).unwrap_or(default_host);
    let port = root.read("port", port).unwrap_or(5083);
    let in_file = root.read("listen", addresses);
    if listeners == 0 {
        return Vec::new();
    }

    let (addresses, origin) = match in_file {
        _ if !overrides.listen.is_empty() => (overrides.listen.clone(), None),
        Some(addresses) => (addresses, root.get("listen")),
        None => (vec![Address { host: None, ports: port..=port }], None),
    };
    let refuse = |origin: Option<&Field>, cause: String, help: &str| match origin {
        Some(field) => field.error(&format!("cannot be used: {cause}"), help),
        None => root.document.add_error(Diagnostic::error(format!("cannot listen: {cause}")).help(help)),
    };
    let count: usize = addresses.iter().map(|address| address.ports.len()).sum();
    if count > SOCKETS_MAX {
        refuse(origin, format!("that is {count} sockets"), &format!("listen on at most {SOCKETS_MAX}"));
        return Vec::new();
    }

    let mut sockets = Vec::<Binding>::new();
    for address in addresses {
        let origin = if address.host.is_some() { origin } else { root.get("ip") };
        let resolved = address.resolve(host).unwrap_or_else(|cause| {
            refuse(origin, cause, "give an address of this machine, such as 127.0.0.1, or 0.0.0.0 for all");
            Vec::new()
        });
        for socket in resolved {
            // Each port 0 becomes a different port.
            match sockets.iter_mut().find(|it| it.address == socket.address && it.address.port() != 0) {
                Some(same) => same.is_localhost |= socket.is_localhost,
                None => sockets.push(socket),
            }
        }
    }
    sockets
}

/// No message shows the value, which may have a password.
fn broker(root: &Table, overrides: &Overrides) -> Option<BrokerAddress> {
    let Some(url) = &overrides.broker else {
        return root.read("broker", |field| {
            field.text()?.parse().map_err(|help: String| field.error("is not a usable URL", &help)).ok()
        });
    };
    let error = Diagnostic::error("--broker or LAPPS_BROKER is not a usable URL");
    url.parse().map_err(|help: String| root.document.add_error(error.help(help))).ok()
}

/// Unlike a certificate's, its path in ws.json never starts at the current folder: the data must stay in one place.
fn data(root: &Table, installation: &Installation, overrides: &Overrides) -> Option<PathBuf> {
    let in_file = root.read("data", Field::path).filter(|path| !path.as_os_str().is_empty());
    overrides.data.as_deref().map(absolute).or(in_file.map(|path| installation.home.join(path)))
}

fn port(field: &Field) -> Option<u16> {
    field.whole(0..=u16::MAX.into())?.try_into().ok()
}

fn addresses(field: &Field) -> Option<Vec<Address>> {
    let address = |field: &Field| match field.value {
        Value::NumberLit(_) => port(field).map(|port| Address { host: None, ports: port..=port }),
        _ => field.parsed(str::parse),
    };
    match field.value {
        Value::Array(list) if list.elements.is_empty() => {
            field.error("is empty", "give an address, or set `listeners` to 0 to listen on none");
            None
        }
        Value::Array(_) => Some(field.list(address::FORMS)?.filter_map(|field| address(&field)).collect()),
        _ => Some(vec![address(field)?]),
    }
}

/// Those that a flag or ws.json names.
struct TlsFiles {
    ca: Option<PathBuf>,
    cert: Option<PathBuf>,
    key: Option<PathBuf>,
}

impl TlsFiles {
    fn read(root: &Table, installation: &Installation, overrides: &Overrides) -> Self {
        let name = if root.get("tls_certificates").is_some() { "tls_certificates" } else { "tls_server" };
        let files = root.table(name, &keys::CERTIFICATES);
        let named = |flag: &Option<PathBuf>, key| {
            let in_file = files.read(key, Field::path).filter(|path| !path.as_os_str().is_empty());
            flag.as_deref().map(absolute).or(in_file.map(|path| installation.named_path(path)))
        };
        Self {
            ca: named(&None, "ca"),
            cert: named(&overrides.tls_cert, "cert"),
            key: named(&overrides.tls_key, "key"),
        }
    }
}

fn tls(root: &Table, files: TlsFiles, installation: &Installation, overrides: &Overrides) -> Option<Tls> {
    let switch = root.read("tls", Field::boolean);
    let min_version = root.read("tls_server_version", tls_version).unwrap_or(TlsVersion::V1_2);
    let TlsFiles { cert, key, .. } = files;
    let (default_cert, default_key) =
        (installation.default_path(DEFAULT_CERT), installation.default_path(DEFAULT_KEY));

    let forced = overrides.tls_cert.is_some() || overrides.tls_key.is_some();
    if !forced && !switch.unwrap_or_else(|| cert.is_some() || key.is_some() || default_cert.exists()) {
        return None;
    }
    let or_default = |named: Option<PathBuf>, default: PathBuf, key: &str| {
        if forced && named.is_none() && !default.exists() {
            let error = Diagnostic::error("TLS needs both a certificate and its key");
            root.document.add_error(
                error.help(format!("add --tls-{key} FILE, or `tls_certificates.{key}` in ws.json")),
            );
        }
        named.unwrap_or(default)
    };
    Some(Tls {
        cert: or_default(cert, default_cert, "cert"),
        key: or_default(key, default_key, "key"),
        min_version,
    })
}

/// The minor number of the version on the wire. LAppS reads every number but 3 as 4.
fn tls_version(field: &Field) -> Option<TlsVersion> {
    let minor =
        field.number(|minor| minor.fract() == 0.0, "it takes 3 for TLS 1.2 and up, or 4 for TLS 1.3")?;
    Some(if minor == 3.0 { TlsVersion::V1_2 } else { TlsVersion::V1_3 })
}
