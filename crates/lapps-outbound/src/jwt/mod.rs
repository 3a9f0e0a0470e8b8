//! Signs and verifies JSON Web Tokens (RFC 7519). Verifying runs on the caller's thread; only fetching keys takes the side thread.

mod key;
mod key_set;
mod sign;
mod token;

use std::sync::Arc;

use jsonwebtoken::{Algorithm, AlgorithmFamily};
use lapps_doc::{Value, json};

use self::key::{Key, algorithm_named, secret_key};
pub use self::key_set::Fetch;
use self::key_set::KeySet;
pub use self::sign::Unsigned;
use self::token::Token;
use crate::values;

/// The issuer's clock may be this far ahead, for `nbf`.
const LEEWAY_SECONDS: u64 = 5;

pub struct Verifier {
    source: Source,
    /// Any that the key allows, if there is no list.
    algorithms: Option<Vec<Algorithm>>,
    audiences: Option<Vec<String>>,
    issuers: Option<Vec<String>>,
}

enum Source {
    Secret(Arc<[Key]>),
    Published(Arc<KeySet>),
}

pub enum Verdict {
    Claims(Value),
    /// Why, in words that hold nothing of the token.
    Refused(&'static str),
    /// Ask again after it.
    Pending(Fetch),
    /// The issuer has not been reached yet.
    NoKeys,
}

impl Verifier {
    /// The options are those of `app.jwt`.
    pub fn new(options: &Value) -> Result<Self, String> {
        let source = match (options.get("secret"), options.get("jwks")) {
            (Some(Value::String(secret)), None) => Source::Secret(Arc::new([secret_key(secret)?])),
            (None, Some(Value::String(url))) => Source::Published(KeySet::open(url)?),
            _ => return Err("give either `secret` or `jwks`".into()),
        };
        let is_secret = matches!(source, Source::Secret(_));
        let algorithms = strings(options, "algorithms").map(|names| {
            let fits = |algorithm: &Algorithm| (algorithm.family() == AlgorithmFamily::Hmac) == is_secret;
            let unfit = |name| {
                format!("{name:?} is no algorithm for `{}`", if is_secret { "secret" } else { "jwks" })
            };
            names.iter().map(|name| algorithm_named(name).filter(fits).ok_or_else(|| unfit(name))).collect()
        });
        let (audiences, issuers) = (strings(options, "audience"), strings(options, "issuer"));
        Ok(Self { source, algorithms: algorithms.transpose()?, audiences, issuers })
    }

    /// The caller compares `exp` with its own clock.
    pub fn verify(&self, token: &[u8], may_wait: bool) -> Verdict {
        let Some(token) = Token::parse(token) else { return Verdict::Refused("it is no signed JWT") };
        let is_allowed = |algorithm: &Algorithm| {
            self.algorithms.as_ref().is_none_or(|allowed| allowed.contains(algorithm))
                && (algorithm.family() == AlgorithmFamily::Hmac) == matches!(self.source, Source::Secret(_))
        };
        let Some(algorithm) = token.algorithm.filter(is_allowed) else {
            // No token would fetch the keys of an issuer whose algorithm is unknown, and so draw the warning about them.
            if let (None, Source::Published(set)) = (token.algorithm, &self.source) {
                set.refresh(|_| true);
            }
            return Verdict::Refused("its algorithm is not allowed");
        };
        let fits = |key: &Key| {
            key.algorithms.contains(&algorithm)
                && (key.id.is_none() || token.key_id.is_none() || key.id == token.key_id)
        };
        let keys = match &self.source {
            Source::Secret(keys) => Some(keys.clone()),
            Source::Published(set) => match may_wait.then(|| set.refresh(fits)).flatten() {
                Some(fetch) => return Verdict::Pending(fetch),
                None => set.keys(),
            },
        };
        let Some(keys) = keys else { return Verdict::NoKeys };
        if !keys.iter().any(fits) {
            return Verdict::Refused("no key has its `kid` and algorithm");
        }
        if !keys.iter().any(|key| fits(key) && token.is_signed_by(&key.key, algorithm)) {
            return Verdict::Refused("its signature is wrong");
        }
        self.check_claims(&token).map_or_else(Verdict::Refused, Verdict::Claims)
    }

    fn check_claims(&self, token: &Token) -> Result<Value, &'static str> {
        let claims = token.claims().ok_or(MALFORMED)?;
        let time = |claim: &serde_json::Value| {
            claim.as_f64().filter(|it| (0.0..=u64::MAX as f64).contains(it)).ok_or(MALFORMED)
        };
        claims.get("exp").map(time).transpose()?;
        let latest_start = (jsonwebtoken::get_current_timestamp() + LEEWAY_SECONDS) as f64;
        if claims.get("nbf").map(time).transpose()? > Some(latest_start) {
            return Err("it is not valid yet");
        }
        if self.issuers.as_ref().is_some_and(|issuers| !names_any(&claims["iss"], issuers)) {
            return Err("its `iss` is not the option `issuer`");
        }
        // RFC 7519, section 4.1.3. An empty one names nobody else.
        let audience = &claims["aud"];
        let has_none = audience.is_null() || audience == "" || audience.as_array().is_some_and(Vec::is_empty);
        if !self.audiences.as_ref().map_or(has_none, |audiences| names_any(audience, audiences)) {
            return Err("its `aud` is not the option `audience`");
        }
        json::decode(claims.to_string().as_bytes()).or(Err(MALFORMED))
    }
}

const MALFORMED: &str = "it is malformed";

/// The claim is a string or a list of them.
fn names_any(claim: &serde_json::Value, names: &[String]) -> bool {
    let items = claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice);
    items.iter().any(|item| names.iter().any(|name| item == name))
}

fn strings(options: &Value, name: &str) -> Option<Vec<String>> {
    let texts = values::items(options.get(name)?).iter().filter_map(values::scalar_text);
    Some(texts.map(|text| String::from_utf8_lossy(&text).into_owned()).collect())
}
