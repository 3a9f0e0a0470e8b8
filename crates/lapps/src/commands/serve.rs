//! `lapps` and `lapps run`: everything up to the first thread, so that a fault here reaches whoever typed `-d`.

use std::process::ExitCode;

use crate::config::{self, Config, Overrides, Source};
use crate::diagnostic::Diagnostic;
use crate::launch;
use crate::logging::{self, Destination};
use crate::process::{self, SingleThread};
use crate::server::{Outcome, Resources, Server};

const LOG_FILE: &str = "lapps.log";

pub fn serve(source: &Source, flags: &Overrides, detach: bool, alone: SingleThread) -> ExitCode {
    let (config, mut diagnostics) = config::load(source, flags);
    let format = config.as_ref().map_or_else(|| flags.log_format(), |config| config.server.log_format);
    let prepared = config.and_then(|config| {
        let resources = prepare(&config, source, detach, alone, &mut diagnostics);
        Some((config, resources.map_err(|error| diagnostics.push(*error)).ok()?))
    });
    let Some((config, resources)) = prepared else {
        diagnostics.iter().for_each(|diagnostic| diagnostic.print(format));
        return ExitCode::FAILURE;
    };
    diagnostics.iter().for_each(Diagnostic::log);
    // An installation may get its first working service later, by deployment.
    let needs_a_service = matches!(source, Source::Folder(_));
    match Server::run(config, resources, needs_a_service) {
        Outcome::Stopped => ExitCode::SUCCESS,
        Outcome::Failed => ExitCode::FAILURE,
    }
}

fn prepare(
    config: &Config,
    source: &Source,
    detach: bool,
    alone: SingleThread,
    diagnostics: &mut Vec<Diagnostic>,
) -> Result<Resources, Box<Diagnostic>> {
    if let Err(error) = process::raise_open_file_limit() {
        diagnostics.push(Diagnostic::warning(format!("cannot raise the limit on open files: {error}")));
    }
    let resources = Resources::acquire(&config.server, diagnostics)?;
    launch::export_variables(config, &alone);
    if detach {
        alone.detach().map_err(|error| Diagnostic::error(format!("cannot detach: {error}")))?;
    }
    let (level, format) = (config.server.log_level, config.server.log_format);
    if *source == Source::Environment {
        match logging::init(Destination::File(LOG_FILE.into()), level, format) {
            Ok(()) => return Ok(resources),
            Err(error) => diagnostics.push(
                Diagnostic::warning(format!("{error}; the log goes to stderr"))
                    .help("start lapps in a folder that it may write to"),
            ),
        }
    }
    logging::init(Destination::Stderr, level, format)
        .map_err(|error| Diagnostic::error(format!("cannot start the log: {error}")))?;
    Ok(resources)
}
