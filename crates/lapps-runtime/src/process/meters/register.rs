//! The meters of all workers, as the admin port reads them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::figures::Figures;
use super::progress::Progress;
use super::routes::RouteMeters;

const RECENT_ERRORS_MAX: usize = 50;
const ERROR_CHARS_MAX: usize = 4096;

#[derive(Default)]
pub struct Meters {
    register: Mutex<Register>,
    pub routes: RouteMeters,
}

#[derive(Default)]
struct Register {
    live: Vec<Arc<Meter>>,
    /// With the counts of the workers that have ended, so that no counter falls at a restart.
    services: BTreeMap<String, Account>,
    /// The newest first.
    recent_errors: VecDeque<LuaError>,
}

pub(super) struct Meter {
    /// Empty for a shared worker.
    service: String,
    role: Role,
    number: usize,
    /// Other threads add to it, so it is not among the figures.
    connections: &'static AtomicUsize,
    pub figures: Mutex<Figures>,
    pub progress: Progress,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    Handshakes,
    Application,
    /// An instance of a service, which may block for as long as it likes.
    Instance,
}

#[derive(Default)]
pub struct Reading {
    pub services: BTreeMap<String, Account>,
    pub workers: Vec<WorkerReading>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Account {
    pub figures: Figures,
    pub errors: u64,
}

pub struct WorkerReading {
    pub number: usize,
    pub service: String,
    pub role: Role,
    pub figures: Figures,
    /// For how long it has not turned to its sockets, and what it does now.
    pub stall: Option<(Duration, String)>,
}

#[derive(Clone)]
pub struct LuaError {
    pub service: String,
    pub text: String,
    pub last_seen: SystemTime,
    pub count: u64,
}

impl Meters {
    /// For the worker with this number.
    pub(super) fn add(
        &self,
        service: &str,
        role: Role,
        number: usize,
        connections: &'static AtomicUsize,
    ) -> Arc<Meter> {
        let service = if role == Role::Handshakes { String::new() } else { service.into() };
        let meter = Arc::new(Meter {
            service,
            role,
            number,
            connections,
            figures: Mutex::default(),
            progress: Progress::default(),
        });
        self.register.lock().live.push(meter.clone());
        meter
    }

    /// Counts a failure of a service's code, and keeps its text.
    pub fn add_error(&self, service: &str, text: &str) {
        let text: String = text.chars().take(ERROR_CHARS_MAX).collect();
        let mut register = self.register.lock();
        register.services.entry(service.into()).or_default().errors += 1;
        let recent = &mut register.recent_errors;
        // One error that repeats must not push out the others.
        let same = recent.iter().position(|it| it.service == service && it.text == text);
        let count = same.and_then(|place| recent.remove(place)).map_or(0, |it| it.count) + 1;
        recent.truncate(RECENT_ERRORS_MAX - 1);
        recent.push_front(LuaError { service: service.into(), text, last_seen: SystemTime::now(), count });
    }

    pub fn recent_errors(&self) -> Vec<LuaError> {
        self.register.lock().recent_errors.iter().cloned().collect()
    }

    /// Must be called at this interval, for stalls to be seen.
    pub fn look(&self, interval: Duration) {
        self.register.lock().live.iter().for_each(|meter| meter.progress.look(interval));
    }

    pub fn read(&self) -> Reading {
        let register = self.register.lock();
        let mut reading = Reading { services: register.services.clone(), workers: Vec::new() };
        for Meter { service, role, number, connections, figures, progress } in
            register.live.iter().map(Arc::as_ref)
        {
            let mut figures = *figures.lock();
            figures.levels.connections = connections.load(Relaxed) as u64;
            reading.services.entry(service.clone()).or_default().figures.add(&figures);
            let (number, service, stall) = (*number, service.clone(), progress.stall());
            reading.workers.push(WorkerReading { number, service, role: *role, figures, stall });
        }
        reading
    }

    pub(super) fn retire(&self, meter: &Arc<Meter>, figures: &Figures) {
        let mut register = self.register.lock();
        register.live.retain(|other| !Arc::ptr_eq(other, meter));
        register.services.entry(meter.service.clone()).or_default().figures.add(figures);
    }
}
