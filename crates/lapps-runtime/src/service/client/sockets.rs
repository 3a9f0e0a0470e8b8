//! One instance's client connections: their handlers, and their events.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lapps_lua::ClientEvent;
use lapps_net::{Cause, Connections, Event, Id, Rules};
use lapps_proto::{Target, close};
use tracing::info;

use super::batch::Batch;
use super::dial::Dialer;
use super::inbox::{Inbox, Notice};
use super::patience::Patience;
use crate::io::dial::client_rules;
use crate::process::Process;

/// What servers that know LAppS's client expect.
const USER_AGENT: &str = "LAppS/0.7.0";

pub struct Sockets {
    pub(super) connections: Connections<Socket>,
    /// Each stays until the service closes it, or hears of its end.
    ids: HashMap<u64, Id>,
    last_handler: u64,
    pub(super) inbox: Inbox,
    /// Not read until the inbox has room.
    held: Vec<Id>,
    pub(super) batch: Batch,
    pub(super) is_in_pass: bool,
    /// Lua has the address of an event's bytes, so nothing may be read.
    pub(super) is_lent: bool,
    /// Those bytes, unless they are in `connections`.
    lent: Vec<u8>,
    pub(super) patience: Patience,
    dialer: Dialer,
    rules: Arc<Rules>,
    pub(super) process: &'static Process,
    service: String,
}

#[derive(Default)]
pub struct Socket {
    handler: u64,
    pub is_in_batch: bool,
    /// Why it was aborted.
    pub fault: Option<String>,
}

impl Sockets {
    pub fn new(
        process: &'static Process,
        connections: Connections<Socket>,
        patience: Patience,
        service: &str,
    ) -> Self {
        Self {
            connections,
            ids: HashMap::new(),
            last_handler: 0,
            inbox: Inbox::default(),
            held: Vec::new(),
            batch: Batch::default(),
            is_in_pass: false,
            is_lent: false,
            lent: Vec::new(),
            patience,
            dialer: Dialer::default(),
            rules: Arc::new(client_rules(process)),
            process,
            service: service.into(),
        }
    }

    pub fn open(&mut self, target: &Target) -> io::Result<u64> {
        // Frees the descriptors of closed sockets, and keeps handshakes going while a service opens thousands.
        if !self.is_in_pass && !self.is_lent {
            self.shelve_events(Duration::ZERO);
        }
        let session = target.is_tls.then(|| self.process.client_tls.session(&target.host)).transpose()?;
        let deadline = Instant::now() + self.rules.handshake_timeout;
        let socket = self.dialer.dial(target, &mut self.patience, deadline)?;
        let handler = self.last_handler + 1;
        let headers = [("Origin", &*target.origin()), ("User-Agent", USER_AGENT)];
        let data = Socket { handler, ..Socket::default() };
        let id = self.connections.connect(socket, session, (target, &headers), self.rules.clone(), data)?;
        self.connections.flush();
        self.ids.insert(handler, id);
        self.last_handler = handler;
        Ok(handler)
    }

    pub fn open_id(&self, handler: u64) -> Option<Id> {
        self.ids.get(&handler).copied().filter(|id| self.connections.is_open(*id))
    }

    pub fn close(&mut self, handler: u64) {
        if let Some(id) = self.ids.remove(&handler) {
            self.connections.leave(id, close::GOING_AWAY);
            self.connections.flush();
            self.inbox.note_close(|handler| self.ids.contains_key(&handler));
        }
    }

    /// Inside a pass, it goes on with that pass's events.
    pub fn begin_pass(&mut self, wait: Duration) -> bool {
        if self.is_lent {
            return false;
        }
        self.poll(if self.inbox.is_empty() { wait } else { Duration::ZERO });
        self.is_in_pass = true;
        true
    }

    pub fn next_event(&mut self) -> Option<(u64, ClientEvent, &[u8])> {
        let next = if self.is_in_pass {
            self.inbox.pop().map(Next::Notice).or_else(|| self.next_of_turn())
        } else {
            None
        };
        (self.is_in_pass, self.is_lent) = (next.is_some(), next.is_some());
        match next? {
            Next::Message(id, event) => Some((self.handler(id), event, self.connections.payload())),
            Next::Notice(Notice { handler, event, bytes }) => {
                if !matches!(event, ClientEvent::Opened | ClientEvent::Message(_)) {
                    self.ids.remove(&handler);
                }
                self.lent = bytes;
                Some((handler, event, &self.lent))
            }
        }
    }

    /// Runs the reactor for a turn, into the inbox. That ends a pass, which fresh events could prolong for ever.
    pub(super) fn shelve_events(&mut self, wait: Duration) {
        self.is_in_pass = false;
        self.poll(wait);
        while let Some(next) = self.next_of_turn() {
            match next {
                Next::Notice(notice) if !self.ids.contains_key(&notice.handler) => {}
                Next::Notice(notice) => self.inbox.push(notice),
                Next::Message(id, event) => {
                    let bytes = self.connections.payload().into();
                    self.inbox.push(Notice { handler: self.handler(id), event, bytes });
                    if self.inbox.is_full() {
                        self.connections.hold(id, true);
                        self.held.push(id);
                    }
                }
            }
        }
    }

    fn poll(&mut self, wait: Duration) {
        if !self.inbox.is_full() {
            self.held.drain(..).for_each(|id| self.connections.hold(id, false));
        }
        self.connections.poll(Some(wait)).expect("a reactor that was set up can wait");
    }

    fn next_of_turn(&mut self) -> Option<Next> {
        loop {
            let (id, (event, bytes)) = match self.connections.next_event() {
                Some(Event::Message(id, kind)) => return Some(Next::Message(id, ClientEvent::Message(kind))),
                Some(Event::Opened(id)) => (id, (ClientEvent::Opened, Vec::new())),
                Some(Event::Closed(id, cause)) => (id, self.describe_end(id, &cause)),
                None if self.connections.is_turn_over() => return None,
                _ => {
                    self.connections.flush();
                    continue;
                }
            };
            return Some(Next::Notice(Notice { handler: self.handler(id), event, bytes }));
        }
    }

    fn describe_end(&self, id: Id, cause: &Cause) -> (ClientEvent, Vec<u8>) {
        let text = match cause {
            Cause::CloseFrame(code, reason) => {
                return (ClientEvent::Closed, code.map_or(Vec::new(), |code| close::payload(code, reason)));
            }
            Cause::Tls(error) => self.process.client_tls.explain(error),
            _ => {
                self.connections.data(id).and_then(|it| it.fault.clone()).unwrap_or_else(|| cause.to_string())
            }
        };
        info!(target: "connections", "cws socket {} of `{}` has ended: {text}", self.handler(id), self.service);
        (
            if matches!(cause, Cause::Violation(_)) { ClientEvent::Violated } else { ClientEvent::Failed },
            text.into(),
        )
    }

    fn handler(&self, id: Id) -> u64 {
        self.connections.data(id).map_or(0, |socket| socket.handler)
    }
}

enum Next {
    /// Its bytes are still in the connections' input.
    Message(Id, ClientEvent),
    Notice(Notice),
}

/// Closing a socket on which the server still sends would reset it, and lose what the kernel has yet to deliver.
impl Drop for Sockets {
    fn drop(&mut self) {
        self.ids.drain().for_each(|(_, id)| self.connections.leave(id, close::GOING_AWAY));
        self.connections.flush();
        while !self.connections.ids().is_empty()
            && let Ok(slice) = self.patience.slice(None)
        {
            self.shelve_events(slice);
        }
    }
}
