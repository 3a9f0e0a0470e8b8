//! HTTP, TCP, databases, tokens and passwords, against real servers.

mod crypto;
mod examples;
mod fetch;
mod jwt;
mod listen;
mod migrations;
mod pgbouncer;
mod postgres;
mod postgres_login;
mod postgres_pool;
mod redis;
mod round_trips;
mod sqlite;
mod streams;
mod tcp;
mod tokens;
mod upstream;

use std::fs;
use std::net::IpAddr;
use std::process::Command;

use super::harness::*;

/// For the statements of a test. It is one line, so that they keep their line numbers.
const CHECKS: &str = "\
    local function show(value) \
      return type(value) == 'table' and select(2, pcall(app.cbor.encode, value)) or type(value) .. ' ' .. tostring(value) \
    end \
    function same(got, wanted) \
      if show(got) ~= show(wanted) then error(('got %q, not %q'):format(show(got), show(wanted)), 2) end \
    end \
    function mentions(text, part) \
      if not tostring(text):find(part, 1, true) then error(('%q lacks %q'):format(tostring(text), part), 2) end \
    end \
    function raises(part, ...) \
      local ok, problem = pcall(...) \
      if ok or not tostring(problem):find(part, 1, true) then error(('%q lacks %q'):format(tostring(problem), part), 2) end \
      return problem \
    end ";

/// Logs all it can, so that a secret would show.
fn start(io: Io, settings: Value, source: &str, variables: &[(&str, &str)]) -> Server {
    let home = home(io, settings, &format!("{CHECKS}{source}"));
    home.start_with(|command| {
        without_proxy(command).env("LAPPS_LOG_LEVEL", "debug").envs(variables.iter().copied())
    })
}

/// The Lua blocks of a page of the reference.
fn examples_of(page: &str) -> String {
    blocks(&format!("docs/reference/{page}"), "lua").concat()
}

/// A certificate that names this address, and not localhost.
fn identity_for(ip: IpAddr, digest: &str) -> Identity {
    let identity = Identity::new(EC_KEY);
    fs::write(identity.path("names"), format!("subjectAltName = IP:{ip}")).unwrap();
    let leaf = identity.openssl(&format!(
        "x509 -req -in csr -CA middle.pem -CAkey middle.key -set_serial 2 -extfile names -{digest}"
    ));
    fs::write(identity.path("bundle.pem"), leaf + &identity.read("middle.pem")).unwrap();
    identity
}

#[track_caller]
fn assert_keeps_secret(server: &mut Server, secret: &str) {
    server.stop();
    assert!(!server.stderr().contains(secret), "{secret} is in the log");
}
