//! `--drain`: spreads the closes of a SIGTERM, so that clients do not all come back to the other nodes at once.

use std::time::{Duration, Instant};

use lapps_runtime::Mail;
use tracing::info;

use super::Server;

const STEP: Duration = Duration::from_millis(100);

impl Server {
    /// It takes the whole span even with no WebSocket left, as a load balancer may still be sending requests.
    pub(super) fn drain(&mut self, span: Duration) {
        info!("draining for {} s", span.as_secs_f64());
        let mut last = Instant::now();
        let end = last + span;
        self.shed(0.0);
        while last < end {
            let next = end.min(last + STEP);
            while Instant::now() < next {
                self.services.tend();
                self.services.threads.wait(Some(next));
            }
            // A share of those that are left, so that latecomers are spread too.
            self.shed((next - last).div_duration_f64(end - last));
            last = next;
        }
    }

    fn shed(&self, share: f64) {
        self.services.routed_links().for_each(|link| link.post(Mail::Shed(share)));
    }
}
