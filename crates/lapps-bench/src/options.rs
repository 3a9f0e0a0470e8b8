//! The options that every command has.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use clap::value_parser;
use lapps_net::Backend;
use lapps_proto::{Kind, Target};

use crate::groups::Groups;
use crate::messages::{Form, Shape};
use crate::units::{parse_positive_seconds, parse_size};

#[derive(Debug, clap::Args)]
pub struct Common {
    /// The echo service, such as ws://127.0.0.1:5083/echo
    pub url: Target,

    /// Connections to open, up to 4000000
    #[arg(short, long, value_name = "N", default_value_t = 100)]
    #[arg(value_parser = value_parser!(u32).range(1..=4_000_000))]
    pub connections: u32,

    /// Payload of a message, such as 64, 8KiB or 100MiB, up to 1GiB
    #[arg(short, long, value_name = "BYTES", default_value = "64", value_parser = parse_size)]
    pub size: usize,

    /// Send text (ASCII) instead of binary messages
    #[arg(long)]
    pub text: bool,

    /// Send one payload over and over, which a server may handle faster, and which hides a reordered echo
    #[arg(long)]
    pub identical: bool,

    /// Leave out the masks that the protocol demands, for a server that only returns the bytes that it reads
    #[arg(long)]
    pub unmasked: bool,

    /// Threads that share the connections, up to 1000
    #[arg(short, long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u32).range(1..=1000))]
    pub threads: u32,

    /// Connections that may be opening at a time, and at least one for each thread
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = value_parser!(u32).range(1..))]
    pub handshakes: u32,

    /// Connect from 127.0.0.1 to 127.0.0.N in turn, as each has only so many ports [default: one for every 10000
    /// connections to a server on IPv4 loopback]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..))]
    pub sources: Option<u8>,

    /// How long a handshake may take, and how long an answer
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = parse_positive_seconds)]
    pub timeout: Duration,

    /// The client's kernel interface; auto uses epoll where io_uring is refused
    #[arg(long, value_name = "KIND", default_value = "auto")]
    pub io: Io,

    /// The server's process, to report its CPU time and memory (without those of its children)
    #[arg(long, value_parser = value_parser!(i32).range(1..=1 << 22))]
    pub pid: Option<i32>,

    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,

    /// Trust the certificates in this PEM file instead of the system's
    #[arg(long, value_name = "FILE", help_heading = "TLS")]
    pub ca: Option<PathBuf>,

    /// Accept any certificate
    #[arg(long, conflicts_with = "ca", help_heading = "TLS")]
    pub insecure: bool,

    /// Offer only TLS 1.3 with X25519 and this cipher, so that different servers do the same work
    #[arg(long, help_heading = "TLS")]
    pub cipher: Option<Cipher>,

    #[arg(skip)]
    pub form: Form,

    #[arg(skip)]
    pub group: Option<NonZero<u32>>,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Io {
    Auto,
    Uring,
    Epoll,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Cipher {
    #[value(name = "aes-128-gcm")]
    Aes128Gcm,
    #[value(name = "aes-256-gcm")]
    Aes256Gcm,
    Chacha20Poly1305,
}

impl Common {
    pub fn shape(&self) -> Shape {
        Shape {
            form: self.form,
            kind: if self.text { Kind::Text } else { Kind::Binary },
            bytes: self.size,
            is_identical: self.identical,
            is_masked: !self.unmasked,
            seed: fastrand::u64(..),
        }
    }

    pub fn groups(&self) -> Groups {
        Groups { size: self.group.map_or(1, NonZero::get), threads: self.threads }
    }

    pub fn backend(&self) -> Backend {
        match self.io {
            Io::Auto if Backend::Uring.probe().is_err() => Backend::Epoll,
            Io::Auto | Io::Uring => Backend::Uring,
            Io::Epoll => Backend::Epoll,
        }
    }
}
