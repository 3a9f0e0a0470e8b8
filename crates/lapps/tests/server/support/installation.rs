//! A temporary installation, and the commands that run it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use tempfile::TempDir;

use super::{EC_KEY, Identity, Io, Process, Server, Transport, Value, assert_mentions, json};

pub const PROBE: &str = include_str!("probe.lua");
pub const ECHO_EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/echo");

/// The binary under test. `LAPPS_BIN` names another one, such as a package's.
pub static LAPPS: LazyLock<String> =
    LazyLock::new(|| std::env::var("LAPPS_BIN").unwrap_or(env!("CARGO_BIN_EXE_lapps").into()));

pub struct Installation {
    root: TempDir,
    io: Io,
    ws: Value,
    lapps: Value,
    /// What the server presents, if it speaks TLS.
    pub identity: Option<Identity>,
}

/// Building. Every step writes its files at once.
impl Installation {
    /// Has probe.lua as the service `probe`.
    pub fn new(io: Io) -> Self {
        Installation::empty(io).service("probe", PROBE, json!({}))
    }

    pub fn empty(io: Io) -> Self {
        let root = TempDir::new().unwrap();
        // The timeouts outlast `PATIENCE`, so that none of them ends what should have ended by itself.
        let settings = json!({
            "ip": "127.0.0.1", "port": 0, "tls": false, "workers": {"workers": 2},
            "ping_interval": 0, "handshake_timeout": 300, "close_timeout": 300, "shutdown_timeout": 300,
        });
        Installation { root, io, ws: json!({}), lapps: json!({}), identity: None }
            .ws(settings)
            .lapps(json!({"services": {}}))
    }

    /// Merges the keys into ws.json.
    pub fn ws(mut self, keys: Value) -> Self {
        merge(&mut self.ws, keys);
        let text = format!("{:#}", self.ws);
        self.file("etc/conf/ws.json", text)
    }

    /// Merges the keys into lapps.json.
    pub fn lapps(mut self, keys: Value) -> Self {
        merge(&mut self.lapps, keys);
        let text = format!("{:#}", self.lapps);
        self.file("etc/conf/lapps.json", text)
    }

    /// Adds a raw service at `/NAME`, with these keys in its descriptor.
    pub fn service(self, name: &str, source: &str, keys: Value) -> Self {
        let target = format!("/{name}");
        let mut descriptor =
            json!({"standalone": false, "protocol": "raw", "request_target": target, "instances": 1});
        merge(&mut descriptor, keys);
        self.file(&format!("apps/{name}/{name}.lua"), source).lapps(json!({"services": {name: descriptor}}))
    }

    /// Adds a standalone service, with these keys in its descriptor.
    pub fn standalone(self, name: &str, source: &str, keys: Value) -> Self {
        let mut descriptor = json!({"standalone": true, "instances": 1});
        merge(&mut descriptor, keys);
        self.file(&format!("apps/{name}/{name}.lua"), source).lapps(json!({"services": {name: descriptor}}))
    }

    /// Adds a standalone service whose `run` has these statements.
    pub fn running(self, name: &str, statements: &str) -> Self {
        let source = format!("return {{init = function() end, run = function() {statements}\nend}}");
        self.standalone(name, &source, json!({}))
    }

    /// Merges the keys into the descriptor of `probe`.
    pub fn probe(self, keys: Value) -> Self {
        self.lapps(json!({"services": {"probe": keys}}))
    }

    /// Puts app.lua, with `app` already required, and a ws.json of its own in the folder `site`.
    pub fn application(self, source: &str) -> Self {
        let settings = format!("{:#}", self.ws);
        self.file("site/ws.json", settings)
            .file("site/app.lua", format!("local app = require 'lapps' {source}"))
    }

    pub fn over(self, transport: Transport) -> Self {
        match transport {
            Transport::Plain => self,
            Transport::Tls => self.tls(Identity::new(EC_KEY)),
        }
    }

    pub fn tls(mut self, identity: Identity) -> Self {
        let files = json!({"cert": identity.path("bundle.pem"), "key": identity.path("leaf.key")});
        self.identity = Some(identity);
        self.ws(json!({"tls": true, "tls_certificates": files}))
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// Compiles C into a shared library.
    pub fn library(self, name: &str, source: &str) -> Self {
        let file = format!("{name}.c");
        let home = self.file(&file, source);
        Process::finish(home.isolated("cc").args(["-shared", "-fPIC", "-o", name, &file]), 0);
        home
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }
}

/// Running.
impl Installation {
    /// `lapps` with no arguments, in the installation's folder, on the test's reactor.
    pub fn command(&self) -> Command {
        self.isolated(&LAPPS)
    }

    /// `lapps VERB PATH`, for the application if there is one.
    pub fn verb(&self, verb: &str) -> Command {
        let mut command = self.command();
        let site = self.path("site");
        command.arg(verb).arg(if site.exists() { &site } else { self.root() });
        command
    }

    /// `lapps run PATH` after the shell's `ulimit` with these arguments.
    pub fn run_under_ulimit(&self, arguments: &str) -> Command {
        self.in_shell(&format!("ulimit {arguments}"), &self.verb("run"))
    }

    /// The program and the arguments of `inner`, in a shell that runs `setup` first.
    pub fn in_shell(&self, setup: &str, inner: &Command) -> Command {
        let mut command = self.isolated("sh");
        command.args(["-c", &format!("{setup} && exec \"$@\""), "sh"]);
        command.arg(inner.get_program()).args(inner.get_args());
        command
    }

    #[track_caller]
    pub fn start(self) -> Server {
        self.start_with(|command| command)
    }

    /// Starts `lapps run PATH` with more arguments or variables.
    #[track_caller]
    pub fn start_with(self, adjust: impl FnOnce(&mut Command) -> &mut Command) -> Server {
        let mut command = self.verb("run");
        self.launch(adjust(&mut command))
    }

    /// Starts any command that serves, and checks that it uses the test's reactor.
    #[track_caller]
    pub fn launch(self, command: &mut Command) -> Server {
        let io = self.io;
        let server = Server::attach(Process::spawn(command), self);
        assert_mentions(&server.stderr(), &[io.announcement()]);
        server
    }

    /// Keeps the developer's own settings out of the test.
    pub fn isolated(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        for (name, _) in env::vars_os() {
            if ["LAPPS_", "LUA_", "WS_CONFIG"].iter().any(|ours| name.to_string_lossy().starts_with(ours)) {
                command.env_remove(name);
            }
        }
        command.current_dir(self.root()).env("LAPPS_IO", self.io.name());
        command
    }
}

/// A JSON merge patch (RFC 7386): objects are merged, and null removes a key.
fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            for (key, value) in patch {
                match value {
                    Value::Null => drop(target.remove(&key)),
                    value => merge(target.entry(key).or_insert(Value::Null), value),
                }
            }
        }
        (target, patch) => *target = patch,
    }
}
