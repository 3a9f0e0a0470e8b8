//! Commands as they are sent, and those that cannot simply take turns on a pooled connection.

use std::time::Duration;

use bytes::Bytes;
use lapps_doc::Value;
use lapps_redis::pack;

use super::reach::Reach;
use crate::values;

pub struct Command {
    pub(super) bytes: Bytes,
    pub(super) manner: Manner,
    pub(super) reach: Reach,
}

#[derive(Debug, PartialEq)]
pub enum Manner {
    Prompt,
    /// The server may hold it this long.
    Blocking(Duration),
}

impl Command {
    pub fn new(arguments: &Value) -> Result<Self, String> {
        let words = values::items(arguments).iter().enumerate().map(|(index, argument)| {
            let word = values::scalar_text(argument).filter(|_| !matches!(argument, Value::Bool(_)));
            word.ok_or_else(|| format!("argument {} must be a string or a number", index + 1))
        });
        let words = words.collect::<Result<Vec<_>, _>>()?;
        let reach = Reach::of(&capitals(&words, 0), || capitals(&words, 1), &words);
        Ok(Self { manner: classify(&words)?, bytes: pack(&words).into(), reach })
    }
}

impl Manner {
    pub fn patience(&self) -> Duration {
        if let Self::Blocking(time) = self { *time } else { Duration::ZERO }
    }
}

/// It is empty for a word that is longer than any that matters here.
fn capitals(words: &[impl AsRef<[u8]>], index: usize) -> String {
    let word = words.get(index).map(AsRef::as_ref).filter(|word| word.len() <= 32).unwrap_or_default();
    String::from_utf8_lossy(word).to_ascii_uppercase()
}

/// Refuses a command that would change the connection for its next user.
fn classify(words: &[impl AsRef<[u8]>]) -> Result<Manner, String> {
    let word = |index: usize| capitals(words, index);
    // Redis refuses what is no number at once, and takes 0 for no limit.
    let blocking = |index: usize, unit_seconds: f64| match word(index).parse::<f64>() {
        Ok(0.0) => Manner::Blocking(values::seconds(f64::INFINITY)),
        time => Manner::Blocking(values::seconds(time.unwrap_or(0.0) * unit_seconds)),
    };
    let (name, last) = (word(0), words.len().saturating_sub(1));
    let remedy = match name.as_str() {
        "BLPOP" | "BRPOP" | "BLMOVE" | "BRPOPLPUSH" | "BZPOPMIN" | "BZPOPMAX" => {
            return Ok(blocking(last, 1.0));
        }
        "BLMPOP" | "BZMPOP" => return Ok(blocking(1, 1.0)),
        "XREAD" | "XREADGROUP" => {
            let mut index = 1;
            loop {
                index += match word(index).as_str() {
                    "BLOCK" => return Ok(blocking(index + 1, 0.001)),
                    "GROUP" => 3,
                    _ if index >= last => return Ok(Manner::Prompt),
                    "STREAMS" => return Ok(Manner::Prompt),
                    _ => 1,
                };
            }
        }
        "MULTI" | "EXEC" | "DISCARD" | "WATCH" | "UNWATCH" => "for an atomic change, use EVAL",
        "SUBSCRIBE" | "PSUBSCRIBE" | "SSUBSCRIBE" | "UNSUBSCRIBE" | "PUNSUBSCRIBE" | "SUNSUBSCRIBE" => {
            "use topics, or a stream and XREAD BLOCK"
        }
        "SELECT" | "AUTH" | "HELLO" => "the URL gives the database, the user and the password",
        "MONITOR" | "SYNC" | "PSYNC" | "REPLCONF" | "RESET" | "QUIT" | "READONLY" | "READWRITE"
        | "ASKING" | "WAIT" | "WAITAOF" => "use redis-cli",
        "SCRIPT" if word(1) == "DEBUG" => "use redis-cli",
        "CLIENT" if !CLIENT_WITHOUT_STATE.contains(&word(1).as_str()) => "use redis-cli",
        _ => return Ok(Manner::Prompt),
    };
    Err(format!("{name} concerns one connection, and calls share a pool; {remedy}"))
}

const CLIENT_WITHOUT_STATE: [&str; 8] = ["ID", "INFO", "LIST", "KILL", "PAUSE", "UNPAUSE", "UNBLOCK", "HELP"];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_told_apart() {
        let blocking = |seconds| Some(Manner::Blocking(values::seconds(seconds)));
        for (command, manner) in [
            ("get multi", Some(Manner::Prompt)),
            ("blpop a b 1.5", blocking(1.5)),
            ("BLPOP a 0", blocking(f64::INFINITY)),
            ("BLPOP a -1", blocking(0.0)),
            ("BLPOP", blocking(0.0)),
            ("BLMPOP 2 1 a LEFT", blocking(2.0)),
            ("XREAD COUNT 1 BLOCK 500 STREAMS a $", blocking(0.5)),
            ("XREAD STREAMS block 5", Some(Manner::Prompt)),
            ("XREADGROUP GROUP block streams BLOCK 250 STREAMS a >", blocking(0.25)),
            ("XREADGROUP GROUP", Some(Manner::Prompt)),
            ("client list", Some(Manner::Prompt)),
            ("client reply off", None),
            ("Multi", None),
            ("select 1", None),
            ("script debug yes", None),
        ] {
            assert_eq!(classify(&command.split(' ').collect::<Vec<_>>()).ok(), manner, "{command}");
        }
    }
}
