//! Reads a topic's history and users from the broker, in pages of bounded size.
//!
//! The first page fixes the head. What changes later also comes on the topic's channel, so the pages need not agree.

use lapps_redis::Frame;

use super::format::{self, Page};
use crate::topics::Position;
use crate::topics::mirror::{Entry, Listening, Snapshot};

/// Most topics fit in the first page, and each further one is twice as large.
const FIRST_PAGE_BYTES: usize = 4 << 10;
pub const PAGE_BYTES_MAX: usize = 256 << 10;

const USERS_BYTES_MAX: usize = 64 << 20;

pub struct Load {
    pub asked: Listening,
    snapshot: Option<Snapshot>,
    users_bytes: usize,
}

impl Load {
    pub fn begin(asked: Listening, attempt: u64) -> (Self, Page) {
        let (options, since, cursor) = (asked.options, Some(asked.head), Some("0".into()));
        let page = Page { attempt, is_first: true, options, since, cursor, bytes_max: FIRST_PAGE_BYTES };
        (Self { asked, snapshot: None, users_bytes: 0 }, page)
    }

    pub fn snapshot(&self) -> Option<&Snapshot> {
        self.snapshot.as_ref()
    }

    pub fn finish(self) -> Option<(Listening, Snapshot)> {
        Some((self.asked, self.snapshot?))
    }

    /// Takes the reply of `load` in scripts/topic.lua, and gives the next page to ask for.
    pub fn add(&mut self, page: &Page, reply: &Frame) -> Result<Option<Page>, String> {
        let next = self.read(page, reply).ok_or("it is damaged at the broker")?;
        if self.users_bytes > USERS_BYTES_MAX {
            return Err(
                "its list of users has over 64 MiB; give each a smaller `info`, or split the topic".into()
            );
        }
        Ok((next.since.is_some() || next.cursor.is_some()).then_some(next))
    }

    /// It leaves out a message that is damaged, which makes a gap.
    fn read(&mut self, page: &Page, reply: &Frame) -> Option<Page> {
        let [head, closes, start, entries, cursor, users, needed] = reply.items() else { return None };
        let (head, closes, needed): (Position, _, usize) =
            (head.text()?.parse().ok()?, closes.number()?, needed.number()?);
        let (messages, known) = (Vec::new(), Vec::new());
        let snapshot =
            self.snapshot.get_or_insert(Snapshot { head, base: head, messages, closes, users: known });
        let mut since = None;
        if let Some(last) = page.since {
            let start: Position = start.text()?.parse().ok()?;
            if page.is_first || last != Some(start) {
                (snapshot.base, snapshot.messages) = (start, Vec::new());
            }
            let mut last = start;
            for entry in entries.items() {
                if let Some(Entry::Message(position, message)) = format::entry(entry.bytes()?) {
                    last = position;
                    snapshot
                        .messages
                        .extend((position.number <= snapshot.head.number).then_some((position, message)));
                }
            }
            let goes_on = last.number > start.number || entries.items().is_empty() && needed > page.bytes_max;
            since = (goes_on && last.number < snapshot.head.number).then_some(Some(last));
        }
        for pair in users.items().chunks_exact(2) {
            let (field, value) = (pair[0].bytes()?, pair[1].bytes()?);
            self.users_bytes += field.len() + value.len();
            snapshot.users.extend(format::present_user(field, value));
        }
        let cursor = Some(cursor.text()?.to_owned()).filter(|it| it != "done");
        let bytes_max = (2 * page.bytes_max).min(PAGE_BYTES_MAX).max(needed);
        Some(Page { is_first: false, since, cursor, bytes_max, ..*page })
    }
}
