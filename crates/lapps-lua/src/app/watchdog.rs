//! The thread that notices code which computes for too long. It measures CPU time, so a busy machine condemns nobody.

use std::sync::{Arc, Mutex, Once, PoisonError};
use std::time::Duration;
use std::{mem, thread};

use super::interrupt::Interrupter;
use super::stopwatch::Stopwatch;

const TICK_MIN: Duration = Duration::from_millis(5);
const TICK_MAX: Duration = Duration::from_millis(100);

/// Of the collector's pauses and the server's copying, between two waits. A loop that does nothing else must end too.
const EXCUSED_MAX: Duration = Duration::from_secs(5);

static WATCHED: Mutex<Vec<Watched>> = Mutex::new(Vec::new());

struct Watched {
    stopwatch: Arc<Stopwatch>,
    thread: Interrupter,
    handler_timeout: Duration,
    on_stuck: Box<dyn Fn() + Send + Sync>,
    sighting: Sighting,
}

/// The last lap that was seen, by the thread's CPU time.
#[derive(Default)]
struct Sighting {
    lap: u64,
    first: Duration,
    last: Duration,
    /// The ticks at whose end the collector was running.
    collecting: Duration,
    is_reported: bool,
}

/// Watches the calling thread, for as long as anybody else holds the stopwatch.
pub fn watch(
    handler_timeout: Option<Duration>,
    on_stuck: impl Fn() + Send + Sync + 'static,
) -> Arc<Stopwatch> {
    static START: Once = Once::new();
    let stopwatch = Arc::<Stopwatch>::default();
    let Some(handler_timeout) = handler_timeout else { return stopwatch };
    WATCHED.lock().unwrap_or_else(PoisonError::into_inner).push(Watched {
        stopwatch: stopwatch.clone(),
        thread: Interrupter::for_this_thread(),
        handler_timeout,
        on_stuck: Box::new(on_stuck),
        sighting: Sighting::default(),
    });
    START.call_once(|| {
        thread::Builder::new().name("watchdog".into()).spawn(patrol).expect("a thread for the watchdog");
    });
    stopwatch
}

fn patrol() {
    loop {
        let mut watched = WATCHED.lock().unwrap_or_else(PoisonError::into_inner);
        watched.retain(|it| Arc::strong_count(&it.stopwatch) > 1);
        watched.iter_mut().for_each(Watched::inspect);
        let tick = watched.iter().map(|it| it.handler_timeout / 10).min().unwrap_or(TICK_MAX);
        drop(watched);
        thread::sleep(tick.clamp(TICK_MIN, TICK_MAX));
    }
}

impl Watched {
    fn inspect(&mut self) {
        let Self { stopwatch, sighting, .. } = self;
        let Some((lap, now)) = stopwatch.lap().and_then(|lap| Some((lap, self.thread.cpu_time()?))) else {
            return;
        };
        if lap != sighting.lap {
            *sighting = Sighting { lap, first: now, last: now, ..Sighting::default() };
        }
        let tick = now.saturating_sub(mem::replace(&mut sighting.last, now));
        if stopwatch.collector.is_collecting() {
            sighting.collecting += tick;
        }
        let excused = EXCUSED_MAX.min(sighting.collecting + stopwatch.copying_time(lap));
        let limit = stopwatch.limit(self.handler_timeout);
        let Some(excess) = now.saturating_sub(sighting.first + excused).checked_sub(limit) else { return };
        stopwatch.condemn(lap);
        self.thread.interrupt();
        if excess > limit.max(Duration::from_secs(1)) && !mem::replace(&mut sighting.is_reported, true) {
            (self.on_stuck)();
        }
    }
}
