//! `lapps bench echo`: messages on connections that stay open, in a closed or an open loop.

use std::num::NonZero;

use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;

use crate::crew::Crew;
use crate::error::Error;
use crate::messages::Form;
use crate::meter::{Baseline, Cpu, Load, Memory, Metered};
use crate::options::Common;
use crate::pacing::{Pacing, Percentiles};
use crate::plan::Step;
use crate::report::{Report, Row, Setup, cpu_row, memory_row};
use crate::units::show_number;

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Accept a reply that has the payload anywhere in it, such as in a JSON object (use --text for that)
    #[arg(long)]
    wrapped: bool,

    /// Only one of every N connections writes, and all N must get the reply. Each `:group` in the URL is replaced by
    /// a number that those N share, so that the server can subscribe them to one topic.
    #[arg(long, value_name = "N", default_value_t = 1, conflicts_with = "rate")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    group: u32,

    #[command(flatten)]
    pacing: Pacing,

    #[command(flatten)]
    pub(crate) common: Common,
}

#[derive(Debug, Serialize)]
pub struct Figures {
    #[serde(flatten)]
    setup: Setup,
    frames_per_write: u32,
    scheduled_per_second: Option<u32>,
    connections_per_second: f64,
    started_at: f64,
    seconds: f64,
    messages: u64,
    messages_per_second: f64,
    /// In one direction.
    payload_bytes_per_second: f64,
    round_trip_ns: Percentiles,
    /// The client's own part of the round trips of an open loop.
    send_delay_ns: Option<Percentiles>,
    server_cpu_ns_per_message: Option<Cpu>,
    server_resident_bytes: Option<Memory>,
    #[serde(flatten)]
    load: Load,
}

pub fn measure(Options { wrapped, group, pacing, common }: &mut Options) -> Result<Figures, Error> {
    if *wrapped && common.form == Form::Bare {
        common.form = Form::Wrapped;
    }
    if *group > 1 && u64::from(common.connections) % (u64::from(*group) * u64::from(common.threads)) != 0 {
        return Err(Error::Options("--connections must be a multiple of --group times --threads"));
    }
    common.group = NonZero::new(*group);
    pacing.check(common, common.connections)?;
    let baseline = common.pid.map(Baseline::take).transpose()?;
    let crew = Crew::start(common, None)?;
    let opening = Metered::step(None, || crew.open(common.connections, false))?;
    let echo = |label, time| crew.run(label, Step::Echo(pacing.begin(common.connections, time)), time);
    if !pacing.warm_up.is_zero() {
        echo("warming up", pacing.warm_up)?;
    }
    let echoing = Metered::step(common.pid, || echo("measuring", pacing.duration))?;
    let figures = Figures {
        setup: Setup::new(common, &crew),
        frames_per_write: pacing.frames,
        scheduled_per_second: pacing.rate,
        connections_per_second: opening.per_second(),
        started_at: echoing.started_at,
        seconds: echoing.seconds,
        messages: echoing.tally.count,
        messages_per_second: echoing.per_second(),
        payload_bytes_per_second: echoing.per_second() * common.size as f64,
        round_trip_ns: Percentiles::of(&echoing.tally.latencies_ns),
        send_delay_ns: pacing.rate.map(|_| Percentiles::of(&echoing.tally.delays_ns)),
        server_cpu_ns_per_message: echoing.server_cpu_ns,
        server_resident_bytes: baseline.map(|it| it.compare(common.connections)).transpose()?,
        load: echoing.load,
    };
    crew.close()?;
    Ok(figures)
}

impl Report for Figures {
    fn rows(&self) -> Vec<Row> {
        let (messages, frames) = (HumanCount(self.messages), self.frames_per_write);
        let (rate, bytes) = (show_number(self.messages_per_second), self.payload_bytes_per_second as u64);
        let mut rows = self.setup.rows(self.connections_per_second);
        rows.push(("Echoes", format!("{messages} in {:.2}s, {frames} a write, all correct", self.seconds)));
        rows.push(("Rate", format!("{rate} messages a second, {}/s each way", HumanBytes(bytes))));
        rows.push(self.round_trip_ns.row("Round trip"));
        rows.extend(self.send_delay_ns.map(|delays| delays.row("Sent late by")));
        rows.extend(self.server_cpu_ns_per_message.map(|cpu| cpu_row(cpu, "message")));
        rows.extend(self.server_resident_bytes.map(|memory| memory_row(memory, "busy connection")));
        rows
    }

    fn load(&self) -> Load {
        self.load
    }
}
