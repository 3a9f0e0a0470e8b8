//! What has been sent since the kernel last had everything.

use lapps_net::Id;

#[derive(Default)]
pub struct Batch {
    pub ids: Vec<Id>,
    pub bytes: usize,
}
