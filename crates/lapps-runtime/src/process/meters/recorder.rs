//! A worker's side of its meter: plain counters, which it publishes once a turn.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::{Duration, Instant};

use lapps_net::Connections;

use super::figures::{Figures, Levels};
use super::progress::{Activity, RouteId};
use super::register::{Meter, Meters, Role};

/// After the first handler of a turn, one is timed among this many. A prime, so as to fall in with no rhythm.
const SAMPLE_STRIDE: u32 = 61;

/// The output of more connections than this is summed only once in [`SUM_INTERVAL`].
const SUMMED_EACH_TURN_MAX: usize = 32;
const SUM_INTERVAL: Duration = Duration::from_millis(250);

pub struct Recorder {
    meters: &'static Meters,
    meter: Arc<Meter>,
    figures: Figures,
    turn_began: Instant,
    next_sum: Instant,
    until_sample: u32,
    /// When the running handler began, if it is being timed.
    sample: Option<Instant>,
    /// Those of handlers that wait, by their handle.
    waiting_samples: HashMap<u64, Instant>,
}

impl Recorder {
    /// For the worker with this number.
    pub fn new(
        meters: &'static Meters,
        service: &str,
        role: Role,
        number: usize,
        connections: &'static AtomicUsize,
    ) -> Self {
        let meter = meters.add(service, role, number, connections);
        let (figures, waiting_samples, now) = (Figures::default(), HashMap::new(), Instant::now());
        Self {
            meters,
            meter,
            figures,
            turn_began: now,
            next_sum: now,
            until_sample: 0,
            sample: None,
            waiting_samples,
        }
    }

    #[inline]
    pub fn note(&self, activity: Activity, route: RouteId) {
        self.meter.progress.note(activity, route);
    }

    /// The worker has turned to its sockets.
    #[inline]
    pub fn advance(&self, activity: Activity) {
        self.meter.progress.advance(activity);
    }

    /// Forgets the routes of the versions that `is_alive` rejects.
    pub fn name_route(&self, route: RouteId, path: &str, is_alive: impl Fn(u16) -> bool) {
        let mut paths = self.meter.progress.paths.lock();
        if route.number == 0 {
            return;
        } else if route.number == 1 {
            paths.retain(|known, _| is_alive(known.version));
        }
        paths.insert(route, path.into());
    }

    /// Returns whether the handler is timed. Then [`Self::end_handler`] must come before the next handler.
    #[inline]
    pub fn begin_handler(&mut self) -> bool {
        let is_due = self.until_sample == 0;
        if is_due {
            (self.until_sample, self.sample) = (SAMPLE_STRIDE, Some(Instant::now()));
        }
        self.until_sample -= 1;
        is_due
    }

    #[inline]
    pub fn end_handler(&mut self) {
        if let Some(began) = self.sample.take() {
            self.figures.handlers.observe(began.elapsed());
        }
    }

    /// The running handler waits, and its time goes on until [`Self::end_waiting_handler`].
    pub fn suspend_handler(&mut self, handle: u64) {
        self.waiting_samples.extend(self.sample.take().map(|began| (handle, began)));
    }

    pub fn end_waiting_handler(&mut self, handle: u64) {
        if let Some(began) = self.waiting_samples.remove(&handle) {
            self.figures.handlers.observe(began.elapsed());
        }
    }

    pub fn begin_turn(&mut self) {
        (self.turn_began, self.until_sample) = (Instant::now(), 0);
        self.advance(Activity::Turn);
    }

    /// Once the turn's output is written. Returns how soon it needs another turn.
    pub fn end_turn<T>(&mut self, connections: &mut Connections<T>) -> Option<Duration> {
        let now = Instant::now();
        self.figures.turns.observe(now - self.turn_began);
        let sums = connections.backed_up() <= SUMMED_EACH_TURN_MAX || now >= self.next_sum;
        if sums {
            self.figures.levels.buffered_bytes = connections.backed_up_bytes() as u64;
            self.next_sum = now + SUM_INTERVAL;
        }
        self.take_traffic(connections);
        self.publish();
        self.advance(Activity::Waiting);
        (!sums).then(|| self.next_sum - now)
    }

    pub fn take_traffic<T>(&mut self, connections: &Connections<T>) {
        self.figures.traffic = *connections.traffic();
        self.figures.levels.websockets = self.figures.traffic.open();
    }

    pub fn publish(&mut self) {
        self.figures.levels.lua_bytes = lapps_lua::heap_bytes() as u64;
        *self.meter.figures.lock() = self.figures;
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.meters.retire(&self.meter, &Figures { levels: Levels::default(), ..self.figures });
    }
}
