//! Waiting for sockets, and moving bytes through them, behind one interface.
//!
//! A socket is known by its slot. Nothing is ever reported for a socket that has been removed, even when its slot
//! has a new owner.

mod backend;
mod epoll;
mod uring;

use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};
use rustix::time::{ClockId, clock_gettime};

pub use self::backend::Backend;

/// The most sends in one batch.
pub const BATCH_MAX: usize = 64;

#[derive(Debug, Clone, Copy)]
pub enum Ready {
    /// Must be answered with one [`Reactor::read`] before the next call of [`Reactor::next`].
    Readable(u32),
    Writable(u32),
    Woken,
    /// The descriptor with this mark has become readable.
    Watched(u8),
}

/// How many bytes a read or a send moved.
pub type Moved = Result<usize, Errno>;

pub trait Reactor {
    /// Starts reading from a non-blocking socket, which must stay open until it is removed.
    fn add(&mut self, slot: u32, socket: BorrowedFd) -> io::Result<()>;

    /// Promises that the socket will never be handed over, which lets the kernel receive ahead of [`Self::read`].
    fn settle(&mut self, slot: u32);

    /// Forgets a socket that is about to be closed.
    fn remove(&mut self, slot: u32);

    /// Forgets a socket that stays open, with its unread bytes still in the kernel.
    fn hand_over(&mut self, slot: u32, socket: BorrowedFd);

    /// Bytes that the kernel has received ahead are still reported after reading is turned off.
    fn set_reading(&mut self, slot: u32, reading: bool);

    /// Asks for one [`Ready::Writable`], after a send that fell short.
    fn await_writable(&mut self, slot: u32);

    /// For a descriptor that is no socket, and that the caller reads. It must stay open as long as the reactor waits.
    fn watch(&mut self, descriptor: BorrowedFd, mark: u8) -> io::Result<()>;

    /// Begins a turn.
    fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()>;

    /// About how many events the turn has left.
    fn backlog(&self) -> usize;

    fn next(&mut self) -> Option<Ready>;

    /// `into` must have room for 64 KiB. 0 is the end of the stream.
    fn read(&mut self, slot: u32, socket: BorrowedFd, into: &mut [u8]) -> Moved;

    /// Gives each slot's socket as much as it takes without blocking. At most [`BATCH_MAX`] at a time.
    fn send(&mut self, batch: &mut dyn Iterator<Item = (u32, BorrowedFd, &[u8])>, results: &mut [Moved]);

    /// As a batch of one, whose bytes lie in two places.
    fn send_pair(&mut self, _slot: u32, socket: BorrowedFd, parts: [&[u8]; 2]) -> Moved {
        rustix::net::sendmsg(socket, &parts.map(io::IoSlice::new), &mut Default::default(), SEND_FLAGS)
    }

    /// The clock of all timeouts.
    fn now(&self) -> Instant {
        Instant::now()
    }

    /// Changes every few milliseconds, and is cheaper than [`Self::now`].
    fn tick(&self) -> i64 {
        let time = clock_gettime(ClockId::MonotonicCoarse);
        time.tv_sec << 32 | time.tv_nsec
    }
}

const SEND_FLAGS: SendFlags = SendFlags::DONTWAIT.union(SendFlags::NOSIGNAL);

fn read_now(socket: BorrowedFd, into: &mut [u8]) -> Moved {
    rustix::net::recv(socket, into, RecvFlags::DONTWAIT).map(|(bytes, _)| bytes)
}

fn send_now(socket: BorrowedFd, bytes: &[u8]) -> Moved {
    rustix::net::send(socket, bytes, SEND_FLAGS)
}

/// The entry of a table that is indexed by slot, which grows to have it.
fn entry<T: Default>(table: &mut Vec<T>, slot: u32) -> &mut T {
    if table.len() <= slot as usize {
        table.resize_with(slot as usize + 1, T::default);
    }
    &mut table[slot as usize]
}
