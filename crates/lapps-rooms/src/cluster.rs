//! Joins a node to the real world: the clocks, and the broker of the application's hub if that has one.

use std::sync::{Arc, Weak};
use std::time::{Instant, UNIX_EPOCH};

use lapps_hub::{Attachment, Hub, Roster};

use crate::node::{Node, Platform};
use crate::store::{self, BrokerStore, LocalStore};
use crate::view::View;

struct Outside(Weak<Hub>);

/// Before the hub runs. `now` is by the clock of the workers.
pub fn node_for(application: &str, hub: &Arc<Hub>, now: Instant) -> Arc<Node> {
    let outside = Box::new(Outside(Arc::downgrade(hub)));
    if !hub.has_broker() {
        let (store, view) = (Box::new(LocalStore::new(application)), View::alone(fastrand::u64(..), now));
        return Arc::new(Node::new(application, store, outside, view));
    }
    let store = Box::new(BrokerStore::new(application, hub));
    let node = Arc::new(Node::new(application, store, outside, View::before_lease(now)));
    hub.attach(node.clone());
    node
}

impl Platform for Outside {
    fn wall_ms(&self) -> u64 {
        UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
    }

    fn send_packet(&self, node: u64, packet: Vec<u8>) {
        if let Some(hub) = self.0.upgrade() {
            hub.send_packet(node, packet);
        }
    }

    fn announce(&self) {
        self.0.upgrade().iter().for_each(|hub| hub.renew_lease());
    }
}

impl Attachment for Node {
    fn scripts(&self) -> Vec<String> {
        store::scripts()
    }

    fn is_host(&self) -> bool {
        Node::is_host(self)
    }

    fn renew(&self, roster: Roster) {
        Node::renew(self, roster);
    }

    fn receive(&self, packet: &[u8]) {
        Node::receive(self, packet, Instant::now());
    }

    fn tick(&self) {
        Node::tick(self, Instant::now());
    }
}
