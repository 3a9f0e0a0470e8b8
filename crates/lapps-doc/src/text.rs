//! Strings and keys.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;
use std::ops::Deref;

use triomphe::Arc;

use crate::limits::SLOT;

const INLINE_MAX: usize = 22;

/// Immutable bytes, cheap to clone. Decoders yield only UTF-8, but a script may store anything.
#[derive(Clone)]
pub struct Text(Storage);

#[derive(Clone)]
enum Storage {
    Inline(u8, [u8; INLINE_MAX]),
    Shared(Arc<[u8]>),
}

impl Text {
    #[inline]
    pub fn new(bytes: &[u8]) -> Self {
        if bytes.len() > INLINE_MAX {
            return Self(Storage::Shared(Arc::from(bytes)));
        }
        let mut inline = [0; INLINE_MAX];
        inline[..bytes.len()].copy_from_slice(bytes);
        Self(Storage::Inline(bytes.len() as u8, inline))
    }

    /// As assigning a new one, but in place where that is possible.
    #[inline]
    pub(crate) fn refill(&mut self, bytes: &[u8]) {
        match &mut self.0 {
            Storage::Inline(length, inline) if bytes.len() <= INLINE_MAX => {
                (*length, *inline) = (bytes.len() as u8, [0; INLINE_MAX]);
                inline[..bytes.len()].copy_from_slice(bytes);
            }
            Storage::Shared(shared) if shared.len() == bytes.len() && shared.is_unique() => {
                Arc::get_mut(shared).into_iter().for_each(|shared| shared.copy_from_slice(bytes));
            }
            _ => *self = Self::new(bytes),
        }
    }

    #[inline]
    pub(crate) fn weight(&self) -> usize {
        Self::weight_of(self.len())
    }

    #[inline]
    pub(crate) fn weight_of(length: usize) -> usize {
        if length > INLINE_MAX { SLOT + size_of::<usize>() + length } else { SLOT }
    }
}

impl Default for Text {
    #[inline]
    fn default() -> Self {
        Self(Storage::Inline(0, [0; INLINE_MAX]))
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self::new(text.as_bytes())
    }
}

impl Deref for Text {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Storage::Inline(length, bytes) => &bytes[..usize::from(*length)],
            Storage::Shared(bytes) => bytes,
        }
    }
}

impl Borrow<[u8]> for Text {
    #[inline]
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl PartialEq for Text {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            // The unused bytes are zero, and a fixed size needs no call.
            (Storage::Inline(length, bytes), Storage::Inline(other_length, other_bytes)) => {
                length == other_length && bytes == other_bytes
            }
            _ => **self == **other,
        }
    }
}

impl Eq for Text {}

impl PartialOrd for Text {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Text {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        // The first byte mostly decides, without a call.
        self.first().cmp(&other.first()).then_with(|| (**self).cmp(other))
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "\"{}\"", self.escape_ascii())
    }
}

#[inline]
pub fn is_utf8(bytes: &[u8]) -> bool {
    bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok()
}
