//! `lapps test`: runs each `*_test.lua` against a server of its own.
//!
//! The server and the tests are two child processes, so that neither a hang nor an exit in one can hide a result.

mod child;
mod discovery;
mod error;
mod report;
mod runner;

use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use self::child::{Child, Heard, START_TIMEOUT};
use self::discovery::Suite;
use self::error::Result;
use self::report::Report;
use self::runner::Runner;
use crate::config::{self, Overrides, Source};
use crate::diagnostic::{Diagnostic, Place, cannot};

/// `timeout` is for each test, and `filter` must be part of its name.
pub fn test(path: &Path, timeout: Duration, filter: &str) -> ExitCode {
    match run(path, timeout, filter) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

/// Returns whether all have passed.
fn run(path: &Path, timeout: Duration, filter: &str) -> Result<bool> {
    let application = discovery::application_of(path)?;
    let (config, diagnostics) = config::load(&Source::Folder(application.clone()), &Overrides::default());
    let Some(config) = config else {
        diagnostics.iter().for_each(|diagnostic| eprintln!("{diagnostic}"));
        return Ok(false);
    };
    let suite = Suite::find(path, &application)?;
    child::notice_signals().map_err(cannot("watch for signals", path))?;
    let mut report = Report::new();
    for file in &suite.files {
        report.begin_file(file);
        let data = tempfile::Builder::new().prefix("lapps-data-").tempdir();
        let data = data.map_err(cannot("make its data folder", file))?;
        let (server, url) = start_server(&application, data.path(), &mut report)?;
        Runner::new(file, &config, &url, filter)
            .map_err(cannot("prepare its run", file))?
            .run(timeout, &mut report)?;
        let log = server.stop();
        if report.has_file_failed() {
            report.server_log(&log);
        }
    }
    if report.is_empty() {
        return Err(Diagnostic::error(format!("no test has {filter:?} in its name"))
            .at(Place::file(path))
            .into());
    }
    Ok(report.conclude())
}

/// Gives its URL too.
fn start_server(application: &Path, data: &Path, report: &mut Report) -> Result<(Child, String)> {
    let mut command = child::lapps_run(application)?;
    command.args(["--listen=127.0.0.1:0", "--log-format=text", "--watch=false", "--proxy-protocol=false"]);
    command.arg("--data").arg(data);
    let mut server = Child::spawn(command).map_err(cannot("start its server", application))?;
    let deadline = Instant::now() + START_TIMEOUT;
    let cause = loop {
        match server.listen(deadline)? {
            Heard::Line(line) => {
                // The script may have left a line of its own unfinished.
                if let Some((_, rest)) = line.split_once("listening on ws") {
                    // A certificate for development names localhost more often than its address.
                    return Ok((server, format!("http{}", rest.replace("s://127.0.0.1", "s://localhost"))));
                }
            }
            Heard::End => break "the server has not started".to_owned(),
            Heard::Nothing => break format!("the server has not started in {} s", START_TIMEOUT.as_secs()),
        }
    };
    report.server_log(&server.stop());
    Err(Diagnostic::error(cause).at(Place::file(application)).into())
}
