//! The fields that a script adds to a line of JSON.

use std::fmt::Write;

use serde_json::{Map, Value};

use super::escape::{TEXT_BYTES_MAX, misleads};

/// A script's fields of these names get a prefix, so that it cannot pose as another entry.
const OWN_NAMES: [&str; 3] = ["time", "level", "message"];

#[derive(Default)]
pub struct Fields {
    /// A JSON object.
    pub object: String,
    /// The entry's text without that object, already escaped.
    pub message: String,
}

impl Fields {
    /// The members from `message` on. `None` if there are no fields, or they are too long or too deep.
    pub fn members(&self) -> Option<String> {
        let object = Some(&self.object).filter(|it| (1..=TEXT_BYTES_MAX).contains(&it.len()))?;
        let mut fields: Map<String, Value> = serde_json::from_str(object).ok()?;
        let gives_message = self.message.is_empty() && fields.get("message").is_some_and(Value::is_string);
        let message = if gives_message { fields.remove("message")? } else { message_value(&self.message) };
        for name in OWN_NAMES {
            if let Some(value) = fields.remove(name) {
                let free = (1..).map(|count| "_".repeat(count) + name).find(|it| !fields.contains_key(it))?;
                fields.insert(free, value);
            }
        }
        let mut members = format!("\"message\":{message}");
        for (name, value) in fields {
            write!(members, ",{}:{value}", Value::from(name)).ok()?;
        }
        // JSON lets some of these stand, and they can only be inside a string.
        let escape = |it| if misleads(it) { format!("\\u{:04x}", u32::from(it)) } else { it.into() };
        Some(if members.contains(misleads) { members.chars().map(escape).collect() } else { members })
    }
}

/// Inside a string, a later line needs no indent to show whose it is.
pub fn message_value(text: &str) -> Value {
    text.trim_end().replace("\n  ", "\n").into()
}
