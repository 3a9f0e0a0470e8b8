import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { Client } from "lapps-client";
import WebSocket from "ws";
import { ROOT } from "../support/server.js";
import { until } from "../support/until.js";

export const APP = "tests/shipping/app";

/** Runs a program to its end, and gives its output. */
export async function run(command, args, options = {}) {
  return (await promisify(execFile)(command, args, { cwd: ROOT, maxBuffer: Infinity, ...options })).stdout;
}

/** Docker's commands only read files here, so they are kept from any engine that the machine has. */
export function runDocker(command, args) {
  return run(command, args, { env: { ...process.env, DOCKER_HOST: `unix://${import.meta.dirname}/no-engine` } });
}

export async function readCompose() {
  return JSON.parse(await runDocker("docker-compose", ["--file", "deploy/compose.yaml", "config", "--format", "json"]));
}

export function temporaryFolder(t) {
  const folder = mkdtempSync(join(tmpdir(), "lapps-test-"));
  t.after(() => rmSync(folder, { recursive: true, maxRetries: 5 }));
  return folder;
}

export function connect(t, url, options = {}) {
  const client = new Client(url, { WebSocket, timeoutMs: 30_000, minDelayMs: 20, maxDelayMs: 100, ...options });
  t.after(() => client.close());
  return client;
}

export async function get(server, path) {
  const response = await fetch(server.url(path));
  return [response.status, await response.text()];
}

/** The watchdog and C modules depend on how the binary was compiled, linked and stripped. `server` serves `APP`. */
export async function tryWatchdogAndModules(server) {
  assert.equal((await get(server, "/spin"))[0], 500);
  await until("the log has the cause", () => server.log.includes("computed for over"));
  assert.match(server.log, /the loop is compiled/);

  execFileSync(process.env.CC ?? "cc", ["-shared", "-fPIC", "-o", "twice.so", "twice.c"], { cwd: server.folder });
  assert.deepEqual(await get(server, "/twice/21"), [200, "[42]"]);
  assert.equal((await get(server, "/twice/words"))[0], 500, "an error unwinds through the module");
  assert.deepEqual(await get(server, "/cjson"), [200, "[1,2]"]);
}
