//! `lapps status`: a running server's state, a row for each service, and the rooms of each worker.

use std::fmt::Write;
use std::process::ExitCode;

use reqwest::Method;
use serde_json::Value;

use super::remote::{Remote, conclude};
use crate::logging::Escaping;

const HEADINGS: [&str; 10] =
    ["SERVICE", "KIND", "PATH", "STATE", "INSTANCES", "CONNECTIONS", "RECEIVED", "SENT", "LUA", "ERRORS"];

const ROOM_HEADINGS: [&str; 4] = ["WORKER", "AWAKE", "MEMBERS", "WAITING"];

/// It fails unless the server is ready, so that it can be a container's health check.
pub fn status(remote: &Remote) -> ExitCode {
    let parse = |body: String| serde_json::from_str(&body).map_err(|error| format!("error: {error}\n"));
    let status: Value = match remote.ask(Method::GET, "/api/status").and_then(parse) {
        Ok(status) => status,
        Err(text) => return conclude(Err(text)),
    };
    let obstacles = list(&status["obstacles"]);
    let verdict = if obstacles.is_empty() { "ready" } else { "not ready" };
    let uptime = span(status["uptime"].as_f64().unwrap_or_default() as u64);
    let mut report =
        format!("lapps {} on {}, up {uptime}: {verdict}\n", text(&status["version"]), text(&status["io"]));
    report.extend(obstacles.iter().map(|obstacle| format!("  {}\n", text(obstacle))));
    if status["is_certificate_outdated"] == true {
        report += "  the new TLS files cannot be used, and the old certificate is still in use\n";
    }
    let rows = list(&status["services"]).iter().map(row);
    report += &format!("\n{}", table(HEADINGS, rows));
    report.extend(list(&status["rooms"]).iter().map(|it| rooms(it, &status["host"])));
    let printed = conclude(Ok(report));
    if obstacles.is_empty() { printed } else { ExitCode::FAILURE }
}

fn row(service: &Value) -> [String; HEADINGS.len()] {
    let (own, figure) = (|key: &str| text(&service[key]), |key: &str| text(&service["figures"][key]));
    let lua_mebibytes = service["figures"]["lua_bytes"].as_f64().unwrap_or_default() / f64::from(1 << 20);
    [
        own("name"),
        own("kind"),
        own("path"),
        own("state"),
        own("instances"),
        figure("connections"),
        figure("messages_received"),
        figure("messages_sent"),
        format!("{lua_mebibytes:.1} MiB"),
        own("errors"),
    ]
}

fn rooms(figures: &Value, host: &Value) -> String {
    let commits: u64 = list(&figures["commits"]).iter().filter_map(Value::as_u64).sum();
    let mean_ms = figures["commit_seconds"].as_f64().unwrap_or_default() * 1000.0 / commits.max(1) as f64;
    let row = |worker: &Value| ["number", "awake", "members", "waiting"].map(|key| text(&worker[key]));
    format!(
        "\nRooms of `{}` on {}; commits: {commits}, of {mean_ms:.1} ms on average; failed: {}\n{}",
        text(&figures["service"]),
        text(host),
        text(&figures["failed_commits"]),
        table(ROOM_HEADINGS, list(&figures["workers"]).iter().map(row)),
    )
}

fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows = Vec::from_iter([headings.map(String::from)].into_iter().chain(rows));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        String::from_iter(cells).trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    let mut shown = String::new();
    let _ = match value {
        Value::Null => shown.write_str("-"),
        Value::String(text) => Escaping::new(&mut shown).write_str(text),
        other => write!(shown, "{other}"),
    };
    shown
}

fn span(seconds: u64) -> String {
    match seconds {
        ..60 => format!("{seconds} s"),
        60..3600 => format!("{} min", seconds / 60),
        3600..86_400 => format!("{} h {} min", seconds / 3600, seconds % 3600 / 60),
        _ => format!("{} d {} h", seconds / 86_400, seconds % 86_400 / 3600),
    }
}
