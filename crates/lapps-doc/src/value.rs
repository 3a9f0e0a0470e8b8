//! A document, or any part of one. Values and containers hold each other, so they are one definition.
//!
//! Arrays and objects are copied on write, and keep their weight and depth up to date.

use std::ops::Deref;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, mem};

use triomphe::Arc;

use crate::limits::{NODE, SLOT};
use crate::members::Members;
use crate::{Container, DEPTH_MAX, Limit, Scalar, Sink, Text, WEIGHT_MAX};

/// A container with room for more is not reused, as its weight would not show that room.
const REUSED_MAX: usize = 16;

const _: () = assert!(size_of::<Value>() == SLOT);

/// A clone takes constant time and is a snapshot: containers are shared until one side changes them.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Unsigned(u64),
    /// Decoders use it only below zero.
    Signed(i64),
    Float(f64),
    String(Text),
    Array(Array),
    Object(Object),
}

#[derive(Clone)]
pub struct Array(Arc<(Measures, Vec<Value>)>);

#[derive(Clone)]
pub struct Object(Arc<(Measures, Members<Value>)>);

struct Measures {
    weight: usize,
    /// Never less than the real depth. Lowering it takes a look at every member, so that waits until it matters.
    depth: AtomicUsize,
}

impl Value {
    #[inline]
    pub fn array(items: Vec<Self>) -> Result<Self, Limit> {
        Self::Array(Array::new(items)).within_limits()
    }

    /// The members may come in any order. Of two with one key, the later stays.
    #[inline]
    pub fn object(members: Vec<(Text, Self)>) -> Result<Self, Limit> {
        Self::Object(Object::new(members)).within_limits()
    }

    #[inline]
    fn within_limits(self) -> Result<Self, Limit> {
        self.check_depth(0)?;
        if self.weight() > WEIGHT_MAX { Err(Limit::Weight) } else { Ok(self) }
    }

    /// Becomes a string if it is none.
    #[inline]
    pub fn make_text(&mut self) -> &mut Text {
        if !matches!(self, Self::String(_)) {
            *self = Self::String(Text::default());
        }
        let Self::String(text) = self else { unreachable!() };
        text
    }

    /// About how many bytes of memory it would take if it shared nothing. Takes constant time.
    #[inline]
    pub fn weight(&self) -> usize {
        match self {
            Self::String(text) => text.weight(),
            Self::Array(array) => array.measures().weight,
            Self::Object(object) => object.measures().weight,
            _ => SLOT,
        }
    }

    /// A member, if this is an object that has it.
    #[inline]
    pub fn get(&self, name: impl AsRef<[u8]>) -> Option<&Self> {
        match self {
            Self::Object(object) => object.get(name.as_ref()),
            _ => None,
        }
    }

    /// Any number, rounded if need be.
    #[inline]
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Unsigned(number) => Some(number as f64),
            Self::Signed(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }

    /// How many members it has, if it is a container.
    pub fn member_count(&self) -> Option<usize> {
        match self {
            Self::Array(array) => Some(array.len()),
            Self::Object(object) => Some(object.len()),
            _ => None,
        }
    }

    /// JSON's name for its type.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Unsigned(_) | Self::Signed(_) | Self::Float(_) => "number",
            Self::String(_) => "string",
            Self::Array(_) => "array",
            Self::Object(_) => "object",
        }
    }

    /// Whether it may lie inside `level` containers.
    #[inline]
    pub fn check_depth(&self, level: usize) -> Result<(), Limit> {
        let fits = level + self.depth_bound() <= DEPTH_MAX || level + self.measure_depth() <= DEPTH_MAX;
        if fits { Ok(()) } else { Err(Limit::Depth) }
    }

    #[inline]
    fn depth_bound(&self) -> usize {
        match self {
            Self::Array(array) => array.measures().depth.load(Relaxed),
            Self::Object(object) => object.measures().depth.load(Relaxed),
            _ => 0,
        }
    }

    #[cold]
    fn measure_depth(&self) -> usize {
        let (measures, deepest) = match self {
            Self::Array(array) => (array.measures(), array.iter().map(Self::measure_depth).max()),
            Self::Object(object) => {
                (object.measures(), object.iter().map(|(_, it)| it.measure_depth()).max())
            }
            _ => return 0,
        };
        let depth = deepest.unwrap_or(0) + 1;
        measures.depth.store(depth, Relaxed);
        depth
    }
}

/// For readers that count with a [`crate::Budget`]. `fill` gets old entries to overwrite, or none, and must keep the
/// result within the limits. If it fails, the value is fit only to be dropped.
impl Value {
    #[inline]
    pub fn refill_array<E>(&mut self, fill: impl FnOnce(&mut Vec<Self>) -> Result<(), E>) -> Result<(), E> {
        if !matches!(self, Self::Array(Array(node)) if node.is_unique() && node.1.capacity() <= REUSED_MAX) {
            *self = Self::Array(Array::new(Vec::new()));
        }
        let Self::Array(Array(node)) = self else { unreachable!() };
        let (measures, items) = Arc::make_mut(node);
        fill(items)?;
        *measures = Measures::of_items(items);
        Ok(())
    }

    #[inline]
    pub fn refill_object<E>(
        &mut self,
        fill: impl FnOnce(&mut Vec<(Text, Self)>) -> Result<(), E>,
    ) -> Result<(), E> {
        if !matches!(self, Self::Object(Object(node)) if node.is_unique()) {
            *self = Self::Object(Object::new(Vec::new()));
        }
        let Self::Object(Object(node)) = self else { unreachable!() };
        let (measures, members) = Arc::make_mut(node);
        let mut entries = match members {
            Members::Few(entries) if entries.capacity() <= REUSED_MAX => mem::take(entries),
            _ => Vec::new(),
        };
        fill(&mut entries)?;
        *members = Members::new(entries);
        *measures = Measures::of_members(members);
        Ok(())
    }
}

