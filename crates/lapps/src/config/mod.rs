//! Turns ws.json, lapps.json, variables and flags into a checked [`Config`].
//!
//! Knows nothing of sockets or Lua, and opens no file but those two and an archive's descriptor. It reads on after a fault, so that one
//! run reports them all.

mod address;
mod descriptor;
mod document;
mod field;
mod headers;
mod installation;
mod keys;
mod limits;
mod manifest;
mod merge;
mod model;
mod operating;
mod order;
mod overrides;
mod server;
mod services;
mod syntax;
#[cfg(test)]
mod tests;
mod token;

pub use address::Binding;
use document::Document;
use field::Table;
use installation::{Installation, Variables};
pub use installation::{Source, is_servable_folder};
pub use keys::did_you_mean;
use limits::{QUANTITY_MAX, THREADS_MAX};
pub use manifest::Manifest;
pub use model::*;
pub use operating::Operating;
pub use overrides::{DataFlags, Overrides, parse_admin};
pub use token::{TOKEN_VARIABLE, Token};

use crate::diagnostic::{Diagnostic, Place};

/// Gives no configuration if the server cannot start. A fault in a descriptor breaks only that service.
pub fn load(source: &Source, flags: &Overrides) -> (Option<Config>, Vec<Diagnostic>) {
    load_with(source, flags, &|name| std::env::var_os(name))
}

fn load_with(source: &Source, flags: &Overrides, variables: Variables) -> (Option<Config>, Vec<Diagnostic>) {
    let variables = &|name: &str| variables(name).filter(|value| !value.is_empty());
    let mut diagnostics = Vec::new();
    let overrides = flags.or_variables(variables, &mut diagnostics);
    let Some(installation) = Installation::find(source, variables, &mut diagnostics) else {
        return (None, diagnostics);
    };

    let ws_json = Document::open(&installation.ws_json);
    let (server, inherited) =
        Table::read_root(&ws_json, &keys::SERVER, |root| server::read(root, &installation, &overrides));
    diagnostics.extend(ws_json.into_diagnostics());
    let server_is_sound = !diagnostics.iter().any(Diagnostic::is_error);

    let lapps_json = match &installation.application {
        Some(file) => Document::new(file, None),
        None => Document::open(&installation.lapps_json),
    };
    let config = Table::read_root(&lapps_json, &keys::LAPPS, |root| {
        services::read(root, &installation, server, inherited)
    });
    diagnostics.extend(lapps_json.into_diagnostics());

    let Some(config) = config else { return (None, diagnostics) };
    if let Some(excess) = excess_threads(&config) {
        diagnostics.push(excess.at(Place::file(installation.lapps_json)));
        return (None, diagnostics);
    }
    if let Some(error) = endangered_data(&config) {
        diagnostics.push(error);
        return (None, diagnostics);
    }
    (server_is_sound.then_some(config), diagnostics)
}

fn endangered_data(config: &Config) -> Option<Diagnostic> {
    let data = config.server.data.as_ref().filter(|_| config.sole_application.is_none())?;
    let is_replaced = *data == config.applications_dir
        || config.services.keys().any(|name| data.starts_with(config.applications_dir.join(name)));
    is_replaced.then(|| {
        Diagnostic::error("a deployment replaces a service's folder, and would delete the data in it")
            .at(Place::file(data))
            .help(format!("give --data a folder outside {}", config.applications_dir.display()))
    })
}

fn excess_threads(config: &Config) -> Option<Diagnostic> {
    let workers = if config.sole_application.is_some() { 0 } else { config.server.workers };
    let instances: usize = config.start_order().0.iter().map(|name| config.services[name].instances).sum();
    (workers + instances > THREADS_MAX).then(|| {
        Diagnostic::error(format!(
            "{workers} workers and {instances} instances are more than {THREADS_MAX} threads"
        ))
        .help("lower `instances` here, or `workers.workers` in ws.json")
    })
}
