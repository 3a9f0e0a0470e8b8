//! A failure, of a database or of its client. Each has a SQLSTATE.

use lapps_doc::{Limit, Text, Value};

use crate::gate::Refusal;
use crate::values;

// For the client's own failures, from appendix A of the PostgreSQL manual.
pub const CANNOT_CONNECT: &str = "08001";
pub const CONNECTION_FAILURE: &str = "08006";
pub const NOT_SUPPORTED: &str = "0A000";
pub const OUT_OF_RANGE: &str = "22003";
pub const INVALID_VALUE: &str = "22023";
pub const FOREIGN_KEY: &str = "23503";
pub const INVALID_TRANSACTION_STATE: &str = "25000";
pub const READ_ONLY_TRANSACTION: &str = "25006";
pub const FAILED_TRANSACTION: &str = "25P02";
pub const SYNTAX: &str = "42601";
pub const DUPLICATE_COLUMN: &str = "42701";
pub const NO_SUCH_TABLE: &str = "42P01";
pub const TOO_MANY_CONNECTIONS: &str = "53300";
pub const LIMIT_EXCEEDED: &str = "54000";
pub const LOCKED: &str = "55P03";
pub const CANCELED: &str = "57014";
pub const BAD_FILE: &str = "F0000";
pub const INTERNAL: &str = "XX000";

// Why a transaction has ended.
pub const NOT_BEGUN: &str = "it has not begun";
pub const RETURNED: &str = "its function has returned";
pub const IDLE: &str = "it was idle for longer than `timeout`";
pub const ENDED_BY_SQL: &str = "a COMMIT or ROLLBACK in its SQL did that, which is for db:transaction to do";

#[derive(Debug, Clone)]
pub struct Error {
    pub sqlstate: String,
    pub message: String,
    pub(crate) more: Vec<(&'static str, String)>,
    /// How many characters of the SQL come before the fault.
    pub(crate) position: Option<u32>,
}

impl Error {
    pub(crate) fn new(sqlstate: &str, message: impl Into<String>) -> Self {
        Self { sqlstate: sqlstate.into(), message: message.into(), more: Vec::new(), position: None }
    }

    pub(crate) fn ended(reason: &str) -> Self {
        Self::new(INVALID_TRANSACTION_STATE, format!("the transaction has ended: {reason}"))
    }

    pub(crate) fn rolled_back() -> Self {
        Self::new(FAILED_TRANSACTION, "the transaction is rolled back, as a statement in it failed")
    }

    pub(crate) fn too_many_rows(rows_max: usize) -> Self {
        Self::new(LIMIT_EXCEEDED, format!("the result has over {rows_max} rows (`max_rows`)"))
    }

    pub(crate) fn too_large(bytes_max: usize) -> Self {
        Self::new(LIMIT_EXCEEDED, format!("the result is over {bytes_max} bytes (`max_result`)"))
    }

    pub(crate) fn duplicate_column(name: &Text) -> Self {
        Self::new(DUPLICATE_COLUMN, format!("two columns are named {name:?}; rename one with AS"))
    }

    pub fn into_value(self) -> Result<Value, String> {
        let fields = self.more.into_iter().chain([("sqlstate", self.sqlstate), ("message", self.message)]);
        values::record(fields.map(|(name, text)| (name, text.as_str().into())))
    }
}

impl From<Limit> for Error {
    fn from(limit: Limit) -> Self {
        Self::new(LIMIT_EXCEEDED, format!("the result is {limit}"))
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::new(TOO_MANY_CONNECTIONS, refusal.to_string())
    }
}
