//! Finds the folders and files of an installation.

use std::ffi::OsString;
use std::path::{self, Path, PathBuf};

use crate::diagnostic::{Diagnostic, Place};

const DEFAULT_HOME: &str = "/opt/lapps";
const CONF_DIR: &str = "etc/conf";
pub const APPLICATION_FILE: &str = "app.lua";

/// Looks up an environment variable.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<OsString>;

#[derive(Debug, Clone, PartialEq)]
pub enum Source {
    /// Bare `lapps`: `LAPPS_HOME` and its companions say where, and the defaults are those of LAppS.
    Environment,
    /// `lapps run` and `lapps check`. It may also name a Lua file.
    Folder(PathBuf),
}

pub struct Installation {
    pub source: Source,
    /// Absolute.
    pub home: PathBuf,
    pub ws_json: PathBuf,
    pub lapps_json: PathBuf,
    /// Absolute. With one, `home` is its folder, and no lapps.json is read.
    pub application: Option<PathBuf>,
}

impl Installation {
    pub fn find(source: &Source, variables: Variables, diagnostics: &mut Vec<Diagnostic>) -> Option<Self> {
        match source {
            Source::Environment => Some(Self::from_variables(variables, diagnostics)),
            Source::Folder(folder) => Self::in_folder(folder).map_err(|error| diagnostics.push(*error)).ok(),
        }
    }

    /// Where a file is when nothing names it.
    pub fn default_path(&self, relative: &str) -> PathBuf {
        match self.source {
            Source::Environment => in_home_or_default_home(&self.home, relative),
            Source::Folder(_) => self.home.join(relative),
        }
    }

    /// LAppS takes a relative path from the current folder, so that still works if the home has no such file.
    pub fn named_path(&self, named: &Path) -> PathBuf {
        let in_home = self.home.join(named);
        if !in_home.exists() && named.exists() { absolute(named) } else { in_home }
    }

    fn from_variables(variables: Variables, diagnostics: &mut Vec<Diagnostic>) -> Self {
        let home = absolute(&variables("LAPPS_HOME").map_or(DEFAULT_HOME.into(), PathBuf::from));
        let conf_dir = variables("LAPPS_CONF_DIR")
            .map_or_else(|| in_home_or_default_home(&home, CONF_DIR), PathBuf::from);
        let mut warn_if_absent = |path: &Path, help: String| {
            if !path.exists() {
                let warning = Diagnostic::warning("this does not exist, so the defaults apply");
                diagnostics.push(warning.at(Place::file(path)).help(help));
            }
        };
        warn_if_absent(&conf_dir, "set LAPPS_HOME or LAPPS_CONF_DIR, or use `lapps run PATH`".into());
        let mut file = |variable, default| match variables(variable) {
            None => conf_dir.join(default),
            Some(name) => {
                let path = conf_dir.join(name);
                warn_if_absent(&path, format!("correct {variable}, or unset it to read {default}"));
                path
            }
        };
        let (ws_json, lapps_json) = (file("WS_CONFIG", "ws.json"), file("LAPPS_CONFIG", "lapps.json"));
        Self { source: Source::Environment, home, ws_json, lapps_json, application: None }
    }

    fn in_folder(path: &Path) -> Result<Self, Box<Diagnostic>> {
        let found = |home: &Path, conf_dir: &Path, application| Self {
            source: Source::Folder(path.into()),
            home: absolute(home),
            ws_json: conf_dir.join("ws.json"),
            lapps_json: conf_dir.join("lapps.json"),
            application,
        };
        let alone = |file: &Path| {
            let file = absolute(file);
            let home = file.parent().unwrap_or(Path::new("/"));
            found(home, home, Some(file.clone()))
        };
        let cause = match path.metadata() {
            Err(error) => format!("cannot open it: {error}"),
            Ok(_) if path.join(CONF_DIR).is_dir() => return Ok(found(path, &path.join(CONF_DIR), None)),
            Ok(_) if path.join(APPLICATION_FILE).exists() => return Ok(alone(&path.join(APPLICATION_FILE))),
            Ok(it) if it.is_dir() => format!("this folder has neither {APPLICATION_FILE} nor {CONF_DIR}"),
            Ok(_) if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("lua")) => {
                return Ok(alone(path));
            }
            Ok(_) => "this is not a .lua file".into(),
        };
        let help = "name a .lua file, a folder with app.lua, or an installation; `lapps new NAME` makes an application";
        Err(Diagnostic::error(cause).at(Place::file(path)).help(help).into())
    }
}

/// Whether it holds an application or an installation.
pub fn is_servable_folder(folder: &Path) -> bool {
    folder.join(CONF_DIR).is_dir() || folder.join(APPLICATION_FILE).exists()
}

/// Without a current folder a path stays as it is, and whoever opens it reports the failure.
pub fn absolute(path: &Path) -> PathBuf {
    path::absolute(path).unwrap_or_else(|_| path.into())
}

/// The defaults of LAppS do not follow `LAPPS_HOME`, and installations rely on either reading.
fn in_home_or_default_home(home: &Path, relative: &str) -> PathBuf {
    let (in_home, in_default) = (home.join(relative), Path::new(DEFAULT_HOME).join(relative));
    if !in_home.exists() && in_default.exists() { in_default } else { in_home }
}
