//! `lapps pack`: makes an archive that can be deployed from a service's folder.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use lapps_archive::Member;
use walkdir::{DirEntry, WalkDir};

use crate::archive;
use crate::config::Manifest;
use crate::diagnostic::{Diagnostic, Place, cannot};

/// `.lapps` has the rooms of a run on this machine.
const LEFT_OUT: [&str; 4] = [".git", ".hg", ".svn", ".lapps"];

pub fn pack(folder: &Path) -> Result<(), Vec<Diagnostic>> {
    let name = name_of(folder)?;
    let manifest = Manifest::open(folder, &format!("{name}.json"), folder)?;
    manifest.warnings.iter().for_each(|warning| eprintln!("{warning}"));
    let output = PathBuf::from(format!("{name}.lar"));
    let members = list(folder, &name, &output)?;

    // It gets its name when it is whole, as the current folder may be a server's deploy folder.
    let mut builder = tempfile::Builder::new();
    let draft = builder.prefix(".lapps-pack-").permissions(Permissions::from_mode(0o666)).tempfile_in(".");
    let mut draft = draft.map_err(cannot("write it", &output))?;
    let scratch = tempfile::tempfile_in(".").map_err(cannot("write it", &output))?;
    lapps_archive::write(&members, scratch, draft.as_file_mut())
        .map_err(|error| archive::explain(error, folder))?;
    draft.persist(&output).map_err(|failure| failure.error).map_err(cannot("write it", &output))?;
    eprintln!("{}: service `{}`; files: {}", output.display(), manifest.name, members.len());
    Ok(())
}

fn name_of(folder: &Path) -> Result<String, Box<Diagnostic>> {
    let real = folder.canonicalize().map_err(cannot("open it", folder))?;
    match folder.file_name().or(real.file_name()).and_then(|name| name.to_str()) {
        Some(name) if real.is_dir() && !name.starts_with('.') => Ok(name.into()),
        _ => Err(Diagnostic::error("this is not a service's folder")
            .at(Place::file(folder))
            .help("name a folder NAME that holds NAME.json and NAME.lua")
            .into()),
    }
}

/// In the order of their names. A link stands for what it leads to.
fn list(folder: &Path, name: &str, output: &Path) -> Result<Vec<Member>, Box<Diagnostic>> {
    let is_wanted = |entry: &DirEntry| {
        entry.file_name() != output && !LEFT_OUT.iter().any(|name| entry.file_name() == *name)
    };
    let mut members = Vec::new();
    for entry in
        WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_wanted)
    {
        let entry = entry.map_err(cannot("read it", folder))?;
        let (source, kind) = (entry.path(), entry.file_type());
        if kind.is_file() {
            let Some(inner) = source.strip_prefix(folder).ok().and_then(Path::to_str) else {
                let error = Diagnostic::error("this name is not UTF-8").at(Place::file(source));
                return Err(error.help("rename it").into());
            };
            let bytes = entry.metadata().map_err(cannot("read it", source))?.len();
            members.push(Member { path: format!("{name}/{inner}"), source: source.into(), bytes });
        } else if !kind.is_dir() {
            eprintln!(
                "{}",
                Diagnostic::warning("this is not a file, and is left out").at(Place::file(source))
            );
        }
    }
    Ok(members)
}
