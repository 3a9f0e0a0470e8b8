// The servers. `command` gives the arguments that start one as a single process, and `serves` the rows that it is on.
// `path`, `clientFlags` and `dialect` say where a client must treat one differently.
import { join } from "node:path";

import { KIB, MIB } from "./rows.js";
import { BENCH, BUN, ROOT, alteredInstallation, dataFolder, findWorkerd, nginxConfiguration } from "./setup.js";

const DEFAULT_MESSAGE_BYTES_MAX = 16 * MIB;
const FLOOR_BUFFER_BYTES = 16 * KIB;

/** No peer speaks the LAppS protocol or runs the same Lua, so on these rows each lapps has a twin to compare with. */
const TWINS = {
  rpc: { title: "raw echo", change: { work: "echo" } },
  heavy: { title: "1 worker", change: { workers: 1 } },
  detached: { title: "waiting", change: { waits: true } },
  shards: { title: "one broker", change: { shards: 1 } },
};

const isPastDefault = (row) => row.bytes > DEFAULT_MESSAGE_BYTES_MAX;
const isRealWork = (row) => ["json", "postgres", "redis", "topics"].includes(row.work) || row.posts;
const isForPeers = (row) => !TWINS[row.work] && !isRealWork(row) && !row.shards && !row.rooms;

const lapps = (io, path, { row, port, adminPort, setup }) => [
  ...[setup.lapps, "run", path, "--listen", `127.0.0.1:${port}`, "--workers", row.workers ?? 1, "--io", io],
  ...(row.tls ? ["--tls-cert", setup.cert, "--tls-key", setup.key] : []),
  ...(row.rooms && !row.shards ? ["--data", dataFolder(setup)] : []),
  ...(adminPort ? ["--admin", `127.0.0.1:${adminPort}`] : []),
];

const application = (io) => ({
  name: `lapps-app-${io}`,
  isOurs: true,
  serves: () => true,
  command: (run) => lapps(io, join(BENCH, run.row.rooms ? "rooms" : "app"), run),
  env: (row) => ({ MESSAGE_BYTES_MAX: isPastDefault(row) ? row.bytes : undefined }),
  path: (row) => row.work === "rpc" && "/rpc",
});

/** The same application with the option `receive`, on the rows that have a use for it. */
const receiving = (io) => ({
  ...application(io),
  name: `lapps-receive-${io}`,
  serves: (row) => ["json", "topics", "echo", "fanout", "latency"].includes(row.work),
  env: (row) => ({ ...application(io).env(row), RECEIVE: "yes" }),
});

const service = (io) => ({
  name: `lapps-service-${io}`,
  isOurs: true,
  serves: (row) => row.work !== "http" && !isRealWork(row) && !row.shards && !row.rooms,
  command: (run) => lapps(io, installationFor(run), run),
  clientFlags: (row) => (row.work === "fanout" ? ["--text", "--wrapped"] : []),
});

function installationFor({ row, port, setup }) {
  const [services, echo] = [join(BENCH, "services"), join(ROOT, "examples/echo")];
  const altered = (folder, changes) => alteredInstallation(folder, changes, port, setup);
  if (row.work === "rpc") return join(ROOT, "examples/rpc-echo");
  if (row.work === "fanout") return services;
  if (row.work === "heavy") return altered(services, { instances: row.workers });
  return isPastDefault(row) ? altered(echo, { max_inbound_message_size: row.bytes }) : echo;
}

/** Far below the rate of `latency`, a server would show only how long its backlog is. */
const isForSlowPeers = (row) => isForPeers(row) && row.work !== "latency";

const workerd = {
  name: "workerd",
  needs: "npm",
  serves: (row) => row.work === "counter",
  // For its JavaScript to be compiled, and because a pass over 1,000 databases takes long.
  extraSeconds: () => 2,
  env: () => ({ GATHERS: undefined }),
  command: ({ port, setup }) => [
    ...[findWorkerd(), "serve", join(BENCH, "peers/workerd.capnp"), "--experimental"],
    ...["--socket-addr", `http=127.0.0.1:${port}`, "--directory-path", `data=${dataFolder(setup)}`],
  ],
};

export const BUILT_IN = [
  ...[application, receiving, service].flatMap((face) => ["uring", "epoll"].map(face)),
  {
    name: "bun",
    needs: "npm",
    serves: (row) => isForPeers(row) || isRealWork(row),
    command: () => [BUN, join(BENCH, "peers/bun-server.js")],
  },
  {
    name: "nginx",
    needs: "nginx",
    // Its frame library unmasks byte by byte, in a buffer of the message's size.
    serves: (row) => isForSlowPeers(row) && !isPastDefault(row),
    command: (run) => [run.setup.nginx, "-p", run.setup.folder, "-e", "stderr", "-c", nginxConfiguration(run)],
  },
  {
    name: "express",
    needs: "npm",
    serves: isForSlowPeers,
    // Before the warm-up, and on the run. Without them its JavaScript would not be compiled yet, and it would answer
    // too few requests to outweigh wrk's connecting.
    extraSeconds: (row) => ({ http: 3, connect: 1 })[row.work],
    command: () => [process.execPath, join(BENCH, "peers/express-server.js")],
  },
  workerd,
  {
    ...workerd,
    name: "workerd-gathering",
    serves: (row) => workerd.serves(row) && row.kind === "durable",
    env: () => ({ GATHERS: "yes" }),
  },
  {
    name: "colyseus",
    needs: "npm",
    serves: (row) => row.work === "game",
    dialect: "colyseus",
    command: () => [BUN, join(BENCH, "peers/colyseus-server.js")],
    env: () => ({ NODE_ENV: "production" }),
  },
  {
    name: "floor",
    needs: "floor",
    isFloor: true,
    serves: (row) => ["echo", "latency", "connect"].includes(row.work) && !row.tls,
    command: ({ row, setup }) => [setup.floor, row.bytes * row.frames > FLOOR_BUFFER_BYTES ? "epoll" : "uring"],
    clientFlags: () => ["--unmasked"],
  },
];

/** With `exec` the server takes over the shell's process, which is the one that is measured. */
export function givenPeer(name, command, isPublisher) {
  const serves = isPublisher ? (row) => row.work === "publish" : isForPeers;
  return { name, isGiven: true, serves, command: () => ["sh", "-c", `exec ${command}`] };
}

export function contestantsFor(row, chosen) {
  const [serving, twin] = [chosen.filter((contestant) => contestant.serves(row)), TWINS[row.work]];
  return twin ? serving.flatMap((ours) => [ours, twinOf(ours, twin.title, twin.change)]) : serving;
}

/** The same server, to be compared with `original` alone, on a row with that `change`. */
export function twinOf(original, title, change = {}) {
  return { ...original, name: `${original.name}, ${title}`, isOurs: false, twinOf: original.name, change };
}
