//! The LAppS protocol for `app.rpc`: a message becomes arguments, and a result becomes a response.

use std::cell::RefCell;
use std::rc::Rc;

use lapps_proto::rpc::{Encoding, Envelope, Rejection};

use super::binder::Binder;
use super::decode::{Budget, Refusal};
use super::encode::{append, handle_of, with_buffer};
use super::host::Host;
use super::tables::{Tables, conclude};
use crate::call::{Call, Content, Outcome};

/// More than any Lua function names.
const PARAMS_MAX: usize = 255;

/// A message up to this size is decoded in one reading, whatever its method.
const HARMLESS_BYTES_MAX: usize = 4096;

struct Calls<H> {
    host: Rc<RefCell<H>>,
    tables: Tables,
    memory_limit: usize,
}

pub fn bind<H: Host>(binder: &Binder<H>, memory_limit: usize) -> mlua::Result<()> {
    let calls = Rc::new(Calls { host: binder.context.host.clone(), tables: binder.tables, memory_limit });
    let (reader, replier) = (calls.clone(), calls.clone());
    binder.add_direct("read_call", move |call, _| reader.read(call))?;
    binder.add_direct("send_result", move |call, _| replier.answer(call, true))?;
    binder.add_direct("send_document", move |call, _| calls.answer(call, false))
}

impl<H: Host> Calls<H> {
    /// Takes the handle of the last event, the route's limit, a table that has the names of its methods, a table for
    /// the params, and whether ids count. Gives the method, whether a response is due, the number of params, and the
    /// id. The params of a long message are decoded only for a method that exists. Gives nothing if it has refused the
    /// message itself.
    fn read(&self, call: &Call) -> Outcome {
        let handle = handle_of(call);
        let Some(encoding) = self.host.borrow().encoding(handle) else { return Ok(0) };
        let (mut envelope, takes_ids) = (Envelope::default(), call.argument(5).is_true());
        let pushed = self.push_call(call, encoding, &mut envelope);
        match (pushed, takes_ids.then(|| envelope.call_id()).flatten()) {
            (Ok(3), Some(id)) => {
                call.push_number(id as f64);
                Ok(4)
            }
            (Ok(count), _) => Ok(count),
            (Err(rejection), id) => {
                let write = |bytes: &mut _| {
                    encoding.write(&rejection.reply_to(id), bytes).map_err(|it| it.to_string())
                };
                self.send(handle, encoding, write).map(|_| 0)
            }
        }
    }

    #[inline]
    fn push_call(&self, call: &Call, encoding: Encoding, envelope: &mut Envelope) -> Result<i32, Rejection> {
        let (Some(route_limit), Content::Table(methods), Content::Table(params)) =
            (call.argument(2).number(), call.argument(3).content(), call.argument(4).content())
        else {
            return Ok(0);
        };
        let mut is_wanted = true;
        if self.host.borrow().payload().len() > HARMLESS_BYTES_MAX {
            encoding.feed(self.host.borrow().payload(), envelope)?;
            is_wanted = methods.has_field(method_of(envelope)?) && envelope.param_count > 0;
            if is_wanted {
                let budget = Budget::for_client(route_limit as usize, self.memory_limit);
                let admitted = budget.admit(encoding, self.host.borrow().payload());
                admitted.map_err(|refusal| Rejection::Unreadable(Refusal::reason(&refusal)))?;
                *envelope = Envelope::default();
            }
        }
        if is_wanted {
            let host = self.host.borrow();
            let pushed =
                self.tables.codec.push_params(call, (encoding, host.payload()), envelope, PARAMS_MAX)?;
            drop(host);
            method_of(envelope)?;
            params.take_items(call, envelope.param_count);
            pushed.collect_if_due();
        }
        let count = if is_wanted { envelope.param_count } else { 0 };
        call.push_string(envelope.method.as_deref().unwrap_or_default());
        call.push_boolean(envelope.is_request());
        call.push_number(count as f64);
        Ok(3)
    }

    /// Takes a handle, and a method's result or a whole message. Gives whether it is sent, or nil and a reason.
    fn answer(&self, call: &Call, is_result: bool) -> Outcome {
        let (handle, slot) = (handle_of(call), call.argument(2));
        let Some(encoding) = self.host.borrow().encoding(handle) else {
            call.push_boolean(false);
            return Ok(1);
        };
        let has_value = !is_result || !matches!(slot.content(), Content::Nil);
        let (before, after) = if is_result { encoding.around_result(has_value) } else { Default::default() };
        let sent = self.send(handle, encoding, |bytes| {
            bytes.extend_from_slice(before);
            if has_value {
                append(call, self.tables, slot, encoding, bytes)?;
            }
            bytes.extend_from_slice(after);
            Ok(())
        });
        conclude(call, sent.map(|it| call.push_boolean(it)))
    }

    #[inline]
    fn send(
        &self,
        handle: u64,
        encoding: Encoding,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), String>,
    ) -> Result<bool, String> {
        with_buffer(|bytes| {
            write(bytes).map(|()| self.host.borrow_mut().send(handle, encoding.kind(), bytes))
        })
    }
}

#[inline]
fn method_of(envelope: &Envelope) -> Result<&[u8], Rejection> {
    envelope.check(true).map_err(Rejection::Invalid)?;
    if envelope.param_count > PARAMS_MAX {
        return Err(Rejection::Invalid("`params` may have 255 items at most"));
    }
    Ok(envelope.method.as_deref().unwrap_or_default())
}
