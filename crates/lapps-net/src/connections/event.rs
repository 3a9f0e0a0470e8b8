//! What the owner is told about its connections.

use std::net::SocketAddr;

use lapps_proto::Kind;

use super::{Cause, Upload};
use crate::Id;

#[derive(Debug)]
pub enum Event {
    /// `Connections::payload` is the message.
    Message(Id, Kind),
    /// `Connections::payload` is the head of a request, to be upgraded, refused, passed on or responded to.
    Request(Id),
    /// A proxy has sent its header, with its client if it has one. `Connections::start_tls` may follow at once.
    Proxied(Id, Option<Box<SocketAddr>>),
    /// The same request again, after `Connections::receive_body`.
    Uploaded(Id, Box<Upload>),
    /// `Connections::write_body` can go on, or a connection that `Connections::is_behind` has caught up.
    Writable(Id),
    /// A server has accepted our upgrade. `Connections::payload` is the head of its response.
    Opened(Id),
    /// The last event of every connection that was not detached, refused or left. The id is good until the next event.
    Closed(Id, Box<Cause>),
    /// The owner must free the backlog that it still counts for a connection which has closed.
    BacklogOverBudget(Id),
    /// The `Waker` was used.
    Woken,
    /// The descriptor that `Connections::watch` was given with this mark has become readable.
    Watched(u8),
}

/// The connection has closed, or there never was one with that id.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Gone;
