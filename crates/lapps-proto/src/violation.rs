//! The ways in which a peer can be wrong, and the close code that each earns.

use std::fmt;

/// A breach of the protocol or of a limit. The connection cannot go on after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Violation {
    ReservedBits,
    ReservedOpcode,
    UnmaskedByClient,
    MaskedByServer,
    LengthHighBit,
    FragmentedControl,
    LongControl,
    StrayContinuation,
    InterruptedMessage,
    InvalidCloseCode,
    InvalidUtf8,
    InvalidDeflate,
    TooBig,
    TooManyFinalBlocks,
}

impl Violation {
    pub fn code(self) -> u16 {
        match self {
            Self::InvalidUtf8 | Self::InvalidDeflate => 1007,
            Self::TooBig | Self::TooManyFinalBlocks => 1009,
            _ => 1002,
        }
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::ReservedBits => "reserved bits are set",
            Self::ReservedOpcode => "reserved opcode",
            Self::UnmaskedByClient => "a client must mask its frames",
            Self::MaskedByServer => "a server must not mask its frames",
            Self::LengthHighBit => "the length has its highest bit set",
            Self::FragmentedControl => "fragmented control frame",
            Self::LongControl => "control frame longer than 125 bytes",
            Self::StrayContinuation => "continuation frame outside a message",
            Self::InterruptedMessage => "new message inside a fragmented one",
            Self::InvalidCloseCode => "invalid close code",
            Self::InvalidUtf8 => "text is not UTF-8",
            Self::InvalidDeflate => "invalid compressed data",
            Self::TooBig => "message too big",
            Self::TooManyFinalBlocks => "too many final blocks in a compressed message",
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.reason())
    }
}
