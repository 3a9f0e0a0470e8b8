//! The messages that run a statement, with results as text. After an error, the output is fit only to be dropped.

use bytes::{BufMut, BytesMut};
use postgres_protocol::escape::escape_literal;
use postgres_protocol::message::frontend;
use postgres_protocol::{IsNull, Oid};

use super::encode;
use super::known::Known;
use crate::sql::Statement;

const TOO_LARGE: &str = "the parameters are too many or too large";

/// A pooler sets these on each session that it lends, and takes a reset for its client's wish to have the defaults.
const POOLERS_SETTINGS: [&str; 7] = [
    "application_name",
    "client_encoding",
    "DateStyle",
    "IntervalStyle",
    "search_path",
    "standard_conforming_strings",
    "TimeZone",
];

/// SQL that gives those the values that were reported at the login.
pub fn restore_settings(reported: &[(String, String)]) -> String {
    let calls = reported
        .iter()
        .filter(|(name, _)| POOLERS_SETTINGS.contains(&name.as_str()))
        .map(|(name, value)| format!("pg_catalog.set_config('{name}', {}, false)", escape_literal(value)));
    format!("select {}", calls.collect::<Vec<_>>().join(", "))
}

/// Gives SQL that restores what a session has been set to, such as by a pooler's `connect_query`. The role comes last.
pub const READ_SESSION: &str = "select pg_catalog.format('select pg_catalog.set_config(%L, %L, false);', name, value) \
    from (select 1, name, pg_catalog.current_setting(name) from pg_catalog.pg_settings \
            where source = 'session' and name not like 'transaction%' \
          union all select 2, 'role', pg_catalog.current_setting('role')) as it (place, name, value) \
    order by place";

/// Has the server say which types it infers.
pub fn parse_unnamed(statement: &Statement, declared: &[Oid], output: &mut BytesMut) -> Result<(), String> {
    frontend::parse("", &statement.sql, declared.iter().copied(), output).or(Err(TOO_LARGE))?;
    Ok(frontend::describe(b'S', "", output).or(Err(TOO_LARGE))?)
}

/// It replaces any statement of that name.
pub fn parse_named(statement: &Statement, known: &Known, output: &mut BytesMut) -> Result<(), String> {
    frontend::close(b'S', &known.name, output).or(Err(TOO_LARGE))?;
    let types = known.parameters.iter().map(|(oid, _)| *oid);
    Ok(frontend::parse(&known.name, &statement.sql, types, output).or(Err(TOO_LARGE))?)
}

/// Outside a transaction it makes one of its own. `name` is empty for the unnamed statement.
pub fn run(statement: &Statement, known: &Known, name: &str, output: &mut BytesMut) -> Result<(), String> {
    let (values, types) = (&statement.parameters, &known.parameters);
    if values.len() != types.len() {
        return Err(format!("the statement takes {} parameters, not {}", types.len(), values.len()));
    }
    let encoded = values.iter().zip(types).enumerate().map(|(index, (value, &(_, kind)))| {
        encode::parameter(value, kind).map_err(|reason| format!("${}: {reason}", index + 1))
    });
    let encoded = encoded.collect::<Result<Vec<_>, _>>()?;
    let formats = types.iter().map(|(_, kind)| i16::from(kind.is_sent_as_binary()));
    let write = |bytes: &Option<_>, output: &mut BytesMut| {
        Ok(bytes.as_deref().map(|bytes| output.put_slice(bytes)).map_or(IsNull::Yes, |()| IsNull::No))
    };
    frontend::bind("", name, formats, &encoded, write, [], output)
        .ok()
        .and_then(|()| frontend::describe(b'P', "", output).ok())
        .and_then(|()| frontend::execute("", 0, output).ok())
        .ok_or(TOO_LARGE)?;
    frontend::sync(output);
    Ok(())
}
