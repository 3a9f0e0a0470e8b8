//! Takes each request to the primary that has its slot. A broker that is no cluster is one shard with all slots.
//!
//! Invariant: the requests for one slot run in their order. So when a slot moves they are parked, until every one that
//! is under way has its reply. Then the first goes alone, and once that has been taken the others follow.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::task::Context;
use std::time::{Duration, Instant};

use lapps_redis::{Endpoint, Frame, Layout, Redirection, SLOTS, Slot, Target};

use super::commands::Dialect;
use super::link::{ConnectionId, Link, Progress, TIMEOUT_TICKS};
use super::order::{Failure, Order, Request};
use super::wire::Arrival;

/// Between two tries of a slot that is moving.
const RETRY_PAUSE: Duration = Duration::from_millis(10);

/// For the replies of a server that is no primary any more.
const RETIREMENT_TICKS: u32 = 2;

pub struct Shards {
    layout: Layout,
    /// One for each primary of the layout, in its order.
    links: Vec<Link>,
    retired: Vec<(Link, u32)>,
    parked: HashMap<Slot, Parked>,
    parked_bytes: usize,
    /// For each slot, its requests that a link has.
    under_way: Box<[u32]>,
    last_serial: u64,
    events: VecDeque<Event>,
    arrivals: Vec<Arrival>,
    way: Arc<(Target, Dialect)>,
}

#[derive(Default)]
struct Parked {
    requests: BTreeMap<(usize, u64), Request>,
    /// The serial of the one that has gone alone.
    scout: Option<u64>,
    retry_at: Option<Instant>,
    ticks: u32,
}

pub enum Event {
    /// From the connection 0 if the request has reached none.
    Arrival(ConnectionId, Arrival),
    /// Some slots have a new connection or a new owner.
    Changed,
    /// With whether it had been open.
    Lost(ConnectionId, Endpoint, bool),
}

impl Shards {
    pub fn new(target: &Target, dialect: Dialect, layout: Layout) -> Self {
        let (links, retired, parked, events, arrivals) = Default::default();
        let (way, under_way) = (Arc::new((target.clone(), dialect)), vec![0; SLOTS].into());
        let mut shards = Self {
            layout,
            links,
            retired,
            parked,
            parked_bytes: 0,
            under_way,
            last_serial: 0,
            events,
            arrivals,
            way,
        };
        shards.match_links();
        shards
    }

    pub fn dialect(&self) -> &Dialect {
        &self.way.1
    }

    pub fn links(&self) -> &[Link] {
        &self.links
    }

    pub fn link_for(&self, slot: Slot) -> Option<&Link> {
        self.links.get(self.layout.owner(slot)?)
    }

    pub fn slot(&self, name: &str) -> Slot {
        self.dialect().names.slot(name)
    }

    /// Whether a request for this slot would be sent, now or once the first connection is open.
    pub fn can_reach(&self, slot: Slot) -> bool {
        self.link_for(slot).is_some_and(|link| link.failure.is_none())
    }

    pub fn unsent_bytes(&self) -> usize {
        self.parked_bytes + self.links.iter().map(Link::queued_bytes).sum::<usize>()
    }

    pub fn is_idle(&self) -> bool {
        self.parked.is_empty() && self.links.iter().all(Link::is_idle)
    }

    pub fn next_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    pub fn ask(&mut self, name: Arc<str>, order: Order) {
        self.route(Request { slot: self.slot(&name), ..Request::new(name, order) });
    }

    /// Each request comes back once, as an [`Arrival::Reply`]. Its slot must be set.
    pub fn route(&mut self, mut request: Request) {
        self.last_serial += 1;
        request.serial = self.last_serial;
        if !self.parked.is_empty() && self.parked.contains_key(&request.slot) {
            self.park(request);
        } else {
            self.hand_over(request);
        }
    }

    /// It is dropped if that connection has ended.
    pub fn ask_connection(&mut self, id: ConnectionId, name: Arc<str>, order: Order) {
        if let Some(link) = self.links.iter_mut().find(|link| link.id == id) {
            link.push(Request::new(name, order));
        }
    }

    pub fn set_layout(&mut self, layout: Layout) {
        if layout == self.layout {
            return;
        }
        let old = std::mem::replace(&mut self.layout, layout);
        for slot in (0..SLOTS as Slot).filter(|&slot| self.under_way[usize::from(slot)] > 0) {
            if old.primary_for(slot) != self.layout.primary_for(slot) {
                self.parked.entry(slot).or_default();
            }
        }
        self.match_links();
    }

