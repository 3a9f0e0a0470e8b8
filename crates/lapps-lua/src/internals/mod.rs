//! All that knows LuaJIT beneath its C API, with `luajit_internals.h`: the codecs between bytes and tables.
#![allow(unsafe_code)]

mod codec;
mod decode;
mod encode;
mod probe;
mod raw;

pub use codec::Codec;
pub use encode::scalar_of;
pub use probe::CollectorProbe;
