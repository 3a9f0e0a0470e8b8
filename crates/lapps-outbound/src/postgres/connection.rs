//! One session with the server.
//!
//! Statements are unnamed, so none goes stale when the schema changes or a pooler picks another session.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::{BufMut, BytesMut};
use fallible_iterator::FallibleIterator;
use lapps_doc::Value;
use postgres_protocol::message::backend::{DataRowBody, Message};
use postgres_protocol::message::frontend;
use postgres_protocol::{IsNull, Oid};

use super::error::{Error, INVALID_VALUE, LIMIT_EXCEEDED, NOT_SUPPORTED};
use super::login::{self, CancelKey};
use super::rows::{Rows, cells};
use super::settings::Settings;
use super::types::Type;
use super::wire::{self, Wire};
use super::{Statement, encode};
use crate::pool::Pooled;
use crate::stream;

/// The tags of commands whose effect outlasts a transaction.
const LASTING: [&str; 3] = ["SET", "PREPARE", "DECLARE CURSOR"];

const TYPES_MAX: usize = 10_000;

/// Domains over domains.
const TYPE_DEPTH_MAX: usize = 32;

pub struct Connection {
    settings: Arc<Settings>,
    wire: Wire,
    key: CancelKey,
    /// The server has not said that it is ready since the last request.
    is_busy: bool,
    is_in_transaction: bool,
    has_lasting_state: bool,
    types: HashMap<Oid, Type>,
}

/// What the server made of a statement, or of the last of several.
#[derive(Default)]
pub struct Outcome {
    /// Such as `UPDATE 3`.
    pub tag: String,
    pub rows: Rows,
}

/// A statement of which nothing has run yet.
pub struct Prepared<'a>(&'a Statement, Vec<Type>);

impl Connection {
    pub async fn open(settings: Arc<Settings>) -> Result<Self, Error> {
        let (wire, key) = login::log_in(&settings.target).await?;
        let types = HashMap::new();
        Ok(Self {
            settings,
            wire,
            key,
            is_busy: false,
            is_in_transaction: false,
            has_lasting_state: false,
            types,
        })
    }

    pub fn is_broken(&self) -> bool {
        self.wire.is_broken
    }

    pub fn is_ready(&self) -> bool {
        !self.is_busy
    }

    pub fn is_in_transaction(&self) -> bool {
        self.is_in_transaction
    }

