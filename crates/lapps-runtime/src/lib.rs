//! The workers of a server: their connections, their mail, and the Lua that runs on them.
//!
//! Takes plain [`Settings`] and returns typed errors. Knows nothing of configuration files, commands or signals.
//!
//! `service` is the face of LAppS and `app` that of applications. Both use `process` and `io`, and never each other.

mod app;
mod error;
mod io;
mod launch;
mod poller;
mod process;
mod service;
mod settings;
#[cfg(test)]
mod simulation;
mod site;

pub use app::{Application, ApplicationSettings};
pub use error::{Cause, Error};
pub use io::serve_handshakes;
pub use launch::{Launch, Runtime};
pub use poller::{Poll, WatchedFiles, keep_polling};
pub use process::{
    Accept, Arrival, Balancer, Link, Mail, Peer, Platform, Process, Route, RouteTable, Stop, acl, meters,
    proxies,
};
pub use settings::{ClientSettings, Endpoint, Settings};
