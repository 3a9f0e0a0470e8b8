//! The numbers that Rust and the prelude both know. They are written only here in Rust, and Lua reads them by name.

use mlua::{Lua, Table};

pub trait Codes {
    const NAME: &str;
    const ALL: &[(&str, i32)];
}

/// Declares an enum that implements [`Codes`].
macro_rules! codes {
    ($(#[$meta:meta])* $visibility:vis enum $name:ident {
        $($(#[$variant_meta:meta])* $variant:ident $(= $number:expr)?,)+
    }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        $visibility enum $name {
            $($(#[$variant_meta])* $variant $(= $number)?,)+
        }

        impl $crate::codes::Codes for $name {
            const NAME: &str = stringify!($name);
            const ALL: &[(&str, i32)] = &[$((stringify!($variant), Self::$variant as i32)),+];
        }
    };
}
pub(crate) use codes;

/// Into the table that becomes `prelude.codes`.
pub fn export<C: Codes>(lua: &Lua, codes: &Table) -> mlua::Result<()> {
    codes.set(C::NAME, lua.create_table_from(C::ALL.iter().copied())?)
}
