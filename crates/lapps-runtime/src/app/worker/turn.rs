//! The end of a worker's turn: it follows the orders that have come, takes a step of its stop, and waits.

use lapps_proto::close;

use super::{Order, Worker};
use crate::app::delivery::Subscribers;
use crate::app::exchanges::Stage;
use crate::app::scheduler::Source;
use crate::app::shutdown::{self, Parts, Shutdown};
use crate::app::step::Step;
use crate::process::CATCH_UP_INTERVAL;
use crate::process::meters::Activity;

impl Worker {
    pub(super) fn end_turn(&mut self) -> Option<Step> {
        self.topics.flush();
        while let Some(order) = self.orders.pop_front() {
            self.follow(order);
        }
        let now = self.now();
        self.rooms.core.flush(now);
        let task = self.shutdown.is_some().then(|| self.next_shutdown_task()).flatten();
        if task == Some(shutdown::Task::End) {
            return Some(Step::Stop);
        }
        let queues = [
            Source::Databases,
            Source::Answers,
            Source::Upstreams,
            Source::Disk,
            Source::Rooms,
            Source::Sockets,
            Source::Topics,
            Source::Crowds,
        ];
        let has_work =
            task.is_some() || self.sockets.has_urgent() || queues.into_iter().any(|it| self.has_work(it));
        let deadlines = [
            has_work.then_some(now),
            self.listener.due(),
            self.versions.next_deadline(now),
            self.collector.next_deadline(now),
            self.rooms.core.next_deadline(),
            self.topics.has_paused().then(|| now + CATCH_UP_INTERVAL),
            self.shutdown.as_ref().and_then(Shutdown::next_deadline),
        ];
        self.io.wait(deadlines.into_iter().flatten().min().map(|time| time.saturating_duration_since(now)));
        self.io.recorder.iter().for_each(|recorder| recorder.advance(Activity::Turn));
        self.scheduler.begin_turn(self.now());
        None
    }

    fn follow(&mut self, order: Order) {
        let (code, ids) = match order {
            Order::Shed(share) => {
                self.rooms.drain();
                let mut open = self.io.open_ids();
                open.retain(|&id| self.sockets.has(id) && !self.sockets.is_closing(id));
                (close::SERVICE_RESTART, self.io.share_to_drain(open, share))
            }
            Order::StopListening => {
                // Clients that are left in the queue of a port are reset when it closes.
                self.listener.step(&mut self.io);
                return self.listener.stop();
            }
            Order::BreakOff(request) => return self.requests.exchanges().fail(&mut self.io, request, 503),
            Order::Stop(order) => {
                self.listener.stop();
                self.topics.deliver_all(&mut Subscribers {
                    connections: &mut self.io.connections,
                    sockets: &mut self.sockets,
                });
                self.topics.end_feeds_of_clients(None);
                self.io.begin_stop(order.cut_off_at);
                self.rooms.begin_stop(order);
                self.shutdown = Some(Shutdown::new(order));
                // A stream may never end by itself.
                self.requests
                    .exchanges()
                    .fail_all(&mut self.io, 503, |it| matches!(it.stage, Stage::Streaming));
                (order.code, self.sockets.ids())
            }
        };
        for id in ids {
            self.topics.end_feeds_of_clients(Some(id.bits()));
            self.sockets.close_when_idle(&mut self.io.connections, id, code);
        }
    }

    #[cold]
    fn next_shutdown_task(&mut self) -> Option<shutdown::Task> {
        let Self { io, versions, requests, sockets, upstreams, rooms, answers, .. } = self;
        self.shutdown.as_mut()?.step(Parts { io, versions, requests, sockets, upstreams, rooms, answers })
    }
}
