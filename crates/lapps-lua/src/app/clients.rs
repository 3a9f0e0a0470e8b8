//! The calls into `lapps-outbound`: HTTP, TCP, databases, tokens and passwords. Documents go in, and mostly tickets come
//! out. The prelude has checked the types of the arguments.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use lapps_doc::{Text, Value};
use lapps_outbound::fetch::{Request, Stream};
use lapps_outbound::handle::{CLOSED, Handle};
use lapps_outbound::jwt::{Unsigned, Verdict, Verifier};
use lapps_outbound::postgres::{self, Listener};
use lapps_outbound::redis::{self, Command, Redis};
use lapps_outbound::sql::{self, Database, Statement, Transaction};
use lapps_outbound::tcp::{Amount, Socket};
use lapps_outbound::{password, sqlite};
use mlua::{Lua, Table};

use super::host::{Host, WorkResult};
use super::tables::{Tables, conclude};
use crate::call::{self, Call};

/// Of each kind, in one state.
const CLIENTS_MAX: usize = 1024;

/// What a state holds, and Lua names by number. It ends with the state, which rolls back the transactions.
#[derive(Default)]
struct Held {
    databases: Clients<Database>,
    redises: Clients<Arc<redis::Client>>,
    verifiers: Clients<Verifier>,
    open: HashMap<u64, Open>,
    last_number: u64,
}

/// What lasts until Lua releases it.
enum Open {
    Transaction(Transaction),
    Listener(Arc<Listener>),
    Stream(Handle<Stream>),
    Socket(Handle<Socket>),
}

/// Equal arguments give the same client, so that a handler may ask for it each time.
struct Clients<T>(Vec<(Vec<Value>, T)>);

struct Exporter<'a, H> {
    lua: &'a Lua,
    calls: &'a Table,
    host: &'a Rc<RefCell<H>>,
    tables: Tables,
    held: Rc<RefCell<Held>>,
}

pub fn export<H: Host>(lua: &Lua, calls: &Table, host: &Rc<RefCell<H>>, tables: Tables) -> mlua::Result<()> {
    let exporter = Exporter { lua, calls, host, tables, held: Rc::default() };
    exporter
        .add("release", |_, held, [number]| Ok(Value::Bool(held.open.remove(&whole(number)).is_some())))?;
    export_fetch(&exporter)?;
    export_tcp(&exporter)?;
    export_sql(&exporter)?;
    export_listeners(&exporter)?;
    export_redis(&exporter)?;
    export_jwt(&exporter)?;
    export_passwords(&exporter)
}

fn export_fetch<H: Host>(exporter: &Exporter<H>) -> mlua::Result<()> {
    exporter.add("fetch", |host, _, [url, options]| {
        Ok(start(host, Request::new(bytes(url), options)?.fetch()))
    })?;
    exporter.add("new_stream", |_, held, []| Ok(held.keep(Open::Stream(Handle::default()))))?;
    exporter.add("open_stream", |host, held, [number, url, options]| {
        let request = Request::new(bytes(url), options)?;
        Ok(start(host, held.stream(number)?.call(|it| it.open(request))))
    })?;
    exporter.add("read_stream", |host, held, [number, wants_event]| {
        let wants_event = *wants_event == Value::Bool(true);
        Ok(start_here(host, held.stream(number)?.call(move |it| it.read(wants_event))))
    })
}

fn export_tcp<H: Host>(exporter: &Exporter<H>) -> mlua::Result<()> {
    exporter.add("new_tcp", |_, held, []| Ok(held.keep(Open::Socket(Handle::default()))))?;
    exporter.add("connect_tcp", |host, held, [number, name, port, options]| {
        let (name, port, options) = (text(name), whole(port) as u16, options.clone());
        Ok(start(host, held.socket(number)?.call(move |it| it.connect(name, port, options))))
    })?;
    exporter.add("send_tcp", |host, held, [number, data]| {
        let data = text(data);
        Ok(start(host, held.socket(number)?.call(|it| it.send(data))))
    })?;
    exporter.add("receive_tcp", |host, held, [number, amount]| {
        let amount = match amount {
            Value::Null => Amount::Any,
            Value::String(_) => Amount::Line,
            count => Amount::Bytes(count.as_f64().unwrap_or(0.0) as usize),
        };
        Ok(start(host, held.socket(number)?.call(move |it| it.receive(amount))))
    })?;
    exporter.add("secure_tcp", |host, held, [number, _]| {
        Ok(start(host, held.socket(number)?.call(Socket::start_tls)))
    })
}

