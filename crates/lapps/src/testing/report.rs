//! Shows the results on stdout, as they come.

use std::fmt::Write as _;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::child::Log;
use crate::diagnostic::Place;
use crate::logging::Escaping;
use crate::terminal::{Colour, Palette};

const QUOTED_CHARACTERS_MAX: usize = 200;

pub struct Report {
    palette: Palette,
    started: Instant,
    file: PathBuf,
    has_file_failed: bool,
    passes: usize,
    /// The place and name of each.
    failures: Vec<String>,
}

impl Report {
    pub fn new() -> Self {
        Self {
            palette: Palette::of(&io::stdout()),
            started: Instant::now(),
            file: PathBuf::new(),
            has_file_failed: false,
            passes: 0,
            failures: Vec::new(),
        }
    }

    pub fn begin_file(&mut self, file: &Path) {
        (self.file, self.has_file_failed) = (file.into(), false);
        show(&self.palette.paint(Colour::Bold, &escaped(&file.to_string_lossy())));
    }

    pub fn has_file_failed(&self) -> bool {
        self.has_file_failed
    }

    pub fn is_empty(&self) -> bool {
        self.passes == 0 && self.failures.is_empty()
    }

    pub fn printed(&self, line: &str) {
        show(&format!("  | {}", escaped(line)));
    }

    pub fn passed(&mut self, name: &str, took: Duration) {
        self.passes += 1;
        let took = self.palette.paint(Colour::Dim, &format!("({} ms)", took.as_millis()));
        show(&format!("  {}    {} {took}", self.palette.paint(Colour::Green, "ok"), escaped(name)));
    }

    /// `line` is 0 if it is not known.
    pub fn failed(&mut self, name: &str, line: usize, cause: &str) {
        let place = Place { line: (line > 0).then_some(line), ..Place::file(&self.file) };
        show(&format!("  {}  {}", self.palette.paint(Colour::Red, "FAIL"), escaped(name)));
        escaped(&format!("{place}: {cause}")).lines().for_each(|line| show(&format!("        {line}")));
        if let Some(code) = self.source_line(line) {
            show(&self.palette.paint(Colour::Dim, &format!("        {line} | {}", escaped(&code))));
        }
        self.has_file_failed = true;
        self.failures.push(escaped(&format!("{place}: {name}")));
    }

    pub fn server_log(&self, log: &Log) {
        match log.earlier_lines {
            0 => show("  the server's log:"),
            count => show(&format!("  the server's log, without its first {count} lines:")),
        }
        log.lines.iter().for_each(|line| self.printed(line));
    }

    /// Returns whether all have passed.
    pub fn conclude(self) -> bool {
        let (passes, failures) = (self.passes, self.failures.len());
        show("");
        self.failures
            .iter()
            .for_each(|it| show(&format!("{} {it}", self.palette.paint(Colour::Red, "FAIL"))));
        let colour = if failures == 0 { Colour::Green } else { Colour::Red };
        let counts = self.palette.paint(colour, &format!("{passes} passed, {failures} failed"));
        show(&format!("{counts}, in {:.2} s", self.started.elapsed().as_secs_f64()));
        failures == 0
    }

    fn source_line(&self, line: usize) -> Option<String> {
        let source = fs::read(&self.file).ok()?;
        let code = source.split(|&byte| byte == b'\n').nth(line.checked_sub(1)?)?;
        Some(String::from_utf8_lossy(code).trim().chars().take(QUOTED_CHARACTERS_MAX).collect())
    }
}

fn escaped(text: &str) -> String {
    let mut out = String::new();
    let _ = Escaping::new(&mut out).write_str(text);
    out
}

/// A reader that has gone, such as `head`, changes no result.
fn show(line: &str) {
    let _ = writeln!(io::stdout(), "{line}");
}