    /// Sends, and reads once from each link. Returns whether it should be called again before a wait.
    pub fn poll(&mut self, context: &mut Context) -> bool {
        self.send_scouts();
        let mut is_busy = false;
        for place in 0..self.links.len() + self.retired.len() {
            let (Self { links, retired, parked, under_way, parked_bytes, arrivals, .. }, count) =
                (&mut *self, place);
            let link = nth(links, retired, count);
            link.send(|request| {
                let is_held = !parked.is_empty() && !request.is_for_connection();
                match parked.get_mut(&request.slot).filter(|it| is_held && it.scout != Some(request.serial)) {
                    Some(parked) => {
                        under_way[usize::from(request.slot)] -= 1;
                        *parked_bytes += request.bytes();
                        parked.requests.insert((request.lane(), request.serial), request);
                        is_busy = true;
                        None
                    }
                    None => Some(request),
                }
            });
            match link.poll(context, arrivals) {
                Ok(Progress::Nothing) => continue,
                Ok(Progress::Read) => self.take_arrivals(place),
                Ok(Progress::Opened) => self.events.push_back(Event::Changed),
                Err(reason) => self.fail_at(place, reason),
            }
            is_busy = true;
        }
        self.match_moved_slots();
        is_busy || !self.events.is_empty()
    }

    pub fn next_retry(&self) -> Option<Instant> {
        self.parked.values().filter_map(|it| it.retry_at).min()
    }

    pub fn tick(&mut self) {
        for place in 0..self.links.len() {
            if let Err(reason) = self.links[place].tick() {
                self.fail_at(place, reason);
            }
        }
        for place in (0..self.retired.len()).rev() {
            self.retired[place].1 += 1;
            if self.retired[place].1 > RETIREMENT_TICKS {
                self.drop_retired(place);
            }
        }
        let mut late = Vec::new();
        for parked in self.parked.values_mut() {
            parked.ticks += 1;
            if parked.ticks > TIMEOUT_TICKS {
                parked.ticks = 0;
                late.extend(std::mem::take(&mut parked.requests).into_values());
            }
        }
        for request in late {
            self.parked_bytes -= request.bytes();
            let reason = format!("its slot {} is still moving to another shard", request.slot);
            self.refuse(request, reason.into());
        }
    }

    /// For a connection that works, but is of no use.
    pub fn fail(&mut self, id: ConnectionId, reason: String) {
        if let Some(place) = self.links.iter().position(|link| link.id == id) {
            self.fail_at(place, reason);
        }
    }

    /// The events that follow are the last.
    pub fn close(&mut self, reason: &str) {
        (0..self.links.len() + self.retired.len()).for_each(|place| self.fail_at(place, reason.into()));
        for request in std::mem::take(&mut self.parked).into_values().flat_map(|it| it.requests.into_values())
        {
            self.refuse(request, reason.into());
        }
    }

    fn hand_over(&mut self, request: Request) {
        match self.layout.owner(request.slot).and_then(|place| self.links.get_mut(place)) {
            Some(Link { failure: Some(reason), .. }) => {
                let reason = reason.clone();
                self.refuse(request, reason);
            }
            Some(link) => {
                self.under_way[usize::from(request.slot)] += 1;
                link.push(request);
            }
            None => {
                let reason = format!("no shard has its slot {}", request.slot);
                self.refuse(request, reason.into());
            }
        }
    }

    fn refuse(&mut self, request: Request, reason: Arc<str>) {
        self.events.push_back(Event::Arrival(0, Arrival::Reply(request, Err(Failure::Unsent(reason)))));
    }

    fn park(&mut self, request: Request) {
        self.parked_bytes += request.bytes();
        self.parked
            .entry(request.slot)
            .or_default()
            .requests
            .insert((request.lane(), request.serial), request);
    }

