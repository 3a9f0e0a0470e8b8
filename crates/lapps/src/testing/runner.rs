//! Runs the tests of one file, in the application `runner.lua`, and follows what that says.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, fs, io};

use serde_json::json;
use tempfile::TempDir;

use super::child::{self, Child, Heard, START_TIMEOUT};
use super::error::Result;
use super::report::Report;
use crate::config::Config;
use crate::diagnostic::cannot;

/// What a failure outside any test goes by.
const LOADING: &str = "loading the file";

/// With TLS, the file of the certificates that the tests trust.
const ROOTS: &str = "roots.pem";

/// How the runner's process announces itself, which is no news to anybody.
const GREETINGS: [&str; 3] = ["using io_uring", "using epoll", "info: application `tests` has started"];

pub struct Runner<'a> {
    file: &'a Path,
    home: &'a Path,
    url: &'a str,
    filter: &'a str,
    folder: TempDir,
    /// Sets the runner's lines apart from what tests print.
    mark: String,
}

/// What the runner is doing.
struct Step {
    name: String,
    line: usize,
    started: Instant,
}

impl<'a> Runner<'a> {
    pub fn new(file: &'a Path, config: &'a Config, url: &'a str, filter: &'a str) -> io::Result<Self> {
        let (folder, client) =
            (tempfile::Builder::new().prefix("lapps-test-").tempdir()?, &config.server.client);
        // It trusts what the application does, the application's own certificate included.
        let settings = json!({
            "listeners": 0, "workers": {"workers": 1}, "handler_timeout": 0, "tls": false,
            "tls_certificates": {"ca": client.ca.to_string_lossy(), "cert": client.own_cert.to_string_lossy()},
            "tls_client_insecure": client.is_insecure,
        });
        fs::write(folder.path().join("ws.json"), settings.to_string())?;
        fs::write(folder.path().join("tests.lua"), include_str!("runner.lua"))?;
        fs::write(folder.path().join("helpers.lua"), include_str!("helpers.lua"))?;
        if url.starts_with("https:") {
            let certificates = [&client.ca, &client.own_cert].map(|file| fs::read(file).unwrap_or_default());
            fs::write(folder.path().join(ROOTS), certificates.join(&b'\n'))?;
        }
        let mark = format!("{:016x} ", RandomState::new().hash_one(()));
        Ok(Self { file, home: &config.home, url, filter, folder, mark })
    }

    /// A test that hangs or exits costs the process, and another goes on with the next test.
    pub fn run(&self, timeout: Duration, report: &mut Report) -> Result<()> {
        let mut begun = 0;
        loop {
            let begun_before = begun;
            let mut child = self.spawn(begun)?;
            let Some((step, cause)) = self.follow(&mut child, timeout, &mut begun, report)? else {
                return Ok(());
            };
            report.failed(&step.name, step.line, &cause);
            if begun == begun_before {
                return Ok(());
            }
        }
    }

    fn spawn(&self, tests_to_skip: usize) -> Result<Child> {
        let skip = tests_to_skip.to_string();
        let (file, home) = (self.file.as_os_str(), self.home.as_os_str());
        let plan = [
            self.mark.as_bytes(),
            skip.as_bytes(),
            file.as_encoded_bytes(),
            home.as_encoded_bytes(),
            self.filter.as_bytes(),
        ];
        fs::write(self.folder.path().join("plan"), plan.join(&0))
            .map_err(cannot("prepare its run", self.file))?;
        let mut command = child::lapps_run(&self.folder.path().join("tests.lua"))?;
        // Those are settings for the server.
        for (name, _) in env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"LAPPS_") && name != "LAPPS_IO" {
                command.env_remove(name);
            }
        }
        // `app.fetch` must reach the server past any proxy, and trust it too.
        let unproxied = env::var("NO_PROXY").or_else(|_| env::var("no_proxy")).unwrap_or_default();
        if unproxied != "*" {
            command.env("NO_PROXY", format!("127.0.0.1,localhost,{unproxied}"));
        }
        let roots = self.folder.path().join(ROOTS);
        if roots.exists() {
            command.env("SSL_CERT_FILE", roots);
        }
        command.env("LAPPS_TEST_URL", self.url);
        Child::spawn(command).map_err(cannot("run it", self.file))
    }

    /// Gives the step that did not finish, if any, and why.
    fn follow(
        &self,
        child: &mut Child,
        timeout: Duration,
        begun: &mut usize,
        report: &mut Report,
    ) -> Result<Option<(Step, String)>> {
        let mut step = Step { name: LOADING.into(), line: 0, started: Instant::now() };
        let mut patience = START_TIMEOUT;
        loop {
            let line = match child.listen(step.started + patience)? {
                Heard::Line(line) => line,
                Heard::End => {
                    return Ok(Some((step, "it ended the process, as os.exit or a crash does".into())));
                }
                Heard::Nothing => {
                    let cause =
                        format!("it was still running after {} s (--timeout)", patience.as_secs_f64());
                    return Ok(Some((step, cause)));
                }
            };
            let Some((printed, event)) = line.split_once(&self.mark) else {
                if !GREETINGS.iter().any(|ours| line.starts_with(ours)) {
                    report.printed(&line);
                }
                continue;
            };
            if !printed.is_empty() {
                report.printed(printed);
            }
            let mut parts = event.splitn(3, ' ');
            let (kind, line) = (parts.next(), parts.next().and_then(|it| it.parse().ok()).unwrap_or(0));
            let text = parts.next().unwrap_or_default().replace('\0', "\n");
            match kind {
                Some("load") => (step.started, patience) = (Instant::now(), timeout),
                Some("begin") => {
                    (step, *begun) = (Step { name: text, line, started: Instant::now() }, *begun + 1)
                }
                Some("pass") => report.passed(&step.name, step.started.elapsed()),
                Some("fail") => report.failed(&step.name, line, &text),
                Some("done") => return Ok(None),
                _ => report.printed(event),
            }
        }
    }
}
