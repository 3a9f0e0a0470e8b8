//! The subscriptions of `app.subscribe`, each with the messages that its loop has yet to take.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use lapps_hub::{GAP_CODE, Members, News, Publication};
use lapps_lua::app::Ticket;

use crate::process::news::Group;

const FEEDS_MAX: usize = 100_000;

/// Of the messages that wait for one loop, besides its first, and for all loops of a worker.
const FEED_BYTES_MAX: usize = 32 << 20;
const TOTAL_BYTES_MAX: usize = 256 << 20;

/// A feed goes by the number that it has as a member of its topic.
#[derive(Default)]
pub struct Feeds {
    all: HashMap<u64, Feed>,
    /// Those that a handler has read, by the handle of its client. They end when that leaves.
    by_client: BTreeSet<(u64, u64)>,
    count: u64,
    /// A message counts once, however many feeds have it. This has how many do, by its address.
    holders: HashMap<usize, usize>,
    bytes: usize,
}

struct Feed {
    version: u32,
    client: Option<u64>,
    messages: VecDeque<Arc<Publication>>,
    bytes: usize,
    /// What comes after the messages.
    end: Option<End>,
    waiter: Option<Ticket>,
}

#[derive(Clone, Copy)]
pub enum End {
    Closed,
    Gap(&'static str),
}

impl Feeds {
    /// `None` at the limit.
    pub fn next_number(&mut self) -> Option<u64> {
        self.count += 1;
        (self.all.len() < FEEDS_MAX).then_some(Group::FIRST_FEED + self.count)
    }

    pub fn add(&mut self, number: u64, version: u32, kept: &[Arc<Publication>]) {
        self.all.insert(
            number,
            Feed { version, client: None, messages: VecDeque::new(), bytes: 0, end: None, waiter: None },
        );
        kept.iter().for_each(|publication| self.push(number, publication));
    }

    /// Gives the ticket that waits for it.
    pub fn remove(&mut self, number: u64) -> Option<Ticket> {
        while self.pop(number).is_some() {}
        let feed = self.all.remove(&number)?;
        feed.client.map(|client| self.by_client.remove(&(client, number)));
        feed.waiter
    }

    pub fn set_client(&mut self, number: u64, client: u64) {
        if let Some(feed) = self.all.get_mut(&number).filter(|feed| feed.client.is_none()) {
            feed.client = Some(client);
            self.by_client.insert((client, number));
        }
    }

    /// Those of one client, or of any.
    pub fn of_clients(&self, client: Option<u64>) -> Vec<u64> {
        let range = client.map_or((0, 0)..=(u64::MAX, u64::MAX), |it| (it, 0)..=(it, u64::MAX));
        self.by_client.range(range).map(|it| it.1).collect()
    }

    /// Those of one version, or all.
    pub fn numbers(&self, version: Option<u32>) -> Vec<u64> {
        self.all
            .iter()
            .filter(|(_, it)| version.is_none_or(|own| own == it.version))
            .map(|it| *it.0)
            .collect()
    }

    /// `wake` gets each ticket that has waited for this, with its feed.
    #[inline]
    pub fn hear(&mut self, members: &Members, news: &News, mut wake: impl FnMut(Ticket, u64)) {
        if self.all.is_empty() {
            return;
        }
        for &number in members.range(Group::FIRST_FEED..) {
            match news {
                News::Publication { publication, is_latest } => {
                    while *is_latest && self.pop(number).is_some() {}
                    self.push(number, publication);
                }
                News::Close(GAP_CODE, _) => self.end(number, End::Gap("messages were missed at the broker")),
                News::Close(..) => self.end(number, End::Closed),
                News::Presence(..) => continue,
            }
            if let Some(ticket) = self.all.get_mut(&number).and_then(|feed| feed.waiter.take()) {
                wake(ticket, number);
            }
        }
    }

    /// Returns false if there is something to take already.
    pub fn wait(&mut self, number: u64, ticket: Ticket) -> bool {
        let feed = self.all.get_mut(&number).filter(|feed| feed.messages.is_empty() && feed.end.is_none());
        feed.map(|feed| feed.waiter = Some(ticket)).is_some()
    }

    pub fn take(&mut self, number: u64) -> Result<Arc<Publication>, End> {
        self.pop(number).ok_or_else(|| self.all.get(&number).and_then(|feed| feed.end).unwrap_or(End::Closed))
    }

    fn push(&mut self, number: u64, publication: &Arc<Publication>) {
        let Some(feed) = self.all.get_mut(&number).filter(|feed| feed.end.is_none()) else { return };
        if !feed.messages.is_empty() && (feed.bytes > FEED_BYTES_MAX || self.bytes > TOTAL_BYTES_MAX) {
            while self.pop(number).is_some() {}
            return self.end(number, End::Gap("the loop has fallen too far behind"));
        }
        feed.bytes += publication.bytes();
        feed.messages.push_back(publication.clone());
        let holders = self.holders.entry(Arc::as_ptr(publication).addr()).or_default();
        self.bytes += size_of::<usize>() + if *holders == 0 { publication.bytes() } else { 0 };
        *holders += 1;
    }

    fn pop(&mut self, number: u64) -> Option<Arc<Publication>> {
        let feed = self.all.get_mut(&number)?;
        let publication = feed.messages.pop_front()?;
        let address = Arc::as_ptr(&publication).addr();
        (feed.bytes, self.bytes) = (feed.bytes - publication.bytes(), self.bytes - size_of::<usize>());
        let holders = self.holders.get_mut(&address)?;
        *holders -= 1;
        if *holders == 0 {
            self.holders.remove(&address);
            self.bytes -= publication.bytes();
        }
        Some(publication)
    }

    fn end(&mut self, number: u64, end: End) {
        self.all.get_mut(&number).map(|feed| feed.end.get_or_insert(end));
    }
}
