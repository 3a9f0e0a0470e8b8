//! What is likely to be a mistake in code that loads all the same.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use mlua::{BString, Function, Lua, Value};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Warning {
    pub doubt: Doubt,
    pub file: PathBuf,
    pub line: Option<usize>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Doubt {
    /// With the first byte that is not.
    NotUtf8(u8),
    /// A service has a function `name`, and lacks this callback.
    Misspelt { name: String, callback: String },
}

/// The function takes what is about to be passed to `loadfile`.
pub(crate) fn encoding_check(lua: &Lua, warn: impl Fn(Warning) + 'static) -> mlua::Result<Function> {
    lua.create_function(move |_, file: Value| {
        let file = file.as_string().map(|file| PathBuf::from(OsStr::from_bytes(&file.as_bytes())));
        file.and_then(|file| find_bad_encoding(&file)).into_iter().for_each(&warn);
        Ok(())
    })
}

/// The function takes the name of a service's function, a callback that the service lacks, and the function's place.
pub(crate) fn spelling_check(lua: &Lua, warn: impl Fn(Warning) + 'static) -> mlua::Result<Function> {
    lua.create_function(move |_, (name, callback, file, line): (BString, String, PathBuf, Option<usize>)| {
        let name = name.to_string();
        if resembles(&name, &callback) {
            warn(Warning { doubt: Doubt::Misspelt { name, callback }, file, line });
        }
        Ok(())
    })
}

fn find_bad_encoding(file: &Path) -> Option<Warning> {
    // An installed library is not the user's to mend, and a pipe can be read only once.
    let is_library = file.ancestors().any(|folder| folder.ends_with("share/lua"));
    let source = (!is_library && file.is_file()).then(|| fs::read(file).ok())??;
    let (good, bad) = source.split_at(str::from_utf8(&source).err()?.valid_up_to());
    // Bytecode is no text, and UTF-16 does not compile, which has a message of its own.
    (!source.contains(&0)).then(|| Warning {
        doubt: Doubt::NotUtf8(bad[0]),
        file: file.into(),
        line: Some(1 + String::from_utf8_lossy(good).replace("\r\n", "\n").matches(['\n', '\r']).count()),
    })
}

/// It is strict, as a service may have any other functions, such as `onState` or `onConnect`.
fn resembles(name: &str, callback: &str) -> bool {
    let [name, callback] = [name, callback].map(|it| it.replace('_', "").to_lowercase());
    let is_near = |edits| {
        name.len().abs_diff(callback.len()) <= edits && strsim::osa_distance(&name, &callback) <= edits
    };
    is_near(if callback.len() < 10 { 1 } else { 2 })
        || matches!(name.strip_prefix(&callback), Some("ed" | "up"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_near_miss_is_taken_for_a_callback() {
        let callbacks = ["onStart", "onMessage", "onDisconnect", "onShutdown"];
        let meant = |name| callbacks.into_iter().position(|callback| resembles(name, callback));
        for (name, callback) in [
            ("onstart", 0),
            ("onStrat", 0),
            ("onStartup", 0),
            ("onMesage", 1),
            ("on_disconnect", 2),
            ("onDisconect", 2),
            ("onDisconnected", 2),
            ("OnShutDown", 3),
        ] {
            assert_eq!(meant(name), Some(callback), "{name}");
        }
        for name in ["start", "onState", "onRestart", "onStop", "onConnect", "onReconnect", "sendMessage", ""]
        {
            assert_eq!(meant(name), None, "{name}");
        }
    }
}
