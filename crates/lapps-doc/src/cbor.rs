//! CBOR (RFC 8949), as far as JSON can express it.

use std::borrow::Cow;
use std::convert::Infallible;

use minicbor::data::Type;
use minicbor::{Decoder, Encoder};

use crate::{Budget, Container, DEPTH_MAX, Emitter, Limit, Scalar, Sink, Text, Value};

/// A declared length is only a claim, so it reserves no more than this.
const RESERVED_MAX: u64 = 8;

/// A weight is enough room for the encoding, but can be far more.
const FIRST_CAPACITY_MAX: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("at byte {offset}: {fault}")]
pub struct Error {
    /// Where the item at fault starts, from 0.
    pub offset: usize,
    pub fault: Fault,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("the data ends too soon")]
    Truncated,
    #[error("more data follows the value")]
    Trailing,
    #[error("not valid CBOR")]
    Malformed,
    #[error("text that is malformed or not UTF-8")]
    BadText,
    #[error("a key that is not text")]
    BadKey,
    #[error("a byte string, a tag or a simple value that JSON does not have")]
    NotJson,
    #[error(transparent)]
    Limit(#[from] Limit),
}

impl From<minicbor::decode::Error> for Fault {
    #[cold]
    fn from(error: minicbor::decode::Error) -> Self {
        if error.is_end_of_input() { Self::Truncated } else { Self::Malformed }
    }
}

/// Reads exactly one value, of at most `weight_max`.
pub fn decode(bytes: &[u8], weight_max: usize) -> Result<Value, Error> {
    decode_over(Value::Null, bytes, weight_max)
}

/// As [`decode`], in the memory of a value that is no longer needed, wherever that is unshared and fits. Messages of
/// one shape then take no allocation.
#[inline]
pub fn decode_over(mut spare: Value, bytes: &[u8], weight_max: usize) -> Result<Value, Error> {
    let mut reader = Reader { items: Items::new(bytes), budget: Budget::new(weight_max) };
    let outcome = reader.value(&mut spare, 0);
    reader.items.finish(outcome).map(|()| spare)
}

/// Takes and refuses what [`decode`] does, but for the limit on weight.
#[inline]
pub fn feed(bytes: &[u8], sink: &mut impl Sink) -> Result<(), Error> {
    let mut items = Items::new(bytes);
    let outcome = items.feed(sink, 0);
    items.finish(outcome)
}

/// The data items of an input, one after another.
struct Items<'a> {
    decoder: Decoder<'a>,
    /// Where the last one starts.
    start: usize,
}

impl<'a> Items<'a> {
    #[inline]
    fn new(bytes: &'a [u8]) -> Self {
        Self { decoder: Decoder::new(bytes), start: 0 }
    }

    #[inline]
    fn finish(self, outcome: Result<(), Fault>) -> Result<(), Error> {
        outcome.map_err(|fault| Error { offset: self.start, fault })?;
        match self.decoder.position() {
            offset if offset < self.decoder.input().len() => Err(Error { offset, fault: Fault::Trailing }),
            _ => Ok(()),
        }
    }

