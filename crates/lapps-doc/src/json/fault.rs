//! Finds what is wrong with a text in the words of [`super::decode`], without building anything.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::read::{SyntaxError, parse};
use crate::{DEPTH_MAX, Limit};

#[cold]
pub fn find(text: &[u8]) -> SyntaxError {
    let unexplained = || SyntaxError { line: 1, column: 1, cause: "it cannot be read".into() };
    parse(text, Skipper { level: 0 }).err().unwrap_or_else(unexplained)
}

/// The parser's own way of skipping checks less, and has other words.
#[derive(Clone, Copy)]
struct Skipper {
    level: usize,
}

impl Skipper {
    fn inner<E: Error>(self) -> Result<Self, E> {
        (self.level < DEPTH_MAX)
            .then_some(Self { level: self.level + 1 })
            .ok_or_else(|| E::custom(Limit::Depth))
    }
}

impl<'de> DeserializeSeed<'de> for Skipper {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Skipper {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: Error>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E: Error>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E: Error>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E: Error>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E: Error>(self, _: &str) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<(), A::Error> {
        let inner = self.inner()?;
        while source.next_element_seed(inner)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<(), A::Error> {
        let inner = self.inner()?;
        while source.next_entry_seed(inner, inner)?.is_some() {}
        Ok(())
    }
}
