//! The operations on one SQLite database. Its format is version 1.

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Row, params};

use super::operation::*;
use crate::job::{Image, Page};
use crate::key::{BUCKETS, RoomKey};
use crate::view::Holder;

const VERSION: i64 = 1;

const SCHEMA: &str = "
    CREATE TABLE rooms (
        key TEXT PRIMARY KEY, epoch INTEGER NOT NULL, serial INTEGER NOT NULL, node INTEGER, lease INTEGER,
        token INTEGER NOT NULL, durable INTEGER NOT NULL, due INTEGER, entry_bytes INTEGER NOT NULL,
        alarms BLOB NOT NULL, members BLOB NOT NULL, state BLOB NOT NULL
    );
    CREATE INDEX rooms_by_due ON rooms (due) WHERE due IS NOT NULL;
    CREATE INDEX rooms_not_durable ON rooms (key) WHERE NOT durable;
    CREATE TABLE entries (room TEXT NOT NULL, key BLOB NOT NULL, value BLOB NOT NULL, PRIMARY KEY (room, key));
    PRAGMA user_version = 1;";

/// Of 4 KiB. A database in memory has 4 GiB at most.
const MEMORY_PAGES_MAX: i64 = 1 << 20;

/// For an export or an import that has the file at this moment.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Database {
    connection: Connection,
    /// The last that each bucket has given out, so that a room which is deleted and made again gets a higher one.
    epochs: [u64; BUCKETS as usize],
    /// Whether each transaction waits for the disk.
    syncs: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("it has the format {0}, which a later release of lapps has written")]
    Version(i64),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
}

impl Database {
    pub fn in_memory() -> Result<Self, OpenError> {
        let connection = Connection::open_in_memory()?;
        connection.pragma_update(None, "max_page_count", MEMORY_PAGES_MAX)?;
        Self::with_schema(connection)
    }

