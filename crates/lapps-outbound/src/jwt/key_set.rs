//! The keys that an issuer publishes (RFC 7517), kept up to date.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reqwest::Url;
use reqwest::header::CACHE_CONTROL;
use tokio::sync::watch;

use super::key::{self, Key};
use crate::fetch::{self, Request};
use crate::registry::Registry;
use crate::side;

const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const DOCUMENT_BYTES_MAX: usize = 1 << 20;

/// Between two fetches. Anybody can send a token with an unknown `kid`.
const PAUSE: Duration = Duration::from_secs(5);

/// So long at most, a key that was withdrawn is still accepted.
const LIFETIME_MAX: Duration = Duration::from_secs(600);

/// A warning names no more keys than this.
const NAMED_KEYS_MAX: usize = 8;

pub struct KeySet {
    url: Url,
    state: Mutex<State>,
}

/// A fetch that is under way.
#[derive(Clone)]
pub struct Fetch(watch::Receiver<()>);

struct State {
    keys: Option<Arc<[Key]>>,
    fresh_until: Instant,
    paused_until: Instant,
    is_failing: bool,
    /// About the keys, so that it is logged once.
    warning: Option<String>,
    fetch: Option<Fetch>,
}

struct Download {
    keys: Arc<[Key]>,
    lifetime: Duration,
    warning: Option<String>,
}

impl Fetch {
    pub async fn finished(mut self) {
        // Nothing is sent: the sender is dropped.
        let _ = self.0.changed().await;
    }
}

impl KeySet {
    pub fn open(url: &[u8]) -> Result<Arc<Self>, String> {
        static OPEN: Registry<Url, KeySet> = Registry::new();
        let (url, now) = (fetch::parse_url(url)?, Instant::now());
        let state = State {
            keys: None,
            fresh_until: now,
            paused_until: now,
            is_failing: false,
            warning: None,
            fetch: None,
        };
        OPEN.share(url.clone(), || Ok(Self { url, state: Mutex::new(state) }))
    }

    /// `None` if no fetch has succeeded yet.
    pub fn keys(&self) -> Option<Arc<[Key]>> {
        self.state.lock().keys.clone()
    }

    /// Starts a fetch if one is due, and gives it if a token for the `wanted` key should wait for it.
    pub fn refresh(self: &Arc<Self>, wanted: impl Fn(&Key) -> bool) -> Option<Fetch> {
        let (mut state, now) = (self.state.lock(), Instant::now());
        let is_known = state.keys.as_ref().is_some_and(|keys| keys.iter().any(wanted));
        if is_known && now < state.fresh_until {
            return None;
        }
        if state.fetch.is_none() && now >= state.paused_until {
            let (sender, receiver) = watch::channel(());
            state.fetch = Some(Fetch(receiver));
            side::handle().spawn(self.clone().update(sender));
        }
        // In an outage the old keys serve, and nobody who has one waits for the next failure.
        state.fetch.clone().filter(|_| !(is_known && state.is_failing))
    }

    async fn update(self: Arc<Self>, _until_done: watch::Sender<()>) {
        let fetched = self.download().await;
        let (mut state, now) = (self.state.lock(), Instant::now());
        // The first success was no token's doing, so a rotation may follow at once.
        if state.keys.is_some() || fetched.is_err() {
            state.paused_until = now + PAUSE;
        }
        match &fetched {
            Ok(Download { keys, lifetime, warning }) => {
                if let Some(warning) = warning.as_ref().filter(|_| *warning != state.warning) {
                    tracing::warn!("app.jwt: {warning}");
                }
                (state.keys, state.fresh_until) = (Some(keys.clone()), now + *lifetime);
                state.warning.clone_from(warning);
            }
            Err(reason) if !state.is_failing => {
                let effect = if state.keys.is_some() { "the old ones stay" } else { "logins get 503" };
                tracing::warn!("app.jwt cannot fetch the keys, so {effect}: {reason}");
            }
            Err(_) => {}
        }
        (state.is_failing, state.fetch) = (fetched.is_err(), None);
    }

    async fn download(&self) -> Result<Download, String> {
        let response = Request::get(self.url.clone(), FETCH_TIMEOUT, DOCUMENT_BYTES_MAX).send().await?;
        let fault =
            |what: &str| format!("{}{}: {what}", self.url.origin().ascii_serialization(), self.url.path());
        if response.status != 200 {
            return Err(fault(&format!("the status is {}", response.status)));
        }
        let text = response.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&response.body);
        let document: serde_json::Value = serde_json::from_slice(text).unwrap_or_default();
        let entries = document["keys"].as_array().ok_or_else(|| match document.get("jwks_uri") {
            Some(_) => fault("it describes the issuer; give `jwks` the URL that it has as `jwks_uri`"),
            None => fault("it is no JSON object with `keys`"),
        })?;
        let directives =
            response.headers.get(CACHE_CONTROL).and_then(|it| it.to_str().ok()).unwrap_or_default();
        let max_age = directives.split(',').find_map(|it| it.trim().strip_prefix("max-age=")?.parse().ok());
        let lifetime = max_age.map_or(LIFETIME_MAX, Duration::from_secs).min(LIFETIME_MAX);
        let (keys, warning) = read_keys(entries);
        Ok(Download { keys, lifetime, warning: warning.map(|it| fault(&it)) })
    }
}

/// A key that is not understood is skipped (RFC 7517, section 5), with a warning.
fn read_keys(entries: &[serde_json::Value]) -> (Arc<[Key]>, Option<String>) {
    let (mut keys, mut skipped) = (Vec::new(), Vec::new());
    for (place, entry) in (1..).zip(entries) {
        match Key::read(entry) {
            Ok(key) => keys.push(key),
            Err(reason) => skipped.push((place, entry, reason)),
        }
    }
    // Many issuers publish keys for encryption beside the others.
    skipped.retain(|(_, entry, _)| keys.is_empty() || key::is_for_signatures(entry));
    let reasons = skipped.iter().take(NAMED_KEYS_MAX).map(|(place, entry, reason)| match entry.get("kid") {
        Some(id) => format!("the key {:.100} {reason}", id.to_string()),
        None => format!("key number {place} {reason}"),
    });
    let reasons = reasons.collect::<Vec<_>>().join("; ");
    let warning = match (keys.is_empty(), skipped.is_empty()) {
        (false, true) => None,
        (false, false) => Some(format!("tokens of some keys get 401: {reasons}")),
        (true, false) => Some(format!("no key can be used, so every token gets 401: {reasons}")),
        (true, true) => Some("`keys` is empty, so every token gets 401".into()),
    };
    (keys.into(), warning)
}
