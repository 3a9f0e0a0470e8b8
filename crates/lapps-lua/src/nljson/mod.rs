//! The module `nljson`: documents that live outside Lua, and the views through which scripts reach them.
//!
//! `lua/nljson.lua` adds the functions that call back into a script.

mod codecs;
mod collector;
mod convert;
mod documents;
mod members;
mod tree;
mod userdata;
mod view;

use mlua::{Lua, Table};

pub(crate) use self::convert::refusal;
pub(crate) use self::documents::{is_document, push, push_tree, snapshot};
pub(crate) use self::tree::Tree;
use crate::call;

/// Must come before any [`push`] in that state.
pub(crate) fn open(lua: &Lua) -> mlua::Result<Table> {
    let metatable = lua.create_table_from([
        ("__index", call::function(lua, members::index)?),
        ("__newindex", call::function(lua, members::assign)?),
        ("__len", call::function(lua, members::length)?),
        ("__tostring", call::function(lua, codecs::encode)?),
    ])?;
    userdata::register(lua, metatable)?;
    lua.create_table_from([
        ("decode", call::function(lua, codecs::decode)?),
        ("decode_file", call::function(lua, codecs::decode_file)?),
        ("encode", call::function(lua, codecs::encode)?),
        ("encode_pretty", call::function(lua, codecs::encode_pretty)?),
        ("from_cbor", call::function(lua, codecs::from_cbor)?),
        ("to_cbor", call::function(lua, codecs::to_cbor)?),
        ("find", call::function(lua, members::find)?),
        ("erase", call::function(lua, members::erase)?),
        ("empty", call::function(lua, members::empty)?),
        ("typename", call::function(lua, members::typename)?),
        // `lua/nljson.lua` keeps these two to itself.
        ("keys", call::function(lua, members::keys)?),
        ("member", call::function(lua, members::member)?),
    ])
}
