//! Reads server-sent events (section 9.2.6 of the HTML standard). The libraries for it put no limit on an event.
//!
//! Invariant: how the input is cut into pieces never changes the events.

use std::mem::take;

use bytes::{Buf, Bytes};

const EVENT_BYTES_MAX: usize = 16 << 20;

#[derive(Debug, PartialEq)]
pub struct Event {
    pub name: String,
    pub data: String,
    pub id: Option<String>,
}

#[derive(Default)]
pub struct Parser {
    line: Vec<u8>,
    has_had_line: bool,
    is_after_return: bool,
    name: String,
    data: String,
    id: Option<String>,
}

impl Parser {
    /// Takes input up to the end of an event, or all of it.
    pub fn next(&mut self, input: &mut Bytes) -> Result<Option<Event>, String> {
        while !input.is_empty() {
            if take(&mut self.is_after_return) && input[0] == b'\n' {
                input.advance(1);
                continue;
            }
            let length = memchr::memchr2(b'\n', b'\r', input).unwrap_or(input.len());
            if self.data.len() + self.line.len() + length > EVENT_BYTES_MAX {
                return Err(format!("an event is over {EVENT_BYTES_MAX} bytes"));
            }
            self.line.extend_from_slice(&input.split_to(length));
            if !input.is_empty() {
                self.is_after_return = input.get_u8() == b'\r';
                if let Some(event) = self.end_line() {
                    return Ok(Some(event));
                }
            }
        }
        Ok(None)
    }

    fn end_line(&mut self) -> Option<Event> {
        let bytes = take(&mut self.line);
        let text = String::from_utf8_lossy(&bytes);
        let line = text.strip_prefix('\u{feff}').filter(|_| !self.has_had_line).unwrap_or(&text);
        self.has_had_line = true;
        if line.is_empty() {
            let (name, mut data) = (take(&mut self.name), take(&mut self.data));
            data.pop()?;
            return Some(Event {
                name: if name.is_empty() { "message".into() } else { name },
                data,
                id: self.id.clone(),
            });
        }
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            "event" => self.name = value.into(),
            "data" => self.data.extend([value, "\n"]),
            "id" if !value.contains('\0') => self.id = Some(value.into()).filter(|_| !value.is_empty()),
            _ => {}
        }
        None
    }
}
