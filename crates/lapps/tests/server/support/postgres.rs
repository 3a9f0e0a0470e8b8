//! A real PostgreSQL server on loopback, with psql as its independent client.

use std::net::SocketAddr;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use super::{Identity, PATIENCE, Process, Signal, private_address, wait_until};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

/// Users are named after how they log in; `leaf` does so with the certificate of an [`Identity`].
const ACCESS: &str = "
local all all trust
host all md5 all md5
host all plain all password
hostssl all with_tls all trust
hostnossl all without_tls all trust
hostssl all leaf all trust clientcert=verify-full
host all with_tls,without_tls,leaf all reject
host all all all scram-sha-256
";

pub struct Postgres {
    pub address: SocketAddr,
    process: Option<Process>,
    folder: TempDir,
}

impl Postgres {
    pub const PASSWORD: &str = "hunter2/@#";

    pub fn start() -> Self {
        let mut postgres =
            Self { address: private_address(1), process: None, folder: TempDir::new().unwrap() };
        hand_over(postgres.folder.path());
        postgres.write("password", Self::PASSWORD);
        let options = "-D data -U postgres --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync";
        Process::finish(postgres.command("initdb").args(options.split(' ')), 0);
        postgres.write("data/pg_hba.conf", ACCESS);
        postgres.restart();
        postgres
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres:hunter2%2F%40%23@{}/postgres", self.address)
    }

    /// Gives the parameters for a login that fits in a short timeout. In a debug build on a busy machine, SCRAM does not.
    pub fn add_quick_login(&self) -> &'static str {
        self.sql("set password_encryption = md5; create user md5 superuser password 'a'");
        "user=md5&password=a"
    }

    pub fn socket_folder(&self) -> &Path {
        self.folder.path()
    }

    /// As a crash would. Clients get no error message.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.signal(Signal::QUIT);
            process.wait(PATIENCE);
        }
    }

    pub fn restart(&mut self) {
        self.kill();
        let mut command = self.command("postgres");
        command.args([
            "-D",
            "data",
            "-h",
            &self.address.ip().to_string(),
            "-p",
            &self.address.port().to_string(),
        ]);
        command.args(["-F", "-c", "shared_buffers=8MB", "-c", "timezone=UTC", "-k"]).arg(self.folder.path());
        let process = Process::spawn(&mut command);
        process.wait_for_stderr("ready to accept");
        self.process = Some(process);
    }

    pub fn offer_tls(&mut self, identity: &Identity) {
        self.write("data/server.crt", &identity.read("bundle.pem"));
        self.write("data/server.key", &identity.read("leaf.key"));
        self.sql("alter system set ssl = on");
        self.restart();
    }

    /// PgBouncer, which gives each transaction any of its two sessions. `more` are lines of its settings.
    pub fn start_pooler(&self, more: &str) -> (Process, SocketAddr) {
        self.start_pooler_with("", more)
    }

    /// `of_database` are more words for the line of its one database.
    pub fn start_pooler_with(&self, of_database: &str, more: &str) -> (Process, SocketAddr) {
        let (address, folder, port) = (private_address(1), self.folder.path().display(), self.address.port());
        let settings = format!(
            "[databases]\npostgres = host={folder} port={port} user=postgres {of_database}\n\
             [pgbouncer]\nlisten_addr = {}\n\
             listen_port = {}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\n\
             default_pool_size = 2\nserver_round_robin = 1\n{more}\n",
            address.ip(),
            address.port()
        );
        self.write("pooler.ini", &settings);
        let mut command = self.as_owner(Command::new("pgbouncer"));
        let pooler =
            Process::spawn(command.arg("pooler.ini").envs(env::var_os("PATH").map(|it| ("PATH", it))));
        pooler.wait_for_stderr("process up");
        (pooler, address)
    }

    /// What psql prints, with `|` between columns.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        let mut psql = self.command("psql");
        psql.args(["-XAtq", "-U", "postgres", "-p", &self.address.port().to_string(), "-c", sql, "-h"]);
        Process::finish(psql.arg(self.folder.path()), 0).stdout().trim_end().into()
    }

    /// The same by this URL, or `None` if psql fails.
    #[track_caller]
    pub fn sql_at(&self, url: &str, sql: &str) -> Option<String> {
        let mut psql = Process::spawn(self.command("psql").args(["-XAtqw", "-c", sql, "-d", url]));
        psql.wait(PATIENCE).success().then(|| psql.stdout().trim_end().into())
    }

    #[track_caller]
    pub fn wait_for(&self, sql: &str, result: &str) {
        wait_until(&format!("{sql} to give {result}"), || self.sql(sql) == result);
    }

    /// A file that the server, psql and PgBouncer may read. Gives its path.
    pub fn write(&self, name: &str, text: &str) -> String {
        let path = self.folder.path().join(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
        hand_over(&path);
        path.display().to_string()
    }

    fn command(&self, program: &str) -> Command {
        self.as_owner(Command::new(programs().join(program)))
    }

    fn as_owner(&self, mut command: Command) -> Command {
        command
            .env_clear()
            .current_dir(&self.folder)
            .env("HOME", self.folder.path())
            .env("PGCLIENTENCODING", "UTF8");
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    /// SIGKILL would leave its shared memory behind.
    fn drop(&mut self) {
        if self.process.as_mut().is_some_and(|process| process.status().is_none()) {
            self.kill();
        }
    }
}

fn hand_over(path: &Path) {
    if rustix::process::geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}

/// Debian keeps them off PATH.
fn programs() -> PathBuf {
    let debian =
        fs::read_dir("/usr/lib/postgresql").into_iter().flatten().map(|it| it.unwrap().path().join("bin"));
    let path = env::var_os("PATH").unwrap_or_default();
    let found =
        env::split_paths(&path).chain(debian).find_map(|folder| folder.join("initdb").canonicalize().ok());
    found.expect("PostgreSQL is missing; scripts/test installs it").with_file_name("")
}
