//! What all the connections to one database share: the target, the limits, the known statements and the generation.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use lapps_doc::Value;
use parking_lot::Mutex;

use super::known::KnownStatements;
use super::target::Target;
use crate::sql::limits::{RESULT_BYTES_MAX, ROWS_MAX};
use crate::values;

/// Or a program that keeps writing to a replica would do little but log in.
const GENERATION_TIME_MIN: Duration = Duration::from_secs(1);

pub struct Settings {
    pub target: Target,
    pub timeout: Duration,
    pub rows_max: usize,
    pub result_bytes_max: usize,
    pub known: KnownStatements,
    pub generation: Generation,
}

/// A session of an earlier generation is not used again.
#[derive(Default)]
pub struct Generation {
    number: AtomicU64,
    began: Mutex<Option<Instant>>,
}

impl Settings {
    pub fn new(url: &[u8], options: &Value) -> Result<Self, String> {
        Ok(Self {
            target: Target::parse(url)?,
            timeout: values::timeout(options),
            rows_max: values::count(options, "max_rows", ROWS_MAX),
            result_bytes_max: values::count(options, "max_result", RESULT_BYTES_MAX),
            known: KnownStatements::default(),
            generation: Generation::default(),
        })
    }
}

impl Generation {
    pub fn current(&self) -> u64 {
        self.number.load(Relaxed)
    }

    /// Does nothing if that one has ended already, or has only just begun.
    pub fn end(&self, number: u64) {
        let mut began = self.began.lock();
        if number == self.current() && began.is_none_or(|it| it.elapsed() >= GENERATION_TIME_MIN) {
            *began = Some(Instant::now());
            self.number.store(number + 1, Relaxed);
        }
    }
}
