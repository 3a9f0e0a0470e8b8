//! What a client knows of each of its connections.

use std::time::Instant;

use lapps_net::Id;

#[derive(Clone, Copy)]
pub struct Peer {
    pub number: u32,
    pub is_open: bool,
    /// Has had its echo while reconnecting, or its probe.
    pub is_served: bool,
    pub sent: u64,
    pub received: u64,
    /// The write that is being answered, counted from the start of the step, and how much of it has come.
    pub round: u64,
    pub frames_answered: u32,
    pub waiting_since: Instant,
}

impl Peer {
    pub fn new(number: u32, sequence: u64) -> Self {
        Self {
            number,
            is_open: false,
            is_served: false,
            sent: sequence,
            received: sequence,
            round: 0,
            frames_answered: 0,
            waiting_since: Instant::now(),
        }
    }
}

/// The connection that sends in a fan-out.
pub struct Publisher {
    pub id: Id,
    pub published: u64,
    pub probed_at: Option<Instant>,
    /// The progress of all threads when it was last seen to grow or to be complete, and the time of that.
    pub last_progress: (u64, Instant),
}
