//! How long the client may wait.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use lapps_hub::StopFlag;

/// Between two looks at the stop flag.
const SLICE: Duration = Duration::from_millis(20);

/// What all waits together may take after a stop, so that a service can still say goodbye.
const GRACE_MAX: Duration = Duration::from_secs(1);

pub struct Patience {
    stop_flag: &'static StopFlag,
    grace: Duration,
    stop_seen_at: Option<Instant>,
}

impl Patience {
    pub fn new(stop_flag: &'static StopFlag, shutdown_timeout: Duration) -> Self {
        Self { stop_flag, grace: GRACE_MAX.min(shutdown_timeout / 4), stop_seen_at: None }
    }

    /// How long to wait before asking again.
    pub fn slice(&mut self, deadline: Option<Instant>) -> io::Result<Duration> {
        let now = Instant::now();
        if self.stop_flag.is_raised() && now - *self.stop_seen_at.get_or_insert(now) >= self.grace {
            return Err(io::Error::new(ErrorKind::Interrupted, "the service is stopping"));
        }
        match deadline {
            Some(deadline) if deadline <= now => Err(ErrorKind::TimedOut.into()),
            _ => Ok(deadline.map_or(SLICE, |deadline| SLICE.min(deadline - now))),
        }
    }
}
