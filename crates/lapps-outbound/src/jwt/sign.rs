//! Makes tokens (RFC 7515). The library reads neither PKCS #8 for RSA nor SEC 1, so private keys go to aws-lc itself.

use std::sync::LazyLock;
use std::time::Duration;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self, EcdsaKeyPair, Ed25519KeyPair, RsaEncoding, RsaKeyPair};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, AlgorithmFamily, EncodingKey, crypto};
use lapps_doc::{Text, Value, json};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

use super::key::{algorithm_named, secret_key};
use super::token::TOKEN_BYTES_MAX;
use crate::crew::Crew;

const TIMEOUT: Duration = Duration::from_secs(30);

/// RSA takes milliseconds.
static CREW: LazyLock<Crew<()>> = LazyLock::new(|| Crew::new("signer", 2, 10_000));

pub struct Unsigned {
    payload: String,
    algorithm: Option<Algorithm>,
    key_id: Option<String>,
}

impl Unsigned {
    /// The options are those of `app.crypto.sign_jwt`.
    pub fn new(claims: &Value, options: &Value) -> Result<Self, String> {
        let text = |name: &str| match options.get(name) {
            Some(Value::String(text)) => Some(String::from_utf8_lossy(text).into_owned()),
            _ => None,
        };
        let algorithm =
            text("algorithm").map(|name| algorithm_named(&name).ok_or("`algorithm` is not known"));
        let mut payload = Vec::new();
        json::encode(claims, 0, &mut payload)
            .map_err(|error| format!("the claims cannot be JSON: {error}"))?;
        let payload = BASE64_URL_SAFE_NO_PAD.encode(payload);
        Ok(Self { payload, algorithm: algorithm.transpose()?, key_id: text("key_id") })
    }

    pub fn sign_with_secret(self, secret: &[u8]) -> Result<Value, String> {
        secret_key(secret)?;
        let algorithm = self.algorithm.unwrap_or(Algorithm::HS256);
        if algorithm.family() != AlgorithmFamily::Hmac {
            return Err(format!("{algorithm:?} needs `key`, not `secret`"));
        }
        let message = self.message(algorithm);
        let key = EncodingKey::from_secret(secret).map_err(|error| error.to_string())?;
        join(&message, &crypto::sign(message.as_bytes(), &key, algorithm).map_err(|error| error.to_string())?)
    }

    pub async fn sign_with_key(self, pem: Text) -> Result<Value, String> {
        CREW.run(TIMEOUT, move || self.sign_here(&pem)).await?
    }

    fn sign_here(&self, pem: &[u8]) -> Result<Value, String> {
        // A key that is copied from JSON or a variable has its line ends as escapes.
        let pem = String::from_utf8_lossy(pem).replace("\\n", "\n");
        let key = PrivateKeyDer::from_pem_slice(pem.trim_start_matches('\u{feff}').as_bytes());
        let key = key.or(Err("`key` is no unencrypted private key in PEM form"))?;
        let usual = [Algorithm::RS256, Algorithm::ES256, Algorithm::ES384, Algorithm::EdDSA];
        for &algorithm in self.algorithm.as_ref().map_or(&usual[..], std::slice::from_ref) {
            let message = self.message(algorithm);
            if let Some(signature) = sign(key.secret_der(), algorithm, message.as_bytes()) {
                return join(&message, &BASE64_URL_SAFE_NO_PAD.encode(signature));
            }
        }
        Err(match self.algorithm {
            Some(algorithm) => format!("`key` is no key for {algorithm:?}"),
            None => "`key` must be RSA of 2048 to 8192 bits, P-256, P-384 or Ed25519".into(),
        })
    }

    fn message(&self, algorithm: Algorithm) -> String {
        let mut header = serde_json::json!({"alg": algorithm, "typ": "JWT"});
        if let Some(id) = &self.key_id {
            header["kid"] = id.as_str().into();
        }
        format!("{}.{}", BASE64_URL_SAFE_NO_PAD.encode(header.to_string()), self.payload)
    }
}

/// `None` if the key is not one for the algorithm.
fn sign(key: &[u8], algorithm: Algorithm, message: &[u8]) -> Option<Vec<u8>> {
    let rsa = |padding: &'static dyn RsaEncoding| {
        let pair = RsaKeyPair::from_pkcs8(key).or_else(|_| RsaKeyPair::from_der(key)).ok()?;
        let mut signature = vec![0; pair.public_modulus_len()];
        pair.sign(padding, &SystemRandom::new(), message, &mut signature).ok().map(|()| signature)
    };
    let ecdsa = |curve| {
        let pair = EcdsaKeyPair::from_private_key_der(curve, key).ok()?;
        Some(pair.sign(&SystemRandom::new(), message).ok()?.as_ref().to_vec())
    };
    match algorithm {
        Algorithm::RS256 => rsa(&signature::RSA_PKCS1_SHA256),
        Algorithm::RS384 => rsa(&signature::RSA_PKCS1_SHA384),
        Algorithm::RS512 => rsa(&signature::RSA_PKCS1_SHA512),
        Algorithm::PS256 => rsa(&signature::RSA_PSS_SHA256),
        Algorithm::PS384 => rsa(&signature::RSA_PSS_SHA384),
        Algorithm::PS512 => rsa(&signature::RSA_PSS_SHA512),
        Algorithm::ES256 => ecdsa(&signature::ECDSA_P256_SHA256_FIXED_SIGNING),
        Algorithm::ES384 => ecdsa(&signature::ECDSA_P384_SHA384_FIXED_SIGNING),
        Algorithm::EdDSA => Some(Ed25519KeyPair::from_pkcs8(key).ok()?.sign(message).as_ref().to_vec()),
        _ => None,
    }
}

fn join(message: &str, signature: &str) -> Result<Value, String> {
    let token = format!("{message}.{signature}");
    if token.len() > TOKEN_BYTES_MAX {
        return Err(format!("the token would be over {TOKEN_BYTES_MAX} bytes, which app.jwt refuses"));
    }
    Ok(token.as_str().into())
}
