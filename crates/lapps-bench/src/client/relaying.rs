//! Messages that go from one publisher to every subscriber.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use lapps_net::Id;
use lapps_proto::Kind;

use super::peer::{Peer, Publisher};
use super::{Client, PATIENCE};
use crate::error::Error;
use crate::plan::{Pace, Relay, Step};

/// The streams of payloads.
const PUBLISHED: u32 = 0;
const PROBES: u32 = 1;

impl<'a> Client<'a> {
    pub(super) fn prepare_publisher(&mut self) -> Result<(), Error> {
        let (Some(relay), 0) = (&self.plan.relay, self.thread) else { return Ok(()) };
        let last_progress = (0, Instant::now());
        if let Some(publisher) = &mut self.publisher {
            publisher.last_progress = last_progress;
        } else if let Some(Step::Open { total, .. }) = self.step {
            let id = relay.dialer.dial(&mut self.connections, total, Peer::new(total, 0))?;
            self.publisher = Some(Publisher { id, published: 0, probed_at: None, last_progress });
            self.busy += 1;
        }
        Ok(())
    }

    pub(super) fn is_publisher(&self, id: Id) -> bool {
        self.publisher.as_ref().is_some_and(|publisher| publisher.id == id)
    }

    pub(super) fn subscribe(&mut self, id: Id) {
        if let Some(text) = self.plan.relay.as_ref().and_then(|relay| relay.subscription.as_ref()) {
            _ = self.connections.send(id, Kind::Text, text.as_bytes());
        }
    }

    /// Passes over what the publisher gets, and over greetings and the like that come before publishing begins.
    #[inline]
    pub(super) fn check_delivery(&mut self, id: Id, kind: Kind) -> Result<(), Error> {
        if self.step.is_none() {
            // The publisher's thread got its order last, but may have been the first to look.
            self.take_order()?;
        }
        if self.is_publisher(id) {
            return Ok(());
        }
        let Peer { number: connection, received, is_served, .. } = *self.peer(id);
        let is_probe =
            received == 0 && self.messages.check(PROBES, 0, kind, self.connections.payload()).is_ok();
        match self.step {
            Some(Step::Probe) if is_probe && !is_served => {
                self.peer(id).is_served = true;
                self.tally.count += 1;
            }
            Some(Step::Publish(pace)) if !is_probe => {
                let wrong =
                    |mismatch| Error::Wrong { connection, what: "delivery", sequence: received, mismatch };
                if let Some(round) = self.receive(id, kind, PUBLISHED, pace.frames).map_err(wrong)? {
                    return self.note_delivered(pace, round);
                }
            }
            None if received > 0 => return Err(Error::Unasked { connection, what: "delivery" }),
            _ => {}
        }
        Ok(())
    }

    fn note_delivered(&mut self, pace: Pace, round: u64) -> Result<(), Error> {
        if let Some(due) = pace.due(round, 0) {
            return self.note_scheduled_latency(due.elapsed());
        }
        let published_at = pace.start + Duration::from_nanos(self.shared().published_at_ns.load(SeqCst));
        self.tally.latencies_ns += published_at.elapsed().as_nanos() as u64;
        Ok(())
    }

    /// Returns whether the step goes on, which the publisher's thread decides for all.
    pub(super) fn relay(&mut self, step: Step) -> Result<bool, Error> {
        let (plan, relay, now) = (self.plan, self.shared(), Instant::now());
        let (delivered, subscribers) = (plan.progress.load(SeqCst), u64::from(plan.connections));
        let due = if step == Step::Probe { subscribers } else { relay.due.load(SeqCst) };
        let Some(publisher) = &mut self.publisher else {
            if delivered == due {
                plan.orders[0].waker().wake();
            }
            return Ok(!relay.is_over.load(SeqCst));
        };
        if delivered == due || delivered > publisher.last_progress.0 {
            publisher.last_progress = (delivered, now);
        } else if now - publisher.last_progress.1 > plan.timeout {
            let (missing, timeout) = (due - delivered, plan.timeout);
            return Err(match step {
                Step::Probe => Error::NotRelayed { missing, timeout },
                _ => Error::Undelivered { missing, timeout },
            });
        }
        let id = publisher.id;
        let goes_on = match step {
            Step::Publish(pace) if pace.schedule.is_some() => {
                self.keep_schedule(|this, _, now| this.publish(pace, now))
                    || delivered < relay.due.load(SeqCst)
            }
            Step::Publish(pace) if delivered == due && (due == 0 || now < pace.end()) => {
                self.publish(pace, now);
                true
            }
            Step::Probe if delivered < due && publisher.probed_at.is_none_or(|at| now - at >= PATIENCE) => {
                publisher.probed_at = Some(now);
                self.write(id, PROBES, 0, 1);
                true
            }
            _ => delivered < due,
        };
        if !goes_on {
            relay.is_over.store(true, SeqCst);
            plan.orders.iter().for_each(|orders| orders.waker().wake());
        }
        Ok(goes_on)
    }

    fn publish(&mut self, Pace { frames, start, .. }: Pace, now: Instant) {
        let relay = self.shared();
        let Some(Publisher { id, published, .. }) = &mut self.publisher else { return };
        let (id, first) = (*id, *published);
        *published += u64::from(frames);
        relay.published_at_ns.store((now - start).as_nanos() as u64, SeqCst);
        relay.due.fetch_add(u64::from(frames) * u64::from(self.plan.connections), SeqCst);
        self.write(id, PUBLISHED, first, frames);
    }

    fn shared(&self) -> &'a Relay {
        self.plan.relay.as_ref().expect("only a fan-out has these steps")
    }
}
