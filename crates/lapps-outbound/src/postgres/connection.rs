//! One session with the server.
//!
//! Behind a pooler the next transaction may get another session, and this one goes to another client. So statements are
//! unnamed there, and a reset travels with the request that ends a transaction: a pooler keeps the session until it has
//! answered all that was sent.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use lapps_doc::Value;
use postgres_protocol::Oid;
use postgres_protocol::message::backend::{DataRowBody, Message};
use postgres_protocol::message::frontend;

use super::effects::Effects;
use super::known::{Known, Shortcut};
use super::login::{self, CancelKey};
use super::messages;
use super::rows::{Rows, cells};
use super::settings::Settings;
use super::types::Type;
use super::wire::Wire;
use crate::pool::Pooled;
use crate::sql::Statement;
use crate::sql::error::{Error, INVALID_VALUE, NOT_SUPPORTED, READ_ONLY_TRANSACTION};
use crate::stream::{Address, Stream};

/// The tags of commands whose effect outlasts a transaction.
const LASTING: [&str; 3] = ["SET", "PREPARE", "DECLARE CURSOR"];

const RESET: &str = "DISCARD ALL";

const TYPES_MAX: usize = 10_000;

/// With this many named statements, a session is reset.
const NAMED_MAX: usize = 256;

/// Domains over domains.
const TYPE_DEPTH_MAX: usize = 32;

pub struct Connection {
    settings: Arc<Settings>,
    wire: Wire,
    key: CancelKey,
    /// `None` once it has refused a write.
    generation: Option<u64>,
    /// SQL that follows a reset behind a pooler.
    login_settings: String,
    /// The server has not said that it is ready since the last request.
    is_busy: bool,
    is_in_transaction: bool,
    has_lasting_state: bool,
    types: HashMap<Oid, Type>,
    /// Since the last request: whether the server has taken the values, and the types that it has inferred for them.
    has_bound: bool,
    inferred: Vec<Oid>,
    /// The numbers of the statements that the session has by name. `None` behind a pooler.
    named: Option<HashSet<u64>>,
    /// Requests that have been sent behind another, and whose answers have yet to be begun.
    answers_due: usize,
    is_between_answers: bool,
}

/// What the server made of a statement, or of the last of several.
#[derive(Default)]
pub struct Outcome {
    /// Such as `UPDATE 3`.
    pub tag: String,
    pub rows: Rows,
}

pub struct Failed {
    pub error: Error,
    /// For certain.
    pub has_not_run: bool,
}

impl Connection {
    /// `host` is a place among the target's, and `address` one of that host's.
    pub async fn open(settings: Arc<Settings>, host: usize, address: Address) -> Result<Self, Error> {
        let generation = Some(settings.generation.current());
        let (mut wire, key) = login::log_in(&settings.target, host, address).await?;
        let login_settings = messages::restore_settings(&wire.reported.take().unwrap_or_default());
        let types = HashMap::new();
        let mut connection = Self {
            settings,
            wire,
            key,
            generation,
            login_settings,
            is_busy: false,
            is_in_transaction: false,
            has_lasting_state: false,
            types,
            has_bound: false,
            inferred: Vec::new(),
            named: None,
            answers_due: 0,
            is_between_answers: true,
        };
        // A pooler makes up the process number that it gives at the login.
        match connection.holds(&format!("pg_backend_pid() = {}", connection.key.process)).await {
            Err(error) if !connection.is_ready() => return Err(error),
            outcome => connection.named = outcome.unwrap_or(false).then(HashSet::new),
        }
        if connection.is_behind_pooler() {
            match connection.run(messages::READ_SESSION, true).await {
                Err(error) if !connection.is_ready() => return Err(error),
                // What only speaks Postgres's protocol may have no such settings.
                outcome => connection.keep_session(&outcome.unwrap_or_default().rows)?,
            }
        }
        Ok(connection)
    }

    pub async fn holds(&mut self, condition: &str) -> Result<bool, Error> {
        Ok(self.run(&format!("select where {condition}"), false).await?.tag == "SELECT 1")
    }

    fn keep_session(&mut self, statements: &Rows) -> Result<(), Error> {
        self.login_settings.push(';');
        for row in &statements.raw {
            self.login_settings.extend(cells(row)?.into_iter().flatten().map(String::from_utf8_lossy));
        }
        Ok(())
    }

    pub fn into_wire(self) -> Wire {
        self.wire
    }

    pub fn is_behind_pooler(&self) -> bool {
        self.named.is_none()
    }

    fn is_outdated(&self) -> bool {
        self.generation != Some(self.settings.generation.current())
    }

    pub fn is_broken(&self) -> bool {
        self.wire.is_broken
    }

    pub fn is_ready(&self) -> bool {
        !self.is_busy
    }

    /// Whether the last answer has been read to its end, so that the next can be.
    pub fn is_between_answers(&self) -> bool {
        self.is_between_answers
    }

    pub fn is_in_transaction(&self) -> bool {
        self.is_in_transaction
    }

