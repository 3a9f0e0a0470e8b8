//! The numbers that a worker keeps, and that add up to those of a service.

use std::time::Duration;

use lapps_net::Traffic;

#[derive(Debug, Clone, Copy, Default)]
pub struct Figures {
    pub traffic: Traffic,
    /// A sample of the handlers.
    pub handlers: Histogram,
    /// Every turn of the loop.
    pub turns: Histogram,
    pub levels: Levels,
}

/// What ends with its worker.
#[derive(Debug, Clone, Copy, Default)]
pub struct Levels {
    pub connections: u64,
    pub websockets: u64,
    pub buffered_bytes: u64,
    pub lua_bytes: u64,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Histogram {
    /// Not cumulative. The last is for what is past every bound.
    pub counts: [u64; Self::BOUNDS_MICROS.len() + 1],
    pub sum: Duration,
}

impl Figures {
    pub fn add(&mut self, other: &Self) {
        self.traffic.add(&other.traffic);
        self.handlers.add(&other.handlers);
        self.turns.add(&other.turns);
        self.levels.connections += other.levels.connections;
        self.levels.websockets += other.levels.websockets;
        self.levels.buffered_bytes += other.levels.buffered_bytes;
        self.levels.lua_bytes += other.levels.lua_bytes;
    }
}

impl Histogram {
    const BOUNDS_MICROS: [u64; 15] = [
        1, 3, 10, 30, 100, 300, 1_000, 3_000, 10_000, 30_000, 100_000, 300_000, 1_000_000, 3_000_000,
        10_000_000,
    ];

    pub fn bounds_seconds() -> impl Iterator<Item = f64> {
        Self::BOUNDS_MICROS.into_iter().map(|micros| micros as f64 / 1e6)
    }

    pub fn observe(&mut self, span: Duration) {
        let nanos = span.as_nanos() as u64;
        self.counts[Self::BOUNDS_MICROS.partition_point(|bound| bound * 1000 < nanos)] += 1;
        self.sum += span;
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.counts.iter_mut().zip(other.counts).for_each(|(sum, count)| *sum += count);
        self.sum += other.sum;
    }
}
