//! The TLS configurations of the process: whom its clients trust, and what its server presents.
//!
//! Knows nothing of sockets or runtimes.

mod client;
mod identity;
mod leaf;
mod pem;
#[cfg(test)]
mod tests;
mod trust;

pub use client::{client_config, tls13_client_config, with_client_certificate};
pub use identity::{IdentityError, server_config};
pub use trust::{Trust, Verification, distrust_in_words};
