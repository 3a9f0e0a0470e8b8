//! What comes before a stop: leaving the ports to another process, and `--drain`, which spreads the closes of a SIGTERM
//! so that clients do not all come back to the other nodes at once.

use std::time::{Duration, Instant};

use lapps_runtime::Mail;
use tracing::info;

use super::Server;
use super::listener::Listener;

const STEP: Duration = Duration::from_millis(100);

/// For the clients that have only just connected to send their requests.
const LAST_REQUESTS_TIME: Duration = Duration::from_millis(500);

impl Server {
    /// For ports that another process goes on with. The clients that this one has accepted are still answered.
    pub(super) fn leave_ports(&mut self) {
        self.listeners.drain(..).for_each(Listener::stop);
        self.services.routed_links().for_each(|link| link.post(Mail::StopListening));
        self.shed(0.0);
        self.tend_until(Instant::now() + LAST_REQUESTS_TIME);
    }

    /// It takes the whole span even with no WebSocket left, as a load balancer may still be sending requests.
    pub(super) fn drain(&mut self, span: Duration) {
        info!("draining for {} s", span.as_secs_f64());
        let mut last = Instant::now();
        let end = last + span;
        self.shed(0.0);
        while last < end {
            let next = end.min(last + STEP);
            self.tend_until(next);
            // A share of those that are left, so that latecomers are spread too.
            self.shed((next - last).div_duration_f64(end - last));
            last = next;
        }
    }

    fn tend_until(&mut self, time: Instant) {
        while Instant::now() < time {
            self.services.tend();
            self.services.threads.wait(Some(time));
        }
    }

    fn shed(&self, share: f64) {
        self.services.routed_links().for_each(|link| link.post(Mail::Shed(share)));
    }
}
