//! The load generator behind `lapps bench`.
//!
//! Knows nothing of the server but its URL and, if it is given one, its process id.
//! Invariant: a figure is reported only if every byte of every echo and delivery was right.

mod calls;
mod client;
mod connect;
mod crew;
mod dialer;
mod documents;
mod echo;
mod error;
mod fanout;
mod groups;
mod json;
mod messages;
mod meter;
mod options;
mod pacing;
mod payload;
mod plan;
mod process;
mod ramp;
mod report;
mod rpc;
mod scale;
#[cfg(test)]
mod tests;
mod tls;
mod units;

use std::process::ExitCode;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Measure an echo server's rate, latency and CPU time per message
    ///
    /// Each connection writes its messages, waits for all their echoes and writes again; or, with --rate, writes on
    /// a schedule. Every echo is compared with what was sent: a wrong one, a close or a stall ends the run with exit
    /// code 1.
    Echo(echo::Options),
    /// Measure the same for a server that decodes JSON, adds `"ok": true`, and sends the document back
    ///
    /// A document has five fields, two of them objects, and from 278 bytes on a list of small objects. Its strings
    /// differ in every message. A wrong reply, a close or a stall ends the run with exit code 1.
    #[command(mut_arg("size", |it| it.default_value("200").help("Bytes of a document, from 150 up to 1GiB")))]
    #[command(mut_arg("text", |it| it.hide(true)), mut_arg("wrapped", |it| it.hide(true)))]
    Json(echo::Options),
    /// Measure the same for a service of the LAppS protocol whose method `echo` returns its params
    ///
    /// The params are an object, a number, a boolean and a text. Every response is compared with them: a wrong one,
    /// an error, a close or a stall ends the run with exit code 1.
    #[command(mut_arg("size", |it| it.default_value("128").help("Bytes of a request, from 72 up to 1GiB")))]
    #[command(mut_arg("text", |it| it.hide(true)), mut_arg("wrapped", |it| it.hide(true)))]
    Rpc(echo::Options),
    /// Measure how fast an echo server takes connections, and what an idle one costs
    ///
    /// Each connection is opened, has one message echoed and is then held idle. A wrong echo, a close or a stall
    /// ends the run with exit code 1.
    Scale(scale::Options),
    /// Measure a server that relays each message to all subscribers
    ///
    /// One publisher writes its messages, waits until every subscriber has them and writes again; or, with --rate,
    /// writes on a schedule. A wrong, missing, repeated or reordered delivery ends the run with exit code 1. What
    /// arrives before publishing begins, such as a greeting, is passed over, and so is all that the publisher gets.
    Fanout(fanout::Options),
    /// Measure how many new connections an echo server takes a second, and what each costs
    ///
    /// Each connection opens, has one message echoed and closes, and another takes its place. No TLS session is
    /// resumed.
    Connect(connect::Options),
    /// Add clients to an echo server, step by step, until the 95th percentile of the round trips passes a limit
    ///
    /// Each client sends on a schedule, and a round trip counts from when its message was due.
    Ramp(ramp::Options),
}

/// Writes the report to stdout, and progress, warnings and errors to stderr.
pub fn run(command: Command) -> ExitCode {
    let outcome = match command {
        Command::Echo(mut it) => {
            echo::measure(&mut it).and_then(|found| report::print(&found, it.common.json))
        }
        Command::Json(mut it) => {
            json::measure(&mut it).and_then(|found| report::print(&found, it.common.json))
        }
        Command::Rpc(mut it) => rpc::measure(&mut it).and_then(|found| report::print(&found, it.common.json)),
        Command::Fanout(mut it) => {
            fanout::measure(&mut it).and_then(|found| report::print(&found, it.common.json))
        }
        Command::Connect(it) => connect::measure(&it).and_then(|found| report::print(&found, it.common.json)),
        Command::Ramp(it) => ramp::measure(&it).and_then(|found| report::print(&found, it.common.json)),
        Command::Scale(it) => scale::measure(&it).and_then(|found| report::print(&found, it.common.json)),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
