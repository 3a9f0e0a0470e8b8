//! The bounds that several settings share.

/// Workers and instances together.
pub const THREADS_MAX: usize = 1000;

/// For sizes and counts that reserve nothing. Every whole number up to here is exact in JSON and in Lua.
pub const QUANTITY_MAX: usize = (1 << 53) - 1;
