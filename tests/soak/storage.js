// The soak's clients of rooms, databases and uploads. Each is one visit, and throws at the first thing that is wrong.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readdirSync, rmSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { until } from "../support/until.js";
import { connect } from "./clients.js";

const TALLIES = 40;

/** It keeps no connection open, as those would count among the server's descriptors. */
const ask = (run, path, options) => fetch(run.server.url(path), { headers: { connection: "close" }, ...options });
const post = (run, path, body) => ask(run, path, { method: "POST", body });

export async function visitingRooms(run, round) {
  const tally = await post(run, `/site/tallies/${round % TALLIES}`);
  assert.deepEqual(await tally.json(), [Math.floor(round / TALLIES) + 1]);
  run.counts.commits++;

  const { socket, expect, close } = await connect(run, `/site/matches/${round}`);
  for (const number of [1, 2, 3]) socket.send(`move ${number}`);
  for (const number of [1, 2, 3]) assert.ok(await expect(number, `move ${number}`), "a member was closed");
  await (round % 2 ? close() : socket.terminate());
  run.counts.rooms++;
}

/** A write that is kept, and one that fails and must leave no trace. */
export async function querying(run, database, round) {
  const [path, body] = [`/site/notes/${database}`, "é".repeat((round * 7919) % 5000)];
  assert.deepEqual(await (await post(run, path, body)).json(), { version: round + 1, body });
  assert.equal((await (await post(run, `${path}?refuse=1`, "lost")).json()).error.code, 409);
  run.counts.queries += 2;
}

const uploadsOf = (server) => join(server.folder, "apps/site/uploads");

/** A file that comes back the same, and then one whose client goes away in the middle. */
export async function uploading(run, round) {
  const [bytes, form] = [randomBytes((round * 104729) % 3e6), new FormData()];
  form.set("file", new Blob([bytes]), "file.bin");
  assert.equal((await post(run, "/site/files", form)).status, 204);
  assert.ok(bytes.equals(Buffer.from(await (await ask(run, "/site/files")).arrayBuffer())), "another file came back");
  rmSync(join(uploadsOf(run.server), "file"));
  run.counts.uploads++;

  const headers = { "content-type": "multipart/form-data; boundary=b" };
  const broken = request(run.server.url("/site/files"), { method: "POST", agent: false, headers });
  broken.write(`--b\r\nContent-Disposition: form-data; name="a"; filename="a"\r\n\r\n${"x".repeat(1_500_000)}`);
  await until("the upload has begun", () => readdirSync(uploadsOf(run.server)).length === 1);
  await once(broken.destroy(), "error");
  await until("the upload is gone", () => readdirSync(uploadsOf(run.server)).length === 0);
  run.counts["uploads broken off"]++;
}
