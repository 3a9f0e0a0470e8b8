//! JSON documents whose names and texts differ in every message, and the check of their replies.

use lapps_doc::{Key, Patch, Value, json};
use lapps_proto::Kind;

use crate::payload::{Mismatch, excerpt, spell};

/// Each `@` stands for [`WORD_BYTES`] characters that vary, and the `#` for as much filler as the size asks for.
const HEAD: &str = r#"{"id":12345,"type":"chat","text":"@#","user":{"id":4211,"name":"@","admin":false},"meta":{"time":1767225600.25,"room":"@"}"#;

const WORD_BYTES: usize = 8;

pub const SIZE_MIN: usize = 150;

/// A larger document has one item for each [`ITEM_BYTES`] past this.
const PLAIN_BYTES: usize = 220;
const ITEM_BYTES: usize = 58;

pub struct Documents {
    request: Template,
    /// The last reply that was decoded. One that is laid out the same needs no decoding.
    reply: Option<Template>,
    seed: u64,
    is_identical: bool,
}

struct Template {
    bytes: Vec<u8>,
    /// Where each word starts.
    places: Vec<usize>,
}

impl Documents {
    pub fn new(size: usize, is_identical: bool, seed: u64) -> Self {
        let item =
            |number| format!(r#"{{"id":{},"name":"@","price":12.5,"active":true}}"#, 1000 + number % 9000);
        let items = Vec::from_iter((0..size.saturating_sub(PLAIN_BYTES) / ITEM_BYTES).map(item));
        let list =
            if items.is_empty() { String::new() } else { format!(r#","items":[{}]"#, items.join(",")) };
        let text = format!("{HEAD}{list}}}").replace('@', &"@".repeat(WORD_BYTES));
        let filler = String::from_iter(" and so on".chars().cycle().take(size + 1 - text.len()));
        let text = text.replace('#', &filler);
        let places = text.match_indices('@').step_by(WORD_BYTES).map(|(place, _)| place).collect();
        Self { request: Template { bytes: text.into(), places }, reply: None, seed, is_identical }
    }

    #[inline]
    pub fn request(&mut self, connection: u32, sequence: u64) -> &[u8] {
        let seed = self.seed_of(connection, sequence);
        self.request.fill(seed)
    }

    #[inline]
    pub fn check(
        &mut self,
        connection: u32,
        sequence: u64,
        kind: Kind,
        reply: &[u8],
    ) -> Result<(), Mismatch> {
        let seed = self.seed_of(connection, sequence);
        if kind != Kind::Text {
            return Err(Mismatch::Kind(kind));
        } else if self.reply.as_mut().is_some_and(|known| known.fill(seed) == reply) {
            return Ok(());
        }
        let mut expected = json::decode(self.request.fill(seed)).expect("the request is JSON");
        expected
            .assign(&[], &Key::Name("ok".into()), Patch::Whole(Value::Bool(true)))
            .expect("it is an object");
        if json::decode(reply) != Ok(expected) {
            return Err(Mismatch::Document(excerpt(reply)));
        }
        // A server that escapes a word has each reply decoded.
        let Template { bytes, places } = &self.request;
        let found = places.iter().map(|&place| memchr::memmem::find(reply, &bytes[place..][..WORD_BYTES]));
        self.reply = found.collect::<Option<_>>().map(|places| Template { bytes: reply.into(), places });
        Ok(())
    }

    fn seed_of(&self, connection: u32, sequence: u64) -> u64 {
        if self.is_identical { self.seed } else { self.seed ^ (u64::from(connection) << 40 | sequence) }
    }
}

impl Template {
    fn fill(&mut self, seed: u64) -> &[u8] {
        let mut random = fastrand::Rng::with_seed(seed);
        for &place in &self.places {
            self.bytes[place..][..WORD_BYTES].copy_from_slice(&spell(Kind::Text, random.u64(..)));
        }
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply_to(request: &[u8]) -> Vec<u8> {
        [br#"{"ok":true,"#, &request[1..]].concat()
    }

    #[test]
    fn a_request_is_json_of_exactly_the_size() {
        for size in SIZE_MIN..1000 {
            let request = Documents::new(size, false, 1).request(3, 4).to_vec();
            assert_eq!((request.len(), json::decode(&request).is_ok()), (size, true));
        }
        let large = json::decode(Documents::new(3700, false, 1).request(0, 0)).unwrap();
        assert_eq!(large.get("items").unwrap().member_count(), Some(60));
    }

    #[test]
    fn only_the_very_document_with_its_new_field_passes() {
        let mut documents = Documents::new(400, false, 1);
        for sequence in 0..3 {
            let request = documents.request(7, sequence).to_vec();
            let reply = reply_to(&request);
            assert_eq!(documents.check(7, sequence, Kind::Text, &reply), Ok(()));
            assert!(documents.check(7, sequence, Kind::Text, &request).is_err());
            assert!(documents.check(7, sequence + 1, Kind::Text, &reply).is_err());
            assert!(documents.check(8, sequence, Kind::Text, &reply).is_err());
            for offset in 0..reply.len() {
                let mut damaged = reply.clone();
                damaged[offset] ^= 1;
                assert!(documents.check(7, sequence, Kind::Text, &damaged).is_err(), "byte {offset}");
            }
        }
    }
}
