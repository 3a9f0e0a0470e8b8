//! Whom the client trusts, and what it offers.

use std::sync::Arc;

use lapps_net::tls::{ClientConfig, Trust};
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::{self, cipher_suite, kx_group};

use crate::error::Error;
use crate::options::{Cipher, Common};

pub fn client_config(options: &Common) -> Result<Arc<ClientConfig>, Error> {
    let provider = options.cipher.map(|cipher| CryptoProvider {
        kx_groups: vec![kx_group::X25519],
        cipher_suites: vec![match cipher {
            Cipher::Aes128Gcm => cipher_suite::TLS13_AES_128_GCM_SHA256,
            Cipher::Aes256Gcm => cipher_suite::TLS13_AES_256_GCM_SHA384,
            Cipher::Chacha20Poly1305 => cipher_suite::TLS13_CHACHA20_POLY1305_SHA256,
        }],
        ..aws_lc_rs::default_provider()
    });
    let mut trust = Trust::default();
    match &options.ca {
        Some(file) => trust.add_roots_in(file).map_err(Error::Authorities)?,
        None if options.insecure => trust.add_anyone(),
        None => _ = trust.add_system_roots(),
    }
    // No session is resumed: each connection stands for another client, which would have no ticket.
    Ok(trust.into_config(provider, options.cipher.is_none())?)
}
