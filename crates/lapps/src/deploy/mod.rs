//! The files of a deployment: the archive in the deploy folder, the service's folder, and lapps.json.
//!
//! Knows nothing of threads or connections. The supervisor decides whether a [`Candidate`] stays.

mod durable;
mod inbox;
mod transaction;
mod watcher;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use lapps_archive::Archive;
use tracing::{error, info};

use self::inbox::Claim;
pub use self::inbox::{Inbox, list};
pub use self::transaction::{Transaction, recover};
pub use self::watcher::{Change, watch};
use crate::archive;
use crate::config::{Config, Manifest, Service};
use crate::diagnostic::{Diagnostic, Place, cannot};
use crate::launch;

/// A new version of a service. It is unpacked, its descriptor is sound, and its main file compiles.
pub struct Candidate {
    pub name: String,
    pub service: Service,
    /// Shared with the version that is leaving, whose files it holds.
    pub files: Rc<Transaction>,
    manifest: Manifest,
    claim: Claim,
}

impl Candidate {
    /// Logs why, if there is none.
    pub fn prepare(claim: Claim, config: &Config, is_interrupted: &dyn Fn() -> bool) -> Option<Self> {
        let (files, root) = match unpack(&claim, &config.applications_dir, is_interrupted) {
            Ok(unpacked) => unpacked,
            // If it is being written again, its next turn will tell.
            Err(_) if is_interrupted() || !claim.is_unchanged() => return None,
            Err(fault) if fault.is_error() => return reject(&claim.path, &[*fault]),
            Err(warning) => {
                warning.log();
                return None;
            }
        };
        match examine(files, &root, &claim.path, config) {
            Ok((files, manifest, service)) => {
                Some(Self { name: manifest.name.clone(), service, files: files.into(), manifest, claim })
            }
            Err(faults) => reject(&claim.path, &faults),
        }
    }

    /// Makes the new version the one that a restart finds.
    pub fn commit(&self, config: &mut Config) -> Result<(), Vec<Diagnostic>> {
        let (text, path) = (config.merged_text(&self.manifest)?, &config.deployment.lapps_json);
        if config.server.auto_save {
            let help = "let this user write to the file's folder, or set `lapps_config_auto_save` to false";
            let saved = self.files.commit_with(path, &text).map_err(cannot("save it", path));
            saved.map_err(|error| vec![error.help(help)])?;
        } else {
            self.files.commit().map_err(cannot("write to it", &self.files.folder()))?;
        }
        config.deployment.lapps_json_text = text;
        config.set_service(&self.name, self.service.clone());
        Ok(())
    }

    /// The archive goes last, so whatever is cut short before can be done again.
    pub fn finish(self) {
        self.claim.delete();
        info!("{} is deployed as service `{}`", self.claim.path.display(), self.name);
    }

    pub fn reject(self, faults: &[Diagnostic]) {
        reject(&self.claim.path, faults);
    }
}

/// Gives the archive's one folder too.
fn unpack(
    claim: &Claim,
    apps: &Path,
    is_interrupted: &dyn Fn() -> bool,
) -> Result<(Transaction, String), Box<Diagnostic>> {
    let path = &claim.path;
    let archive = Archive::open(&claim.file).map_err(|error| match error {
        lapps_archive::Error::Incomplete(_) => {
            let warning = Diagnostic::warning(error.to_string()).at(Place::file(path));
            warning.help("it is tried again when it has been written").into()
        }
        _ => archive::explain(error, path),
    })?;
    let Ok([root]) = <[_; 1]>::try_from(Vec::from_iter(archive.roots())) else {
        let error = Diagnostic::error("it must have one folder at its top, and nothing else there");
        return Err(error.at(Place::file(path)).help("make it with `lapps pack DIR`").into());
    };
    let files = Transaction::begin(apps).map_err(cannot("unpack an archive here", apps))?;
    archive.extract(&files.unpacked(), is_interrupted).map_err(|error| archive::explain(error, path))?;
    durable::sync_tree(&files.unpacked(), is_interrupted).map_err(cannot("unpack it", path))?;
    Ok((files, root))
}

fn examine(
    mut files: Transaction,
    root: &str,
    archive: &Path,
    config: &Config,
) -> Result<(Transaction, Manifest, Service), Vec<Diagnostic>> {
    // Messages name a file by its place in the archive, as the unpacked one is gone by the time they are read.
    let (folder, shown) = (files.unpacked().join(root), archive.join(root));
    let named = archive.with_extension("json").file_name().map(PathBuf::from).unwrap_or_default();
    // An archive that was renamed, such as to add its version, still has the descriptor of its folder.
    let descriptor = match named.to_str() {
        Some(named) if folder.join(named).is_file() => named.to_owned(),
        _ => format!("{root}.json"),
    };
    let manifest = Manifest::open(&folder, &descriptor, &shown)?;
    manifest.warnings.iter().for_each(Diagnostic::log);
    let service = config.merged_service(&manifest)?;
    launch::compile(&manifest.name, &folder, &shown)?;
    files.stage(root, &manifest.name).map_err(cannot("unpack it", archive))?;
    Ok((files, manifest, service))
}

fn reject(archive: &Path, faults: &[Diagnostic]) -> Option<Candidate> {
    faults.iter().for_each(Diagnostic::log);
    error!(
        "{} is not deployed, and nothing has changed\nhelp: replace it, or `touch` it to try again",
        archive.display()
    );
    None
}
