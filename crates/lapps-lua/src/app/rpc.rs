//! The LAppS protocol for `app.rpc`: a message becomes arguments, and a result becomes a response.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use lapps_doc::json::EncodeError;
use lapps_proto::rpc::{Encoding, Envelope, Rejection};

use super::binder::Binder;
use super::decode::{Budget, Refusal};
use super::host::Host;
use super::tables::{KEPT_BYTES_MAX, Spare, Tables, conclude};
use crate::call::{Call, Content, Outcome};
use crate::internals::Decoder;
use crate::native::whole;

/// More than any Lua function names.
const PARAMS_MAX: usize = 255;

struct Exchange<H> {
    host: Rc<RefCell<H>>,
    tables: Tables,
    decoder: Rc<Decoder>,
    memory_limit: usize,
    last_answer: Spare,
    buffer: Cell<Vec<u8>>,
}

pub fn bind<H: Host>(binder: &Binder<H>, decoder: Rc<Decoder>, memory_limit: usize) -> mlua::Result<()> {
    let (host, tables, (last_answer, buffer)) =
        (binder.context.host.clone(), binder.tables, Default::default());
    let exchange = Rc::new(Exchange { host, tables, decoder, memory_limit, last_answer, buffer });
    let (reader, replier) = (exchange.clone(), exchange.clone());
    binder.add_direct("read_call", move |call, _| reader.read(call))?;
    binder.add_direct("send_result", move |call, _| replier.answer(call, true))?;
    binder.add_direct("send_document", move |call, _| exchange.answer(call, false))
}

impl<H: Host> Exchange<H> {
    /// Takes the handle of the last event, the route's limit, a table that has the names of its methods, and a table
    /// for the params. Gives the method, whether a response is due, and the number of params, which it decodes only
    /// for a method that exists. Gives nothing if it has refused the message itself.
    fn read(&self, call: &Call) -> Outcome {
        let handle = handle_of(call);
        let Some(encoding) = self.host.borrow().encoding(handle) else { return Ok(0) };
        self.push_call(call, encoding).or_else(|rejection| {
            self.send(handle, encoding, |bytes| encoding.write(&rejection.reply(), bytes)).map(|_| 0)
        })
    }

    #[inline]
    fn push_call(&self, call: &Call, encoding: Encoding) -> Result<i32, Rejection> {
        let (Some(route_limit), Content::Table(methods), Content::Table(params)) =
            (call.argument(2).number(), call.argument(3).content(), call.argument(4).content())
        else {
            return Ok(0);
        };
        let mut envelope = Envelope::default();
        encoding.feed(self.host.borrow().payload(), &mut envelope)?;
        envelope.check(true).map_err(Rejection::Invalid)?;
        if envelope.param_count > PARAMS_MAX {
            return Err(Rejection::Invalid("`params` may have 255 items at most"));
        }
        let method = envelope.method.as_deref().unwrap_or_default();
        let count = if methods.has_field(method) { envelope.param_count } else { 0 };
        if count > 0 {
            let host = self.host.borrow();
            let admitted =
                Budget::for_client(route_limit as usize, self.memory_limit).admit(encoding, host.payload());
            admitted.map_err(|refusal| Rejection::Unreadable(Refusal::reason(&refusal)))?;
            let pushed = self.decoder.push(call, (encoding, host.payload()), Some(&envelope))?;
            drop(host);
            params.take_items(call, count);
            pushed.collect_if_due();
        }
        call.push_string(method);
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
        let is_nil = matches!(slot.content(), Content::Nil);
        let value = self.tables.read(call, slot, encoding == Encoding::Json, self.last_answer.take());
        let sent = value.map_err(|unfit| unfit.to_string()).and_then(|value| {
            let sent = self.send(handle, encoding, |bytes| match is_result {
                true => encoding.write_success((!is_nil).then_some(&value), bytes),
                false => encoding.write(&value, bytes),
            });
            self.last_answer.keep(value);
            sent
        });
        conclude(call, sent.map(|it| call.push_boolean(it)))
    }

    fn send(
        &self,
        handle: u64,
        encoding: Encoding,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), EncodeError>,
    ) -> Result<bool, String> {
        let mut bytes = self.buffer.take();
        bytes.clear();
        write(&mut bytes).map_err(|error| error.to_string())?;
        let is_sent = self.host.borrow_mut().send(handle, encoding.kind(), &bytes);
        if bytes.capacity() <= KEPT_BYTES_MAX {
            self.buffer.set(bytes);
        }
        Ok(is_sent)
    }
}

fn handle_of(call: &Call) -> u64 {
    whole(call.argument(1).number().unwrap_or(0.0))
}
