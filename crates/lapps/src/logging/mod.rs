//! Sends `tracing` events to stderr and to the log file. Never touches stdout, which is Lua's.
//!
//! Each output has a queue and a thread of its own, so a blocked one holds up neither a worker nor the other.

mod escape;
mod fields;
mod format;
mod queue;
#[cfg(test)]
mod tests;

use std::fmt::{self, Write as _};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

pub use escape::Escaping;
use fields::Fields;
pub use format::LogFormat;
use format::{Entry, FileFormat, StderrFormat};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use queue::Queue;
use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// The target of events that occur once per connection, which would flood a terminal.
const CONNECTIONS: &str = "connections";
/// That of the access log, which has a switch of its own.
const ACCESS: &str = "access";
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

static LOGGER: OnceLock<Logger> = OnceLock::new();

#[derive(Debug, Clone, PartialEq)]
pub enum Destination {
    Stderr,
    /// Appended to. Warnings and errors go to stderr as well.
    File(PathBuf),
}

/// Starts threads, so it must come after any fork. The first line that a file gets has the process id.
pub fn init(destination: Destination, threshold: Level, format: LogFormat) -> io::Result<()> {
    // A descriptor of its own, because a blocked write through `io::stderr()` would hold that handle's lock.
    let stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
    let logger = Logger::start(stderr, StderrFormat::new(format), &destination, threshold)?;
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(logger.clone()))
        .map_err(io::Error::other)?;
    LOGGER.get_or_init(|| logger);
    Ok(())
}

/// Writes a line that scripts wait for: bare on stderr, and whatever the level.
#[track_caller]
pub fn announce(message: fmt::Arguments) {
    let entry = Entry::new(Level::INFO, message);
    match LOGGER.get() {
        Some(logger) => logger.announce(&entry),
        None => drop(writeln!(io::stderr(), "{}", entry.text)),
    }
}

/// Writes to stderr at once, for a process that ends before it has a log.
pub fn print(format: LogFormat, level: Level, message: fmt::Arguments) {
    let _ = io::stderr().write_all(StderrFormat::new(format).line(&Entry::new(level, message)).as_bytes());
}

/// Waits until what was logged is written, but not for an output that is blocked.
pub fn flush() {
    if let Some(logger) = LOGGER.get() {
        logger.flush(Instant::now() + FLUSH_TIMEOUT);
    }
}

#[derive(Clone)]
struct Logger {
    threshold: Level,
    stderr: Stderr,
    file: Option<LogFile>,
}

#[derive(Clone)]
struct Stderr {
    queue: Queue,
    format: StderrFormat,
}

#[derive(Clone)]
struct LogFile {
    queue: Queue,
    format: FileFormat,
}

impl Logger {
    fn start(
        stderr: impl Write + Send + 'static,
        format: StderrFormat,
        destination: &Destination,
        threshold: Level,
    ) -> io::Result<Self> {
        let notice_format = format.clone();
        let queue = Queue::spawn(stderr, move |count| notice_format.line(&loss_notice(count)), drop)?;
        let stderr = Stderr { queue, format };
        let file = match destination {
            Destination::Stderr => None,
            Destination::File(path) => Some(LogFile::open(path, threshold, stderr.clone())?),
        };
        Ok(Self { threshold, stderr, file })
    }

    fn announce(&self, entry: &Entry) {
        if let Some(file) = &self.file {
            file.push(entry);
        }
        self.stderr.queue.push(&self.stderr.format.announcement(entry));
    }

    fn flush(&self, deadline: Instant) {
        // The file goes first, as its failure is reported on stderr.
        if let Some(file) = &self.file {
            file.queue.wait_until_drained(deadline);
        }
        self.stderr.queue.wait_until_drained(deadline);
    }
}

impl<S: Subscriber> Layer<S> for Logger {
    // `tracing` remembers the answer for each call site, so an event that is off costs a load and a branch.
    fn enabled(&self, metadata: &Metadata, _: Context<S>) -> bool {
        let floods_stderr = metadata.target() == CONNECTIONS && self.file.is_none();
        metadata.target() == ACCESS
            || *metadata.level() <= self.threshold && (!floods_stderr || self.threshold >= Level::DEBUG)
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        let (mut text, mut fields) = (String::new(), Fields::default());
        let is_json = matches!(self.stderr.format, StderrFormat::Json);
        let mut escaping = Escaping::new(&mut text);
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(escaping, "{value:?}"),
                "json_fields" if is_json => write!(fields.object, "{value:?}"),
                "json_message" if is_json => write!(Escaping::new(&mut fields.message), "{value:?}"),
                "json_fields" | "json_message" => Ok(()),
                name => write!(escaping, " {name}={value:?}"),
            };
        });
        let metadata = event.metadata();
        let entry = Entry {
            level: *metadata.level(),
            source_file: metadata.file().unwrap_or_default(),
            source_line: metadata.line().unwrap_or_default(),
            text,
            fields,
        };
        if let Some(file) = &self.file {
            file.push(&entry);
        }
        if self.file.is_none() || entry.level <= Level::WARN {
            self.stderr.push(&entry);
        }
    }
}

impl Stderr {
    fn push(&self, entry: &Entry) {
        self.queue.push(&self.format.line(entry));
    }
}

impl LogFile {
    fn open(path: &Path, threshold: Level, stderr: Stderr) -> io::Result<Self> {
        let name = path.display().to_string();
        let file = File::options().create(true).append(true).open(path).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot open the log file {name}: {error}"))
        })?;
        let format = FileFormat { threshold, zone: TimeZone::system() };
        let notice_format = format.clone();
        let queue = Queue::spawn(
            file,
            move |count| notice_format.line(&loss_notice(count), Timestamp::now()),
            move |error| {
                let entry = Entry::new(Level::ERROR, format_args!("cannot write to {name}: {error}"));
                stderr.push(&entry);
            },
        )?;
        let log = Self { queue, format };
        let (version, pid) = (env!("CARGO_PKG_VERSION"), std::process::id());
        log.push(&Entry::new(Level::INFO, format_args!("lapps {version} starts with pid {pid}")));
        Ok(log)
    }

    fn push(&self, entry: &Entry) {
        self.queue.push(&self.format.line(entry, Timestamp::now()));
    }
}

fn loss_notice(count: u64) -> Entry<'static> {
    Entry::new(Level::WARN, format_args!("{count} log lines were lost because this output did not keep up"))
}
