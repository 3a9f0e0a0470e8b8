//! What one URL of `app.redis` stands for: a server, the primary that sentinels name, or the primaries of a cluster.
//!
//! A URL with one address is taken for a lone server until that redirects a command, so a proxy is asked nothing more.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use lapps_doc::Value;
use lapps_redis::{Endpoint, Finder, Layout, Slot, Target};
use parking_lot::Mutex;
use tokio::time::timeout;
use tracing::warn;

use super::server::Server;
use crate::registry::Registry;
use crate::{pool, side, values};

const REPLY_BYTES_MAX: usize = 64 << 20;

/// Sentinels or a cluster are asked again after this time, as calls come.
const LAYOUT_LIFETIME: Duration = Duration::from_millis(500);

/// A call waits for that answer if the last is older than this, but no longer than this again.
const LAYOUT_AGE_MAX: Duration = Duration::from_secs(1);

pub struct Redis {
    target: Arc<Target>,
    pool_size: usize,
    pub(super) timeout: Duration,
    pub(super) reply_bytes_max: usize,
    known: Mutex<Known>,
    finder: tokio::sync::Mutex<Finder>,
    /// A server has failed, so the one that named it may be out of date.
    is_troubled: AtomicBool,
}

#[derive(Default)]
struct Known {
    layout: Option<Layout>,
    servers: Vec<Arc<Server>>,
    /// When a search for the layout last began, unless it cannot change.
    searched_at: Option<Instant>,
    /// When one has last begun in the background, ended or been given up, likewise.
    checked_at: Option<Instant>,
    is_verified: bool,
}

impl Redis {
    /// The options are those of `app.redis`. It connects at the first call.
    pub fn open(url: &[u8], options: &Value) -> Result<Arc<Self>, String> {
        static OPEN: Registry<(Vec<u8>, Value), Redis> = Registry::new();
        OPEN.share((url.to_vec(), options.clone()), || Self::new(url, options))
    }

    fn new(url: &[u8], options: &Value) -> Result<Self, String> {
        let target: Target = String::from_utf8_lossy(url).parse()?;
        target.warning().into_iter().for_each(|warning| warn!("app.redis: {warning}"));
        let layout =
            if let Some([seed]) = target.seeds() { Some(Layout::single(seed.clone())) } else { None };
        Ok(Self {
            pool_size: pool::size(options),
            timeout: values::timeout(options),
            reply_bytes_max: values::count(options, "max_result", REPLY_BYTES_MAX),
            known: Mutex::new(Known { layout, ..Known::default() }),
            finder: Finder::new(&target).into(),
            is_troubled: false.into(),
            target: Arc::new(target),
        })
    }

    /// The server for a command with this slot, or with none.
    pub(super) async fn server(self: &Arc<Self>, slot: Option<Slot>) -> Result<Arc<Server>, String> {
        // A primary that has been replaced may take writes for some seconds more, and lose them.
        if self.known.lock().checked_at.is_some_and(|time| time.elapsed() > LAYOUT_AGE_MAX) {
            let _ = Box::pin(timeout(LAYOUT_AGE_MAX, self.search())).await;
            self.known.lock().checked_at = Some(Instant::now());
        }
        if let Some(server) = self.known_server(slot) {
            return Ok(server);
        }
        self.search().await?;
        self.known_server(slot).ok_or_else(|| "no shard of the cluster has this key".into())
    }

    /// Each shard's primary, in an order that stays while the shards do.
    pub(super) async fn shards(self: &Arc<Self>) -> Result<Vec<Arc<Server>>, String> {
        if !self.known.lock().is_verified {
            // A server that cannot be asked is no cluster.
            let (outcome, has_layout) = (self.search().await, self.known.lock().layout.is_some());
            outcome.or_else(|reason| if has_layout { Ok(()) } else { Err(reason) })?;
        }
        let primaries =
            self.known.lock().layout.iter().flat_map(Layout::primaries).cloned().collect::<Vec<_>>();
        Ok(primaries.iter().map(|endpoint| self.server_at(endpoint)).collect())
    }

    pub(super) fn server_at(&self, endpoint: &Endpoint) -> Arc<Server> {
        self.known.lock().server_at(self, endpoint)
    }

    pub(super) fn has_server(&self, server: &Arc<Server>) -> bool {
        self.known.lock().servers.iter().any(|known| Arc::ptr_eq(known, server))
    }

    pub(super) fn move_slot(&self, slot: Slot, owner: Endpoint) {
        let mut known = self.known.lock();
        known.layout.iter_mut().for_each(|layout| layout.move_slot(slot, owner.clone()));
        known.searched_at.get_or_insert_with(|| Instant::now() - LAYOUT_LIFETIME);
    }

    /// For a server that has failed. Returns whether the layout is newer now.
    pub(super) async fn search_after_failure(self: &Arc<Self>) -> bool {
        self.is_troubled.store(true, Relaxed);
        let can_change = self.known.lock().searched_at.is_some();
        can_change && self.search().await.is_ok()
    }

    fn known_server(self: &Arc<Self>, slot: Option<Slot>) -> Option<Arc<Server>> {
        let mut known = self.known.lock();
        if known.searched_at.is_some_and(|time| time.elapsed() >= LAYOUT_LIFETIME) {
            (known.searched_at, known.checked_at) = (Some(Instant::now()), Some(Instant::now()));
            side::handle().spawn(self.clone().find(Instant::now()));
        }
        let layout = known.layout.as_ref()?;
        let endpoint = slot.map_or(layout.primaries().first(), |slot| layout.primary_for(slot))?;
        match known.servers.iter().find(|server| server.endpoint == *endpoint) {
            Some(server) => Some(server.clone()),
            None => {
                let endpoint = endpoint.clone();
                Some(known.server_at(self, &endpoint))
            }
        }
    }

    async fn search(self: &Arc<Self>) -> Result<(), String> {
        let outcome =
            side::run(self.clone().find(Instant::now())).await.unwrap_or(Err("it has failed".into()));
        outcome.map_err(|reason| format!("cannot connect to {}: {reason}", self.target))
    }

    /// Those who ask while a search runs share the next.
    async fn find(self: Arc<Self>, asked_at: Instant) -> Result<(), String> {
        let mut finder = self.finder.lock().await;
        if self.known.lock().searched_at.is_some_and(|time| time > asked_at) && finder.is_following() {
            return Ok(());
        }
        if self.is_troubled.swap(false, Relaxed) {
            finder.ask_another();
        }
        let (began, layout) = (Instant::now(), finder.find().await?);
        let mut known = self.known.lock();
        known.servers.retain(|server| layout.primaries().contains(&server.endpoint));
        (known.layout, known.is_verified) = (Some(layout), true);
        known.searched_at = finder.is_following().then_some(began);
        known.checked_at = finder.is_following().then(Instant::now);
        Ok(())
    }
}

impl Known {
    fn server_at(&mut self, redis: &Redis, endpoint: &Endpoint) -> Arc<Server> {
        self.servers.iter().find(|server| server.endpoint == *endpoint).cloned().unwrap_or_else(|| {
            let server = Server::new(redis.target.clone(), endpoint.clone(), redis.pool_size);
            self.servers.push(server.clone());
            server
        })
    }
}