impl Array {
    #[inline]
    pub(crate) fn new(items: Vec<Value>) -> Self {
        Self(Arc::new((Measures::of_items(&items), items)))
    }

    #[inline]
    fn measures(&self) -> &Measures {
        &self.0.0
    }

    /// Pads with nulls up to the item.
    #[inline]
    pub(crate) fn change(&mut self, index: usize, change: impl FnOnce(&mut Value)) {
        let (measures, items) = Arc::make_mut(&mut self.0);
        if index >= items.len() {
            measures.weight += (index + 1 - items.len()) * SLOT;
            items.resize(index + 1, Value::Null);
        }
        measures.change(&mut items[index], change);
    }

    pub(crate) fn remove(&mut self, index: usize) {
        let (measures, items) = Arc::make_mut(&mut self.0);
        measures.weight -= items.remove(index).weight();
    }
}

impl Object {
    #[inline]
    pub(crate) fn new(members: Vec<(Text, Value)>) -> Self {
        let members = Members::new(members);
        Self(Arc::new((Measures::of_members(&members), members)))
    }

    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<&Value> {
        self.0.1.get(name)
    }

    /// In byte order of the keys.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&Text, &Value)> {
        self.0.1.iter()
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.0.1.len()
    }

    #[inline]
    fn measures(&self) -> &Measures {
        &self.0.0
    }

    /// A missing member starts as null.
    #[inline]
    pub(crate) fn change(&mut self, name: &Text, change: impl FnOnce(&mut Value)) {
        let (measures, members) = Arc::make_mut(&mut self.0);
        let count = members.len();
        // As if it were new, so that the weight never dips below zero.
        measures.weight += name.weight() + SLOT;
        measures.change(members.entry(name), change);
        if members.len() == count {
            measures.weight -= name.weight() + SLOT;
        }
    }

    pub(crate) fn remove(&mut self, name: &Text) {
        let (measures, members) = Arc::make_mut(&mut self.0);
        measures.weight -= members.remove(name).map_or(0, |value| name.weight() + value.weight());
    }
}

impl Measures {
    #[inline]
    fn of_items(items: &[Value]) -> Self {
        Self::of(items.iter().map(|item| (0, item)))
    }

    #[inline]
    fn of_members(members: &Members<Value>) -> Self {
        Self::of(members.iter().map(|(key, value)| (key.weight(), value)))
    }

    #[inline]
    fn of<'a>(members: impl Iterator<Item = (usize, &'a Value)>) -> Self {
        let (mut weight, mut depth) = (SLOT + NODE, 0);
        for (key_weight, member) in members {
            weight += key_weight + member.weight();
            depth = depth.max(member.depth_bound());
        }
        Self { weight, depth: AtomicUsize::new(depth + 1) }
    }

    #[inline]
    fn change(&mut self, member: &mut Value, change: impl FnOnce(&mut Value)) {
        self.weight -= member.weight();
        change(member);
        self.weight += member.weight();
        let depth = self.depth.get_mut();
        *depth = (*depth).max(member.depth_bound() + 1);
    }
}

impl Clone for Measures {
    fn clone(&self) -> Self {
        Self { weight: self.weight, depth: AtomicUsize::new(self.depth.load(Relaxed)) }
    }
}

impl Value {
    /// Its strings are given as they are, UTF-8 or not.
    pub fn feed(&self, sink: &mut impl Sink) {
        match self {
            Self::Null => sink.scalar(Scalar::Null),
            Self::Bool(value) => sink.scalar(Scalar::Bool(*value)),
            Self::Unsigned(number) => sink.scalar(Scalar::Unsigned(*number)),
            Self::Signed(number) => sink.scalar(Scalar::Signed(*number)),
            Self::Float(number) => sink.scalar(Scalar::Float(*number)),
            Self::String(text) => sink.scalar(Scalar::Text(text)),
            Self::Array(items) => {
                let mut open = sink.open(Container::Array);
                for item in items.iter() {
                    item.feed(sink);
                    sink.end_member(&mut open);
                }
                sink.close(open);
            }
            Self::Object(members) => {
                let mut open = sink.open(Container::Object);
                for (key, member) in members.iter() {
                    sink.key(key);
                    member.feed(sink);
                    sink.end_member(&mut open);
                }
                sink.close(open);
            }
        }
    }
}

impl From<Scalar<'_>> for Value {
    #[inline]
    fn from(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Null => Self::Null,
            Scalar::Bool(value) => Self::Bool(value),
            Scalar::Unsigned(number) => Self::Unsigned(number),
            Scalar::Signed(number) => Self::Signed(number),
            Scalar::Float(number) => Self::Float(number),
            Scalar::Text(text) => Self::String(Text::new(text)),
        }
    }
}

impl From<i64> for Value {
    #[inline]
    fn from(number: i64) -> Self {
        u64::try_from(number).map_or(Self::Signed(number), Self::Unsigned)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.into())
    }
}

impl Deref for Array {
    type Target = [Value];

    #[inline]
    fn deref(&self) -> &[Value] {
        &self.0.1
    }
}

impl PartialEq for Array {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_list().entries(self.iter()).finish()
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_map().entries(self.iter()).finish()
    }
}
