//! Takes documents from Lua's stack, and puts them there.

use std::rc::Rc;

use lapps_doc::Value;

use super::tree::Tree;
use super::view::View;
use super::{collector, userdata};
use crate::call::{Call, Slot};

/// What the nljson value in this slot holds now, or why there is none. Takes constant time.
#[inline]
pub(crate) fn snapshot(slot: Slot) -> Result<Value, String> {
    view(slot)?.snapshot()
}

/// Whether the slot holds an nljson value, even one whose member is gone.
pub(crate) fn is_document(slot: Slot) -> bool {
    userdata::view(slot).is_some()
}

/// Pushes a new document. It can run finalizers.
#[inline]
pub(crate) fn push(call: &Call, value: Value) {
    push_tree(call, Rc::new(Tree::new(value)));
}

/// As [`push`], for a caller that keeps hold of the tree.
#[inline]
pub(crate) fn push_tree(call: &Call, tree: Rc<Tree>) {
    collector::charge(call, tree.read(Value::weight));
    userdata::push(call, View::root(tree));
}

#[inline]
pub(super) fn view(slot: Slot) -> Result<View, String> {
    userdata::view(slot).ok_or_else(|| format!("expected an nljson value, not {}", slot.describe()))
}
