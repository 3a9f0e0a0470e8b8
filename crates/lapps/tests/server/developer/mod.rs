//! What a developer works with: `lapps new`, `lapps test`, completions, logs, the definitions and the manual.

mod completions;
mod logs;
mod manual;
mod new;
mod shootout;
mod test_command;

use std::fs;
use std::path::{Path, PathBuf};

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// The examples of a page of the docs.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(in_project(page)).unwrap();
    let opening = format!("```{language}\n");
    text.split(&opening).skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect()
}