    fn send_scouts(&mut self) {
        if self.parked.is_empty() {
            return;
        }
        let (now, mut slots) = (Instant::now(), Vec::new());
        for (&slot, parked) in &mut self.parked {
            parked.retry_at.take_if(|time| *time <= now);
            slots.extend(
                (parked.retry_at.is_none() && self.under_way[usize::from(slot)] == 0).then_some(slot),
            );
        }
        for slot in slots {
            let can_reach = self.can_reach(slot);
            let Some(parked) = self.parked.get_mut(&slot) else { continue };
            // A scout that is still named has had a reply, and has not come back here.
            if parked.scout.is_none()
                && can_reach
                && let Some((_, request)) = parked.requests.pop_first()
            {
                parked.scout = Some(request.serial);
                self.parked_bytes -= request.bytes();
                self.hand_over(request);
                continue;
            }
            for request in self.parked.remove(&slot).into_iter().flat_map(|it| it.requests.into_values()) {
                self.parked_bytes -= request.bytes();
                self.hand_over(request);
            }
        }
    }

    fn take_arrivals(&mut self, place: usize) {
        let link = nth(&mut self.links, &mut self.retired, place);
        let (id, endpoint) = (link.id, link.endpoint.clone());
        self.sort_arrivals(id, &endpoint);
    }

    fn sort_arrivals(&mut self, id: ConnectionId, from: &Endpoint) {
        let mut arrivals = std::mem::take(&mut self.arrivals);
        for arrival in arrivals.drain(..) {
            match arrival {
                Arrival::Reply(request, outcome) if !request.is_for_connection() => {
                    self.under_way[usize::from(request.slot)] -= 1;
                    self.take_reply(id, from, request, outcome);
                }
                arrival => self.events.push_back(Event::Arrival(id, arrival)),
            }
        }
        self.arrivals = arrivals;
    }

    /// ASK is not followed: the subscribers stay on the old shard until the slot has moved, and would miss the message.
    fn take_reply(
        &mut self,
        id: ConnectionId,
        from: &Endpoint,
        request: Request,
        outcome: Result<Frame, Failure>,
    ) {
        let redirection = match &outcome {
            Err(Failure::Refused(text)) => Redirection::of(text, from),
            Err(Failure::Unsent(_)) if self.parked.contains_key(&request.slot) => {
                return self.park_again(request);
            }
            _ => None,
        };
        match redirection {
            None => return self.events.push_back(Event::Arrival(id, Arrival::Reply(request, outcome))),
            Some(Redirection::Moved(slot, owner)) if self.layout.primary_for(slot) != Some(&owner) => {
                self.layout.move_slot(slot, owner);
                self.events.push_back(Event::Changed);
            }
            Some(_) => {}
        }
        self.park_again(request);
    }

    fn park_again(&mut self, request: Request) {
        let parked = self.parked.entry(request.slot).or_default();
        if parked.scout.take_if(|serial| *serial == request.serial).is_some() {
            parked.retry_at = Some(Instant::now() + RETRY_PAUSE);
        }
        self.park(request);
    }

    fn fail_at(&mut self, place: usize, reason: String) {
        let is_alone = !self.layout.is_cluster() && self.way.0.seeds().is_some();
        let link = nth(&mut self.links, &mut self.retired, place);
        let (id, endpoint, was_open) = (link.id, link.endpoint.clone(), link.is_open());
        link.fail(if is_alone { reason } else { format!("{endpoint}: {reason}") }.into(), &mut self.arrivals);
        self.sort_arrivals(id, &endpoint);
        self.events.push_back(Event::Lost(id, endpoint, was_open));
    }

    fn drop_retired(&mut self, place: usize) {
        self.fail_at(self.links.len() + place, "it is no primary any more".into());
        self.retired.remove(place);
    }

    /// A redirection may have named a new primary.
    fn match_moved_slots(&mut self) {
        if self.links.len() != self.layout.primaries().len() {
            self.match_links();
        }
    }

    fn match_links(&mut self) {
        let mut old = std::mem::take(&mut self.links);
        for endpoint in self.layout.primaries() {
            let kept = old.iter().position(|link| link.endpoint == *endpoint).map(|place| old.remove(place));
            self.links.push(kept.unwrap_or_else(|| Link::new(endpoint.clone(), self.way.clone())));
        }
        for link in old {
            let is_waited_for = link.is_prompt() && !link.is_idle();
            self.retired.push((link, 0));
            if !is_waited_for {
                self.drop_retired(self.retired.len() - 1);
            }
        }
        self.events.push_back(Event::Changed);
    }
}

fn nth<'a>(links: &'a mut [Link], retired: &'a mut [(Link, u32)], place: usize) -> &'a mut Link {
    let count = links.len();
    links.get_mut(place).unwrap_or_else(|| &mut retired[place - count].0)
}
