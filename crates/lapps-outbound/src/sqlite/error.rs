//! Gives each failure of SQLite the SQLSTATE that PostgreSQL has for the like.

use rusqlite::{ErrorCode, ffi};

use crate::sql::error::{
    CANCELED, CANNOT_CONNECT, Error, FOREIGN_KEY, INTERNAL, LIMIT_EXCEEDED, LOCKED, NO_SUCH_TABLE,
    OUT_OF_RANGE, READ_ONLY_TRANSACTION, SYNTAX,
};

const UNIQUE: &str = "23505";
const NOT_NULL: &str = "23502";
const CHECK: &str = "23514";
const WRONG_TYPE: &str = "22P02";

/// SQLite has one code for all of these.
const BY_WORDS: [(&str, &str); 10] = [
    ("no such table", NO_SUCH_TABLE),
    ("no such column", "42703"),
    ("has no column named", "42703"),
    ("no such function", "42883"),
    ("syntax error", SYNTAX),
    ("incomplete input", SYNTAX),
    ("unrecognized token", SYNTAX),
    ("already exists", "42P07"),
    ("integer overflow", OUT_OF_RANGE),
    ("malformed JSON", WRONG_TYPE),
];

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let (code, mut message, position) = match error {
            rusqlite::Error::SqliteFailure(code, message) => {
                (code, message.unwrap_or_else(|| code.to_string()), None)
            }
            rusqlite::Error::SqlInputError { error, msg, sql, offset } => {
                (error, msg, sql.get(..offset as usize).map(|it| it.chars().count() as u32))
            }
            rusqlite::Error::MultipleStatement => {
                return Self::new(SYNTAX, "a statement does not end where it should");
            }
            other => return Self::new(INTERNAL, other.to_string()),
        };
        let sqlstate = sqlstate(code, &message);
        if code.code == ErrorCode::DatabaseBusy {
            message = "another process has kept the database locked for longer than `timeout`".into();
        }
        let subject = message.split_once("constraint failed: ").map(|(_, it)| it);
        let more = match (sqlstate, subject, subject.and_then(|it| it.split_once('.'))) {
            (CHECK, Some(name), _) => vec![("constraint", name.into())],
            (UNIQUE | NOT_NULL, _, Some((table, rest))) if rest.contains(", ") => {
                vec![("table", table.into())]
            }
            (UNIQUE | NOT_NULL, _, Some((table, column))) => {
                vec![("table", table.into()), ("column", column.into())]
            }
            _ => Vec::new(),
        };
        Self { more, position, ..Self::new(sqlstate, message) }
    }
}

fn sqlstate(error: ffi::Error, message: &str) -> &'static str {
    match error.code {
        ErrorCode::ConstraintViolation => match error.extended_code.get() {
            ffi::SQLITE_CONSTRAINT_UNIQUE
            | ffi::SQLITE_CONSTRAINT_PRIMARYKEY
            | ffi::SQLITE_CONSTRAINT_ROWID => UNIQUE,
            ffi::SQLITE_CONSTRAINT_NOTNULL => NOT_NULL,
            ffi::SQLITE_CONSTRAINT_CHECK => CHECK,
            ffi::SQLITE_CONSTRAINT_DATATYPE => WRONG_TYPE,
            // RESTRICT has the code of a trigger.
            _ if message.starts_with("FOREIGN KEY") => FOREIGN_KEY,
            ffi::SQLITE_CONSTRAINT_TRIGGER => "P0001",
            _ => "23000",
        },
        ErrorCode::TypeMismatch => WRONG_TYPE,
        ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked => LOCKED,
        ErrorCode::OperationInterrupted => CANCELED,
        ErrorCode::ReadOnly => READ_ONLY_TRANSACTION,
        ErrorCode::CannotOpen | ErrorCode::NotADatabase => CANNOT_CONNECT,
        ErrorCode::TooBig => LIMIT_EXCEEDED,
        ErrorCode::DiskFull => "53100",
        ErrorCode::OutOfMemory => "53200",
        ErrorCode::SystemIoFailure => "58030",
        ErrorCode::DatabaseCorrupt => "XX001",
        _ => BY_WORDS
            .iter()
            .find(|(words, _)| message.contains(words))
            .map_or("42000", |(_, sqlstate)| sqlstate),
    }
}
