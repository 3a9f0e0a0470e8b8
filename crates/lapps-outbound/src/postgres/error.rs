//! The failures of PostgreSQL and of the way to it.

use std::io;

use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::ErrorResponseBody;

use crate::sql::error::{CONNECTION_FAILURE, Error};

impl Error {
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
}

impl From<ErrorResponseBody> for Error {
    fn from(body: ErrorResponseBody) -> Self {
        let (mut error, mut fields) = (Self::unexpected(), body.fields());
        while let Ok(Some(field)) = fields.next() {
            let text = String::from_utf8_lossy(field.value_bytes()).into_owned();
            match field.type_() {
                b'C' => error.sqlstate = text,
                b'M' => error.message = text,
                b'P' => error.position = text.parse().ok().map(|it: u32| it.saturating_sub(1)),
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
