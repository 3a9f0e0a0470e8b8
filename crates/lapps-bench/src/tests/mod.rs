//! Whole runs, from the command line to the report, against servers that share no code with the client.

mod fanout;
mod faults;
mod refusals;
mod rpc;
mod runs;
mod schedules;
mod server;

use clap::Parser;
use serde_json::Value;

use crate::report::{Report, table};
use crate::{Command, connect, echo, ramp, scale};

#[derive(Parser)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug)]
struct Printed {
    json: Value,
    table: String,
}

fn parse(line: &str) -> Result<Command, String> {
    let words = ["bench"].into_iter().chain(line.split_whitespace());
    CommandLine::try_parse_from(words).map(|it| it.command).map_err(|error| error.to_string())
}

fn bench(line: &str) -> Result<Printed, String> {
    fn print(report: impl Report) -> Printed {
        Printed { json: serde_json::to_value(&report).unwrap(), table: table(&report) }
    }
    let outcome = match parse(line)? {
        Command::Echo(mut options) => echo::measure(&mut options).map(print),
        Command::Json(mut options) => crate::json::measure(&mut options).map(print),
        Command::Rpc(mut options) => crate::rpc::measure(&mut options).map(print),
        Command::Fanout(mut options) => crate::fanout::measure(&mut options).map(print),
        Command::Connect(options) => connect::measure(&options).map(print),
        Command::Ramp(options) => ramp::measure(&options).map(print),
        Command::Scale(options) => scale::measure(&options).map(print),
    };
    outcome.map_err(|error| error.to_string())
}

#[track_caller]
fn assert_fails(line: &str, expected: &str) {
    let error = bench(line).expect_err(line);
    assert!(error.contains(expected), "`{line}` failed with: {error}");
}

/// Makes a test for each reactor from functions that take the value of `--io`.
macro_rules! on_both_reactors {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn uring() {
                super::$test("uring");
            }

            #[test]
            fn epoll() {
                super::$test("epoll");
            }
        }
    )*};
}
use on_both_reactors;
