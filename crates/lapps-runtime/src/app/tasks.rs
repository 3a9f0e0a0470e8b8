//! What an application's tasks keep across its workers and reloads.

use std::collections::HashMap;
use std::time::{SystemTime, UNIX_EPOCH};

use lapps_hub::Run;
use parking_lot::Mutex;

/// The number of a worker, and that of a version on it.
pub type Holder = (usize, u32);

#[derive(Default)]
pub struct Tasks(Mutex<HashMap<String, Task>>);

#[derive(Default)]
struct Task {
    holder: Option<Holder>,
    epoch: u64,
    covered: Option<u64>,
}

impl Tasks {
    /// Fails while older code still has the task, in its grace.
    pub fn take(&self, name: &str, holder: Holder) -> bool {
        *self.0.lock().entry(name.into()).or_default().holder.get_or_insert(holder) == holder
    }

    /// Without a name, all that it has.
    pub fn release(&self, name: Option<&str>, holder: Holder) {
        for (_, task) in self.0.lock().iter_mut().filter(|it| name.is_none_or(|name| name == it.0)) {
            task.holder.take_if(|it| *it == holder);
        }
    }

    /// As [`lapps_hub::Hub::note_run`], for a task that needs no broker.
    pub fn note_run(&self, name: &str, time: u64, is_due: bool) -> Run {
        let mut all = self.0.lock();
        let task = all.entry(name.into()).or_default();
        let covered = *task.covered.get_or_insert(time);
        if is_due {
            task.covered = Some(covered.max(time));
        } else {
            // Counted from the time, so that epochs still rise after a restart. Lua prints no more than 14 digits.
            let millis = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
            task.epoch = (task.epoch + 1).max(millis as u64);
        }
        Run { epoch: task.epoch, covered }
    }
}
