//! The WebSocket client behind `cws`: an instance's own connections, on a reactor of their own.
//!
//! That reactor runs only inside the service's calls, so no call returns while a sent byte has yet to reach the
//! kernel. The exception is a pass of `eventLoop`, whose sends go out together.

mod batch;
mod dial;
mod inbox;
mod patience;
mod sending;
mod sockets;

use std::thread;
use std::time::Duration;

use lapps_hub::StopFlag;
use lapps_lua::{ClientEvent, NotOpen};
use lapps_net::{Connections, Waker};
use lapps_proto::{Kind, Target};

use self::patience::Patience;
use self::sockets::Sockets;
use crate::process::Process;

/// How long a pass waits for events.
const PASS_WAIT: Duration = Duration::from_millis(1);

pub struct Client {
    /// Made at the first `cws:new`, which most services never call.
    sockets: Option<Box<Sockets>>,
    process: &'static Process,
    stop_flag: &'static StopFlag,
    service: String,
}

impl Client {
    pub fn new(process: &'static Process, stop_flag: &'static StopFlag, service: &str) -> Self {
        Self { sockets: None, process, stop_flag, service: service.into() }
    }

    /// Waits until the kernel has all that was sent.
    pub fn flush(&mut self) {
        self.sockets.iter_mut().for_each(|sockets| sockets.flush());
    }

    fn make_sockets(&self) -> std::io::Result<Box<Sockets>> {
        let connections = Connections::on(self.process.platform.reactor(&Waker::new()?, &self.service)?);
        let patience = Patience::new(self.stop_flag, self.process.settings.shutdown_timeout);
        Ok(Box::new(Sockets::new(self.process, connections, patience, &self.service)))
    }
}

impl lapps_lua::Client for Client {
    fn open(&mut self, uri: &str) -> Result<u64, String> {
        let target: Target = uri.parse()?;
        let sockets = match self.sockets.take() {
            Some(sockets) => sockets,
            None => self.make_sockets().map_err(|error| format!("cannot set up a reactor: {error}"))?,
        };
        let opened = self.sockets.insert(sockets).open(&target);
        opened.map_err(|error| format!("cannot connect to {}: {error}", target.authority))
    }

    fn send(&mut self, handler: u64, kind: Kind, payload: &[u8]) -> Result<bool, NotOpen> {
        self.sockets.as_mut().ok_or(NotOpen)?.send(handler, kind, payload)
    }

    fn is_open(&self, handler: u64) -> bool {
        self.sockets.as_ref().is_some_and(|sockets| sockets.open_id(handler).is_some())
    }

    fn close(&mut self, handler: u64) {
        self.sockets.iter_mut().for_each(|sockets| sockets.close(handler));
    }

    fn begin_pass(&mut self) -> bool {
        let Some(sockets) = &mut self.sockets else {
            thread::sleep(PASS_WAIT);
            return false;
        };
        sockets.begin_pass(PASS_WAIT)
    }

    fn next_event(&mut self) -> Option<(u64, ClientEvent, &[u8])> {
        self.sockets.as_mut()?.next_event()
    }

    fn take_back(&mut self) {
        self.sockets.iter_mut().for_each(|sockets| sockets.is_lent = false);
    }
}
