//! The state behind the modules that all services of a process share.

use lapps_doc::Value;
use lapps_hub::Queues;

use super::channels::Channels;
use crate::process::Process;

pub struct Modules {
    pub(super) process: &'static Process,
    /// Those of `bcast`.
    pub(super) channels: Channels,
    /// Those of `mqr`.
    pub(super) queues: Queues<Value>,
}

impl Modules {
    pub fn new(process: &'static Process) -> Self {
        let channels =
            Channels::new(process.start_hub(Channels::NAME, process.settings.broker_bcast, |_| ()).0);
        Self { process, channels, queues: Queues::default() }
    }
}
