// What is compared for each kind of work. `cost` and `rate` read a run's report, and a lower cost is better.

const cpu = (unit, units) => ({
  kind: "cpu",
  unit,
  units,
  cost: (report) => report[`server_cpu_ns_per_${unit}`].total,
  rate: (report) => report[`${units}_per_second`],
});

const PER_MESSAGE = cpu("message", "messages");
const PER_CONNECTION = cpu("connection", "connections");
const PER_PUBLISH = cpu("publish", "publishes");
const byRate = (measure) => ({ ...measure, kind: "time", cost: (report) => 1e9 / measure.rate(report), cpu: measure.cost });
const BY_RATE = byRate(PER_PUBLISH);

export const MEASURES = {
  echo: PER_MESSAGE,
  rpc: PER_MESSAGE,
  json: PER_MESSAGE,
  postgres: PER_MESSAGE,
  redis: PER_MESSAGE,
  topics: { ...PER_MESSAGE, unit: "delivery", units: "deliveries" },
  fanout: cpu("delivery", "deliveries"),
  http: cpu("request", "requests"),
  connect: PER_CONNECTION,
  idle: { ...PER_CONNECTION, kind: "memory", cost: (report) => report.server_resident_bytes.per_connection },
  latency: { ...PER_MESSAGE, kind: "latency", cost: (report) => report.round_trip_ns.p99, cpu: PER_MESSAGE.cost },
  heavy: byRate(PER_MESSAGE),
  publish: BY_RATE,
  detached: BY_RATE,
  shards: { ...BY_RATE, kind: "shard", cost: (report) => report.busiest_shard_cpu_ns_per_publish },
  counter: byRate(PER_MESSAGE),
  game: cpu("delivery", "deliveries"),
  weight: { ...cpu("room", "rooms"), kind: "memory", cost: (report) => report.server_resident_bytes.per_room },
  failover: { ...cpu("room", "rooms"), kind: "outage", cost: (report) => report.failover_ns },
};

export const figure = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;

/** One unit for all these nanoseconds, chosen for the least. Returns it, and what shows a time in it. */
export function timeUnit(spreads) {
  const least = Math.min(...spreads.map((spread) => spread?.median ?? Infinity));
  const [unit, nanoseconds] = least >= 1e6 ? ["ms", 1e6] : least >= 1e3 ? ["µs", 1e3] : ["ns", 1];
  return [unit, (time) => figure(time / nanoseconds)];
}
