//! The project's own files: its examples, and the pages of its manual.

use std::fs;
use std::path::{Path, PathBuf};

pub fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

#[track_caller]
pub fn page(path: &str) -> String {
    fs::read_to_string(in_project(path)).unwrap()
}

/// The examples of a page in one language. There must be one at least.
#[track_caller]
pub fn blocks(path: &str, language: &str) -> Vec<String> {
    let (text, opening) = (page(path), format!("```{language}\n"));
    let rests = text.split(&opening).skip(1);
    let blocks = Vec::from_iter(rests.map(|rest| rest.split("```").next().unwrap().to_owned()));
    assert!(!blocks.is_empty(), "{path} has no block of {language}");
    blocks
}
