//! A failure, of the server or of the client. Each has a SQLSTATE.

use std::io;

use fallible_iterator::FallibleIterator;
use lapps_doc::Value;
use postgres_protocol::message::backend::ErrorResponseBody;

use crate::gate::Refusal;
use crate::values;

// For the client's own failures, from appendix A of the PostgreSQL manual.
pub const CANNOT_CONNECT: &str = "08001";
pub const CONNECTION_FAILURE: &str = "08006";
pub const NOT_SUPPORTED: &str = "0A000";
pub const INVALID_VALUE: &str = "22023";
pub const INVALID_TRANSACTION_STATE: &str = "25000";
pub const READ_ONLY_TRANSACTION: &str = "25006";
pub const FAILED_TRANSACTION: &str = "25P02";
pub const DUPLICATE_COLUMN: &str = "42701";
pub const TOO_MANY_CONNECTIONS: &str = "53300";
pub const LIMIT_EXCEEDED: &str = "54000";
pub const CANCELED: &str = "57014";

#[derive(Debug, Clone)]
pub struct Error {
    pub sqlstate: String,
    pub message: String,
    more: Vec<(&'static str, String)>,
}

impl Error {
    pub(super) fn new(sqlstate: &str, message: impl Into<String>) -> Self {
        Self { sqlstate: sqlstate.into(), message: message.into(), more: Vec::new() }
    }

    pub(super) fn unexpected() -> Self {
        Self::new(CONNECTION_FAILURE, "the server does not keep to the protocol of PostgreSQL")
    }

    /// The classes of a value that does not fit, a type or name that does not, a changed result, and a lost statement.
    pub(super) fn may_be_of_the_schema(&self) -> bool {
        ["22", "42", "0A", "26"].iter().any(|class| self.sqlstate.starts_with(class))
    }

    /// A wrong password or no such database, which another host or another encryption would not cure.
    pub(super) fn is_of_the_login(&self) -> bool {
        matches!(self.sqlstate.as_str(), "28P01" | "3D000")
    }

    /// By an operator or a shutdown, or for being idle.
    pub(super) fn is_end_of_session(&self) -> bool {
        matches!(self.sqlstate.as_str(), "57P01" | "57P05")
    }

    pub fn into_value(self) -> Result<Value, String> {
        let fields = self.more.into_iter().chain([("sqlstate", self.sqlstate), ("message", self.message)]);
        values::record(fields.map(|(name, text)| (name, text.as_str().into())))
    }
}

impl From<ErrorResponseBody> for Error {
    fn from(body: ErrorResponseBody) -> Self {
        let (mut error, mut fields) = (Self::unexpected(), body.fields());
        while let Ok(Some(field)) = fields.next() {
            let text = String::from_utf8_lossy(field.value_bytes()).into_owned();
            match field.type_() {
                b'C' => error.sqlstate = text,
                b'M' => error.message = text,
                b'D' => error.more.push(("detail", text)),
                b'H' => error.more.push(("hint", text)),
                b't' => error.more.push(("table", text)),
                b'c' => error.more.push(("column", text)),
                b'n' => error.more.push(("constraint", text)),
                _ => {}
            }
        }
        error
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::new(CONNECTION_FAILURE, error.to_string())
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::new(TOO_MANY_CONNECTIONS, refusal.to_string())
    }
}
