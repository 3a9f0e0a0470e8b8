//! The command line.

mod check;
mod data;
mod new;
mod pack;
mod remote;
mod serve;
mod status;
mod unpack;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use self::remote::Remote;
use crate::admin::Action;
use crate::config::{Overrides, Source};
use crate::diagnostic::Diagnostic;
use crate::process::SingleThread;
use crate::testing;

/// A real-time application server: WebSockets, RPC and HTTP, with your own code in Lua.
///
/// Without a command, it serves the installation that LAPPS_HOME and LAPPS_CONF_DIR name, and logs to ./lapps.log.
#[derive(Debug, Parser)]
#[command(name = "lapps", version, args_conflicts_with_subcommands = true)]
pub struct CommandLine {
    /// Detach from the terminal (only without a command)
    #[arg(short)]
    detach: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Serve an application or an installation, and log to stderr
    Run(Target),
    /// Load the configuration, certificates and Lua files without serving
    Check(Target),
    /// Make an application with a page, a test and editor set-up
    New {
        /// Its folder. No file is ever overwritten
        name: PathBuf,
    },
    /// Run each *_test.lua against a fresh server
    Test {
        /// What `lapps run` takes, or one *_test.lua
        path: PathBuf,
        /// The time that each test has
        #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = parse_timeout)]
        timeout: Duration,
        /// Run only the tests with this text in their names
        #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
        filter: String,
    },
    /// Write a service's folder to NAME.lar in the current folder, for deployment
    Pack {
        /// A folder NAME with NAME.json and NAME.lua
        dir: PathBuf,
    },
    /// Check a .lar archive and unpack it in the current folder
    Unpack {
        /// The archive
        file: PathBuf,
    },
    /// Show a running server's services; fails unless it is ready
    Status(Remote),
    /// Reload a running server's applications; fails if the new code does not load
    Reload(Remote),
    /// Sample the Lua of a running server's applications, and print folded stacks for a flame graph
    Profile {
        /// For how long
        #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = parse_timeout)]
        seconds: Duration,
        #[command(flatten)]
        remote: Remote,
    },
    /// Start, stop or restart a service of a running server
    Service {
        action: Action,
        /// The service, as `lapps status` names it
        name: String,
        #[command(flatten)]
        remote: Remote,
    },
    /// Back up durable rooms, or move them between a data folder and a broker
    #[command(subcommand)]
    Data(data::Command),
    /// Measure any WebSocket server
    #[command(subcommand)]
    Bench(lapps_bench::Command),
    /// Print the script that completes this command line in a shell
    Completions { shell: Shell },
}

#[derive(Debug, clap::Args)]
struct Target {
    /// A .lua file, a folder with app.lua, or an installation (a folder with etc/conf)
    path: PathBuf,
    #[command(flatten)]
    flags: Overrides,
}

impl CommandLine {
    pub fn execute(self) -> ExitCode {
        let alone = SingleThread::at_start();
        match self.command {
            None => serve::serve(&Source::Environment, &Overrides::default(), self.detach, alone),
            Some(Command::Run(Target { path, flags })) => {
                serve::serve(&Source::Folder(path), &flags, false, alone)
            }
            Some(Command::Check(Target { path, flags })) => check::check(&path, &flags, alone),
            Some(Command::New { name }) => conclude(new::new(&name).map_err(Vec::from)),
            Some(Command::Test { path, timeout, filter }) => testing::test(&path, timeout, &filter),
            Some(Command::Completions { shell }) => conclude(print_completions(shell)),
            Some(Command::Pack { dir }) => conclude(pack::pack(&dir)),
            Some(Command::Unpack { file }) => conclude(unpack::unpack(&file).map_err(Vec::from)),
            Some(Command::Status(remote)) => status::status(&remote),
            Some(Command::Reload(remote)) => remote.reload(),
            Some(Command::Profile { seconds, remote }) => remote.profile(seconds),
            Some(Command::Service { action, name, remote }) => remote.order(action, &name),
            Some(Command::Data(command)) => conclude(data::run(command)),
            Some(Command::Bench(command)) => lapps_bench::run(command),
        }
    }
}

fn print_completions(shell: Shell) -> Result<(), Vec<Diagnostic>> {
    // Gathered first, as the generator panics when a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut CommandLine::command(), "lapps", &mut script);
    let written = io::stdout().write_all(&script);
    written.map_err(|error| vec![Diagnostic::error(format!("cannot write the script: {error}"))])
}

fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("it takes a number of seconds from 0.001 to 86400")
}

fn conclude(result: Result<(), Vec<Diagnostic>>) -> ExitCode {
    let Err(faults) = result else { return ExitCode::SUCCESS };
    faults.iter().for_each(|fault| eprintln!("{fault}"));
    ExitCode::FAILURE
}
