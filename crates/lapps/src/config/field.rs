//! Reads typed values out of a document.
//!
//! A reader that meets the wrong value reports it and gives `None`, as for an absent key, so its caller goes
//! on with the default and the next fault is found in the same run.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;
use lapps_runtime::acl::{self, Acl, Policy};

use super::document::Document;
use super::keys::{self, Section};
use crate::diagnostic::Place;

/// From a millisecond to a year, which can be added to any instant.
pub const SECONDS: RangeInclusive<f64> = 0.001..=31_536_000.0;
const QUOTED_CHARS_MAX: usize = 60;

/// A value and the way to it.
#[derive(Clone)]
pub struct Field<'a> {
    document: &'a Document,
    dotted_key: String,
    key_offset: usize,
    pub value: &'a Value<'a>,
}

/// An object with fixed keys.
pub struct Table<'a> {
    pub document: &'a Document,
    section: &'static Section,
    fields: BTreeMap<&'a str, Field<'a>>,
}

impl<'a> Table<'a> {
    pub fn root(document: &'a Document, value: Option<&'a Value<'a>>, section: &'static Section) -> Self {
        let root = value.map(|value| Field::root(document, value, ""));
        Self::new(document, root.as_ref(), section)
    }

    /// Hands `reader` the top-level object, which is empty if the file has none.
    pub fn read_root<T>(
        document: &Document,
        section: &'static Section,
        reader: impl FnOnce(&Table) -> T,
    ) -> T {
        reader(&Table::root(document, document.root().as_ref(), section))
    }

    pub fn get(&self, key: &str) -> Option<&Field<'a>> {
        debug_assert!(self.section.keys.contains(&key), "{key} is missing from keys.rs");
        self.fields.get(key)
    }

    /// A key that means something only in some places.
    pub fn ignored(&self, key: &str) -> Option<&Field<'a>> {
        self.fields.get(key)
    }

    pub fn read<T>(&self, key: &str, reader: impl FnOnce(&Field<'a>) -> Option<T>) -> Option<T> {
        self.get(key).and_then(reader)
    }

    /// Takes from `other` the keys that this table lacks and that `is_kept` accepts.
    pub fn fill_from(&mut self, other: Self, is_kept: impl Fn(&str) -> bool) {
        for (key, field) in other.fields.into_iter().filter(|(key, _)| is_kept(key)) {
            self.fields.entry(key).or_insert(field);
        }
    }

    /// Empty if the key is absent.
    pub fn table(&self, key: &str, section: &'static Section) -> Self {
        Self::new(self.document, self.get(key), section)
    }

    fn new(document: &'a Document, object: Option<&Field<'a>>, section: &'static Section) -> Self {
        let fields = object.and_then(|object| object.entries(&section.shape())).unwrap_or_default();
        for (key, field) in fields.iter().filter(|(key, _)| !section.knows(key)) {
            document.warning(Some(field.key_offset), || {
                (format!("unknown key `{}` is ignored", field.dotted_key), section.advice(key))
            });
        }
        Self { document, section, fields }
    }
}

impl<'a> Field<'a> {
    /// Messages put `name` before its keys.
    pub fn root(document: &'a Document, value: &'a Value<'a>, name: &str) -> Self {
        Self { document, dotted_key: name.into(), key_offset: value.start(), value }
    }

    pub fn place(&self) -> Place {
        self.document.place(self.key_offset)
    }

    /// Reports this value as wrong.
    pub fn refuse<T>(&self, help: &str) -> Option<T> {
        self.document.error(Some(self.value.start()), || {
            let text = self.document.text().get(self.value.start()..self.value.end()).unwrap_or_default();
            let shown = match self.value {
                Value::Object(_) => "an object".into(),
                Value::Array(_) => "a list".into(),
                _ => shortened(text),
            };
            (format!("`{}` is {shown}", self.dotted_key), help.into())
        });
        None
    }

    /// `predicate` follows the key's name.
    pub fn error(&self, predicate: &str, help: &str) {
        self.document
            .error(Some(self.key_offset), || (format!("`{}` {predicate}", self.dotted_key), help.into()));
    }

    pub fn warning(&self, predicate: &str, help: &str) {
        self.document
            .warning(Some(self.key_offset), || (format!("`{}` {predicate}", self.dotted_key), help.into()));
    }

    pub fn boolean(&self) -> Option<bool> {
        match self.value {
            Value::BooleanLit(literal) => Some(literal.value),
            _ => self.refuse("it takes true or false, without quotes"),
        }
    }

