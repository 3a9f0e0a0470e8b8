//! Broadcasts to the same connections, which wait to be copied together.

use std::collections::BTreeSet;
use std::sync::Arc;

use lapps_proto::Broadcast;

use crate::Id;

/// Some connections, in a set that the owner keeps: each is there as the bits of its id, plus `offset`. A connection
/// must not be in one set under two offsets.
#[derive(Clone, Copy)]
pub struct Recipients<'a> {
    pub set: &'a Arc<BTreeSet<u64>>,
    /// A multiple of 2 to the power of [`Id::BITS`].
    pub offset: u64,
}

pub(super) struct Run {
    pub set: Arc<BTreeSet<u64>>,
    pub offset: u64,
    pub broadcasts: Vec<Arc<Broadcast>>,
    pub bytes: usize,
}

impl<'a> Recipients<'a> {
    pub fn ids(self) -> impl Iterator<Item = Id> + 'a {
        self.set.range(self.offset..self.offset + (1 << Id::BITS)).map(|&entry| Id::from_bits(entry))
    }
}
