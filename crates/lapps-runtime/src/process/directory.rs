//! The links of all workers, by number. A handler has ten bits for that number, so links pass from thread to thread.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use lapps_hub::{Audience, Load, News, Workers};

use super::handler::WORKERS_MAX;
use super::link::Link;
use super::mail::Mail;
use super::news::EncodedNews;

pub struct Directory {
    links: Box<[OnceLock<Link>]>,
    /// The next to be used comes first: those given back, oldest first, and then those that cost a new link.
    free: Mutex<VecDeque<usize>>,
}

impl Default for Directory {
    fn default() -> Self {
        let links = (0..WORKERS_MAX).map(|_| OnceLock::new()).collect();
        Self { links, free: Mutex::new((0..WORKERS_MAX).collect()) }
    }
}

impl Directory {
    pub fn open(&self) -> io::Result<&Link> {
        let mut free = self.free();
        let &number = free.front().ok_or_else(|| io::Error::other("there are too many threads"))?;
        let link = match self.get(number) {
            Some(link) => link,
            None => Link::new(number).map(|link| self.links[number].get_or_init(|| link))?,
        };
        free.pop_front();
        link.occupy();
        Ok(link)
    }

    /// Its thread must have ended, and no route may lead to it.
    pub fn close(&self, link: &Link) {
        link.vacate();
        let mut free = self.free();
        let given_back = free.partition_point(|&number| self.get(number).is_some());
        free.insert(given_back, link.number());
    }

    pub fn vacancies(&self) -> usize {
        self.free().len()
    }

    pub fn get(&self, number: usize) -> Option<&Link> {
        self.links.get(number)?.get()
    }

    fn free(&self) -> MutexGuard<'_, VecDeque<usize>> {
        self.free.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Workers for &'static Directory {
    fn post(&self, audience: &Audience, news: News, origin: Option<usize>) {
        if audience.is_empty() {
            return;
        }
        let news = Arc::new(EncodedNews::new(news));
        for (link, members) in audience.iter().filter_map(|(&worker, it)| Some((self.get(worker)?, it))) {
            link.post_counted(Mail::News(members.clone(), news.clone()), origin != Some(link.number()));
        }
    }

    fn load(&self, worker: usize) -> Load {
        self.get(worker).map_or(Load::Light, Link::load)
    }
}
