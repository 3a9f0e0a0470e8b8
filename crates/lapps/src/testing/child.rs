//! A `lapps` process whose output is read line by line. When it is dropped it ends, with whatever it has started.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use std::{env, mem, thread};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use tempfile::NamedTempFile;

use super::error::Result;
use crate::diagnostic::{Diagnostic, cannot};
use crate::process;

/// For a process to load its application.
pub const START_TIMEOUT: Duration = Duration::from_secs(60);

const POLL_INTERVAL: Duration = Duration::from_millis(2);
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

/// A longer line is taken in parts.
const LINE_BYTES_MAX: usize = 256 << 10;
const LOG_LINES_MAX: usize = 200;

static IS_INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub struct Child {
    process: std::process::Child,
    /// Its stdout and stderr. A file, so that it never waits for us.
    output: BufReader<File>,
    unfinished_line: Vec<u8>,
    log: Log,
}

pub enum Heard {
    Line(String),
    /// It has ended, and has no more lines.
    End,
    /// The deadline has passed.
    Nothing,
}

/// The last lines of a process.
#[derive(Default)]
pub struct Log {
    pub lines: VecDeque<String>,
    pub earlier_lines: usize,
}

/// The children are out of the terminal's reach, so a signal must let us live to end them.
pub fn notice_signals() -> io::Result<()> {
    let notice = |signal| signal_hook::flag::register(signal, IS_INTERRUPTED.clone()).map(drop);
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM].into_iter().try_for_each(notice)
}

pub fn lapps_run(application: &Path) -> Result<Command> {
    let mut command = Command::new(env::current_exe().map_err(cannot("find lapps to run it", application))?);
    // A path that starts with a dash must not pass for a flag.
    command.arg("run").arg(std::path::absolute(application).map_err(cannot("open it", application))?);
    Ok(command)
}

impl Child {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let file = NamedTempFile::new()?;
        let writer = File::options().append(true).open(&file)?;
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).process_group(0);
        process::tie_to_this_thread(&mut command);
        let (process, output) = (command.spawn()?, BufReader::new(file.into_file()));
        Ok(Self { process, output, unfinished_line: Vec::new(), log: Log::default() })
    }

    pub fn listen(&mut self, deadline: Instant) -> Result<Heard> {
        loop {
            if IS_INTERRUPTED.load(Ordering::Relaxed) {
                return Err(Diagnostic::error("interrupted").into());
            }
            if Instant::now() >= deadline {
                return Ok(Heard::Nothing);
            }
            // Asked first, so that its last words are not missed.
            let has_ended = self.has_ended();
            match self.read_line(has_ended) {
                Some(line) => return Ok(Heard::Line(line)),
                None if has_ended => return Ok(Heard::End),
                None => thread::sleep(POLL_INTERVAL),
            }
        }
    }

    /// In good order, so that its log is complete.
    pub fn stop(mut self) -> Log {
        let deadline = Instant::now() + STOP_TIMEOUT;
        let _ = kill_process(self.pid(), Signal::TERM);
        while !self.has_ended() && Instant::now() < deadline && !IS_INTERRUPTED.load(Ordering::Relaxed) {
            thread::sleep(POLL_INTERVAL);
        }
        self.kill_group();
        while self.read_line(true).is_some() {}
        mem::take(&mut self.log)
    }

    fn read_line(&mut self, has_ended: bool) -> Option<String> {
        let line = &mut self.unfinished_line;
        let room = (LINE_BYTES_MAX - line.len()) as u64;
        self.output.by_ref().take(room).read_until(b'\n', line).ok()?;
        let is_whole = line.pop_if(|byte| *byte == b'\n').is_some() || line.len() == LINE_BYTES_MAX;
        if !is_whole && (!has_ended || line.is_empty()) {
            return None;
        }
        let line = String::from_utf8_lossy(&mem::take(line)).into_owned();
        if self.log.lines.len() == LOG_LINES_MAX {
            self.log.lines.pop_front();
            self.log.earlier_lines += 1;
        }
        self.log.lines.push_back(line.clone());
        Some(line)
    }

    /// Leaves it unreaped, so that its id cannot go to another group before ours is killed.
    fn has_ended(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        !matches!(waitid(WaitId::Pid(self.pid()), options), Ok(None))
    }

    fn kill_group(&self) {
        let _ = kill_process_group(self.pid(), Signal::KILL);
    }

    fn pid(&self) -> Pid {
        Pid::from_child(&self.process)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill_group();
        let _ = self.process.wait();
    }
}
