//! Running in production: the admin port and its commands, the drain, certificates, and proxies.

mod access;
mod certificates;
mod control;
mod drain;
mod haproxy;
mod health;
mod metrics;
mod nginx;
mod orphans;
mod proxies;
mod proxy_protocol;
mod requests;
mod rooms;
mod succession;

use std::net::{SocketAddr, TcpStream};
use std::process::Command;

use crate::support::*;

const ADMIN: [&str; 2] = ["--admin", "0"];
const ECHO: &str = "app.ws('/echo', function(conn, data, kind) conn:send(data, kind) end)\n";

const WHO: &str = "app.get('/ip', function(req) return req.ip end)
    app.ws('/ip/ws', {
      auth = function(req) app.sleep(0) return {id = req.ip} end,
      open = function(conn) conn:send(conn.user.id .. ' ' .. conn.ip) end,
      message = print,
    })";

/// The admin port of a server.
#[derive(Clone, Copy)]
pub struct Admin(pub SocketAddr);

#[track_caller]
fn start(home: Installation) -> (Server, Admin) {
    let server = home.start_with(|command| command.args(ADMIN));
    let admin = Admin::of(&server);
    (server, admin)
}

/// For a proxy that stays in the foreground, as one process.
#[track_caller]
fn start_proxy(command: &mut Command, address: SocketAddr) -> Process {
    let mut proxy = Process::spawn(command);
    wait_until("the proxy to listen", || {
        assert_eq!(proxy.status(), None, "the proxy did not start");
        TcpStream::connect(address).is_ok()
    });
    proxy
}

/// An upgrade as a browser sends it from a page at `origin`.
fn upgrade_from(origin: &str, host: &str, target: &str, headers: &str) -> String {
    request_with(target, headers).replace("Host: localhost", &format!("Host: {host}\r\nOrigin: {origin}"))
}

/// The status and the body of the response to a request that ends its connection.
#[track_caller]
fn exchange(mut client: Client, line: &str, headers: &str) -> (u16, String) {
    let host = if headers.contains("Host:") { "" } else { "Host: localhost\r\n" };
    let status = client
        .write(format!("{line} HTTP/1.1\r\n{host}Connection: close\r\n{headers}\r\n"))
        .response()
        .status;
    (status, String::from_utf8(client.read_to_end()).unwrap())
}

impl Admin {
    #[track_caller]
    pub fn of(process: &Process) -> Self {
        let find =
            || Some(process.stderr().split_once("admin on http://")?.1.split_once('\n')?.0.parse().unwrap());
        wait_until("the admin port", || find().is_some());
        Self(find().unwrap())
    }

    #[track_caller]
    fn ask(self, line: &str, headers: &str) -> (u16, String) {
        exchange(Client::dial(self.0), line, headers)
    }

    #[track_caller]
    fn get(self, path: &str) -> (u16, String) {
        self.ask(&format!("GET {path}"), "")
    }

    #[track_caller]
    fn wait_for(self, path: &str, status: u16) -> String {
        let mut answer = (0, String::new());
        wait_until(&format!("{status} from {path}"), || {
            answer = self.get(path);
            answer.0 == status
        });
        answer.1
    }

    /// The values of the series that start like this.
    #[track_caller]
    fn series(self, start: &str) -> Vec<f64> {
        let text = self.get("/metrics").1;
        let lines = text.lines().filter(|line| line.starts_with(start));
        lines.map(|line| line.rsplit_once(' ').unwrap().1.parse().unwrap()).collect()
    }

    #[track_caller]
    pub fn sum(self, start: &str) -> f64 {
        let series = self.series(start);
        assert!(!series.is_empty(), "no series starts with {start}");
        series.iter().sum()
    }

    /// A worker publishes after it has written, so a figure may come after the reply that it counts.
    #[track_caller]
    pub fn expect(self, start: &str, value: impl Into<f64>) {
        let value = value.into();
        case((start, self.sum(start)));
        wait_until(&format!("{start} to be {value}"), || self.sum(start) == value);
    }

    fn command(self, home: &Installation, words: &[&str]) -> Command {
        let mut command = home.command();
        command.args(words).arg(format!("--admin={}", self.0));
        command
    }

    /// Runs a command of `lapps`, and gives its stdout if it is to succeed, or else its stderr.
    #[track_caller]
    fn run(self, home: &Installation, words: &[&str], code: i32) -> String {
        let process = Process::finish(&mut self.command(home, words), code);
        if code == 0 { process.stdout() } else { process.stderr() }
    }
}
