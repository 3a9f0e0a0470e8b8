//! Import into a broker, whose nodes may be running. Each room appears whole, in one step.

use std::collections::BTreeSet;
use std::fs::File;
use std::mem;

use lapps_redis::{Frame, Target};

use super::file::{Entry, Head, Reader};
use super::outcome::{Error, Existing, Tally};
use super::servers::{BATCH_ROOMS, Call, Servers, failure, split, unexpected};
use crate::key::RoomKey;
use crate::store::broker::key_name;

/// Of the entries in one call, which holds up the broker while it runs.
const CALL_ENTRIES_MAX: usize = 1000;

/// One call, and one round trip, ends once it has this much.
const BATCH_BYTES: usize = 1 << 20;

struct Import<'a> {
    servers: Servers,
    application: &'a str,
    existing: Existing,
    /// Tells this import from another.
    token: String,
    /// Holders of rooms that are to be replaced, whose nodes no longer live.
    ended: BTreeSet<String>,
}

/// The last calls of some rooms, and each one's key and number of entries.
#[derive(Default)]
struct Batch {
    calls: Vec<Call>,
    rooms: Vec<(RoomKey, u64)>,
    bytes: usize,
}

pub fn import(
    file: &File,
    target: &Target,
    application: &str,
    existing: Existing,
    tally: &mut Tally,
) -> Result<(), Error> {
    let servers = Servers::open(target, format!("#!lua\n{}", include_str!("import.lua")))?;
    let token = format!("{:x}", fastrand::u64(..));
    let mut import = Import { servers, application, existing, token, ended: BTreeSet::new() };

    // The script checks again. This is so that a refusal, as a rule, comes before any change.
    let (mut reader, mut keys) = (Reader::new(file)?, Vec::new());
    while let Some(head) = reader.next_room()? {
        keys.push(head.key);
        if keys.len() == BATCH_ROOMS {
            import.check(&mem::take(&mut keys))?;
        }
    }
    import.check(&keys)?;

    let (mut reader, mut batch) = (Reader::new(file)?, Batch::default());
    while let Some(head) = reader.next_room()? {
        import.add(head, &mut reader, &mut batch)?;
        if batch.calls.len() == BATCH_ROOMS || batch.bytes >= BATCH_BYTES {
            import.send(mem::take(&mut batch), tally)?;
        }
    }
    import.send(batch, tally)
}

