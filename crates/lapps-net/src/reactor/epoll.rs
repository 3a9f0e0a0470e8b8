//! The reactor on epoll. Each socket is registered once, for edges in both directions.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

use super::{Moved, Reactor, Ready, entry, read_now, send_now};
use crate::Waker;

const EVENTS_PER_TURN: usize = 1024;
const WAKER: Token = Token(usize::MAX);
/// With a mark as its low byte. No socket has such a slot.
const WATCHED: usize = 1 << 31;

#[derive(Default)]
struct Socket {
    generation: u32,
    reading: bool,
    /// An edge has come, and no read has emptied the socket since.
    readable: bool,
    /// The end of the stream lies behind the data and brings no edge of its own.
    hung_up: bool,
    awaits_writable: bool,
    /// It has a place in the queue of this turn or the next.
    queued: bool,
}

pub struct Epoll {
    poll: Poll,
    events: Events,
    sockets: Vec<Socket>,
    /// With the generation that they are for.
    ready: VecDeque<(Ready, u32)>,
    /// Sockets with more to read. They wait for the next turn, so that none can keep the others waiting.
    next_turn: Vec<(Ready, u32)>,
    _waker: Waker,
}

impl Epoll {
    pub fn new(waker: Waker) -> io::Result<Self> {
        let poll = Poll::new()?;
        poll.registry().register(&mut SourceFd(&waker.as_raw_fd()), WAKER, Interest::READABLE)?;
        let events = Events::with_capacity(EVENTS_PER_TURN);
        Ok(Self {
            poll,
            events,
            sockets: Vec::new(),
            ready: VecDeque::new(),
            next_turn: Vec::new(),
            _waker: waker,
        })
    }

    fn queue_if_readable(&mut self, slot: u32) {
        let socket = &mut self.sockets[slot as usize];
        if socket.readable && socket.reading && !std::mem::replace(&mut socket.queued, true) {
            self.next_turn.push((Ready::Readable(slot), socket.generation));
        }
    }
}

impl Reactor for Epoll {
    fn add(&mut self, slot: u32, socket: BorrowedFd) -> io::Result<()> {
        let state = entry(&mut self.sockets, slot);
        state.reading = true;
        let token = Token((state.generation as usize) << 32 | slot as usize);
        self.poll.registry().register(
            &mut SourceFd(&socket.as_raw_fd()),
            token,
            Interest::READABLE | Interest::WRITABLE,
        )
    }

    fn settle(&mut self, _: u32) {}

    fn remove(&mut self, slot: u32) {
        let socket = &mut self.sockets[slot as usize];
        *socket = Socket { generation: socket.generation.wrapping_add(1), ..Socket::default() };
    }

    fn hand_over(&mut self, slot: u32, socket: BorrowedFd) {
        // Should this fail, the generation still hides the events.
        let _ = self.poll.registry().deregister(&mut SourceFd(&socket.as_raw_fd()));
        self.remove(slot);
    }

    fn set_reading(&mut self, slot: u32, reading: bool) {
        self.sockets[slot as usize].reading = reading;
        self.queue_if_readable(slot);
    }

    fn await_writable(&mut self, slot: u32) {
        self.sockets[slot as usize].awaits_writable = true;
    }

    fn watch(&mut self, descriptor: BorrowedFd, mark: u8) -> io::Result<()> {
        self.poll.registry().register(
            &mut SourceFd(&descriptor.as_raw_fd()),
            Token(WATCHED | usize::from(mark)),
            Interest::READABLE,
        )
    }

    fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let timeout = if self.next_turn.is_empty() { timeout } else { Some(Duration::ZERO) };
        match self.poll.poll(&mut self.events, timeout) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
        for event in &self.events {
            if let token = event.token()
                && token.0 & WATCHED != 0
            {
                self.ready.push_back((
                    if token == WAKER { Ready::Woken } else { Ready::Watched(token.0 as u8) },
                    0,
                ));
                continue;
            }
            let (slot, generation) = (event.token().0 as u32, (event.token().0 >> 32) as u32);
            let socket = &mut self.sockets[slot as usize];
            if socket.generation != generation {
                continue;
            }
            socket.hung_up |= event.is_read_closed() || event.is_error();
            socket.readable |= event.is_readable() || socket.hung_up;
            if (event.is_writable() || socket.hung_up) && std::mem::take(&mut socket.awaits_writable) {
                self.ready.push_back((Ready::Writable(slot), generation));
            }
            if socket.readable && socket.reading && !std::mem::replace(&mut socket.queued, true) {
                self.ready.push_back((Ready::Readable(slot), generation));
            }
        }
        self.ready.extend(self.next_turn.drain(..));
        Ok(())
    }

    fn backlog(&self) -> usize {
        self.ready.len()
    }

    fn next(&mut self) -> Option<Ready> {
        loop {
            let (ready, generation) = self.ready.pop_front()?;
            let (Ready::Readable(slot) | Ready::Writable(slot)) = ready else { return Some(ready) };
            let socket = &mut self.sockets[slot as usize];
            if socket.generation != generation {
                continue;
            }
            if let Ready::Readable(_) = ready {
                socket.queued = false;
                if !socket.reading {
                    continue;
                }
            }
            return Some(ready);
        }
    }

    fn read(&mut self, slot: u32, socket: BorrowedFd, into: &mut [u8]) -> Moved {
        let result = read_now(socket, into);
        let state = &mut self.sockets[slot as usize];
        // A short read has emptied the socket, which saves the call that would say so.
        state.readable = result.is_ok_and(|bytes| bytes == into.len() || (bytes > 0 && state.hung_up));
        self.queue_if_readable(slot);
        result
    }

    fn send(&mut self, batch: &mut dyn Iterator<Item = (u32, BorrowedFd, &[u8])>, results: &mut [Moved]) {
        for ((_, socket, bytes), result) in batch.zip(results) {
            *result = send_now(socket, bytes);
        }
    }
}