    /// Most items are short texts and small numbers, which are taken here.
    #[inline(always)]
    fn feed(&mut self, sink: &mut impl Sink, level: usize) -> Result<(), Fault> {
        self.start = self.decoder.position();
        if let Some(text) = self.short_ascii() {
            sink.scalar(Scalar::Text(text));
        } else if let Some(&number @ ..24) = self.decoder.input().get(self.start) {
            self.decoder.set_position(self.start + 1);
            sink.scalar(Scalar::Unsigned(number.into()));
        } else {
            self.feed_any(sink, level)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn feed_any(&mut self, sink: &mut impl Sink, level: usize) -> Result<(), Fault> {
        let (container, length) = match self.next_type()? {
            kind @ (Type::String | Type::StringIndef) => {
                return self.text(kind).map(|it| sink.scalar(Scalar::Text(&it)));
            }
            Type::Array | Type::ArrayIndef | Type::Map | Type::MapIndef if level >= DEPTH_MAX => {
                return Err(Limit::Depth.into());
            }
            Type::Array | Type::ArrayIndef => (Container::Array, self.decoder.array()?),
            Type::Map | Type::MapIndef => (Container::Object, self.decoder.map()?),
            kind => return self.scalar(kind).map(|scalar| sink.scalar(scalar)),
        };
        let (mut open, mut count) = (sink.open(container), 0);
        while self.has_more(length, count)? {
            if container == Container::Object {
                self.start = self.decoder.position();
                match self.short_ascii() {
                    Some(key) => sink.key(key),
                    None => sink.key(&self.next_type().and_then(|kind| self.any_text(kind))?),
                }
            }
            self.feed(sink, level + 1)?;
            sink.end_member(&mut open);
            count += 1;
        }
        sink.close(open);
        Ok(())
    }

    #[inline(always)]
    fn next_type(&mut self) -> Result<Type, Fault> {
        self.start = self.decoder.position();
        Ok(self.decoder.datatype()?)
    }

    /// For any item but a text or a container.
    #[inline(always)]
    fn scalar(&mut self, kind: Type) -> Result<Scalar<'static>, Fault> {
        Ok(match kind {
            Type::Null => self.decoder.null().map(|()| Scalar::Null)?,
            Type::Bool => Scalar::Bool(self.decoder.bool()?),
            Type::U8 | Type::U16 | Type::U32 | Type::U64 => Scalar::Unsigned(self.decoder.u64()?),
            Type::I8 | Type::I16 | Type::I32 | Type::I64 => Scalar::Signed(self.decoder.i64()?),
            Type::Int => Scalar::Float(i128::from(self.decoder.int()?) as f64),
            Type::F16 | Type::F32 | Type::F64 => Scalar::Float(self.decoder.f64()?),
            Type::Bytes | Type::BytesIndef | Type::Tag | Type::Undefined | Type::Simple => {
                return Err(Fault::NotJson);
            }
            _ => return Err(Fault::Malformed),
        })
    }

    #[inline(always)]
    fn text(&mut self, kind: Type) -> Result<Cow<'a, [u8]>, Fault> {
        self.short_ascii().map_or_else(|| self.any_text(kind), |text| Ok(text.into()))
    }

    /// Takes an ASCII text of under 256 bytes, as nearly every key is. The decoder's check of UTF-8 is slow to start.
    #[inline(always)]
    fn short_ascii(&mut self) -> Option<&'a [u8]> {
        let (length, head_bytes) = match *self.decoder.input().get(self.start..)? {
            [head @ 0x60..0x78, ..] => (head - 0x60, 1),
            [0x78, length, ..] => (length, 2),
            _ => return None,
        };
        let rest = &self.decoder.input()[self.start + head_bytes..];
        let text = rest.get(..usize::from(length)).filter(|it| it.is_ascii())?;
        self.decoder.set_position(self.start + head_bytes + text.len());
        Some(text)
    }

    fn any_text(&mut self, kind: Type) -> Result<Cow<'a, [u8]>, Fault> {
        let fault = |error: minicbor::decode::Error| {
            if error.is_end_of_input() { Fault::Truncated } else { Fault::BadText }
        };
        match kind {
            Type::String => Ok(self.decoder.str().map_err(fault)?.as_bytes().into()),
            Type::StringIndef => Ok(self
                .decoder
                .str_iter()?
                .collect::<Result<String, _>>()
                .map_err(fault)?
                .into_bytes()
                .into()),
            _ => Err(Fault::BadKey),
        }
    }

    /// Takes the break that ends a container of indefinite length.
    #[inline]
    fn has_more(&mut self, length: Option<u64>, count: usize) -> Result<bool, Fault> {
        if let Some(length) = length {
            return Ok((count as u64) < length);
        }
        let is_end = self.next_type()? == Type::Break;
        self.decoder.set_position(self.start + usize::from(is_end));
        Ok(!is_end)
    }
}

/// The budget keeps the result within the limits. After a fault, the target is fit only to be dropped.
struct Reader<'a> {
    items: Items<'a>,
    budget: Budget,
}

