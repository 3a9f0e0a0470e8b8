//! Export from a broker. A small room comes in one reply. A large one comes in pages, while its commits set aside what
//! they overwrite.

use std::thread;

use lapps_redis::{Frame, Target};
use rusqlite::Connection;

use super::file::{Head, Writer};
use super::outcome::Error;
use super::servers::{BATCH_ROOMS, Call, RETRY_INTERVAL, Servers, failure, split, unexpected};
use crate::key::{BUCKETS, RoomKey};
use crate::store::broker::key_name;

/// For a room that is destroyed or replaced each time while its pages are read.
const TRIES_MAX: usize = 10;

struct Export<'a> {
    servers: Servers,
    application: &'a str,
    /// Tells this export from another.
    token: String,
}

pub fn export(target: &Target, application: &str, writer: &mut Writer) -> Result<(), Error> {
    let servers = Servers::open(target, format!("#!lua flags=allow-oom\n{}", include_str!("export.lua")))?;
    let mut export = Export { servers, application, token: format!("{:x}", fastrand::u64(..)) };
    // SCAN gives keys in no order, and some twice. A database without a name sorts them in a temporary file.
    let list = Connection::open("")?;
    list.execute_batch(
        "PRAGMA journal_mode = OFF; CREATE TABLE rooms (key TEXT PRIMARY KEY) WITHOUT ROWID; BEGIN",
    )?;
    while !export.list_rooms(&list)? {}
    let mut select = list.prepare("SELECT key FROM rooms ORDER BY key")?;
    let mut keys = select.query_map([], |row| Ok(RoomKey::new(&row.get::<_, String>(0)?)))?;
    loop {
        let batch = keys.by_ref().take(BATCH_ROOMS).collect::<Result<Vec<_>, _>>()?;
        export.copy_batch(&batch, writer)?;
        if batch.len() < BATCH_ROOMS {
            return Ok(());
        }
    }
}

impl Export<'_> {
    /// Returns false if a slot has moved meanwhile, which may have hidden rooms.
    fn list_rooms(&mut self, list: &Connection) -> Result<bool, Error> {
        let (layout, prefix) =
            (self.servers.layout().clone(), format!("lapps:rooms:record:{{{}/", self.application));
        let pattern = Vec::from_iter(prefix.bytes().flat_map(|byte| [b'\\', byte]).chain([b'*']));
        let mut insert = list.prepare("INSERT OR IGNORE INTO rooms VALUES (?)")?;
        for primary in layout.primaries() {
            let mut cursor = b"0".to_vec();
            loop {
                let reply =
                    self.servers.ask(primary, &[b"SCAN", &cursor, b"MATCH", &pattern, b"COUNT", b"1000"])?;
                let [Frame::String(next), names] = reply.items() else { return Err(unexpected()) };
                for name in names.items().iter().filter_map(Frame::text) {
                    let (_, key) = name
                        .strip_prefix(&prefix)
                        .and_then(|it| it.split_once('}'))
                        .ok_or_else(unexpected)?;
                    insert.execute([key])?;
                }
                cursor.clone_from(next);
                if cursor == b"0" {
                    break;
                }
            }
        }
        // A call for a key that does not exist is answered only once its slot is at rest.
        let absent = (0..BUCKETS).map(|bucket| key_name(self.application, "record", bucket, ""));
        let probes = Vec::from_iter(absent.map(|name| Call::plain(&[b"EXISTS", name.as_bytes()])));
        for reply in self.servers.call_all(&probes)? {
            reply.into_result().map_err(failure)?;
        }
        self.servers.refresh_layout()?;
        Ok(*self.servers.layout() == layout)
    }

    fn copy_batch(&mut self, keys: &[RoomKey], writer: &mut Writer) -> Result<(), Error> {
        let calls = Vec::from_iter(keys.iter().map(|key| self.call("whole", key, b"")));
        for (key, reply) in keys.iter().zip(self.servers.call_all(&calls)?) {
            if split(&reply)?.0 == "large" {
                self.copy_large(key, writer)?;
            } else {
                write_room(key, &reply, writer)?;
            }
        }
        Ok(())
    }

    fn copy_large(&mut self, key: &RoomKey, writer: &mut Writer) -> Result<(), Error> {
        for _ in 0..TRIES_MAX {
            let mark = writer.mark();
            if !write_room(key, &self.begin(key)?, writer)? || self.copy_pages(key, writer)? {
                return Ok(());
            }
            writer.rewind(mark)?;
        }
        Err(failure(format!("{key} was deleted or replaced {TRIES_MAX} times while it was read")))
    }

    /// Waits for another export of the room, which ends or expires.
    fn begin(&mut self, key: &RoomKey) -> Result<Frame, Error> {
        loop {
            let reply = self.servers.call(self.call("begin", key, b""))?;
            if split(&reply)?.0 != "busy" {
                return Ok(reply);
            }
            thread::sleep(RETRY_INTERVAL);
        }
    }

    /// Returns false if the room is no longer the one that was begun.
    fn copy_pages(&mut self, key: &RoomKey, writer: &mut Writer) -> Result<bool, Error> {
        let mut after = Vec::new();
        loop {
            let reply = self.servers.call(self.call("page", key, &after))?;
            match split(&reply)? {
                ("page", [Frame::String(last), entries @ ..]) => {
                    write_entries(entries, writer)?;
                    after.clone_from(last);
                }
                (word, _) => return Ok(word == "done"),
            }
        }
    }

    fn call(&self, operation: &str, key: &RoomKey, after: &[u8]) -> Call {
        let name = |kind, room| key_name(self.application, kind, key.bucket(), room);
        let mut keys = vec![name("due", "")];
        keys.extend(["record", "values", "names", "kept", "queue"].map(|kind| name(kind, key.as_str())));
        let arguments = [operation.as_bytes(), key.as_str().as_bytes(), self.token.as_bytes(), after];
        self.servers.script_call(&keys, &arguments)
    }
}

/// Returns false for a room that is gone, or is not durable.
fn write_room(key: &RoomKey, reply: &Frame, writer: &mut Writer) -> Result<bool, Error> {
    match split(reply)? {
        ("none", []) => Ok(false),
        ("format", [format]) => Err(Error::Version(key.clone(), format.text().unwrap_or_default().into())),
        ("room", [epoch, due, Frame::String(state), Frame::String(alarms), entries @ ..]) => {
            writer.room(&Head {
                key: key.clone(),
                epoch: epoch.number().ok_or_else(unexpected)?,
                due_ms: due.text().and_then(|score| score.parse::<f64>().ok()).map(|score| score as i64),
                state: state.clone(),
                alarms: alarms.clone(),
            })?;
            write_entries(entries, writer).map(|()| true)
        }
        _ => Err(unexpected()),
    }
}

fn write_entries(entries: &[Frame], writer: &mut Writer) -> Result<(), Error> {
    for pair in entries.chunks(2) {
        let [Frame::String(key), Frame::String(value)] = pair else { return Err(unexpected()) };
        writer.entry(key, value)?;
    }
    Ok(())
}
