//! Connections that begin with a header of the PROXY protocol, which comes before TLS.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use lapps_proto::proxy_header::{NoProxyHeader, ProxyHeader};

use super::state::Phase;
use super::{Cause, Connections, Event, Rules};
use crate::Id;
use crate::tls::Session;

impl<T> Connections<T> {
    /// Takes a proxy's non-blocking socket. [`Event::Proxied`] follows, and then [`Event::Request`].
    pub fn accept_proxy(&mut self, socket: OwnedFd, rules: Arc<Rules>, data: T) -> io::Result<Id> {
        let id = self.accept(socket, None, rules, data)?;
        self.proceed(id.slot(), Phase::ProxyHeader);
        Ok(id)
    }

    /// Right after [`Event::Proxied`]. What has come behind the header is then the first records.
    pub fn start_tls(&mut self, id: Id, session: Box<Session>) {
        let input = &mut self.input;
        assert!(input.is_of(id), "the header is the last event");
        input.records.extend(&input.bytes.bytes()[input.decoded_bytes..]);
        input.bytes.clear();
        (input.decoded_bytes, input.payload) = (0, None);
        self.slots[id.slot()].tls = Some(session);
        if self.decrypt(id.slot()) {
            self.slots[id.slot()].at_end = true;
            self.reactor.set_reading(id.slot(), false);
        }
    }

    #[cold]
    pub(super) fn decode_proxy_header(&mut self, id: Id) -> Option<Event> {
        let parsed = ProxyHeader::parse(self.input.rest());
        let header =
            parsed.map_err(|NoProxyHeader| self.break_off(id.slot(), Cause::NoProxyHeader)).ok()??;
        self.input.lend(header.length);
        // Its time runs on, so that the header and the request share one timeout.
        self.slots[id.slot()].phase = Phase::Handshake;
        Some(Event::Proxied(id, header.client.map(Box::new)))
    }
}
