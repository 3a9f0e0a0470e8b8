//! One configuration file: its text, and what has been found wrong with it.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;

use super::syntax;
use crate::diagnostic::{Diagnostic, Place};

pub const FILE_BYTES_MAX: usize = 4 << 20;
/// Of errors, and again of warnings, so that warnings cannot crowd out an error.
pub const REPORTS_MAX: usize = 100;

pub struct Document {
    path: PathBuf,
    /// Absent if the file is missing or unreadable.
    text: Option<String>,
    diagnostics: RefCell<Vec<Diagnostic>>,
    errors: Cell<usize>,
    warnings: Cell<usize>,
}

impl Document {
    pub fn open(path: &Path) -> Self {
        Self::open_as(path, path)
    }

    /// Messages call the file `shown`.
    pub fn open_as(path: &Path, shown: &Path) -> Self {
        let mut document = Self::new(shown, None);
        match read_bounded(path) {
            Ok(bytes) if bytes.len() > FILE_BYTES_MAX => document.error(None, || {
                let message = format!("the file is larger than {} MiB", FILE_BYTES_MAX >> 20);
                (message, "check that it is the right file".into())
            }),
            Ok(bytes) => document.text = document.decode(&bytes),
            // A link that leads nowhere is a mistake, not a wish for the defaults.
            Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {}
            Err(error) => document.error(None, || {
                (format!("cannot read it: {error}"), "make it a file that this user may read".into())
            }),
        }
        document
    }

    pub fn new(path: &Path, text: Option<String>) -> Self {
        let (errors, warnings) = Default::default();
        Self { path: path.into(), text, diagnostics: RefCell::default(), errors, warnings }
    }

    /// The top-level object. Each call reports what is wrong with the syntax.
    pub fn root(&self) -> Option<Value<'_>> {
        self.text.as_deref().and_then(|text| self.parse(text))
    }

    pub fn exists(&self) -> bool {
        self.text.is_some()
    }

    pub fn text(&self) -> &str {
        self.text.as_deref().unwrap_or_default()
    }

    pub fn place(&self, offset: usize) -> Place {
        self.place_after(self.text().get(..offset).unwrap_or_default())
    }

    pub fn error_count(&self) -> usize {
        self.errors.get()
    }

    /// `words` gives the cause and the remedy, and is not called once enough has been reported.
    pub fn error(&self, offset: Option<usize>, words: impl FnOnce() -> (String, String)) {
        self.report(&self.errors, Diagnostic::error, offset, words);
    }

    pub fn warning(&self, offset: Option<usize>, words: impl FnOnce() -> (String, String)) {
        self.report(&self.warnings, Diagnostic::warning, offset, words);
    }

    /// In the order of the file.
    pub fn into_diagnostics(self) -> Vec<Diagnostic> {
        let mut diagnostics = self.diagnostics.into_inner();
        let omitted = self.errors.get() + self.warnings.get() - diagnostics.len();
        diagnostics
            .sort_by_key(|diagnostic| diagnostic.place.as_ref().map(|place| (place.line, place.column)));
        if omitted > 0 {
            let note = Diagnostic::warning(format!("{omitted} more problems are not shown"));
            diagnostics.push(note.at(Place::file(self.path)));
        }
        diagnostics
    }

    /// For a fault that is not in the file's text, but that spoils what was read from it.
    pub fn add_error(&self, error: Diagnostic) {
        self.errors.set(self.errors.get() + 1);
        self.diagnostics.borrow_mut().push(error);
    }

    fn report(
        &self,
        count: &Cell<usize>,
        new: fn(String) -> Diagnostic,
        offset: Option<usize>,
        words: impl FnOnce() -> (String, String),
    ) {
        if count.replace(count.get() + 1) < REPORTS_MAX {
            let place = offset.map_or_else(|| Place::file(&self.path), |offset| self.place(offset));
            let (message, help) = words();
            self.diagnostics.borrow_mut().push(new(message).at(place).help(help));
        }
    }

    fn place_after(&self, before: &str) -> Place {
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let line = before[..line_start].matches('\n').count() + 1;
        Place {
            file: self.path.clone(),
            line: Some(line),
            column: Some(before[line_start..].chars().count() + 1),
        }
    }

    fn decode(&self, bytes: &[u8]) -> Option<String> {
        let (valid, fault) = match bytes {
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => ("", "the file is UTF-16".to_owned()),
            _ => {
                let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
                let Some(chunk) = bytes.utf8_chunks().next() else { return Some(String::new()) };
                let Some(byte) = chunk.invalid().first() else { return Some(chunk.valid().into()) };
                (chunk.valid(), format!("the byte {byte:#04x} is not UTF-8"))
            }
        };
        self.add_error(Diagnostic::error(fault).at(self.place_after(valid)).help("save the file as UTF-8"));
        None
    }

    fn parse<'a>(&self, text: &'a str) -> Option<Value<'a>> {
        match syntax::parse(text) {
            Ok(Some(object @ Value::Object(_))) => return Some(object),
            Ok(Some(other)) => self.error(Some(other.start()), || {
                ("the file does not hold an object".into(), "write {\"key\": value, ...}".into())
            }),
            // An interrupted save leaves an empty file, and the defaults have no ACL.
            Ok(None) => self.warning(None, || {
                (
                    "the file is empty, so the defaults apply".into(),
                    "write {} if that is what you want".into(),
                )
            }),
            Err(error) => self.error(Some(error.offset), || (error.cause, error.help.into())),
        }
        None
    }
}

fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(FILE_BYTES_MAX as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
