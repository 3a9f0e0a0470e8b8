//! The calls of `conn:call` that clients have yet to answer. Each goes by its ticket, on the wire too.

use std::collections::HashMap;

use lapps_lua::app::Ticket;
use lapps_net::Id;
use lapps_proto::rpc::{ANSWER_METHOD, Encoding, Envelope};

/// For one connection.
const QUESTIONS_MAX: usize = 1000;

#[derive(Default)]
pub struct Questions {
    by_ticket: HashMap<Ticket, Id>,
    /// None is empty.
    by_socket: HashMap<Id, Vec<Ticket>>,
}

impl Questions {
    #[inline]
    pub fn are_open(&self, id: Id) -> bool {
        !self.by_socket.is_empty() && self.by_socket.contains_key(&id)
    }

    pub fn has_room(&self, id: Id) -> bool {
        self.by_socket.get(&id).is_none_or(|tickets| tickets.len() < QUESTIONS_MAX)
    }

    pub fn add(&mut self, id: Id, ticket: Ticket) {
        self.by_ticket.insert(ticket, id);
        self.by_socket.entry(id).or_default().push(ticket);
    }

    /// Gives the socket that was asked.
    pub fn remove(&mut self, ticket: Ticket) -> Option<Id> {
        let id = self.by_ticket.remove(&ticket)?;
        let tickets = self.by_socket.get_mut(&id)?;
        tickets.retain(|&other| other != ticket);
        if tickets.is_empty() {
            self.by_socket.remove(&id);
        }
        Some(id)
    }

    pub fn tickets(&self) -> Vec<Ticket> {
        self.by_ticket.keys().copied().collect()
    }

    pub fn tickets_of(&self, id: Id) -> Vec<Ticket> {
        self.by_socket.get(&id).cloned().unwrap_or_default()
    }

    /// The question that a message of this socket answers. No client can answer for another.
    pub fn answered_by(&self, id: Id, encoding: Encoding, message: &[u8]) -> Option<Ticket> {
        let mut envelope = Envelope::default();
        encoding.feed(message, &mut envelope).ok()?;
        let ticket =
            envelope.cid().filter(|_| envelope.method.as_deref() == Some(ANSWER_METHOD.as_bytes()))?
                as Ticket;
        (self.by_ticket.get(&ticket) == Some(&id)).then_some(ticket)
    }
}
