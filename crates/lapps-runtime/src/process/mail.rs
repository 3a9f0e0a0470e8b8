//! What threads send to a worker.

use std::net::SocketAddr;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use lapps_hub::Members;
use lapps_net::{Id, Parcel, Rules};
use lapps_proto::Kind;

use super::capacity::{Admission, Seat};
use super::news::EncodedNews;

pub enum Mail {
    Arrival(Arrival),
    Send(Id, Kind, Box<[u8]>),
    Close(Id, u16, Box<str>),
    /// For these subscribers of a topic.
    News(Members, Arc<EncodedNews>),
    /// Close this share of the open WebSockets, for a drain.
    Shed(f64),
    /// For an application's worker that is to accept connections itself.
    Listen(Box<dyn Accept>),
    StopListening,
    Stop(Stop),
}

/// A connection for the worker to keep.
pub enum Arrival {
    Accepted(OwnedFd, Peer),
    Upgraded(Box<Parcel<Peer>>, Arc<Rules>),
    /// With a request for an application.
    Requested(Box<Parcel<Peer>>),
}

/// The server's ports.
pub trait Accept: Send {
    /// It becomes readable when clients wait.
    fn descriptor(&self) -> BorrowedFd<'_>;

    /// Accepts some of the clients. Those for the worker with this number go to `keep`, and the others are posted.
    /// Says when to call again, if more may wait.
    fn accept(&mut self, worker: usize, keep: &mut dyn FnMut(Arrival)) -> Option<Duration>;

    /// The descriptor stays open.
    fn close_ports(&mut self);
}

/// What the server keeps with each connection.
pub struct Peer {
    /// That of the client behind a trusted proxy, from a header of the PROXY protocol or else from the upgrade on.
    pub address: SocketAddr,
    pub admission: Admission,
    /// `None` for a socket of `app.connect`, which is no client.
    pub seat: Option<Seat>,
}

#[derive(Clone, Copy)]
pub struct Stop {
    /// For the close frames.
    pub code: u16,
    /// Peers that have not answered a close frame by then are cut off.
    pub drop_peers_at: Instant,
    /// An application's handlers and jobs may go on until then.
    pub cut_work_at: Instant,
    /// An application cuts off whatever connection is left by then.
    pub cut_off_at: Instant,
}

impl Mail {
    /// What a script's mail counts against the budget of its worker: its memory, and a byte for each delivery.
    pub(crate) fn counted_bytes(&self) -> Option<usize> {
        let bytes = match self {
            Self::Send(_, _, payload) => payload.len(),
            Self::Close(_, _, reason) => reason.len(),
            Self::News(members, news) => members.len() + news.bytes(),
            Self::Arrival(_) | Self::Shed(_) | Self::Listen(_) | Self::StopListening | Self::Stop(_) => {
                return None;
            }
        };
        Some(size_of::<Self>() + bytes)
    }
}
