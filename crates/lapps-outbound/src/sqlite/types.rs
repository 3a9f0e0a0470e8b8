//! Between documents and SQLite's five kinds of value. Declared types and casts stand in for the kinds that it lacks.

use lapps_doc::{Text, Value, json};
use rusqlite::Statement;
use rusqlite::types::{Null, ValueRef};

use crate::sql::error::{Error, INVALID_VALUE, OUT_OF_RANGE};
use crate::sql::text::is;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Bool,
    Json,
    Bytes,
    Other,
}

impl Kind {
    pub fn named(name: &str) -> Self {
        match name {
            _ if is(name, &["bool", "boolean"]) => Self::Bool,
            _ if is(name, &["json", "jsonb"]) => Self::Json,
            _ if is(name, &["blob", "bytea"]) => Self::Bytes,
            _ => Self::Other,
        }
    }
}

pub fn bind(prepared: &mut Statement, values: &[Value]) -> Result<(), Error> {
    let wanted = (1..=prepared.parameter_count()).map(|slot| meaning(prepared.parameter_name(slot), slot));
    let wanted = wanted.collect::<Result<Vec<_>, _>>()?;
    let count = wanted.iter().map(|(number, _)| *number).max().unwrap_or(0);
    if count != values.len() {
        return Err(Error::new(
            INVALID_VALUE,
            format!("the statement takes {count} parameters, not {}", values.len()),
        ));
    }
    (1..).zip(wanted).try_for_each(|(slot, (number, kind))| {
        bind_one(prepared, slot, &values[number - 1], kind).map_err(|mut error| {
            error.message = format!("${number}: {}", error.message);
            error
        })
    })
}

/// To SQLite, `$2` and `$2::jsonb` are names, which get their slots in the order of their first use.
fn meaning(name: Option<&str>, slot: usize) -> Result<(usize, Kind), Error> {
    let Some(name) = name else { return Ok((slot, Kind::Other)) };
    let mut words = name.trim_start_matches(['$', '?']).split("::");
    let number = words.next().and_then(|it| it.parse().ok()).filter(|it| *it > 0);
    let unfit = || Error::new(INVALID_VALUE, format!("parameters are $1, $2 and so on, not {name}"));
    Ok((number.ok_or_else(unfit)?, Kind::named(words.next().unwrap_or(""))))
}

fn bind_one(prepared: &mut Statement, slot: usize, value: &Value, kind: Kind) -> Result<(), Error> {
    let unfit = |reason: String| Error::new(INVALID_VALUE, reason);
    let mut bind = |value: &dyn rusqlite::ToSql| Ok(prepared.raw_bind_parameter(slot, value)?);
    let is_json = kind == Kind::Json;
    match value {
        Value::Null => bind(&Null),
        Value::Bool(truth) if !is_json => bind(truth),
        Value::Signed(number) if !is_json => bind(number),
        Value::Unsigned(number) if !is_json => match i64::try_from(*number) {
            Ok(number) => bind(&number),
            Err(_) => Err(Error::new(OUT_OF_RANGE, format!("{number} is too large for an integer"))),
        },
        Value::Float(number) if number.is_nan() => Err(unfit("SQLite would store NaN as NULL".into())),
        Value::Float(number) if !is_json => bind(number),
        Value::String(bytes) if !is_json => match str::from_utf8(bytes) {
            Ok(text) if kind != Kind::Bytes && !text.contains('\0') => bind(&text),
            _ => bind(&&bytes[..]),
        },
        _ => {
            let mut text = Vec::new();
            json::encode(value, 0, &mut text).map_err(|error| unfit(error.to_string()))?;
            bind(&str::from_utf8(&text).map_err(|_| unfit("a string is not UTF-8".into()))?)
        }
    }
}

pub fn decode(cell: ValueRef, kind: Kind) -> Value {
    match cell {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) if kind == Kind::Bool => Value::Bool(number != 0),
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => Value::Float(number),
        // Such a column takes any text.
        ValueRef::Text(text) if kind == Kind::Json => {
            json::decode(text).unwrap_or_else(|_| Value::String(Text::new(text)))
        }
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Value::String(Text::new(bytes)),
    }
}
