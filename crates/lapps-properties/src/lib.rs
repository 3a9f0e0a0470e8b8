//! What each parser must do with any input. The tests here try seeded inputs, and `fuzz/` tries libFuzzer's.
//!
//! No part of the server.

mod deflate;
mod documents;
mod events;
mod frames;
mod http;
mod lar;
mod multipart;
mod resp;

use std::fs;
use std::path::Path;

pub use deflate::DEFLATE;
pub use documents::{CBOR, JSON};
pub use events::EVENTS;
pub use frames::FRAMES;
pub use http::HTTP;
pub use lar::LAR;
pub use multipart::MULTIPART;
pub use resp::RESP;

/// The first bytes of an input, which choose limits, roles and read sizes. The rest goes to the parser.
type Settings = [u8; 3];

pub struct Property {
    name: &'static str,
    /// Panics if the property does not hold. Tells whether the parser accepted the bytes.
    accepts: fn(Settings, &[u8]) -> bool,
    /// Inputs to start from.
    seeds: fn() -> Vec<(Settings, Vec<u8>)>,
}

impl Property {
    /// Panics if the property does not hold.
    pub fn check(&self, input: &[u8]) {
        if let Some((settings, bytes)) = input.split_first_chunk() {
            (self.accepts)(*settings, bytes);
        }
    }

    /// Writes the seeds where cargo-fuzz looks for them.
    pub fn sow(&self, fuzz_folder: &str) {
        let corpus = Path::new(fuzz_folder).join("corpus").join(self.name);
        fs::create_dir_all(&corpus).unwrap();
        for (index, (settings, bytes)) in (self.seeds)().into_iter().enumerate() {
            fs::write(corpus.join(format!("seed-{index}")), [&settings[..], &bytes].concat()).unwrap();
        }
    }
}

/// Cuts `wire` into reads of uneven sizes. A long one gets longer reads, so that no input is slow.
fn cut(mut wire: &[u8], seed: u8) -> Vec<&[u8]> {
    let (mut random, mut reads) = (fastrand::Rng::with_seed(seed.into()), Vec::new());
    let read_max = (1 << (seed % 9)) + wire.len() / 512;
    while !wire.is_empty() {
        reads.extend(wire.split_off(..random.usize(1..=read_max).min(wire.len())));
    }
    reads
}

#[cfg(test)]
mod tests;
