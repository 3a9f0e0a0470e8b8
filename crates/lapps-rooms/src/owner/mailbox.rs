//! What one room has yet to run, in order: requests, and its own timers as they fall due.

use std::collections::VecDeque;
use std::time::Instant;

use crate::message::{Address, Request, SeatId};

#[derive(Default)]
pub struct Mailbox {
    letters: VecDeque<Letter>,
    /// Each is taken from here when it falls due, and set again once it has run.
    pub tick_at: Option<Instant>,
    pub wake_at: Option<Instant>,
    pub save_at: Option<Instant>,
    /// Whether one of these waits among the letters.
    is_queued: [bool; 3],
}

pub enum Letter {
    Request(Address, Request),
    Tick,
    /// With how many more may follow it at once.
    Wake(u16),
    Save,
    /// The seat has ended, and no gateway will say so.
    Gone(SeatId),
}

impl Mailbox {
    pub fn len(&self) -> usize {
        self.letters.len()
    }

    pub fn letters(&self) -> impl Iterator<Item = &Letter> {
        self.letters.iter()
    }

    pub fn has_tick(&self) -> bool {
        self.tick_at.is_some() || self.is_queued[0]
    }

    pub fn push(&mut self, letter: Letter, now: Instant) {
        self.queue_due(now);
        self.letters.push_back(letter);
    }

    pub fn push_first(&mut self, letter: Letter) {
        self.letters.push_front(letter);
    }

    pub fn pop(&mut self, now: Instant) -> Option<Letter> {
        self.queue_due(now);
        let letter = self.letters.pop_front();
        match letter {
            Some(Letter::Tick) => self.is_queued[0] = false,
            Some(Letter::Wake(_)) => self.is_queued[1] = false,
            Some(Letter::Save) => self.is_queued[2] = false,
            Some(_) => {}
            None => self.letters.shrink_to(4),
        }
        letter
    }

    /// Takes out the requests for which `goes` holds.
    pub fn extract(&mut self, goes: impl Fn(Address, &Request) -> bool) -> Vec<(Address, Request)> {
        let mut extracted = Vec::new();
        for letter in std::mem::take(&mut self.letters) {
            match letter {
                Letter::Request(from, request) if goes(from, &request) => extracted.push((from, request)),
                letter => self.letters.push_back(letter),
            }
        }
        extracted
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        [self.tick_at, self.wake_at, self.save_at].into_iter().flatten().min()
    }

    /// A timer goes behind the requests that came before its time, and ahead of those that come after.
    fn queue_due(&mut self, now: Instant) {
        let timers = [
            (&mut self.tick_at, Letter::Tick),
            (&mut self.wake_at, Letter::Wake(0)),
            (&mut self.save_at, Letter::Save),
        ];
        for ((time, letter), is_queued) in timers.into_iter().zip(&mut self.is_queued) {
            if time.take_if(|time| *time <= now).is_some() && !std::mem::replace(is_queued, true) {
                self.letters.push_back(letter);
            }
        }
    }
}
