//! Takes the news of topics to the workers' mailboxes.

use std::sync::Arc;

use lapps_hub::{Audience, Load, News, Workers};

use super::directory::Directory;
use super::letter::Letter;
use super::mail::Mail;
use super::outboxes;

impl Workers for &'static Directory {
    fn post(&self, audience: &Audience, news: News, origin: Option<usize>) {
        if audience.is_empty() {
            return;
        }
        let letter = Arc::new(Letter::new(news));
        for (link, members) in audience.iter().filter_map(|(&worker, it)| Some((self.get(worker)?, it))) {
            link.post_letter(Mail::Letter(members.clone(), letter.clone()), origin != Some(link.number()));
        }
    }

    fn load(&self, worker: usize) -> Load {
        match self.get(worker).map_or(0, |link| link.letter_bytes()) {
            bytes if outboxes::is_overloaded(bytes) => Load::Full,
            bytes if outboxes::is_over_budget(bytes) => Load::Heavy,
            _ => Load::Light,
        }
    }
}
