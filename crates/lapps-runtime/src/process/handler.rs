//! The number by which Lua knows a connection: its worker's number, then its id there.
//!
//! With 46 bits it has at most 14 digits, which is what Lua prints.

use lapps_net::Id;

pub const WORKERS_MAX: usize = 1 << 10;

#[inline]
pub fn join(worker: usize, id: Id) -> u64 {
    (worker as u64) << Id::BITS | id.bits()
}

/// Takes any number. The worker may not exist.
#[inline]
pub fn split(handler: u64) -> (usize, Id) {
    ((handler >> Id::BITS) as usize, Id::from_bits(handler))
}
