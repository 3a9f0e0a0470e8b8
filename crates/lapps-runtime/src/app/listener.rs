//! A worker's share in accepting connections, where the server has no threads for that.

use std::time::Instant;

use tracing::error;

use crate::io::EventLoop;
use crate::process::Accept;

/// The mark of its descriptor among those that the worker watches.
pub const WATCHED: u8 = 1;

#[derive(Default)]
pub struct Listener {
    acceptor: Option<Box<dyn Accept>>,
    due: Option<Instant>,
}

impl Listener {
    pub fn begin(&mut self, io: &mut EventLoop, acceptor: Box<dyn Accept>) {
        match io.connections.watch(acceptor.descriptor(), WATCHED) {
            Ok(()) => self.acceptor = Some(acceptor),
            Err(error) => error!("a listener has stopped: {error}"),
        }
    }

    pub fn note_clients(&mut self, turn_began: Instant) {
        self.due = Some(turn_began);
    }

    #[inline]
    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    pub fn step(&mut self, io: &mut EventLoop) {
        let own = io.link.number();
        let pause = self.acceptor.as_mut().and_then(|it| it.accept(own, &mut |arrival| io.take_in(arrival)));
        self.due = pause.map(|pause| io.now() + pause);
    }

    pub fn stop(&mut self) {
        self.acceptor.iter_mut().for_each(|acceptor| acceptor.close_ports());
    }
}
