//! Keeps clients from taking the last descriptors, which probes, reloads and the log need.
//!
//! The kernel gives out the lowest free number, so the number of a new descriptor tells how many are in use.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rustix::io::{Errno, fcntl_dupfd_cloexec};
use rustix::process::{Resource, getrlimit};
use socket2::{SockAddr, Socket};

/// Or an eighth of the limit, if that is less.
const RESERVED_MAX: RawFd = 64;

pub struct Headroom {
    /// A client whose descriptor is at least this makes it tight, for good.
    tight_from: RawFd,
    is_tight: AtomicBool,
    /// Or two listeners could count on the same free descriptor.
    accepting: Mutex<()>,
}

impl Headroom {
    pub fn new() -> Self {
        let (limit, reserved) = limits();
        Self { tight_from: limit - 2 * reserved, is_tight: false.into(), accepting: Mutex::default() }
    }

    /// Once it is tight, each client costs a look at what is left.
    pub fn accept(&self, port: &Socket) -> io::Result<(Socket, SockAddr)> {
        let accepting = self.is_tight.load(Relaxed).then(|| self.accepting.lock());
        if accepting.is_some() {
            let (limit, reserved) = limits();
            let free_from = |lowest| fcntl_dupfd_cloexec(port, lowest).map(|it| it.as_raw_fd());
            if free_from(0)? >= limit - reserved || free_from(limit - reserved).is_err() {
                return Err(Errno::MFILE.into());
            }
        }
        let accepted = port.accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK);
        let is_out = |error: &io::Error| Errno::from_io_error(error) == Some(Errno::MFILE);
        if accepted.as_ref().map_or_else(is_out, |(socket, _)| socket.as_raw_fd() >= self.tight_from) {
            self.is_tight.store(true, Relaxed);
        }
        accepted
    }
}

/// The limit on descriptors, and how many of them are reserved.
fn limits() -> (RawFd, RawFd) {
    let limit = getrlimit(Resource::Nofile).current.and_then(|it| it.try_into().ok()).unwrap_or(RawFd::MAX);
    (limit, RESERVED_MAX.min(limit / 8))
}
