//! The parts of a token in its compact form (RFC 7515, section 7.1).
//!
//! The library's own reader does not know the algorithm Ed25519, and takes an empty `aud` for somebody else's.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, DecodingKey, crypto};
use serde_json::Value;

use super::key::algorithm_named;

pub const TOKEN_BYTES_MAX: usize = 64 << 10;

pub struct Token<'a> {
    /// `None` if it is not known here.
    pub algorithm: Option<Algorithm>,
    pub key_id: Option<String>,
    signed: &'a str,
    payload: &'a str,
    signature: &'a str,
}

impl<'a> Token<'a> {
    pub fn parse(token: &'a [u8]) -> Option<Self> {
        let token = str::from_utf8(token).ok().filter(|it| it.len() <= TOKEN_BYTES_MAX)?;
        let (signed, signature) = token.rsplit_once('.')?;
        let (header, payload) = signed.split_once('.')?;
        // No extension is understood (RFC 7515, section 4.1.11).
        let header = decode(header).filter(|it| it["crit"].is_null() && it["b64"] != false)?;
        let (algorithm, key_id) = (algorithm_named(header["alg"].as_str()?), header["kid"].as_str());
        Some(Self { algorithm, key_id: key_id.map(String::from), signed, payload, signature })
    }

    pub fn is_signed_by(&self, key: &DecodingKey, algorithm: Algorithm) -> bool {
        crypto::verify(self.signature, self.signed.as_bytes(), key, algorithm).unwrap_or(false)
    }

    pub fn claims(&self) -> Option<Value> {
        decode(self.payload)
    }
}

fn decode(part: &str) -> Option<Value> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok().filter(Value::is_object)
}
