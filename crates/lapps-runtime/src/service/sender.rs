//! What a service sends to connections on other threads.

use lapps_hub::{Member, Published, Receipt};
use lapps_lua::Refused;
use lapps_net::Id;

use super::modules::Modules;
use super::outboxes::Outboxes;
use crate::process::{Link, Mail, handler};

pub struct RemoteSender {
    modules: &'static Modules,
    outboxes: Outboxes,
}

/// A worker that is over its budget. Whoever feeds it should pause until it has caught up.
pub type Congested = Option<&'static Link>;

impl RemoteSender {
    pub fn new(modules: &'static Modules) -> Self {
        Self { modules, outboxes: Outboxes::default() }
    }

    pub fn write_to(&mut self, handler: u64, mail: impl FnOnce(Id) -> Mail) -> Result<Congested, Refused> {
        let (link, id) = self.locate(handler).ok_or(Refused::UnknownHandler)?;
        Ok(self.outboxes.push(link, || mail(id))?.then_some(link))
    }

    #[inline]
    pub fn flush(&mut self) {
        self.outboxes.flush();
    }

    pub fn set_subscribed(&self, channel: u64, handler: u64, is_subscribed: bool) -> Result<(), Refused> {
        let (channels, (worker, id)) = (&self.modules.channels, handler::split(handler));
        let member = Member { worker, id: id.bits() };
        match is_subscribed {
            true => channels.subscribe(channel, member, || self.locate(handler).is_some()),
            false => channels.unsubscribe(channel, member),
        }
    }

    /// Reaches every subscriber or none. The worker `sender` is not woken, and must read its mail next.
    pub fn broadcast(
        &mut self,
        channel: u64,
        payload: &[u8],
        sender: usize,
    ) -> Result<(Congested, Option<Receipt>), Refused> {
        // What was sent before must arrive before.
        self.flush();
        let Published { congested, receipt } = self.modules.channels.send(channel, payload, sender)?;
        Ok((congested.and_then(|worker| self.modules.process.directory.get(worker)), receipt))
    }

    fn locate(&self, handler: u64) -> Option<(&'static Link, Id)> {
        let (worker, id) = handler::split(handler);
        Some((self.modules.process.directory.get(worker).filter(|link| link.is_open(id))?, id))
    }
}
