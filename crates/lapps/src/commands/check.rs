//! `lapps check`: finds what would keep an installation from serving, without a socket.

use std::path::Path;
use std::process::ExitCode;
use std::sync::mpsc;

use lapps_net::Backend;

use crate::certificate::Certificate;
use crate::config::{self, Overrides, Source};
use crate::diagnostic::Diagnostic;
use crate::process::SingleThread;
use crate::{explain, launch};

pub fn check(path: &Path, flags: &Overrides, alone: SingleThread) -> ExitCode {
    let mut problems = 0;
    let mut show = |diagnostic: Diagnostic| {
        eprintln!("{diagnostic}");
        problems += 1;
    };
    let (config, diagnostics) = config::load(&Source::Folder(path.into()), flags);
    diagnostics.into_iter().for_each(&mut show);
    let Some(mut config) = config else { return ExitCode::FAILURE };
    // Top-level code that migrates a database must not reach the real one. Without a temporary folder, only code
    // that needs one fails.
    let scratch = tempfile::Builder::new().prefix("lapps-data-").tempdir();
    config.server.data = Some(scratch.as_ref().map_or(Path::new("/dev/null"), |it| it.path()).into());
    Certificate::load(&config.server).err().into_iter().for_each(|error| show(*error));
    launch::export_variables(&config, &alone);

    let (order, diagnostics) = config.start_order();
    diagnostics.into_iter().for_each(&mut show);
    // Top-level code that publishes must not reach a cluster.
    let settings = config::Server { broker: None, ..config.server.clone() };
    let (sender, warnings) = mpsc::channel();
    let runtime = launch::start_runtime(&settings, Backend::Epoll, None, move |it| drop(sender.send(it)));
    match runtime.process.directory.open() {
        Ok(link) => {
            // Top-level code that sleeps or waits for a queue must not hang the check.
            link.stop_flag.raise();
            for name in &order {
                let failure = launch::launch(runtime, &config, name).check(link).err();
                warnings.try_iter().chain(failure.map(|it| explain::error(&it))).for_each(&mut show);
            }
        }
        Err(error) => show(Diagnostic::error(format!("cannot load the services: {error}"))),
    }
    if problems > 0 {
        return ExitCode::FAILURE;
    }
    match config.sole_application {
        Some(_) => eprintln!("{}: no problems", path.display()),
        None => eprintln!("{}: no problems; services: {}", path.display(), order.len()),
    }
    ExitCode::SUCCESS
}
