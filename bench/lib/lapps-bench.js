// The client of the WebSocket rows.

/** It includes the time in which other servers have their turns. */
const TIMEOUT_SECONDS = 60;

const IDLE_SECONDS = 1;

const COMMANDS = {
  ...Object.fromEntries(["latency", "heavy", "postgres", "redis", "counter"].map((work) => [work, "echo"])),
  idle: "scale",
  topics: "json",
};
const PATHS = {
  ...Object.fromEntries(["fanout", "heavy", "json", "postgres", "redis"].map((work) => [work, `/${work}`])),
  topics: "/topics/:group",
};
const FLAGS = { fanout: ["--subscribe", "subscribe"], postgres: ["--text", "--wrapped"], redis: ["--text"] };

export function loadWithBench(entrant, { duration, warmUp }) {
  const { work, connections, bytes, frames, rate, identical, group } = entrant.row;
  return bench(entrant, COMMANDS[work] ?? work, [
    ...["--connections", connections, "--size", bytes],
    ...(work === "idle" ? ["--hold", IDLE_SECONDS] : ["--duration", duration, "--warm-up", warmUp]),
    ...(frames > 1 ? ["--frames", frames] : []),
    ...(rate ? ["--rate", rate] : []),
    ...(identical ? ["--identical"] : []),
    ...(group ? ["--group", group] : []),
    ...(FLAGS[work] ?? []),
  ]);
}

/** What a server loads for its first connection is not a cost of each. */
export function touch(entrant) {
  return bench(entrant, "scale", ["--connections", 1, "--hold", 0]);
}

async function bench(entrant, command, flags) {
  const { row, contestant, options, setup, server, port } = entrant;
  const counters = row.work === "counter" && `/counters/${row.kind}/${row.rooms}`;
  const path = counters || contestant.path?.(row) || PATHS[row.work] || "/echo";
  const output = await entrant.runClient([
    ...[setup.lapps, "bench", command, `${row.tls ? "wss" : "ws"}://127.0.0.1:${port}${path}`, "--json", ...flags],
    ...["--pid", server.child.pid, "--threads", options.clientCpus.length, "--timeout", TIMEOUT_SECONDS],
    ...(row.tls ? ["--ca", setup.cert, "--cipher", options.cipher] : []),
    ...(contestant.clientFlags?.(row) ?? []),
  ]);
  return JSON.parse(output);
}