    /// With `must_ask`, success shows that the server is there.
    pub async fn prepare<'a>(
        &mut self,
        statement: &'a Statement,
        must_ask: bool,
    ) -> Result<Prepared<'a>, Error> {
        if statement.parameters.is_empty() {
            if must_ask {
                self.synchronise().await?;
            }
            return Ok(Prepared(statement, Vec::new()));
        }
        let mut oids = self.describe(&statement.sql).await?;
        if oids.iter().any(|&oid| self.known_type(oid).is_none()) {
            // Looking them up displaces the statement.
            self.synchronise().await?;
            self.learn_types(&oids).await?;
            oids = self.describe(&statement.sql).await?;
        }
        Ok(Prepared(
            statement,
            oids.into_iter().map(|oid| self.known_type(oid).unwrap_or_default()).collect(),
        ))
    }

    pub async fn execute(&mut self, Prepared(statement, types): Prepared<'_>) -> Result<Outcome, Error> {
        if statement.parameters.is_empty() {
            return self.run(&statement.sql, statement.wants_rows).await;
        }
        match bind(&statement.parameters, &types) {
            Ok(messages) => self.wire.output = messages,
            Err(reason) => return self.synchronise().await.and(Err(Error::new(INVALID_VALUE, reason))),
        }
        self.finish(statement.wants_rows).await
    }

    /// For SQL without parameters, which may be several statements.
    pub async fn run(&mut self, sql: &str, keeps_rows: bool) -> Result<Outcome, Error> {
        frontend::query(sql, &mut self.wire.output)?;
        self.finish(keeps_rows).await
    }

    /// The rows of a statement, or their number.
    pub async fn answer(&mut self, statement: &Statement, outcome: Outcome) -> Result<Value, Error> {
        if statement.wants_rows {
            return self.decode(outcome.rows).await;
        }
        Ok(Value::Unsigned(outcome.tag.rsplit(' ').next().and_then(|count| count.parse().ok()).unwrap_or(0)))
    }

    async fn decode(&mut self, rows: Rows) -> Result<Value, Error> {
        self.learn_types(&rows.columns.iter().map(|(_, oid)| *oid).collect::<Vec<_>>()).await?;
        rows.decode(|oid| self.known_type(oid).unwrap_or_default(), self.settings.result_bytes_max)
    }

    async fn describe(&mut self, sql: &str) -> Result<Vec<Oid>, Error> {
        self.is_busy = true;
        frontend::parse("", sql, [], &mut self.wire.output)?;
        frontend::describe(b'S', "", &mut self.wire.output)?;
        // After a Sync, a pooler could give the session to another client.
        frontend::flush(&mut self.wire.output);
        self.wire.flush().await?;
        let mut oids = Vec::new();
        loop {
            match self.wire.receive(self.settings.result_bytes_max).await? {
                Message::ParseComplete => {}
                Message::ParameterDescription(body) => oids = body.parameters().collect()?,
                Message::RowDescription(_) | Message::NoData => return Ok(oids),
                Message::ErrorResponse(body) => {
                    // If the session has ended too, the server's words say why.
                    let _ = self.synchronise().await;
                    return Err(body.into());
                }
                _ => return Err(Error::unexpected()),
            }
        }
    }

    async fn synchronise(&mut self) -> Result<(), Error> {
        frontend::sync(&mut self.wire.output);
        self.finish(false).await.map(drop)
    }

    /// Sends what is waiting, and reads until the server is ready again.
    async fn finish(&mut self, keeps_rows: bool) -> Result<Outcome, Error> {
        self.is_busy = true;
        self.wire.flush().await?;
        let (mut outcome, mut rows) = (Ok(Outcome::default()), Rows::default());
        loop {
            let message = match self.wire.receive(self.settings.result_bytes_max).await {
                Ok(message) => message,
                Err(error) => return outcome.and(Err(error)),
            };
            match message {
                Message::RowDescription(body) if keeps_rows => {
                    rows.columns = body.fields().map(|it| Ok((it.name().into(), it.type_oid()))).collect()?;
                }
                Message::DataRow(row) if keeps_rows => self.keep(&mut rows, row)?,
                Message::CommandComplete(body) => {
                    self.has_lasting_state |= LASTING.contains(&body.tag()?);
                    if body.tag()? == "LISTEN" {
                        return Err(Error::new(
                            NOT_SUPPORTED,
                            "LISTEN is not supported, as statements share a pool",
                        ));
                    }
                    outcome = Ok(Outcome { tag: body.tag()?.into(), rows: std::mem::take(&mut rows) });
                }
                Message::ErrorResponse(body) => outcome = Err(body.into()),
                Message::ReadyForQuery(body) => {
                    (self.is_busy, self.is_in_transaction) = (false, body.status() != b'I');
                    self.wire.rest();
                    return outcome;
                }
                Message::CopyInResponse(_) | Message::CopyOutResponse(_) => {
                    return Err(Error::new(NOT_SUPPORTED, "COPY to or from the client is not supported"));
                }
                _ => {}
            }
        }
    }

    fn keep(&self, rows: &mut Rows, row: DataRowBody) -> Result<(), Error> {
        let Settings { rows_max, result_bytes_max, .. } = *self.settings;
        rows.bytes += row.buffer().len();
        rows.raw.push(row);
        if rows.raw.len() > rows_max {
            return Err(Error::new(
                LIMIT_EXCEEDED,
                format!("the result has over {rows_max} rows (`max_rows`)"),
            ));
        }
        if rows.bytes > result_bytes_max { Err(wire::too_large(result_bytes_max)) } else { Ok(()) }
    }

    fn known_type(&self, oid: Oid) -> Option<Type> {
        Type::built_in(oid).or_else(|| self.types.get(&oid).copied())
    }

    async fn learn_types(&mut self, oids: &[Oid]) -> Result<(), Error> {
        if self.types.len() > TYPES_MAX {
            self.types.clear();
        }
        for &oid in oids {
            if self.known_type(oid).is_none() {
                let found = self.look_up(oid).await?;
                self.types.insert(oid, found);
            }
        }
        Ok(())
    }

    /// Follows domains to their base, and an array to its elements.
    async fn look_up(&mut self, mut oid: Oid) -> Result<Type, Error> {
        let mut is_array = false;
        for _ in 0..TYPE_DEPTH_MAX {
            if let Some(found) = Type::built_in(oid) {
                return Ok(Type { is_array, ..found });
            }
            let sql = format!(
                "select typbasetype, case when typinput = 'pg_catalog.array_in'::regproc and typdelim = ',' \
                 then typelem else 0 end from pg_catalog.pg_type where oid = {oid}"
            );
            let rows = self.run(&sql, true).await?.rows;
            let Some(row) = rows.raw.first() else { break };
            let number = |cell: Option<&[u8]>| str::from_utf8(cell?).ok()?.parse().ok();
            match cells(row)?.into_iter().map(number).collect::<Vec<Option<Oid>>>()[..] {
                [Some(base @ 1..), _] => oid = base,
                [_, Some(element @ 1..)] if !is_array => (oid, is_array) = (element, true),
                _ => break,
            }
        }
        Ok(Type { is_array, ..Type::default() })
    }
}