    pub fn text(&self) -> Option<&'a str> {
        self.as_text().or_else(|| self.refuse("it takes text in double quotes"))
    }

    /// For a key whose `parse` fails, with the remedy, on the empty text.
    pub fn parsed<T>(&self, parse: impl FnOnce(&'a str) -> Result<T, String>) -> Option<T> {
        parse(self.as_text().unwrap_or_default()).map_or_else(|help| self.refuse(&help), Some)
    }

    pub fn path(&self) -> Option<&'a Path> {
        let path = self.as_text().filter(|text| !text.contains('\0')).map(Path::new);
        path.or_else(|| self.refuse("it takes a path in double quotes"))
    }

    pub fn number(&self, accepts: impl FnOnce(f64) -> bool, help: &str) -> Option<f64> {
        let number = self.value.as_number_lit().and_then(|literal| literal.value.parse::<f64>().ok());
        match number.filter(|&number| number.is_finite() && accepts(number)) {
            None if self.as_text().is_some_and(|text| text.parse::<f64>().is_ok()) => {
                self.refuse(&format!("{help}, without quotes"))
            }
            None => self.refuse(help),
            accepted => accepted,
        }
    }

    pub fn whole(&self, range: RangeInclusive<usize>) -> Option<usize> {
        let (low, high) = range.into_inner();
        let fits = |number: f64| number.fract() == 0.0 && (low as f64..=high as f64).contains(&number);
        self.number(fits, &format!("it takes a whole number from {low} to {high}"))
            .map(|number| number as usize)
    }

    pub fn seconds(&self) -> Option<Duration> {
        let help = format!("it takes seconds, from {} to {}", SECONDS.start(), SECONDS.end());
        self.number(|seconds| SECONDS.contains(&seconds), &help).map(Duration::from_secs_f64)
    }

    pub fn seconds_or_off(&self) -> Option<Option<Duration>> {
        let help = format!("it takes 0 for off, or seconds from {} to {}", SECONDS.start(), SECONDS.end());
        let seconds = self.number(|seconds| seconds == 0.0 || SECONDS.contains(&seconds), &help)?;
        Some((seconds > 0.0).then(|| Duration::from_secs_f64(seconds)))
    }

    /// The elements of a list. Anything else is refused with `help`.
    pub fn list(&self, help: &str) -> Option<impl Iterator<Item = Field<'a>>> {
        let Value::Array(array) = self.value else { return self.refuse(help) };
        Some(array.elements.iter().enumerate().map(|(index, value)| Field {
            document: self.document,
            dotted_key: format!("{}[{index}]", self.dotted_key),
            key_offset: value.start(),
            value,
        }))
    }

    pub fn names(&self) -> Option<Vec<String>> {
        let names = self.list(r#"it takes a list of names, such as ["first", "second"]"#)?;
        Some(names.filter_map(|name| name.text().map(str::to_owned)).collect())
    }

    /// The entries of an object, without those that are `null`. Anything else is refused with `help`.
    pub fn entries(&self, help: &str) -> Option<BTreeMap<&'a str, Field<'a>>> {
        let Value::Object(object) = self.value else { return self.refuse(help) };
        let separator = if self.dotted_key.is_empty() { "" } else { "." };
        let mut entries = BTreeMap::new();
        for property in &object.properties {
            let key = property.name.as_str();
            let field = Field {
                document: self.document,
                dotted_key: format!("{}{separator}{}", self.dotted_key, shortened(key)),
                key_offset: property.start(),
                value: &property.value,
            };
            if let Some(earlier) = entries.insert(key, field) {
                earlier.warning("appears again further on, and the last one counts", "remove one of them");
            }
        }
        entries.retain(|_, field| field.value.as_null_keyword().is_none());
        Some(entries)
    }

    pub fn table(&self, section: &'static Section) -> Option<Table<'a>> {
        let table = Table::new(self.document, Some(self), section);
        self.value.as_object().map(|_| table)
    }

    pub fn acl(&self) -> Option<Acl> {
        let table = self.table(&keys::ACL)?;
        // A misspelt `"policy": "deny"` must not open the server to all but its trusted peers.
        if table.get("policy").is_none() && !table.fields.keys().all(|key| keys::ACL.knows(key)) {
            self.error("has an unknown key and no `policy`", r#"add "policy": "allow" or "policy": "deny""#);
        }
        let parse_policy = |policy| match policy {
            "allow" => Ok(Policy::Allow),
            "deny" => Ok(Policy::Deny),
            _ => Err(r#"it takes "allow" or "deny""#.to_owned()),
        };
        let parse_entry = |entry| {
            let help =
                r#"it takes an address or a network, such as "192.0.2.7", "10.0.0.0/8" or "2001:db8::/32""#;
            acl::parse_entry(entry).ok_or_else(|| help.to_owned())
        };
        let policy = table.read("policy", |policy| policy.parsed(parse_policy));
        let excluded = table.read("exclude", |exclude| {
            let entries = exclude.list(r#"it takes a list, such as ["10.0.0.0/8"]"#)?;
            Some(entries.filter_map(|entry| entry.parsed(parse_entry)).collect())
        });
        Some(Acl::new(policy.unwrap_or_default(), excluded.unwrap_or_default()))
    }

    fn as_text(&self) -> Option<&'a str> {
        self.value.as_string_lit().map(|literal| &*literal.value)
    }
}

pub fn shortened(text: &str) -> String {
    match text.char_indices().nth(QUOTED_CHARS_MAX) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
