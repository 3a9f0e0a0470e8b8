//! `lapps data`: backs up durable rooms, and moves them between a data folder and a broker.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use lapps_rooms::store::DATABASE_FILE;
use lapps_rooms::store::transfer::{self, Error, Existing, FileError, Location, Tally};

use crate::config::{self, Config, DataFlags, Kind, Protocol, Source};
use crate::diagnostic::{Diagnostic, Place, cannot};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Write an application's durable rooms to a file, also while it is running
    Export(Transfer),
    /// Read the rooms of such a file into a data folder or a broker
    Import {
        #[command(flatten)]
        transfer: Transfer,
        /// Replace rooms that exist already, unless a running node has them awake
        #[arg(long)]
        replace: bool,
        /// Leave rooms that exist already as they are
        #[arg(long, conflicts_with = "replace")]
        skip_existing: bool,
    },
}

#[derive(Debug, clap::Args)]
pub struct Transfer {
    /// What `lapps run` takes
    path: PathBuf,
    /// The export file
    file: PathBuf,
    #[command(flatten)]
    flags: DataFlags,
}

pub fn run(command: Command) -> Result<(), Vec<Diagnostic>> {
    match command {
        Command::Export(transfer) => Ok(export(&transfer.locate()?, &transfer.file)?),
        Command::Import { transfer, replace, skip_existing } => {
            let existing = match (replace, skip_existing) {
                (true, _) => Existing::Replace,
                (_, true) => Existing::Skip,
                _ => Existing::Refuse,
            };
            Ok(import(&transfer.file, &transfer.locate()?, existing)?)
        }
    }
}

fn export(from: &Location, path: &Path) -> Result<(), Box<Diagnostic>> {
    let is_replaceable = |it: fs::Metadata| {
        it.is_file() && (it.len() == 0 || File::open(path).is_ok_and(|file| transfer::is_export(&file)))
    };
    if path.symlink_metadata().is_ok_and(|it| !is_replaceable(it)) {
        let error = Diagnostic::error("this exists, and is not an earlier export").at(Place::file(path));
        return Err(error.help("name another file").into());
    }
    // It gets its name when it is whole, so that a failure leaves the last backup.
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let draft = tempfile::Builder::new().prefix(".lapps-export-").tempfile_in(folder);
    let draft = draft.map_err(cannot("write it", path))?;
    let tally =
        transfer::export(from, draft.as_file()).map_err(|error| explain(error, "write", path, from))?;
    draft.persist(path).map_err(|failure| failure.error).map_err(cannot("write it", path))?;
    File::open(folder).and_then(|folder| folder.sync_all()).map_err(cannot("write it", path))?;
    eprintln!("{}: exported from {}; {}", path.display(), shown(from), figures(tally));
    if tally.rooms == 0 {
        let warning = Diagnostic::warning("there are no durable rooms");
        eprintln!(
            "{}",
            warning.help("if there should be, give the same --name, --data and --broker as the server has")
        );
    }
    Ok(())
}

fn import(path: &Path, to: &Location, existing: Existing) -> Result<(), Box<Diagnostic>> {
    // It is read more than once, which a pipe cannot be.
    if !path.metadata().map_err(cannot("read it", path))?.is_file() {
        return Err(Diagnostic::error("this is not a plain file").at(Place::file(path)).into());
    }
    let (file, mut tally) = (File::open(path).map_err(cannot("read it", path))?, Tally::default());
    let Err(error) = transfer::import(&file, to, existing, &mut tally) else {
        eprintln!("{}: imported into {}; {}", path.display(), shown(to), figures(tally));
        return Ok(());
    };
    let mut error = explain(error, "read", path, to);
    let again = if existing == Existing::Replace { "--replace" } else { "--skip-existing" };
    error.message += &match tally {
        Tally { rooms: 0, doubted: 0, .. } => "\nnote: nothing was imported".into(),
        Tally { rooms, doubted, .. } => format!(
            "\nnote: rooms that were imported, each whole: {rooms}; others that may have been: {doubted}; \
             to finish, run it again with {again}"
        ),
    };
    Err(error.into())
}

impl Transfer {
    /// Where `lapps run` would keep the rooms.
    fn locate(&self) -> Result<Location, Vec<Diagnostic>> {
        let (config, diagnostics) = config::load(&Source::Folder(self.path.clone()), &self.flags.overrides());
        let config = config.ok_or(diagnostics)?;
        let name = application(&config).map_err(|error| vec![error.at(Place::file(&self.path))])?;
        Ok(match &config.server.broker {
            Some(broker) => Location::Broker(Box::new(broker.clone()), name.into()),
            None => Location::Folder(config.data_folder(name)),
        })
    }
}

fn application(config: &Config) -> Result<&str, Box<Diagnostic>> {
    let is_application = |kind: &Kind| matches!(kind, Kind::Reactive(it) if it.protocol == Protocol::App);
    let applications = config.services.iter().filter(|it| is_application(&it.1.kind));
    let names = Vec::from_iter(applications.map(|it| it.0.as_str()));
    let cause = match (config.server.name.as_deref(), &names[..]) {
        (_, []) => {
            return Err(Diagnostic::error("this installation has no application, and so no rooms").into());
        }
        (None, [only]) => return Ok(only),
        (Some(name), _) if names.contains(&name) => return Ok(name),
        (Some(name), _) => format!("this installation has no application `{name}`"),
        (None, _) => "this installation has several applications".into(),
    };
    Err(Diagnostic::error(cause).help(format!("give --name one of `{}`", names.join("`, `"))).into())
}

/// `action` is what is done to the export file.
fn explain(error: Error, action: &str, file: &Path, location: &Location) -> Diagnostic {
    let help = match error {
        Error::File(FileError::Io(cause)) => return *cannot(&format!("{action} it"), file)(cause),
        Error::File(cause) => return Diagnostic::error(cause.to_string()).at(Place::file(file)),
        Error::Folder(cause) => return Diagnostic::error(cause.to_string()),
        Error::NoDatabase => Some("give the same PATH, --data and --broker as the server has"),
        Error::Exists(_) => {
            Some("add --replace to replace the rooms that exist, or --skip-existing to keep them")
        }
        Error::Held(_) => Some("stop the nodes, or wait until the room is idle"),
        _ => None,
    };
    Diagnostic { help: help.map(String::from), ..Diagnostic::error(format!("{}: {error}", shown(location))) }
}

fn shown(location: &Location) -> String {
    match location {
        Location::Folder(folder) => folder.join(DATABASE_FILE).display().to_string(),
        Location::Broker(broker, name) => format!("`{name}` at the broker {broker}"),
    }
}

fn figures(Tally { rooms, entries, skipped, .. }: Tally) -> String {
    let skipped = if skipped > 0 { format!(", skipped: {skipped}") } else { String::new() };
    format!("rooms: {rooms}, entries: {entries}{skipped}")
}
