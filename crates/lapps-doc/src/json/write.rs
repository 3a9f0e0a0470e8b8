//! From a value to text.

use std::io::{self, Write};

use serde::Serialize;

use crate::{Text, Value, WEIGHT_MAX};

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum EncodeError {
    #[error("a string or a key is not UTF-8")]
    NotUtf8,
    #[error("the text would be longer than {} GiB", WEIGHT_MAX >> 30)]
    TooLong,
}

/// Appends a value, with sorted keys. An `indent` of 0 is compact.
pub fn encode(value: &Value, indent: usize, output: &mut Vec<u8>) -> Result<(), EncodeError> {
    Writer { output, indent }.value(value, 0)
}

/// The shortest digits that read back the same, laid out as by C's `%.15g`, and never like an integer.
pub(super) fn write_float(finite: f64, output: &mut Vec<u8>) {
    if finite == 0.0 || (1e-4..1e15).contains(&finite.abs()) {
        return output.extend_from_slice(zmij::Buffer::new().format_finite(finite).as_bytes());
    }
    let text = format!("{finite:e}");
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    let (sign, exponent) = exponent.strip_prefix('-').map_or(('+', exponent), |exponent| ('-', exponent));
    output.extend_from_slice(format!("{digits}e{sign}{exponent:0>2}").as_bytes());
}

struct Writer<'a> {
    output: &'a mut Vec<u8>,
    indent: usize,
}

impl Writer<'_> {
    fn value(&mut self, value: &Value, level: usize) -> Result<(), EncodeError> {
        match value {
            Value::Null => self.put(b"null"),
            Value::Bool(value) => self.scalar(value),
            Value::Unsigned(number) => self.scalar(number),
            Value::Signed(number) => self.scalar(number),
            Value::Float(number) => self.float(*number),
            Value::String(text) => self.text(text),
            Value::Array(array) => self.container(*b"[]", array.iter().map(|item| (None, item)), level),
            Value::Object(object) => {
                self.container(*b"{}", object.iter().map(|(key, it)| (Some(key), it)), level)
            }
        }
    }

    fn container<'v>(
        &mut self,
        [open, close]: [u8; 2],
        members: impl Iterator<Item = (Option<&'v Text>, &'v Value)>,
        level: usize,
    ) -> Result<(), EncodeError> {
        let mut before = open;
        for (key, member) in members {
            self.put(&[before])?;
            self.new_line(level + 1)?;
            if let Some(key) = key {
                self.text(key)?;
                self.put(if self.indent == 0 { b":" } else { b": " })?;
            }
            self.value(member, level + 1)?;
            before = b',';
        }
        if before == open {
            self.put(&[open])?;
        } else {
            self.new_line(level)?;
        }
        self.put(&[close])
    }

    fn new_line(&mut self, level: usize) -> Result<(), EncodeError> {
        if self.indent > 0 {
            self.put(b"\n")?;
            let end = self.end_after(level.saturating_mul(self.indent))?;
            self.output.resize(end, b' ');
        }
        Ok(())
    }

    fn float(&mut self, number: f64) -> Result<(), EncodeError> {
        if !number.is_finite() {
            return self.put(b"null");
        }
        write_float(number, self.output);
        self.end_after(0).map(drop)
    }

    fn text(&mut self, text: &[u8]) -> Result<(), EncodeError> {
        self.scalar(str::from_utf8(text).map_err(|_| EncodeError::NotUtf8)?)
    }

    fn scalar(&mut self, value: &(impl Serialize + ?Sized)) -> Result<(), EncodeError> {
        serde_json::to_writer(self, value).map_err(|_| EncodeError::TooLong)
    }

    #[inline]
    fn put(&mut self, bytes: &[u8]) -> Result<(), EncodeError> {
        self.end_after(bytes.len())?;
        self.output.extend_from_slice(bytes);
        Ok(())
    }

    /// Escapes and indentation can make the text many times the size of the value.
    #[inline]
    fn end_after(&self, length: usize) -> Result<usize, EncodeError> {
        Some(self.output.len().saturating_add(length))
            .filter(|&end| end <= WEIGHT_MAX)
            .ok_or(EncodeError::TooLong)
    }
}

impl Write for Writer<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.put(bytes).map(|()| bytes.len()).map_err(|_| io::ErrorKind::StorageFull.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
