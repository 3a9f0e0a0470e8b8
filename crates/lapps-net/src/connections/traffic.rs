//! Plain counts of what has passed through the connections of one thread.

use lapps_proto::close;

use super::Cause;

#[derive(Debug, Clone, Copy, Default)]
pub struct Traffic {
    pub messages_received: u64,
    /// Those that were queued. A broadcast counts once for each receiver.
    pub messages_sent: u64,
    /// As the sockets carry them, with HTTP, framing and TLS.
    pub bytes_received: u64,
    pub bytes_sent: u64,
    /// WebSockets on the server's side.
    pub opened: u64,
    /// The same, in the order of [`Self::CAUSES`], as they stop being open.
    pub closed: [u64; Self::CAUSES.len()],
    /// From 2xx to 5xx.
    pub responses: [u64; 4],
}

/// In the order of [`Traffic::CAUSES`].
#[derive(Clone, Copy)]
pub(super) enum Closer {
    Client,
    Dropped,
    Protocol,
    Idle,
    Slow,
    Policy,
    Error,
    Shutdown,
    Service,
}

impl Traffic {
    pub const CAUSES: [&str; 9] =
        ["client", "dropped", "protocol", "idle", "slow", "policy", "error", "shutdown", "service"];

    pub fn add(&mut self, other: &Self) {
        self.messages_received += other.messages_received;
        self.messages_sent += other.messages_sent;
        self.bytes_received += other.bytes_received;
        self.bytes_sent += other.bytes_sent;
        self.opened += other.opened;
        self.closed.iter_mut().zip(other.closed).for_each(|(sum, count)| *sum += count);
        self.responses.iter_mut().zip(other.responses).for_each(|(sum, count)| *sum += count);
    }

    pub fn open(&self) -> u64 {
        self.opened.saturating_sub(self.closed.iter().sum())
    }

    #[inline]
    pub(super) fn count_response(&mut self, status: u16) {
        self.responses[usize::from(status / 100).clamp(2, 5) - 2] += 1;
    }
}

impl Closer {
    /// Of a close frame that we send first.
    pub fn of_code(code: u16) -> Self {
        match code {
            close::UNSUPPORTED_DATA => Self::Protocol,
            close::POLICY_VIOLATION => Self::Policy,
            close::INTERNAL_ERROR => Self::Error,
            close::GOING_AWAY | close::SERVICE_RESTART => Self::Shutdown,
            _ => Self::Service,
        }
    }

    pub fn of_cause(cause: &Cause) -> Self {
        match cause {
            Cause::CloseFrame(..) => Self::Client,
            Cause::Violation(_) | Cause::Tls(_) => Self::Protocol,
            Cause::Idle => Self::Idle,
            Cause::TooSlow | Cause::OverBudget => Self::Slow,
            Cause::Aborted => Self::Shutdown,
            _ => Self::Dropped,
        }
    }
}
