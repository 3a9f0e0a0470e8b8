//! Reads lapps.json.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Inherited;
use super::field::{Field, Table};
use super::installation::{APPLICATION_FILE, Installation, absolute};
use super::{BrokenService, Config, Deployment, Server, descriptor, keys};
use crate::diagnostic::Place;

pub const SERVICES_MAX: usize = 2000;
/// With `.lua` behind it, the longest file name.
const NAME_BYTES_MAX: usize = 251;

/// Gives `None` for a fault outside the descriptors.
pub fn read(
    root: &Table,
    installation: &Installation,
    server: Server,
    inherited: Inherited,
) -> Option<Config> {
    let directories = root.table("directories", &keys::DIRECTORIES);
    let applications = directories.read("applications", Field::path).unwrap_or(Path::new("apps"));
    let deploy = directories.read("deploy", Field::path).unwrap_or(Path::new("deploy"));
    let descriptors = root.read("services", descriptors).unwrap_or_default();
    let is_sound = root.document.error_count() == 0;

    let mut config = Config {
        server,
        home: installation.home.clone(),
        applications_dir: directory(&installation.home, applications),
        services: BTreeMap::new(),
        broken_services: BTreeMap::new(),
        deployment: Deployment {
            folder: directory(&installation.home, deploy),
            lapps_json: absolute(&installation.lapps_json),
            lapps_json_text: root.document.text().into(),
            inherited,
        },
        sole_application: installation.application.clone(),
    };
    if let Some(file) = &installation.application {
        // A file with the usual name is known by its folder.
        let named =
            if file.ends_with(APPLICATION_FILE) { installation.home.file_name() } else { file.file_stem() };
        let usual = named.map_or("app".into(), |name| name.to_string_lossy().into());
        let name = config.server.name.clone().unwrap_or(usual);
        config.services.insert(name, descriptor::plain_application(Place::file(file), inherited));
    }
    for (name, field) in descriptors {
        let errors_before = root.document.error_count();
        if !is_service_name(name) {
            field.error("is not a usable service name", &name_rule());
        }
        match descriptor::read(&field, inherited) {
            (Some(service), _) if root.document.error_count() == errors_before => {
                config.services.insert(name.into(), service);
            }
            (_, path) => {
                config.broken_services.insert(name.into(), BrokenService { path });
            }
        }
    }
    is_sound.then_some(config)
}

fn descriptors<'a>(field: &Field<'a>) -> Option<BTreeMap<&'a str, Field<'a>>> {
    let descriptors = field.entries(r#"it takes an object: {"NAME": {"request_target": ...}}"#)?;
    if descriptors.len() > SERVICES_MAX {
        field.error(&format!("has {} entries", descriptors.len()), &format!("keep at most {SERVICES_MAX}"));
        return None;
    }
    Some(descriptors)
}

/// LAppS puts its home before any value, so an existing "/apps" can mean the folder in the home.
fn directory(home: &Path, named: &Path) -> PathBuf {
    let in_home = home.join(named.strip_prefix("/").unwrap_or(named));
    let folder = if named.is_absolute() && !in_home.exists() { named } else { &in_home };
    folder.components().collect()
}

pub fn name_rule() -> String {
    format!(
        "it names a folder and a file, so it takes 1 to {NAME_BYTES_MAX} bytes, no leading dot, \
         no control character and none of / \\ ; ?"
    )
}

/// `;` and `?` have a meaning in Lua's search path.
pub fn is_service_name(name: &str) -> bool {
    (1..=NAME_BYTES_MAX).contains(&name.len())
        && !name.starts_with('.')
        && !name.contains(|character: char| character.is_control() || "/\\;?".contains(character))
}
