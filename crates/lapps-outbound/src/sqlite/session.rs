//! A connection, on its own thread. Everything here blocks.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use lapps_doc::{Text, Value};
use rusqlite::limits::Limit;
use rusqlite::{Connection, ErrorCode};

use super::types::{self, Kind};
use crate::sql::Statement;
use crate::sql::error::{CANCELED, CANNOT_CONNECT, Error, INVALID_TRANSACTION_STATE, SYNTAX};
use crate::sql::limits::{GROWTH_MAX, RESULT_BYTES_MAX};
use crate::sql::text::{self, Dialect::Sqlite};
use crate::values;

/// SQLite asks whether to go on after this many of its instructions.
const STEPS_BETWEEN_CHECKS: i32 = 1000;
const BUSY_PAUSE: Duration = Duration::from_millis(2);

const CACHED_STATEMENTS: usize = 256;
const CACHED_SQL_BYTES_MAX: usize = 16 << 10;

/// With FULL, a commit is on the disk before it is answered.
const SETTINGS: &str =
    "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 67108864";

/// These fail or do nothing inside a transaction.
const UNWRAPPED: [&str; 8] = ["attach", "begin", "commit", "detach", "end", "pragma", "rollback", "vacuum"];

#[derive(Clone, Copy)]
pub struct Limits {
    pub timeout: Duration,
    pub rows_max: usize,
    pub result_bytes_max: usize,
}

/// The terms of one call.
pub struct Order {
    pub path: Option<Arc<Path>>,
    pub only_reads: bool,
    pub limits: Limits,
    pub deadline: Instant,
    pub is_cancelled: AtomicBool,
}

#[derive(Default)]
pub struct Session(Option<Connection>);

impl Order {
    fn is_over(&self) -> bool {
        self.is_cancelled.load(Relaxed) || Instant::now() >= self.deadline
    }

    /// For another process's lock. Returns whether to try again.
    fn pause(&self) -> bool {
        thread::sleep(BUSY_PAUSE);
        !self.is_over()
    }
}

impl Session {
    /// Outside a transaction. Several statements take effect together or not at all, as in PostgreSQL.
    pub fn run_alone(&mut self, statement: &Statement, order: &Arc<Order>) -> Result<Value, Error> {
        let parts = parts_of(statement)?;
        let wraps = parts.len() > 1 && !parts.iter().any(|it| text::starts_with(it, Sqlite, &UNWRAPPED));
        let result = self.under(order, |connection| {
            if wraps {
                connection.execute_batch("BEGIN IMMEDIATE")?;
            }
            let answer = run_parts(connection, &parts, statement, order)?;
            if wraps {
                connection.execute_batch("COMMIT")?;
            } else if !connection.is_autocommit() {
                let message = "BEGIN is undone at once, as statements share a connection; use db:transaction";
                return Err(Error::new(INVALID_TRANSACTION_STATE, message));
            }
            Ok(answer)
        });
        self.roll_back();
        result
    }

    pub fn run(&mut self, statement: &Statement, order: &Arc<Order>) -> Result<Value, Error> {
        self.under(order, |connection| run_parts(connection, &parts_of(statement)?, statement, order))
    }

    pub fn is_in_transaction(&self) -> bool {
        self.0.as_ref().is_some_and(|it| !it.is_autocommit())
    }

    pub fn roll_back(&mut self) {
        if self.is_in_transaction() {
            self.restore("ROLLBACK");
        }
    }

    /// If the SQL fails the connection closes, and the next starts afresh.
    pub fn restore(&mut self, sql: &str) {
        self.0.take_if(|connection| connection.execute_batch(sql).is_err());
    }

    fn under<T>(
        &mut self,
        order: &Arc<Order>,
        work: impl FnOnce(&Connection) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let late = || Error::new(CANCELED, values::late(order.limits.timeout));
        if order.is_over() {
            return Err(late());
        }
        let connection = match &mut self.0 {
            Some(connection) => connection,
            none => none.insert(open(order)?),
        };
        let (for_steps, for_locks) = (order.clone(), order.clone());
        connection.busy_handler(Some(move |_| for_locks.pause()))?;
        // Or one expression could make a value of a gigabyte.
        let bytes_max = order.limits.result_bytes_max.max(RESULT_BYTES_MAX);
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, bytes_max.try_into().unwrap_or(i32::MAX))?;
        connection.progress_handler(STEPS_BETWEEN_CHECKS, Some(move || for_steps.is_over()))?;
        let result = work(connection);
        // Nothing may interrupt a rollback.
        connection.progress_handler(0, None::<fn() -> bool>)?;
        result.map_err(|error| if error.sqlstate == CANCELED { late() } else { error })
    }
}

