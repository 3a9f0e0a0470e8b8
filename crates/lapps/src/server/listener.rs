//! The threads that accept connections, apply the server's ACL and limit, and pass them to the shared workers.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use lapps_runtime::{Arrival, Balancer, Mail, Peer, Process};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};
use parking_lot::Mutex;
use socket2::Socket;
use tracing::{debug, error, info, warn};

use super::headroom::Headroom;
use super::resources::Port;

const STOP: Token = Token(usize::MAX);

/// Out of descriptors, clients wait in the kernel's backlog, and are tried again this often.
const RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// For all listeners together. A server at its limit runs out anew with every connection that closes.
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// A port's share of one pass.
const ACCEPTS_MAX: usize = 64;

pub struct Listener {
    waker: Waker,
    thread: JoinHandle<()>,
}

impl Listener {
    /// Every listener watches every port. The ports close when the last of them stops.
    pub fn spawn(
        ports: Arc<[Port]>,
        workers: Arc<Balancer>,
        headroom: Arc<Headroom>,
        process: &'static Process,
    ) -> io::Result<Self> {
        let poll = Poll::new()?;
        for (index, port) in ports.iter().enumerate() {
            let descriptor = port.socket.as_raw_fd();
            poll.registry().register(&mut SourceFd(&descriptor), Token(index), Interest::READABLE)?;
        }
        let waker = Waker::new(poll.registry(), STOP)?;
        let acceptor = Acceptor { ports, workers, headroom, process };
        let thread = thread::Builder::new().name("listener".into()).spawn(move || {
            // Or each new client would interrupt a worker that shares this CPU.
            crate::process::stop_preempting();
            if let Err(error) = acceptor.run(poll) {
                error!("a listener has stopped: {error}");
            }
        })?;
        Ok(Self { waker, thread })
    }

    pub fn stop(self) {
        if self.waker.wake().is_ok() {
            drop(self.thread.join());
        }
    }
}

struct Acceptor {
    ports: Arc<[Port]>,
    workers: Arc<Balancer>,
    headroom: Arc<Headroom>,
    process: &'static Process,
}

impl Acceptor {
    fn run(self, mut poll: Poll) -> io::Result<()> {
        let mut events = Events::with_capacity(self.ports.len() + 1);
        // Events come on edges, so a port stays here until it has no more clients.
        let mut busy = Vec::new();
        let mut timeout = None;
        loop {
            match poll.poll(&mut events, timeout) {
                Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
            for token in events.iter().map(|event| event.token()) {
                if token == STOP {
                    return Ok(());
                }
                if !busy.contains(&token) {
                    busy.push(token);
                }
            }
            let mut pause = Duration::ZERO;
            busy.retain(|token| {
                self.accept_some(token.0).unwrap_or_else(|error| {
                    self.note_failure(&error);
                    pause = RETRY_INTERVAL;
                    true
                })
            });
            timeout = (!busy.is_empty()).then_some(pause);
        }
    }

    /// Returns whether more clients may be waiting.
    fn accept_some(&self, port: usize) -> io::Result<bool> {
        for _ in 0..ACCEPTS_MAX {
            match self.headroom.accept(&self.ports[port].socket) {
                Ok((socket, peer)) => {
                    peer.as_socket().into_iter().zip([socket]).for_each(|it| self.admit(it))
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    fn admit(&self, (peer, socket): (SocketAddr, Socket)) {
        let peer = SocketAddr::new(peer.ip().to_canonical(), peer.port());
        let settings = &self.process.settings;
        // The clients of a proxy are judged at each request.
        if !settings.acl.admits(peer.ip()) && !settings.proxies.trusts(peer.ip()) {
            return info!(target: "connections", "refused {peer}: the server's ACL");
        }
        let Some(admission) = self.process.capacity.admit() else {
            return debug!("closed {peer} without an answer: too many are waiting for their 503");
        };
        let (worker, seat) = self.workers.choose();
        let (descriptor, number) = (socket.as_raw_fd(), worker.number());
        info!(target: "connections", "accepted {peer} on descriptor {descriptor}, worker {number}");
        worker.post(Mail::Arrival(Arrival::Accepted(
            socket.into(),
            Peer { address: peer, admission, seat: Some(seat) },
        )));
    }

    fn note_failure(&self, error: &io::Error) {
        static WARNED: Mutex<Option<Instant>> = Mutex::new(None);
        let mut warned = WARNED.lock();
        if warned.is_none_or(|time| time.elapsed() >= WARNING_INTERVAL) {
            *warned = Some(Instant::now());
            warn!(
                "new connections must wait: {error}\nhelp: raise the hard limit on open files (`ulimit -Hn`)"
            );
        }
    }
}
