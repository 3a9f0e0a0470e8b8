//! Builds LuaJIT. mlua's own build cannot be given flags except through the environment of whoever runs cargo.
#![allow(unsafe_code)]

use std::path::PathBuf;
use std::{env, fs};

/// They are read ahead of LuaJIT's source, in this order.
const HEADERS: [&str; 2] = ["luajit_tuning.h", "luajit_internals.h"];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // make runs two folders below this one. A relative path keeps any space in the user's path out of the flags.
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let mut include = "-I.".to_owned();
    for header in HEADERS {
        println!("cargo::rerun-if-changed={header}");
        fs::copy(header, out_dir.join(header)).expect("the header can be copied");
        include += &format!(" -include ../../{header}");
    }
    let variables = [
        // CHECKHOOK makes compiled loops look for a debug hook, so that a runaway script can be stopped.
        // Not in TARGET_CFLAGS, which the crate cc reads too when it cross-compiles.
        ("TARGET_FLAGS", format!("-DLUAJIT_ENABLE_CHECKHOOK $(if $(filter ljamalg.c,$<),{include})")),
        // One translation unit, so that allocating and sweeping are inlined.
        ("LJCORE_O", "ljamalg.o".into()),
    ];
    for (name, value) in variables {
        // SAFETY: a build script has one thread.
        unsafe { env::set_var(name, value) };
    }
    luajit_src::Build::new().debug(false).build().print_cargo_metadata();
}
