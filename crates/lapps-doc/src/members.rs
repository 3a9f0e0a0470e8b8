//! The members of an object, in byte order of their keys.

use std::collections::BTreeMap;
use std::mem;

use crate::Text;

/// Up to here a scan is faster than a tree, and an insertion moves little.
const FEW_MAX: usize = 24;

#[derive(Clone)]
pub enum Members<V> {
    Few(Vec<(Text, V)>),
    Many(BTreeMap<Text, V>),
}

impl<V: Default> Members<V> {
    /// Of two members with one key, the later stays.
    #[inline]
    pub fn new(mut members: Vec<(Text, V)>) -> Self {
        if !members.is_sorted_by(|a, b| a.0 < b.0) {
            let count = members.len();
            members.sort_by(|a, b| a.0.cmp(&b.0));
            members.dedup_by(|later, kept| {
                let is_repeat = later.0 == kept.0;
                if is_repeat {
                    mem::swap(later, kept);
                }
                is_repeat
            });
            // A weight does not show the room that repeats took, so no limit would count it.
            if members.len() < count {
                members.shrink_to_fit();
            }
        }
        if members.len() > FEW_MAX { Self::Many(members.into_iter().collect()) } else { Self::Few(members) }
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Few(members) => members.len(),
            Self::Many(members) => members.len(),
        }
    }

    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<&V> {
        match self {
            Self::Few(members) => members.iter().find(|(key, _)| **key == *name).map(|(_, value)| value),
            Self::Many(members) => members.get(name),
        }
    }

    /// Adds the member with the default value if it is missing.
    #[inline]
    pub fn entry(&mut self, name: &Text) -> &mut V {
        if let Self::Few(members) = self
            && members.len() > FEW_MAX
        {
            *self = Self::Many(mem::take(members).into_iter().collect());
        }
        match self {
            Self::Few(members) => {
                let position = members.iter().position(|(key, _)| key == name).unwrap_or_else(|| {
                    let position = members.partition_point(|(key, _)| key < name);
                    members.insert(position, (name.clone(), V::default()));
                    position
                });
                &mut members[position].1
            }
            Self::Many(members) => members.entry(name.clone()).or_default(),
        }
    }

    pub fn remove(&mut self, name: &Text) -> Option<V> {
        match self {
            Self::Few(members) => Some(members.remove(members.iter().position(|(key, _)| key == name)?).1),
            Self::Many(members) => members.remove(name),
        }
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&Text, &V)> {
        let (few, mut many) = match self {
            Self::Few(members) => (members.as_slice(), None),
            Self::Many(members) => (&[][..], Some(members.iter())),
        };
        let mut few = few.iter();
        std::iter::from_fn(move || {
            few.next().map(|(key, value)| (key, value)).or_else(|| many.as_mut()?.next())
        })
    }
}
