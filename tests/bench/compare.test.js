// Keeps bench/compare working. The figures of so short a run mean nothing, so it only checks that they are there.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { BINARY, ROOT, onBothReactors } from "../support/server.js";

const compare = (...args) => promisify(execFile)(join(ROOT, "bench/compare"), args);

onBothReactors("a comparison runs, is saved, and is drawn", async (t, io) => {
  const folder = mkdtempSync(join(tmpdir(), "lapps-compare-test-"));
  t.after(() => rmSync(folder, { recursive: true }));
  const [json, svg] = [join(folder, "all.json"), join(folder, "all.svg")];
  const peer = `other=${JSON.stringify(BINARY)} run ${JSON.stringify(join(ROOT, "bench/app"))} --listen 127.0.0.1:$PORT`;
  await compare(
    ...["--lapps", BINARY, "--peer", `${peer} --io ${io}`, "--contestants", `${io},other`, "--json", json],
    ...["--rows", "json-3700,postgres,redis,burst-500,rpc", "--rounds", "1", "--seconds", "0.1", "--warm-up", "0", "--no-self-check"],
  );

  const { rows } = JSON.parse(readFileSync(json, "utf8"));
  const burst = rows.find(({ name }) => name === "burst-500");
  const ours = [`lapps-app-${io}`, `lapps-receive-${io}`, `lapps-service-${io}`];
  const { ratios } = burst.servers.find(({ name }) => name === "other");
  assert.deepEqual(Object.keys(ratios), ours);
  assert.equal(rows.length, 5);
  for (const server of rows.flatMap(({ servers }) => servers)) assert.ok(server.cost.median > 0, server.name);

  const { stdout } = await compare("--from", json, "--rows", "burst-500", "--svg", svg);
  assert.match(stdout, new RegExp(`\\| ${ours[0]} +\\|`));
  assert.match(readFileSync(svg, "utf8"), /^<svg .*other.*<\/svg>\n?$/s);
});
