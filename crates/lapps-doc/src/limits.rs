//! How deep and how large a document may be. No value is ever past these, so code may recurse over one.

/// Containers inside one another.
pub const DEPTH_MAX: usize = 256;

/// By [`crate::Value::weight`].
pub const WEIGHT_MAX: usize = 1 << 30;

/// The weight of every value, and of every key, before what it points to.
pub(crate) const SLOT: usize = 24;

/// What a container weighs besides its slot and its members.
pub(crate) const NODE: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Limit {
    #[error("nested more than {DEPTH_MAX} levels deep")]
    Depth,
    #[error("larger in memory than a document may be")]
    Weight,
}
