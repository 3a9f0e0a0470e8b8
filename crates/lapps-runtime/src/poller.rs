//! Notices that files have changed.
//!
//! It polls through links, so it sees a file that is rewritten, replaced, or in a folder whose link is switched, also
//! in containers whose mounts send no events.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{io, mem, thread};

use parking_lot::Mutex;
use tracing::warn;

const FILES_MAX: usize = 10_000;

/// `None` for a file that is missing.
type Stamp = Option<[i64; 5]>;

#[derive(Default)]
pub struct WatchedFiles {
    /// Each file as it was when it was added, or at its last change.
    stamps: Mutex<BTreeMap<PathBuf, Stamp>>,
    /// The files that differed at the last poll.
    changing: Mutex<Vec<(PathBuf, Stamp)>>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Poll {
    Unchanged,
    /// A file may still be being written.
    Changing,
    Changed,
}

impl WatchedFiles {
    /// Call it before reading the file, so that no change is missed.
    pub fn add(&self, file: &Path) {
        let mut stamps = self.stamps.lock();
        if stamps.len() < FILES_MAX && !stamps.contains_key(file) {
            stamps.insert(file.into(), stamp(file));
            if stamps.len() == FILES_MAX {
                warn!("{FILES_MAX} files are watched, and no more will be");
            }
        }
    }

    /// A change counts once two polls have found it the same.
    pub fn poll(&self) -> Poll {
        let known = self.stamps.lock().clone().into_iter();
        let differing = known.map(|(file, old)| (stamp(&file), old, file)).filter(|(new, old, _)| new != old);
        let mut changing = self.changing.lock();
        let earlier = mem::replace(&mut *changing, differing.map(|(new, _, file)| (file, new)).collect());
        match &changing[..] {
            [] => Poll::Unchanged,
            now if now != earlier => Poll::Changing,
            _ => {
                self.stamps.lock().extend(changing.drain(..));
                Poll::Changed
            }
        }
    }
}

/// Calls `poll` at this interval, on a thread of this name, until it breaks.
pub fn keep_polling(
    name: &str,
    interval: Duration,
    mut poll: impl FnMut() -> ControlFlow<()> + Send + 'static,
) -> io::Result<()> {
    let repeat = move || {
        thread::sleep(interval);
        while poll().is_continue() {
            thread::sleep(interval);
        }
    };
    thread::Builder::new().name(name.into()).spawn(repeat).map(drop)
}

fn stamp(file: &Path) -> Stamp {
    let it = file.metadata().ok()?;
    Some([it.dev() as i64, it.ino() as i64, it.size() as i64, it.ctime(), it.ctime_nsec()])
}
