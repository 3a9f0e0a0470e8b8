//! What the runtime takes from this process: reactors, the log and the allocator.

use std::io;

use lapps_net::{Backend, Reactor, Waker};
use lapps_runtime::meters::Meters;
use lapps_runtime::{Error, Platform};
use tracing::warn;

use crate::diagnostic::Diagnostic;
use crate::{allocator, explain};

pub struct System {
    pub backend: Backend,
    /// A thread that gets no io_uring may use epoll.
    pub may_fall_back: bool,
}

impl Platform for System {
    fn backend(&self) -> Backend {
        self.backend
    }

    fn reactor(&self, waker: &Waker, name: &str) -> io::Result<Box<dyn Reactor>> {
        // A ring needs locked memory, which may run out after the probe has passed.
        self.backend.open(waker).or_else(|error| match self.backend {
            Backend::Uring if self.may_fall_back => {
                warn!("a thread of `{name}` uses epoll, as it got no io_uring: {error}");
                Backend::Epoll.open(waker)
            }
            _ => Err(error),
        })
    }

    fn report(&self, meters: &Meters, error: &Error) {
        report(meters, &error.name, &explain::error(error));
    }

    fn release_memory(&self) {
        allocator::release_memory();
    }
}

/// Logs a failure of a service's code, and keeps it for the admin port.
pub fn report(meters: &Meters, service: &str, error: &Diagnostic) {
    let text = error.to_string();
    meters.add_error(service, text.strip_prefix("error: ").unwrap_or(&text));
    error.log();
}
