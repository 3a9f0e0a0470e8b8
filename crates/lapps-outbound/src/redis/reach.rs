//! Which shards of a cluster a command concerns. A wrong guess at its key costs only a redirection.

use lapps_redis::{Slot, slot_of};

#[derive(Debug, PartialEq)]
pub enum Reach {
    /// Any shard, if it has none.
    Key(Option<Slot>),
    All,
    /// With its words.
    Scan(Vec<Vec<u8>>),
}

impl Reach {
    /// `name` and `second` give the first two words, in capitals.
    pub fn of(name: &str, second: impl Fn() -> String, words: &[impl AsRef<[u8]>]) -> Self {
        let after = |marker: &[u8]| words.iter().position(|word| word.as_ref().eq_ignore_ascii_case(marker));
        let place = match name {
            "KEYS" | "DBSIZE" | "FLUSHALL" | "FLUSHDB" => return Self::All,
            "SCRIPT" | "FUNCTION" if matches!(&*second(), "LOAD" | "FLUSH" | "DELETE" | "RESTORE") => {
                return Self::All;
            }
            "SCAN" => return Self::Scan(words.iter().map(|word| word.as_ref().to_vec()).collect()),
            "EVAL" | "EVALSHA" | "EVAL_RO" | "EVALSHA_RO" | "FCALL" | "FCALL_RO" | "BLMPOP" | "BZMPOP" => {
                Some(3).filter(|_| words.get(2).is_some_and(|count| count.as_ref() != b"0"))
            }
            "XREAD" | "XREADGROUP" => after(b"STREAMS").map(|place| place + 1),
            "LMPOP" | "ZMPOP" | "ZUNION" | "ZINTER" | "ZDIFF" | "ZINTERCARD" | "SINTERCARD" | "BITOP"
            | "OBJECT" | "MEMORY" | "XGROUP" | "XINFO" => Some(2),
            _ => Some(1),
        };
        Self::Key(place.and_then(|place| words.get(place)).map(|key| slot_of(key.as_ref())))
    }
}
