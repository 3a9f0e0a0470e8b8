//! Keeps a document within its limits while a reader builds it.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::limits::{NODE, SLOT};
use crate::{DEPTH_MAX, Limit, Text, WEIGHT_MAX};

static PROCESS_WEIGHT_MAX: AtomicUsize = AtomicUsize::new(WEIGHT_MAX);

/// Lowers what any reader may build, for a process that would end if it ran out of memory.
pub fn limit_weight(weight: usize) {
    PROCESS_WEIGHT_MAX.fetch_min(weight, Relaxed);
}

/// Counts the weight of a tree while it is being built, so as to stop before the memory is taken.
pub struct Budget(usize);

impl Budget {
    #[inline]
    pub fn new(weight: usize) -> Self {
        Self(weight.min(PROCESS_WEIGHT_MAX.load(Relaxed)))
    }

    /// Counts a container, without its members, that lies inside `level` others.
    #[inline]
    pub fn container(&mut self, level: usize) -> Result<(), Limit> {
        if level >= DEPTH_MAX {
            return Err(Limit::Depth);
        }
        self.spend(SLOT + NODE)
    }

    /// Counts nulls, booleans or numbers.
    #[inline]
    pub fn scalars(&mut self, count: usize) -> Result<(), Limit> {
        self.spend(count.saturating_mul(SLOT))
    }

    /// Counts a string or a key, and then makes it.
    #[inline]
    pub fn text(&mut self, bytes: &[u8]) -> Result<Text, Limit> {
        self.spend(Text::weight_of(bytes.len()))?;
        Ok(Text::new(bytes))
    }

    /// Counts a string or a key of this many bytes.
    #[inline]
    pub fn text_of(&mut self, length: usize) -> Result<(), Limit> {
        self.spend(Text::weight_of(length))
    }

    /// As [`Self::text`], in the memory of one that is no longer needed.
    #[inline]
    pub fn text_over(&mut self, target: &mut Text, bytes: &[u8]) -> Result<(), Limit> {
        self.spend(Text::weight_of(bytes.len()))?;
        target.refill(bytes);
        Ok(())
    }

    #[inline]
    pub fn spend(&mut self, weight: usize) -> Result<(), Limit> {
        self.0 = self.0.checked_sub(weight).ok_or(Limit::Weight)?;
        Ok(())
    }
}
