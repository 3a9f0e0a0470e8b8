//! The LAppS protocol between a service and its host: documents in, documents out.

use std::cell::{Cell, RefCell};
use std::mem;
use std::rc::Rc;

use lapps_doc::{Value, cbor};
use lapps_proto::rpc;
use lapps_proto::{Kind, close};
use mlua::{Lua, Table};

use crate::call::{self, Call, Content, Outcome};
use crate::native::{ServiceEvent, whole};
use crate::nljson::Tree;
use crate::{Event, Host, nljson};

/// A larger buffer is not kept for the next send.
const BUFFER_BYTES_MAX: usize = 64 << 10;

pub fn open<H: Host>(lua: &Lua, host: Rc<RefCell<H>>) -> mlua::Result<Table> {
    let (sender, recent, buffer) = (host.clone(), Recent::default(), Cell::default());
    lua.create_table_from([
        ("next_event", call::function(lua, move |call| next_event(call, &host, &recent))?),
        ("send", call::function(lua, move |call| send(call, &sender, &buffer))?),
    ])
}

/// The last two messages, whose memory the next ones take over.
#[derive(Default)]
struct Recent {
    latest: Cell<Option<Rc<Tree>>>,
    /// It rests for one message, because a response that the service reuses shares its params until then.
    earlier: Cell<Value>,
}

impl Recent {
    #[inline]
    fn take_spare(&self) -> Value {
        self.earlier.replace(self.latest.take().and_then(|tree| tree.pack()).unwrap_or_default())
    }
}

/// Gives a message's type, handler and document; or a number of [`ServiceEvent`], with a handler for a disconnection.
fn next_event<H: Host>(call: &Call, host: &RefCell<H>, recent: &Recent) -> Outcome {
    let (kind, handler, message) = next_for_service(&mut *host.borrow_mut(), recent.take_spare());
    call.push_number(kind.into());
    call.push_number(handler as f64);
    let Some(message) = message else { return Ok(2) };
    recent.latest.set(Some(message.clone()));
    nljson::push_tree(call, message);
    Ok(3)
}

/// Answers what the service must not see. The connection is the host's own and open, so it takes the answer.
#[inline]
fn next_for_service(host: &mut impl Host, mut spare: Value) -> (i8, u64, Option<Rc<Tree>>) {
    loop {
        match host.next_event() {
            Event::Message(handler, Kind::Binary) => {
                match rpc::read_cbor(host.payload(), mem::take(&mut spare)) {
                    Ok((message_type, message)) => {
                        return (
                            message_type as i8,
                            handler,
                            Some(Rc::new(Tree::decoded(message, host.payload()))),
                        );
                    }
                    Err(rejection) => _ = host.send(handler, Kind::Binary, &cbor::to_vec(&rejection.reply())),
                }
            }
            Event::Message(handler, Kind::Text) => {
                _ = host.close(
                    handler,
                    close::UNSUPPORTED_DATA,
                    "this service takes CBOR in binary messages",
                );
            }
            Event::Disconnect(handler) => return (ServiceEvent::Disconnect as i8, handler, None),
            Event::Stop => return (ServiceEvent::Stop as i8, 0, None),
        }
    }
}

/// Takes a handler and a document. Gives 0, the number of a [`crate::Refused`], or a text.
fn send<H: Host>(call: &Call, host: &RefCell<H>, buffer: &Cell<Vec<u8>>) -> Outcome {
    let (handler, slot) = (whole(call.argument(1).number().unwrap_or(0.0)), call.argument(2));
    let encoded = nljson::snapshot(slot).and_then(|message| {
        rpc::check_outbound(&message)?;
        let mut bytes = buffer.take();
        bytes.clear();
        cbor::encode(&message, &mut bytes);
        Ok(bytes)
    });
    match encoded {
        Ok(bytes) => {
            let sent = host.borrow_mut().send(handler, Kind::Binary, &bytes);
            if bytes.capacity() <= BUFFER_BYTES_MAX {
                buffer.set(bytes);
            }
            call.push_number(sent.map_or_else(|refused| f64::from(refused as u8), |()| 0.0));
        }
        Err(reason) if matches!(slot.content(), Content::Data) && !nljson::is_document(slot) => {
            return Err(reason);
        }
        Err(reason) => call.push_string(reason.as_bytes()),
    }
    Ok(1)
}
