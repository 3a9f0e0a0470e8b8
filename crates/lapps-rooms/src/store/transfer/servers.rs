//! Blocking calls to the primaries of a broker, many in one round trip.

use std::collections::{BTreeMap, HashMap};
use std::thread;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use lapps_redis::{AnyStream, Connection, Endpoint, Finder, Frame, Layout, Redirection, Slot, Target};
use lapps_redis::{pack, slot_of, take_frame};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::{self, Runtime};

use super::outcome::Error;

/// For one round trip, and for a slot that is moving.
const TIMEOUT: Duration = Duration::from_secs(60);

pub const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// The most rooms in one round trip.
pub const BATCH_ROOMS: usize = 256;

const READ_BYTES: usize = 1 << 20;

pub struct Servers {
    streams: HashMap<Endpoint, (AnyStream, BytesMut)>,
    runtime: Runtime,
    target: Target,
    finder: Finder,
    layout: Layout,
    script: String,
    digest: Vec<u8>,
}

pub struct Call {
    slot: Slot,
    pub command: Vec<u8>,
}

impl Call {
    /// A command whose second word is its only key.
    pub fn plain(words: &[&[u8]]) -> Self {
        Self { slot: slot_of(words[1]), command: pack(words) }
    }
}

impl Servers {
    /// Each primary gets the script.
    pub fn open(target: &Target, script: String) -> Result<Self, Error> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build().map_err(failure)?;
        let mut finder = Finder::new(target);
        let layout = runtime.block_on(finder.find()).map_err(failure)?;
        let (streams, digest) = Default::default();
        let mut servers = Self { streams, runtime, target: target.clone(), finder, layout, script, digest };
        servers.connect().map(|()| servers)
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn refresh_layout(&mut self) -> Result<(), Error> {
        self.layout = self.runtime.block_on(self.finder.find()).map_err(failure)?;
        self.connect()
    }

    pub fn script_call(&self, keys: &[String], arguments: &[&[u8]]) -> Call {
        let count = keys.len().to_string();
        let mut words = vec![&b"EVALSHA"[..], &self.digest, count.as_bytes()];
        words.extend(keys.iter().map(String::as_bytes).chain(arguments.iter().copied()));
        Call { slot: slot_of(keys[0].as_bytes()), command: pack(&words) }
    }

    /// The server's refusal is an error too.
    pub fn call(&mut self, call: Call) -> Result<Frame, Error> {
        self.call_all(&[call])?.remove(0).into_result().map_err(failure)
    }

    /// Gives the replies in the order of the calls, which may run in any order. None runs twice.
    pub fn call_all(&mut self, calls: &[Call]) -> Result<Vec<Frame>, Error> {
        let (mut replies, deadline) = (vec![Frame::Null; calls.len()], Instant::now() + TIMEOUT);
        let mut waiting = Vec::from_iter(0..calls.len());
        loop {
            let mut shares = BTreeMap::<Endpoint, Vec<usize>>::new();
            for &place in &waiting {
                let primary = self.layout.primary_for(calls[place].slot).cloned();
                shares
                    .entry(primary.ok_or_else(|| failure("a slot has no server"))?)
                    .or_default()
                    .push(place);
            }
            for (primary, places) in shares {
                let commands = Vec::from_iter(places.iter().map(|&place| &calls[place].command[..]));
                let answers = self.exchange(&primary, &commands)?;
                places.into_iter().zip(answers).for_each(|(place, reply)| replies[place] = reply);
            }
            waiting.retain(|&place| matches!(&replies[place], Frame::Error(it) if Redirection::is_one(it)));
            if waiting.is_empty() || Instant::now() > deadline {
                return Ok(replies);
            }
            thread::sleep(RETRY_INTERVAL);
            self.refresh_layout()?;
        }
    }

    /// For a command without a key.
    pub fn ask(&mut self, primary: &Endpoint, words: &[&[u8]]) -> Result<Frame, Error> {
        self.exchange(primary, &[&pack(words)])?.remove(0).into_result().map_err(failure)
    }

    fn connect(&mut self) -> Result<(), Error> {
        for primary in self.layout.primaries() {
            if !self.streams.contains_key(primary) {
                let open = async {
                    let mut connection = Connection::<AnyStream>::open(&self.target, primary).await?;
                    let digest = connection.call(&["SCRIPT", "LOAD", &self.script]).await?;
                    Ok::<_, String>((connection.into_parts(), digest))
                };
                let (parts, digest) =
                    self.runtime.block_on(open).map_err(|it| failure(format!("{primary}: {it}")))?;
                self.digest = digest.bytes().unwrap_or_default().into();
                self.streams.insert(primary.clone(), parts);
            }
        }
        Ok(())
    }

    fn exchange(&mut self, primary: &Endpoint, commands: &[&[u8]]) -> Result<Vec<Frame>, Error> {
        let (stream, input) = self.streams.get_mut(primary).expect("each primary has a stream");
        let lost = |cause: String| failure(format!("the connection to {primary} was lost: {cause}"));
        let talk = async {
            stream.write_all(&commands.concat()).await?;
            stream.flush().await?;
            let mut replies = Vec::new();
            while replies.len() < commands.len() {
                if let Some(reply) = take_frame(input).map_err(std::io::Error::other)? {
                    replies.push(reply);
                    continue;
                }
                input.reserve(READ_BYTES);
                if stream.read_buf(input).await? == 0 {
                    return Err(std::io::Error::other("it has closed"));
                }
            }
            Ok(replies)
        };
        match self.runtime.block_on(async { tokio::time::timeout(TIMEOUT, talk).await }) {
            Ok(replies) => replies.map_err(|error| lost(error.to_string())),
            Err(_) => Err(lost(format!("it did not answer within {} s", TIMEOUT.as_secs()))),
        }
    }
}

pub fn failure(cause: impl ToString) -> Error {
    Error::Broker(cause.to_string())
}

/// A script's reply is a word and its details.
pub fn split(reply: &Frame) -> Result<(&str, &[Frame]), Error> {
    match (reply, reply.items()) {
        (Frame::Error(cause), _) => Err(failure(cause)),
        (_, [word, details @ ..]) => Ok((word.text().unwrap_or_default(), details)),
        _ => Err(unexpected()),
    }
}

pub fn unexpected() -> Error {
    failure("it has given a reply that makes no sense")
}
