// One round: fresh servers on their CPU, and a client for each on the others.
import { Broker } from "./brokers.js";
import { loadCounters } from "./counters.js";
import { timeFailover } from "./failover.js";
import { loadGames } from "./game.js";
import { loadWithBench, touch } from "./lapps-bench.js";
import { freePort, launch, outputOf, stop, untilListening } from "./processes.js";
import { loadByPublishing } from "./publishing.js";
import { weighRooms } from "./room-memory.js";
import { STATIC_FILE } from "./setup.js";
import { Turns } from "./turns.js";
import { checkBody, loadWithWrk } from "./wrk.js";

const LOADS = {
  http: loadWithWrk,
  publish: loadByPublishing,
  detached: loadByPublishing,
  shards: loadByPublishing,
  counter: loadCounters,
  game: loadGames,
  weight: weighRooms,
  failover: timeFailover,
};

/** Measures the contestants together, in turns. Gives each one's report, or `{ error }`. */
export async function measureTogether(row, contestants, options, setup) {
  const entrants = contestants.map((it) => new Entrant({ ...row, ...it.change }, it, options, setup));
  const ports = new Set();
  while (ports.size < entrants.length) ports.add(await freePort());
  const failures = new Map();
  const attempt = (entrant, step) => step().catch((error) => failures.set(entrant, entrant.explain(error)));
  await Promise.all(entrants.map((entrant, place) => attempt(entrant, () => entrant.start([...ports][place]))));
  const turns = new Turns(entrants.length - failures.size);
  const reports = await Promise.all(
    entrants.map((entrant) => failures.has(entrant) || attempt(entrant, () => entrant.measure(turns))),
  );
  turns.end();
  await Promise.all(entrants.map((entrant) => entrant.stop()));
  return entrants.map((entrant, place) => (failures.has(entrant) ? { error: failures.get(entrant) } : reports[place]));
}

class Entrant {
  constructor(row, contestant, options, setup) {
    Object.assign(this, { row, contestant, options, setup, extraSeconds: contestant.extraSeconds?.(row) ?? 0 });
  }

  async start(port) {
    const { row, options, setup } = this;
    this.port = port;
    if (row.shards) this.broker = await Broker.start(row.shards, options.clientCpus, setup);
    while (row.work === "weight" && (this.adminPort ?? port) === port) this.adminPort = await freePort();
    this.server = this.launchServer(port);
    await untilListening(this.server.child, port);
    if (row.work === "http") await checkBody(this);
    if (row.work === "idle") await touch(this);
    if (this.extraSeconds > 0) await this.#load({ duration: this.extraSeconds, warmUp: 0 });
  }

  launchServer(port) {
    const { row, contestant, options, setup, broker, adminPort } = this;
    // An undefined value keeps an inherited variable from switching TLS on.
    const tls = { TLS_CERT: row.tls && setup.cert, TLS_KEY: row.tls && setup.key };
    const env = { ...process.env, PORT: port, STATIC_FILE, ...tls, ...setup.databases.variables, ...contestant.env?.(row) };
    if (broker) Object.assign(env, { LAPPS_BROKER: broker.url, LAPPS_NAME: "bench", BROKER_URL: broker.url });
    // A second worker shares the client's CPU, for a handler that leaves the client nearly nothing to do.
    const cpus = row.workers ? [options.serverCpu, options.clientCpus[0]] : [options.serverCpu];
    return launch(cpus, contestant.command({ row, port, adminPort, setup }), { env, stdout: "ignore" });
  }

  async measure(turns) {
    const { row, options } = this;
    const [duration, warmUp] = [options.seconds, options.warmUp].map((time) => time * row.effort * turns.count);
    this.turns = turns;
    return turns.withoutPauses(this, await this.#load({ duration: duration + this.extraSeconds, warmUp }));
  }

  #load(times) {
    return (LOADS[this.row.work] ?? loadWithBench)(this, times);
  }

  /** Returns what it wrote. Once the measuring has begun, it runs only in this entrant's turns. */
  async runClient(command) {
    const client = launch(this.options.clientCpus, command);
    this.turns?.join(this, [this.server.child, client.child]);
    return outputOf(client).finally(() => this.turns?.leave(this));
  }

  explain(error) {
    const said = this.server?.stderr.trim();
    return error.message + (said ? `\nthe server wrote: ${said}` : "");
  }

  async stop() {
    if (this.server) await stop(this.server.child);
    await this.broker?.stop();
  }
}
