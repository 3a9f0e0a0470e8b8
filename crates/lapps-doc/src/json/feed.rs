//! From text to a [`Sink`].

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::read::{SyntaxError, parse};
use crate::{Container, DEPTH_MAX, Limit, Scalar, Sink};

/// Takes and refuses what [`super::decode`] does, but for the limit on weight.
pub fn feed(text: &[u8], sink: &mut impl Sink) -> Result<(), SyntaxError> {
    parse(text, Feeder { sink, level: 0, is_key: false })
}

struct Feeder<'a, S> {
    sink: &'a mut S,
    level: usize,
    is_key: bool,
}

impl<S: Sink> Feeder<'_, S> {
    fn inner(&mut self, is_key: bool) -> Feeder<'_, S> {
        Feeder { sink: self.sink, level: self.level + 1, is_key }
    }

    fn scalar<E>(self, scalar: Scalar) -> Result<(), E> {
        self.sink.scalar(scalar);
        Ok(())
    }

    fn open<E: Error>(&mut self, container: Container) -> Result<S::Open, E> {
        (self.level < DEPTH_MAX).then(|| self.sink.open(container)).ok_or_else(|| E::custom(Limit::Depth))
    }
}

impl<'de, S: Sink> DeserializeSeed<'de> for Feeder<'_, S> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de, S: Sink> Visitor<'de> for Feeder<'_, S> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.scalar(Scalar::Null)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.scalar(Scalar::Bool(value))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<(), E> {
        self.scalar(Scalar::Unsigned(number))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<(), E> {
        self.scalar(u64::try_from(number).map_or(Scalar::Signed(number), Scalar::Unsigned))
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<(), E> {
        self.scalar(Scalar::Float(number))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        if self.is_key {
            self.sink.key(text.as_bytes())
        } else {
            self.sink.scalar(Scalar::Text(text.as_bytes()))
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut source: A) -> Result<(), A::Error> {
        let mut open = self.open(Container::Array)?;
        while source.next_element_seed(self.inner(false))?.is_some() {
            self.sink.end_member(&mut open);
        }
        self.sink.close(open);
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut source: A) -> Result<(), A::Error> {
        let mut open = self.open(Container::Object)?;
        while source.next_key_seed(self.inner(true))?.is_some() {
            source.next_value_seed(self.inner(false))?;
            self.sink.end_member(&mut open);
        }
        self.sink.close(open);
        Ok(())
    }
}
