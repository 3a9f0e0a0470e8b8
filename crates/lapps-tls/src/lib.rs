//! The TLS configurations of the process: whom its clients trust, and what its server presents.
//!
//! Knows nothing of sockets or runtimes.

mod identity;
mod trust;

pub use identity::{IdentityError, server_config};
pub use trust::{Trust, distrust_in_words};
