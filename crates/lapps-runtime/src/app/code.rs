//! The compiled files that one version has loaded, kept so that a recovery can load the same again.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

const BYTES_MAX: usize = 256 << 20;

/// What a file costs besides its name and its code.
const ENTRY_BYTES: usize = 128;

/// The workers of a version share it.
#[derive(Default)]
pub struct Code(Mutex<Files>);

#[derive(Default)]
struct Files {
    by_name: HashMap<Box<[u8]>, Arc<[u8]>>,
    /// With those of the files that did not fit.
    bytes: usize,
}

impl Code {
    /// The first code of each name stays, unless it is empty.
    pub fn keep(&self, name: &[u8], code: &[u8]) {
        let mut files = self.0.lock();
        if files.by_name.get(name).is_none_or(|kept| kept.is_empty() && !code.is_empty()) {
            files.bytes = files.bytes.saturating_add(ENTRY_BYTES + name.len() + code.len());
            if files.bytes <= BYTES_MAX {
                files.by_name.insert(name.into(), code.into());
            }
        }
    }

    pub fn get(&self, name: &[u8]) -> Option<Arc<[u8]>> {
        self.0.lock().by_name.get(name).cloned()
    }

    pub fn is_complete(&self) -> bool {
        self.0.lock().bytes <= BYTES_MAX
    }
}