impl Pooled for Connection {
    fn is_clean(&self) -> bool {
        !(self.is_busy || self.is_in_transaction || self.has_lasting_state)
    }

    fn is_open(&mut self) -> bool {
        stream::is_quiet(&mut self.wire.stream)
    }

    async fn recover(mut self) -> Option<Self> {
        if self.is_busy {
            if !self.is_broken() {
                // The request may come late, so the session must never run another statement.
                login::cancel(&self.settings.target, self.key).await.ok()?;
            }
            return None;
        }
        if self.is_in_transaction {
            self.run("ROLLBACK", false).await.ok()?;
        }
        self.run("DISCARD ALL", false).await.ok()?;
        self.has_lasting_state = false;
        Some(self)
    }
}

/// The messages that run the unnamed statement, with results as text.
fn bind(parameters: &[Value], types: &[Type]) -> Result<BytesMut, String> {
    if parameters.len() != types.len() {
        return Err(format!("the statement takes {} parameters, not {}", types.len(), parameters.len()));
    }
    let encoded = parameters.iter().zip(types).enumerate().map(|(index, (value, &kind))| {
        encode::parameter(value, kind).map_err(|reason| format!("${}: {reason}", index + 1))
    });
    let (encoded, mut messages) = (encoded.collect::<Result<Vec<_>, _>>()?, BytesMut::new());
    let formats = types.iter().map(|kind| i16::from(kind.is_sent_as_binary()));
    let write = |bytes: &Option<_>, output: &mut BytesMut| {
        Ok(bytes.as_deref().map(|bytes| output.put_slice(bytes)).map_or(IsNull::Yes, |()| IsNull::No))
    };
    frontend::bind("", "", formats, &encoded, write, [], &mut messages)
        .ok()
        .and_then(|()| frontend::describe(b'P', "", &mut messages).ok())
        .and_then(|()| frontend::execute("", 0, &mut messages).ok())
        .ok_or("the parameters are too many or too large")?;
    frontend::sync(&mut messages);
    Ok(messages)
}
