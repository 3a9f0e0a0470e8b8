//! The places that this worker's connections have in rooms, or have asked for.

use std::collections::HashMap;

use crate::key::RoomKey;
use crate::message::SeatId;

const JOINED_MAX: usize = 1000;

pub struct Seats {
    all: HashMap<SeatId, Seat>,
    /// In the order of joining, and without those that are being left. None is empty.
    by_connection: HashMap<u64, Vec<(RoomKey, SeatId)>>,
    last_id: SeatId,
}

pub struct Seat {
    pub key: RoomKey,
    pub connection: u64,
    /// Its client has asked for it, and so is told of its end and not closed.
    pub is_by_client: bool,
    pub is_seated: bool,
    /// Those that have had no reply.
    pub joins: u32,
}

impl Seats {
    /// Ids go on from a random one, so that those of two gateways do not meet in a room.
    pub fn new(random: u64) -> Self {
        Self { all: HashMap::new(), by_connection: HashMap::new(), last_id: random >> 13 }
    }

    pub fn get(&self, id: SeatId) -> Option<&Seat> {
        self.all.get(&id)
    }

    pub fn get_mut(&mut self, id: SeatId) -> Option<&mut Seat> {
        self.all.get_mut(&id)
    }

    /// Without a key, the room that it has joined last.
    pub fn of(&self, connection: u64, key: Option<&str>) -> Option<&(RoomKey, SeatId)> {
        self.by_connection.get(&connection)?.iter().rfind(|it| key.is_none_or(|key| key == it.0.as_str()))
    }

    /// `None` at the limit.
    pub fn add(&mut self, connection: u64, key: RoomKey, is_by_client: bool) -> Option<SeatId> {
        let joined = self.by_connection.entry(connection).or_insert_with(|| Vec::with_capacity(1));
        (joined.len() < JOINED_MAX).then_some(())?;
        self.last_id += 1;
        joined.push((key.clone(), self.last_id));
        self.all.insert(self.last_id, Seat { key, connection, is_by_client, is_seated: false, joins: 0 });
        Some(self.last_id)
    }

    /// Its connection can no longer use it, and gets a new one if it joins again.
    pub fn disown(&mut self, id: SeatId) {
        let Some(&Seat { connection, .. }) = self.all.get(&id) else { return };
        if let Some(joined) = self.by_connection.get_mut(&connection) {
            joined.retain(|it| it.1 != id);
            if joined.is_empty() {
                self.by_connection.remove(&connection);
            }
        }
    }

    pub fn disown_all(&mut self, connection: u64) -> Vec<(RoomKey, SeatId)> {
        self.by_connection.remove(&connection).unwrap_or_default()
    }

    pub fn remove_if_unused(&mut self, id: SeatId) {
        if self.all.get(&id).is_some_and(|seat| !seat.is_seated && seat.joins == 0) {
            self.disown(id);
            self.all.remove(&id);
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }
}
