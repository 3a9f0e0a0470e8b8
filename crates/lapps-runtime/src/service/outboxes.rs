//! What one thread has for other workers, gathered so that each is woken once a turn.

use std::collections::HashMap;

use lapps_hub::Load;
use lapps_lua::Refused;

use crate::process::{Link, Mail, load_of};

/// A batch of this size leaves at once.
const BATCH_BYTES: usize = 256 * 1024;

#[derive(Default)]
pub struct Outboxes {
    /// By the number of the link. Only those that have mail.
    pending: HashMap<usize, Outbox>,
}

struct Outbox {
    link: &'static Link,
    batch: Vec<Mail>,
    bytes: usize,
}

impl Outboxes {
    /// Returns whether the worker is over its budget now.
    pub fn push(&mut self, link: &'static Link, mail: impl FnOnce() -> Mail) -> Result<bool, Refused> {
        let outbox =
            self.pending.entry(link.number()).or_insert(Outbox { link, batch: Vec::new(), bytes: 0 });
        let waiting = link.queued_bytes() + outbox.bytes;
        if load_of(waiting) == Load::Full {
            return Err(Refused::Overloaded);
        }
        let mail = mail();
        let bytes = mail.counted_bytes().unwrap_or(0);
        outbox.batch.push(mail);
        outbox.bytes += bytes;
        if outbox.bytes >= BATCH_BYTES {
            outbox.post();
        }
        Ok(load_of(waiting + bytes) != Load::Light)
    }

    #[inline]
    pub fn flush(&mut self) {
        if !self.pending.is_empty() {
            self.pending.drain().for_each(|(_, mut outbox)| outbox.post());
        }
    }
}

impl Drop for Outboxes {
    fn drop(&mut self) {
        self.flush();
    }
}

impl Outbox {
    fn post(&mut self) {
        if !self.batch.is_empty() {
            self.link.post_batch(&mut self.batch, std::mem::take(&mut self.bytes));
        }
    }
}
