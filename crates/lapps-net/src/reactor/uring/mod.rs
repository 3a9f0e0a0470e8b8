//! The reactor on io_uring.
//!
//! A settled socket receives by multishot, into a shared pool, and costs no system call of its own. Two kinds are
//! polled and then read directly instead: one that may still be handed over, because a multishot receive would take
//! the new owner's bytes; and one that sends in bulk, because it would drain the pool.

mod pool;
mod registry;
mod ring;

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;

use rustix::io::Errno;

use self::ring::{Completion, Ring};
use super::{Moved, Reactor, Ready, entry, read_now, send_now};
use crate::Waker;

/// A bulk sender goes back to multishot after this many small reads in a row.
const SMALL_READS_TO_CALM: u8 = 8;

/// By then a socket is likely to repay the cost.
const READS_TO_REGISTER: u8 = 16;

// A tag is an operation, a generation of 32 bits and a slot of 24. That of `WATCHED` has a mark and a descriptor.
const RECEIVE: u64 = 0;
const POLL_READABLE: u64 = 1 << 56;
const POLL_WRITABLE: u64 = 2 << 56;
const WAKER: u64 = 3 << 56;
const WATCHED: u64 = 4 << 56;
const OPERATION: u64 = 7 << 56;

/// The operation that is reading for a socket. A new one starts only after the last completion of the old one has
/// been handled, which keeps the bytes in order.
#[derive(Default, Clone, Copy, PartialEq)]
enum Reader {
    #[default]
    None,
    Poll,
    Multishot,
    CancelledMultishot,
}

#[derive(Default)]
struct Socket {
    fd: RawFd,
    generation: u32,
    reader: Reader,
    reading: bool,
    settled: bool,
    /// Small reads that are still owed, after a large one.
    bulk: u8,
    awaits_writable: bool,
    /// Counts up to [`READS_TO_REGISTER`], and stays there.
    reads: u8,
    /// In the ring's registry.
    place: Option<u16>,
}

impl Socket {
    fn tag(&self, slot: u32, operation: u64) -> u64 {
        operation | u64::from(self.generation) << 24 | u64::from(slot)
    }
}

pub struct Uring {
    ring: Ring,
    sockets: Vec<Socket>,
    /// Sockets that may need a reader. They get it just before the wait, so none is queued for a closed descriptor.
    unarmed: Vec<u32>,
    /// Likewise for a poll for room, with their generations.
    unwritable: Vec<(u32, u32)>,
    /// What the kernel has received for the last [`Ready::Readable`], if it was not just a poll.
    received: Option<Completion>,
    pool_ran_dry: bool,
    waker: Waker,
}

impl Uring {
    pub fn new(waker: Waker) -> io::Result<Self> {
        let mut ring = Ring::new()?;
        ring.poll(waker.as_raw_fd(), libc::POLLIN, true, WAKER);
        let (sockets, unarmed, unwritable) = Default::default();
        Ok(Self { ring, sockets, unarmed, unwritable, received: None, pool_ran_dry: false, waker })
    }

    fn arm(&mut self) {
        for slot in self.unarmed.drain(..) {
            let socket = &mut self.sockets[slot as usize];
            if !socket.reading || socket.reader != Reader::None {
                continue;
            }
            socket.reader = if socket.settled && socket.bulk == 0 {
                self.ring.receive_repeatedly(socket.fd, socket.tag(slot, RECEIVE));
                Reader::Multishot
            } else {
                self.ring.poll(socket.fd, libc::POLLIN, false, socket.tag(slot, POLL_READABLE));
                Reader::Poll
            };
        }
        for (slot, generation) in self.unwritable.drain(..) {
            let socket = &self.sockets[slot as usize];
            if socket.generation == generation {
                self.ring.poll(socket.fd, libc::POLLOUT, false, socket.tag(slot, POLL_WRITABLE));
            }
        }
    }

    fn cancel_multishot(&mut self, slot: u32) {
        let socket = &mut self.sockets[slot as usize];
        if socket.reader == Reader::Multishot {
            socket.reader = Reader::CancelledMultishot;
            self.ring.cancel(socket.tag(slot, RECEIVE));
        }
    }

