//! Broadcasts to one group, which wait to be copied together.

use std::collections::BTreeSet;
use std::sync::Arc;

use lapps_proto::Broadcast;

pub(super) struct Run {
    pub members: Arc<BTreeSet<u64>>,
    pub group: u64,
    pub broadcasts: Vec<Arc<Broadcast>>,
    pub bytes: usize,
}
