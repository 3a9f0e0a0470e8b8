//! What is known of statements that have run before, which lets one run again in a single round trip.
//!
//! A schema may change at any time. So a statement goes a short way only if each of its values means the same for any
//! type that its parameter may have by now, or else is refused before anything has run.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use lapps_doc::Value;
use parking_lot::Mutex;
use postgres_protocol::Oid;

use super::sql;
use super::types::{Scalar, Type};
use crate::sql::Statement;

/// Past it, all are forgotten.
const BYTES_MAX: usize = 8 << 20;
const ENTRY_BYTES: usize = 256;

/// A named statement keeps its parameters' types, so the server is asked to infer them anew this often.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Calls share a connection only as many at a time as take this long together.
pub const BATCH_TIME_MAX: Duration = Duration::from_millis(25);
const BATCH_CALLS_MAX: usize = 64;

const INFERRED: Oid = 0;
const TEXT: Oid = 25;
const VARCHAR: Oid = 1043;
const UUID: Oid = 2950;

pub struct Known {
    /// No other in the process has it.
    pub number: u64,
    pub name: String,
    pub parameters: Vec<(Oid, Type)>,
    is_timeless: bool,
    is_plain_select: bool,
    /// How many calls may share a connection. It is 0 until one has been quick.
    batch_calls: AtomicUsize,
}

#[derive(Default)]
pub struct KnownStatements(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    /// Each with the time at which its types are next checked.
    by_sql: HashMap<Box<str>, (Arc<Known>, Instant)>,
    /// Of all that were ever added.
    bytes: usize,
}

/// How to send a statement without asking for its types first.
pub struct Shortcut {
    pub known: Arc<Known>,
    /// The types for an unnamed statement, if one will do.
    pub declared: Option<Vec<Oid>>,
    /// A named statement will do, whose plan the server keeps.
    pub may_be_named: bool,
}

impl KnownStatements {
    pub fn learn(&self, sql: &str, parameters: Vec<(Oid, Type)>) -> Arc<Known> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let mut entries = self.0.lock();
        if let Some((known, _)) = entries.by_sql.get(sql).filter(|(known, _)| known.parameters == parameters)
        {
            return known.clone();
        }
        entries.bytes += ENTRY_BYTES + sql.len() + size_of_val(&*parameters);
        let number = COUNT.fetch_add(1, Relaxed);
        let known = Arc::new(Known {
            number,
            name: format!("lapps{number}"),
            parameters,
            is_timeless: sql::is_timeless(sql),
            is_plain_select: sql::is_plain_select(sql),
            batch_calls: 0.into(),
        });
        entries.by_sql.insert(sql.into(), (known.clone(), Instant::now() + CHECK_INTERVAL));
        if entries.bytes > BYTES_MAX {
            *entries = Entries::default();
        }
        known
    }

    pub fn forget(&self, sql: &str) {
        self.0.lock().by_sql.remove(sql);
    }

    /// In a transaction a refusal would end it, so there is no second try.
    pub fn shortcut(&self, statement: &Statement, is_in_transaction: bool) -> Option<Shortcut> {
        let (now, mut entries) = (Instant::now(), self.0.lock());
        let (known, check_at) = entries.by_sql.get_mut(statement.sql.as_str())?;
        let (known, is_check_due) = (known.clone(), now >= *check_at);
        if is_check_due {
            *check_at = now + CHECK_INTERVAL;
        }
        drop(entries);
        let pairs = || statement.parameters.iter().zip(&known.parameters);
        let declared =
            pairs().map(|(value, &(oid, kind))| declared_for(value, oid, kind, is_in_transaction)).collect();
        let may_be_named = !is_in_transaction
            && !is_check_due
            && known.is_timeless
            && pairs().all(|(value, &(oid, kind))| is_exact(value, oid, kind));
        Some(Shortcut { declared, may_be_named, known })
    }
}

impl Known {
    pub fn batch_calls(&self) -> usize {
        self.batch_calls.load(Relaxed)
    }

    /// For calls that have run one after another. After a failure, calls go alone for a while.
    pub fn note_run(&self, calls: usize, time: Duration, has_succeeded: bool) {
        let fitting = (calls as f64 * BATCH_TIME_MAX.div_duration_f64(time)) as usize;
        let allowed = if fitting < calls { fitting } else { fitting.min(2 * calls).max(self.batch_calls()) };
        self.batch_calls.store(
            if has_succeeded && self.is_plain_select { allowed.min(BATCH_CALLS_MAX) } else { 0 },
            Relaxed,
        );
    }
}

/// Whether the value, given this type, converts to any other without loss or not at all.
fn is_exact(value: &Value, oid: Oid, kind: Type) -> bool {
    let is_uuid = |text: &[u8]| {
        let fits = |(place, byte): (usize, &u8)| match place {
            8 | 13 | 18 | 23 => *byte == b'-',
            _ => matches!(byte, b'0'..=b'9' | b'a'..=b'f'),
        };
        text.len() == 36 && text.iter().enumerate().all(fits)
    };
    match (value, kind.scalar) {
        (Value::Null, _) => true,
        _ if kind.is_array => false,
        (Value::Bool(_), Scalar::Bool) | (Value::Unsigned(_) | Value::Signed(_), Scalar::Integer) => true,
        (Value::String(text), Scalar::Integer) => is_integer(text),
        (Value::String(text), _) => matches!(oid, TEXT | VARCHAR) || oid == UUID && is_uuid(text),
        _ => false,
    }
}

/// As the server writes one.
fn is_integer(text: &[u8]) -> bool {
    let number = str::from_utf8(text).ok().and_then(|text| text.parse::<i64>().ok());
    number.is_some_and(|number| itoa::Buffer::new().format(number).as_bytes() == text)
}

fn declared_for(value: &Value, oid: Oid, kind: Type, is_in_transaction: bool) -> Option<Oid> {
    match value {
        Value::Null => Some(INFERRED),
        // These go as binary, which another type would misread.
        _ if kind.scalar == Scalar::Bytes => None,
        // Only a float keeps the sign of a zero.
        Value::Float(0.0) => None,
        Value::Bool(_) | Value::Unsigned(_) | Value::Signed(_) | Value::Float(_) => Some(INFERRED),
        _ if is_in_transaction => None,
        // An empty array is written as an empty JSON object is.
        Value::Array(_) | Value::Object(_) => (value.member_count() > Some(0)).then_some(INFERRED),
        // Such as a key from a path, which JSON would take for a number.
        Value::String(text) if is_integer(text) => is_exact(value, oid, kind).then_some(oid),
        Value::String(text) => (kind.scalar != Scalar::Json && is_only_text(text)).then_some(INFERRED),
    }
}

/// Whether it is no JSON, and has none of the backslashes that `bytea` reads as escapes.
fn is_only_text(text: &[u8]) -> bool {
    str::from_utf8(text.trim_ascii()).is_ok_and(|word| {
        let may_be_json = word.starts_with(['"', '[', '{']) || ["true", "false", "null"].contains(&word);
        !may_be_json && word.parse::<f64>().is_err() && !word.contains('\\')
    })
}
