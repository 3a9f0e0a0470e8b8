//! What the runtime takes from this process: reactors, the log and the allocator.

use std::collections::HashSet;
use std::time::SystemTime;
use std::{fs, io};

use lapps_lua::Warning;
use lapps_net::{Backend, Reactor, Waker};
use lapps_runtime::meters::Meters;
use lapps_runtime::{Error, Platform};
use parking_lot::Mutex;
use tracing::warn;

use crate::diagnostic::Diagnostic;
use crate::{allocator, explain};

/// Past this many, they are forgotten, and may be shown again.
const WARNINGS_KEPT_MAX: usize = 4096;

pub struct System {
    pub backend: Backend,
    /// A thread that gets no io_uring may use epoll.
    pub may_fall_back: bool,
    pub show_warning: Box<dyn Fn(Diagnostic) + Send + Sync>,
    /// With the time of each one's file, so that it comes again if that is saved again.
    pub shown_warnings: Mutex<HashSet<(Warning, Option<SystemTime>)>>,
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
        count(meters, &error.name, &explain::in_general(error));
        explain::error(error).log();
    }

    fn warn(&self, warning: Warning) {
        let saved = fs::metadata(&warning.file).and_then(|file| file.modified()).ok();
        let mut shown = self.shown_warnings.lock();
        if shown.len() == WARNINGS_KEPT_MAX {
            shown.clear();
        }
        if shown.insert((warning.clone(), saved)) {
            (self.show_warning)(explain::warning(warning));
        }
    }

    fn release_memory(&self) {
        allocator::release_memory();
    }
}

/// Logs a failure of a service's code, and keeps it for the admin port.
pub fn report(meters: &Meters, service: &str, error: &Diagnostic) {
    count(meters, service, error);
    error.log();
}

fn count(meters: &Meters, service: &str, error: &Diagnostic) {
    let text = error.to_string();
    meters.add_error(service, text.strip_prefix("error: ").unwrap_or(&text));
}
