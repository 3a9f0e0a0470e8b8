//! The export file. Its format is version 1, and docs/reference/room-formats.md describes it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};

use crc32fast::Hasher;

use super::outcome::{FileError, Tally};
use crate::key::RoomKey;

const TITLE: &str = "lapps rooms ";
const VERSION: u32 = 1;
const FIRST_LINE_BYTES_MAX: u64 = 32;

const ROOM: u8 = b'r';
const ENTRY: u8 = b'e';
const END: u8 = b'z';

/// Far above the limits of a room. A damaged length must not take all the memory.
const STRING_BYTES_MAX: usize = 128 << 20;

/// The broker's Lua counts in doubles, and must be able to add to it.
const EPOCH_MAX: i64 = 1 << 52;

const BUFFER_BYTES: usize = 256 << 10;

type Result<T> = std::result::Result<T, FileError>;

/// All of a room but its entries.
pub struct Head {
    pub key: RoomKey,
    pub epoch: i64,
    pub due_ms: Option<i64>,
    pub state: Vec<u8>,
    pub alarms: Vec<u8>,
}

pub struct Entry {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
}

/// Rooms must come in the order of their keys, and so must the entries of each.
pub struct Writer<'a> {
    output: BufWriter<&'a File>,
    mark: Mark,
}

/// How far a file has been written.
#[derive(Clone, Default)]
pub struct Mark {
    length: u64,
    checksum: Hasher,
    tally: Tally,
}

/// What it gives is proven sound only once it has given the last room.
pub struct Reader<'a> {
    input: BufReader<&'a File>,
    checksum: Hasher,
    /// That of the next record.
    tag: u8,
    last_room: Option<RoomKey>,
    last_entry: Vec<u8>,
}

/// Of any version, and by its first line alone.
pub fn is_export(file: &File) -> bool {
    matches!(Reader::new(file), Ok(_) | Err(FileError::Version(_) | FileError::CutOff))
}

impl Head {
    /// A room that has alarms and no time is woken at once, to name the time itself.
    pub fn wake_ms(&self) -> Option<i64> {
        self.due_ms.or((!self.alarms.is_empty()).then_some(0))
    }
}

impl<'a> Writer<'a> {
    pub fn new(file: &'a File) -> Result<Self> {
        let mut writer = Self { output: BufWriter::with_capacity(BUFFER_BYTES, file), mark: Mark::default() };
        writer.bytes(format!("{TITLE}{VERSION}\n").as_bytes())?;
        Ok(writer)
    }

    pub fn room(&mut self, head: &Head) -> Result<()> {
        self.mark.tally.rooms += 1;
        self.bytes(&[ROOM])?;
        self.string(head.key.as_str().as_bytes())?;
        self.bytes(&head.epoch.to_be_bytes())?;
        self.bytes(&head.due_ms.unwrap_or(-1).to_be_bytes())?;
        self.string(&head.state)?;
        self.string(&head.alarms)
    }

    pub fn entry(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.mark.tally.entries += 1;
        self.bytes(&[ENTRY])?;
        self.string(key)?;
        self.string(value)
    }

    pub fn mark(&self) -> Mark {
        self.mark.clone()
    }

    /// Takes back all that has been written since.
    pub fn rewind(&mut self, mark: Mark) -> Result<()> {
        self.output.seek(SeekFrom::Start(mark.length))?;
        self.output.get_ref().set_len(mark.length)?;
        self.mark = mark;
        Ok(())
    }

    pub fn finish(mut self) -> Result<Tally> {
        self.bytes(&[END])?;
        self.output.write_all(&self.mark.checksum.finalize().to_be_bytes())?;
        self.output.flush()?;
        self.output.get_ref().sync_all()?;
        Ok(self.mark.tally)
    }

    fn string(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes(&(bytes.len() as u32).to_be_bytes())?;
        self.bytes(bytes)
    }

    fn bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.mark.length += bytes.len() as u64;
        self.mark.checksum.update(bytes);
        Ok(self.output.write_all(bytes)?)
    }
}

impl<'a> Reader<'a> {
    /// From the start of the file.
    pub fn new(mut file: &'a File) -> Result<Self> {
        file.rewind()?;
        let (mut input, mut line) = (BufReader::with_capacity(BUFFER_BYTES, file), Vec::new());
        input.by_ref().take(FIRST_LINE_BYTES_MAX).read_until(b'\n', &mut line)?;
        let version = |line: &str| line.strip_prefix(TITLE)?.strip_suffix('\n')?.parse().ok();
        match str::from_utf8(&line).ok().and_then(version) {
            Some(VERSION) => {}
            Some(later) if later > VERSION => return Err(FileError::Version(later)),
            _ => return Err(FileError::Foreign),
        }
        let mut reader =
            Self { input, checksum: Hasher::new(), tag: END, last_room: None, last_entry: Vec::new() };
        reader.checksum.update(&line);
        [reader.tag] = reader.array()?;
        Ok(reader)
    }

