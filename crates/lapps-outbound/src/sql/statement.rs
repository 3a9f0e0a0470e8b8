//! SQL and its parameters, as a script has given them.

use lapps_doc::Value;

use crate::values;

pub struct Statement {
    pub(crate) sql: String,
    pub(crate) parameters: Vec<Value>,
    /// Or only their number.
    pub(crate) wants_rows: bool,
}

impl Statement {
    pub fn new(sql: &[u8], parameters: &Value, wants_rows: bool) -> Result<Self, String> {
        let sql = str::from_utf8(sql).ok().filter(|sql| !sql.contains('\0'));
        let sql = sql.ok_or("the SQL must be UTF-8 without zero bytes; pass data as parameters")?;
        Ok(Self { sql: sql.into(), parameters: values::items(parameters).to_vec(), wants_rows })
    }

    pub(crate) fn plain(sql: &str) -> Self {
        Self { sql: sql.into(), parameters: Vec::new(), wants_rows: false }
    }

    pub(crate) fn for_rows(sql: &str, parameters: Vec<Value>) -> Self {
        Self { sql: sql.into(), parameters, wants_rows: true }
    }
}
