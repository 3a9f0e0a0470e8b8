//! The `lapps` binary: the command line, the configuration, the supervisor, deployment and the admin port.
//!
//! Knows nothing of what a worker does.

mod admin;
mod allocator;
mod archive;
mod certificate;
mod commands;
mod config;
mod deploy;
mod diagnostic;
mod explain;
mod launch;
mod logging;
mod memory;
mod platform;
mod process;
mod server;
mod terminal;
mod testing;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    process::abort_on_panic();
    let code = commands::CommandLine::parse().execute();
    logging::flush();
    code
}