    /// Passes over the entries that are left of the last one. Not to be called again after `None`.
    pub fn next_room(&mut self) -> Result<Option<Head>> {
        while self.last_room.is_some() && self.next_entry()?.is_some() {}
        if self.tag == END {
            return self.finish().map(|()| None);
        }
        require(self.tag == ROOM, "a record is of no known kind")?;
        let key = String::from_utf8(self.string()?).unwrap_or_default();
        require(key.contains('/'), "the key of a room is not KIND/ID")?;
        let key = RoomKey::new(&key);
        require(
            self.last_room.replace(key.clone()).is_none_or(|last| last < key),
            "its rooms are out of order",
        )?;
        let (epoch, due_ms) = (i64::from_be_bytes(self.array()?), i64::from_be_bytes(self.array()?));
        require((0..=EPOCH_MAX).contains(&epoch), "an epoch is out of range")?;
        let (state, alarms) = (self.string()?, self.string()?);
        [self.tag] = self.array()?;
        self.last_entry.clear();
        Ok(Some(Head { key, epoch, due_ms: (due_ms >= 0).then_some(due_ms), state, alarms }))
    }

    pub fn next_entry(&mut self) -> Result<Option<Entry>> {
        if self.tag != ENTRY {
            return Ok(None);
        }
        let (key, value) = (self.string()?, self.string()?);
        require(self.last_entry < key, "the entries of a room are out of order")?;
        self.last_entry.clone_from(&key);
        [self.tag] = self.array()?;
        Ok(Some(Entry { key, value }))
    }

    fn finish(&mut self) -> Result<()> {
        let checksum = self.checksum.clone().finalize();
        require(u32::from_be_bytes(self.array()?) == checksum, "its checksum is wrong")?;
        require(self.input.fill_buf()?.is_empty(), "it goes on after its end")
    }

    fn string(&mut self) -> Result<Vec<u8>> {
        let length = u32::from_be_bytes(self.array()?) as usize;
        require(length <= STRING_BYTES_MAX, "a length is out of range")?;
        let mut bytes = vec![0; length];
        self.fill(&mut bytes).map(|()| bytes)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| bytes)
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.input.read_exact(bytes).map_err(|error: io::Error| match error.kind() {
            ErrorKind::UnexpectedEof => FileError::CutOff,
            _ => error.into(),
        })?;
        self.checksum.update(bytes);
        Ok(())
    }
}

fn require(holds: bool, damage: &'static str) -> Result<()> {
    holds.then_some(()).ok_or(FileError::Damaged(damage))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    fn count_rooms(file: &File) -> Result<usize> {
        let mut reader = Reader::new(file)?;
        std::iter::from_fn(|| reader.next_room().transpose())
            .try_fold(0, |count, room| room.map(|_| count + 1))
    }

    #[test]
    fn every_cut_and_every_changed_bit_is_noticed() {
        let file = tempfile::tempfile().unwrap();
        let mut writer = Writer::new(&file).unwrap();
        for (key, is_kept) in [("kind/a", true), ("kind/taken back", false), ("kind/b", true)] {
            let (mark, key) = (writer.mark(), RoomKey::new(key));
            writer.room(&Head { key, epoch: 7, due_ms: None, state: b"t".into(), alarms: vec![] }).unwrap();
            writer.entry(b"s\0", b"\xff").unwrap();
            if !is_kept {
                writer.rewind(mark).unwrap();
            }
        }
        assert_eq!(writer.finish().unwrap(), Tally { rooms: 2, entries: 2, ..Tally::default() });
        assert_eq!(count_rooms(&file).unwrap(), 2);

        for place in (0..file.metadata().unwrap().len()).rev() {
            let mut byte = [0];
            file.read_exact_at(&mut byte, place).unwrap();
            for bit in 0..8 {
                file.write_all_at(&[byte[0] ^ (1 << bit)], place).unwrap();
                assert!(count_rooms(&file).is_err(), "bit {bit} of byte {place}");
            }
            file.write_all_at(&byte, place).unwrap();
        }
        for length in (0..file.metadata().unwrap().len()).rev() {
            file.set_len(length).unwrap();
            assert!(
                matches!(count_rooms(&file), Err(FileError::CutOff | FileError::Foreign)),
                "{length} bytes"
            );
        }
    }
}
