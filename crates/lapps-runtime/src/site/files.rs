//! A folder of static files, and one worker's cache of what it has lately seen there.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use lapps_lua::Detour;
use lapps_lua::app::FileOptions;

use super::lookup::{Found, Lookup, Root};

/// After this, the next request looks at the disk again.
const FRESH_FOR: Duration = Duration::from_millis(100);

/// While that request does, the others still get what was there, but for no longer than this.
const USABLE_FOR: Duration = Duration::from_secs(1);

const CACHE_BYTES_MAX: usize = 32 << 20;
const ENTRY_BYTES: usize = 1024;

pub struct Folder {
    root: Arc<Root>,
    cache: RefCell<Cache>,
}

#[derive(Default)]
struct Cache {
    entries: HashMap<Vec<u8>, Entry>,
    bytes: usize,
}

struct Entry {
    found: Found,
    seen: Instant,
    is_being_renewed: bool,
}

impl Folder {
    pub fn new(path: PathBuf, detour: Detour, options: FileOptions) -> Result<Self, String> {
        detour
            .follow(&path, Path::read_dir)
            .map_err(|error| format!("cannot open the folder {}: {error}", path.display()))?;
        let root = Root::new(path, detour, options.cache_control.as_deref())?;
        let root = Arc::new(Root { compresses: options.compresses, types: options.types, ..root });
        Ok(Self { root, cache: RefCell::default() })
    }

    /// `name` is the decoded path below the prefix. Without an answer at hand, it gives the work for the disk.
    pub fn find(&self, name: &[u8], now: Instant) -> Result<Found, Lookup> {
        if let Some(entry) = self.cache.borrow_mut().entries.get_mut(name) {
            let age = now - entry.seen;
            if age < FRESH_FOR || (std::mem::replace(&mut entry.is_being_renewed, true) && age < USABLE_FOR) {
                return Ok(entry.found.clone());
            }
        }
        Lookup::new(&self.root, name).map_or(Ok(Found::Nothing), Err)
    }

    pub fn remember(&self, name: &[u8], found: Found, now: Instant) {
        let cache = &mut *self.cache.borrow_mut();
        cache.bytes -= cache.entries.remove(name).and_then(|old| weigh(name, &old.found)).unwrap_or(0);
        let Some(bytes) = weigh(name, &found) else { return };
        // Entries are short-lived anyway, so there is nothing to gain from choosing among them.
        if cache.bytes + bytes > CACHE_BYTES_MAX {
            *cache = Cache::default();
        }
        cache.bytes += bytes;
        cache.entries.insert(name.into(), Entry { found, seen: now, is_being_renewed: false });
    }
}

/// `None` is not to be kept: a failure, or an open file.
fn weigh(name: &[u8], found: &Found) -> Option<usize> {
    let content_bytes = match found {
        Found::Nothing | Found::Folder => 0,
        Found::File(file) => file.memory_bytes()?,
        Found::Failure => return None,
    };
    Some(ENTRY_BYTES + name.len() + content_bytes)
}
