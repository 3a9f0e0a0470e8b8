//! The calls behind `req:parts()`: reading a form, and saving a part of it.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use lapps_doc::Value;
use lapps_outbound::side;
use lapps_proto::http::multipart::{FormItem, FormReader};
use mlua::{BString, IntoLuaMulti, LuaString, UserData, UserDataRef, UserDataRefMut};
use tempfile::NamedTempFile;
use tokio::sync::Semaphore;

use super::binder::Binder;
use super::host::{Host, Work};

/// Of the writes that wait for the disk at once, in the whole process. Each upload has one at most.
static WRITERS: Semaphore = Semaphore::const_new(8);

struct Form(FormReader);

/// A file that is being written under another name. Unless it is finished, it is deleted.
struct Saving {
    path: PathBuf,
    file: Arc<Mutex<Option<NamedTempFile>>>,
}

impl UserData for Form {}
impl UserData for Saving {}

pub fn bind<H: Host>(binder: &Binder<H>) -> mlua::Result<()> {
    let (lua, calls) = (binder.lua, &binder.calls);
    binder
        .add("open_form", |_, content_type: BString| FormReader::new(&content_type.to_string()).map(Form))?;
    binder.add("feed_form", |_, (mut form, piece): (UserDataRefMut<Form>, Option<LuaString>)| {
        form.0.feed(piece.as_ref().map(|it| it.as_bytes()).as_deref());
    })?;
    let next_item = lua.create_function(|lua, mut form: UserDataRefMut<Form>| match form.0.next_item() {
        Ok(FormItem::Starved) => "starved".into_lua_multi(lua),
        Ok(FormItem::Part(head)) => ("part", head.name, head.filename, head.content_type).into_lua_multi(lua),
        Ok(FormItem::Data(bytes)) => ("data", lua.create_string(bytes)?).into_lua_multi(lua),
        Ok(FormItem::EndOfPart) => "end of part".into_lua_multi(lua),
        Ok(FormItem::End) => "end".into_lua_multi(lua),
        Err(reason) => ("fault", reason).into_lua_multi(lua),
    });
    calls.set("next_form_item", next_item?)?;
    binder.add("begin_saving", |_, path: PathBuf| Saving { path, file: Arc::default() })?;
    // Without a piece it finishes the file. The answer is true, or nil and a reason.
    binder.add("save_piece", |host, (saving, piece): (UserDataRef<Saving>, Option<BString>)| {
        host.start(saving.write(piece.map(Vec::from)))
    })?;
    binder.add("end_saving", |_, mut saving: UserDataRefMut<Saving>| saving.discard())
}

impl Saving {
    fn write(&self, piece: Option<Vec<u8>>) -> Work {
        let (path, file) = (self.path.clone(), self.file.clone());
        let work = move || {
            let mut place = file.lock().unwrap_or_else(PoisonError::into_inner);
            let written = write(&mut place, &path, piece.as_deref());
            written
                .map(|()| Value::Bool(true))
                .map_err(|error| format!("cannot write {}: {error}", path.display()))
        };
        Box::pin(async {
            let _turn = WRITERS.acquire().await;
            tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())?
        })
    }

    /// Deleting a large file takes a while too.
    fn discard(&mut self) {
        let file = std::mem::take(&mut self.file);
        side::handle().spawn_blocking(move || drop(file));
    }
}

fn write(place: &mut Option<NamedTempFile>, path: &Path, piece: Option<&[u8]>) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut file = match place.take() {
        Some(file) => file,
        None => {
            fs::create_dir_all(folder)?;
            // The dot keeps it from being served.
            tempfile::Builder::new()
                .prefix(".upload-")
                .permissions(Permissions::from_mode(0o666))
                .tempfile_in(folder)?
        }
    };
    if let Some(piece) = piece {
        file.as_file_mut().write_all(piece)?;
        *place = Some(file);
        return Ok(());
    }
    file.as_file().sync_all()?;
    file.persist(path)?;
    fs::File::open(folder)?.sync_all()
}
