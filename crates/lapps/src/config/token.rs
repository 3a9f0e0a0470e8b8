//! The token of the admin port.

use std::fmt;

use crate::diagnostic::Diagnostic;

pub const TOKEN_VARIABLE: &str = "LAPPS_ADMIN_TOKEN";

/// A secret, which is never shown.
#[derive(Clone, PartialEq)]
pub struct Token(String);

impl Token {
    /// Files and Kubernetes secrets often end in a line break, which no header could carry.
    pub fn parse(text: &str) -> Result<Self, Box<Diagnostic>> {
        let text = text.trim();
        if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            let error = Diagnostic::error(format!("{TOKEN_VARIABLE} cannot be sent in a header"));
            return Err(error
                .help("use ASCII without spaces, such as what `openssl rand -hex 32` prints")
                .into());
        }
        Ok(Self(text.into()))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Token")
    }
}
