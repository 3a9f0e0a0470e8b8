//! From text to a value.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use crate::{Budget, Text, Value, WEIGHT_MAX};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {cause}")]
pub struct SyntaxError {
    pub line: usize,
    /// In characters, from 1.
    pub column: usize,
    pub cause: String,
}

/// Reads exactly one value, after a byte order mark if there is one.
pub fn decode(text: &[u8]) -> Result<Value, SyntaxError> {
    decode_within(text, WEIGHT_MAX)
}

pub fn decode_within(text: &[u8], weight_max: usize) -> Result<Value, SyntaxError> {
    parse(text, Reader { budget: &mut Budget::new(weight_max), level: 0 })
}

pub(super) fn parse<'a, S: DeserializeSeed<'a>>(text: &'a [u8], seed: S) -> Result<S::Value, SyntaxError> {
    if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [1..=0xff, 0, _, 0, ..] | [0, 1..=0xff, 0, _, ..] = text {
        return Err(SyntaxError { line: 1, column: 1, cause: "this is UTF-16; save it as UTF-8".into() });
    }
    let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
    let mut parser = serde_json::Deserializer::from_slice(text);
    parser.disable_recursion_limit();
    let value = seed.deserialize(&mut parser);
    value.and_then(|value| parser.end().map(|()| value)).map_err(|error| locate(&error, text))
}

/// The parser counts columns in bytes, and puts the place into its text.
fn locate(error: &serde_json::Error, text: &[u8]) -> SyntaxError {
    // The parser calls this an invalid code point, which points at no remedy.
    if let Some(chunk) = text.utf8_chunks().next()
        && let [byte, ..] = chunk.invalid()
    {
        let (before, cause) = (chunk.valid(), format!("the byte {byte:#04x} is not UTF-8; save it as UTF-8"));
        let column = before.chars().rev().take_while(|&character| character != '\n').count() + 1;
        return SyntaxError { line: before.matches('\n').count() + 1, column, cause };
    }
    let line = text.split(|&byte| byte == b'\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
    let column = String::from_utf8_lossy(&line[..error.column().min(line.len())]).chars().count();
    let message = error.to_string();
    let cause = match message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause) {
        cause if cause.ends_with(" hex escape") => "this \\u escape is half a character (a lone surrogate)",
        cause => cause,
    };
    SyntaxError { line: error.line(), column: column.max(1), cause: cause.into() }
}

struct Reader<'a> {
    budget: &'a mut Budget,
    level: usize,
}

impl Reader<'_> {
    fn inner(&mut self) -> Reader<'_> {
        Reader { budget: self.budget, level: self.level + 1 }
    }

    fn scalar<E: Error>(self, value: Value) -> Result<Value, E> {
        self.budget.scalars(1).map(|()| value).map_err(E::custom)
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        self.scalar(Value::Null)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Value, E> {
        self.scalar(Value::Bool(value))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Value, E> {
        self.scalar(Value::Unsigned(number))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Value, E> {
        self.scalar(number.into())
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Value, E> {
        self.scalar(Value::Float(number))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Value, E> {
        TextReader(self.budget).visit_str(text).map(Value::String)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut source: A) -> Result<Value, A::Error> {
        self.budget.container(self.level).map_err(Error::custom)?;
        let mut items = Vec::new();
        while let Some(item) = source.next_element_seed(self.inner())? {
            items.push(item);
        }
        Value::array(items).map_err(Error::custom)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut source: A) -> Result<Value, A::Error> {
        self.budget.container(self.level).map_err(Error::custom)?;
        let mut members = Vec::new();
        while let Some(key) = source.next_key_seed(TextReader(self.budget))? {
            members.push((key, source.next_value_seed(self.inner())?));
        }
        Value::object(members).map_err(Error::custom)
    }
}

struct TextReader<'a>(&'a mut Budget);

impl<'de> DeserializeSeed<'de> for TextReader<'_> {
    type Value = Text;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Text, D::Error> {
        parser.deserialize_str(self)
    }
}

impl Visitor<'_> for TextReader<'_> {
    type Value = Text;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Text, E> {
        self.0.text(text.as_bytes()).map_err(E::custom)
    }
}
