//! Every call of a simulation with what became of it, and the checks against the rooms' final logs.

use std::collections::BTreeMap;
use std::time::Instant;

use crate::fault::Fault;
use crate::key::RoomKey;

#[derive(Debug, Default)]
pub struct History {
    /// A token is a place in this list, from 1.
    calls: Vec<Call>,
    gaps: usize,
}

#[derive(Debug)]
struct Call {
    worker: u64,
    room: RoomKey,
    /// A send has none, and no answer.
    deadline: Option<Instant>,
    has_key: bool,
    answer: Option<Result<u64, Fault>>,
    /// The place in the log at which a member has seen it.
    sight: Option<u64>,
    start_count: usize,
}

impl PartialEq for History {
    fn eq(&self, other: &Self) -> bool {
        let outcomes = |it: &Self| Vec::from_iter(it.calls.iter().map(|call| (call.answer, call.sight)));
        outcomes(self) == outcomes(other)
    }
}

impl History {
    pub fn add(&mut self, worker: u64, room: &str, deadline: Option<Instant>, has_key: bool) -> u64 {
        let room = RoomKey::new(room);
        self.calls.push(Call { worker, room, deadline, has_key, answer: None, sight: None, start_count: 0 });
        self.calls.len() as u64
    }

    pub fn has_key(&self, token: u64) -> bool {
        self.calls[token as usize - 1].has_key
    }

    pub fn note_start(&mut self, token: u64, now: Instant) {
        let call = &mut self.calls[token as usize - 1];
        call.start_count += 1;
        assert!(call.deadline.is_none_or(|deadline| now < deadline), "{token} starts after its timeout");
        assert!(call.has_key || call.start_count == 1, "{token} starts twice");
    }

    pub fn note_answer(&mut self, token: u64, answer: Result<u64, Fault>) {
        assert_eq!(self.calls[token as usize - 1].answer.replace(answer), None, "{token} has two answers");
    }

    /// Its caller has died.
    pub fn note_death(&mut self, token: u64) {
        self.note_answer(token, Err(Fault::OwnerLost));
    }

    pub fn note_sight(&mut self, token: u64, place: u64) {
        self.calls[token as usize - 1].sight = Some(place);
    }

    pub fn note_gap(&mut self) {
        self.gaps += 1;
    }

    pub fn fault_count(&self) -> usize {
        self.calls.iter().filter(|call| matches!(call.answer, Some(Err(_)))).count()
    }

    /// With `is_orderly`, nothing has crashed. Then nothing may be lost, even by a room that is not durable.
    pub fn check<'a>(
        &self,
        logs: &[(RoomKey, Vec<u64>)],
        members: impl Iterator<Item = (&'a RoomKey, Option<u64>)>,
        is_orderly: bool,
    ) {
        assert!(self.calls.iter().filter(|call| matches!(call.answer, Some(Ok(_)))).count() > 100);
        for (key, log) in logs {
            let places = BTreeMap::from_iter(log.iter().copied().zip(1..));
            assert_eq!(places.len(), log.len(), "{key} has applied a call twice");
            let keeps_all = is_orderly || key.kind() == "strict";
            // By worker: the last place of any call, and of one that no send may pass.
            let mut last_places = BTreeMap::<u64, (u64, u64)>::new();
            for (call, token) in self.calls.iter().zip(1..).filter(|it| it.0.room == *key) {
                let place = places.get(&token).copied();
                let is_right = match call.answer {
                    Some(Ok(answer)) => place == Some(answer) || !keeps_all,
                    Some(Err(fault)) => !is_orderly && (fault.status() == 504 || place.is_none()),
                    None => call.deadline.is_none() && (place.is_some() || !is_orderly),
                };
                assert!(
                    is_right && (call.sight.is_none() || call.sight == place || !keeps_all),
                    "{token} at {place:?}: {call:?}"
                );
                let Some(place) = place.filter(|_| keeps_all) else { continue };
                let (last, last_firm) = last_places.entry(call.worker).or_default();
                let is_send = call.deadline.is_none();
                let bound = if is_send { *last_firm } else { *last };
                assert!(bound < place, "{token} has overtaken an earlier call of its worker");
                *last = place.max(*last);
                // After a lost link the room keeps the sends, and a call with a key comes again behind them. Its
                // caller waits meanwhile, so those sends are another caller's.
                if is_orderly || is_send || !call.has_key {
                    *last_firm = place;
                }
            }
        }
        for (key, seen) in members {
            let length = logs.iter().find(|it| it.0 == *key).map(|it| it.1.len() as u64);
            assert_eq!(seen, length, "a member of {key} has been left behind in silence");
        }
        assert!(self.gaps == 0 || !is_orderly);
    }
}
