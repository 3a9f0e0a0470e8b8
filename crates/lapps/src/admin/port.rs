//! Descriptors that the admin port keeps in hand, so that it can accept a probe when the process has no other.

use std::future::poll_fn;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::task::Poll;

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};

/// For the two probes, a scrape and a command.
const SPARES: usize = 4;

pub struct Port {
    listener: TcpListener,
    spares: Mutex<Vec<OwnedFd>>,
}

impl Port {
    pub fn new(listener: TcpListener) -> Self {
        let port = Self { listener, spares: Mutex::default() };
        port.refill();
        port
    }

    pub async fn accept(&self) -> io::Result<TcpStream> {
        poll_fn(|context| {
            let mut accepted = self.listener.poll_accept(context);
            if matches!(accepted, Poll::Ready(Err(_))) && self.spares.lock().pop().map(drop).is_some() {
                accepted = self.listener.poll_accept(context);
                self.refill();
            }
            accepted.map_ok(|(stream, _)| stream)
        })
        .await
    }

    /// For when a descriptor may have come free.
    pub fn refill(&self) {
        let mut spares = self.spares.lock();
        while spares.len() < SPARES
            && let Ok(spare) = self.listener.as_fd().try_clone_to_owned()
        {
            spares.push(spare);
        }
    }
}
