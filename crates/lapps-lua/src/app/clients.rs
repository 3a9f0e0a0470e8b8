//! The calls behind `app.fetch`, `app.postgres`, `app.redis` and `app.jwt`. Documents go in, and mostly tickets come
//! out. The prelude has checked the types of the arguments.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use lapps_doc::Value;
use lapps_outbound::fetch::Request;
use lapps_outbound::jwt::{Verdict, Verifier};
use lapps_outbound::postgres::{self, Database, Statement, Transaction};
use lapps_outbound::redis::{self, Command, Redis};
use mlua::{Lua, Table};

use super::host::{Host, WorkResult};
use super::tables::{Tables, conclude};
use crate::call::{self, Call};

/// Of each kind, in one state.
const CLIENTS_MAX: usize = 1024;

/// What a state holds, and Lua names by number. It ends with the state, which rolls back the transactions.
#[derive(Default)]
struct Held {
    databases: Clients<Arc<postgres::Pipeline>>,
    redises: Clients<Arc<redis::Client>>,
    verifiers: Clients<Verifier>,
    transactions: HashMap<u64, Arc<Transaction>>,
    last_transaction: u64,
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
    exporter.add("fetch", |host, _, [url, options]| {
        Ok(start(host, Request::new(bytes(url), options)?.fetch()))
    })?;
    export_postgres(&exporter)?;
    export_redis(&exporter)?;
    export_jwt(&exporter)
}

fn export_postgres<H: Host>(exporter: &Exporter<H>) -> mlua::Result<()> {
    exporter.add("open_postgres", |_, held, key @ [url, options]| {
        held.databases.open(key, || Database::open(bytes(url), options).map(postgres::Pipeline::new))
    })?;
    exporter.add("query", |host, held, [database, transaction, sql, parameters, wants_rows]| {
        let statement = Statement::new(bytes(sql), parameters, *wants_rows == Value::Bool(true))?;
        Ok(match transaction {
            Value::Null => start_sql(host, held.databases.get(database)?.clone().query(statement)),
            number => start_sql(host, held.transaction(number)?.query(statement)),
        })
    })?;
    exporter.add("new_transaction", |_, held, [database]| {
        held.last_transaction += 1;
        held.transactions
            .insert(held.last_transaction, Transaction::new(held.databases.get(database)?.database.clone()));
        Ok(Value::Unsigned(held.last_transaction))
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
    exporter.add("drop_transaction", |_, held, [number]| {
        Ok(Value::Bool(held.transactions.remove(&whole(number)).is_some()))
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
    fn transaction(&self, number: &Value) -> Result<Arc<Transaction>, &'static str> {
        self.transactions.get(&whole(number)).cloned().ok_or("the transaction has ended")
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
    work: impl Future<Output = Result<Value, postgres::Error>> + Send + 'static,
) -> Value {
    start_here(host, async { work.await.or_else(postgres::Error::into_value) })
}

fn bytes(value: &Value) -> &[u8] {
    if let Value::String(bytes) = value { bytes } else { &[] }
}

fn whole(value: &Value) -> u64 {
    if let Value::Unsigned(number) = value { *number } else { u64::MAX }
}
