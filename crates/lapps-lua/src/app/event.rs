//! What a state is given to do.

use crate::codes::codes;

#[derive(Debug, Clone, Copy)]
pub struct Event {
    pub kind: EventKind,
    /// That of a socket or of a request, or 0.
    pub handle: u64,
    /// A small number that no other socket has until this one has had its [`EventKind::Close`].
    pub slot: u32,
    /// Or the ticket of an [`EventKind::Answer`].
    pub route: u32,
    /// For the kinds that say so.
    pub code: u16,
}

codes! {
    /// The prelude counts on the first two being the lowest.
    pub enum EventKind {
        Text,
        Binary,
        /// A message on an RPC route.
        Call,
        /// The payload is its head.
        Request,
        /// A request whose body has yet to be asked for.
        RequestHead,
        /// A request that the host has an answer to, for middleware or `app.on_error`. The code is its status, and the
        /// body the lines of its headers. The route is 1 for a file.
        Visit,
        /// The code is 200 at the end of the body, 206 for a piece before that, the status to answer with if it is
        /// refused, or 0 if the client has gone.
        Body,
        /// A request for a WebSocket route or an event stream that Lua must admit.
        Upgrade,
        Open,
        /// With a code. The payload is the reason.
        Close,
        /// A stream that was full has room, or has lost its reader.
        Writable,
        Alarm,
        /// The socket moves to a newer state.
        Pack,
        Unpack,
        Load,
        /// A socket has ended while one of its handlers waits, so its `Close` must wait too.
        Gone,
        /// The route is the worker's place among them all, from 0, and the code their number.
        StartTasks,
        /// A newer state has taken over.
        Retire,
        /// The server stops, and its clients have gone.
        Stop,
        /// What comes next is not for this state.
        Leave,
        Answer,
        /// A socket of `app.connect` has an event.
        Heard,
        /// A task of a room. The route is its number, and the code a `RoomTask`.
        Room,
    }
}

impl EventKind {
    #[inline]
    pub fn is_message(self) -> bool {
        matches!(self, Self::Text | Self::Binary | Self::Call)
    }
}

impl From<EventKind> for Event {
    fn from(kind: EventKind) -> Self {
        Self { kind, handle: 0, slot: 0, route: 0, code: 0 }
    }
}
