//! The calls behind `app.crypto`, `app.base64` and `app.hex` that never wait. The prelude has checked their arguments.

use aws_lc_rs::{constant_time, digest, hmac, rand};
use base64::Engine;
use base64::engine::GeneralPurpose;
use base64::engine::general_purpose::{STANDARD_PAD_INDIFFERENT, URL_SAFE_NO_PAD_INDIFFERENT};
use mlua::{Lua, Table};

use super::tables::conclude;
use crate::call::{self, Call, Slot};

type Made = Result<Vec<u8>, &'static str>;

/// Lua's longest string is just under 2 GiB.
const ENCODED_INPUT_BYTES_MAX: usize = 512 << 20;

const NO_STRING: &str = "it takes strings";

pub fn export(lua: &Lua, calls: &Table) -> mlua::Result<()> {
    let add = |name: &str, make: fn(&Call) -> Made| {
        let function = move |call: &Call| {
            conclude(call, make(call).map(|bytes| call.push_string(&bytes)).map_err(String::from))
        };
        calls.set(name, call::function(lua, function)?)
    };
    add("random", |call| {
        let mut bytes = vec![0; call.argument(1).number().unwrap_or(0.0) as usize];
        fill(&mut bytes).map(|()| bytes)
    })?;
    add("uuid", |_| {
        let mut bytes = [0; 16];
        fill(&mut bytes).map(|()| uuid::Builder::from_random_bytes(bytes).into_uuid().to_string().into())
    })?;
    add("hash", |call| {
        let algorithm = algorithm(call.argument(1))?.digest_algorithm();
        with(call.argument(2), |bytes| Ok(digest::digest(algorithm, bytes).as_ref().into()))
    })?;
    add("hmac", |call| {
        let algorithm = algorithm(call.argument(1))?;
        let key = with(call.argument(2), |key| Ok(hmac::Key::new(algorithm, key)))?;
        with(call.argument(3), |bytes| Ok(hmac::sign(&key, bytes).as_ref().into()))
    })?;
    add("encode_hex", |call| with(call.argument(1), |bytes| Ok(hex::encode(encodable(bytes)?).into())))?;
    add("decode_hex", |call| {
        with(call.argument(1), |text| hex::decode(text).or(Err("it is not pairs of hexadecimal digits")))
    })?;
    add("encode_base64", |call| {
        with(call.argument(1), |bytes| Ok(base64(call).encode(encodable(bytes)?).into()))
    })?;
    add("decode_base64", |call| {
        // Mail and PEM break it into lines.
        let text = with(call.argument(1), |text| {
            Ok(Vec::from_iter(text.iter().copied().filter(|it| !b"\r\n".contains(it))))
        })?;
        base64(call).decode(text).or(Err(if call.argument(2).is_true() {
            "it is not base64url"
        } else {
            "it is not base64"
        }))
    })?;
    let equal = |call: &Call| {
        let compare =
            |a: &[u8]| with(call.argument(2), |b| Ok(constant_time::verify_slices_are_equal(a, b).is_ok()));
        call.push_boolean(with(call.argument(1), compare) == Ok(true));
        Ok(1)
    };
    calls.set("equal", call::function(lua, equal)?)
}

fn with<T>(slot: Slot, read: impl FnOnce(&[u8]) -> Result<T, &'static str>) -> Result<T, &'static str> {
    slot.with_string(read).ok_or(NO_STRING)?
}

fn fill(bytes: &mut [u8]) -> Result<(), &'static str> {
    rand::fill(bytes).or(Err("the system has no random bytes"))
}

fn algorithm(name: Slot) -> Result<hmac::Algorithm, &'static str> {
    with(name, |name| match name {
        b"sha1" => Ok(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY),
        b"sha256" => Ok(hmac::HMAC_SHA256),
        b"sha384" => Ok(hmac::HMAC_SHA384),
        b"sha512" => Ok(hmac::HMAC_SHA512),
        _ => Err(r#"the name must be "sha256", "sha384", "sha512" or "sha1""#),
    })
}

fn encodable(bytes: &[u8]) -> Result<&[u8], &'static str> {
    if bytes.len() <= ENCODED_INPUT_BYTES_MAX { Ok(bytes) } else { Err("the string is over 512 MiB") }
}

/// The second argument says whether it is for a URL.
fn base64(call: &Call) -> &'static GeneralPurpose {
    if call.argument(2).is_true() { &URL_SAFE_NO_PAD_INDIFFERENT } else { &STANDARD_PAD_INDIFFERENT }
}
