//! TLS 1.2 and 1.3, through rustls.

mod session;

pub use lapps_tls::{IdentityError, Trust, distrust_in_words, server_config};
pub use rustls::pki_types::ServerName;
pub use rustls::{ClientConfig, Error, ServerConfig};
pub(crate) use session::Sealed;
pub use session::Session;
