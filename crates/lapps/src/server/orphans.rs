//! Collects the programs that have outlived their parents. They fall to process 1, as in a container, or to a subreaper.

use std::time::{Duration, Instant};

use rustix::process::{WaitOptions, child_subreaper, getpid, wait};

/// A handler for SIGCHLD would interrupt the blocking calls of scripts.
const INTERVAL: Duration = Duration::from_millis(250);

/// For the main thread. Says when to call it again.
///
/// The kernel gives orphans to that thread, which runs no Lua. A program that a script has started is the child of the
/// script's own thread, so its status is left for `os.execute`, `io.popen` or a C module.
pub fn reap() -> Option<Instant> {
    (getpid().is_init() || matches!(child_subreaper(), Ok(Some(_)))).then(|| {
        let only_this_thread = WaitOptions::from_bits_retain(libc::__WNOTHREAD as u32);
        while let Ok(Some(_)) = wait(WaitOptions::NOHANG | only_this_thread) {}
        Instant::now() + INTERVAL
    })
}
