//! The rooms of one worker, and which of them need a look: now, at a time, or at the end of the turn.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::Instant;

use super::room::Room;
use crate::key::RoomKey;
use crate::node::WorkerFigures;

/// Lua reads it as a signed number.
pub type RoomNumber = u32;

#[derive(Default)]
pub struct Table {
    entries: HashMap<RoomNumber, Box<Entry>>,
    numbers: HashMap<RoomKey, RoomNumber>,
    last_number: RoomNumber,
    ready: VecDeque<RoomNumber>,
    /// Rooms that something concerns which concerns all. They take turns with `ready`, so busy rooms need not wait.
    swept: Vec<RoomNumber>,
    is_sweeping: bool,
    timers: BTreeSet<(Instant, RoomNumber)>,
    /// Those with a commit to begin.
    changed: VecDeque<RoomNumber>,
    /// For each version of the code, how many rooms and batches of effects it has.
    holds: BTreeMap<u32, usize>,
    figures: WorkerFigures,
}

struct Entry {
    room: Room,
    is_ready: bool,
    is_changed: bool,
    timer: Option<Instant>,
}

impl Table {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn figures(&self) -> WorkerFigures {
        WorkerFigures { awake: self.len(), ..self.figures }
    }

    pub fn number_of(&self, key: &RoomKey) -> Option<RoomNumber> {
        self.numbers.get(key).copied()
    }

    pub fn numbers(&self) -> Vec<RoomNumber> {
        let mut numbers = Vec::from_iter(self.entries.keys().copied());
        numbers.sort_unstable();
        numbers
    }

    pub fn get(&self, number: RoomNumber) -> Option<&Room> {
        self.entries.get(&number).map(|entry| &entry.room)
    }

    /// For what changes neither its mailbox nor its members nor its version.
    pub fn get_mut(&mut self, number: RoomNumber) -> Option<&mut Room> {
        self.entries.get_mut(&number).map(|entry| &mut entry.room)
    }

    pub fn add(&mut self, room: Room) -> RoomNumber {
        loop {
            self.last_number = self.last_number % i32::MAX as RoomNumber + 1;
            if !self.entries.contains_key(&self.last_number) {
                break;
            }
        }
        self.figures.waiting += room.mailbox.len();
        self.numbers.insert(room.outlet.key.clone(), self.last_number);
        self.entries.insert(
            self.last_number,
            Box::new(Entry { room, is_ready: false, is_changed: false, timer: None }),
        );
        self.last_number
    }

    pub fn remove(&mut self, number: RoomNumber) -> Option<Room> {
        let Entry { room, timer, .. } = *self.entries.remove(&number)?;
        self.numbers.remove(&room.outlet.key);
        timer.map(|time| self.timers.remove(&(time, number)));
        self.figures.waiting -= room.mailbox.len();
        self.figures.members -= room.member_count;
        if self.entries.len() < self.entries.capacity() / 8 {
            self.entries.shrink_to(64);
            self.numbers.shrink_to(64);
        }
        Some(room)
    }

    /// The room gets a look afterwards.
    pub fn change<T>(&mut self, number: RoomNumber, change: impl FnOnce(&mut Room) -> T) -> Option<T> {
        self.visit(number, |room| (change(room), None))
    }

    /// `visit` may say when the room next needs a look. Otherwise it does now.
    pub fn visit<T>(
        &mut self,
        number: RoomNumber,
        visit: impl FnOnce(&mut Room) -> (T, Option<Option<Instant>>),
    ) -> Option<T> {
        let entry = self.entries.get_mut(&number)?;
        let before = (entry.room.mailbox.len(), entry.room.member_count, entry.room.version());
        let (result, wait) = visit(&mut entry.room);
        let room = &entry.room;
        self.figures.waiting = self.figures.waiting + room.mailbox.len() - before.0;
        self.figures.members = self.figures.members + room.member_count - before.1;
        if room.version() != before.2 {
            room.version().into_iter().for_each(|version| *self.holds.entry(version).or_default() += 1);
            before
                .2
                .and_then(|version| self.holds.get_mut(&version))
                .into_iter()
                .for_each(|count| *count -= 1);
        }
        if room.outlet.commits.can_begin() && !std::mem::replace(&mut entry.is_changed, true) {
            self.changed.push_back(number);
        }
        match wait {
            None if !std::mem::replace(&mut entry.is_ready, true) => self.ready.push_back(number),
            // A timer that rings too early costs one look, which is less than moving it for each request.
            Some(Some(time)) if entry.timer.is_none_or(|set| time < set) => {
                entry.timer.replace(time).map(|old| self.timers.remove(&(old, number)));
                self.timers.insert((time, number));
            }
            _ => {}
        }
        Some(result)
    }

    pub fn sweep(&mut self) {
        self.swept = self.numbers();
    }

    #[inline]
    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty() || !self.swept.is_empty()
    }

    #[inline]
    pub fn next_deadline(&self) -> Option<Instant> {
        self.timers.first().map(|it| it.0)
    }

    pub fn take_ready(&mut self, now: Instant) -> Option<RoomNumber> {
        if self.next_deadline().is_some_and(|time| time <= now)
            && let Some((_, number)) = self.timers.pop_first()
            && let Some(entry) = self.entries.get_mut(&number)
        {
            entry.timer = None;
            self.ready.extend((!std::mem::replace(&mut entry.is_ready, true)).then_some(number));
        }
        self.is_sweeping = !self.swept.is_empty() && (!self.is_sweeping || self.ready.is_empty());
        if self.is_sweeping {
            return self.swept.pop();
        }
        let number = self.ready.pop_front()?;
        self.entries.get_mut(&number).into_iter().for_each(|entry| entry.is_ready = false);
        Some(number)
    }

    #[inline]
    pub fn has_changed(&self) -> bool {
        !self.changed.is_empty()
    }

    pub fn take_changed(&mut self) -> Option<&mut Room> {
        let number =
            std::iter::from_fn(|| self.changed.pop_front()).find(|it| self.entries.contains_key(it))?;
        let entry = self.entries.get_mut(&number)?;
        entry.is_changed = false;
        Some(&mut entry.room)
    }

    pub fn hold(&mut self, version: u32, change: isize) {
        let count = self.holds.entry(version).or_default();
        *count = count.saturating_add_signed(change);
    }

    pub fn is_held(&self, version: u32) -> bool {
        self.holds.get(&version).is_some_and(|&count| count > 0)
    }

    /// A version other than the current one that has nothing left.
    pub fn take_free_version(&mut self, current: u32) -> Option<u32> {
        let (&version, _) = self.holds.iter().find(|&(&version, &count)| count == 0 && version != current)?;
        self.holds.remove(&version).map(|_| version)
    }
}