    fn interpret(&mut self, completion: Completion) -> Option<Ready> {
        let (operation, slot) = (completion.tag & OPERATION, (completion.tag & 0xff_ffff) as u32);
        if operation == WAKER {
            if !completion.more {
                // The counter is never read, so the new poll fires at once. That is one spare wake-up.
                self.ring.poll(self.waker.as_raw_fd(), libc::POLLIN, true, WAKER);
            }
            return Some(Ready::Woken);
        }
        if operation == WATCHED {
            if !completion.more {
                self.ring.poll(completion.tag as RawFd, libc::POLLIN, true, completion.tag);
            }
            return Some(Ready::Watched((completion.tag >> 32) as u8));
        }
        let socket = &mut self.sockets[slot as usize];
        if completion.tag != socket.tag(slot, operation) {
            completion.buffer.inspect(|buffer| self.ring.pool.empty_into(*buffer, &mut []));
            return None;
        }
        if operation == POLL_WRITABLE {
            socket.awaits_writable = false;
            return Some(Ready::Writable(slot));
        }
        if !completion.more {
            socket.reader = Reader::None;
            self.unarmed.push(slot);
        }
        match completion.result {
            _ if operation == POLL_READABLE => {}
            Err(Errno::CANCELED) => return None,
            Err(Errno::NOBUFS) => self.pool_ran_dry = true,
            _ => self.received = Some(completion),
        }
        (socket.reading || self.received.is_some()).then_some(Ready::Readable(slot))
    }
}

impl Reactor for Uring {
    fn add(&mut self, slot: u32, socket: BorrowedFd) -> io::Result<()> {
        entry(&mut self.sockets, slot).fd = socket.as_raw_fd();
        self.set_reading(slot, true);
        Ok(())
    }

    fn settle(&mut self, slot: u32) {
        self.sockets[slot as usize].settled = true;
    }

    /// An operation holds its socket open, so without these cancellations a close would send no FIN.
    fn remove(&mut self, slot: u32) {
        self.cancel_multishot(slot);
        let socket = &mut self.sockets[slot as usize];
        if socket.reader == Reader::Poll {
            self.ring.cancel(socket.tag(slot, POLL_READABLE));
        }
        if socket.awaits_writable {
            self.ring.cancel(socket.tag(slot, POLL_WRITABLE));
        }
        socket.place.inspect(|place| self.ring.release(*place));
        *socket = Socket { generation: socket.generation.wrapping_add(1), ..Socket::default() };
    }

    fn hand_over(&mut self, slot: u32, _: BorrowedFd) {
        debug_assert!(!self.sockets[slot as usize].settled);
        self.remove(slot);
    }

    fn set_reading(&mut self, slot: u32, reading: bool) {
        self.sockets[slot as usize].reading = reading;
        if reading { self.unarmed.push(slot) } else { self.cancel_multishot(slot) }
    }

    fn await_writable(&mut self, slot: u32) {
        let socket = &mut self.sockets[slot as usize];
        if !std::mem::replace(&mut socket.awaits_writable, true) {
            self.unwritable.push((slot, socket.generation));
        }
    }

    fn watch(&mut self, descriptor: BorrowedFd, mark: u8) -> io::Result<()> {
        let number = descriptor.as_raw_fd();
        self.ring.poll(number, libc::POLLIN, true, WATCHED | u64::from(mark) << 32 | number as u64);
        Ok(())
    }

    fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        if std::mem::take(&mut self.pool_ran_dry) {
            self.ring.pool.grow();
        }
        self.arm();
        self.ring.wait(timeout)
    }

    fn backlog(&self) -> usize {
        self.ring.completions.len()
    }

    fn next(&mut self) -> Option<Ready> {
        loop {
            let completion = self.ring.completions.pop_front()?;
            if let Some(ready) = self.interpret(completion) {
                return Some(ready);
            }
        }
    }

    fn read(&mut self, slot: u32, socket: BorrowedFd, into: &mut [u8]) -> Moved {
        let result = match self.received.take() {
            Some(Completion { result, buffer, .. }) => {
                buffer.inspect(|buffer| self.ring.pool.empty_into(*buffer, &mut into[..result.unwrap_or(0)]));
                result
            }
            None => read_now(socket, into),
        };
        let state = &mut self.sockets[slot as usize];
        if state.settled && state.reads < READS_TO_REGISTER {
            state.reads += 1;
            state.place = (state.reads == READS_TO_REGISTER).then(|| self.ring.register(state.fd)).flatten();
        }
        if result.is_ok_and(|bytes| bytes >= pool::BUFFER_BYTES) {
            state.bulk = SMALL_READS_TO_CALM;
            self.cancel_multishot(slot);
        } else {
            state.bulk = state.bulk.saturating_sub(1);
        }
        result
    }

    fn send(&mut self, batch: &mut dyn Iterator<Item = (u32, BorrowedFd, &[u8])>, results: &mut [Moved]) {
        // Alone, a plain system call is the shorter way.
        if let [result] = results
            && let Some((_, socket, bytes)) = batch.next()
        {
            *result = send_now(socket, bytes);
        } else {
            let sends = batch.map(|(slot, socket, bytes)| (socket, self.sockets[slot as usize].place, bytes));
            self.ring.send(sends, results);
        }
    }
}
