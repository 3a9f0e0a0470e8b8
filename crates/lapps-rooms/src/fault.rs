//! Why a request to a room has no answer from its handler.

use serde::{Deserialize, Serialize};

/// A client may see the text, so it names neither a file nor a server. The log has those.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Fault {
    #[error("the room could not be reached in time, and has not run this")]
    Unreached,
    #[error("the room's store is not available, and the room has not applied this")]
    Unsaved,
    #[error("the server is stopping, and the room has not run this")]
    Stopping,
    #[error("the room has not answered in time, and may or may not have run this")]
    Timeout,
    #[error("the room's owner has been lost, and may or may not have run this")]
    OwnerLost,
    #[error("not a member of this room")]
    NotMember,
    #[error("100000 requests or 64 MiB are waiting for this room already")]
    MailboxFull,
    #[error("256 MiB of requests are waiting for rooms already")]
    BacklogFull,
    #[error("this connection is in 1000 rooms already")]
    TooManyJoined,
    #[error("this worker has 1000000 rooms awake already")]
    TooManyRooms,
    #[error("a cycle of calls: this room waits for that one, which waits for this one")]
    Cycle,
    #[error("the connection has closed")]
    Closed,
}

impl Fault {
    /// As in HTTP.
    pub fn status(self) -> u16 {
        match self {
            Self::Unreached | Self::Unsaved | Self::Stopping => 503,
            Self::Timeout | Self::OwnerLost => 504,
            Self::NotMember | Self::Closed => 410,
            Self::MailboxFull | Self::BacklogFull | Self::TooManyJoined | Self::TooManyRooms => 429,
            Self::Cycle => 508,
        }
    }
}
