//! The default limits on a result.

pub const ROWS_MAX: usize = 100_000;
pub const RESULT_BYTES_MAX: usize = 64 << 20;

/// How many times the limit on its bytes a result may take in memory. Many small values take far more than their text.
pub const GROWTH_MAX: usize = 8;
