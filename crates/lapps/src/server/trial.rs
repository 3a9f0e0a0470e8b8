//! A new version of a service, from when its files are in place until it has replaced the old or has failed.
//!
//! It loads from the service's own folder, so it sees what it will see after a restart, whatever it opens files with.
//! Code that was running before takes a detour to the old files.

use std::fs;
use std::io::ErrorKind;

use lapps_lua::{Detour, Move};
use lapps_proto::close;
use tracing::warn;

use super::services::{Instances, Services};
use super::threads::Halt;
use crate::config::Config;
use crate::deploy::Candidate;
use crate::diagnostic::{Diagnostic, cannot};

/// Dropping it puts the old files back.
pub struct Trial(pub Candidate);

impl Trial {
    pub fn begin(candidate: Candidate, services: &Services) -> Option<Self> {
        let (files, from) = (&candidate.files, candidate.files.folder());
        // A relative link would lead nowhere from its new place.
        let to = fs::canonicalize(&from).ok().filter(|_| from.is_symlink()).unwrap_or_else(|| files.other());
        let way = Move { from: from.clone(), to };
        let changes = services.detours().map(|detour| (detour, Some(way.clone()))).collect();
        let Err(error) = Detour::switch(changes, || files.exchange()) else { return Some(Self(candidate)) };
        let help = match error.kind() {
            ErrorKind::CrossesDevices | ErrorKind::ResourceBusy => {
                "a mount point or a folder of a container's image cannot be moved; put its parent on a volume"
            }
            _ => "let this user write to the folder and to its parent",
        };
        candidate.reject(&[cannot("replace it", &from)(error).help(help)]);
        None
    }

    /// Starts the new version as `planned` has it, and commits if that succeeds. Returns whether it has.
    pub fn run(self, planned: &Config, config: &mut Config, services: &mut Services) -> bool {
        let mut version = services.prepare(planned, &self.0.name);
        match services.load(&mut version, planned, Some(planned.server.deploy_timeout)) {
            Ok(()) => self.commit(version, config, services),
            Err(Halt::Failed(error)) => self.undo(version, &[*error], services),
            Err(Halt::Signal) => self.undo(version, &[], services),
        }
    }

    pub fn commit(self, version: Instances, config: &mut Config, services: &mut Services) -> bool {
        if let Err(faults) = self.0.commit(config) {
            return self.undo(version, &faults, services);
        }
        let Self(candidate) = self;
        for (rival, path) in services.rivals(&version) {
            warn!(
                "`{}` takes {path} from `{rival}`\nhelp: give each its own `request_target`",
                candidate.name
            );
        }
        services.admit(version, Some(candidate.files.clone()));
        services.publish();
        // The old version has left this list, and keeps its detour.
        let _ = Detour::switch(services.detours().map(|detour| (detour, None)).collect(), || Ok::<_, ()>(()));
        candidate.finish();
        true
    }

    /// With no faults the archive is not to blame.
    fn undo(self, version: Instances, faults: &[Diagnostic], services: &mut Services) -> bool {
        let Self(candidate) = self;
        let files = candidate.files.clone();
        let own = (version.detour(), Some(Move { from: files.folder(), to: files.other() }));
        let changes = services.detours().map(|detour| (detour, None)).chain([own]).collect();
        // If this fails, dropping the files tries again and reports it.
        let _ = Detour::switch(changes, || files.settle());
        services.retire(version, close::GOING_AWAY, Some(files));
        if !faults.is_empty() {
            candidate.reject(faults);
        }
        false
    }
}