    /// With `must_ask`, nothing runs until the server has shown that it is there.
    pub async fn submit(
        &mut self,
        statement: &Statement,
        shortcut: Option<&Shortcut>,
        must_ask: bool,
    ) -> Result<Outcome, Failed> {
        let (early, late) =
            (|error| Failed { error, has_not_run: true }, |error| Failed { error, has_not_run: false });
        if statement.parameters.is_empty() {
            if must_ask {
                self.synchronise().await.map_err(early)?;
            }
            return self.run(&statement.sql, statement.wants_rows).await.map_err(late);
        }
        let resets = self.plan_reset(&statement.sql);
        if let Some(shortcut) = shortcut.filter(|_| !must_ask && !resets)
            && let Some(outcome) = self.take_shortcut(statement, shortcut).await?
        {
            return Ok(outcome);
        }
        let known = self.prepare(&statement.sql).await.map_err(early)?;
        if let Err(reason) = self.write(|output| messages::run(statement, &known, "", output)) {
            return self.synchronise().await.and(Err(Error::new(INVALID_VALUE, reason))).map_err(early);
        }
        self.finish_and_reset(statement.wants_rows, resets).await.map_err(late)
    }

    /// Returns whether it goes out with the next request. Then [`Self::receive_named`] must follow, in the same order.
    pub fn queue_named(&mut self, statement: &Statement, known: &Known) -> bool {
        let Some(is_new) = self.named.as_ref().map(|named| !named.contains(&known.number)) else {
            return false;
        };
        let written = self.write(|output| {
            if is_new {
                messages::parse_named(statement, known, output)?;
            }
            messages::run(statement, known, &known.name, output)
        });
        if let (Ok(()), Some(named)) = (&written, &mut self.named) {
            named.extend(is_new.then_some(known.number));
            self.has_lasting_state |= named.len() >= NAMED_MAX;
            (self.answers_due, self.is_busy) = (self.answers_due + 1, true);
        }
        written.is_ok()
    }

    /// Gives `None` if nothing has run, and the schema may have changed.
    pub async fn receive_named(
        &mut self,
        statement: &Statement,
        known: &Known,
    ) -> Result<Option<Outcome>, Failed> {
        self.answers_due -= 1;
        let outcome = self.finish(statement.wants_rows).await;
        if !self.has_bound {
            self.named.iter_mut().for_each(|named| _ = named.remove(&known.number));
        }
        self.judge(outcome)
    }

    /// Likewise.
    async fn take_shortcut(
        &mut self,
        statement: &Statement,
        shortcut: &Shortcut,
    ) -> Result<Option<Outcome>, Failed> {
        let (Shortcut { known, declared, may_be_named }, began) = (shortcut, Instant::now());
        if *may_be_named && self.queue_named(statement, known) {
            let outcome = self.receive_named(statement, known).await;
            known.note_run(1, began.elapsed(), matches!(outcome, Ok(Some(_))));
            return outcome;
        }
        let Some(declared) = declared else { return Ok(None) };
        let written = self.write(|output| {
            messages::parse_unnamed(statement, declared, output)
                .and_then(|()| messages::run(statement, known, "", output))
        });
        if written.is_err() {
            return Ok(None);
        }
        self.inferred.clear();
        let outcome = self.finish(statement.wants_rows).await;
        if !self.inferred.iter().eq(known.parameters.iter().map(|(oid, _)| oid)) {
            self.settings.known.forget(&statement.sql);
        }
        self.judge(outcome)
    }

    /// For a statement that was sent without asking for its types.
    fn judge(&self, outcome: Result<Outcome, Error>) -> Result<Option<Outcome>, Failed> {
        let may_retry = self.is_between_answers && !(self.has_bound || self.is_in_transaction);
        match outcome {
            Err(error) if may_retry && error.may_be_of_the_schema() => Ok(None),
            Err(error) => Err(Failed { has_not_run: !self.has_bound && error.is_end_of_session(), error }),
            Ok(outcome) => Ok(Some(outcome)),
        }
    }

    /// Adds all of the messages to the output, or none.
    fn write(&mut self, messages: impl FnOnce(&mut BytesMut) -> Result<(), String>) -> Result<(), String> {
        let length = self.wire.output.len();
        messages(&mut self.wire.output).inspect_err(|_| self.wire.output.truncate(length))
    }

    /// Leaves it as the unnamed statement.
    async fn prepare(&mut self, sql: &str) -> Result<Arc<Known>, Error> {
        let mut oids = self.describe(sql).await?;
        if oids.iter().any(|&oid| self.known_type(oid).is_none()) {
            // Looking them up displaces the statement.
            self.synchronise().await?;
            self.learn_types(&oids).await?;
            oids = self.describe(sql).await?;
        }
        let parameters =
            oids.into_iter().map(|oid| (oid, self.known_type(oid).unwrap_or_default())).collect();
        Ok(self.settings.known.learn(sql, parameters))
    }

    /// For SQL without parameters, which may be several statements.
    pub async fn run(&mut self, sql: &str, keeps_rows: bool) -> Result<Outcome, Error> {
        frontend::query(sql, &mut self.wire.output)?;
        let resets = self.plan_reset(sql);
        self.finish_and_reset(keeps_rows, resets).await
    }

