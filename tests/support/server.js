// Runs the real server, once on each reactor.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { test } from "node:test";
import { until } from "./until.js";

export const ROOT = join(import.meta.dirname, "../..");
export const BINARY = process.env.LAPPS_BIN ?? resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target", "debug/lapps");
export const REACTORS = process.env.LAPPS_IO ? [process.env.LAPPS_IO] : ["uring", "epoll"];

/** Declares a test for each reactor. `body` gets the test's context and the reactor's name. */
export function onBothReactors(name, body) {
  for (const io of REACTORS) test(`${name} (${io})`, { timeout: 120_000 }, (t) => body(t, io));
}

/** Somebody may have run an example in place, and left its rooms there. */
const isSource = (path) => basename(path) !== ".lapps";

/** Serves a copy of a folder of the project, outside it, until the test ends. `via` is a command to run it under. */
export async function startServer(t, io, folder, { args = [], env = {}, via = [] } = {}) {
  const copy = mkdtempSync(join(tmpdir(), "lapps-test-"));
  cpSync(resolve(ROOT, folder), copy, { recursive: true, verbatimSymlinks: true, filter: isSource });
  let child;
  const server = {
    folder: copy,
    port: 0,
    log: "",
    get pid() {
      return child.pid;
    },
    url: (path = "/") => `http://127.0.0.1:${server.port}${path}`,

    /** Each start has a new port, since another test may have taken the last. A proxy follows it. */
    async start() {
      const flags = ["--listen", "127.0.0.1:0", "--io", io, "--workers", "2", ...args];
      server.log = "";
      const [command, ...rest] = [...via, BINARY, "run", copy, ...flags];
      child = spawn(command, rest, {
        cwd: copy,
        env: { ...process.env, ...env },
        stdio: ["ignore", "inherit", "pipe"],
      });
      child.stderr.setEncoding("utf8").on("data", (text) => (server.log += text));
      await once(child, "spawn");
      server.port = await until("the server listens", () => {
        if (child.exitCode !== null) throw new Error(`the server did not start:\n${server.log}`);
        return Number(server.log.match(/listening on ws:\/\/127\.0\.0\.1:(\d+)\s/)?.[1]);
      });
    },

    /** Changes app.lua, and waits until the new code serves. */
    async reload(edit = (source) => source) {
      const [file, from] = [join(copy, "app.lua"), server.log.length];
      writeFileSync(file, edit(readFileSync(file, "utf8")));
      child.kill("SIGHUP");
      await until("the server has reloaded", () => server.log.slice(from).includes("reloaded"));
    },

    async stop(signal = "SIGTERM") {
      server.port = 0;
      if (child.kill(signal)) await once(child, "exit");
    },
  };
  t.after(async () => {
    await server.stop("SIGKILL");
    rmSync(copy, { recursive: true });
  });
  await server.start();
  return server;
}
