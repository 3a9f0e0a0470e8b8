//! The functions that make documents from bytes, and bytes from documents.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use lapps_doc::{Value, WEIGHT_MAX, cbor, json};

use super::documents::{push, snapshot};
use crate::call::{Call, Content, Outcome};

const INDENT_DEFAULT: usize = 2;

pub fn decode(call: &Call) -> Outcome {
    decode_with(call, |text| json::decode(text).map_err(|error| format!("bad JSON at {error}")))
}

pub fn decode_file(call: &Call) -> Outcome {
    decode_with(call, |path| {
        let path = Path::new(OsStr::from_bytes(path));
        let text = read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        json::decode(&text).map_err(|error| format!("bad JSON in {}, {error}", path.display()))
    })
}

pub fn from_cbor(call: &Call) -> Outcome {
    decode_with(call, |bytes| cbor::decode(bytes, WEIGHT_MAX).map_err(|error| format!("bad CBOR {error}")))
}

pub fn encode(call: &Call) -> Outcome {
    encode_with(call, 0)
}

pub fn encode_pretty(call: &Call) -> Outcome {
    let slot = call.argument(2);
    match (slot.content(), slot.number()) {
        (Content::Nil, _) => encode_with(call, INDENT_DEFAULT),
        (_, Some(indent)) => encode_with(call, indent as usize),
        _ => Err(format!("the indent must be a number, not {}", slot.describe())),
    }
}

pub fn to_cbor(call: &Call) -> Outcome {
    let bytes = cbor::to_vec(&snapshot(call.argument(1))?);
    call.push_string(&bytes);
    Ok(1)
}

fn decode_with(call: &Call, decode: impl FnOnce(&[u8]) -> Result<Value, String>) -> Outcome {
    let slot = call.argument(1);
    push(
        call,
        slot.with_string(decode).ok_or_else(|| format!("expected a string, not {}", slot.describe()))??,
    );
    Ok(1)
}

fn encode_with(call: &Call, indent: usize) -> Outcome {
    let mut text = Vec::with_capacity(256);
    json::encode(&snapshot(call.argument(1))?, indent, &mut text)
        .map_err(|error| format!("cannot make JSON: {error}"))?;
    call.push_string(&text);
    Ok(1)
}

/// The path may name a pipe or a device, which has no length and need not end.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    File::open(path)?.take(WEIGHT_MAX as u64 + 1).read_to_end(&mut text)?;
    if text.len() > WEIGHT_MAX { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(text) }
}
