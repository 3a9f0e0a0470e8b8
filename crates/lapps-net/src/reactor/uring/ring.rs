//! A safe face on one io_uring. No operation outlives the memory that it uses.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::time::{Duration, Instant};

use io_uring::types::{Fd, Fixed, SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, cqueue, opcode, squeue};
use rustix::io::Errno;

use super::pool::{self, Pool};
use super::registry::Registry;
use crate::reactor::Moved;

const SUBMISSIONS: u32 = 256;
const COMPLETIONS: u32 = 2048;
const LONG_TURN: Duration = Duration::from_millis(1);
const SOCKETS_PER_CALL: usize = 20;
const CALLS_WHEN_BUSY_MAX: usize = pool::BUFFERS_MAX as usize / SOCKETS_PER_CALL - 1;

/// Marks the tag of a send, whose low bits are its place in the batch. Callers' tags stay below it.
const SEND: u64 = 1 << 63;
const CANCEL: u64 = 1 << 62;

pub struct Completion {
    pub tag: u64,
    pub result: Moved,
    /// The operation goes on.
    pub more: bool,
    /// The buffer of the pool that holds the received bytes.
    pub buffer: Option<u16>,
}

pub struct Ring {
    ring: IoUring,
    registry: Registry,
    turn_began: Instant,
    pub pool: Pool,
    pub completions: VecDeque<Completion>,
}

impl Ring {
    pub fn new() -> io::Result<Self> {
        // Deferred task work (Linux 6.1) makes the kernel receive only while this thread is in `enter`.
        let ring = IoUring::builder()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_submit_all()
            .setup_cqsize(COMPLETIONS)
            .dontfork()
            .build(SUBMISSIONS)?;
        let pool = Pool::new()?;
        // SAFETY: the pool's ring has that many entries, and stays mapped until `drop` has unregistered it.
        unsafe {
            ring.submitter().register_buf_ring_with_flags(pool.ring_address(), pool::BUFFERS_MAX, 0, 0)?
        };
        Ok(Self {
            ring,
            registry: Registry::default(),
            turn_began: Instant::now(),
            pool,
            completions: VecDeque::new(),
        })
    }

    pub fn poll(&mut self, socket: RawFd, events: i16, repeatedly: bool, tag: u64) {
        let entry = opcode::PollAdd::new(Fd(socket), events as u32).multi(repeatedly).build();
        // SAFETY: a poll refers to no memory.
        unsafe { self.push(&entry.user_data(tag)) }
    }

    pub fn receive_repeatedly(&mut self, socket: RawFd, tag: u64) {
        // SAFETY: the kernel writes only to buffers that the pool has given it.
        unsafe { self.push(&opcode::RecvMulti::new(Fd(socket), 0).build().user_data(tag)) }
    }

    pub fn cancel(&mut self, tag: u64) {
        // SAFETY: a cancellation refers to no memory.
        unsafe { self.push(&opcode::AsyncCancel::new(tag).build().user_data(CANCEL)) }
    }

    pub fn register(&mut self, socket: RawFd) -> Option<u16> {
        self.registry.register(&self.ring.submitter(), socket)
    }

    pub fn release(&mut self, place: u16) {
        self.registry.release(&self.ring.submitter(), place);
    }

    /// Sends a batch with one system call. No send waits for room, so all have finished when it returns.
    pub fn send<'a>(
        &mut self,
        batch: impl Iterator<Item = (BorrowedFd<'a>, Option<u16>, &'a [u8])>,
        results: &mut [Moved],
    ) {
        let mut unfinished = 0;
        for (index, (socket, place, bytes)) in (0..results.len() as u64).zip(batch) {
            let length = bytes.len().min(i32::MAX as usize) as u32;
            let send = match place {
                Some(place) => opcode::Send::new(Fixed(place.into()), bytes.as_ptr(), length),
                None => opcode::Send::new(Fd(socket.as_raw_fd()), bytes.as_ptr(), length),
            };
            let entry = send.flags(libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL).build().user_data(SEND | index);
            // SAFETY: `bytes` is borrowed for this whole call, which ends only after the send's completion.
            unsafe { self.push(&entry) };
            unfinished += 1;
        }
        let mut wanted = 0;
        while unfinished > 0 {
            self.submit(wanted);
            unfinished -= self.reap(results);
            wanted = 1;
        }
    }

    /// Submits what is queued, and waits for a completion.
    pub fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let is_busy = timeout == Some(Duration::ZERO) || self.turn_began.elapsed() >= LONG_TURN;
        self.take_completions(if self.completions.is_empty() { timeout } else { Some(Duration::ZERO) })?;
        // Newer kernels receive for 20 sockets a call, and do not say whether more are left. A busy thread's turns are
        // too long for so few.
        let mut earlier = 0;
        for _ in 0..if is_busy { CALLS_WHEN_BUSY_MAX } else { 0 } {
            if self.completions.len() < earlier + SOCKETS_PER_CALL / 2 {
                break;
            }
            earlier = self.completions.len();
            self.pool.grow_to(earlier + SOCKETS_PER_CALL);
            self.take_completions(Some(Duration::ZERO))?;
        }
        self.turn_began = Instant::now();
        Ok(())
    }

    fn take_completions(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let timespec = timeout.map(Timespec::from);
        let args =
            timespec.as_ref().map_or(SubmitArgs::new(), |timespec| SubmitArgs::new().timespec(timespec));
        // Otherwise an idle server shows as waiting for its disk.
        let flags = if self.ring.params().is_feature_no_iowait() {
            EnterFlags::NO_IOWAIT
        } else {
            EnterFlags::empty()
        };
        match self.ring.submitter().submit_with_args_and_flags(1, &args, flags) {
            Err(error) if !is_passing(&error) => return Err(error),
            _ => self.reap(&mut []),
        };
        Ok(())
    }

    /// # Safety
    /// The memory that `entry` refers to must stay valid until its completion.
    unsafe fn push(&mut self, entry: &squeue::Entry) {
        // SAFETY: the caller's promise.
        while unsafe { self.ring.submission().push(entry) }.is_err() {
            self.submit(0);
        }
    }

    fn submit(&mut self, wanted: usize) {
        if let Err(error) = self.ring.submit_and_wait(wanted)
            && !is_passing(&error)
        {
            // Queued sends point at borrowed memory, so neither returning nor unwinding is safe.
            eprintln!("error: io_uring stopped taking submissions: {error}");
            std::process::abort();
        }
    }

    /// Takes the kernel's completions, and returns how many of them were sends.
    fn reap(&mut self, send_results: &mut [Moved]) -> usize {
        let mut sends = 0;
        for entry in self.ring.completion() {
            let (tag, flags) = (entry.user_data(), entry.flags());
            let result =
                usize::try_from(entry.result()).map_err(|_| Errno::from_raw_os_error(-entry.result()));
            if tag & SEND != 0 {
                send_results[(tag ^ SEND) as usize] = result;
                sends += 1;
            } else if tag != CANCEL {
                let (more, buffer) = (cqueue::more(flags), cqueue::buffer_select(flags));
                buffer.inspect(|buffer| self.pool.mark_filled(*buffer));
                self.completions.push_back(Completion { tag, result, more, buffer });
            }
        }
        sends
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // The kernel tears a ring down in the background, by when the pool is gone.
        let _ = self.ring.submitter().unregister_buf_ring(0);
    }
}

fn is_passing(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::INTR | Errno::TIME | Errno::BUSY | Errno::AGAIN | Errno::NOMEM)
    )
}
