//! The routes that one version of an application has declared, and what they make of a request.
//!
//! Knows nothing of connections or of the handlers behind the routes.

mod files;
mod limits;
mod lookup;
mod middleware;
mod origins;
mod plan;
mod routes;
mod socket;
mod variants;

pub use limits::Limiters;
pub use lookup::{Contents, File, Found, Looked, find_file};
pub use plan::{Next, Plan, Visit};
pub use routes::{Route, Site};
pub use socket::Opening;
