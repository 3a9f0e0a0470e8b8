//! The folder behind `app.data_path`.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use mlua::{Function, Lua};

/// Its own folder, so that no name of a script's can meet the files of the rooms.
const FILES_FOLDER: &str = "files";

/// A function that makes the folder and gives its path, or gives nil and a reason.
pub fn opener(lua: &Lua, data: Option<&Path>) -> mlua::Result<Function> {
    let folder = data.map(|data| data.join(FILES_FOLDER));
    lua.create_function(move |_, ()| {
        let Some(folder) = &folder else { return Ok((None, Some("there is no data folder".to_owned()))) };
        Ok(match DirBuilder::new().recursive(true).mode(0o700).create(folder) {
            Ok(()) => (Some(folder.clone()), None),
            Err(error) => {
                let help = "help: give --data a folder that the server may write to";
                (None, Some(format!("cannot create {}: {error}\n{help}", folder.display())))
            }
        })
    })
}
