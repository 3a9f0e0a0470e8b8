//! What all the connections to one database share: the target, the limits and the known statements.

use std::time::Duration;

use lapps_doc::Value;

use super::known::KnownStatements;
use super::target::Target;
use crate::values;

const ROWS_MAX: usize = 100_000;
const RESULT_BYTES_MAX: usize = 64 << 20;

pub struct Settings {
    pub target: Target,
    pub timeout: Duration,
    pub rows_max: usize,
    pub result_bytes_max: usize,
    pub known: KnownStatements,
}

impl Settings {
    pub fn new(url: &[u8], options: &Value) -> Result<Self, String> {
        Ok(Self {
            target: Target::parse(url)?,
            timeout: values::timeout(options),
            rows_max: values::count(options, "max_rows", ROWS_MAX),
            result_bytes_max: values::count(options, "max_result", RESULT_BYTES_MAX),
            known: KnownStatements::default(),
        })
    }
}
