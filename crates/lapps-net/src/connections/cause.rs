//! Why a connection ends, and the close frame that the peer is then owed.

use std::{fmt, io};

use lapps_proto::handshake::Rejection;
use lapps_proto::http::Refusal;
use lapps_proto::{Violation, close};

use crate::tls;

/// Why a connection ended.
#[derive(Debug)]
pub enum Cause {
    /// The peer closed, or answered our close, with this code and reason.
    CloseFrame(Option<u16>, String),
    /// The peer's stream ended without a close frame.
    Dropped,
    Violation(Violation),
    /// More output waited than `max_buffered` allows.
    TooSlow,
    /// It was among the worst holders of buffers when the process passed its `Budget`.
    OverBudget,
    Idle,
    /// The peer did not finish the opening or the closing handshake.
    TimedOut,
    /// The peer's request never reached the owner.
    Refused(Refusal),
    /// The peer has begun with something else.
    NoProxyHeader,
    /// No request may follow its last.
    Served,
    Rejected(Rejection),
    Tls(tls::Error),
    Socket(io::Error),
    /// By `Connections::abort`.
    Aborted,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CloseFrame(Some(code), reason) => write!(f, "the peer closed with {code} {reason:?}"),
            Self::CloseFrame(None, _) => f.write_str("the peer closed"),
            Self::Dropped => f.write_str("the peer left without a close frame"),
            Self::Violation(violation) => violation.fmt(f),
            Self::TooSlow => f.write_str("the peer reads too slowly"),
            Self::OverBudget => f.write_str("the server's buffers have passed `buffer_budget`"),
            Self::Idle => f.write_str("the peer was silent for too long"),
            Self::TimedOut => f.write_str("the peer did not answer in time"),
            Self::Refused(refusal) => write!(f, "refused with {}", refusal.explain().0),
            Self::NoProxyHeader => f.write_str("it has sent no valid header of the PROXY protocol"),
            Self::Served => f.write_str("its last request is answered"),
            Self::Rejected(Rejection::Status(status)) => {
                write!(f, "the server answered with status {status}")
            }
            Self::Rejected(Rejection::Malformed) => {
                f.write_str("the server's answer is not a WebSocket upgrade")
            }
            Self::Tls(error) => match tls::distrust_in_words(error) {
                Some(words) => write!(f, "TLS: {words}"),
                None => write!(f, "TLS: {error}"),
            },
            Self::Socket(error) => error.fmt(f),
            Self::Aborted => f.write_str("cut off"),
        }
    }
}

/// A connection whose end waits to be reported.
#[derive(Clone, Copy)]
pub(super) struct Ending {
    pub slot: u32,
    /// The code and reason of the close frame that we owe.
    pub goodbye: Option<(u16, &'static str)>,
}

impl Ending {
    pub fn new(slot: u32, cause: &Cause) -> Self {
        let goodbye = match cause {
            Cause::CloseFrame(code, _) => Some((close::answer(*code), "")),
            Cause::Violation(violation) => Some((violation.code(), violation.reason())),
            Cause::Idle => Some((close::GOING_AWAY, "idle timeout")),
            _ => None,
        };
        Self { slot, goodbye }
    }
}
