// Postgres and Redis for the rows that ask a database. They run on the client's CPU, for the whole comparison.
import { execFileSync, spawnSync } from "node:child_process";
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { freePort, launch, stop, untilListening } from "./processes.js";

/** Postgres refuses to run as root. */
const NOBODY = 65534;

const DEBIAN_POSTGRES = "/usr/lib/postgresql";

/** The key of a row is made of a message's first two characters, of which there are 32 each. */
const TABLE = `create table users (id int primary key, name text, email text, score float8, active bool);
  insert into users select n, 'User ' || n, 'user' || n || '@example.com', n / 4.0, n % 2 = 0
    from generate_series(0, 9999) n;
  analyze users`;

/** Gives the variables that name them, and a function that stops them. */
export async function startDatabases({ rows, clientCpus }) {
  const starts = { postgres: startPostgres, redis: startRedis };
  const started = [];
  for (const [work, start] of Object.entries(starts)) {
    if (rows.some((row) => row.work === work)) started.push(await start(clientCpus, await freePort()));
  }
  return {
    variables: Object.assign({}, ...started.map(({ variables }) => variables)),
    stop: () => Promise.all(started.map(({ child }) => stop(child))),
  };
}

async function startRedis(cpus, port) {
  if (spawnSync("redis-server", ["--version"]).error) throw new Error("the row redis needs redis-server on PATH");
  const { child } = launch(cpus, ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]);
  await untilListening(child, port);
  return { child, variables: { REDIS_URL: `redis://127.0.0.1:${port}` } };
}

export async function startPostgres(cpus, port, schema = TABLE) {
  const [program, folder] = [findPostgres(), mkdtempSync(join(tmpdir(), "lapps-postgres-"))];
  process.on("exit", () => rmSync(folder, { recursive: true, maxRetries: 5 }));
  const user = { cwd: folder, ...(process.getuid() === 0 && { uid: NOBODY, gid: NOBODY }) };
  if (user.uid) chownSync(folder, NOBODY, NOBODY);
  execFileSync(program("initdb"), ["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync"], user);
  const settings = ["-D", "data", "-h", "127.0.0.1", "-p", port, "-k", folder, "-F", "-N", 300];
  const { child } = launch(cpus, [program("postgres"), ...settings], user);
  await untilListening(child, port);
  const url = `postgres://postgres@127.0.0.1:${port}/postgres`;
  while (child.exitCode === null && spawnSync(program("pg_isready"), ["-d", url]).status === 1) await sleep(20);
  execFileSync(program("psql"), [url, "--no-psqlrc", "--command", schema]);
  return { child, variables: { DATABASE_URL: url } };
}

function findPostgres() {
  if (!spawnSync("initdb", ["--version"]).error) return (name) => name;
  const version = existsSync(DEBIAN_POSTGRES) && readdirSync(DEBIAN_POSTGRES).sort((a, b) => b - a)[0];
  if (!version) throw new Error("the row postgres needs initdb on PATH, or Debian's package postgresql");
  return (name) => join(DEBIAN_POSTGRES, version, "bin", name);
}
