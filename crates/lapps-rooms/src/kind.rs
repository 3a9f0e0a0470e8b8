//! What `app.room` declares, as far as it matters outside Lua.

use std::time::Duration;

#[derive(Debug, Clone)]
pub struct Kind {
    pub name: String,
    pub durability: Durability,
    /// Between two ticks, if it has a `tick`.
    pub tick: Option<Duration>,
    pub idle: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Durability {
    /// The state reaches the store only to pass to another owner.
    None,
    /// It is saved this long after a change at the latest.
    Periodic(Duration),
    /// Output waits for the commit of what has caused it.
    Strict,
}
