//! The shape of a line on stderr and in the log file.

use std::fmt::{self, Write};
use std::io::{self, IsTerminal};
use std::panic::Location;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tracing::Level;

use super::Escaping;
use super::fields::{Fields, message_value};
use crate::terminal::{Colour, Palette};

/// What the operator asks of stderr.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Clone)]
pub enum StderrFormat {
    /// No time, as whatever collects the lines adds its own.
    Plain,
    Terminal(Palette, TimeZone),
    Json,
}

pub struct Entry<'a> {
    pub level: Level,
    pub source_file: &'a str,
    pub source_line: u32,
    /// Already escaped.
    pub text: String,
    /// Only JSON shows them, as the text has them too.
    pub fields: Fields,
}

/// The format of LAppS, which existing scripts parse: local time, despite the `Z`.
#[derive(Clone)]
pub struct FileFormat {
    pub threshold: Level,
    pub zone: TimeZone,
}

impl Entry<'_> {
    #[track_caller]
    pub fn new(level: Level, message: fmt::Arguments) -> Self {
        let mut text = String::new();
        // Only a `Display` that gives up can fail this, and what it wrote until then is worth logging.
        let _ = Escaping::new(&mut text).write_fmt(message);
        let caller = Location::caller();
        Self {
            level,
            source_file: caller.file(),
            source_line: caller.line(),
            text,
            fields: Fields::default(),
        }
    }
}

impl StderrFormat {
    pub fn new(format: LogFormat) -> Self {
        match format {
            LogFormat::Json => Self::Json,
            LogFormat::Text if io::stderr().is_terminal() => {
                Self::Terminal(Palette::of(&io::stderr()), TimeZone::system())
            }
            LogFormat::Text => Self::Plain,
        }
    }

    pub fn line(&self, entry: &Entry) -> String {
        let (label, colour) = match entry.level {
            Level::ERROR => ("error", Colour::Red),
            Level::WARN => ("warning", Colour::Yellow),
            Level::INFO => ("info", Colour::Green),
            Level::DEBUG => ("debug", Colour::Dim),
            Level::TRACE => ("trace", Colour::Dim),
        };
        let text = entry.text.trim_end();
        match self {
            Self::Plain => format!("{label}: {text}\n"),
            Self::Terminal(palette, zone) => {
                let time = zone.to_datetime(Timestamp::now()).strftime("%H:%M:%S").to_string();
                format!("{} {}: {text}\n", palette.paint(Colour::Dim, &time), palette.paint(colour, label))
            }
            Self::Json => {
                let (time, level) = (Timestamp::now(), entry.level.as_str().to_ascii_lowercase());
                let rest =
                    entry.fields.members().unwrap_or_else(|| format!("\"message\":{}", message_value(text)));
                format!("{{\"time\":\"{time:.3}\",\"level\":\"{level}\",{rest}}}\n")
            }
        }
    }

    /// As text it is bare, since scripts wait for it.
    pub fn announcement(&self, entry: &Entry) -> String {
        if let Self::Json = self { self.line(entry) } else { format!("{}\n", entry.text) }
    }
}

impl FileFormat {
    pub fn line(&self, entry: &Entry, now: Timestamp) -> String {
        let Entry { level, source_file, source_line, text, .. } = entry;
        let time = self.zone.to_datetime(now).strftime("%Y%m%d%H%M%S%.3f");
        let source_file = source_file.rsplit('/').next().unwrap_or_default();
        format!("{time}Z [{}:{level}] {source_file}:{source_line} {}\n", self.threshold, text.trim_end())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_has_the_old_format_in_local_time() {
        let format = FileFormat { threshold: Level::INFO, zone: TimeZone::fixed(jiff::tz::offset(2)) };
        let entry = Entry {
            source_file: "src/a.rs",
            source_line: 7,
            ..Entry::new(Level::ERROR, format_args!("oops"))
        };
        for (now, time) in
            [("2024-01-02T03:04:05.0069Z", "050405.006"), ("2024-01-02T03:04:05Z", "050405.000")]
        {
            assert_eq!(
                format.line(&entry, now.parse().unwrap()),
                format!("20240102{time}Z [INFO:ERROR] a.rs:7 oops\n")
            );
        }
    }
}