fn open(order: &Order) -> Result<Connection, Error> {
    let Some(path) = &order.path else {
        return Ok(configure(Connection::open_in_memory()?, order)?);
    };
    loop {
        // SQLite does not wait for the lock that a change to WAL takes.
        let error = match Connection::open(path).and_then(|it| configure(it, order)) {
            Ok(connection) => return Ok(connection),
            Err(error) => error,
        };
        let reason = match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy) if order.pause() => continue,
            Some(ErrorCode::DatabaseBusy) => return Err(error.into()),
            _ if path.is_dir() => "it is a folder".into(),
            _ if path.parent().is_some_and(|it| !it.is_dir()) => "its folder does not exist".into(),
            Some(ErrorCode::CannotOpen) => "check that this user may write to it and to its folder".into(),
            _ => error.to_string(),
        };
        return Err(Error::new(CANNOT_CONNECT, format!("cannot open {}: {reason}", path.display())));
    }
}

fn configure(connection: Connection, order: &Order) -> rusqlite::Result<Connection> {
    connection.busy_timeout(Duration::ZERO)?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    match connection.pragma_update(None, "journal_mode", "WAL") {
        // Such a file can still be read.
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::ReadOnly) => {}
        outcome => outcome?,
    }
    connection.execute_batch(SETTINGS)?;
    connection.pragma_update(None, "query_only", order.only_reads)?;
    Ok(connection)
}

fn parts_of(statement: &Statement) -> Result<Vec<&str>, Error> {
    let parts = Vec::from_iter(text::statements(&statement.sql, Sqlite).map(|(_, sql)| sql));
    if parts.len() != 1 && !statement.parameters.is_empty() {
        return Err(Error::new(SYNTAX, "SQL with parameters must be one statement"));
    }
    Ok(parts)
}

/// The last gives the result.
fn run_parts(
    connection: &Connection,
    parts: &[&str],
    statement: &Statement,
    order: &Order,
) -> Result<Value, Error> {
    let (mut rows, mut count) = (Vec::new(), None);
    for (index, sql) in parts.iter().enumerate() {
        if order.is_over() {
            return Err(Error::new(CANCELED, ""));
        }
        let kept = (statement.wants_rows && index + 1 == parts.len()).then_some(&mut rows);
        let (parameters, limits) = (&statement.parameters, &order.limits);
        count = if sql.len() <= CACHED_SQL_BYTES_MAX {
            step(&mut *connection.prepare_cached(sql)?, parameters, kept, limits)?
        } else {
            step(&mut connection.prepare(sql)?, parameters, kept, limits)?
        };
        let may_change = text::starts_with(sql, Sqlite, &["insert", "update", "delete", "replace", "with"]);
        if count.is_none() {
            // After any other statement, it is still that of the last of these.
            count = Some(if may_change { connection.changes() } else { 0 });
        }
    }
    Ok(if statement.wants_rows { Value::array(rows)? } else { Value::Unsigned(count.unwrap_or(0)) })
}

/// Gives the number of rows, if the statement only reads.
fn step(
    prepared: &mut rusqlite::Statement,
    parameters: &[Value],
    mut kept: Option<&mut Vec<Value>>,
    limits: &Limits,
) -> Result<Option<u64>, Error> {
    types::bind(prepared, parameters)?;
    let only_reads = prepared.readonly();
    let (mut rows, mut columns, mut count, mut bytes, mut weight) =
        (prepared.raw_query(), Vec::new(), 0, 0, 0);
    while let Some(row) = rows.next()? {
        count += 1;
        let Some(kept) = &mut kept else { continue };
        // Only now, as the first step compiles it again if the schema has changed.
        if kept.is_empty() {
            columns = columns_of(row.as_ref())?;
        }
        if kept.len() == limits.rows_max {
            return Err(Error::too_many_rows(limits.rows_max));
        }
        let mut members = Vec::with_capacity(columns.len());
        for (index, (name, kind)) in columns.iter().enumerate() {
            let cell = row.get_ref(index)?;
            bytes += cell.as_bytes().map_or(size_of::<i64>(), <[u8]>::len);
            if bytes > limits.result_bytes_max {
                return Err(Error::too_large(limits.result_bytes_max));
            }
            members.push((name.clone(), types::decode(cell, *kind)));
        }
        let row = Value::object(members)?;
        weight += row.weight();
        if weight / GROWTH_MAX > limits.result_bytes_max {
            return Err(Error::too_large(limits.result_bytes_max));
        }
        kept.push(row);
    }
    Ok(only_reads.then_some(count))
}

fn columns_of(prepared: &rusqlite::Statement) -> Result<Vec<(Text, Kind)>, Error> {
    let columns =
        prepared.columns().map(|it| (Text::from(it.name()), Kind::named(it.decl_type().unwrap_or(""))));
    let (columns, mut names) = (Vec::from_iter(columns), BTreeSet::new());
    match columns.iter().find(|(name, _)| !names.insert(name.clone())) {
        Some((name, _)) => Err(Error::duplicate_column(name)),
        None => Ok(columns),
    }
}