fn export_sql<H: Host>(exporter: &Exporter<H>) -> mlua::Result<()> {
    exporter.add("open_database", |_, held, key @ [is_sqlite, place, options]| {
        held.databases.open(key, || match is_sqlite {
            Value::Bool(true) => sqlite::Database::open(path(place), options).map(Database::Sqlite),
            _ => postgres::Database::open(bytes(place), options)
                .map(postgres::Pipeline::new)
                .map(Database::Postgres),
        })
    })?;
    exporter.add("query", |host, held, [database, transaction, sql, parameters, wants_rows]| {
        let statement = Statement::new(bytes(sql), parameters, *wants_rows == Value::Bool(true))?;
        Ok(match transaction {
            Value::Null => start_sql(host, held.databases.get(database)?.clone().query(statement)),
            number => start_sql(host, held.transaction(number)?.query(statement)),
        })
    })?;
    exporter.add("new_transaction", |_, held, [database]| {
        let transaction = held.databases.get(database)?.transaction();
        Ok(held.keep(Open::Transaction(transaction)))
    })?;
    exporter.add("begin", |host, held, [number]| Ok(start_sql(host, held.transaction(number)?.begin())))?;
    exporter.add("commit", |host, held, [number]| Ok(start_sql(host, held.transaction(number)?.commit())))?;
    exporter.add("roll_back", |host, held, [number]| {
        let transaction = held.transaction(number)?;
        Ok(start_here(host, async {
            transaction.roll_back().await;
            Ok(Value::Null)
        }))
    })?;
    exporter.add("migrate", |host, held, [database, folder]| {
        Ok(start_sql(host, sql::migrate(held.databases.get(database)?.clone(), path(folder).into())))
    })
}

fn export_listeners<H: Host>(exporter: &Exporter<H>) -> mlua::Result<()> {
    exporter.add("new_listener", |_, held, [database, channel]| {
        let Database::Postgres(pipeline) = held.databases.get(database)? else {
            return Err("SQLite has no notifications; use app.publish and app.subscribe".into());
        };
        let listener = Listener::new(pipeline.database.clone(), bytes(channel))?;
        Ok(held.keep(Open::Listener(listener)))
    })?;
    exporter.add("next_notification", |host, held, [number]| match held.open.get(&whole(number)) {
        Some(Open::Listener(listener)) => Ok(start_sql(host, listener.clone().next())),
        _ => Err(CLOSED.into()),
    })
}

fn export_redis<H: Host>(exporter: &Exporter<H>) -> mlua::Result<()> {
    exporter.add("open_redis", |_, held, key @ [url, options]| {
        held.redises.open(key, || Redis::open(bytes(url), options).map(redis::Client::new))
    })?;
    exporter.add("call_redis", |host, held, [redis, words]| {
        Ok(start_here(host, held.redises.get(redis)?.clone().call(Command::new(words)?)))
    })
}

fn export_jwt<H: Host>(exporter: &Exporter<H>) -> mlua::Result<()> {
    exporter
        .add("open_jwt", |_, held, key @ [options]| held.verifiers.open(key, || Verifier::new(options)))?;
    // Gives the claims, a ticket after which to ask again, false for want of keys, or nil and a reason.
    exporter.add("verify_token", |host, held, [verifier, token, may_wait]| {
        match held.verifiers.get(verifier)?.verify(bytes(token), *may_wait == Value::Bool(true)) {
            Verdict::Claims(claims) => Ok(claims),
            Verdict::Pending(fetch) => Ok(start_for_effect(host, fetch.finished())),
            Verdict::NoKeys => Ok(Value::Bool(false)),
            Verdict::Refused(reason) => Err(reason.into()),
        }
    })?;
    // Gives the token, or for a private key a ticket.
    exporter.add("sign_token", |host, _, [claims, options]| {
        let token = Unsigned::new(claims, options)?;
        match (options.get("secret"), options.get("key")) {
            (Some(secret), None) => token.sign_with_secret(bytes(secret)),
            (None, Some(key)) => Ok(start_here(host, token.sign_with_key(text(key)))),
            _ => Err("give either `secret` or `key`".into()),
        }
    })
}

