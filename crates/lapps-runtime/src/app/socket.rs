//! What is known of one WebSocket connection. Most need no more than these 32 bytes.

use std::net::SocketAddr;
use std::time::Instant;

use lapps_net::Id;
use lapps_proto::deflate::Agreement;
use lapps_proto::rpc::Encoding;

use super::backlog::{Allowance, Backlog};
use crate::process::Admission;

pub struct Socket {
    pub id: Id,
    /// The version whose state has its `conn`, and its route there.
    pub version: u32,
    pub route: u32,
    /// Tells it from an earlier socket with the same id.
    pub epoch: u16,
    /// On an RPC route.
    pub encoding: Option<Encoding>,
    pub is_event_stream: bool,
    pub stage: Stage,
    pub migration: Migration,
    /// Its handler waits.
    pub is_busy: bool,
    /// Nothing stands between a message and its handler.
    pub is_straight: bool,
    pub detail: Option<Box<Detail>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// It has yet to have its `open`.
    New,
    /// Its `open` has begun.
    Opening,
    Open,
    /// It has had its `close`.
    Finished,
}

/// How far a socket has come towards the current version.
#[derive(Clone, Copy, PartialEq)]
pub enum Migration {
    NotBegun,
    Packed,
    /// The current version has no route for the socket, so the socket ends on the old one.
    Impossible,
}

#[derive(Default)]
pub struct Detail {
    /// The socket's own, if its route's path has names in it.
    pub path: Option<Box<str>>,
    pub protocol: Option<Box<str>>,
    pub deflate: Option<Agreement>,
    pub allowance: Option<Allowance>,
    pub pending: Option<Box<Pending>>,
}

/// What the handlers of a socket have yet to be given.
#[derive(Default)]
pub struct Pending {
    pub backlog: Backlog,
    /// Concurrent calls that wait.
    pub calls_aside: u8,
    /// `conn.user` and `conn.state`, between two versions.
    pub packed: Option<Vec<u8>>,
    /// The code with which the server closes it, once the backlog has been handled.
    pub closes_with: Option<u16>,
    /// The code and reason of whoever closed first.
    pub close_reason: Option<(u16, String)>,
    /// Once the connection has ended, and can no longer be asked for it.
    pub last_address: Option<SocketAddr>,
    /// A client that has left a backlog behind still counts as a connection.
    pub admission: Option<Admission>,
}

impl Socket {
    pub fn make_pending(&mut self) -> &mut Pending {
        self.is_straight = false;
        self.detail.get_or_insert_default().pending.get_or_insert_default()
    }

    pub fn pending(&mut self) -> Option<&mut Pending> {
        self.detail.as_mut()?.pending.as_deref_mut()
    }

    pub fn has_calls_aside(&mut self) -> bool {
        self.pending().is_some_and(|it| it.calls_aside > 0)
    }

    pub fn allowance(&mut self) -> Option<&mut Allowance> {
        self.detail.as_mut()?.allowance.as_mut()
    }

    pub fn deflate(&self) -> Option<Agreement> {
        self.detail.as_ref()?.deflate
    }

    pub fn set_rate(&mut self, rate: Option<f64>, now: impl FnOnce() -> Instant) {
        if rate.is_some() || self.detail.is_some() {
            self.detail.get_or_insert_default().allowance = rate.map(|rate| Allowance::new(rate, now()));
        }
    }

    /// When the socket has no more events. Gives back the memory that it does not need.
    pub fn rest(&mut self) {
        if let Some(detail) = &mut self.detail {
            detail.pending.take_if(|pending| pending.close_reason.is_none());
        }
        self.detail.take_if(|detail| {
            matches!(
                **detail,
                Detail { path: None, protocol: None, deflate: None, allowance: None, pending: None }
            )
        });
        self.is_straight =
            self.detail.as_ref().is_none_or(|it| it.allowance.is_none() && it.pending.is_none());
    }
}
