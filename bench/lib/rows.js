// The workloads. `work` says what the client does, and `frames` how many messages are in one write.
// On a row that is `alone`, the servers run one after another and not in short turns. `effort` multiplies its times.

export const KIB = 1024;
export const MIB = 1024 * KIB;

const row = (work, always) => (name, connections, bytes, more) => ({
  ...{ name, work, connections, bytes, frames: 1, effort: 1 },
  ...always,
  ...more,
});
const [echo, rpc, fanout, connect, heavy] = ["echo", "rpc", "fanout", "connect", "heavy"].map((work) => row(work));
const [json, postgres, redis] = ["json", "postgres", "redis"].map((work) => row(work, { effort: 2 }));
const topics = row("topics", { effort: 4 });
const http = row("http", { effort: 2 });
const idle = row("idle", { alone: true, rounds: 1 });
const latency = row("latency", { alone: true, effort: 6 });
const THROUGH_BROKER = { alone: true, effort: 4, shards: 1, waits: true };
const [publish, detached, shards] = ["publish", "detached", "shards"].map((work) => row(work, THROUGH_BROKER));
// A disk or a timer goes on while its server is stopped, so rooms cannot run in turns.
const [counter, game, failover] = ["counter", "game", "failover"].map((work) => row(work, { alone: true }));
const weight = row("weight", { alone: true, rounds: 1 });

export const ROWS = [
  json("json-200", 400, 200),
  json("json-burst-50", 100, 200, { frames: 50 }),
  json("json-3700", 400, 3_700),
  postgres("postgres", 200, 20),
  redis("redis", 200, 20),
  topics("topics", 10_000, 200, { group: 10 }),
  http("http-json", 1_000, 200, { path: "/json", posts: true }),
  echo("echo-64", 400, 64),
  echo("tls-128", 240, 128, { tls: true }),
  echo("tls-512", 240, 512, { tls: true }),
  echo("tls-1k", 240, KIB, { tls: true }),
  echo("tls-8k", 240, 8 * KIB, { tls: true }),
  echo("burst-10", 10_000, 20, { frames: 10, effort: 4 }), // One pass over them takes 0.2 s.
  echo("burst-500", 100, 20, { frames: 500 }),
  echo("identical-64", 400, 64, { identical: true, isOptional: true }),
  echo("identical-burst-500", 100, 20, { frames: 500, identical: true, isOptional: true }),
  echo("large-256k", 20, 256 * KIB),
  echo("large-100m", 1, 100 * MIB, { alone: true }),
  rpc("rpc-128", 240, 128),
  fanout("fanout-1", 1_000, 64),
  fanout("fanout-200", 1_000, 64, { frames: 200 }),
  http("http-hello", 1_000, 0, { path: "/hello/world" }),
  http("http-static", 1_000, KIB, { path: "/static/page.txt" }),
  idle("idle-plain-1900", 1_900, 64),
  idle("idle-plain-19000", 19_000, 64),
  idle("idle-tls-1900", 1_900, 64, { tls: true }),
  idle("idle-tls-19000", 19_000, 64, { tls: true }),
  latency("latency", 10_000, 64),
  connect("connect-plain", 64, 64),
  connect("connect-tls", 64, 64, { tls: true }),
  heavy("heavy", 32, 64, { workers: 2 }),
  publish("publish-200", 200, 64),
  detached("publish-detached", 1, 64, { waits: false }),
  shards("publish-shards", 200, 64, { shards: 3 }),
  counter("room-durable-1", 100, 20, { rooms: 1, kind: "durable", effort: 4 }),
  counter("room-durable-1000", 1_000, 20, { rooms: 1_000, kind: "durable", effort: 4 }),
  counter("room-1", 100, 20, { rooms: 1, kind: "plain", effort: 4 }),
  counter("room-1000", 1_000, 20, { rooms: 1_000, kind: "plain", effort: 4 }),
  game("room-game", 2_000, 100, { rooms: 500, effort: 10 }),
  weight("room-memory-awake", 0, 0, { rooms: 100_000, roomsBefore: 1, kind: "plain" }),
  weight("room-memory-unloaded", 0, 0, { rooms: 100_000, roomsBefore: 100_000, kind: "sleepy", unloads: true }),
  failover("room-failover", 0, 0, { rooms: 900, kind: "durable", nodes: 3, shards: 1 }),
];

export function describe(row) {
  const { work, connections, bytes, frames, tls, identical, path, rate, workers, group, posts, kind, unloads, nodes } = row;
  const size = bytes >= MIB ? `${bytes / MIB} MiB` : bytes % KIB ? `${bytes} B` : `${bytes / KIB} KiB`;
  const number = connections.toLocaleString("en");
  const count = `${number} connection${connections === 1 ? "" : "s"}`;
  const durable = kind === "durable" || unloads ? "durable " : "";
  const rooms = `${row.rooms?.toLocaleString("en")} ${durable}room${row.rooms === 1 ? "" : "s"}`;
  const pace = rate ? `${rate.toLocaleString("en")} a second` : "half of a peer's top rate";
  const what = {
    echo: `echo of ${size} on ${count}`,
    rpc: `RPC echo of ${size} on ${count}`,
    fanout: `${size} to ${number} subscribers`,
    json: `decode, change and send ${size} of JSON on ${count}`,
    postgres: `one Postgres row as JSON on ${count}`,
    redis: `a Redis SET and an echo on ${count}`,
    topics: `decode and publish to ${(connections / group).toLocaleString("en")} topics of ${group}`,
    http: `${posts ? "POST" : "GET"} ${path}${bytes ? ` (${size})` : ""} on ${count}`,
    idle: `${count}, idle after one echo`,
    latency: `echo on ${count} at ${pace}`,
    connect: `connect, echo and close, ${number} at a time`,
    heavy: `an echo that computes first, on ${workers} workers`,
    publish: `${number} publishers of ${size} with history, through one broker`,
    detached: `one publisher of ${size} with wait = false`,
    shards: `${number} publishers of ${size} with history, through three shards`,
    counter: `increments in ${rooms} on ${count}`,
    game: `${rooms} of 4, with ${size} broadcast at 20 Hz`,
    weight: `${rooms}, ${unloads ? "unloaded with an alarm" : "awake"}`,
    failover: `kill -9 of one of ${nodes} nodes that share ${rooms}`,
  }[work];
  return [what, frames > 1 && `${frames} a write`, identical && "all identical", tls && "TLS"].filter(Boolean).join(", ");
}
