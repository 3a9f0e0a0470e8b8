//! The parts of a request, which are decoded from its head when a handler first asks for them.

use std::collections::BTreeMap;

use lapps_doc::{Limit, Text, Value};
use lapps_proto::http::{Request, Terms, decoded};
use mlua::{Lua, Table};

use super::tables::{Tables, conclude};
use crate::call::{self, Call, Content, Outcome};

/// Of a query or a form.
const FORM_FIELDS_MAX: usize = 100_000;

pub fn export(lua: &Lua, calls: &Table, tables: Tables) -> mlua::Result<()> {
    calls.set("request_part", call::function(lua, move |call| part(call, tables))?)?;
    let decode_form = move |call: &Call| {
        let form = call.argument(1).with_string(form).ok_or("expected a string")?;
        conclude(call, form.map(|form| tables.push(call, &form)))
    };
    // Takes a query or a form, and a name.
    let field_values = move |call: &Call| {
        let (Content::String(encoded), Content::String(name)) =
            (call.argument(1).content(), call.argument(2).content())
        else {
            return Err("expected two strings".into());
        };
        let values = decoded::form(encoded).filter(|field| field.0.as_bytes() == name);
        let values = Vec::from_iter(values.map(|field| field.1).take(FORM_FIELDS_MAX + 1));
        let list = (values.len() <= FORM_FIELDS_MAX)
            .then(|| call.push_strings(values.iter().map(|it| it.as_bytes())));
        conclude(call, list.ok_or_else(|| format!("the form has over {FORM_FIELDS_MAX} fields")))
    };
    calls.set("field_values", call::function(lua, field_values)?)?;
    calls.set("decode_form", call::function(lua, decode_form)?)
}

/// Takes a head and the name of a part.
fn part(call: &Call, tables: Tables) -> Outcome {
    let (Content::String(head), Content::String(name)) =
        (call.argument(1).content(), call.argument(2).content())
    else {
        return Ok(0);
    };
    let Ok(request) = Request::parse(head) else { return Ok(0) };
    match name {
        b"method" => call.push_string(request.method.as_bytes()),
        b"path" => call.push_string(&decoded::path(request.path())),
        b"query" => tables.push(call, &form(request.query().as_bytes())?),
        b"query_string" => call.push_string(request.query().as_bytes()),
        b"headers" => push_strings(call, &headers(&request, call.argument(3).is_true()), |it| it),
        b"cookies" => push_strings(call, &decoded::cookies(&request.headers), |it| it.as_bytes()),
        _ => return Ok(0),
    }
    Ok(1)
}

/// Those that describe a compressed body would mislead a handler, which gets it inflated.
fn headers(request: &Request, is_as_sent: bool) -> BTreeMap<String, Vec<u8>> {
    let mut headers = decoded::headers(&request.headers);
    if !is_as_sent
        && headers.contains_key("content-encoding")
        && Terms::of(request).is_ok_and(|it| it.coding.is_inflated())
    {
        headers.retain(|name, _| name != "content-encoding" && name != "content-length");
    }
    headers
}

fn push_strings<T>(call: &Call, strings: &BTreeMap<impl AsRef<str>, T>, bytes: fn(&T) -> &[u8]) {
    let members = strings.iter().map(|(name, value)| (name.as_ref().as_bytes(), bytes(value)));
    call.push_record(strings.len(), members, |value| call.push_string(value));
}

/// A name that ends in `[]` gives an array, and any other its last value. So the client cannot choose a field's type.
fn form(encoded: &[u8]) -> Result<Value, String> {
    let (mut members, mut lists) = (Vec::new(), BTreeMap::<Text, Vec<Value>>::new());
    for (count, (name, value)) in decoded::form(encoded).enumerate() {
        if count == FORM_FIELDS_MAX {
            return Err(format!("the form has over {FORM_FIELDS_MAX} fields"));
        }
        match name.ends_with("[]") {
            true => lists.entry((*name).into()).or_default().push((*value).into()),
            false => members.push(((*name).into(), (*value).into())),
        }
    }
    let too_large = |limit: Limit| format!("the form is {limit}");
    for (name, values) in lists {
        members.push((name, Value::array(values).map_err(too_large)?));
    }
    Value::object(members).map_err(too_large)
}
