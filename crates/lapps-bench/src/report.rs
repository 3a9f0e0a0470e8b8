//! Prints a command's figures, as a table or as JSON.

use std::io::{self, Write};

use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;

use crate::crew::Crew;
use crate::error::Error;
use crate::messages::Form;
use crate::meter::{Cpu, Load, Memory};
use crate::options::Common;
use crate::units::{show_nanoseconds, show_number, show_share};

pub type Row = (&'static str, String);

pub trait Report: Serialize {
    fn rows(&self) -> Vec<Row>;
    fn load(&self) -> Load;
}

/// How the run was set up.
#[derive(Debug, Serialize)]
pub struct Setup {
    url: String,
    connections: u32,
    payload_bytes: usize,
    kind: &'static str,
    threads: usize,
    io: String,
}

impl Setup {
    pub fn new(options: &Common, crew: &Crew) -> Self {
        Self {
            url: options.url.to_string(),
            connections: options.connections,
            payload_bytes: options.size,
            kind: match (options.form, options.text) {
                (Form::Rpc, _) => "rpc",
                (Form::Json, _) => "json",
                (_, true) => "text",
                (_, false) => "binary",
            },
            threads: crew.threads(),
            io: crew.backend().to_string(),
        }
    }

    pub fn with_connections(self, connections: u32) -> Self {
        Self { connections, ..self }
    }

    pub fn rows(&self, connections_per_second: f64) -> Vec<Row> {
        let (connections, rate) = (HumanCount(self.connections.into()), show_number(connections_per_second));
        vec![
            ("Server", self.url.clone()),
            ("Client threads", format!("{} on {}", self.threads, self.io)),
            ("Payload", format!("{}, {}", HumanBytes(self.payload_bytes as u64), self.kind)),
            ("Connections", format!("{connections}, opened at {rate} a second")),
        ]
    }
}

pub fn print(report: &impl Report, as_json: bool) -> Result<(), Error> {
    let text =
        if as_json { serde_json::to_string_pretty(report).map_err(io::Error::from)? } else { table(report) };
    writeln!(io::stdout(), "{text}")?;
    if report.load().client_was_bottleneck {
        eprintln!(
            "warning: the client was the bottleneck, so the server may be faster than this\n  \
             help: give the client more cores and --threads, or compare the server's CPU time (--pid)"
        );
    }
    Ok(())
}

pub fn table(report: &impl Report) -> String {
    let Load { client_busy, server_busy, .. } = report.load();
    let server = server_busy.map(|share| format!(", server {}", show_share(share))).unwrap_or_default();
    let busy = ("Busiest thread", format!("client {}{server}", show_share(client_busy)));
    let rows = report.rows().into_iter().chain([busy]);
    rows.map(|(label, value)| format!("{label:16}{value}")).collect::<Vec<_>>().join("\n")
}

pub fn cpu_row(cpu: Cpu, unit: &str) -> Row {
    let parts = cpu.user.zip(cpu.system).map(|(user, system)| {
        format!(" (user {}, system {})", show_nanoseconds(user), show_nanoseconds(system))
    });
    ("Server CPU", format!("{} a {unit}{}", show_nanoseconds(cpu.total), parts.unwrap_or_default()))
}

pub fn memory_row(memory: Memory, connection: &str) -> Row {
    let (each, before, after) =
        (show_number(memory.per_connection), HumanBytes(memory.before), HumanBytes(memory.after));
    ("Server memory", format!("{each} resident bytes for each {connection} (from {before} to {after})"))
}
