//! Finds the test files, and the application that they are for.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::error::Result;
use crate::config::is_servable_folder;
use crate::diagnostic::{Diagnostic, Place, cannot};

const SUFFIX: &str = "_test.lua";

/// Other people's code, whose tests are not for this application.
const FOREIGN_FOLDERS: [&str; 2] = ["lua_modules", "node_modules"];

pub struct Suite {
    /// In the order of their names. Never empty.
    pub files: Vec<PathBuf>,
}

/// A test file belongs to the nearest application above it. Any other path is the application.
pub fn application_of(path: &Path) -> Result<PathBuf> {
    if !is_test(path) {
        return Ok(path.into());
    }
    let file = path.canonicalize().map_err(cannot("open it", path))?;
    let folder = file.ancestors().find(|folder| is_servable_folder(folder)).map(Path::to_path_buf);
    folder.ok_or_else(|| {
        let error = Diagnostic::error("no folder above this test has app.lua or etc/conf");
        error.at(Place::file(path)).help("name the application instead, to run all of its tests").into()
    })
}

impl Suite {
    pub fn find(path: &Path, application: &Path) -> Result<Self> {
        if is_test(path) {
            return Ok(Self { files: vec![path.into()] });
        }
        let parent = application.parent().filter(|parent| !parent.as_os_str().is_empty());
        let root = if application.is_dir() { application } else { parent.unwrap_or(Path::new(".")) };
        let is_installation = root.join("etc/conf").is_dir();
        let is_ours = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            let is_another_application = !is_installation && is_servable_folder(entry.path());
            entry.depth() == 0
                || !(name.starts_with('.') || FOREIGN_FOLDERS.contains(&&*name) || is_another_application)
        };
        let mut files = Vec::new();
        for entry in WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(is_ours) {
            let path = entry.map_err(cannot("look for tests", root))?.into_path();
            if is_test(&path) {
                files.push(path.strip_prefix(".").unwrap_or(&path).into());
            }
        }
        if files.is_empty() {
            let help = "add app_test.lua, with: return { my_first_test = function() assert(1 + 1 == 2) end }";
            let error = Diagnostic::error(format!("there are no tests: no file here is named *{SUFFIX}"));
            return Err(error.at(Place::file(root)).help(help).into());
        }
        Ok(Self { files })
    }
}

fn is_test(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(SUFFIX.as_bytes()) && !path.is_dir()
}
