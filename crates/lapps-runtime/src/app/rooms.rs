//! The rooms of a worker, as a source of work: their tasks go to Lua, and their output to the sockets.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use lapps_doc::{Text, Value};
use lapps_hub::{GAP_CODE, Members};
use lapps_lua::app::{Event, EventKind, Reason, RoomTask, page_answer};
use lapps_net::Id;
use lapps_proto::{close, rpc};
use lapps_rooms::{Ending, Format, Job, Kind, Node, Post, RoomKey, TaskKind};

use super::answers::Answers;
use super::delivery::{Delivery, Subscribers};
use super::sockets::Sockets;
use super::step::Step;
use super::versions::Versions;
use crate::process::news::{self, EncodedNews};
use crate::process::{Link, Stop};

pub struct Rooms {
    pub core: lapps_rooms::Rooms,
    node: Arc<Node>,
    /// Where durable rooms are kept without a broker.
    data: Option<PathBuf>,
    /// That of the last event, until Lua takes it.
    task: Option<TaskKind>,
    /// A broadcast that takes several steps. Nothing may overtake it.
    delivery: Option<Delivery>,
}

impl Rooms {
    pub fn new(node: Arc<Node>, team: u64, link: &Link, data: Option<PathBuf>, now: Instant) -> Self {
        let (worker, seed) = (link.number() as u16, fastrand::u64(..));
        let core = lapps_rooms::Rooms::new(node.clone(), (team, worker), link.waker(), seed, now);
        Self { core, node, data, task: None, delivery: None }
    }

    pub fn prepare(&self, kind: &Kind) -> Result<(), String> {
        self.node.prepare(kind, self.data.as_deref())
    }

    /// After a version has become the current one, in place of `old`.
    pub fn follow_code(&mut self, versions: &mut Versions, old: u32, now: Instant) {
        if self.core.set_code(versions.current(), versions.current_kinds(), now) {
            versions.set_has_rooms(old, true);
        }
    }

    pub fn drain(&self) {
        self.node.drain();
    }

    pub fn take_task(&mut self) -> Option<TaskKind> {
        self.task.take()
    }

    #[inline]
    pub fn has_work(&self, now: Instant) -> bool {
        self.delivery.is_some() || self.core.has_work(now)
    }

    pub fn step(
        &mut self,
        to: &mut Subscribers,
        answers: &mut Answers,
        versions: &mut Versions,
        now: Instant,
    ) -> Option<Step> {
        if let Some(delivery) = self.delivery.take() {
            return self.deliver(delivery, to);
        }
        match self.core.next(now)? {
            Job::Run(version, task) => {
                let event = Event {
                    route: task.number,
                    code: RoomTask::of(&task.kind) as u16,
                    ..EventKind::Room.into()
                };
                self.task = Some(task.kind);
                return Some(Step::event(version, event));
            }
            Job::Answer(ticket, answer) => {
                return answers
                    .give(ticket, answer.map(|it| Value::String(Text::new(&it))).map_err(Reason::Room));
            }
            Job::Page(ticket, page) => return answers.give(ticket, page_answer(page)),
            Job::Send(member, key, format, payload) => {
                send(to, Id::from_bits(member), &key, format, &payload)
            }
            Job::Broadcast(members, except, key, post) => {
                return self.deliver(delivery(members, except, &key, &post), to);
            }
            Job::Close(member, code, reason) => {
                _ = to.sockets.close(to.connections, Id::from_bits(member), code, &reason)
            }
            Job::Unseated(member, key, ending, is_by_client) => {
                tell(to, Id::from_bits(member), &key, ending, is_by_client)
            }
            Job::Free(version) => versions.set_has_rooms(version, false),
        }
        None
    }

    /// For a socket that has no more messages.
    pub fn disconnect(&mut self, sockets: &Sockets, id: Id, now: Instant) {
        self.core.disconnect(sockets.group(id).member(id), now);
    }

    /// Before each step of a socket that is not on the wire.
    #[inline]
    pub fn follow_socket(&mut self, sockets: &Sockets, step: &Step, now: Instant) {
        if self.core.has_members()
            && let Step::Event(_, Event { kind: EventKind::Close, handle, .. }, _) = step
        {
            self.disconnect(sockets, Id::from_bits(*handle), now);
        }
    }

    /// However long clients and jobs take, the rooms keep time for their `stop` and their last commit.
    pub fn begin_stop(&mut self, order: Stop) {
        let left = order.cut_work_at.saturating_duration_since(order.drop_peers_at);
        self.core.begin_stop(order.drop_peers_at + left / 2, order.drop_peers_at + left * 7 / 8);
    }

    fn deliver(&mut self, mut delivery: Delivery, to: &mut Subscribers) -> Option<Step> {
        self.delivery = (!delivery.step(to).1).then_some(delivery);
        None
    }
}

fn delivery(members: Members, except: Option<u64>, key: &RoomKey, post: &Post) -> Delivery {
    let make = || Arc::new(EncodedNews::of_room(key.clone(), post.format, &post.payload));
    let news = post.attachment.get_or_init(|| Box::new(make())).downcast_ref::<Arc<EncodedNews>>();
    let mut delivery = Delivery::new(members, news.cloned().unwrap_or_else(make), 0);
    except.into_iter().for_each(|member| delivery.leave_out(member));
    delivery
}

fn send(to: &mut Subscribers, id: Id, key: &RoomKey, format: Format, payload: &[u8]) {
    let Some(encoding) = to.sockets.encoding(id) else {
        to.connections.send_if_open(id, news::kind_of(news::format_of(format)), payload);
        return;
    };
    match news::room_message(key, news::format_of(format), payload, encoding) {
        Some(bytes) => _ = to.connections.send_if_open(id, encoding.kind(), &bytes),
        None => to.close_for_size(id),
    }
}

/// A connection that could not join again by itself is closed, so that its client starts anew.
fn tell(to: &mut Subscribers, id: Id, key: &RoomKey, ending: Ending, is_by_client: bool) {
    match (to.sockets.encoding(id), ending) {
        (_, Ending::Left) if !is_by_client => {}
        (_, Ending::Gap) if !is_by_client => {
            _ = to.sockets.close(to.connections, id, GAP_CODE, "messages were missed")
        }
        (None, _) => _ = to.sockets.close(to.connections, id, close::NORMAL, ending.name()),
        (Some(encoding), _) => {
            let (notice, mut bytes) = (rpc::room_ending(key.kind(), key.id(), ending.name()), Vec::new());
            if notice.is_ok_and(|notice| encoding.write(&notice, &mut bytes).is_ok()) {
                to.connections.send_if_open(id, encoding.kind(), &bytes);
            }
        }
    }
}
