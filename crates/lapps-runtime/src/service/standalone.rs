//! The host of a service that has no connections. Having no turns, it posts at once; and it can wait for a worker
//! that is behind.

use lapps_doc::Value;
use lapps_hub::{Queues, Receipt, StopFlag};
use lapps_lua::{Event, Failure, Host, Refused, Warning};
use lapps_proto::Kind;

use super::client::Client;
use super::modules::Modules;
use super::sender::{Congested, RemoteSender};
use crate::error::Cause;
use crate::process::meters::{Recorder, Role};
use crate::process::{CATCH_UP_INTERVAL, Link, Mail};

pub struct Standalone {
    sender: RemoteSender,
    modules: &'static Modules,
    client: Client,
    link: &'static Link,
    name: String,
    /// It publishes whenever the service is about to wait.
    recorder: Option<Recorder>,
}

impl Standalone {
    pub fn new(modules: &'static Modules, link: &'static Link, name: &str) -> Self {
        let client = Client::new(modules.process, &link.stop_flag, name);
        let recorder = modules.process.recorder(name, Role::Instance, link);
        Self { sender: RemoteSender::new(modules), modules, client, link, name: name.into(), recorder }
    }

    fn pace(&mut self, congested: Congested) {
        self.sender.flush();
        while congested.is_some_and(|link| !link.has_caught_up())
            && self.stop_flag().sleep(CATCH_UP_INTERVAL).is_ok()
        {}
    }
}

impl Host for Standalone {
    fn next_event(&mut self) -> Event {
        Event::Stop
    }

    fn payload(&self) -> &[u8] {
        &[]
    }

    fn send(&mut self, handler: u64, kind: Kind, payload: &[u8]) -> Result<(), Refused> {
        self.sender.write_to(handler, |id| Mail::Send(id, kind, payload.into())).map(|it| self.pace(it))
    }

    fn close(&mut self, handler: u64, code: u16, reason: &str) -> Result<(), Refused> {
        self.sender.write_to(handler, |id| Mail::Close(id, code, reason.into())).map(|it| self.pace(it))
    }

    fn create_channel(&mut self, channel: u64) -> Result<(), Refused> {
        self.modules.channels.create(channel)
    }

    fn set_subscribed(&mut self, channel: u64, handler: u64, is_subscribed: bool) -> Result<(), Refused> {
        self.sender.set_subscribed(channel, handler, is_subscribed)
    }

    fn broadcast(&mut self, channel: u64, payload: &[u8]) -> Result<(), Refused> {
        let (congested, receipt) = self.sender.broadcast(channel, payload, self.link.number())?;
        receipt.map(Receipt::block).transpose()?;
        self.pace(congested);
        Ok(())
    }

    fn queues(&self) -> &'static Queues<Value> {
        &self.modules.queues
    }

    fn client(&mut self) -> &mut impl lapps_lua::Client {
        &mut self.client
    }

    fn flush(&mut self) {
        self.client.flush();
        self.recorder.iter_mut().for_each(Recorder::publish);
    }

    fn stop_flag(&self) -> &'static StopFlag {
        &self.link.stop_flag
    }

    fn report(&mut self, callback: &str, failure: Failure) {
        self.modules.process.report(&self.name, Cause::Callback(callback.into(), failure));
    }

    fn warn(&mut self, warning: Warning) {
        self.modules.process.platform.warn(warning);
    }
}
