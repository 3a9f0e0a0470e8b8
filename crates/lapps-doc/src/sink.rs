//! Takes a value part by part as a codec reads it, so that no document need be built.

/// Text is UTF-8.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scalar<'a> {
    Null,
    Bool(bool),
    Unsigned(u64),
    /// Only below zero.
    Signed(i64),
    Float(f64),
    Text(&'a [u8]),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Container {
    Array,
    Object,
}

/// A container is [`Self::open`], its members, and [`Self::close`]. A member is its key if it has one, its value, and
/// [`Self::end_member`]. Containers lie no deeper than [`crate::DEPTH_MAX`]. After a fault the calls just stop.
pub trait Sink {
    /// What the sink keeps for a container that is open.
    type Open;

    fn scalar(&mut self, scalar: Scalar);

    fn open(&mut self, container: Container) -> Self::Open;

    /// UTF-8. Keys come as they are written, repeats included.
    fn key(&mut self, key: &[u8]);

    fn end_member(&mut self, open: &mut Self::Open);

    fn close(&mut self, open: Self::Open);
}

impl From<i64> for Scalar<'_> {
    #[inline]
    fn from(number: i64) -> Self {
        u64::try_from(number).map_or(Self::Signed(number), Self::Unsigned)
    }
}

impl Scalar<'_> {
    /// Any number, rounded if need be.
    #[inline]
    pub fn as_f64(self) -> Option<f64> {
        match self {
            Self::Unsigned(number) => Some(number as f64),
            Self::Signed(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }
}
