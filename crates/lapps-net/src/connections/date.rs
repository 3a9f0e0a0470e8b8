//! The `Date` of responses, formatted once a second.

use std::time::{Duration, UNIX_EPOCH};

use rustix::time::{ClockId, clock_gettime};

/// The value of the `Date` field, and the second that it names.
#[derive(Default)]
pub(super) struct Date(i64, String);

impl Date {
    pub fn now(&mut self) -> &str {
        let second = clock_gettime(ClockId::RealtimeCoarse).tv_sec;
        if second != self.0 {
            *self =
                Self(second, httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_secs(second.max(0) as u64)));
        }
        &self.1
    }
}