    /// Returns whether a reset must travel with this SQL.
    fn plan_reset(&mut self, sql: &str) -> bool {
        if !self.is_behind_pooler() {
            return false;
        }
        let effects = Effects::of(sql, self.is_in_transaction);
        self.has_lasting_state |= effects.may_leave_state;
        self.has_lasting_state && !effects.ends_in_transaction
    }

    /// The reset is a request of its own, so it runs after deferred triggers, and after an error too.
    async fn finish_and_reset(&mut self, keeps_rows: bool, resets: bool) -> Result<Outcome, Error> {
        if !resets {
            return self.finish(keeps_rows).await;
        }
        frontend::query(RESET, &mut self.wire.output)?;
        frontend::query(&self.login_settings, &mut self.wire.output)?;
        self.answers_due = 2;
        let (outcome, mut is_reset) = (self.finish(keeps_rows).await, true);
        while self.answers_due > 0 && self.is_between_answers {
            self.answers_due -= 1;
            is_reset &= self.finish(false).await.is_ok();
        }
        self.has_lasting_state = !is_reset;
        outcome
    }

    /// Whether [`Self::answer`] needs no statement of its own.
    pub fn knows_types_of(&self, outcome: &Outcome) -> bool {
        outcome.rows.columns.iter().all(|(_, oid)| self.known_type(*oid).is_some())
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
        (self.is_busy, self.has_bound, self.is_between_answers) = (true, false, false);
        self.wire.flush().await?;
        let (mut outcome, mut rows) = (Ok(Outcome::default()), Rows::default());
        loop {
            let message = match self.wire.receive(self.settings.result_bytes_max).await {
                Ok(message) => message,
                Err(error) => return outcome.and(Err(error)),
            };
            match message {
                Message::BindComplete => self.has_bound = true,
                Message::ParameterDescription(body) => self.inferred = body.parameters().collect()?,
                Message::RowDescription(body) if keeps_rows => {
                    rows.columns = body.fields().map(|it| Ok((it.name().into(), it.type_oid()))).collect()?;
                }
                Message::DataRow(row) if keeps_rows && outcome.is_ok() => match self.keep(&mut rows, row) {
                    // The rest is passed over, for the sake of the statements behind it.
                    Err(error) if self.answers_due > 0 => (outcome, rows) = (Err(error), Rows::default()),
                    kept => kept?,
                },
                Message::CommandComplete(body) if outcome.is_ok() => {
                    self.has_lasting_state |= !self.is_behind_pooler() && LASTING.contains(&body.tag()?);
                    if body.tag()? == "LISTEN" {
                        return Err(Error::new(
                            NOT_SUPPORTED,
                            "LISTEN would be lost, as statements share a pool; use db:listen",
                        ));
                    }
                    outcome = Ok(Outcome { tag: body.tag()?.into(), rows: std::mem::take(&mut rows) });
                }
                Message::ErrorResponse(body) => outcome = Err(self.note_error(body.into())),
                Message::ReadyForQuery(body) => {
                    (self.is_busy, self.is_in_transaction) = (self.answers_due > 0, body.status() != b'I');
                    self.is_between_answers = true;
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

    /// A failover can leave the old primary running as a replica, with all of the pool's sessions on it.
    fn note_error(&mut self, error: Error) -> Error {
        if error.sqlstate == READ_ONLY_TRANSACTION
            && let Some(generation) = self.generation.take()
        {
            self.settings.generation.end(generation);
        }
        error
    }

    fn keep(&self, rows: &mut Rows, row: DataRowBody) -> Result<(), Error> {
        let Settings { rows_max, result_bytes_max, .. } = *self.settings;
        rows.bytes += row.buffer().len();
        rows.raw.push(row);
        if rows.raw.len() > rows_max {
            return Err(Error::too_many_rows(rows_max));
        }
        if rows.bytes > result_bytes_max { Err(Error::too_large(result_bytes_max)) } else { Ok(()) }
    }

    fn known_type(&self, oid: Oid) -> Option<Type> {
        Type::built_in(oid).or_else(|| self.types.get(&oid).copied())
    }

    async fn learn_types(&mut self, oids: &[Oid]) -> Result<(), Error> {
        if self.types.len() > TYPES_MAX && self.is_ready() {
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
        !(self.is_busy || self.is_in_transaction || self.has_lasting_state || self.is_outdated())
    }

    fn stream(&mut self) -> &mut Stream {
        &mut self.wire.stream
    }

    async fn recover(mut self) -> Option<Self> {
        if self.is_busy {
            if !self.is_broken() {
                // The request may come late, so the session must never run another statement.
                login::cancel(&self.settings.target, &self.key).await.ok()?;
            }
            return None;
        }
        if self.is_in_transaction {
            self.run("ROLLBACK", false).await.ok()?;
        }
        if self.is_behind_pooler() || self.is_outdated() {
            return self.is_clean().then_some(self);
        }
        self.run(RESET, false).await.ok()?;
        self.has_lasting_state = false;
        self.named.iter_mut().for_each(HashSet::clear);
        Some(self)
    }
}
