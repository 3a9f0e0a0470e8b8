//! Keeps a document within its limits while a reader builds it.

use crate::limits::{NODE, SLOT};
use crate::{DEPTH_MAX, Limit, Text, WEIGHT_MAX};

/// Counts the weight of a tree while it is being built, so as to stop before the memory is taken.
pub struct Budget(usize);

impl Budget {
    pub fn new(weight: usize) -> Self {
        Self(weight.min(WEIGHT_MAX))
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
