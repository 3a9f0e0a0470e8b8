//! `/metrics`, for Prometheus. Labels come only from the configuration, the code and from fixed lists, never from a peer.

use std::collections::BTreeMap;
use std::fmt;
use std::time::UNIX_EPOCH;

use lapps_net::Traffic;
use lapps_rooms::{COMMIT_SECONDS, Figures, WorkerFigures};
use lapps_runtime::meters::{Account, Histogram, Reading, RouteFigures, RouteName, WorkerReading};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{
    DescriptorEncoder, EncodeMetric, MetricEncoder, NoLabelSet, prometheus_text,
};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use super::reply::{self, Reply};
use super::{Admin, State};

type Labels = Vec<(&'static str, String)>;
type Series = (Labels, Box<dyn EncodeMetric + Send + Sync>);

/// The metrics of one moment: each one's name, its help, and its series.
#[derive(Default)]
struct Scrape(Vec<(&'static str, &'static str, Vec<Series>)>);

impl Admin {
    pub(super) fn metrics(&self) -> Reply {
        let (mut reading, mut scrape) = (self.process.meters.read(), Scrape::default());
        // A counter that appears only with its first event would hide that event from `rate`.
        self.board.services().iter().for_each(|it| _ = reading.services.entry(it.name.clone()).or_default());
        self.add_process(&mut scrape, &reading);
        self.add_workers(&mut scrape, &reading);
        add_services(&mut scrape, &reading);
        add_routes(&mut scrape, &self.process.meters.routes.read());
        add_rooms(&mut scrape, &self.process.room_figures());
        let (mut registry, mut text) = (Registry::with_prefix("lapps"), String::new());
        registry.register_collector(Box::new(scrape));
        prometheus_text::encode(&mut text, &registry).expect("a string takes any text");
        reply::content(prometheus_text::CONTENT_TYPE, text)
    }

    fn add_process(&self, scrape: &mut Scrape, reading: &Reading) {
        let build = vec![
            ("version", env!("CARGO_PKG_VERSION").into()),
            ("io", self.process.platform.backend().to_string()),
        ];
        scrape.add("build_info", "The version and the reactor.", [(build, flag(true))]);
        let start = self.started.1.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        scrape.add("start_time_seconds", "When the process started.", [(vec![], ConstGauge::new(start))]);
        scrape.add("ready", "Whether /readyz passes.", [(vec![], flag(self.obstacles(reading).is_empty()))]);
        let limit = ConstGauge::new(self.process.settings.max_connections as f64);
        scrape.add("connections_limit", "The most connections that the process takes.", [(vec![], limit)]);
        let budget = &self.process.budget;
        let bytes = |bytes: usize| [(vec![], ConstGauge::new(bytes as u64))];
        scrape.add(
            "buffer_budget_bytes",
            "The limit on the buffers of all connections.",
            bytes(budget.limit_bytes),
        );
        scrape.add("buffer_budget_used_bytes", "What counts against it.", bytes(budget.used_bytes()));
        let drops = ConstCounter::new(budget.drops());
        scrape.add("buffer_budget_drops", "Connections that were dropped to keep it.", [(vec![], drops)]);
        scrape.add(
            "certificate_outdated",
            "Whether the TLS files have changed to a pair that cannot be used.",
            self.certificate.iter().map(|it| (vec![], flag(it.is_outdated()))),
        );
        scrape.add(
            "service_up",
            "Whether the service runs.",
            self.board.services().iter().map(|it| (of(&it.name), flag(it.state == State::Running))),
        );
        let brokers = self.process.broker_states();
        let brokers = || brokers.iter().map(|(name, status)| (of(name), status));
        scrape.add(
            "broker_connected",
            "Whether the application is connected to every shard of the broker.",
            brokers().map(|(labels, it)| (labels, flag(it.has_all_shards))),
        );
        scrape.add(
            "broker_backlog_bytes",
            "What waits to be sent to the broker.",
            brokers().map(|(labels, it)| (labels, ConstGauge::new(it.backlog_bytes as u64))),
        );
        scrape.add(
            "lost_publishes",
            "Publishes with `wait = false` that have failed.",
            brokers().map(|(labels, it)| (labels, ConstCounter::new(it.lost_publishes))),
        );
    }

    fn add_workers(&self, scrape: &mut Scrape, reading: &Reading) {
        let workers = || reading.workers.iter().map(|it| (with(&it.service, "worker", it.number), it));
        let mut gauge = |name, help, read: &dyn Fn(&WorkerReading) -> u64| {
            scrape.add(name, help, workers().map(|(labels, it)| (labels, ConstGauge::new(read(it)))));
        };
        gauge("connections", "Clients' sockets, in any state.", &|it| it.figures.levels.connections);
        gauge("websockets", "Open WebSockets.", &|it| it.figures.levels.websockets);
        gauge("buffered_bytes", "Output that waits for slow readers.", &|it| {
            it.figures.levels.buffered_bytes
        });
        gauge("lua_memory_bytes", "Lua's memory, with its garbage.", &|it| it.figures.levels.lua_bytes);
        gauge("worker_stuck", "Whether the worker fails /healthz.", &|it| self.is_stuck(it).into());
        let busy =
            workers().map(|(labels, it)| (labels, ConstCounter::new(it.figures.turns.sum.as_secs_f64())));
        scrape.add("worker_busy_seconds", "Time spent in turns of the loop.", busy);
    }
}

fn add_services(scrape: &mut Scrape, reading: &Reading) {
    let services = || reading.services.iter();
    let mut counter = |name, help, read: fn(&Account) -> u64| {
        scrape.add(name, help, services().map(|(service, it)| (of(service), ConstCounter::new(read(it)))));
    };
    counter("websockets_opened", "Upgrades to WebSocket.", |it| it.figures.traffic.opened);
    counter("messages_received", "WebSocket messages received.", |it| it.figures.traffic.messages_received);
    counter("messages_sent", "WebSocket messages queued for sending.", |it| it.figures.traffic.messages_sent);
    counter("received_bytes", "Bytes read from sockets.", |it| it.figures.traffic.bytes_received);
    counter("sent_bytes", "Bytes written to sockets.", |it| it.figures.traffic.bytes_sent);
    counter("lua_errors", "Handlers, callbacks and loads that have failed.", |it| it.errors);

    let mut split = |name, help, label, values: &[&str], read: fn(&Traffic) -> &[u64]| {
        let series = services().flat_map(|(service, account)| {
            let counts = values.iter().zip(read(&account.figures.traffic));
            counts.map(|(value, &count)| (with(service, label, value), ConstCounter::new(count)))
        });
        scrape.add(name, help, series);
    };
    split("websockets_closed", "Closes of WebSockets.", "cause", &Traffic::CAUSES, |it| &it.closed);
    let classes = ["2xx", "3xx", "4xx", "5xx"];
    split("http_responses", "HTTP responses, refused upgrades too.", "class", &classes, |it| &it.responses);

    let handlers = services().map(|(service, it)| (of(service), Durations::from(it.figures.handlers)));
    scrape.add(
        "handler_duration_seconds",
        "A sample of message and request handlers, with their waits.",
        handlers,
    );
    let turns = services().map(|(service, it)| (of(service), Durations::from(it.figures.turns)));
    scrape.add("loop_lag_seconds", "Turns of the loop, for which a new event has to wait.", turns);
}

fn add_routes(scrape: &mut Scrape, routes: &BTreeMap<RouteName, RouteFigures>) {
    let labels =
        |it: &RouteName| [with(&it.service, "method", &it.method), vec![("route", it.path.clone())]].concat();
    let responses = routes.iter().flat_map(|(name, figures)| {
        (1..).zip(figures.responses).map(|(digit, count)| {
            ([labels(name), vec![("class", format!("{digit}xx"))]].concat(), ConstCounter::new(count))
        })
    });
    scrape.add("route_responses", "Responses, by the route as it was declared.", responses);
    let durations = routes.iter().map(|(name, it)| (labels(name), Durations::from(it.durations)));
    scrape.add("route_duration_seconds", "From a request to the head of its response.", durations);
}

fn add_rooms(scrape: &mut Scrape, applications: &[(String, Figures)]) {
    let mut gauge = |name, help, read: fn(&WorkerFigures) -> usize| {
        let series = applications.iter().flat_map(|(service, figures)| {
            let workers = figures.workers.iter();
            workers.map(|it| (with(service, "worker", it.worker), ConstGauge::new(read(it) as u64)))
        });
        scrape.add(name, help, series);
    };
    gauge("rooms_awake", "Rooms that the worker owns.", |it| it.awake);
    gauge("room_members", "The members of those rooms.", |it| it.members);
    gauge("room_mailbox_depth", "What waits in the mailboxes of those rooms.", |it| it.waiting);

    let applications = || applications.iter().map(|(service, figures)| (of(service), figures));
    let commits = applications()
        .map(|(labels, it)| (labels, Durations::new(COMMIT_SECONDS, &it.commits, it.commit_seconds)));
    scrape.add(
        "room_commit_duration_seconds",
        "From the start of a commit until the store confirms it.",
        commits,
    );
    let failures = applications().map(|(labels, it)| (labels, ConstCounter::new(it.failed_commits)));
    scrape.add("room_failed_commits", "Tries to commit that the store has not confirmed.", failures);
}

fn of(service: &str) -> Labels {
    vec![("service", service.into())]
}

fn with(service: &str, label: &'static str, value: impl ToString) -> Labels {
    vec![("service", service.into()), (label, value.to_string())]
}

fn flag(holds: bool) -> ConstGauge<i64> {
    ConstGauge::new(holds.into())
}

impl Scrape {
    fn add<M: EncodeMetric + Send + Sync + 'static>(
        &mut self,
        name: &'static str,
        help: &'static str,
        series: impl IntoIterator<Item = (Labels, M)>,
    ) {
        self.0.push((
            name,
            help,
            series.into_iter().map(|(labels, it)| (labels, Box::new(it) as _)).collect(),
        ));
    }
}

