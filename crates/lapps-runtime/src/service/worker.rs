//! The worker of a reactive instance. It has that instance's connections for life, so a message is read, handled and
//! answered on one thread.

use lapps_doc::Value;
use lapps_hub::{Member, News, Queues, StopFlag};
use lapps_lua::{Event, Failure, Host, Refused, Warning};
use lapps_net::{Event as NetEvent, Gone, Id};
use lapps_proto::{Kind, close};

use super::client::Client;
use super::modules::Modules;
use super::sender::{Congested, RemoteSender};
use crate::error::{Cause, Error};
use crate::io::EventLoop;
use crate::process::meters::{Activity, Recorder, Role};
use crate::process::news::Group;
use crate::process::{CATCH_UP_INTERVAL, Link, Mail, handler};

pub struct Worker {
    io: EventLoop,
    /// The link's, kept at hand.
    number: usize,
    /// The connection whose message the service is handling.
    speaker: Option<Id>,
    /// Connections whose messages made more mail than another worker could take, and that worker.
    held: Vec<(Id, &'static Link)>,
    sender: RemoteSender,
    client: Client,
    modules: &'static Modules,
}

impl Worker {
    pub fn new(modules: &'static Modules, link: &'static Link, name: &str) -> Result<Self, Box<Error>> {
        Ok(Self {
            io: EventLoop::new(modules.process, link, name, Role::Instance)?,
            number: link.number(),
            speaker: None,
            held: Vec::new(),
            sender: RemoteSender::new(modules),
            client: Client::new(modules.process, &link.stop_flag, name),
            modules,
        })
    }

    #[inline(always)]
    fn message(&mut self, id: Id, kind: Kind) -> Event {
        self.speaker = Some(id);
        Event::Message(handler::join(self.number, id), kind)
    }

    #[inline(never)]
    fn run_until_event(&mut self) -> Event {
        self.io.recorder.iter_mut().for_each(Recorder::end_handler);
        loop {
            match self.io.connections.next_event() {
                Some(NetEvent::Message(id, kind)) => {
                    self.note_message();
                    return self.message(id, kind);
                }
                other => {
                    if let Some(event) = self.handle(other) {
                        return event;
                    }
                }
            }
        }
    }

    /// The later messages of a burst do not come here, and so cost nothing.
    #[inline]
    fn note_message(&mut self) {
        let Some(recorder) = &mut self.io.recorder else { return };
        recorder.advance(Activity::Message);
        if recorder.begin_handler() {
            self.io.connections.interrupt_burst();
        }
    }

    #[inline(never)]
    fn handle(&mut self, event: Option<NetEvent>) -> Option<Event> {
        self.speaker = None;
        match event {
            Some(NetEvent::Closed(id, cause)) => {
                self.io.log_end(id, &cause);
                return self.forget(id).then(|| Event::Disconnect(handler::join(self.number, id)));
            }
            Some(NetEvent::Woken) => self.read_mail(),
            // An instance gets its connections after their upgrade, so none speaks HTTP.
            Some(_) => {}
            None => return self.end_turn(),
        }
        None
    }

    /// Returns whether the service knew the connection.
    fn forget(&mut self, id: Id) -> bool {
        let is_open = self.io.link.is_open(id);
        if is_open {
            self.io.link.set_open(id, false);
            self.modules.channels.hub.forget(Member { worker: self.number, id: id.bits() });
        }
        is_open
    }

    fn read_mail(&mut self) {
        self.io.link.read_mail(|mail| self.take_mail(mail));
    }

    fn take_mail(&mut self, mail: Mail) {
        let connections = &mut self.io.connections;
        // A connection that has closed meanwhile has had its `onDisconnect`, which says as much.
        match mail {
            Mail::Arrival(arrival) => self.io.take_in(arrival),
            Mail::Send(id, kind, payload) => _ = connections.send(id, kind, &payload),
            Mail::Close(id, code, reason) => _ = connections.close(id, code, &reason),
            Mail::News(members, news) => match (&news.news, Group::Raw.among(&members)) {
                (News::Close(code, reason), members) => {
                    members.ids().for_each(|id| _ = connections.close(id, *code, reason));
                }
                (_, members) => {
                    news.frame(Group::Raw).into_iter().for_each(|it| connections.broadcast(members, it))
                }
            },
            Mail::Shed(share) => {
                for id in self.io.share_to_drain(self.io.open_ids(), share) {
                    let _ = self.io.connections.close(id, close::SERVICE_RESTART, "");
                }
            }
            // A service gets its connections from the shared workers.
            Mail::Listen(_) | Mail::StopListening => {}
            Mail::Stop(order) => {
                connections.ids().into_iter().for_each(|id| _ = connections.close(id, order.code, ""));
                self.io.begin_stop(order.drop_peers_at);
            }
        }
    }

