//! Export from a data folder and import into one, each in one transaction.

use std::fs::File;
use std::path::Path;

use rusqlite::{Connection, OptionalExtension, params};

use super::file::{Head, Reader, Writer};
use super::outcome::{Error, Existing, Tally};
use crate::key::RoomKey;
use crate::store::sqlite::Database;
use crate::store::threads::{DATABASE_FILE, lock};

/// It takes no lock: the write-ahead log keeps what it sees unchanged while a server commits.
pub fn export(folder: &Path, writer: &mut Writer) -> Result<(), Error> {
    let file = folder.join(DATABASE_FILE);
    if file.try_exists().is_ok_and(|exists| !exists) {
        return Err(Error::NoDatabase);
    }
    let mut connection = Database::open_reader(&file)?.into_connection();
    let snapshot = connection.transaction()?;
    let mut rooms =
        snapshot.prepare("SELECT key, epoch, due, state, alarms FROM rooms WHERE durable ORDER BY key")?;
    let mut entries = snapshot.prepare("SELECT key, value FROM entries WHERE room = ? ORDER BY key")?;
    let mut rooms = rooms.query([])?;
    while let Some(row) = rooms.next()? {
        let (key, epoch, due_ms, state, alarms): (String, _, _, _, _) = row.try_into()?;
        writer.room(&Head { key: RoomKey::new(&key), epoch, due_ms, state, alarms })?;
        let mut entries = entries.query([&key])?;
        while let Some(row) = entries.next()? {
            let (key, value): (Vec<u8>, Vec<u8>) = row.try_into()?;
            writer.entry(&key, &value)?;
        }
    }
    Ok(())
}

pub fn import(file: &File, folder: &Path, existing: Existing) -> Result<Tally, Error> {
    let _lock = lock(folder)?;
    let mut connection = Database::open(&folder.join(DATABASE_FILE))?.into_connection();
    let transaction = connection.transaction()?;
    let (mut reader, mut tally) = (Reader::new(file)?, Tally::default());
    while let Some(mut head) = reader.next_room()? {
        let mut select = transaction.prepare_cached("SELECT epoch FROM rooms WHERE key = ?")?;
        match (select.query_row([head.key.as_str()], |row| row.get::<_, i64>(0)).optional()?, existing) {
            (Some(_), Existing::Refuse) => return Err(Error::Exists(head.key)),
            (Some(_), Existing::Skip) => tally.skipped += 1,
            (epoch, _) => {
                head.epoch = head.epoch.max(epoch.unwrap_or(0));
                tally.entries += put(&transaction, &head, &mut reader)?;
                tally.rooms += 1;
            }
        }
    }
    transaction.commit()?;
    Ok(tally)
}

/// Gives the number of entries.
fn put(connection: &Connection, head: &Head, reader: &mut Reader) -> Result<u64, Error> {
    let (room, mut count, mut bytes) = (head.key.as_str(), 0, 0);
    connection.prepare_cached("DELETE FROM entries WHERE room = ?")?.execute([room])?;
    let mut insert = connection.prepare_cached("INSERT INTO entries VALUES (?, ?, ?)")?;
    while let Some(entry) = reader.next_entry()? {
        insert.execute(params![room, entry.key, entry.value])?;
        (count, bytes) = (count + 1, bytes + entry.key.len() + entry.value.len());
    }
    connection
        .prepare_cached("INSERT OR REPLACE INTO rooms VALUES (?, ?, 0, NULL, NULL, 0, 1, ?, ?, ?, x'', ?)")?
        .execute(params![room, head.epoch, head.wake_ms(), bytes as i64, head.alarms, head.state])?;
    Ok(count)
}
