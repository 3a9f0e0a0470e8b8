//! What all threads of a server share: links and their mail, routes, capacity and meters.

pub mod acl;
mod balancer;
mod capacity;
mod client_tls;
mod directory;
pub mod handler;
mod link;
mod mail;
pub mod meters;
pub mod news;
mod platform;
pub mod proxies;
mod routes;
mod shared;
mod throttle;

pub use balancer::Balancer;
pub use capacity::{Admission, network_of};
pub use directory::Directory;
pub use link::{CATCH_UP_INTERVAL, Link, load_of};
pub use mail::{Accept, Arrival, Mail, Peer, Stop};
pub use platform::Platform;
pub use routes::{ApplicationId, Route, RouteTable, socket_rules};
pub use shared::{Namespace, Process};
pub use throttle::Throttle;
