//! An application's code, and what it may use.

use std::path::PathBuf;
use std::time::Duration;

use crate::Detour;

#[derive(Debug, Clone)]
pub struct Script {
    /// Absolute. `require` looks beside it first.
    pub file: PathBuf,
    pub detour: Detour,
    /// The CPU time that a handler may take between two waits.
    pub handler_timeout: Option<Duration>,
    pub memory_limit: usize,
}
