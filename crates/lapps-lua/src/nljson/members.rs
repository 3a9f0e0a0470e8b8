//! The operators and functions that read and change members.

use lapps_doc::{EditError, Key, Text, Value};

use super::collector;
use super::convert::{self, position, push_member};
use super::documents::{snapshot, view};
use super::view::View;
use crate::call::{Call, Content, Outcome, Slot};

/// `v[key]`
pub fn index(call: &Call) -> Outcome {
    let (view, slot) = (view(call.argument(1))?, call.argument(2));
    let member = key(slot).and_then(|key| view.member(&key));
    if member.is_none() {
        check_key_type(&view, slot)?;
    }
    push_member(call, member);
    Ok(1)
}

/// `v[key] = x`
pub fn assign(call: &Call) -> Outcome {
    let (view, slot) = (view(call.argument(1))?, call.argument(2));
    let patch = convert::to_patch(call.argument(3))?;
    match key(slot).map_or(Err(EditError::NoContainer), |key| view.assign(&key, patch)) {
        Ok(growth) => collector::charge(call, growth),
        Err(EditError::Limit(limit)) => return Err(convert::refusal(limit)),
        Err(EditError::NoContainer) => {
            check_key_type(&view, slot)?;
            return Err("an array's index is a whole number from 1".into());
        }
    }
    Ok(0)
}

/// `#v`
pub fn length(call: &Call) -> Outcome {
    let count = view(call.argument(1))?.member_count()?.ok_or("only an array or an object has a length")?;
    call.push_number(count as f64);
    Ok(1)
}

pub fn find(call: &Call) -> Outcome {
    let view = view_or_scalar(call.argument(1))?.ok();
    let member = view.and_then(|view| view.member(&name(call.argument(2))?));
    push_member(call, member);
    Ok(1)
}

pub fn erase(call: &Call) -> Outcome {
    let (view, slot) = (view(call.argument(1))?, call.argument(2));
    let is_removed = match (slot.content(), view.type_name()?) {
        (Content::Number(number), "array") => {
            if !position(number, 0).is_some_and(|index| view.remove(&Key::Index(index))) {
                return Err(format!("the array has no position {number}; `erase` counts from 0"));
            }
            true
        }
        _ => name(slot).is_some_and(|name| view.remove(&name)),
    };
    call.push_boolean(is_removed);
    Ok(1)
}

pub fn empty(call: &Call) -> Outcome {
    let count = view_or_scalar(call.argument(1))?.map_or(Ok(None), |view| view.member_count())?;
    call.push_boolean(count == Some(0));
    Ok(1)
}

pub fn typename(call: &Call) -> Outcome {
    let name = view_or_scalar(call.argument(1))?.map_or_else(Ok, |view| view.type_name())?;
    call.push_string(name.as_bytes());
    Ok(1)
}

/// Gives the count of the members, and an object's keys; or nil and why there are none.
pub fn keys(call: &Call) -> Outcome {
    match snapshot(call.argument(1)) {
        Ok(value) => {
            call.push_number(value.member_count().unwrap_or(0) as f64);
            match &value {
                Value::Object(object) => call.push_strings(object.iter().map(|(name, _)| &**name)),
                _ => call.push_nil(),
            }
        }
        Err(reason) => {
            call.push_nil();
            call.push_string(reason.as_bytes());
        }
    }
    Ok(2)
}

/// Gives whether the member is there, and its value.
pub fn member(call: &Call) -> Outcome {
    let view = view(call.argument(1))?;
    let member = key(call.argument(2)).and_then(|key| view.member(&key));
    call.push_boolean(member.is_some());
    push_member(call, member);
    Ok(2)
}

#[inline]
fn key(slot: Slot) -> Option<Key> {
    match slot.content() {
        Content::String(name) => Some(Key::Name(Text::new(name))),
        Content::Number(number) => position(number, 1).map(Key::Index),
        _ => None,
    }
}

/// A number stands for its text.
fn name(slot: Slot) -> Option<Key> {
    slot.with_string(Text::new).map(Key::Name)
}

fn check_key_type(view: &View, key: Slot) -> Result<(), String> {
    match (view.type_name()?, key.content()) {
        ("object", Content::String(_)) | ("array", Content::Number(_)) => Ok(()),
        (kind, _) => Err(format!("cannot index an nljson {kind} with {}", key.describe())),
    }
}

/// Reading a member yields a view or a plain value, and scripts pass on either. Gives the type of a plain one.
fn view_or_scalar(slot: Slot) -> Result<Result<View, &'static str>, String> {
    Ok(Err(match slot.content() {
        Content::Nil => "null",
        Content::Boolean(_) => "boolean",
        Content::Number(_) => "number",
        Content::String(_) => "string",
        _ => return view(slot).map(Ok),
    }))
}