impl Reader<'_> {
    fn value(&mut self, target: &mut Value, level: usize) -> Result<(), Fault> {
        match self.items.next_type()? {
            kind @ (Type::String | Type::StringIndef) => return self.text(kind, target.make_text()),
            Type::Array | Type::ArrayIndef => return self.array(target, level),
            Type::Map | Type::MapIndef => return self.object(target, level),
            kind => *target = self.items.scalar(kind)?.into(),
        }
        Ok(self.budget.scalars(1)?)
    }

    #[inline]
    fn text(&mut self, kind: Type, target: &mut Text) -> Result<(), Fault> {
        Ok(self.budget.text_over(target, &self.items.text(kind)?)?)
    }

    fn array(&mut self, target: &mut Value, level: usize) -> Result<(), Fault> {
        self.budget.container(level)?;
        let length = self.items.decoder.array()?;
        target.refill_array(|items| self.fill(items, length, |reader, item| reader.value(item, level + 1)))
    }

    fn object(&mut self, target: &mut Value, level: usize) -> Result<(), Fault> {
        self.budget.container(level)?;
        let length = self.items.decoder.map()?;
        target.refill_object(|members| {
            self.fill(members, length, |reader, (key, member)| {
                let kind = reader.items.next_type()?;
                reader.text(kind, key)?;
                reader.value(member, level + 1)
            })
        })
    }

    #[inline]
    fn fill<T: Default>(
        &mut self,
        entries: &mut Vec<T>,
        length: Option<u64>,
        mut read: impl FnMut(&mut Self, &mut T) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        entries.reserve_exact((length.unwrap_or(0).min(RESERVED_MAX) as usize).saturating_sub(entries.len()));
        let mut count = 0;
        while self.items.has_more(length, count)? {
            if count == entries.len() {
                entries.push(T::default());
            }
            read(self, &mut entries[count])?;
            count += 1;
        }
        entries.truncate(count);
        Ok(())
    }
}

/// Appends a value, with definite lengths, the shortest integers, 64-bit floats and sorted keys. Strings go as text,
/// unchecked. It never takes more bytes than the value's weight.
pub fn encode(value: &Value, output: &mut Vec<u8>) {
    write(value, &mut Encoder::new(output)).expect("a vector takes every write");
}

/// Appends what stands before the items of an array.
pub fn encode_array_head(count: usize, output: &mut Vec<u8>) {
    Encoder::new(output).array(count as u64).expect("a vector takes every write");
}

/// As [`encode`], into a new vector.
#[inline]
pub fn to_vec(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(value.weight().min(FIRST_CAPACITY_MAX));
    encode(value, &mut bytes);
    bytes
}

pub struct Cbor;

impl Emitter for Cbor {
    #[inline(always)]
    fn scalar(output: &mut Vec<u8>, scalar: Scalar) -> Option<()> {
        let mut encoder = Encoder::new(output);
        match scalar {
            Scalar::Null => encoder.null().map(drop),
            Scalar::Bool(value) => encoder.bool(value).map(drop),
            Scalar::Unsigned(number) => encoder.u64(number).map(drop),
            Scalar::Signed(number) => encoder.i64(number).map(drop),
            Scalar::Float(number) => encoder.f64(number).map(drop),
            Scalar::Text(text) => write_text(Some(text).filter(|it| crate::is_utf8(it))?, &mut encoder),
        }
        .ok()
    }

    #[inline(always)]
    fn open(output: &mut Vec<u8>, container: Container, count: usize) {
        let mut encoder = Encoder::new(output);
        let head = if container == Container::Array {
            encoder.array(count as u64)
        } else {
            encoder.map(count as u64)
        };
        head.expect("a vector takes every write");
    }

    #[inline(always)]
    fn key(output: &mut Vec<u8>, key: &[u8]) -> Option<()> {
        Self::scalar(output, Scalar::Text(key))
    }

    fn end_member(_: &mut Vec<u8>) {}

    fn close(_: &mut Vec<u8>, _: Container, _: usize) {}
}

type Written = Result<(), minicbor::encode::Error<Infallible>>;

fn write(value: &Value, encoder: &mut Encoder<&mut Vec<u8>>) -> Written {
    match value {
        Value::Null => encoder.null().map(drop),
        Value::Bool(value) => encoder.bool(*value).map(drop),
        Value::Unsigned(number) => encoder.u64(*number).map(drop),
        Value::Signed(number) => encoder.i64(*number).map(drop),
        Value::Float(number) => encoder.f64(*number).map(drop),
        Value::String(text) => write_text(text, encoder),
        Value::Array(array) => {
            encoder.array(array.len() as u64)?;
            array.iter().try_for_each(|item| write(item, encoder))
        }
        Value::Object(object) => {
            encoder.map(object.len() as u64)?;
            object
                .iter()
                .try_for_each(|(key, member)| write_text(key, encoder).and_then(|()| write(member, encoder)))
        }
    }
}

/// The encoder's own call wants UTF-8. A byte string differs from text in one bit.
#[inline]
fn write_text(text: &[u8], encoder: &mut Encoder<&mut Vec<u8>>) -> Written {
    let head = encoder.writer().len();
    encoder.bytes(text)?.writer_mut()[head] |= 0x20;
    Ok(())
}
