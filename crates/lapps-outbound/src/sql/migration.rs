//! The files of a folder of migrations. It blocks.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::text::{self, Dialect, is};

const FILE_BYTES_MAX: u64 = 64 << 20;

/// Other tools keep the way back in the same file, below one of these. Running it would undo the rest.
const DOWN_MARKS: [&str; 3] = ["-- migrate:down", "-- +goose down", "-- +migrate down"];

#[derive(Clone)]
pub struct Migration {
    pub number: i64,
    pub name: String,
    pub path: PathBuf,
}

pub struct Script {
    pub text: String,
    pub statements: Vec<Range<usize>>,
}

/// In the order of their numbers.
pub fn list(folder: &Path) -> Result<Vec<Migration>, String> {
    let unreadable = |error| format!("cannot read the folder {}: {error}", folder.display());
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let (name, path) = (entry.file_name().to_string_lossy().into_owned(), entry.path());
        let lower = name.to_ascii_lowercase();
        if name.starts_with('.') || !lower.ends_with(".sql") || lower.ends_with(".down.sql") || path.is_dir()
        {
            continue;
        }
        let digits = &name[..name.bytes().take_while(u8::is_ascii_digit).count()];
        if digits.is_empty() {
            warn_of_stray(path);
            continue;
        }
        let number = digits.parse().map_err(|_| format!("{}: its number is too large", path.display()))?;
        found.push(Migration { number, name, path });
    }
    found.sort_by(|a, b| (a.number, &a.name).cmp(&(b.number, &b.name)));
    if let Some([a, b]) = found.windows(2).find(|pair| pair[0].number == pair[1].number) {
        return Err(format!(
            "{} and {} have the same number; give the newer one another",
            a.path.display(),
            b.name
        ));
    }
    Ok(found)
}

/// Every worker lists the folder.
fn warn_of_stray(path: PathBuf) {
    static KNOWN: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    if KNOWN.lock().insert(path.clone()) {
        tracing::warn!("db:migrate passes over {}, as its name does not start with a number", path.display());
    }
}

impl Script {
    pub fn read(path: &Path, dialect: Dialect) -> Result<Self, String> {
        let mut script = Self { text: read_text(path)?, statements: Vec::new() };
        for (start, sql) in text::statements(&script.text, dialect) {
            let words = Vec::from_iter(text::tokens(sql, dialect).take(3));
            match words[..] {
                // The whole file is one transaction, in which SQLite's foreign keys are off.
                [first, ..] if is(first, &["begin", "commit", "end"]) => {}
                [first, second, ..] if is(first, &["start"]) && is(second, &["transaction"]) => {}
                [first, second, ..] if is(first, &["pragma"]) && is(second, &["foreign_keys"]) => {}
                [first, ..]
                    if is(first, &["rollback", "abort"]) && !words.iter().any(|it| is(it, &["to"])) =>
                {
                    return Err(format!(
                        "{}: a migration cannot roll itself back",
                        place(path, &script.text[..start])
                    ));
                }
                _ => script.statements.push(start..start + sql.len()),
            }
        }
        Ok(script)
    }
}

/// The file, line and column that follow this text.
pub fn place(path: &Path, before: &str) -> String {
    let column = before.chars().rev().take_while(|it| *it != '\n').count() + 1;
    format!("{}:{}:{column}", path.display(), before.matches('\n').count() + 1)
}

fn read_text(path: &Path) -> Result<String, String> {
    let unreadable = |error| format!("cannot read {}: {error}", path.display());
    // A pipe would block its reader for ever.
    if !fs::metadata(path).map_err(unreadable)?.is_file() {
        return Err(format!("{} is not a regular file", path.display()));
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|it| it.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes))
        .map_err(unreadable)?;
    if bytes.len() as u64 > FILE_BYTES_MAX {
        return Err(format!("{} is over {FILE_BYTES_MAX} bytes; split it", path.display()));
    }
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let valid = bytes.utf8_chunks().next().map_or("", |it| it.valid());
    let valid = valid.split('\0').next().unwrap_or(valid);
    if valid.len() < bytes.len() {
        return Err(format!("{}: this is not UTF-8; save the file as UTF-8", place(path, valid)));
    }
    let is_mark =
        |line: &str| DOWN_MARKS.iter().any(|mark| line.get(..mark.len()).is_some_and(|it| is(it, &[mark])));
    Ok(valid.split_inclusive('\n').take_while(|line| !is_mark(line)).collect())
}
