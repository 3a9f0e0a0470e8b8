//! A child process whose output is kept, and shown if the test fails.

use std::fs;
use std::io::Write;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::{KIB, PATIENCE, wait_until, wait_within};

pub struct Process {
    child: Child,
    command: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_reading(command, Stdio::piped())
    }

    #[track_caller]
    pub fn spawn_reading(command: &mut Command, stdin: Stdio) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdin(stdin).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let child = command.spawn().unwrap_or_else(|error| {
            panic!("{:?} did not start: {error}; scripts/test installs the tools", command.get_program())
        });
        let command = format!("{:?} {:?}", command.get_program(), command.get_args().collect::<Vec<_>>());
        Process { child, command, stdout, stderr }
    }

    /// Runs the command to its end, and expects this exit code.
    #[track_caller]
    pub fn finish(command: &mut Command, code: i32) -> Self {
        let mut process = Process::spawn(command);
        process.expect_exit(code);
        process
    }

    pub fn stdout(&self) -> String {
        text_of(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        text_of(&self.stderr)
    }

    #[track_caller]
    pub fn wait_for_stdout(&self, text: &str) {
        wait_until(&format!("{text:?} on stdout"), || self.stdout().contains(text));
    }

    #[track_caller]
    pub fn wait_for_stderr(&self, text: &str) {
        wait_until(&format!("{text:?} on stderr"), || self.stderr().contains(text));
    }

    pub fn write_stdin(&self, bytes: &[u8]) {
        self.child.stdin.as_ref().unwrap().write_all(bytes).unwrap();
    }

    pub fn signal(&mut self, signal: Signal) {
        assert_eq!(self.status(), None, "the process has ended");
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    #[track_caller]
    pub fn wait(&mut self, patience: Duration) -> ExitStatus {
        wait_within(patience, "the process to end", || self.status().is_some());
        self.status().unwrap()
    }

    #[track_caller]
    pub fn expect_exit(&mut self, code: i32) {
        let status = self.wait(PATIENCE);
        assert_eq!(status.code(), Some(code), "{status}");
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The words after `label` in a file of /proc/PID.
    pub fn proc_line(&self, file: &str, label: &str) -> Vec<String> {
        let text = fs::read_to_string(format!("/proc/{}/{file}", self.pid())).unwrap();
        let line = text.lines().find_map(|line| line.strip_prefix(label)).unwrap();
        line.split_whitespace().map(str::to_owned).collect()
    }

    /// `VmRSS` or `VmSize`, in bytes.
    pub fn memory(&self, field: &str) -> usize {
        self.proc_line("status", &format!("{field}:"))[0].parse::<usize>().unwrap() * KIB
    }

    pub fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.pid())).unwrap().count()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let state = self.status().map_or("still running".to_owned(), |status| status.to_string());
        let _ = self.child.kill();
        let _ = self.child.wait();
        let (stdout, stderr) = (self.stdout(), self.stderr());
        let panicked = stderr.contains("panicked at");
        if thread::panicking() || panicked {
            println!("{}: {state}\nstdout:\n{}\nstderr:\n{}", self.command, tail(&stdout), tail(&stderr));
        }
        assert!(thread::panicking() || !panicked, "the process panicked");
    }
}

fn text_of(file: &NamedTempFile) -> String {
    let mut bytes = fs::read(file).unwrap();
    // A write shows page by page, so this may be the middle of one. A change of mode waits for the write's lock.
    if !bytes.is_empty() && bytes.len() % (4 * KIB) == 0 {
        file.as_file().set_permissions(file.as_file().metadata().unwrap().permissions()).unwrap();
        bytes = fs::read(file).unwrap();
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

fn tail(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(|line| format!("  | {line:.300}")).collect();
    lines[lines.len().saturating_sub(60)..].join("\n")
}
