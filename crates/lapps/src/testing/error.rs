//! Anything that ends the whole run.

use crate::diagnostic::Diagnostic;

pub type Result<T> = std::result::Result<T, Box<Diagnostic>>;
