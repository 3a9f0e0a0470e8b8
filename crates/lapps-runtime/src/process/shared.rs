//! The state of the process, which lasts through reloads and deployments.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use lapps_hub::{BrokerStatus, Hub, Store};
use lapps_net::{Budget, Rules};
use lapps_outbound::side;
use lapps_proto::Role;
use lapps_proto::http::{Refusal, Request};
use lapps_rooms::{Figures, Node};
use parking_lot::Mutex;
use tracing::warn;

use super::capacity::Capacity;
use super::client_tls::ClientTls;
use super::directory::Directory;
use super::link::{CATCH_UP_INTERVAL, Link};
use super::mail::Peer;
use super::meters::{self, Meters, Recorder};
use super::platform::Platform;
use super::routes::Routes;
use crate::error::{Cause, Error};
use crate::settings::Settings;

/// A response to a request is a head and a line of text.
const HANDSHAKE_OUTPUT_BYTES: usize = 1 << 20;

const FAREWELL_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Process {
    pub settings: Settings,
    pub platform: Box<dyn Platform>,
    pub directory: &'static Directory,
    pub routes: Routes,
    pub capacity: Capacity,
    pub budget: Budget,
    pub meters: Meters,
    pub(crate) client_tls: ClientTls,
    /// For connections that have no service yet.
    pub(crate) handshake_rules: Arc<Rules>,
    /// Connections that were closed for passing `max_buffered`.
    pub(crate) slow_readers: AtomicU64,
    hubs: Mutex<BTreeMap<String, Arc<Hub>>>,
    namespaces: Mutex<BTreeMap<String, Arc<Namespace>>>,
}

/// What the workers of an application share under its name.
pub struct Namespace {
    pub hub: Arc<Hub>,
    pub rooms: Arc<Node>,
    pub store: Store,
    /// Random. It sets the ids of connections apart from those of other processes.
    pub id_prefix: u64,
    /// Of the encodings that kept messages have gained by being replayed.
    pub replay_bytes: Arc<AtomicUsize>,
}

impl Process {
    pub(crate) fn leak(settings: Settings, platform: Box<dyn Platform>) -> &'static Self {
        let handshake_rules = Arc::new(Rules {
            role: Role::Server,
            max_message: 0,
            max_buffered: HANDSHAKE_OUTPUT_BYTES,
            fragment_bytes: None,
            deflate: None,
            handshake_timeout: settings.handshake_timeout,
            close_timeout: settings.close_timeout,
            ping_interval: None,
            idle_timeout: None,
        });
        Box::leak(Box::new(Self {
            platform,
            directory: Box::leak(Box::default()),
            routes: Routes::default(),
            capacity: Capacity::new(settings.max_connections),
            budget: Budget::new(settings.buffer_budget),
            meters: Meters::default(),
            client_tls: ClientTls::new(&settings.client),
            handshake_rules,
            slow_readers: AtomicU64::new(0),
            hubs: Mutex::default(),
            namespaces: Mutex::default(),
            settings,
        }))
    }

    /// For each hub that uses the broker.
    pub fn broker_states(&self) -> Vec<(String, BrokerStatus)> {
        self.hubs.lock().iter().filter_map(|(name, hub)| Some((name.clone(), hub.broker_status()?))).collect()
    }

    /// For each application that has rooms, in the order of their names.
    pub fn room_figures(&self) -> Vec<(String, Figures)> {
        let namespaces = self.namespaces.lock();
        namespaces.iter().filter_map(|(name, it)| Some((name.clone(), it.rooms.figures()?))).collect()
    }

    /// Once the services have stopped. It waits briefly for the broker, and longer while that takes a backlog.
    pub fn leave_cluster(&self) {
        // Once its lease has ended, other nodes take nothing more from this one.
        let deadline = Instant::now() + FAREWELL_TIMEOUT;
        while Instant::now() < deadline && !self.namespaces.lock().values().all(|it| it.rooms.is_flushed()) {
            thread::sleep(CATCH_UP_INTERVAL);
        }
        let receipts = Vec::from_iter(self.hubs.lock().values().filter_map(|hub| hub.resign()));
        let backlog_bytes = || self.broker_states().iter().map(|it| it.1.backlog_bytes).sum::<usize>();
        side::handle().block_on(async {
            let mut answers = pin!(async {
                for receipt in receipts {
                    let _ = receipt.wait().await;
                }
            });
            let mut before = backlog_bytes();
            while tokio::time::timeout(FAREWELL_TIMEOUT, &mut answers).await.is_err() {
                if std::mem::replace(&mut before, backlog_bytes()) <= before {
                    return warn!("the broker has not confirmed the last that this node has sent it");
                }
            }
        });
    }

    /// Once for each name. `prepare` has the hub before it runs.
    pub(crate) fn start_hub<T>(
        &self,
        name: &str,
        uses_broker: bool,
        prepare: impl FnOnce(&Arc<Hub>) -> T,
    ) -> (Arc<Hub>, T) {
        let broker = self.settings.broker.as_ref().filter(|_| uses_broker);
        let hub = Hub::new(name, self.directory, self.settings.max_history, broker);
        let prepared = prepare(&hub);
        side::handle().spawn(hub.clone().run());
        self.hubs.lock().insert(name.into(), hub.clone());
        (hub, prepared)
    }

    pub(crate) fn namespace(&self, application: &str) -> Arc<Namespace> {
        let make = || {
            let (hub, rooms) = self
                .start_hub(application, true, |hub| lapps_rooms::node_for(application, hub, Instant::now()));
            let id_prefix = RandomState::new().hash_one(());
            Arc::new(Namespace {
                hub,
                rooms,
                store: Store::default(),
                id_prefix,
                replay_bytes: Arc::default(),
            })
        };
        self.namespaces.lock().entry(application.into()).or_insert_with(make).clone()
    }

    /// The client behind a trusted proxy, if the peer is one. The listener has left that client to be judged here.
    #[inline]
    pub(crate) fn client_of(&self, peer: &Peer, request: &Request) -> Result<Option<IpAddr>, Refusal> {
        match self.settings.proxies.client_of(peer.address.ip(), request) {
            Some(client) if !self.settings.acl.admits(client) => Err(Refusal::Forbidden),
            client => Ok(client),
        }
    }

    pub(crate) fn recorder(
        &'static self,
        name: &str,
        role: meters::Role,
        link: &'static Link,
    ) -> Option<Recorder> {
        let register = || Recorder::new(&self.meters, name, role, link.number(), link.connection_counter());
        self.settings.is_metered.then(register)
    }

    pub(crate) fn report(&self, name: &str, cause: Cause) {
        self.platform.report(&self.meters, &Error::new(name, cause));
    }
}
