// A broker for a cluster of the test.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { until } from "./until.js";

/** Gives its URL. */
export async function startRedis(t) {
  // Redis cannot pick a port by itself.
  const probe = createServer();
  await once(probe.listen(0, "127.0.0.1"), "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");

  const folder = mkdtempSync(join(tmpdir(), "lapps-redis-"));
  const child = spawn("redis-server", ["--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", folder]);
  t.after(async () => {
    if (child.kill("SIGKILL")) await once(child, "exit");
    rmSync(folder, { recursive: true });
  });
  let log = "";
  child.stdout.setEncoding("utf8").on("data", (text) => (log += text));
  await once(child, "spawn");
  await until("Redis listens", () => {
    if (child.exitCode !== null) throw new Error(`Redis did not start:\n${log}`);
    return log.includes("Ready to accept connections");
  });
  return `redis://127.0.0.1:${port}`;
}