impl Import<'_> {
    fn check(&mut self, keys: &[RoomKey]) -> Result<(), Error> {
        let names = keys.iter().map(|key| key_name(self.application, "record", key.bucket(), key.as_str()));
        let calls =
            Vec::from_iter(names.map(|it| Call::plain(&[b"HMGET", it.as_bytes(), b"format", b"holder"])));
        for (key, reply) in keys.iter().zip(self.servers.call_all(&calls)?) {
            let reply = reply.into_result().map_err(failure)?;
            let [format, holder] = reply.items() else { return Err(unexpected()) };
            match (format.text(), self.existing, holder.text()) {
                (None, ..) => {}
                (Some(format), ..) if format != "1" => {
                    return Err(Error::Version(key.clone(), format.into()));
                }
                (_, Existing::Refuse, _) => return Err(Error::Exists(key.clone())),
                (_, Existing::Replace, Some(holder)) if !self.ended.contains(holder) => {
                    // A new epoch would stop its writes, but it would go on answering from the old state.
                    if self.is_alive(holder)? {
                        return Err(Error::Held(key.clone()));
                    }
                    self.ended.insert(holder.into());
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// By the list of nodes in docs/reference/broker-format.md, and the clock of the server that has it.
    fn is_alive(&mut self, holder: &str) -> Result<bool, Error> {
        let (nodes, node) = (format!("lapps:1:nodes:{{{}/}}", self.application), holder.split(' ').next());
        let until =
            self.servers.call(Call::plain(&[b"ZSCORE", nodes.as_bytes(), node.unwrap_or("").as_bytes()]))?;
        let Some(until_ms) = until.text().and_then(|score| score.parse::<f64>().ok()) else {
            return Ok(false);
        };
        let primary = self.servers.layout().primary_for(lapps_redis::slot_of(nodes.as_bytes())).cloned();
        let time = self.servers.ask(&primary.ok_or_else(unexpected)?, &[b"TIME"])?;
        let seconds: i64 = time.items().first().and_then(Frame::number).ok_or_else(unexpected)?;
        Ok(until_ms / 1000.0 >= seconds as f64)
    }

    /// Entries that do not fit in the room's last call are sent ahead at once.
    fn add(&mut self, head: Head, reader: &mut Reader, batch: &mut Batch) -> Result<(), Error> {
        let (mut entries, mut count, mut bytes, mut sent_bytes) = (Vec::new(), 0, 0, 0);
        while let Some(entry) = reader.next_entry()? {
            (count, bytes) = (count + 1, bytes + entry.key.len() + entry.value.len());
            entries.push(entry);
            if entries.len() == CALL_ENTRIES_MAX || bytes - sent_bytes >= BATCH_BYTES {
                self.servers.call(self.call(&head.key, &[b"gather"], &mem::take(&mut entries)))?;
                sent_bytes = bytes;
            }
        }
        let ended = self.ended.iter().fold(",".to_owned(), |list, holder| list + holder + ",");
        let due = head.wake_ms().map(|time| time.to_string()).unwrap_or_default();
        let (epoch, count_text, bytes) = (head.epoch.to_string(), count.to_string(), bytes.to_string());
        let arguments: [&[u8]; 10] = [
            b"put",
            head.key.as_str().as_bytes(),
            if self.existing == Existing::Replace { b"1" } else { b"0" },
            ended.as_bytes(),
            epoch.as_bytes(),
            due.as_bytes(),
            &head.state,
            &head.alarms,
            count_text.as_bytes(),
            bytes.as_bytes(),
        ];
        let call = self.call(&head.key, &arguments, &entries);
        // What was sent ahead expires, so it must not wait for other large rooms.
        batch.bytes += call.command.len() + if entries.len() as u64 == count { 0 } else { BATCH_BYTES };
        batch.calls.push(call);
        batch.rooms.push((head.key, count));
        Ok(())
    }

    /// Counts all the replies, and then gives the first failure.
    fn send(&mut self, batch: Batch, tally: &mut Tally) -> Result<(), Error> {
        let replies =
            self.servers.call_all(&batch.calls).inspect_err(|_| tally.doubted = batch.calls.len() as u64)?;
        let mut outcome = Ok(());
        for ((key, count), reply) in batch.rooms.into_iter().zip(replies) {
            outcome = outcome.and(self.count(key, count, &reply, tally));
        }
        outcome
    }

    fn count(&self, key: RoomKey, entries: u64, reply: &Frame, tally: &mut Tally) -> Result<(), Error> {
        match split(reply)? {
            ("put", []) => (tally.rooms, tally.entries) = (tally.rooms + 1, tally.entries + entries),
            ("exists", []) if self.existing == Existing::Skip => tally.skipped += 1,
            ("exists", []) => return Err(Error::Exists(key)),
            ("held", []) => return Err(Error::Held(key)),
            ("format", [format]) => {
                return Err(Error::Version(key, format.text().unwrap_or_default().into()));
            }
            ("lost", []) => {
                return Err(failure(format!("it has lost entries of {key} before the room was whole")));
            }
            _ => return Err(unexpected()),
        }
        Ok(())
    }

    fn call(&self, key: &RoomKey, arguments: &[&[u8]], entries: &[Entry]) -> Call {
        let name = |kind, room: &str| key_name(self.application, kind, key.bucket(), room);
        let mut keys = vec![name("due", ""), name("epoch", "")];
        keys.extend(["record", "values", "names"].map(|kind| name(kind, key.as_str())));
        keys.extend(
            ["new-values", "new-names"].map(|kind| name(kind, &format!("{} {}", self.token, key.as_str()))),
        );
        let entries = entries.iter().flat_map(|entry| [&entry.key[..], &entry.value[..]]);
        self.servers.script_call(&keys, &Vec::from_iter(arguments.iter().copied().chain(entries)))
    }
}