    /// Rooms that are not durable were those of an earlier process, and are deleted.
    pub fn open(file: &Path) -> Result<Self, OpenError> {
        let connection = Connection::open(file)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY;
             PRAGMA journal_size_limit = 67108864",
        )?;
        let database = Self::with_schema(connection)?;
        database.connection.execute_batch(
            "DELETE FROM entries WHERE room IN (SELECT key FROM rooms WHERE NOT durable);
             DELETE FROM rooms WHERE NOT durable",
        )?;
        Ok(database)
    }

    /// Beside one from [`Self::open`], so that a read does not wait for a sync.
    pub fn open_reader(file: &Path) -> Result<Self, OpenError> {
        let connection = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        Self::with_schema(connection)
    }

    pub fn into_connection(self) -> Connection {
        self.connection
    }

    fn with_schema(connection: Connection) -> Result<Self, OpenError> {
        connection.set_prepared_statement_cache_capacity(32);
        match connection.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 => connection.execute_batch(&format!("BEGIN; {SCHEMA} COMMIT"))?,
            VERSION => {}
            other => return Err(OpenError::Version(other)),
        }
        Ok(Self { connection, epochs: [0; BUCKETS as usize], syncs: true })
    }

    /// Takes over the rooms of a database in memory. Where both have a room, this one's stays.
    pub fn adopt(&mut self, other: &Self) -> rusqlite::Result<()> {
        self.epochs = other.epochs;
        let transaction = self.connection.transaction()?;
        let copy = |select: &str, insert: &str, key: Option<&str>| {
            let mut select = other.connection.prepare_cached(select)?;
            let (count, mut copied) = (select.column_count(), Vec::new());
            let mut rows = select.query(rusqlite::params_from_iter(key))?;
            while let Some(row) = rows.next()? {
                let values = (0..count).map(|place| row.get::<_, rusqlite::types::Value>(place));
                let values = values.collect::<Result<Vec<_>, _>>()?;
                if transaction.prepare_cached(insert)?.execute(rusqlite::params_from_iter(values))? > 0 {
                    copied.extend(key.is_none().then_some(row.get::<_, String>(0)?));
                }
            }
            Ok::<_, rusqlite::Error>(copied)
        };
        let insert = "INSERT OR IGNORE INTO rooms VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        for key in copy("SELECT * FROM rooms", insert, None)? {
            copy("SELECT * FROM entries WHERE room = ?", "INSERT INTO entries VALUES (?, ?, ?)", Some(&key))?;
        }
        transaction.commit()
    }

    /// All in one transaction, with one sync at most.
    pub fn run(&mut self, operations: &[&Operation]) -> Vec<Result<Response, StoreError>> {
        match self.run_together(operations) {
            Ok(responses) => responses.into_iter().map(Ok).collect(),
            Err(error) => {
                if !self.connection.is_autocommit() {
                    let _ = self.connection.execute_batch("ROLLBACK");
                }
                let is_full = error.sqlite_error_code() == Some(ErrorCode::DiskFull);
                // One large write must not fail the small ones beside it.
                if is_full && operations.len() > 1 {
                    let (first, second) = operations.split_at(operations.len() / 2);
                    return [first, second].into_iter().flat_map(|half| self.run(half)).collect();
                }
                let error = StoreError { reason: error.to_string(), may_have_written: !is_full };
                operations.iter().map(|_| Err(error.clone())).collect()
            }
        }
    }

    fn run_together(&mut self, operations: &[&Operation]) -> rusqlite::Result<Vec<Response>> {
        let syncs = operations.iter().any(|it| matches!(it, Operation::Commit(commit) if commit.is_durable));
        if syncs != self.syncs {
            self.connection.pragma_update(None, "synchronous", if syncs { "FULL" } else { "NORMAL" })?;
            self.syncs = syncs;
        }
        self.execute("BEGIN", [])?;
        let responses = operations.iter().map(|operation| match operation {
            Operation::Claim(claim) => self.claim(claim),
            Operation::Commit(commit) => self.commit(commit),
            Operation::Read(read) => self.read(read),
            Operation::Due(_, by_ms) => self.list_due(*by_ms),
        });
        let responses = responses.collect::<Result<_, _>>()?;
        self.execute("COMMIT", [])?;
        Ok(responses)
    }

    fn claim(&mut self, claim: &Claim) -> rusqlite::Result<Response> {
        let key = claim.key.as_str();
        let found = self.row(
            "SELECT epoch, durable, entry_bytes, state, alarms, members, node, lease, token FROM rooms WHERE key = ?",
            [key],
            |row| {
                let image = Image { state: blob(row, 3)?, alarms: blob(row, 4)?, members: blob(row, 5)? };
                let record =
                    Record { epoch: whole(row, 0)?, is_durable: row.get(1)?, entry_bytes: whole(row, 2)?, image };
                let holder = whole(row, 6).and_then(|node| Ok(Holder { node, lease: whole(row, 7)? }));
                Ok((record, holder.ok(), whole(row, 8)?))
            },
        )?;
        let empty = |epoch| Record { epoch, is_durable: false, image: Image::default(), entry_bytes: 0 };
        let mut record = match found {
            None => empty(0),
            Some((record, Some(holder), token)) if token == claim.token && holder == claim.holder => {
                return Ok(Response::Claimed(record));
            }
            Some((_, Some(holder), _))
                if holder.node != claim.holder.node && Some(holder) != claim.replaces =>
            {
                return Ok(Response::Held(holder));
            }
            Some((record, None, _)) => record,
            Some((record, ..)) if record.is_durable => {
                Record { image: Image { members: Bytes::new(), ..record.image }, ..record }
            }
            Some((record, ..)) => {
                self.execute("DELETE FROM entries WHERE room = ?", [key])?;
                empty(record.epoch)
            }
        };
        let last = &mut self.epochs[usize::from(claim.key.bucket())];
        *last = claim.now_ms.max(record.epoch.max(*last) + 1);
        (record.epoch, record.is_durable) = (*last, record.is_durable || claim.is_durable);
        let Image { state, alarms, members } = &record.image;
        self.execute(
            "INSERT INTO rooms VALUES (?1, ?2, 0, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)
             ON CONFLICT DO UPDATE SET epoch = ?2, serial = 0, node = ?3, lease = ?4, token = ?5, durable = ?6,
                 due = coalesce(?7, due), entry_bytes = ?8, alarms = ?9, members = ?10, state = ?11",
            params![
                key,
                record.epoch as i64,
                claim.holder.node as i64,
                claim.holder.lease as i64,
                claim.token as i64,
                record.is_durable,
                (!record.is_durable).then_some((claim.now_ms + CHECK_MS) as i64),
                record.entry_bytes as i64,
                &alarms[..],
                &members[..],
                &state[..],
            ],
        )?;
        Ok(Response::Claimed(record))
    }

    fn commit(&self, commit: &Commit) -> rusqlite::Result<Response> {
        let (key, changes) = (commit.key.as_str(), &commit.changes);
        let found = self.row(
            "SELECT rowid, serial, entry_bytes FROM rooms WHERE key = ? AND epoch = ?",
            params![key, commit.epoch as i64],
            |row| Ok((row.get::<_, i64>(0)?, whole(row, 1)?, row.get::<_, i64>(2)?)),
        )?;
        let (row, mut bytes) = match found {
            Some((_, serial, bytes)) if serial == commit.serial => {
                return Ok(Response::Committed(bytes as u64));
            }
            Some((row, serial, bytes)) if serial + 1 == commit.serial => (row, bytes),
            _ => return Ok(Response::Deposed),
        };
        if changes.clears {
            self.execute("DELETE FROM entries WHERE room = ?", [key])?;
            bytes = 0;
        }
        for (name, value) in &changes.entries {
            let delete =
                "DELETE FROM entries WHERE room = ? AND key = ? RETURNING length(key) + length(value)";
            bytes -= self.row(delete, params![key, &name[..]], |row| row.get(0))?.unwrap_or(0i64);
            if let Some(value) = value {
                self.execute("INSERT INTO entries VALUES (?, ?, ?)", params![key, &name[..], &value[..]])?;
                bytes += (name.len() + value.len()) as i64;
            }
        }
        let holder = Some(commit.holder).filter(|_| changes.release.is_none());
        self.execute(
            "UPDATE rooms SET serial = ?2, node = ?3, lease = ?4, entry_bytes = ?5, state = coalesce(?6, state),
                 alarms = coalesce(?7, alarms), members = coalesce(?8, x'') WHERE rowid = ?1",
            params![
                row,
                commit.serial as i64,
                holder.map(|it| it.node as i64),
                holder.map(|it| it.lease as i64),
                bytes,
                changes.state.as_deref(),
                changes.alarms.as_deref(),
                changes.release.as_deref(),
            ],
        )?;
        // Apart, as these two have indexes, and most commits leave them alone.
        if let Some(due) = changes.due_ms {
            let update = "UPDATE rooms SET due = ?2, durable = durable OR ?3 WHERE rowid = ?1";
            self.execute(update, params![row, due.map(|it| it as i64), commit.is_durable])?;
        }
        if holder.is_none() && bytes == 0 {
            let delete =
                "DELETE FROM rooms WHERE rowid = ? AND length(state) + length(alarms) + length(members) = 0";
            self.execute(delete, [row])?;
        }
        Ok(Response::Committed(bytes as u64))
    }

    fn read(&self, Read { key, epoch, range, .. }: &Read) -> rusqlite::Result<Response> {
        let owned = "SELECT 1 FROM rooms WHERE key = ? AND epoch = ?";
        if self.row(owned, params![key.as_str(), *epoch as i64], |_| Ok(()))?.is_none() {
            return Ok(Response::Deposed);
        }
        let mut select = self.connection.prepare_cached(match range.is_reversed {
            false => "SELECT key, value FROM entries WHERE room = ? AND key >= ? AND key < ? ORDER BY key",
            true => {
                "SELECT key, value FROM entries WHERE room = ? AND key >= ? AND key < ? ORDER BY key DESC"
            }
        })?;
        let mut rows = select.query(params![key.as_str(), &range.start[..], &range.end[..]])?;
        let (mut page, mut bytes) = (Page::default(), 0);
        while let Some(row) = rows.next()? {
            let (name, value) = (blob(row, 0)?, blob(row, 1)?);
            bytes += name.len() + value.len();
            page.entries.push((name.clone(), value));
            if page.entries.len() >= range.count || bytes >= PAGE_BYTES_MAX {
                page.last = Some(name);
                break;
            }
        }
        Ok(Response::Page(page))
    }

    fn list_due(&self, by_ms: u64) -> rusqlite::Result<Response> {
        // Most calls find nothing, and must not write.
        let is_any = self.row("SELECT 1 FROM rooms WHERE due <= ? LIMIT 1", [by_ms as i64], |_| Ok(()))?;
        let Some(()) = is_any else { return Ok(Response::Due(Vec::new())) };
        let mut update = self.connection.prepare_cached(
            "UPDATE rooms SET due = ?1 + iif(durable OR node IS NULL, ?2, ?3)
             WHERE rowid IN (SELECT rowid FROM rooms WHERE due <= ?1 ORDER BY due LIMIT ?4) RETURNING key",
        )?;
        let numbers = [by_ms, POSTPONE_MS, CHECK_MS, DUE_COUNT_MAX as u64].map(|it| it as i64);
        let keys = update.query_map(numbers, |row| Ok(RoomKey::new(&row.get::<_, String>(0)?)))?;
        keys.collect::<Result<_, _>>().map(Response::Due)
    }

    fn execute(&self, statement: &str, values: impl rusqlite::Params) -> rusqlite::Result<usize> {
        self.connection.prepare_cached(statement)?.execute(values)
    }

    fn row<T>(
        &self,
        statement: &str,
        values: impl rusqlite::Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Option<T>> {
        self.connection.prepare_cached(statement)?.query_row(values, read).optional()
    }
}

fn whole(row: &Row, place: usize) -> rusqlite::Result<u64> {
    row.get::<_, i64>(place).map(|number| number as u64)
}

fn blob(row: &Row, place: usize) -> rusqlite::Result<Bytes> {
    row.get::<_, Vec<u8>>(place).map(Bytes::from)
}