fn export_passwords<H: Host>(exporter: &Exporter<H>) -> mlua::Result<()> {
    exporter.add("hash_password", |host, _, [given]| Ok(start_here(host, password::hash(text(given)))))?;
    exporter.add("verify_password", |host, _, [given, hash]| {
        Ok(start_here(host, password::verify(text(given), (*hash != Value::Null).then(|| text(hash)))))
    })
}

impl<H: Host> Exporter<'_, H> {
    /// Lua must pass all `N` arguments. They are read before anything is borrowed, and the result is pushed after.
    fn add<const N: usize>(
        &self,
        name: &str,
        body: impl Fn(&mut H, &mut Held, &[Value; N]) -> WorkResult + 'static,
    ) -> mlua::Result<()> {
        let (host, held, tables) = (self.host.clone(), self.held.clone(), self.tables);
        let answer = move |call: &Call| {
            let mut arguments = [const { Value::Null }; N];
            for (number, argument) in (1..).zip(&mut arguments) {
                *argument =
                    tables.read_with_bytes(call, call.argument(number)).map_err(|it| it.to_string())?;
            }
            body(&mut host.borrow_mut(), &mut held.borrow_mut(), &arguments)
        };
        let function = move |call: &Call| conclude(call, answer(call).map(|value| tables.push(call, &value)));
        self.calls.set(name, call::function(self.lua, function)?)
    }
}

impl Held {
    fn keep(&mut self, open: Open) -> Value {
        self.last_number += 1;
        self.open.insert(self.last_number, open);
        Value::Unsigned(self.last_number)
    }

    fn transaction(&self, number: &Value) -> Result<Transaction, &'static str> {
        match self.open.get(&whole(number)) {
            Some(Open::Transaction(transaction)) => Ok(transaction.clone()),
            _ => Err("the transaction has ended"),
        }
    }

    fn stream(&self, number: &Value) -> Result<&Handle<Stream>, &'static str> {
        if let Some(Open::Stream(stream)) = self.open.get(&whole(number)) { Ok(stream) } else { Err(CLOSED) }
    }

    fn socket(&self, number: &Value) -> Result<&Handle<Socket>, &'static str> {
        if let Some(Open::Socket(socket)) = self.open.get(&whole(number)) { Ok(socket) } else { Err(CLOSED) }
    }
}

impl<T> Clients<T> {
    fn open(&mut self, key: &[Value], make: impl FnOnce() -> Result<T, String>) -> WorkResult {
        let index = self.0.iter().position(|(known, _)| known == key).unwrap_or(self.0.len());
        if index == CLIENTS_MAX {
            return Err(format!(
                "it has been called with {CLIENTS_MAX} different arguments, which is the limit"
            ));
        } else if index == self.0.len() {
            self.0.push((key.to_vec(), make()?));
        }
        Ok(Value::Unsigned(index as u64))
    }

    fn get(&self, number: &Value) -> Result<&T, &'static str> {
        self.0.get(whole(number) as usize).map(|(_, client)| client).ok_or("there is no such client")
    }
}

impl<T> Default for Clients<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

fn start(host: &mut impl Host, work: impl Future<Output = WorkResult> + Send + 'static) -> Value {
    Value::Unsigned(host.start(Box::pin(work)).into())
}

fn start_here(host: &mut impl Host, work: impl Future<Output = WorkResult> + Send + 'static) -> Value {
    Value::Unsigned(host.start_here(Box::pin(work)).into())
}

fn start_for_effect(host: &mut impl Host, work: impl Future<Output = ()> + Send + 'static) -> Value {
    start(host, async {
        work.await;
        Ok(Value::Null)
    })
}

/// No result is an object, so that is the form of an error.
fn start_sql(
    host: &mut impl Host,
    work: impl Future<Output = Result<Value, sql::Error>> + Send + 'static,
) -> Value {
    start_here(host, async { work.await.or_else(sql::Error::into_value) })
}

fn bytes(value: &Value) -> &[u8] {
    if let Value::String(bytes) = value { bytes } else { &[] }
}

fn text(value: &Value) -> Text {
    if let Value::String(text) = value { text.clone() } else { Text::default() }
}

fn path(value: &Value) -> &Path {
    Path::new(OsStr::from_bytes(bytes(value)))
}

fn whole(value: &Value) -> u64 {
    if let Value::Unsigned(number) = value { *number } else { u64::MAX }
}