impl fmt::Debug for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Scrape")
    }
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, help, series) in &self.0 {
            let Some((labels, first)) = series.first() else { continue };
            let mut family = encoder.encode_descriptor(name, help, None, first.metric_type())?;
            if labels.is_empty() {
                first.encode(family)?;
            } else {
                series
                    .iter()
                    .try_for_each(|(labels, metric)| metric.encode(family.encode_family(labels)?))?;
            }
        }
        Ok(())
    }
}

#[derive(Debug)]
struct Durations {
    buckets: Vec<(f64, u64)>,
    sum_seconds: f64,
}

impl Durations {
    /// The last count is of those past the last bound.
    fn new(bounds: impl IntoIterator<Item = f64>, counts: &[u64], sum_seconds: f64) -> Self {
        let bounds = bounds.into_iter().chain([f64::INFINITY]);
        Self { buckets: bounds.zip(counts.iter().copied()).collect(), sum_seconds }
    }
}

impl From<Histogram> for Durations {
    fn from(histogram: Histogram) -> Self {
        Self::new(Histogram::bounds_seconds(), &histogram.counts, histogram.sum.as_secs_f64())
    }
}

impl EncodeMetric for Durations {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        let count = self.buckets.iter().map(|it| it.1).sum();
        encoder.encode_histogram::<NoLabelSet>(self.sum_seconds, count, &self.buckets, None)
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}
