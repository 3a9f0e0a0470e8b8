//! The route option `limit`: how many requests each client may make in a while, counted over all workers.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use lapps_lua::app::Limit;
use parking_lot::Mutex;

use crate::process::network_of;

/// Past twice this many clients on one route, those that came first are forgotten early.
const CLIENTS_MAX: usize = 250_000;

/// Those of one application, by route. New code goes on with the counts of the old.
#[derive(Default)]
pub struct Limiters(Mutex<HashMap<String, Weak<Limiter>>>);

#[derive(Default)]
pub struct Limiter(Mutex<Windows>);

/// For each client, when its window began, and its requests since. Dropping the older map frees all that have ended.
#[derive(Default)]
struct Windows {
    newer: HashMap<IpAddr, (Instant, u64)>,
    older: HashMap<IpAddr, (Instant, u64)>,
    began: Option<Instant>,
}

impl Limiters {
    pub fn of(&self, route: String) -> Arc<Limiter> {
        let mut all = self.0.lock();
        let entry = all.entry(route).or_default();
        entry.upgrade().unwrap_or_else(|| {
            let limiter = Arc::default();
            *entry = Arc::downgrade(&limiter);
            limiter
        })
    }
}

impl Limiter {
    /// Counts a request, or says how long the client must wait.
    pub fn admit(&self, client: IpAddr, limit: Limit, now: Instant) -> Result<(), Duration> {
        let Windows { newer, older, began } = &mut *self.0.lock();
        if began.is_none_or(|time| now.saturating_duration_since(time) >= limit.span)
            || newer.len() >= CLIENTS_MAX
        {
            (*older, *began) = (std::mem::take(newer), Some(now));
        }
        let client = network_of(client);
        let (start, count) = newer.entry(client).or_insert_with(|| older.remove(&client).unwrap_or((now, 0)));
        let left = limit.span.saturating_sub(now.saturating_duration_since(*start));
        if left.is_zero() {
            (*start, *count) = (now, 0);
        } else if *count >= limit.count {
            return Err(left);
        }
        *count += 1;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_lasts_from_a_clients_first_request() {
        let (limiter, start, limit) =
            (Limiter::default(), Instant::now(), Limit { count: 2, span: Duration::from_secs(10) });
        let requests = [
            (0, "10.0.0.9", Ok(())),
            (8, "2001:db8::1", Ok(())),
            (9, "2001:db8::2", Ok(())),
            (12, "2001:db8::3", Err(6)),
            (12, "2001:db8:0:1::1", Ok(())),
            (18, "2001:db8::1", Ok(())),
        ];
        for (second, client, expected) in requests {
            let verdict = limiter.admit(client.parse().unwrap(), limit, start + Duration::from_secs(second));
            assert_eq!(verdict.map_err(|it| it.as_secs()), expected, "{client} at {second}");
        }
    }
}
