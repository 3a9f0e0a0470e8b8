//! A real Redis or Valkey server on loopback, and a client for it that shares no code with ours.

use std::net::SocketAddr;
use std::process::Command;

use tempfile::TempDir;

use super::{Process, Signal, private_address};

pub struct Redis {
    pub address: SocketAddr,
    program: &'static str,
    arguments: Vec<String>,
    process: Option<Process>,
    folder: TempDir,
}

impl Redis {
    /// It stores nothing on disk, unless the arguments say so.
    pub fn start(arguments: &[&str]) -> Self {
        Self::start_program("redis-server", arguments)
    }

    /// `HOST` and `PORT` among the arguments stand for its own.
    pub fn start_program(program: &'static str, arguments: &[&str]) -> Self {
        Self::launch(program, None, &[&["--save", ""], arguments].concat())
    }

    pub fn start_sentinel(settings: &str, arguments: &[&str]) -> Self {
        Self::launch("redis-server", Some(settings), arguments)
    }

    fn launch(program: &'static str, sentinel_settings: Option<&str>, arguments: &[&str]) -> Self {
        let (address, folder) = (private_address(1), TempDir::new().unwrap());
        let own = |text: &str| {
            text.replace("PORT", &address.port().to_string()).replace("HOST", &address.ip().to_string())
        };
        let mut usual = vec!["--bind", "HOST", "--port", "PORT", "--protected-mode", "no"];
        if let Some(settings) = sentinel_settings {
            std::fs::write(folder.path().join("sentinel.conf"), own(settings)).unwrap();
            usual.splice(..0, ["sentinel.conf", "--sentinel"]);
        }
        let arguments = usual.iter().chain(arguments).map(|it| own(it)).collect();
        let mut redis = Self { address, program, arguments, process: None, folder };
        redis.restart();
        redis
    }

    pub fn host_and_port(&self) -> [String; 2] {
        [self.address.ip().to_string(), self.address.port().to_string()]
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address)
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn signal(&mut self, signal: Signal) {
        self.process.as_mut().unwrap().signal(signal);
    }

    /// Kills it if it runs, and starts it with the same address and folder.
    pub fn restart(&mut self) {
        self.kill();
        let process =
            Process::spawn(Command::new(self.program).args(&self.arguments).current_dir(&self.folder));
        process.wait_for_stdout(if self.has("--sentinel") {
            "+monitor"
        } else {
            "Ready to accept connections"
        });
        self.process = Some(process);
    }

    /// What redis-cli prints for a command.
    pub fn call(&self, command: &[&str]) -> String {
        let mut cli = Command::new("redis-cli");
        cli.args(["-h", &self.address.ip().to_string(), "-p", &self.address.port().to_string()]);
        cli.args(self.has("--tls-replication").then_some(["--tls", "--insecure"]).into_iter().flatten());
        Process::finish(cli.args(command), 0).stdout().trim_end().into()
    }

    fn has(&self, argument: &str) -> bool {
        self.arguments.iter().any(|it| it == argument)
    }
}
