//! Where one server listens.

use std::fmt;
use std::net::Ipv6Addr;
use std::path::PathBuf;

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Endpoint {
    Tcp(String, u16),
    Unix(PathBuf),
}

impl Endpoint {
    /// From a URL. Like redis-cli, it takes no host for this machine.
    pub(crate) fn parse(text: &str, default_port: u16) -> Option<Self> {
        let (host, port) = match text.strip_prefix('[') {
            Some(rest) => rest.split_once(']').filter(|(host, _)| host.parse::<Ipv6Addr>().is_ok())?,
            None => text.split_at(text.find(':').unwrap_or(text.len())),
        };
        let port = match port {
            "" | ":" => default_port,
            port => port.strip_prefix(':')?.parse().ok()?,
        };
        let is_name = host.chars().all(|it| it.is_alphanumeric() || "-._:".contains(it));
        is_name.then(|| Self::Tcp(if host.is_empty() { "127.0.0.1" } else { host }.into(), port))
    }

    /// One that this server has named. With no host, it means its own.
    pub(crate) fn neighbour(&self, host: &str, port: u16) -> Self {
        let host = match (host, self) {
            ("" | "?", Self::Tcp(own, _)) => own,
            ("" | "?", Self::Unix(_)) => return self.clone(),
            (host, _) => host.trim_matches(['[', ']']),
        };
        Self::Tcp(host.into(), port)
    }

    pub(crate) fn host(&self) -> Option<&str> {
        if let Self::Tcp(host, _) = self { Some(host) } else { None }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tcp(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp(host, port) => write!(f, "{host}:{port}"),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}
