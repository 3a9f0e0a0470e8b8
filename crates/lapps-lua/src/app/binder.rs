//! Makes Lua functions of the host's calls. None raises: one that can fail gives nil and a reason, and the prelude
//! blames the script's line.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use lapps_hub::TopicError;
use lapps_proto::close;
use lapps_proto::http::Fields;
use lapps_rooms::Fault;
use mlua::{FromLuaMulti, IntoLuaMulti, Lua, Table};

use super::host::{Answer, Host, Reason};
use super::stopwatch::Stopwatch;
use super::tables::Tables;
use crate::call::{self, Call, Outcome, Slot};
use crate::codes::codes;

/// What the calls of one state work with.
pub struct Context<H> {
    pub host: Rc<RefCell<H>>,
    pub stopwatch: Arc<Stopwatch>,
    /// Those of the response that Lua is putting together.
    pub fields: RefCell<Fields>,
}

pub struct Binder<'a, H> {
    pub lua: &'a Lua,
    pub context: &'a Rc<Context<H>>,
    pub tables: Tables,
    pub calls: Table,
}

codes! {
    /// The third result of a call on a topic that has failed.
    pub enum TopicFault {
        Gap,
        Closed,
        TooManySubscriptions,
        Other,
    }
}

impl<H: Host> Context<H> {
    /// Lends a string, or for `true` the payload of the last event. No Lua may run meanwhile.
    #[inline]
    pub fn with_bytes<T>(&self, slot: Slot, read: impl FnOnce(&[u8]) -> T) -> Option<T> {
        if slot.is_true() { Some(read(self.host.borrow().payload())) } else { slot.with_string(read) }
    }
}

impl<H: Host> Binder<'_, H> {
    /// The arguments are converted before the host is borrowed, and the results after.
    pub fn add<A: FromLuaMulti, R: IntoLuaMulti>(
        &self,
        name: &str,
        body: impl Fn(&mut H, A) -> R + 'static,
    ) -> mlua::Result<()> {
        let host = self.context.host.clone();
        self.calls
            .set(name, self.lua.create_function(move |_, given| Ok(body(&mut host.borrow_mut(), given)))?)
    }

    /// For a call that is hot, or passes tables. It must hold no borrow of the host across a push.
    pub fn add_direct(
        &self,
        name: &str,
        body: impl Fn(&Call, &Context<H>) -> Outcome + 'static,
    ) -> mlua::Result<()> {
        let context = self.context.clone();
        self.calls.set(name, call::function(self.lua, move |call| body(call, &context))?)
    }
}

/// Pushes the value, or nil and a reason. Returns how many results that makes.
pub fn push_answer(call: &Call, tables: Tables, answer: Answer) -> i32 {
    let reason = match answer {
        Ok(value) => {
            tables.push(call, &value);
            return 1;
        }
        Err(reason) => reason,
    };
    let error = match reason {
        Reason::Topic(error) => error,
        Reason::Room(fault) => return push_fault(call, fault),
        Reason::Text(text) => {
            call.push_nil();
            call.push_string(text.as_bytes());
            return 2;
        }
    };
    call.push_nil();
    call.push_string(error.to_string().as_bytes());
    call.push_number(f64::from(match error {
        TopicError::Gap => TopicFault::Gap,
        TopicError::MemberIsGone => TopicFault::Closed,
        TopicError::TooManySubscriptions => TopicFault::TooManySubscriptions,
        _ => TopicFault::Other,
    } as u8));
    3
}

/// Pushes nil, a reason and a status. Returns how many results that makes.
pub fn push_fault(call: &Call, fault: Fault) -> i32 {
    call.push_nil();
    call.push_string(fault.to_string().as_bytes());
    call.push_number(fault.status().into());
    3
}

pub fn close_code(number: f64) -> Result<u16, &'static str> {
    let code = Some(number as u16).filter(|&code| f64::from(code) == number && close::is_valid(code));
    code.ok_or("a close code is 1000 to 1003, 1007 to 1014, or 3000 to 4999")
}
