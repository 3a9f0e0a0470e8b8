//! The figures of each route. A worker has a meter of its own for it, so no two threads write to one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::figures::Histogram;

/// Past this many, the meters of routes that are gone are dropped.
const KEPT_METERS_MAX: usize = 100_000;

#[derive(Default)]
pub struct RouteMeters(Mutex<BTreeMap<(RouteName, usize), Arc<RouteMeter>>>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct RouteName {
    pub service: String,
    pub method: String,
    /// As it was declared.
    pub path: String,
}

#[derive(Default)]
pub struct RouteMeter(Mutex<RouteFigures>);

#[derive(Default, Clone, Copy)]
pub struct RouteFigures {
    /// By the first digit of the status, from 1.
    pub responses: [u64; 5],
    pub durations: Histogram,
}

impl RouteMeters {
    /// New code goes on with the counts of the old.
    pub fn of(&self, name: RouteName, worker: usize) -> Arc<RouteMeter> {
        let mut all = self.0.lock();
        if all.len() == KEPT_METERS_MAX {
            all.retain(|_, meter| Arc::strong_count(meter) > 1);
        }
        all.entry((name, worker)).or_default().clone()
    }

    pub fn read(&self) -> BTreeMap<RouteName, RouteFigures> {
        let mut sums = BTreeMap::<_, RouteFigures>::new();
        for ((name, _), meter) in self.0.lock().iter() {
            let (sum, figures) = (sums.entry(name.clone()).or_default(), *meter.0.lock());
            sum.responses.iter_mut().zip(figures.responses).for_each(|(sum, count)| *sum += count);
            sum.durations.add(&figures.durations);
        }
        sums
    }
}

impl RouteMeter {
    pub fn count(&self, status: u16, span: Duration) {
        let mut figures = self.0.lock();
        figures.responses[usize::from(status / 100).clamp(1, 5) - 1] += 1;
        figures.durations.observe(span);
    }
}
