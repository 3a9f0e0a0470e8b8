//! Accepts connections, applies the server's ACL and limit, and passes them to the workers.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use lapps_runtime::{Accept, Arrival, Balancer, Mail, Peer, Process};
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

/// A thread for an acceptor.
pub struct Listener {
    waker: Waker,
    thread: JoinHandle<()>,
}

/// Each watches every port. The ports close when the last of them has let go.
pub struct Acceptor {
    ports: Arc<[Port]>,
    workers: Arc<Balancer>,
    headroom: Arc<Headroom>,
    process: &'static Process,
    poll: Poll,
    events: Events,
    /// Events come on edges, so a port stays here until it has no more clients.
    busy: Vec<usize>,
}

/// The number of the worker that runs the acceptor, and how it takes a client.
type Host<'a> = Option<(usize, &'a mut dyn FnMut(Arrival))>;

impl Listener {
    pub fn spawn(mut acceptor: Acceptor) -> io::Result<Self> {
        let waker = Waker::new(acceptor.poll.registry(), STOP)?;
        let thread = thread::Builder::new().name("listener".into()).spawn(move || {
            // Or each new client would interrupt a worker that shares this CPU.
            crate::process::stop_preempting();
            let mut timeout = None;
            while !acceptor.ports.is_empty() {
                timeout = acceptor.pass(timeout, None);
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

impl Accept for Acceptor {
    fn descriptor(&self) -> BorrowedFd<'_> {
        self.poll.registry().as_fd()
    }

    fn accept(&mut self, worker: usize, keep: &mut dyn FnMut(Arrival)) -> Option<Duration> {
        self.pass(Some(Duration::ZERO), Some((worker, keep)))
    }

    fn close_ports(&mut self) {
        self.ports = Arc::default();
    }
}

impl Acceptor {
    pub fn new(
        ports: Arc<[Port]>,
        workers: Arc<Balancer>,
        headroom: Arc<Headroom>,
        process: &'static Process,
    ) -> io::Result<Self> {
        let (poll, events) = (Poll::new()?, Events::with_capacity(ports.len() + 1));
        for (index, port) in ports.iter().enumerate() {
            poll.registry().register(
                &mut SourceFd(&port.socket.as_raw_fd()),
                Token(index),
                Interest::READABLE,
            )?;
        }
        Ok(Self { ports, workers, headroom, process, poll, events, busy: Vec::new() })
    }

    /// Waits for clients, and accepts some. Gives the time that the next pass may wait, if some may be left.
    fn pass(&mut self, timeout: Option<Duration>, mut host: Host) -> Option<Duration> {
        match self.poll.poll(&mut self.events, timeout) {
            Err(error) if error.kind() != ErrorKind::Interrupted => {
                error!("a listener has stopped: {error}");
                self.close_ports();
            }
            _ if self.events.iter().any(|event| event.token() == STOP) => {
                // Clients that are left in the queue of a port are reset when it closes.
                self.ports.iter().for_each(|port| drop(self.accept_some(port, &mut host)));
                self.close_ports();
            }
            _ => {}
        }
        let (mut busy, mut pause) = (std::mem::take(&mut self.busy), Duration::ZERO);
        busy.extend(self.events.iter().map(|event| event.token().0));
        busy.sort_unstable();
        busy.dedup();
        busy.retain(|&index| {
            let has_more = self.ports.get(index).map_or(Ok(false), |port| self.accept_some(port, &mut host));
            has_more.unwrap_or_else(|error| {
                self.note_failure(&error);
                pause = RETRY_INTERVAL;
                true
            })
        });
        self.busy = busy;
        (!self.busy.is_empty()).then_some(pause)
    }

    /// Returns whether more clients may be waiting.
    fn accept_some(&self, port: &Port, host: &mut Host) -> io::Result<bool> {
        for _ in 0..ACCEPTS_MAX {
            match self.headroom.accept(&port.socket) {
                Ok((socket, peer)) => {
                    let Some(mut peer) = peer.as_socket() else { continue };
                    if port.is_twin {
                        peer.set_ip(Ipv4Addr::LOCALHOST.into());
                    }
                    self.admit((peer, socket), host);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    fn admit(&self, (peer, socket): (SocketAddr, Socket), host: &mut Host) {
        let peer = SocketAddr::new(peer.ip().to_canonical(), peer.port());
        if !self.process.settings.may_connect(peer.ip()) {
            return info!(target: "connections", "refused {peer}: the server's ACL");
        }
        let (settings, capacity) = (&self.process.settings, &self.process.capacity);
        let limit = settings.max_connections_per_address.filter(|_| !settings.proxies.trusts(peer.ip()));
        let Some(admission) = limit.map_or_else(|| capacity.admit(), |it| capacity.admit_from(peer.ip(), it))
        else {
            return debug!("closed {peer} without an answer: too many are waiting for their 503");
        };
        let (worker, seat) = self.workers.choose();
        let (descriptor, number) = (socket.as_raw_fd(), worker.number());
        info!(target: "connections", "accepted {peer} on descriptor {descriptor}, worker {number}");
        let arrival = Arrival::Accepted(socket.into(), Peer { address: peer, admission, seat: Some(seat) });
        match host {
            Some((own, keep)) if *own == number => keep(arrival),
            _ => worker.post(Mail::Arrival(arrival)),
        }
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
