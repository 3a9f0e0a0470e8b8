//! `lapps new`: makes an application from the files in `template/`.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use crate::diagnostic::{Diagnostic, Place, cannot};

const TEMPLATE: [(&str, &str); 6] = [
    ("app.lua", include_str!("../../template/app.lua")),
    ("app_test.lua", include_str!("../../template/app_test.lua")),
    ("public/index.html", include_str!("../../template/public/index.html")),
    ("public/lapps.js", include_str!("../../../../clients/js/dist/lapps.js")),
    (".luarc.json", include_str!("../../template/luarc.json")),
    // Not at the top, where a repository may have its own already.
    (".lapps/.gitignore", "/data/\n"),
];

/// As luarc.json names it.
const DEFINITIONS_FOLDER: &str = ".lapps/types";

pub fn new(folder: &Path) -> Result<(), Box<Diagnostic>> {
    let own = TEMPLATE.iter().map(|(name, text)| (folder.join(name), *text));
    let definitions = lapps_lua::DEFINITIONS
        .iter()
        .map(|(name, text)| (folder.join(DEFINITIONS_FOLDER).join(format!("{name}.lua")), *text));
    let files = Vec::from_iter(own.chain(definitions));
    let is_taken = |path: &&Path| match fs::symlink_metadata(path) {
        Ok(_) => files.iter().any(|(file, _)| file == path) || !path.is_dir(),
        Err(_) => false,
    };
    if let Some(taken) = files.iter().flat_map(|(file, _)| file.ancestors()).find(is_taken) {
        let error = Diagnostic::error("this exists already, so nothing is written").at(Place::file(taken));
        return Err(error.help("choose another name, or move it away").into());
    }
    for (file, text) in &files {
        let parent = file.parent().unwrap_or(folder);
        fs::create_dir_all(parent).map_err(cannot("create it", parent))?;
        let written = File::create_new(file).and_then(|mut new| new.write_all(text.as_bytes()));
        written.map_err(cannot("create it", file))?;
    }
    let name = shell_word(folder);
    eprintln!("made an application in {}\n", folder.display());
    eprintln!("  lapps run {name} --watch   # then open http://127.0.0.1:5083");
    eprintln!("  lapps test {name}");
    Ok(())
}

fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    let text = if text.starts_with('-') { format!("./{text}") } else { text.into() };
    let is_plain = text.chars().all(|it| it.is_alphanumeric() || "-_./".contains(it));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
