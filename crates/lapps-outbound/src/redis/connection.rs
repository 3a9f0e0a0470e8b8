//! One connection, on which commands go out together and their replies come in order (RESP2).

use bytes::{Buf, BytesMut};
use lapps_doc::{DEPTH_MAX, Limit, Text, Value};
use tokio::io::AsyncReadExt;

use crate::pool::Pooled;
use crate::stream::{self, Stream};
use crate::values;

const READ_BYTES: usize = 4 << 10;

/// A larger buffer is not kept for the next reply.
const KEPT_BYTES_MAX: usize = 64 << 10;

/// A status or an error may be this long, however low the limit on replies is.
const LINE_BYTES_MAX: usize = 1 << 20;

const NOT_RESP2: &str =
    "what answers there is not Redis or Valkey; check the port, and whether the URL needs rediss://";

/// A value, or the text of an error.
pub type Reply = Result<Value, String>;

pub struct Connection {
    stream: Stream,
    input: BytesMut,
    replies_due: usize,
    /// After a failover, a new connection may reach the new primary.
    is_demoted: bool,
}

/// A reply that is being read.
struct Partial {
    /// The lists that are open, each with the number of items that it will have. Or why the rest is passed over.
    lists: Result<Vec<(Vec<Value>, usize)>, String>,
    /// What has been announced and not yet read.
    parts_due: usize,
    bytes: usize,
}

impl Connection {
    pub fn new(stream: Stream) -> Self {
        Self { stream, input: BytesMut::new(), replies_due: 0, is_demoted: false }
    }

    pub async fn send(&mut self, commands: &[u8], count: usize) -> Result<(), String> {
        self.replies_due += count;
        stream::send(&mut self.stream, commands).await.map_err(lost)
    }

    /// The outer error ends the connection. A reply that is too large is passed over, so that the next can be read.
    pub async fn receive(&mut self, bytes_max: usize) -> Result<Reply, String> {
        let too_large = || format!("the reply is over {bytes_max} bytes (`max_result`)");
        let mut reply = Partial { lists: Ok(Vec::new()), parts_due: 1, bytes: 0 };
        loop {
            let end = self.line_end(bytes_max.max(LINE_BYTES_MAX)).await?.ok_or_else(too_large)?;
            let (&kind, line) = self.input[..end].split_first().ok_or(NOT_RESP2)?;
            let number = || str::from_utf8(line).ok().and_then(|it| it.parse::<i64>().ok()).ok_or(NOT_RESP2);
            let length = if matches!(kind, b'$' | b'*') { usize::try_from(number()?).ok() } else { None };
            let mut value = match kind {
                b'+' => Value::String(Text::new(line)),
                b':' => number()?.into(),
                b'$' | b'*' => Value::Null,
                b'-' => {
                    self.is_demoted |= line.starts_with(b"READONLY");
                    reply.fail(|| String::from_utf8_lossy(line).into());
                    Value::Null
                }
                _ => return Err(NOT_RESP2.into()),
            };
            self.input.advance(end + 2);
            let text_bytes = length.filter(|_| kind == b'$');
            reply.bytes =
                reply.bytes.saturating_add(end + 2).saturating_add(text_bytes.map_or(0, |it| it + 2));
            if reply.bytes > bytes_max {
                reply.fail(too_large);
            }
            if let Some(bytes) = text_bytes {
                value = self.text(bytes, reply.lists.is_ok()).await?;
            }
            if let Some(whole) = reply.add(value, length.filter(|_| kind == b'*')) {
                self.replies_due -= 1;
                return Ok(whole);
            }
        }
    }

    /// The place of the next CR LF, unless it is beyond `bytes_max`.
    async fn line_end(&mut self, bytes_max: usize) -> Result<Option<usize>, String> {
        let mut searched = 0;
        while searched <= bytes_max {
            if let Some(place) = memchr::memchr(b'\n', &self.input[searched..]) {
                return Ok(Some((searched + place).checked_sub(1).ok_or(NOT_RESP2)?));
            }
            searched = self.input.len();
            self.read(READ_BYTES).await?;
        }
        Ok(None)
    }

    /// Takes this many bytes and a CR LF.
    async fn text(&mut self, bytes: usize, is_wanted: bool) -> Result<Value, String> {
        let mut left = bytes + 2;
        while self.input.len() < left {
            if !is_wanted {
                left -= self.input.len();
                self.input.clear();
            }
            self.read((left - self.input.len()).clamp(READ_BYTES, KEPT_BYTES_MAX)).await?;
        }
        let value = if is_wanted { Value::String(Text::new(&self.input[..bytes])) } else { Value::Null };
        self.input.advance(left);
        if bytes > KEPT_BYTES_MAX {
            self.input = BytesMut::from(&self.input[..]);
        }
        Ok(value)
    }

    async fn read(&mut self, room: usize) -> Result<(), String> {
        self.input.reserve(room);
        match self.stream.read_buf(&mut self.input).await.map_err(lost)? {
            0 => Err(lost("the server closed it")),
            _ => Ok(()),
        }
    }
}

impl Partial {
    /// The first reason stays.
    fn fail(&mut self, reason: impl FnOnce() -> String) {
        if self.lists.is_ok() {
            self.lists = Err(reason());
        }
    }

    /// Takes a value, or the length of a list. Gives the reply once it is whole.
    fn add(&mut self, value: Value, list_length: Option<usize>) -> Option<Reply> {
        self.parts_due = (self.parts_due - 1).saturating_add(list_length.unwrap_or(0));
        let placed = self
            .lists
            .as_mut()
            .map_err(|reason| reason.clone())
            .and_then(|lists| place(lists, value, list_length));
        match placed {
            Ok(whole) => whole.map(Ok),
            Err(reason) if self.parts_due == 0 => Some(Err(reason)),
            Err(reason) => {
                self.lists = Err(reason);
                None
            }
        }
    }
}

/// Gives the outermost value once it is whole.
fn place(
    lists: &mut Vec<(Vec<Value>, usize)>,
    value: Value,
    list_length: Option<usize>,
) -> Result<Option<Value>, String> {
    let mut value = match list_length {
        Some(_) if lists.len() == DEPTH_MAX => return Err(format!("the answer is {}", Limit::Depth)),
        Some(0) => values::list(Vec::new())?,
        Some(length) => {
            lists.push((Vec::new(), length));
            return Ok(None);
        }
        None => value,
    };
    while let Some((mut items, length)) = lists.pop() {
        items.push(value);
        if items.len() < length {
            lists.push((items, length));
            return Ok(None);
        }
        value = values::list(items)?;
    }
    Ok(Some(value))
}

fn lost(cause: impl std::fmt::Display) -> String {
    format!("the connection was lost: {cause}")
}

impl Pooled for Connection {
    fn is_clean(&self) -> bool {
        self.replies_due == 0 && self.input.is_empty() && !self.is_demoted
    }

    fn stream(&mut self) -> &mut Stream {
        &mut self.stream
    }

    /// Closing it is what ends a blocked command.
    async fn recover(self) -> Option<Self> {
        None
    }
}
