//! The choice between the two reactors.

use std::{fmt, io};

use super::Reactor;
use super::epoll::Epoll;
use super::uring::Uring;
use crate::Waker;

/// The kernel interface under a reactor.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backend {
    Uring,
    Epoll,
}

impl Backend {
    /// Whether this process may use it, found by setting it up.
    pub fn probe(self) -> io::Result<()> {
        self.open(&Waker::new()?).map(drop)
    }

    /// The reactor belongs to the calling thread.
    pub fn open(self, waker: &Waker) -> io::Result<Box<dyn Reactor>> {
        Ok(match self {
            Self::Uring => Box::new(Uring::new(waker.clone())?),
            Self::Epoll => Box::new(Epoll::new(waker.clone())?),
        })
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Uring => "io_uring",
            Self::Epoll => "epoll",
        })
    }
}
