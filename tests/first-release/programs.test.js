// Programs that were written against the first release work on this server. README.md says where they are from.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { after, test } from "node:test";
import WebSocket from "ws";
import { run } from "../shipping/setup.js";
import { startPostgres } from "../support/postgres.js";
import { BINARY, onBothReactors, ROOT, startServer } from "../support/server.js";

const RELEASE = mkdtempSync(join(tmpdir(), "lapps-first-release-"));
after(() => rmSync(RELEASE, { recursive: true }));
execFileSync("tar", ["--extract", "--file", join(import.meta.dirname, "programs.tar.gz"), "--directory", RELEASE]);
mkdirSync(join(RELEASE, "node_modules"));
for (const name of ["ws", "playwright-core"]) {
  symlinkSync(join(ROOT, "node_modules", name), join(RELEASE, "node_modules", name));
}
symlinkSync("../clients/js", join(RELEASE, "node_modules/lapps-client"));

const SUITES = {
  "its examples load and serve": ["shipping/installed"],
  "its JavaScript client passes its own tests": ["client/calls", "client/connection", "client/topics"],
  "its chat and its market work in a browser": ["browser/chat", "browser/market"],
};

for (const [name, files] of Object.entries(SUITES)) {
  test(`the first release: ${name}`, { timeout: 300_000 }, async () => {
    // With NODE_TEST_CONTEXT, Node would take the run for a part of this one, and skip it.
    const env = { ...process.env, LAPPS_BIN: resolve(BINARY), LAPPS_EXAMPLES: undefined, NODE_TEST_CONTEXT: undefined };
    const args = ["--test", "--test-reporter=tap", ...files.map((file) => `tests/${file}.test.js`)];
    const report = await run(process.execPath, args, { cwd: RELEASE, env }).catch((error) => assert.fail(error.stdout));
    assert.match(report, /^# pass [1-9]\d*\n# fail 0\n# cancelled 0\n# skipped 0$/m);
  });
}

onBothReactors("the first release: its starter passes its own tests", async (_, io) => {
  const options = { cwd: RELEASE, env: { ...process.env, LAPPS_IO: io } };
  await run(BINARY, ["check", "crates/lapps/template"], options);
  assert.match(await run(BINARY, ["test", "crates/lapps/template"], options), /3 passed, 0 failed/);
});

onBothReactors("the first release: its orders example works on Postgres", async (t, io) => {
  const [example, env] = [join(RELEASE, "examples/orders"), { JWT_SECRET: "s".repeat(32) }];
  env.DATABASE_URL = await startPostgres(t, readFileSync(join(example, "schema.sql"), "utf8"));
  const server = await startServer(t, io, example, { env });
  const token = (await run(join(example, "token"), ["ann"], { env: { ...process.env, ...env } })).trim();
  const ask = async (path, body) => {
    const options = { method: body ? "POST" : "GET", body: JSON.stringify(body) };
    const response = await fetch(server.url(path), { ...options, headers: { authorization: `Bearer ${token}` } });
    return [response.status, await response.json()];
  };
  const live = new WebSocket(server.url(`/live?access_token=${token}`));
  t.after(() => live.terminate());
  await once(live, "open");
  live.ping();
  await once(live, "pong");

  const [[status, order], [heard]] = await Promise.all([
    ask("/orders", { sku: "tea", quantity: 3 }),
    once(live, "message"),
  ]);
  assert.equal(status, 201);
  assert.deepEqual(order, { id: 1, customer: "ann", sku: "tea", quantity: 3, total: "12.30", placed_at: order.placed_at });
  assert.match(order.placed_at, /^\d{4}-\d\d-\d\dT/);
  assert.deepEqual(JSON.parse(heard), order);
  assert.deepEqual(await ask("/orders"), [200, [order]]);
  const refusal = { error: { code: 409, message: "not enough in stock", data: { stock: 3 } } };
  assert.deepEqual(await ask("/orders", { sku: "teapot", quantity: 4 }), [409, refusal]);
  assert.equal((await fetch(server.url("/orders"))).status, 401);
});