    fn end_turn(&mut self) -> Option<Event> {
        self.sender.flush();
        if self.io.is_done() {
            return Some(Event::Stop);
        }
        for (id, _) in self.held.extract_if(.., |(_, link)| link.has_caught_up()) {
            self.io.connections.hold(id, false);
        }
        self.io.wait((!self.held.is_empty()).then_some(CATCH_UP_INTERVAL));
        None
    }

    #[inline(never)]
    fn send_elsewhere(&mut self, handler: u64, kind: Kind, payload: &[u8]) -> Result<(), Refused> {
        self.sender.write_to(handler, |id| Mail::Send(id, kind, payload.into())).map(|it| self.pace(it))
    }

    /// Stops reading the connection whose message is being handled, until the other worker has caught up.
    fn pace(&mut self, congested: Congested) {
        if let Some(link) = congested
            && let Some(id) = self.speaker.take()
        {
            self.io.connections.hold(id, true);
            self.held.push((id, link));
        }
    }
}

impl Host for Worker {
    #[inline(always)]
    fn next_event(&mut self) -> Event {
        match self.io.connections.next_short_message() {
            Some((id, kind)) => self.message(id, kind),
            None => self.run_until_event(),
        }
    }

    #[inline(always)]
    fn payload(&self) -> &[u8] {
        self.io.connections.payload()
    }

    #[inline(always)]
    fn send(&mut self, handler: u64, kind: Kind, payload: &[u8]) -> Result<(), Refused> {
        let (worker, id) = handler::split(handler);
        if worker == self.number {
            self.io.connections.send(id, kind, payload).map_err(|Gone| Refused::UnknownHandler)
        } else {
            self.send_elsewhere(handler, kind, payload)
        }
    }

    fn close(&mut self, handler: u64, code: u16, reason: &str) -> Result<(), Refused> {
        let (worker, id) = handler::split(handler);
        if worker == self.number {
            self.io.connections.close(id, code, reason).map_err(|Gone| Refused::UnknownHandler)
        } else {
            self.sender.write_to(handler, |id| Mail::Close(id, code, reason.into())).map(|it| self.pace(it))
        }
    }

    fn create_channel(&mut self, channel: u64) -> Result<(), Refused> {
        self.modules.channels.create(channel)
    }

    fn set_subscribed(&mut self, channel: u64, handler: u64, is_subscribed: bool) -> Result<(), Refused> {
        self.sender.set_subscribed(channel, handler, is_subscribed)
    }

    fn broadcast(&mut self, channel: u64, payload: &[u8]) -> Result<(), Refused> {
        self.sender.broadcast(channel, payload, self.number).map(|(congested, _)| self.pace(congested))?;
        // This worker's share went through its mailbox, to keep its place among other threads' broadcasts. Delivered
        // now, it also keeps its place among this handler's sends.
        self.read_mail();
        Ok(())
    }

    fn queues(&self) -> &'static Queues<Value> {
        &self.modules.queues
    }

    fn client(&mut self) -> &mut impl lapps_lua::Client {
        &mut self.client
    }

    fn flush(&mut self) {
        self.sender.flush();
        self.io.connections.flush();
        self.client.flush();
        // The handler may be one that is timed.
        self.io.connections.interrupt_burst();
    }

    fn stop_flag(&self) -> &'static StopFlag {
        &self.io.link.stop_flag
    }

    fn report(&mut self, callback: &str, failure: Failure) {
        self.io.process.report(self.io.name(), Cause::Callback(callback.into(), failure));
    }

    fn warn(&mut self, warning: Warning) {
        self.io.process.platform.warn(warning);
    }
}

/// Connections are left only if the service has failed.
impl Drop for Worker {
    fn drop(&mut self) {
        self.io.connections.ids().into_iter().for_each(|id| _ = self.forget(id));
    }
}
