//! A shared secret, or one published key (RFC 7517). Issuers stray from the standard in how they write one, which
//! changes nothing about it.

use std::sync::Once;

use aws_lc_rs::signature::{self, ParsedPublicKey};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey};
use serde_json::Value;

/// RFC 7518, section 3.2.
const SECRET_BYTES_MIN: usize = 32;

pub struct Key {
    pub id: Option<String>,
    /// The key decides these, never the token.
    pub algorithms: Vec<Algorithm>,
    pub key: DecodingKey,
}

impl Key {
    /// The error says why it cannot be used.
    pub fn read(entry: &Value) -> Result<Self, String> {
        if !is_for_signatures(entry) {
            return Err("is not for signatures, by its `use` or `key_ops`".into());
        }
        let (mut algorithms, key) = match (text(entry, "kty"), text(entry, "crv")) {
            (Some("RSA"), _) => (AlgorithmFamily::Rsa.algorithms().to_vec(), rsa(entry)?),
            (Some("EC"), Some("P-256")) => {
                (vec![Algorithm::ES256], point(entry, 32, &signature::ECDSA_P256_SHA256_FIXED)?)
            }
            (Some("EC"), Some("P-384")) => {
                (vec![Algorithm::ES384], point(entry, 48, &signature::ECDSA_P384_SHA384_FIXED)?)
            }
            (Some("OKP"), Some("Ed25519")) => match bytes(entry, "x")? {
                x if x.len() == 32 => (vec![Algorithm::EdDSA], DecodingKey::from_ed_der(&x)),
                _ => return Err("has an `x` that is not 32 bytes long".into()),
            },
            (Some("oct"), _) => return Err("is a shared secret, which is none once it is published".into()),
            (Some("EC" | "OKP"), _) => return Err(unsupported(entry, "crv")),
            _ => return Err(unsupported(entry, "kty")),
        };
        if let Some(name) = text(entry, "alg") {
            algorithms.retain(|algorithm| algorithm_named(name) == Some(*algorithm));
        }
        if algorithms.is_empty() {
            return Err(unsupported(entry, "alg") + " for its type");
        }
        Ok(Self { id: text(entry, "kid").map(String::from), algorithms, key })
    }
}

pub fn secret_key(secret: &[u8]) -> Result<Key, String> {
    // Whoever knows a public key could sign with it as a secret.
    if secret.trim_ascii_start().starts_with(b"-----BEGIN") {
        return Err("`secret` is a key in PEM form; for public keys, use `jwks`, and to sign, `key`".into());
    }
    let key = DecodingKey::from_secret(secret).or(Err("`secret` is empty"))?;
    if secret.len() < SECRET_BYTES_MIN {
        static WARNING: Once = Once::new();
        WARNING.call_once(|| {
            tracing::warn!(
                "the secret of app.jwt is under {SECRET_BYTES_MIN} bytes, so it may be guessed from a token"
            );
        });
    }
    Ok(Key { id: None, algorithms: AlgorithmFamily::Hmac.algorithms().to_vec(), key })
}

pub fn is_for_signatures(entry: &Value) -> bool {
    let operations = entry["key_ops"].as_array().filter(|it| !it.is_empty());
    text(entry, "use").is_none_or(|it| it == "sig")
        && operations.is_none_or(|it| it.iter().any(|it| it == "verify" || it == "sign"))
}

/// RFC 9864 gives EdDSA the name of its curve.
pub fn algorithm_named(name: &str) -> Option<Algorithm> {
    if name == "Ed25519" { Some(Algorithm::EdDSA) } else { name.parse().ok() }
}

fn rsa(entry: &Value) -> Result<DecodingKey, String> {
    let (modulus, exponent) = (number(entry, "n")?, number(entry, "e")?);
    match modulus.len() * 8 - modulus.first().map_or(0, |it| it.leading_zeros() as usize) {
        2048..=8192 => Ok(DecodingKey::from_rsa_raw_components(&modulus, &exponent)),
        bits => Err(format!("has {bits} bits, and RSA needs 2048 to 8192")),
    }
}

fn point(
    entry: &Value,
    width: usize,
    curve: &'static signature::EcdsaVerificationAlgorithm,
) -> Result<DecodingKey, String> {
    // SEC 1, section 2.3.3.
    let mut point = vec![4];
    for name in ["x", "y"] {
        let coordinate = number(entry, name)?;
        point.resize(point.len() + width.saturating_sub(coordinate.len()), 0);
        point.extend(coordinate);
    }
    ParsedPublicKey::new(curve, &point).or(Err("has an `x` and a `y` that are not on its curve"))?;
    Ok(DecodingKey::from_ec_der(&point))
}

/// Without zeros in front, which some issuers add for a sign.
fn number(entry: &Value, name: &str) -> Result<Vec<u8>, String> {
    Ok(bytes(entry, name)?.into_iter().skip_while(|byte| *byte == 0).collect())
}

/// In either alphabet of base64, padded or not.
fn bytes(entry: &Value, name: &str) -> Result<Vec<u8>, String> {
    let encoded = text(entry, name).ok_or_else(|| format!("has no `{name}`"))?;
    let encoded = encoded.replace(['=', '\r', '\n'], "").replace('+', "-").replace('/', "_");
    BASE64_URL_SAFE_NO_PAD.decode(encoded).map_err(|_| format!("has an `{name}` that is not base64"))
}

/// Some issuers write a member that they do not have as null, or empty.
fn text<'a>(entry: &'a Value, name: &str) -> Option<&'a str> {
    entry[name].as_str().filter(|it| !it.is_empty())
}

fn unsupported(entry: &Value, name: &str) -> String {
    format!("has the `{name}` {:.40}, which is not supported", entry[name].to_string())
}
