//! Close codes and reasons (RFC 6455, section 7.4).

use crate::frame::CONTROL_PAYLOAD_BYTES_MAX;

pub const NORMAL: u16 = 1000;
pub const GOING_AWAY: u16 = 1001;
pub const UNSUPPORTED_DATA: u16 = 1003;
/// These two are never sent. They stand for a close frame without a code, and for an end without a close frame.
pub const NO_STATUS: u16 = 1005;
pub const ABNORMAL: u16 = 1006;
pub const POLICY_VIOLATION: u16 = 1008;
pub const INTERNAL_ERROR: u16 = 1011;
pub const SERVICE_RESTART: u16 = 1012;

/// Whether `code` may appear in a close frame. IANA added 1012 to 1014 after the RFC.
pub fn is_valid(code: u16) -> bool {
    matches!(code, 1000..=1003 | 1007..=1014 | 3000..=4999)
}

/// The code that answers a peer's close frame.
pub fn answer(code: Option<u16>) -> u16 {
    code.filter(|code| *code >= 3000).unwrap_or(NORMAL)
}

/// The payload of a close frame. A long reason is cut between characters.
pub fn payload(code: u16, reason: &str) -> Vec<u8> {
    let fits = |end: &usize| reason.is_char_boundary(*end);
    let end = (0..=CONTROL_PAYLOAD_BYTES_MAX - 2).rev().find(fits).unwrap_or(0);
    [&code.to_be_bytes(), &reason.as_bytes()[..end]].concat()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_long_reason_is_cut_between_characters() {
        assert_eq!(super::payload(1000, "bye"), b"\x03\xe8bye");
        assert_eq!(super::payload(1000, &"x".repeat(200)).len(), 125);
        assert_eq!(super::payload(1000, &"é".repeat(200)).len(), 124);
    }
}
