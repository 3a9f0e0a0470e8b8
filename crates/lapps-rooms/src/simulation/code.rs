//! Stands in for the Lua of one worker. Each room keeps a log of the tokens that it has been given, and tells its
//! members how long that is.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use bytes::Bytes;

use super::history::History;
use crate::job::{Outcome, Task, TaskKind};
use crate::key::RoomKey;
use crate::message::{Act, Format, Post, SeatId};
use crate::owner::{Effect, RoomNumber};
use crate::worker::Rooms;

/// The token of a call that only asks for the log.
pub const READ: u64 = 0;

#[derive(Default)]
pub struct Code {
    /// By version and number.
    rooms: BTreeMap<(u32, RoomNumber), Room>,
    /// Handlers that wait, each with its answer.
    waiting: Vec<((u32, RoomNumber), Bytes)>,
}

struct Room {
    key: RoomKey,
    log: Vec<u64>,
    seats: BTreeSet<SeatId>,
    is_running: bool,
}

pub fn pack(numbers: impl IntoIterator<Item = u64>) -> Bytes {
    numbers.into_iter().flat_map(u64::to_le_bytes).collect()
}

pub fn unpack(bytes: &[u8]) -> Vec<u64> {
    bytes.chunks_exact(8).map(|it| u64::from_le_bytes(it.try_into().unwrap())).collect()
}

impl Code {
    pub fn has_version(&self, version: u32) -> bool {
        self.rooms.keys().any(|it| it.0 == version)
    }

    /// With `waits`, a request's handler ends only at [`Self::resume_any`].
    pub fn run(
        &mut self,
        (version, task): (u32, Task),
        waits: bool,
        rooms: &mut Rooms,
        history: &mut History,
        now: Instant,
    ) {
        let place = (version, task.number);
        if let TaskKind::Start(key, _, image) = &task.kind {
            let (log, seats) = (unpack(&image.state), unpack(&image.members).into_iter().collect());
            assert!(
                self.rooms.insert(place, Room { key: key.clone(), log, seats, is_running: false }).is_none()
            );
        }
        let room = self.rooms.get_mut(&place).expect("a task is for a room that has started");
        let is_cut = matches!(task.kind, TaskKind::Forget | TaskKind::Stop(_, true));
        assert!(!std::mem::replace(&mut room.is_running, true) || is_cut, "two handlers run at once");
        let answer = match task.kind {
            TaskKind::Request(act, seat, body) => {
                room.handle((task.number, act, seat, &body), rooms, history, now)
            }
            TaskKind::Stop(..) | TaskKind::Forget => {
                let Room { log, seats, .. } = self.rooms.remove(&place).unwrap();
                self.waiting.retain(|it| it.0 != place);
                if let TaskKind::Stop(..) = task.kind {
                    let (member_count, members) = (seats.len(), Some(pack(seats)));
                    let outcome =
                        Outcome { member_count, members, state: Some(pack(log)), ..Outcome::default() };
                    rooms.finish(task.number, outcome, now);
                }
                return;
            }
            _ => Bytes::new(),
        };
        if waits { self.waiting.push((place, answer)) } else { self.finish(place, answer, rooms, now) }
    }

    pub fn resume_any(&mut self, rooms: &mut Rooms, random: &mut fastrand::Rng, now: Instant) {
        if !self.waiting.is_empty() {
            let (place, answer) = self.waiting.swap_remove(random.usize(..self.waiting.len()));
            self.finish(place, answer, rooms, now);
        }
    }

    fn finish(&mut self, place: (u32, RoomNumber), answer: Bytes, rooms: &mut Rooms, now: Instant) {
        let room = self.rooms.get_mut(&place).unwrap();
        room.is_running = false;
        // As in Lua, a handler that has changed nothing causes no commit.
        let state = (answer.len() == 16).then(|| pack(room.log.iter().copied()));
        rooms.finish(
            place.1,
            Outcome { answer, member_count: room.seats.len(), state, ..Outcome::default() },
            now,
        );
    }
}

impl Room {
    /// The answer to a token is its place in the log and the token again. That to a join is the log's length.
    fn handle(
        &mut self,
        (number, act, seat, body): (RoomNumber, Act, SeatId, &[u8]),
        rooms: &mut Rooms,
        history: &mut History,
        now: Instant,
    ) -> Bytes {
        match (act, &unpack(body)[..]) {
            (Act::Join, _) => {
                self.seats.insert(seat);
                return pack([self.log.len() as u64]);
            }
            (Act::Leave | Act::Disconnect, _) => _ = self.seats.remove(&seat),
            (_, [READ]) => return pack([READ; 3].into_iter().chain(self.log.iter().copied())),
            (_, &[token]) => {
                assert!(act != Act::Method || self.seats.contains(&seat), "a stranger acts in {}", self.key);
                let known = self.log.iter().position(|&it| it == token).filter(|_| history.has_key(token));
                if known.is_none() {
                    history.note_start(token, now);
                    self.log.push(token);
                    let (payload, attachment) = (pack([self.log.len() as u64, token]), Default::default());
                    let _ = rooms.add_effect(
                        number,
                        Effect::Broadcast(Post { format: Format::Binary, payload, except: 0, attachment }),
                        now,
                    );
                }
                return pack([known.map_or(self.log.len(), |it| it + 1) as u64, token]);
            }
            _ => unreachable!(),
        }
        Bytes::new()
    }
}
